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
    unnamed: int  # How many of the run's tables are not listed in `named`.
    failures: int  # How many rules failed or could not be checked.
    muted: int  # How many of the failed rules were muted.


def outlines(connection: Connection, runs: Sequence[Run], most_tables: int) -> dict[str, RunOutline]:
    """For each run id, the run's tables and its number of failures, for a list of runs.

    Only the current attempt counts. Passed results are not read, because there are many of them.
    """
    # A retried run keeps its earlier attempt's rows until the new attempt ends. Rows of the current attempt are
    # recognised by an `execution_date` equal to the run's start.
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
        # The tables come from both the failures and `dq_stats`, because a table that could not be read has failures but
        # no statistics.
        names = list(dict.fromkeys([*(name for name, _ in failures[run_id].most_common()), *read[run_id]]))
        return RunOutline(names[:most_tables], len(names[most_tables:]), failures[run_id].total(), muted[run_id])

    return {run_id: outline(run_id) for run_id in started}
