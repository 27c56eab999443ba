"""Converting the column types and date formats of an ODCS contract."""

import re

from pydantic import TypeAdapter, ValidationError

from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.odcs.clauses import NothingToRun, Row, Spec, check
from airflow_dq_provider.importers.odcs.contract import Element
from airflow_dq_provider.settings.date_formats import DateFormat

DATE_AND_TIME_TYPES = ("date", "timestamp", "time")
# The minimum and maximum for each of ODCS's integer formats, such as `u8` (0 to 255) and `i32`.
INTEGER_FORMATS = {f"u{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64, 128)}
INTEGER_FORMATS |= {f"i{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64, 128)}

# An ODCS column's type is checked only by its broad family, so INT and BIGINT both count as "integer". For each family,
# these are the names that databases and file formats have for its types.
_NAMES = {
    "string": "string str text varchar varchar2 nvarchar nvarchar2 char nchar bpchar character clob nclob ntext uuid "
    "uniqueidentifier enum citext xml tinytext mediumtext longtext utf8",
    "integer": "integer int tinyint smallint mediumint bigint hugeint byteint byte short long int2 int4 int8 int16 "
    "int32 int64 uint8 uint16 uint32 uint64 serial smallserial bigserial",
    "number": "number numeric bignumeric decimal dec money float float4 float8 float32 float64 double real",
    "boolean": "boolean bool bit",
    "date": "date",
    "timestamp": "timestamp timestamptz timestamp_tz timestamp_ntz timestamp_ltz datetime datetime2 smalldatetime "
    "datetimeoffset",
    "time": "time timetz",
    "array": "array list vector halfvec",
    "object": "object struct record row",
    "map": "map",
    "binary": "binary varbinary bytes bytea blob raw",
    "json": "json jsonb variant super",
}
_FAMILIES = {name: family for family, names in _NAMES.items() for name in names.split()}
# The types that pass for a JSON column. Spark may read such a column as a struct, as an array or as a string.
_JSON = ["object", "array", "string"]
# ODCS date formats are Java patterns. `DateFormat`, which converts them for strptime, knows only some of Java's pattern
# letters. This table replaces the others with letters that parse the same text, such as `M` with `MM`. `YYYY` and `DD`
# are common mistakes for `yyyy` and `dd`, and are read as those.
_SAME_WHEN_READ = {
    **{letter: letter * 2 for letter in "MdHhms"},
    **dict.fromkeys(("X", "XXX", "x", "xxx", "ZZ", "ZZZ", "ZZZZZ"), "Z"),
    **dict.fromkeys(("S", "SS", "SSSS", "SSSSS"), "SSS"),
    "YYYY": "yyyy",
    "DD": "dd",
    "T": "'T'",
}
_JDK_FIELDS = {"%Y": "yyyy", "%m": "MM", "%d": "dd", "%H": "HH", "%M": "mm", "%S": "ss", "%z": "Z"}
_JDK_FIELDS |= {"%y": "yy", "%b": "MMM", "%B": "MMMM", "%I": "hh", "%p": "a"}
_NAME_FOR_ISO = re.compile(r"(?i)iso.*|rfc[- ]?3339|date|time|date-?time|timestamp")


def family_of(type_name: object) -> str | None:
    """The family of a logical or physical type, such as "string" for `VARCHAR(40)`, or None if the name is unknown."""
    name = str(type_name or "").strip().lower()
    return "array" if name.endswith("[]") else _FAMILIES.get(re.split(r"\W", name)[0])


def type_check(_: Element, spec: Spec) -> Row:
    logical, physical = family_of(spec.get("logicalType")), family_of(spec.get("physicalType"))
    if "logicalType" in spec and not logical:
        raise Unsupported(f"ODCS has no logicalType {spec['logicalType']!r}; use one such as string, integer or date")
    if "physicalType" in spec and not physical and logical in (None, "object"):
        raise NothingToRun(f"the physicalType {spec['physicalType']!r} is not known, so the type is not checked")
    types = [logical] if logical else []
    # If the `physicalType` is of another kind than the `logicalType`, as for a date in a VARCHAR, a column of either
    # type passes. Numbers are the exception: an `integer` that is stored as a DECIMAL must still be a whole number.
    if physical and not (logical and {logical, physical} <= {"integer", "number"}):
        types.append(physical)
    if spec.get("dateMayHaveTime"):
        types.append("timestamp")
    names = [name for family in types for name in (_JSON if family == "json" else [family])]
    date_format = strptime_format(spec["format"]) if "format" in spec else None
    return check("column_values_to_be_of_logical_type", types=[*dict.fromkeys(names)], strftime_format=date_format)


def strptime_format(pattern: object) -> str | None:
    """Convert a contract's Java date pattern, such as `yyyy-MM-dd`, to a format for Python's strptime.

    Returns None if the contract gives just a name for ISO 8601, such as `iso` or `date-time`.
    """
    if _NAME_FOR_ISO.fullmatch(str(pattern)):
        return None
    known = re.sub(r"'[^']*'|([A-Za-z])\1*", lambda field: _SAME_WHEN_READ.get(field[0], field[0]), str(pattern))
    try:
        return TypeAdapter(DateFormat).validate_python(known)
    except ValidationError as error:
        raise Unsupported(f"format: {error.errors()[0]['ctx']['error']}") from None


def jdk_pattern(strptime: str) -> str:
    """Convert a strptime format to a Java date pattern. Raises ValueError for a directive that it cannot convert."""

    def respelled(part: re.Match[str]) -> str:
        if part[0].isalpha():
            return f"'{part[0]}'"
        if part[0] not in _JDK_FIELDS:
            raise ValueError(f"{part[0]} has no JDK field")
        return _JDK_FIELDS[part[0]]

    return re.sub(r"%.?|[A-Za-z]+|['\[\]{}#]", respelled, strptime)
