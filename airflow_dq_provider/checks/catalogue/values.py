"""Checks on each value of a column: whether it is null, lies in a range or a set, or is a multiple of a number."""

import math
from decimal import Decimal
from fractions import Fraction

from pydantic import field_validator

from airflow_dq_provider.checks.base import Evaluation, Ranged, RowCheck, ValueCheck
from airflow_dq_provider.checks.measures import statistics
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql.bounds import Number
from airflow_dq_provider.checks.sql.columns import DOUBLE, MOST_DIGITS, NUMBERS, ColumnType, Kind, Value
from airflow_dq_provider.checks.sql.elements import element_of
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import FALSE, TRUE, Sql, all_of, any_of, is_null, present, sql, untrue
from airflow_dq_provider.checks.sql.value_sets import ValueSet, among


@register_check_config("expect_column_values_to_not_be_null")
class NotNull(RowCheck):
    """No value is null or among `missing_values`. Empty text and NaN are values, unless they are listed."""

    column: str
    missing_values: ValueSet = []  # noqa: RUF012
    # If true, a null in a field such as `address.city` is allowed on rows where `address` itself is null.
    ignore_null_parent: bool = False
    each_element: bool = False

    is_about_counts = True

    @property
    def only_counts(self) -> bool:
        return super().only_counts and not self.missing_values

    def evaluate(self, table: Table) -> Evaluation:
        column = table.column(self.column)
        value = element_of(column) if self.each_element else column
        is_listed = among(value, self.missing_values, table.zone) if self.missing_values else FALSE
        parent = table.parent_of(self.column) if self.ignore_null_parent else None
        return self.count_rows(table, present(parent) if parent else TRUE, all_of(present(value), untrue(is_listed)))


@register_check_config("expect_column_values_to_be_null")
class Null(RowCheck):
    """Every value is null."""

    column: str

    is_about_counts = True

    def evaluate(self, table: Table) -> Evaluation:
        return self.count_rows(table, TRUE, is_null(table.column(self.column)))


@register_check_config("expect_column_values_to_be_between")
class Between(Ranged, ValueCheck):
    """Each value is in a range of numbers, dates or times, or is NaN with `allow_nan`."""

    allow_nan: bool = False

    needs_a_bound = takes_dates = True

    def passes(self, value: Value, table: Table) -> Sql:
        return any_of(self.bounds.test(value, table.zone), value.is_nan if self.allow_nan else FALSE)


@register_check_config("expect_column_values_to_be_multiple_of")
class MultipleOf(ValueCheck):
    """Each number is a multiple of `step`, such as 5 or 0.01."""

    step: Number

    @field_validator("step")
    @classmethod
    def _is_in_reach(cls, step: Decimal) -> Decimal:
        if not Decimal("1e-38") <= step <= Decimal("1e38"):
            raise ValueError("should be above 0, between 1e-38 and 1e38")
        return step

    def passes(self, value: Value, table: Table) -> Sql:
        return is_multiple(value, self.step)

    def evaluate(self, table: Table) -> Evaluation:
        if self.each_element or (text := table.column(self.column)).kind is not Kind.TEXT:
            return (yield from super().evaluate(table))
        number = yield from statistics.as_number(text, self.rows(table))
        return (yield from self.count_rows(table, present(text), all_of(present(number), self.passes(number, table))))


@register_check_config("expect_column_values_to_be_in_set")
class InValueSet(ValueCheck):
    """Each value is in `value_set`."""

    value_set: ValueSet

    def passes(self, value: Value, table: Table) -> Sql:
        return among(value, self.value_set, table.zone)


@register_check_config("expect_column_values_to_not_be_in_set")
class NotInValueSet(InValueSet):
    """No value is in `value_set`."""

    def passes(self, value: Value, table: Table) -> Sql:
        return untrue(super().passes(value, table))


def is_multiple(value: Value, step: Decimal) -> Sql:
    """The SQL test that a number is a multiple of `step`. A float passes if it is the float nearest to a multiple."""
    if value.require(*NUMBERS, needs="numbers").kind is Kind.FLOAT:
        # In floating point, 0.3 % 0.1 is not 0, so the remainder cannot be used. The nearest multiple of the step is
        # computed from whole numbers, with a single rounding, and compared with the value.
        above, below = map(float, step.as_integer_ratio())
        number = value.cast(DOUBLE)
        nearest = number.derived(DOUBLE, "(rint({0} * {2} / {1}) * {1} / {2})", above, below).cast(value.type)
        return all_of(sql("abs({}) < {}", number, math.inf), sql("{} = {}", nearest, value))
    # The step may have more decimal places than the column. It is then replaced by its smallest multiple that the
    # column can hold, which keeps the remainder exact. For example, a value with two decimal places is a multiple of
    # 0.025 only if it is a multiple of 0.05.
    scale = value.type.scale
    units = (Fraction(step) * 10**scale).numerator
    if units == 1:
        return TRUE
    if units >= 10**MOST_DIGITS:
        return sql("({} = 0)", value)
    exact = ColumnType.decimal(MOST_DIGITS, scale)
    return sql(f"({{}} % CAST({{}} AS {exact.name}) = 0)", value.cast(exact), f"{Decimal(f'{units}e-{scale}'):f}")
