"""Finding the stored results by which a gate, such as a sensor, decides whether a pipeline may go on."""

from collections.abc import Collection, Mapping
from datetime import datetime

from sqlalchemy import Connection, select

from airflow_dq_provider.results.gate import Gate
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import FailOn, Report, RunStatus
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.settings.source_labels import agrees_with
from airflow_dq_provider.store.points import without_compiling
from airflow_dq_provider.store.runs import is_of_attempt, recent_runs, stored_results
from airflow_dq_provider.store.slices import spellings_of
from airflow_dq_provider.store.tables import dq_latest_results, dq_results, dq_runs


def gate_between(
    connection: Connection,
    start: datetime,
    end: datetime,
    tables: Collection[str],
    variables: Mapping[str, str],
    fail_on: FailOn,
) -> Gate:
    """The gate over the slices of `tables` that were checked for a reference date from `start` until before `end`."""
    without_compiling(connection)
    results, latest, table_keys = dq_results.c, dq_latest_results.c, set(map(table_key, tables))
    in_period = select(results.run_id, results.table_name, results.partition_value).distinct()
    in_period = in_period.where(results.reference_date >= start, results.reference_date < end, ~results.is_trial)
    checked = [row for row in connection.execute(in_period) if table_key(row.table_name) in table_keys]
    run_ids = {row.run_id for row in checked}
    partitions = {(table_key(row.table_name), row.partition_value) for row in checked if row.partition_value}
    if partitions:  # A run with a reference date outside the period may have checked one of these partitions again.
        spellings = spellings_of(connection, *tables)
        rechecking_runs = select(latest.run_id).distinct().where(latest.table_name.in_(spellings))
        run_ids.update(
            connection.scalars(rechecking_runs.where(latest.partition_value.in_({value for _, value in partitions})))
        )

    def is_asked_for(result: Result) -> bool:
        table = table_key(result.table_name)
        is_of_slice = start <= result.reference_date < end or (table, result.partition_value) in partitions
        return table in table_keys and is_of_slice and agrees_with(result.source_variables, variables)

    reports = []
    for run in recent_runs(connection, None, dq_runs.c.run_id.in_(run_ids)):
        found = stored_results(connection, run.run_id)
        is_repeated = not is_of_attempt(found, run)
        reports.append(Report(run.model_copy(update={"status": RunStatus.RUNNING}) if is_repeated else run, found))
    return Gate(reports, fail_on, is_asked_for)
