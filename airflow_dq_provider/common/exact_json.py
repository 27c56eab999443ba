"""JSON that loses no digit on the way in, and is strict on the way out."""

import hashlib
import math
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import Any

import simplejson


def number(text: str) -> float | Decimal:
    """A float where it holds the written number, else a decimal."""
    exact = Decimal(text)
    return float(exact) if Decimal(repr(float(exact))) == exact else exact


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is given twice")
        mapping[key] = value
    return mapping


# Making one takes longer than a rule's kwargs do.
_DECODER = simplejson.JSONDecoder(parse_float=number, allow_nan=True, object_pairs_hook=_without_repeats)


def loads(text: str) -> Any:
    return _DECODER.decode(text)


def dumps(value: Any, *, indent: int | None = None) -> str:
    return simplejson.dumps(plain(value), indent=indent, ensure_ascii=False)


def plain(value: Any) -> Any:
    """The value in JSON's own kinds, plus decimals. Dates become ISO text, and NaN and infinities their names."""
    if value is None or isinstance(value, (str, int)):  # Most values, and `match` is slow.
        return value
    match value:
        case dict() | Mapping():
            return {str(key): plain(item) for key, item in value.items()}
        case float() | Decimal() if Decimal(value).is_finite():
            return value
        case float() | Decimal():
            return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        case Fraction():
            return float(value)
        case date():
            return value.isoformat()
        case bytes() | bytearray():
            return value.hex()
        case list() if set(map(type, value)) <= {int, str}:
            return list(value)  # A large value set is worth not walking.
        case list() | tuple() | range():
            return [plain(item) for item in value]
        case set() | frozenset():
            return sorted((plain(item) for item in value), key=repr)
    return str(value)


def digest(value: Any, length: int = 8) -> str:
    return hashlib.sha256(simplejson.dumps(plain(value), sort_keys=True).encode()).hexdigest()[:length]
