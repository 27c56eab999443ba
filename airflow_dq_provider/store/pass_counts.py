"""Counting how many results passed on each day, for the pass rates of the web pages and the scorecard.

If a rule checked the same partition or date more than once, only the last result is counted.
"""

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from sqlalchemy import Connection, case, func, select

from airflow_dq_provider.results.health import Audience, Period, Tally
from airflow_dq_provider.results.result import Status
from airflow_dq_provider.store.points import without_compiling
from airflow_dq_provider.store.tables import dq_latest_results, dq_results, dq_runs

_FEWEST_RESULTS_CACHED = 500  # A day's counts are cached only if it has at least this many results.
_MOST_DAYS_KEPT = 200
# To find stale cached counts, we look for the runs that finished since the last look, reaching back this much further.
# A run's `finished_at` may be earlier than the moment its row appeared, because it comes from another machine's clock
# and is set before the row is written.
_CLOCK_SLACK = timedelta(hours=1)


class _Day(NamedTuple):
    # A summary of the day's runs when the day was counted. If the summary changes, the counts are stale.
    runs_summary: Any
    tallies: list[Tally]
    partitions: set[str]


class Tallies:
    """Counts the results of one store by day, and caches the counts of busy days.

    A cached day is counted again when its runs have changed, or one of its partitions was checked again. The cache is
    emptied when it holds too many days.
    """

    def __init__(self) -> None:
        self._cached_days: dict[tuple[datetime, datetime], _Day] = {}
        self._looked_at = datetime.now(UTC)
        self._ended: set[tuple[str, int]] = set()

    def by_day(self, connection: Connection, period: Period, audience: Audience) -> list[list[Tally]]:
        without_compiling(connection)
        checked = self._partitions_checked_since_last_look(connection)
        cached = {} if len(self._cached_days) > _MOST_DAYS_KEPT else self._cached_days.copy()
        self._cached_days = cached = {
            bounds: day for bounds, day in cached.items() if checked.isdisjoint(day.partitions)
        }
        summaries, days = _summaries_of_runs(connection, period), []
        for number, bounds in enumerate(pairwise(period.bounds)):
            day = cached.get(bounds)
            if day is None or day.runs_summary is None or day.runs_summary != summaries.get(number):
                day = _count_day(connection, *bounds, summaries.get(number))
                if sum(tally.judged for tally in day.tallies) >= _FEWEST_RESULTS_CACHED:
                    cached[bounds] = day
            days.append([tally for tally in day.tallies if audience.sees(tally.dag_id)])
        return days

    def _partitions_checked_since_last_look(self, connection: Connection) -> set[str | None]:
        now, lately = datetime.now(UTC), dq_runs.c.finished_at >= self._looked_at - _CLOCK_SLACK
        ended = {tuple(row) for row in connection.execute(select(dq_runs.c.run_id, dq_runs.c.attempt).where(lately))}
        partitions: set[str | None] = set()
        if self._cached_days and ended - self._ended:
            of_those_runs = dq_results.c.run_id.in_(select(dq_runs.c.run_id).where(lately))
            partitions.update(connection.scalars(select(dq_results.c.partition_value).where(of_those_runs).distinct()))
        self._looked_at, self._ended = now, ended
        return partitions


def _summaries_of_runs(connection: Connection, period: Period) -> dict[int, Any]:
    """A summary of each day's runs, by the day's index in the period, for telling whether cached counts are stale.

    A summary changes when a run for that day starts, ends or is deleted.
    """
    date, (start, *ends) = dq_runs.c.reference_date, period.bounds
    day = case(*((date < end, number) for number, end in enumerate(ends))).label("day")
    runs = select(day, dq_runs.c.attempt, dq_runs.c.finished_at).where(date >= start, date < ends[-1]).subquery()
    summaries = func.count(), func.sum(runs.c.attempt), func.count(runs.c.finished_at), func.max(runs.c.finished_at)
    return {
        number: runs_summary
        for number, *runs_summary in connection.execute(select(runs.c.day, *summaries).group_by(runs.c.day))
    }


def _count_day(connection: Connection, start: datetime, end: datetime, runs_summary: Any) -> _Day:
    results = dq_latest_results.c
    group = results.partition_value, dq_runs.c.dag_id, results.rule_level, results.table_name, results.owner
    query = (
        select(*group, func.count(case((results.status == Status.PASSED, 1))), func.count())
        .select_from(dq_latest_results.outerjoin(dq_runs, dq_runs.c.run_id == results.run_id))
        .where(results.reference_date >= start, results.reference_date < end, results.status != Status.SKIPPED)
        .group_by(*group)
    )
    rows = connection.execute(query).all()
    return _Day(runs_summary, [Tally._make(row[1:]) for row in rows], {row[0] for row in rows if row[0]})
