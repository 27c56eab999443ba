"""Dates and times that Spark holds and Python does not: those before the year 1, or after 9999."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

EPOCH = datetime.fromtimestamp(0, UTC)
MICROSECOND = timedelta(microseconds=1)

# The calendar repeats every 400 years. A date that Python cannot hold is therefore moved by whole cycles into the years
# that it can hold, and the year is corrected afterwards.
_CYCLE_YEARS = 400
_CYCLE_MICROSECONDS = timedelta(days=146_097) // MICROSECOND


@dataclass(frozen=True)
class FarMoment:
    """A date or time outside the years that Python's `datetime` can hold."""

    # Microseconds since 1970. They may be counted in UTC or in local time: the value lies outside the years 1 to 9999
    # and is only compared with bounds inside them, so a few hours make no difference.
    microseconds: int
    text: str  # The date or time in ISO 8601, such as +10000-01-01.

    def __str__(self) -> str:
        return self.text


Moment = date | FarMoment


def iso_text(microseconds: int) -> str:
    """The ISO text, without a zone, of the time that lies this many microseconds after the start of 1970."""
    cycles, rest = divmod(microseconds, _CYCLE_MICROSECONDS)
    twin = (EPOCH + rest * MICROSECOND).replace(tzinfo=None)
    year = twin.year + cycles * _CYCLE_YEARS
    return (f"{year:04}" if 0 <= year <= date.max.year else f"{year:+05}") + twin.isoformat()[4:]


def from_spark_text(text: str) -> Moment:
    """Parse a date, or a time without a zone, from the text that Spark casts it to."""
    year, rest = re.split(r"(?<=\d)(?=-)", text, maxsplit=1)
    if date.min.year <= int(year) <= date.max.year:
        return (datetime if " " in rest else date).fromisoformat(text)
    cycles, within = divmod(int(year) - EPOCH.year, _CYCLE_YEARS)
    twin = datetime.fromisoformat(f"{EPOCH.year + within}{rest}").replace(tzinfo=UTC)
    return FarMoment((twin - EPOCH) // MICROSECOND + cycles * _CYCLE_MICROSECONDS, text.replace(" ", "T"))
