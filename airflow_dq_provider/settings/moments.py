"""Parsing the dates and times that users type: a reference date, an ISO time, or an age such as `30d`."""

import re
from datetime import MAXYEAR, MINYEAR, date, datetime, time
from zoneinfo import ZoneInfo

from airflow_dq_provider.common.durations import period_of_format, shifted
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.settings.settings import Settings

_BARE_M = re.compile(r"([\d.]+)\s*m(?![a-z])", re.IGNORECASE)


def read_reference_date(given: date | str, settings: Settings) -> datetime:
    """Parse a date that is in the format given by the setting `reference_date_format`, or else in ISO format."""
    return read_time(_in_format(given, settings.reference_date_format) or given, settings.time_zone)


def _in_format(given: date | str, pattern: str) -> datetime | None:
    """The date parsed with the strftime format `pattern`, or None if it is not written in that format."""
    text = str(given).strip()
    try:
        moment = datetime.strptime(text, pattern)  # noqa: DTZ007
    except ValueError:
        return None
    # strptime accepts fields that are too short: with %Y%m%d%H it would read 20240131 as 3 January, 01:00. So the
    # result counts only if formatting it again gives no more characters than were typed.
    return moment if len(moment.strftime(pattern.replace("%f", ""))) <= len(text) else None


def read_range(first: date | str | None, last: date | str | None, settings: Settings) -> dict[str, datetime]:
    """Parse the first and last date of a range into a run's `range_start`, `range_end` and `reference_date`.

    The result is empty if neither date is given. If `last` has no time of day, the range lasts to the end of that day,
    so that it includes all of that day's hourly partitions.
    """
    if first is None and last is None:
        return {}
    if first is None or last is None:
        raise UsageError("A range needs both its first and its last date. Give the other one too.")
    start, reference_date = read_reference_date(first, settings), read_reference_date(last, settings)
    if not all(MINYEAR < each.year < MAXYEAR for each in (start, reference_date)):
        raise UsageError(f"The range from {first} to {last} reaches the end of the calendar. Check its years.")
    end = datetime.combine(reference_date, time.max, reference_date.tzinfo)
    end = reference_date if _names_a_time(last, settings) else end
    if end < start:
        raise UsageError(f"The range ends on {last}, before it starts on {first}. Swap the dates.")
    return {"range_start": start, "range_end": end, "reference_date": reference_date}


def _names_a_time(given: date | str, settings: Settings) -> bool:
    """Whether a valid reference date was typed with a time of day, as `2024-01-31T06:00` is."""
    if _in_format(given, settings.reference_date_format):
        period = period_of_format(settings.reference_date_format)
        return bool(period.hours or period.minutes or period.seconds)
    return len(str(given).strip()) > len("2024-01-31")


def read_time(given: date | str, time_zone: str) -> datetime:
    """Parse an ISO date or time. A date means its midnight, and a time with no offset is in `time_zone`."""
    try:
        moment = datetime.fromisoformat(str(given).strip())
    except ValueError:
        raise UsageError(f"{given!r} is not an ISO date; write it as in 2024-01-31 or 2024-01-31T06:00.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(time_zone))


def past_moment(option: str, text: str, time_zone: str, usual_age: str) -> datetime:
    """Parse the text of a command-line option, an age such as `30d` or a past date, into a time in the past.

    `usual_age` is only the example that an error message shows.
    """
    if unclear := _BARE_M.search(text):
        raise UsageError(f"{option}: {unclear[0]} could be months or minutes. Say {unclear[1]}mo or {unclear[1]}min.")
    now = datetime.now(ZoneInfo(time_zone))
    try:
        moment = shifted(now, f"-{text}")
    except ValueError:
        try:
            moment = read_time(text, time_zone)
        except UsageError:
            examples = f"an age such as {usual_age} or 6mo, or a date such as 2024-01-31"
            raise UsageError(f"{option} takes {examples}.") from None
    if moment > now:
        raise UsageError(f"{option} should be in the past, and {text.strip()} is still to come. Check the date.")
    return moment
