"""Lengths of time as people write them: `36h`, `1d 12h`, `2 weeks`."""

import re
from datetime import datetime, timedelta

from dateutil.relativedelta import relativedelta

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks", "mo": "months", "y": "years"}
_SPELLINGS = {"sec": "seconds", "min": "minutes", "hr": "hours", "secs": "seconds", "mins": "minutes", **_UNITS}
_SPELLINGS |= {spelling: unit for unit in _UNITS.values() for spelling in (unit, unit[:-1])}
_PART = r"(\d{1,9}(?:\.\d+)?)\s*([a-z]+)\s*"


def parse_duration(text: str) -> relativedelta:
    """Months and years follow the calendar; the other units are fixed lengths."""
    written = text.strip().lower()
    parts = re.findall(_PART, written)
    if not re.fullmatch(f"(?:{_PART})+", written) or any(unit not in _SPELLINGS for _, unit in parts):
        raise ValueError(f"should be a length of time such as 36h; the units are {', '.join(_UNITS)}")
    total = relativedelta()
    for amount, spelling in parts:
        unit = _SPELLINGS[spelling]
        if unit not in ("months", "years"):
            total += relativedelta(seconds=round(timedelta(**{unit: 1}).total_seconds() * float(amount)))
        elif amount.isdigit():
            total += relativedelta(months=int(amount) * (12 if unit == "years" else 1))
        else:
            raise ValueError("months and years should be whole; use days for a part of one")
    return total


def shifted(moment: datetime, offset: str | None) -> datetime:
    """`offset` is a duration with an optional sign. It moves the clock on the wall, so `-1d` is always yesterday."""
    text = (offset or "0").strip()
    if text == "0":
        return moment
    length = parse_duration(text[1:] if text.startswith(("+", "-")) else text)
    try:
        return moment - length if text.startswith("-") else moment + length
    except (OverflowError, ValueError):
        raise ValueError("should stay within the calendar") from None
