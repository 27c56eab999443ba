"""Reading the stored results that decide whether a run may write its outputs, and whether a sensor may succeed.

Where reruns have left several results about the same data, the module `results.slices` chooses the current one.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, FromClause, func, select

from airflow_dq_provider.results.gate import Gate
from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.results.run import FailOn, Report, Run, RunStatus
from airflow_dq_provider.results.slices import ANY_SOURCE, Slice, last_of_each_slice, standing
from airflow_dq_provider.rules.monitors import MONITOR_CHECK
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.settings.source_labels import agrees_with
from airflow_dq_provider.store.column_types import MYSQL
from airflow_dq_provider.store.database import rows_of
from airflow_dq_provider.store.points import without_compiling
from airflow_dq_provider.store.runs import is_of_attempt, recent_runs, stored_results
from airflow_dq_provider.store.tables import dq_latest_results, dq_results, dq_runs

# How many earlier good results are read when choosing one to compare a failure with. This is enough to reach back a
# week from an hourly run.
_MOST_GOOD_RESULTS = 200


def standing_results(
    connection: Connection, run: Run, table_name: str, source: str, partition_value: str | None
) -> list[Result]:
    """What other runs found in the data that `run` reads from a table: the current result of each rule.

    Failures of built-in checks, such as `orders:empty`, are included unless a later run has shown that they are over.

    `source` is the text of the source's variables, such as `region=eu`. `partition_value` is None if the whole table is
    read.
    """
    results = dq_results.c
    of_the_source = (
        results.table_name.in_(spellings_of(connection, table_name))
        & results.source_variables.in_({source, ANY_SOURCE})
        & (results.run_id != run.run_id)
        & may_count(dq_results)
    )

    def read(*conditions: ColumnElement[bool]) -> list[Result]:
        return list(
            map(Result.model_validate, rows_of(connection, select(dq_results).where(of_the_source, *conditions)))
        )

    found = [] if partition_value is None else read(results.partition_value == partition_value)
    is_whole = results.partition_value.is_(None)
    if partition_value is None and run.reference_date == run.started_at:
        last = select(func.max(results.execution_date)).where(of_the_source, is_whole)
        last = last.group_by(results.rule_id, results.source_variables, results.status)
        found += read(is_whole, results.execution_date.in_(set(connection.scalars(last))))
    else:
        # A rule with `scope: table` has no partition. Its result counts if it has the reference date of this run, or of
        # a run that checked this partition.
        dates = {run.reference_date, *(result.reference_date for result in found)}
        found += read(is_whole, results.reference_date.in_(dates))
    return last_of_each_slice(standing(found, Slice.undated), lambda _: Slice(table_name, source, None))


def good_results_before(connection: Connection, result: Result) -> list[Result]:
    """The same rule's latest results that did not fail, for reference dates before that of `result`. Newest first.

    They have the same table and source variables, and no rerun has replaced them.
    """
    latest = dq_latest_results.c
    query = select(dq_latest_results).where(
        latest.rule_id == result.rule_id,
        latest.table_name.in_(spellings_of(connection, result.table_name)),
        latest.source_variables.in_({result.source_variables, ANY_SOURCE}),
        latest.expectation_type == result.expectation_type,
        # Skipped results are included for trend rules that measured a value, but had too little history to judge it.
        latest.status.in_((Status.PASSED, Status.SKIPPED)),
        latest.reference_date < result.reference_date,
    )
    rows = rows_of(connection, query.order_by(latest.reference_date.desc()).limit(_MOST_GOOD_RESULTS))
    return [*map(Result.model_validate, rows)]


def spellings_of(connection: Connection, *table_names: str) -> list[str]:
    """Every spelling of the tables' names in `dq_results`.

    Table names ignore case, but an index does not, so a query that lists the spellings can use the index.
    """
    names = connection.scalars(select(each_value_of(connection, "table_name")))
    keys = set(map(table_key, table_names))
    return [name for name in names if name and table_key(name) in keys]


def may_count(results: FromClause) -> ColumnElement[bool]:
    """The SQL condition that a result says something of the real data: its rule ran, and not in a trial run.

    A skipped result qualifies only if it has a measured value, as that of a trend rule with too little history does.
    """
    return ~results.c.is_trial & ((results.c.status != Status.SKIPPED) | results.c.metric_value.is_not(None))


def each_value_of(connection: Connection, column_name: str, within: FromClause | None = None) -> FromClause:
    """A subquery of the distinct values of a column of `dq_results`. It may also hold NULLs.

    With `within`, a subquery of other columns of `dq_results`, the values are found for each of its rows, and its
    columns are included. Those columns, followed by the wanted one, must be the first of an index.

    A recursive query then jumps through that index from each value to the next, which is faster than DISTINCT. MySQL
    and MariaDB get a plain DISTINCT, because they make those jumps themselves, and limit the depth of a recursion.
    """
    results = dq_results.alias().c
    column, prefix = results[column_name], [] if within is None else list(within.c)
    if connection.dialect.name in MYSQL:
        return select(*prefix, column).where(*(results[each.name] == each for each in prefix)).distinct().subquery()

    def least(equal_to: Sequence[ColumnElement[Any]], *conditions: ColumnElement[bool]) -> ColumnElement[Any]:
        query = select(column).where(*(results[each.name] == each for each in equal_to), *conditions)
        return query.order_by(column).limit(1).scalar_subquery().label(column_name)

    found = select(*prefix, least(prefix)).cte(recursive=True)
    *same, last = found.c
    return found.union_all(select(*same, least(same, column > last)).where(last.is_not(None)))


def monitored_between(connection: Connection, start: datetime, end: datetime) -> Sequence[str]:
    """The tables that have results of monitors for a reference date from `start` up to, but not including, `end`."""
    results = dq_results.c
    query = select(results.table_name).distinct().where(results.expectation_type == MONITOR_CHECK, ~results.is_trial)
    return connection.scalars(query.where(results.reference_date >= start, results.reference_date < end)).all()


def gate_between(
    connection: Connection,
    start: datetime,
    end: datetime,
    tables: Collection[str],
    variables: Mapping[str, str],
    fail_on: FailOn,
) -> Gate:
    """A `Gate`, which tells which rules have failed or are unchecked, for the data of `tables` in a period.

    The period covers the data that was checked for a reference date from `start` up to, but not including, `end`.
    """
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
