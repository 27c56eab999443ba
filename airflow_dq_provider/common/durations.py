"""Lengths of time as people write them: `36h`, `1d 12h`, `2 weeks`."""

import re
from datetime import datetime, timedelta
from typing import Annotated, Any

from dateutil.relativedelta import relativedelta
from pydantic import BeforeValidator

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks", "mo": "months", "y": "years"}
_SPELLINGS = {"sec": "seconds", "min": "minutes", "hr": "hours", "secs": "seconds", "mins": "minutes", **_UNITS}
_SPELLINGS |= {spelling: unit for unit in _UNITS.values() for spelling in (unit, unit[:-1])}
_PART = r"(\d{1,9}(?:\.\d+)?)\s*([a-z]+)\s*"
_CALENDAR_UNITS = ("months", "years")
# The longest duration that a setting may have. It is about 1,000 years, so that today's date minus any duration is
# still a valid date.
_LONGEST_INTERVAL = timedelta(days=366_000)
# Maps groups of strftime directives to how often their value changes: `%H` changes every hour, and `%d` every day. The
# shortest period comes first, because `period_of_format` takes the first entry that a format uses.
_PERIODS = {
    "SsTXc": relativedelta(seconds=1),
    "MR": relativedelta(minutes=1),
    "HIklp": relativedelta(hours=1),
    "dejaAuwFDx": relativedelta(days=1),
    "UVW": relativedelta(weeks=1),
    "mbB": relativedelta(months=1),
}


def _amounts_and_units(text: str) -> list[tuple[str, str]]:
    """Split a duration such as `1d 12h` into `[("1", "days"), ("12", "hours")]`."""
    written = text.strip().lower()
    parts = re.findall(_PART, written)
    if not re.fullmatch(f"(?:{_PART})+", written) or any(unit not in _SPELLINGS for _, unit in parts):
        raise ValueError(f"should be a length of time such as 36h; the units are {', '.join(_UNITS)}")
    return [(amount, _SPELLINGS[spelling]) for amount, spelling in parts]


def _seconds(amount: str, unit: str) -> float:
    return timedelta(**{unit: 1}).total_seconds() * float(amount)


def parse_duration(text: str) -> relativedelta:
    """Parse a duration such as `1mo 2d`.

    Months and years follow the calendar, and the other units are fixed lengths.
    """
    total = relativedelta()
    for amount, unit in _amounts_and_units(text):
        if unit not in _CALENDAR_UNITS:
            total += relativedelta(seconds=round(_seconds(amount, unit)))
        elif amount.isdigit():
            total += relativedelta(months=int(amount) * (12 if unit == "years" else 1))
        else:
            raise ValueError("months and years should be whole; use days for a part of one")
    return total


def shifted(moment: datetime, offset: str | None) -> datetime:
    """Move a moment by `offset`, a duration with an optional sign.

    The shift is in the wall-clock time of the moment's own time zone, so `-1d` gives the same hour yesterday even
    across a change of daylight saving time.
    """
    text = (offset or "0").strip()
    if text == "0":
        return moment
    length = parse_duration(text[1:] if text.startswith(("+", "-")) else text)
    try:
        return moment - length if text.startswith("-") else moment + length
    except (OverflowError, ValueError):
        raise ValueError("should stay within the calendar") from None


def period_of_format(date_format: str) -> relativedelta:
    """The shortest period that a strftime format tells apart, such as one month for `%Y-%m`."""
    used = set(re.findall("%-?(.)", date_format))
    return next((span for letters, span in _PERIODS.items() if used.intersection(letters)), relativedelta(years=1))


def _fixed_length(given: Any) -> timedelta:
    if isinstance(given, timedelta):
        return given
    text = str(given).strip()
    if text == "0":
        return timedelta(0)
    if short := re.fullmatch(r"(\d{1,9})\s*(ms|millis?|milliseconds?)", text):
        return timedelta(milliseconds=int(short[1]))
    parts = _amounts_and_units(text)
    if any(unit in _CALENDAR_UNITS for _, unit in parts):
        raise ValueError("should be a fixed length; use days, not months or years")
    seconds = sum(_seconds(amount, unit) for amount, unit in parts)
    if seconds > _LONGEST_INTERVAL.total_seconds():
        raise ValueError("should be at most a thousand years")
    return timedelta(seconds=seconds)


def _bare_number_as_seconds(given: Any) -> Any:
    return f"{given}s" if re.fullmatch(r"[\d.]+", str(given)) else given


Interval = Annotated[timedelta, BeforeValidator(_fixed_length)]
BareSeconds = BeforeValidator(_bare_number_as_seconds)  # Add this to an `Interval` setting to accept `30` as `30s`.
