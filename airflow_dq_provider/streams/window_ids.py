"""The run ids of a stream's windows. An id holds the window's start and length, so its rows can be found again."""

from datetime import UTC, datetime, timedelta

from airflow_dq_provider.results.run import WINDOW_RUN_ID, Report
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.settings.sources import SourceInWindow
from airflow_dq_provider.streams.ledger import Ledger


def moment(seconds: float) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def stamp(start: int) -> str:
    return f"{moment(start):%Y%m%dT%H%M%SZ}"


def run_id_of(ledger: Ledger, start: int) -> str:
    """The id of a window's run. It is the same after a restart, so checking a window again replaces its results."""
    return f"stream-{ledger.stream_id}-{stamp(start)}-{ledger.window}s"


def as_the_run_read_them(settings: Settings, report: Report) -> Settings:
    """The settings with which `dqctl rows` finds a run's rows again.

    If the report is of a stream's window, the sources that it checked are narrowed to that window.
    """
    if not (found := WINDOW_RUN_ID.fullmatch(report.run_id)):
        return settings
    start, checked = int(report.run.reference_date.timestamp()), {table_key(stats.table_name) for stats in report.stats}
    narrowed = {
        name: SourceInWindow.model_construct(**dict(source), start=start, end=start + int(found["seconds"]))
        for name, source in settings.sources.items()
        if table_key(name) in checked
    }
    return settings.model_copy(update={"sources": settings.sources | narrowed})
