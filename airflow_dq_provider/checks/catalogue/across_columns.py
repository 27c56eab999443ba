"""Checks that compare the columns of one row with each other."""

from collections import defaultdict
from itertools import combinations
from typing import Annotated, Literal

from pydantic import Field

from airflow_dq_provider.checks.base import Evaluation, RowCheck, ignoring
from airflow_dq_provider.checks.measures import statistics
from airflow_dq_provider.checks.measures.kinds import Count, together
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql.bounds import Number
from airflow_dq_provider.checks.sql.columns import BIGINT, DOUBLE, FLOAT, NUMBERS, ColumnType, Kind, Value
from airflow_dq_provider.checks.sql.comparisons import (
    can_compare,
    comparable,
    compared,
    have_alphabetical_order,
    same,
    without_negative_zero,
)
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, all_of, any_of, is_null, listed, sql, untrue
from airflow_dq_provider.checks.sql.value_sets import ValueSet, among, among_pairs, has_real_text, is_unparsed
from airflow_dq_provider.common.errors import RuleError

IgnoreRowIf = Literal["all_values_are_missing", "any_value_is_missing", "never"]

# Above this many columns, the check for repeats within a row uses arrays instead of comparing each pair of cells.
_MOST_IN_PAIRS = 12
# Above this many columns, a row's cells are summed with SQL's `aggregate` over an array, as a long chain of `+` would
# overflow Java's stack.
_MOST_IN_A_CHAIN = 30


class PairCheck(RowCheck):
    column_A: str
    column_B: str
    ignore_row_if: Literal["both_values_are_missing", "either_value_is_missing", "neither"] = "both_values_are_missing"

    def passes(self, a: Value, b: Value, table: Table) -> Sql:
        raise NotImplementedError

    def evaluate(self, table: Table) -> Evaluation:
        a, b = table.column(self.column_A), table.column(self.column_B)
        return self.count_rows(table, ignoring(self.ignore_row_if, [a, b]), self.passes(a, b, table))


@register_check_config("expect_column_pair_values_to_be_equal")
class PairEqual(PairCheck):
    """`column_A` equals `column_B`. Two nulls are equal."""

    def passes(self, a: Value, b: Value, table: Table) -> Sql:
        return same(a, b)


@register_check_config("expect_column_pair_values_a_to_be_greater_than_b")
class PairGreater(PairCheck):
    """`column_A` is above `column_B`, also for numbers and dates in text. A null or NaN on one side is unexpected."""

    or_equal: bool = False

    def passes(self, a: Value, b: Value, table: Table) -> Sql:
        return compared(a, ">=" if self.or_equal else ">", b)

    def evaluate(self, table: Table) -> Evaluation:
        outcome = yield from super().evaluate(table)
        a, b = table.column(self.column_A), table.column(self.column_B)
        considered = (outcome.element_count or 0) - (outcome.missing_count or 0)
        if a.kind is b.kind is Kind.TEXT and 2 * (outcome.unexpected_count or 0) > considered:
            both = all_of(self.rows(table), has_real_text(a), has_real_text(b))
            has_no_order = all_of(both, is_unparsed(a), is_unparsed(b), untrue(have_alphabetical_order(a, b)))
            pairs, unordered = yield Count(both), Count(has_no_order)
            if 2 * unordered > pairs:
                raise RuleError(
                    f"{a.label} and {b.label} are text that is neither plain numbers nor ISO dates, so its order is "
                    "not known; use expect_rows_to_satisfy, and parse it there, as with to_date or to_number"
                )
        return outcome


@register_check_config("expect_column_pair_values_to_be_in_set")
class PairInSet(PairCheck):
    """The values of `column_A` and `column_B` are one of the pairs in `value_pairs_set`, which may hold null."""

    value_pairs_set: list[Annotated[ValueSet, Field(min_length=2, max_length=2)]]

    def passes(self, a: Value, b: Value, table: Table) -> Sql:
        return among_pairs(a, b, self.value_pairs_set, table.zone)


class MulticolumnCheck(RowCheck):
    column_list: list[str] = Field(min_length=2)
    ignore_row_if: IgnoreRowIf = "all_values_are_missing"

    def passes(self, values: list[Value], table: Table) -> Sql:
        raise NotImplementedError

    def evaluate(self, table: Table) -> Evaluation:
        values: list[Value] = [*map(table.column, self.column_list)]
        return self.count_rows(table, ignoring(self.ignore_row_if, values), self.passes(values, table))


@register_check_config("expect_select_column_values_to_be_unique_within_record")
class UniqueWithinRecord(MulticolumnCheck):
    """No two of a row's cells are equal. Two nulls count as equal."""

    def passes(self, values: list[Value], table: Table) -> Sql:
        if len(values) > _MOST_IN_PAIRS:
            return _all_differ(values)
        pairs = combinations(values, 2)
        return untrue(any_of(*(same(a, b) if can_compare(a, b) else all_of(is_null(a), is_null(b)) for a, b in pairs)))


def _all_differ(values: list[Value]) -> Sql:
    """The SQL test that no two cells of a row are equal, for a rule with many columns.

    The cells are put in arrays, one for each type. Comparing each pair would take 180,000 tests for 600 columns.
    """
    by_type: dict[ColumnType, list[Value]] = defaultdict(list)
    for value in values:
        by_type[value.type].append(value)

    def cells(columns: list[Value], other: Value) -> Sql:
        return sql("array({})", listed(comparable(without_negative_zero(each), other)[0] for each in columns))

    nulls = sql("size(array_remove(array({}), false))", listed(map(is_null, values)))
    within = (
        sql("size(array_distinct({})) < {}", cells(columns, columns[0]), len(columns)) for columns in by_type.values()
    )
    across = (
        sql("arrays_overlap({}, {})", cells(left, right[0]), cells(right, left[0]))
        for left, right in combinations(by_type.values(), 2)
        if can_compare(left[0], right[0])
    )
    return untrue(any_of(sql("{} > 1", nulls), *within, *across))


@register_check_config("expect_multicolumn_values_to_be_equal")
class AllEqual(MulticolumnCheck):
    """All of a row's cells are equal."""

    def passes(self, values: list[Value], table: Table) -> Sql:
        return all_of(*(same(values[0], value) for value in values[1:]))


@register_check_config("expect_multicolumn_sum_to_equal")
class SumEqual(MulticolumnCheck):
    """A row's cells add up to exactly `sum_total`. A null adds 0."""

    column_list: list[str] = Field(min_length=1)
    sum_total: Number

    def evaluate(self, table: Table) -> Evaluation:
        columns = [table.column(name).require(*NUMBERS, Kind.TEXT, needs="numbers") for name in self.column_list]
        parsed = yield from together(statistics.as_number(column, self.rows(table)) for column in columns)
        from_text = [number.type for number, column in zip(parsed, columns, strict=True) if number is not column]
        whole_digits = [each.precision - each.scale for each in from_text if each.kind is Kind.DECIMAL]
        common = _type_of_sum(parsed, max(1, self.sum_total.adjusted() + 1, *whole_digits))
        cells = [
            column.derived(common, "IF({} IS NULL, 0, {})", number.cast(common))
            for column, number in zip(columns, parsed, strict=True)
        ]
        passes = among(_added(cells, common), [self.sum_total], table.zone)
        return (yield from self.count_rows(table, ignoring(self.ignore_row_if, columns), passes))


def _added(cells: list[Value], common: ColumnType) -> Value:
    """The SQL for the sum of a row's cells, added from left to right.

    A long chain of `+` would overflow Java's stack, so many cells are put in an array and summed with `aggregate`.
    """
    total, addition = cells[0], f"try_cast({{}} + {{}} AS {common.name})"
    if len(cells) > _MOST_IN_A_CHAIN:
        step = addition.format("dq_sum", "dq_cell")
        zero = f"CAST(0 AS {common.name})"
        template = f"aggregate(array({{}}), {zero}, (dq_sum, dq_cell) -> {step})"
        return Value(template, (listed(cells),), type=common, label=total.label)
    for cell in cells[1:]:
        total = total.derived(common, addition, cell)
    return total


def _type_of_sum(values: list[Value], whole_digits: int) -> ColumnType:
    if any(value.kind is Kind.FLOAT for value in values):
        return FLOAT if all(value.type == FLOAT for value in values) else DOUBLE
    if all(value.kind is Kind.INTEGER and value.type != BIGINT for value in values):
        return BIGINT
    # The sum's type has 37 digits and not Spark's maximum of 38. Adding two decimals needs one more digit than they
    # have, and Spark rounds a result that needs more than 38.
    return ColumnType.decimal(37, min(max(value.type.scale for value in values), max(37 - whole_digits, 0)))
