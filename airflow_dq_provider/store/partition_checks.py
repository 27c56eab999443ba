"""Finding the runs that have checked given partitions."""

from collections import defaultdict

from sqlalchemy import ColumnElement, Connection, Table, bindparam, select

from airflow_dq_provider.results.run import Run, RunStatus
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.store.runs import recent_runs
from airflow_dq_provider.store.slices import may_count
from airflow_dq_provider.store.tables import dq_results, dq_runs, dq_stats


def runs_by_partition(connection: Connection, places: set[tuple[str, str]]) -> dict[tuple[str, str], list[Run]]:
    """For each (table, partition value) in `places`, the runs that ran a rule on that partition, newest first.

    Trials are left out. A run that could not read a partition is given the status `error` in that partition's list.
    """
    values = {value for _, value in places}

    def places_in(table: Table, *conditions: ColumnElement[bool]) -> set[tuple[str, str, str]]:
        query = select(table.c.run_id, table.c.table_name, table.c.partition_value).distinct()
        rows = connection.execute(query.where(table.c.partition_value.in_(values), *conditions))
        return {(run_id, table_key(name), value) for run_id, name, value in rows if (table_key(name), value) in places}

    counted, places_of = places_in(dq_stats), defaultdict(list)
    for run_id, table, value in places_in(dq_results, may_count(dq_results)):
        places_of[run_id].append((table, value))
    found = defaultdict(list)
    # The run ids are written into the SQL text, as there may be more of them than a database takes as parameters.
    for run in (
        recent_runs(connection, None, dq_runs.c.run_id.in_(bindparam("ids", [*places_of], literal_execute=True)))
        if places_of
        else ()
    ):
        for place in places_of[run.run_id]:
            was_read = (run.run_id, *place) in counted
            found[place].append(run if was_read else run.model_copy(update={"status": RunStatus.ERROR}))
    return dict(found)
