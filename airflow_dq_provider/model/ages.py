"""A moment in the past, as an option of a command takes it: an age or a date."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from airflow_dq_provider.model.duration import shifted
from airflow_dq_provider.model.errors import UsageError
from airflow_dq_provider.model.opening import read_time

_BARE_M = re.compile(r"([\d.]+)\s*m(?![a-z])", re.IGNORECASE)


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
