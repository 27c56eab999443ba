"""What a list of runs shows of each run: its tables and how many of its rules failed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from airflow_dq_provider.results.result import Status
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.store.tables import dq_results, dq_stats


class RunOutline(NamedTuple):
    named: list[str]  # A few of the run's tables. Those with the most failures come first.
    unnamed: int  # How many more tables the run has.
    failures: int  # How many rules failed or could not be checked.
    muted: int  # How many of those rules were muted.


def outlines(connection: Connection, runs: Sequence[Run], most_tables: int) -> dict[str, RunOutline]:
    """An outline of each run's current attempt, by run id. The results that passed are not read, as they are many."""
    # The rows of an earlier attempt stay stored until a later one ends. They have another `execution_date`.
    started = {run.run_id: run.started_at for run in runs}
    failures: dict[str, Counter[str]] = defaultdict(Counter)
    muted: Counter[str] = Counter()
    results, stats = dq_results.c, dq_stats.c
    group = results.run_id, results.execution_date, results.table_name, results.muted
    query = select(*group, func.count()).where(results.status.in_([Status.FAILED, Status.ERROR]))
    query = query.where(results.execution_date.in_(started.values())).group_by(*group).order_by(results.table_name)
    for run_id, ran_at, table, is_muted, count in connection.execute(query).all():
        if started.get(run_id) == ran_at:
            failures[run_id][table] += count
            muted[run_id] += count * is_muted
    attempts = select(stats.run_id, stats.execution_date).where(stats.run_id.in_(started)).distinct()
    current = [run_id for run_id, ran_at in connection.execute(attempts) if started[run_id] == ran_at]
    read: dict[str, list[str]] = defaultdict(list)
    query = select(stats.run_id, stats.table_name).where(stats.run_id.in_(current)).order_by(stats.ordinal)
    for run_id, table in connection.execute(query).all():
        read[run_id].append(table)

    def outline(run_id: str) -> RunOutline:
        # A table that could not be read has failures and no row in `dq_stats`.
        names = list(dict.fromkeys([*(name for name, _ in failures[run_id].most_common()), *read[run_id]]))
        return RunOutline(names[:most_tables], len(names[most_tables:]), failures[run_id].total(), muted[run_id])

    return {run_id: outline(run_id) for run_id in started}
