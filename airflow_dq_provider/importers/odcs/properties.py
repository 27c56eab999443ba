"""Converting an ODCS column's own keys into rules: its type, `required`, `unique`, `enum`, its range and others."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, time
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from airflow_dq_provider.checks.sql.bounds import read_bound
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.odcs.clauses import Clause, NothingToRun, Row, Spec, check, unknown_keys
from airflow_dq_provider.importers.odcs.contract import Element
from airflow_dq_provider.importers.odcs.patterns import FORMAT_REGEXES, java_regex_of_ecma
from airflow_dq_provider.importers.odcs.types import (
    DATE_AND_TIME_TYPES,
    INTEGER_FORMATS,
    family_of,
    jdk_pattern,
    strptime_format,
    type_check,
)
from airflow_dq_provider.importers.ranges import Range
from airflow_dq_provider.importers.sql_text import literal

_ELEMENT_KEYS = (
    "id name physicalName logicalType physicalType description businessName deprecated synonyms tags context "
    "authoritativeDefinitions customProperties properties relationships quality"
)
_OBJECT_KEYS = f"{_ELEMENT_KEYS} dataGranularityDescription".split()
_PROPERTY_KEYS = (
    f"{_ELEMENT_KEYS} primaryKey primaryKeyPosition logicalTypeOptions required unique enum items map semanticType "
    "partitioned partitionKeyPosition classification encryptedName examples criticalDataElement "
    "transformSourceObjects transformLogic transformDescription"
).split()
# These keys of ODCS's `logicalTypeOptions` become no rule. They only describe a column, or affect how other keys are
# read.
_DESCRIPTIVE = ("timezone", "elementType", "distanceMetric", "embeddingModel", "embeddingModelVersion")
_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
_TIME_OF_DAY = r"\d\d:\d\d:\d\d(?:\.\d*[1-9])?"


def keyword_clauses(element: Element, api_version: str) -> Iterator[Clause]:
    yield from unknown_keys(element, element.part, _PROPERTY_KEYS if element.steps else _OBJECT_KEYS)
    if element.steps:
        yield from _property_clauses(element, api_version)
        yield from _option_clauses(element)
        return
    keys = sorted((each for each in element.children if each.part.is_true("primaryKey")), key=_key_position)
    if len(keys) > 1:
        yield Clause(element, element.part, "primaryKey", {"columns": [each.column for each in keys]}, unique_together)
    for key in keys if len(keys) == 1 else ():
        if not key.part.is_true("unique"):
            yield Clause(key, key.part, "unique", {}, unique)


def _key_position(element: Element) -> tuple[str, str]:
    return (element.part.text("primaryKeyPosition") or "").zfill(9), element.label


def _property_clauses(element: Element, api_version: str) -> Iterator[Clause]:
    part = element.part
    if element.steps[-1] != "[]":
        yield Clause(element, part, "exists", {}, lambda *_: check("column_to_exist"))
    if types := part.given("logicalType", "physicalType"):
        if _family(element) in DATE_AND_TIME_TYPES:
            types |= part.part("logicalTypeOptions").given("format")
        # ODCS 3.0 has no type `timestamp`, and uses `date` for timestamps too, so a column of either type must pass.
        if api_version.startswith("3.0") and types.get("logicalType") == "date" and "physicalType" not in types:
            types["dateMayHaveTime"] = True
        yield Clause(element, part, "type", types, type_check)
    is_key = part.is_true("primaryKey")
    if is_key or part.is_true("required"):
        yield Clause(element, part, "required", {}, not_null)
    if part.is_true("unique") or (is_key and len(element.steps) > 1):
        yield Clause(element, part, "unique", {}, unique)
    # `enum` on a property is new in ODCS 3.2. For older versions, the tool datacontract-cli wrote it under
    # `logicalTypeOptions` or `customProperties`, so those are read too.
    if listed := part.given("enum") or part.part("logicalTypeOptions").given("enum") or _custom_enum(element):
        yield Clause(element, part, "enum", listed, _enum)
    if key := part.part("map").part("key").given("logicalTypeOptions", "enum", "quality", "relationships"):
        yield Clause(element, part, "keys", key, _map_keys)


def _option_clauses(element: Element) -> Iterator[Clause]:
    options = element.part.part("logicalTypeOptions")
    known = [*_DESCRIPTIVE, "enum", *(key for keys, _ in _OPTIONS.values() for key in keys)]
    yield from unknown_keys(element, options, known)
    for name, (keys, convert) in _OPTIONS.items():
        spec = {key: value for key, value in options.given(*keys).items() if value is not False}
        # The `format` of a date or time gets no rule of its own, because the rule for the column's type checks it.
        is_date_format = name == "format" and _family(element) in DATE_AND_TIME_TYPES
        if spec and not is_date_format:
            yield Clause(element, options, name, spec, convert)


def _family(element: Element) -> str | None:
    return family_of(element.part.text("logicalType") or element.part.text("physicalType"))


def not_null(element: Element, spec: Spec) -> Row:
    listed = [value for value in values_of(spec, "missingValues") if value is not None]
    return check(
        "column_values_to_not_be_null", missing_values=listed or None, ignore_null_parent=len(element.steps) > 1
    )


def unique(element: Element, _: Spec) -> Row:
    if not element.is_in_array:
        return check("column_values_to_be_unique")
    array, _brackets, inside = str(element.column).rpartition("[]")
    return check("column_values_to_have_unique_elements", field=inside[1:] or None) | {"column_name": array}


def unique_together(_: Element, spec: Spec) -> Row:
    return check("compound_columns_to_be_unique", column_list=spec["columns"], ignore_row_if="any_value_is_missing")


def values_of(spec: Spec, key: str) -> list[Any]:
    if not isinstance(values := spec.get(key, []), list):
        raise Unsupported(f"{key} should be a list, such as [a, b]")
    return values


def _custom_enum(element: Element) -> dict[str, Any]:
    given = element.part.custom_properties.given("enum")
    if isinstance(given.get("enum"), str):
        with suppress(ValueError, RecursionError):
            return {"enum": exact_json.loads(given["enum"])}
    return given


def _enum(_: Element, spec: Spec) -> Row:
    values = (each.get("value") if isinstance(each, Mapping) else each for each in values_of(spec, "enum"))
    return check("column_values_to_be_in_set", value_set=[value for value in values if value is not None])


def _map_keys(_: Element, spec: Spec) -> Row:
    raise Unsupported(f"no check judges a map's keys, as its {next(iter(spec))} asks; write an SQL rule with map_keys")


def _range(element: Element, spec: Spec) -> Row:
    low, strict_low = _bound(element, spec, "minimum", "exclusiveMinimum")
    high, strict_high = _bound(element, spec, "maximum", "exclusiveMaximum")
    allowed = Range(low, high, strict_low, strict_high)
    if _family(element) == "time":
        # Spark reads a time of day as text, or as a timestamp on an arbitrary date. So the `HH:mm:ss` part is cut out
        # and compared as text, which sorts in the same order as the times.
        value = f"nullif(regexp_extract(CAST({element.column_sql} AS STRING), {literal(_TIME_OF_DAY)}, 0), '')"
        bound = "{}"
    elif pattern := _pattern_of_text(element):
        # The column may hold text in the contract's date format, or real dates, which Spark casts to ISO 8601 text. So
        # the SQL tries to parse both.
        text = f"CAST({element.column_sql} AS STRING)"
        value = f"coalesce(try_to_timestamp({text}, {literal(pattern)}), try_cast({text} AS TIMESTAMP))"
        bound = "CAST({} AS TIMESTAMP)"
    else:
        return check("column_values_to_be_between", **allowed.kwargs)
    is_inside = allowed.condition(value, lambda end: bound.format(literal(end)))
    return check("rows_to_satisfy", expression=f"{element.column_sql} IS NULL OR ({is_inside})")


def _pattern_of_text(element: Element) -> str | None:
    """The Java pattern, such as `dd/MM/yyyy`, for parsing a date column that the contract lets be stored as text.

    Returns None if no pattern is needed: the column is not such a date, or its format is ISO 8601.
    """
    if (
        _family(element) not in DATE_AND_TIME_TYPES
        or family_of(element.part.text("physicalType")) in DATE_AND_TIME_TYPES
    ):
        return None
    date_format = strptime_format(element.part.part("logicalTypeOptions").text("format") or "iso")
    try:
        return jdk_pattern(date_format) if date_format and not date_format.startswith("%Y-%m-%d") else None
    except ValueError:
        raise Unsupported(
            "a range cannot read text in this format; give a physicalType, or write an SQL rule"
        ) from None


def _bound(element: Element, spec: Spec, inclusive: str, exclusive: str) -> tuple[Any, bool]:
    """The minimum or the maximum of a property's range, and whether that value is itself excluded.

    In ODCS 3.0, `exclusiveMinimum` and `exclusiveMaximum` are true or false. In later versions they hold the bound.
    """
    if spec.get(exclusive) is True:
        if inclusive not in spec:
            raise Unsupported(f"{exclusive}: true needs a {inclusive}; add it, or give the bound in place of true")
        return _read_bound(element, spec[inclusive]), True
    ends = [(_read_bound(element, spec[key]), key == exclusive) for key in (exclusive, inclusive) if key in spec]
    if len(ends) < 2:
        return ends[0] if ends else (None, False)
    try:
        # The contract gives both an inclusive and an exclusive bound, so the stricter is used. If the two are equal,
        # `max` and `min` return the first in the list, which is the exclusive bound.
        return (max if inclusive == "minimum" else min)(ends, key=lambda end: read_bound(end[0]))
    except (TypeError, ValueError):
        raise Unsupported(f"{inclusive} and {exclusive} cannot be compared; keep one") from None


def _read_bound(element: Element, given: Any) -> Any:
    """Convert a minimum or maximum from a contract into the value for a rule's kwarg.

    A date or time may be written in ISO 8601 or in the property's own `format`, and is returned in ISO 8601.
    """
    options, family = element.part.part("logicalTypeOptions"), _family(element)
    if family not in DATE_AND_TIME_TYPES:
        return given
    text = str(given)
    if date_format := strptime_format(options.text("format") or "iso"):
        with suppress(ValueError, re.error):
            moment = datetime.strptime(text, date_format)  # noqa: DTZ007
            text = (moment.date() if family == "date" else moment.time() if family == "time" else moment).isoformat()
    try:
        if family == "time":
            return re.findall(_TIME_OF_DAY, time.fromisoformat(text).isoformat())[0]
        moment = datetime.fromisoformat(text)
        zone = options.text("defaultTimezone")
        has_zones = options.is_true("timezone")
        return moment.replace(tzinfo=ZoneInfo(zone)).isoformat() if zone and has_zones and not moment.tzinfo else text
    except (ValueError, ZoneInfoNotFoundError, OSError):
        raise Unsupported(f"the bound {given!r} or its defaultTimezone cannot be read; write it in ISO 8601") from None


def _size(low: str, high: str) -> tuple[tuple[str, ...], Callable[[Element, Spec], Row]]:
    def convert(_: Element, spec: Spec) -> Row:
        return check("column_value_lengths_to_be_between", min_value=spec.get(low), max_value=spec.get(high))

    return (low, high), convert


def _format(_: Element, spec: Spec) -> Row:
    name = str(spec["format"]).lower()
    if name in FORMAT_REGEXES:
        return check("column_values_to_match_regex", regex=FORMAT_REGEXES[name])
    if name in INTEGER_FORMATS:
        low, high = INTEGER_FORMATS[name]
        return check("column_values_to_be_between", min_value=low, max_value=high)
    raise NothingToRun(f"the format {spec['format']!r} describes the values, and is not checked")


def _dimensions(element: Element, spec: Spec) -> Row:
    if element.part.part("logicalTypeOptions").text("elementType") == "binary":
        raise Unsupported("ODCS does not say how a binary vector packs its bits; use minItems and maxItems")
    return check("column_value_lengths_to_equal", value=spec["dimensions"])


def _default_zone(_: Element, spec: Spec) -> Row:
    raise NothingToRun(f"times with no offset are read in the setting time_zone; set it to {spec['defaultTimezone']}")


def _normalized(_: Element, spec: Spec) -> Row:
    raise NothingToRun("ODCS gives no tolerance for the length of a normalized vector, so it is not checked")


# The rules that can come from a column's `logicalTypeOptions` in an ODCS contract. Each key ends the rule's id, as in
# `orders.qty.range`. Each value has the ODCS keys that state the rule, and the function that converts them.
_OPTIONS: dict[str, tuple[tuple[str, ...], Callable[[Element, Spec], Row]]] = {
    "range": (_BOUNDS, _range),
    "length": _size("minLength", "maxLength"),
    "items": _size("minItems", "maxItems"),
    "pattern": (
        ("pattern",),
        lambda _, spec: check("column_values_to_match_regex", regex=java_regex_of_ecma(spec["pattern"])),
    ),
    "format": (("format",), _format),
    "multipleOf": (
        ("multipleOf",),
        lambda _, spec: check("column_values_to_be_multiple_of", step=spec["multipleOf"]),
    ),
    "uniqueItems": (("uniqueItems",), lambda *_: check("column_values_to_have_unique_elements")),
    "properties": (
        ("required", "minProperties", "maxProperties"),
        lambda _, spec: check("column_values_to_match_json_schema", json_schema={"type": "object", **spec}),
    ),
    "dimensions": (("dimensions",), _dimensions),
    "defaultTimezone": (("defaultTimezone",), _default_zone),
    "normalized": (("normalized",), _normalized),
}
