"""Validating time zones and date formats, in Python's spelling or in Java's."""

import re
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator

# A time zone for each UTC offset that is not a whole hour, for users who write one such as `+05:30`. The time zone
# database has fixed zones only for whole hours, so each is a place that has that offset all year.
_ZONES_OFF_THE_HOUR = {
    "+3:30": "Asia/Tehran",
    "+4:30": "Asia/Kabul",
    "+5:30": "Asia/Kolkata",
    "+5:45": "Asia/Kathmandu",
    "+6:30": "Asia/Yangon",
    "+8:45": "Australia/Eucla",
    "+9:30": "Australia/Darwin",
    "-9:30": "Pacific/Marquesas",
}
_JAVA_FIELDS = {
    "%Y": "yyyy uuuu",
    "%y": "yy uu",
    "%m": "MM",
    "%b": "MMM",
    "%B": "MMMM",
    "%d": "dd",
    "%j": "DDD",
    "%a": "E EE EEE",
    "%A": "EEEE",
    "%H": "HH",
    "%I": "hh",
    "%p": "a",
    "%M": "mm",
    "%S": "ss",
    "%f": "SSS SSSSSS",
    "%z": "Z xx XX",
    "%Z": "z",
}
_DIRECTIVES = {field: directive for directive, fields in _JAVA_FIELDS.items() for field in fields.split()}


def _zone_name(name: str) -> str:
    if offset := re.fullmatch(r"(?:GMT|UTC|UT)?([+-])(\d\d?)(?::?(\d\d))?", name):
        sign, hours, minutes = offset[1], int(offset[2]), offset[3] or "00"
        whole = f"Etc/GMT{'-' if sign == '+' else '+'}{hours}"  # Etc/GMT-3 means UTC+3: the sign is reversed.
        name = whole if minutes == "00" else _ZONES_OFF_THE_HOUR.get(f"{sign}{hours}:{minutes}", name)
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("unknown time zone; use a name such as Europe/Paris") from None
    return name


def _strftime_format(pattern: str) -> str:
    """Return a date pattern as a strftime format. One with no `%` is taken for Java's, such as `yyyy-MM-dd`."""
    if "%" in pattern:
        return pattern
    converted = re.sub(r"''|'((?:[^']|'')*)'|([A-Za-z])\2*|[\[\]']", _directive, pattern)
    if "%" not in converted:
        raise ValueError("should be a date format such as %Y-%m-%d or yyyy-MM-dd")
    return converted


def _directive(part: re.Match[str]) -> str:
    if part[0] == "''" or part[1] is not None:
        return (part[1] or "''").replace("''", "'")
    if part[0] not in _DIRECTIVES:
        raise ValueError(f"{part[0]!r} has no equal in strftime; use fields as in yyyy-MM-dd'T'HH:mm:ss, or %Y-%m-%d")
    return _DIRECTIVES[part[0]]


TimeZone = Annotated[str, AfterValidator(_zone_name)]
DateFormat = Annotated[str, AfterValidator(_strftime_format)]
