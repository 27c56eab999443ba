"""A new run from what a user typed."""

from contextlib import suppress
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from airflow_dq_provider.model.errors import UsageError, explain
from airflow_dq_provider.model.run import Run
from airflow_dq_provider.model.selection import Selection
from airflow_dq_provider.model.settings import Settings
from airflow_dq_provider.model.slices import source_labels


def new_run(settings: Settings, reference_date: date | str | None = None, **fields: Any) -> Run:
    """Fields that are None take their defaults."""
    moment = None if reference_date is None else read_reference_date(reference_date, settings)
    given = {key: value for key, value in {"reference_date": moment, **fields}.items() if value is not None}
    try:
        return Run.model_validate({"fail_on": settings.fail_on, "source_variables": source_labels(settings), **given})
    except ValidationError as error:
        raise UsageError("; ".join(explain(error))) from None


def new_selection(**lists: Any) -> Selection:
    try:
        return Selection.model_validate(lists)
    except ValidationError as error:
        raise UsageError("; ".join(explain(error))) from None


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
