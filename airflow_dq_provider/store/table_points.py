"""Queries of one table's results, for the web page about that table."""

from datetime import datetime

from sqlalchemy import Connection, func, select, union_all

from airflow_dq_provider.results.health import Audience, ResultPoint
from airflow_dq_provider.results.result import Status
from airflow_dq_provider.results.schema_history import SchemaChange
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.store.points import POINTS, points
from airflow_dq_provider.store.runs import seen_by
from airflow_dq_provider.store.slices import spellings_of
from airflow_dq_provider.store.tables import dq_results, dq_runs, dq_schema_changes, dq_stats


def deciding_points(
    connection: Connection, table_name: str, audience: Audience, start: datetime, end: datetime
) -> list[ResultPoint]:
    """The results in a period that are needed to show which of a table's partitions passed or failed.

    An hourly table with many rules has too many results to read them all. So these are all results of the rules that
    did not always pass, plus one passed result of each run, which shows that its partition was checked.
    """
    rows = dq_results.alias().c
    spellings = spellings_of(connection, table_name)
    in_period = rows.table_name.in_(spellings) & rows.reference_date.between(start, end) & ~rows.is_trial
    troubled = set(connection.scalars(select(rows.rule_id).where(in_period, rows.status != Status.PASSED).distinct()))
    firsts = select(rows.run_id, func.min(rows.rule_id).label("rule_id")).where(in_period, rows.status == Status.PASSED)
    first = firsts.group_by(rows.run_id, rows.partition_value).subquery()
    results, visible = dq_results.c, POINTS.where(seen_by(audience))
    of_troubled = visible.where(
        results.rule_id.in_(troubled), results.table_name.in_(spellings), results.reference_date.between(start, end)
    )
    of_each_run = visible.join(first, (results.run_id == first.c.run_id) & (results.rule_id == first.c.rule_id))
    return points(connection, union_all(of_troubled, of_each_run))


def partition_format_of(connection: Connection, result: ResultPoint) -> str | None:
    """The date format of the result's partition value, such as `%Y-%m-%d`, as the result's run recorded it.

    None if the table has no partitions, or the run could not read it.
    """
    stats = dq_stats.c
    query = select(stats.partition_format).where(stats.run_id == result.run_id)
    found: str | None = connection.scalar(query.where(func.lower(stats.table_name) == func.lower(result.table_name)))
    return found


def recent_failures(connection: Connection, rule_ids: list[str], audience: Audience, limit: int) -> list[ResultPoint]:
    """Up to `limit` failed results of these rules, the latest reference date first."""
    query = POINTS.where(dq_results.c.rule_id.in_(rule_ids), dq_results.c.status == Status.FAILED, seen_by(audience))
    return points(connection, query.order_by(dq_results.c.reference_date.desc()).limit(limit))


def recent_schema_changes(
    connection: Connection, table_name: str, audience: Audience, limit: int
) -> list[SchemaChange]:
    """Up to `limit` changes of a table's columns, newest first, from the runs that `audience` may see."""
    rows = dq_schema_changes.c
    query = select(*(each for each in rows if each is not rows.id)).join(dq_runs, dq_runs.c.run_id == rows.run_id)
    query = query.where(rows.table_name == table_key(table_name), seen_by(audience)).order_by(rows.id.desc())
    return [SchemaChange(*row) for row in connection.execute(query.limit(limit))]
