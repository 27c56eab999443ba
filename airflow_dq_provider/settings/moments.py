"""Moments as users type them: a reference date, an ISO time, or an age such as `30d`."""

import re
from contextlib import suppress
from datetime import date, datetime
from zoneinfo import ZoneInfo

from airflow_dq_provider.common.durations import shifted
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.settings.settings import Settings

_BARE_M = re.compile(r"([\d.]+)\s*m(?![a-z])", re.IGNORECASE)


def read_reference_date(given: date | str, settings: Settings) -> datetime:
    """ISO, or in the configured format."""
    text, pattern = str(given).strip(), settings.reference_date_format
    with suppress(ValueError):
        moment = datetime.strptime(text, pattern)  # noqa: DTZ007
        # strptime also takes fields that are cut short, and would read 20240131 by %Y%m%d%H as the 3rd.
        if len(moment.strftime(pattern.replace("%f", ""))) <= len(text):
            given = moment
    return read_time(given, settings.time_zone)


def read_time(given: date | str, time_zone: str) -> datetime:
    """A date is its midnight, and a time with no offset is in the configured zone."""
    try:
        moment = datetime.fromisoformat(str(given).strip())
    except ValueError:
        raise UsageError(f"{given!r} is not an ISO date; write it as in 2024-01-31 or 2024-01-31T06:00.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(time_zone))


def past_moment(option: str, text: str, time_zone: str, usual_age: str) -> datetime:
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
