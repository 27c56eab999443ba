"""Checks on a table's number of rows, and on the share of them in which a column has a value."""

from fractions import Fraction

from pydantic import Field

from airflow_dq_provider.checks.base import Conditional, Evaluation, MeasuredValue, Outcome, judged
from airflow_dq_provider.checks.measures.kinds import ALL_ROWS, Count, Elsewhere
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql.bounds import Bounds
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import all_of, is_null


@register_check_config("expect_table_row_count_to_be_between")
class RowCountBetween(MeasuredValue, Conditional):
    """The number of rows is in a range."""

    is_about_counts = True

    @property
    def decides_emptiness(self) -> bool:
        by_must_be = bool(self.must_be and (0 in self.must_be.ends or not self.must_be.allows(0)))
        return not self.row_condition and (self.min_value is not None or self.max_value == 0 or by_must_be)

    def evaluate(self, table: Table) -> Evaluation:
        (count,) = yield (Count(self.rows(table)),)
        return self.within_limits(count, table)


@register_check_config("expect_table_row_count_to_equal")
class RowCountEqual(Conditional):
    """The table has exactly `value` rows."""

    value: int = Field(ge=0)

    is_about_counts = True

    @property
    def decides_emptiness(self) -> bool:
        return not self.row_condition

    def evaluate(self, table: Table) -> Evaluation:
        (count,) = yield (Count(self.rows(table)),)
        return judged(count, Bounds.exactly(self.value), table)


@register_check_config("expect_table_row_count_to_equal_other_table")
class RowCountEqualOther(Conditional):
    """The table has as many rows as another table, of which only the checked partition counts if it has one."""

    other_table_name: str

    is_about_counts = True

    def evaluate(self, table: Table) -> Evaluation:
        here, there = yield Count(self.rows(table)), Elsewhere(table.other(self.other_table_name), ALL_ROWS)
        message = f"{here:,} rows, and {there:,} in {self.other_table_name}"
        return Outcome(here == there, message, {"self": here, "other": there})


@register_check_config("expect_column_proportion_of_non_null_values_to_be_between")
class NonNullShare(MeasuredValue, Conditional):
    """The share of rows that have a value is in a range."""

    column: str

    is_about_counts = True

    def evaluate(self, table: Table) -> Evaluation:
        rows = self.rows(table)
        count, missing = yield Count(rows), Count(all_of(rows, is_null(table.column(self.column))))
        return self.within_limits(Fraction(count - missing, count or 1), table)
