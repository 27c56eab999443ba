"""How many results passed on each day."""

from datetime import datetime
from itertools import pairwise
from typing import Any

from sqlalchemy import Connection, case, func, select

from airflow_dq_provider.model.health import Audience, Period, Tally
from airflow_dq_provider.model.result import Status
from airflow_dq_provider.store.points import WITH_RUNS
from airflow_dq_provider.store.tables import dq_results, dq_runs

_WORTH_KEEPING = 500  # Results in a day.
_MOST_DAYS_KEPT = 200


class Tallies:
    """Of one store. A busy day is counted again only when its rows of `dq_runs` have changed."""

    def __init__(self) -> None:
        self._kept: dict[tuple[datetime, datetime], tuple[Any, list[Tally]]] = {}

    def by_day(self, connection: Connection, period: Period, audience: Audience) -> list[list[Tally]]:
        if len(self._kept) > _MOST_DAYS_KEPT:
            self._kept.clear()
        marks, days = _marks_of_runs(connection, period), []
        for number, day in enumerate(pairwise(period.bounds)):
            mark, tallies = self._kept.get(day, (None, []))
            if mark is None or mark != marks.get(number):
                tallies = _counted(connection, *day)
                if sum(tally.judged for tally in tallies) >= _WORTH_KEEPING:
                    self._kept[day] = marks.get(number), tallies
            days.append(tallies if audience.dag_ids is None else [t for t in tallies if t.dag_id in audience.dag_ids])
        return days


def _marks_of_runs(connection: Connection, period: Period) -> dict[int, Any]:
    """By day, something that changes whenever one of its runs starts, ends or is deleted."""
    date, (start, *ends) = dq_runs.c.reference_date, period.bounds
    day = case(*((date < end, number) for number, end in enumerate(ends))).label("day")
    runs = select(day, dq_runs.c.attempt, dq_runs.c.finished_at).where(date >= start, date < ends[-1]).subquery()
    marks = func.count(), func.sum(runs.c.attempt), func.count(runs.c.finished_at), func.max(runs.c.finished_at)
    return {number: mark for number, *mark in connection.execute(select(runs.c.day, *marks).group_by(runs.c.day))}


def _counted(connection: Connection, start: datetime, end: datetime) -> list[Tally]:
    results = dq_results.c
    group = dq_runs.c.dag_id, results.rule_level, results.table_name, results.owner
    query = (
        select(*group, func.count(case((results.status == Status.PASSED, 1))), func.count())
        .select_from(WITH_RUNS)
        .where(results.reference_date >= start, results.reference_date < end, results.status != Status.SKIPPED)
        .group_by(*group)
    )
    return [Tally._make(row) for row in connection.execute(query).all()]
