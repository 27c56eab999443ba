"""What a column is sorted by. One stray word makes a file's column text, and must not put 10 before 9."""

from airflow_dq_provider.checks.base import Asking
from airflow_dq_provider.checks.columns import DOUBLE, TIMESTAMP, Kind, Value
from airflow_dq_provider.checks.digits import exact_key
from airflow_dq_provider.checks.measures import Count
from airflow_dq_provider.checks.members import NULL_WORDS, among
from airflow_dq_provider.checks.sql import Sql, all_of, present, untrue
from airflow_dq_provider.checks.table import Table


def sort_key(column: Value, rows: Sql, table: Table) -> Asking[Sql]:
    """The column itself, unless it is text of which at least half is numbers or ISO dates. The rest is then NULL."""
    if column.kind is not Kind.TEXT:
        return column
    moment = column.cast(TIMESTAMP)
    values, numbers, moments = yield (
        Count(all_of(rows, present(column), untrue(among(column, NULL_WORDS, table.zone)))),
        Count(all_of(rows, present(column.cast(DOUBLE)))),
        Count(all_of(rows, present(moment))),
    )
    if 2 * numbers >= values:
        return exact_key(column)
    return moment if 2 * moments >= values else column
