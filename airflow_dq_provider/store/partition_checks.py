"""Finding the runs that have checked given partitions."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, Table, select

from airflow_dq_provider.results.run import Run, RunStatus
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.store.runs import recent_runs
from airflow_dq_provider.store.slices import may_count
from airflow_dq_provider.store.tables import dq_results, dq_runs, dq_stats


def runs_by_partition(connection: Connection, values: Collection[str]) -> dict[tuple[str, str], list[Run]]:
    """By a table's key and a partition's value among `values`, the runs that ran a rule on it, newest first.

    Trials are left out. A run that could not read a partition is given the status `error` in that partition's list.
    """

    def places_in(table: Table, *conditions: ColumnElement[bool]) -> set[tuple[str, str, str]]:
        query = select(table.c.run_id, table.c.table_name, table.c.partition_value).distinct()
        rows = connection.execute(query.where(table.c.partition_value.in_(values), *conditions))
        return {(run_id, table_key(name), value) for run_id, name, value in rows}

    counted, places_of = places_in(dq_stats), defaultdict(list)
    for run_id, table, value in places_in(dq_results, may_count(dq_results)):
        places_of[run_id].append((table, value))
    has_checked = dq_runs.c.run_id.in_(select(dq_results.c.run_id).where(dq_results.c.partition_value.in_(values)))
    found = defaultdict(list)
    for run in recent_runs(connection, None, has_checked) if places_of else ():
        for place in places_of[run.run_id]:
            was_read = (run.run_id, *place) in counted
            found[place].append(run if was_read else run.model_copy(update={"status": RunStatus.ERROR}))
    return dict(found)
