"""Explaining a failed comparison of two tables when the main difference is rows that the rule's own table lacks.

Those rows exist only in the other table, so the cause is searched for there.
"""

from dataclasses import replace

from airflow_dq_provider.checks.base import rows_meeting
from airflow_dq_provider.checks.catalogue.keys import lookup
from airflow_dq_provider.checks.catalogue.reconciliation import RowsMatch
from airflow_dq_provider.checks.measures.kinds import Orphans
from airflow_dq_provider.checks.sql.elements import as_one_value
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import FALSE
from airflow_dq_provider.engine.explaining.questions import UnexpectedRows
from airflow_dq_provider.results.result import Result


def lacks_most(result: Result) -> bool:
    """Whether most differences in a comparison of two tables are rows that the rule's own table lacks."""
    return bool(result.observed_value["only_in_other"] > result.observed_value["unmatched"])


def as_result_of_other_table(result: Result) -> Result:
    """Restate the result of a comparison of two tables as if it were about the other table.

    In the copy, `element_count` counts the other table's rows, and `unexpected_count` counts those of them whose key is
    missing from the rule's own table.
    """
    found, rows = result.observed_value, result.element_count or 0
    counts = {"element_count": rows - found["only_here"], "unexpected_count": found["only_in_other"]}
    return result.model_copy(update={**counts, "observed_value": None})


def rows_only_there(config: RowsMatch, table: Table, other: Table) -> UnexpectedRows:
    """The SQL conditions that pick out, as the failing rows, the rows of `other` whose key `table` lacks."""
    renamed = {table.folded(name): other_name for name, other_name in config.column_map.items()}
    here = [as_one_value(table.column(name)) for name in config.key_columns]
    there = [as_one_value(other.column(renamed.get(table.folded(name), name))) for name in config.key_columns]
    is_here = replace(lookup(there, table, here), other_where=config.rows(table), nulls_match=True)
    covered = rows_meeting(config.other_row_condition, other, key="other_row_condition")
    return UnexpectedRows(covered, FALSE, Orphans(covered, is_here))
