"""How many results passed on each day. Of a slice's results for one rule, only the one that counts is among them."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from sqlalchemy import Connection, case, func, select

from airflow_dq_provider.results.health import Audience, Period, Tally
from airflow_dq_provider.results.result import Status
from airflow_dq_provider.store.points import without_compiling
from airflow_dq_provider.store.tables import dq_latest_results, dq_results, dq_runs

_WORTH_KEEPING = 500  # Results in a day.
_MOST_DAYS_KEPT = 200
_CLOCK_SLACK = timedelta(hours=1)  # A run's end is timed by its own machine, and before its results are stored.


class _Day(NamedTuple):
    mark: Any
    tallies: list[Tally]
    partitions: set[str]


class Tallies:
    """Of one store. A busy day is counted again only when its runs have changed, or a partition of it was checked."""

    def __init__(self) -> None:
        self._kept: dict[tuple[datetime, datetime], _Day] = {}
        self._looked_at = datetime.now(UTC)
        self._ended: set[tuple[str, int]] = set()

    def by_day(self, connection: Connection, period: Period, audience: Audience) -> list[list[Tally]]:
        without_compiling(connection)
        checked = self._partitions_checked_since_last_look(connection)
        kept = {} if len(self._kept) > _MOST_DAYS_KEPT else self._kept.copy()
        self._kept = kept = {bounds: day for bounds, day in kept.items() if checked.isdisjoint(day.partitions)}
        marks, days = _marks_of_runs(connection, period), []
        for number, bounds in enumerate(pairwise(period.bounds)):
            day = kept.get(bounds)
            if day is None or day.mark is None or day.mark != marks.get(number):
                day = _counted(connection, *bounds, marks.get(number))
                if sum(tally.judged for tally in day.tallies) >= _WORTH_KEEPING:
                    kept[bounds] = day
            days.append([tally for tally in day.tallies if audience.sees(tally.dag_id)])
        return days

    def _partitions_checked_since_last_look(self, connection: Connection) -> set[str | None]:
        now, lately = datetime.now(UTC), dq_runs.c.finished_at >= self._looked_at - _CLOCK_SLACK
        ended = {tuple(row) for row in connection.execute(select(dq_runs.c.run_id, dq_runs.c.attempt).where(lately))}
        partitions: set[str | None] = set()
        if self._kept and ended - self._ended:
            of_those_runs = dq_results.c.run_id.in_(select(dq_runs.c.run_id).where(lately))
            partitions.update(connection.scalars(select(dq_results.c.partition_value).where(of_those_runs).distinct()))
        self._looked_at, self._ended = now, ended
        return partitions


def _marks_of_runs(connection: Connection, period: Period) -> dict[int, Any]:
    """By day, something that changes whenever one of its runs starts, ends or is deleted."""
    date, (start, *ends) = dq_runs.c.reference_date, period.bounds
    day = case(*((date < end, number) for number, end in enumerate(ends))).label("day")
    runs = select(day, dq_runs.c.attempt, dq_runs.c.finished_at).where(date >= start, date < ends[-1]).subquery()
    marks = func.count(), func.sum(runs.c.attempt), func.count(runs.c.finished_at), func.max(runs.c.finished_at)
    return {number: mark for number, *mark in connection.execute(select(runs.c.day, *marks).group_by(runs.c.day))}


def _counted(connection: Connection, start: datetime, end: datetime, mark: Any) -> _Day:
    results = dq_latest_results.c
    group = results.partition_value, dq_runs.c.dag_id, results.rule_level, results.table_name, results.owner
    query = (
        select(*group, func.count(case((results.status == Status.PASSED, 1))), func.count())
        .select_from(dq_latest_results.outerjoin(dq_runs, dq_runs.c.run_id == results.run_id))
        .where(results.reference_date >= start, results.reference_date < end, results.status != Status.SKIPPED)
        .group_by(*group)
    )
    rows = connection.execute(query).all()
    return _Day(mark, [Tally._make(row[1:]) for row in rows], {row[0] for row in rows if row[0]})
