"""Testing text against a Python `strptime` format in Spark SQL, for common directives such as %Y and %d."""

import re

from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.columns import Value
from airflow_dq_provider.checks.sql.tree import Sql, all_of, literal, sql

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_SIXTY = r"[0-5]\d"
_FRACTION = r"(?:\.\d{1,6})?"
_SPACES = r"[\s\x85\p{Z}]+"
_DIRECTIVES = {
    "Y": r"[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]",
    "y": r"\d\d",
    "m": r"1[0-2]|0?[1-9]",
    "b": "|".join(month[:3] for month in _MONTHS),
    "B": "|".join(_MONTHS),
    "d": r"3[01]|[12]\d|[0 ]?[1-9]",
    "a": "|".join(day[:3] for day in _WEEKDAYS),
    "A": "|".join(_WEEKDAYS),
    "H": r"2[0-3]|[01]?\d",
    "I": r"1[0-2]|0?[1-9]",
    "p": "am|pm",
    "M": r"[0-5]?\d",
    "S": r"6[01]|[0-5]?\d",
    "f": r"\d{1,6}",
    "z": rf"[+-](?:[01]\d|2[0-3])(?::{_SIXTY}(?::{_SIXTY}{_FRACTION})?|{_SIXTY}(?:{_SIXTY}{_FRACTION})?)|(?-i:Z)",
}
_PART = re.compile(r"%(.?)|\s+|.", re.DOTALL)


def directives(date_format: str) -> list[str]:
    return [part[1] for part in _PART.finditer(date_format) if part[1] not in (None, "%")]


def follows_format(value: Value, date_format: str) -> Sql | None:
    """The SQL test that text follows a `strptime` format, or None if only Python can judge that format."""
    used = directives(date_format)
    if not set(used) <= _DIRECTIVES.keys() or any(len(set(used) & set(rivals)) > 1 for rivals in ("Yy", "mbB")):
        return None
    regex = f"(?iu)^{_PART.sub(_as_regex, date_format)}"

    def part(*names: str) -> Sql | None:
        groups = [used.index(name) + 1 for name in names if name in used]
        return sql("regexp_extract({}, {}, {})", value, dialect.regex(regex), groups[0]) if groups else None

    # Python's `strptime` builds a regex from the format, takes its first match, and refuses the text if any is left
    # over. The SQL does the same. Python's regex also accepts 60 and 61 seconds, which `datetime` then refuses.
    fits = sql("({0} != '' AND regexp_extract({0}, {1}, 0) = {0})", value, dialect.regex(regex))
    if seconds := part("S"):
        fits = all_of(fits, sql("{} NOT IN ('60', '61')", seconds))

    day, month_number, month_name = part("d"), part("m"), part("b", "B")
    if not day or not (month_number or month_name):
        return fits
    short_names = ",".join(month[:3] for month in _MONTHS)
    month = month_number or sql("find_in_set(lower(left({}, 3)), {})", month_name, short_names)
    year = part("Y") or (sql("concat('20', {})", short) if (short := part("y")) else literal("1900"))
    exists = "try_cast({2} AS INT) <= 28 OR try_cast(concat_ws('-', {0}, CAST({1} AS STRING), {2}) AS DATE) IS NOT NULL"
    return all_of(fits, sql(f"({exists})", year, month, day))


def _as_regex(part: re.Match[str]) -> str:
    if part[1] in _DIRECTIVES:
        return f"({_DIRECTIVES[part[1]]})"
    return _SPACES if part[0].isspace() else rf"\x{{{ord(part[0][0]):x}}}"
