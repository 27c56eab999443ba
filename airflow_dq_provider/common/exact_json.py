"""Reading JSON without rounding any number, and writing only standard JSON (no bare NaN or Infinity)."""

import hashlib
import math
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import Any

import simplejson


def number(text: str) -> float | Decimal:
    """Parse a number as a float, or as a Decimal if a float would lose some of its digits."""
    exact = Decimal(text)
    return float(exact) if Decimal(repr(float(exact))) == exact else exact


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is given twice")
        mapping[key] = value
    return mapping


# One decoder serves all calls of `loads`, because building a decoder takes longer than decoding a short JSON text.
_DECODER = simplejson.JSONDecoder(parse_float=number, allow_nan=True, object_pairs_hook=_without_repeats)


def loads(text: str) -> Any:
    return _DECODER.decode(text)


def dumps(value: Any, *, indent: int | None = None) -> str:
    return simplejson.dumps(plain(value), indent=indent, ensure_ascii=False)


def plain(value: Any) -> Any:
    """Convert a value to JSON's types, keeping Decimals.

    Dates, NaN and infinities become text, bytes become hexadecimal text, and any unknown type becomes its `str`.
    """
    # Return the commonest types at once, because the `match` below is slow.
    if value is None or isinstance(value, (str, int)):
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
            return list(value)  # A long list of integers and texts needs no converting, and copying it is faster.
        case list() | tuple() | range():
            return [plain(item) for item in value]
        case set() | frozenset():
            return sorted((plain(item) for item in value), key=repr)
    return str(value)


def digest(value: Any, length: int = 8) -> str:
    """A short hash of a JSON-like value. The order of a mapping's keys does not affect the hash."""
    return hashlib.sha256(simplejson.dumps(plain(value), sort_keys=True).encode()).hexdigest()[:length]
