"""Columns of one row against each other."""

from itertools import combinations
from typing import Annotated, Any, Literal

from pydantic import Field

from airflow_dq_provider.checks import numbers, scales
from airflow_dq_provider.checks.base import Evaluation, RowCheck, ignoring, together
from airflow_dq_provider.checks.bounds import Number
from airflow_dq_provider.checks.columns import BIGINT, DOUBLE, FLOAT, NUMBERS, ColumnType, Kind, Value
from airflow_dq_provider.checks.comparing import can_compare, compared, same
from airflow_dq_provider.checks.members import ValueSet, among, read_members
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql import FALSE, Sql, all_of, any_of, is_null, listed, sql, untrue
from airflow_dq_provider.checks.table import Table

IgnoreRowIf = Literal["all_values_are_missing", "any_value_is_missing", "never"]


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
    """A equals B. Two nulls are equal."""

    def passes(self, a: Value, b: Value, table: Table) -> Sql:
        return same(a, b)


@register_check_config("expect_column_pair_values_a_to_be_greater_than_b")
class PairGreater(PairCheck):
    """A is above B. A null or NaN on one side is unexpected. Numbers and dates in text are compared as such."""

    or_equal: bool = False

    def passes(self, a: Value, b: Value, table: Table) -> Sql:
        return compared(a, ">=" if self.or_equal else ">", b)


@register_check_config("expect_column_pair_values_to_be_in_set")
class PairInSet(PairCheck):
    """(A, B) is a listed pair. Pairs may hold null."""

    value_pairs_set: list[Annotated[ValueSet, Field(min_length=2, max_length=2)]]

    def passes(self, a: Value, b: Value, table: Table) -> Sql:
        sides = [self._side(a, 0, table), self._side(b, 1, table)]
        pair = "named_struct('a', {}, 'b', {})"
        pairs = [sql(pair, first, second) for first, second in zip(*sides, strict=True) if first and second]
        return sql("({} IN ({}))", sql(pair, a, b), listed(pairs)) if pairs else FALSE

    def _side(self, value: Value, place: int, table: Table) -> list[Sql | None]:
        """None for a value that the column cannot hold."""
        given: list[Any] = [pair[place] for pair in self.value_pairs_set]
        template = f"CAST({scales.spelling(value.type)} AS {'string' if value.kind is Kind.TEXT else value.type.name})"
        members = zip(given, read_members(value, given, table.zone), strict=True)
        return [sql(template, member) if member is not None or raw is None else None for raw, member in members]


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
    """No two of a row's cells are equal. Two nulls are."""

    def passes(self, values: list[Value], table: Table) -> Sql:
        pairs = combinations(values, 2)
        return untrue(any_of(*(same(a, b) if can_compare(a, b) else all_of(is_null(a), is_null(b)) for a, b in pairs)))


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
        parsed = yield from together(numbers.as_number(column, self.rows(table)) for column in columns)
        from_text = [number.type for number, column in zip(parsed, columns, strict=True) if number is not column]
        whole_digits = [each.precision - each.scale for each in from_text if each.kind is Kind.DECIMAL]
        common = _type_of_sum(parsed, max(1, self.sum_total.adjusted() + 1, *whole_digits))
        cells = [
            column.derived(common, "IF({} IS NULL, 0, {})", number.cast(common))
            for column, number in zip(columns, parsed, strict=True)
        ]
        total = cells[0]
        for cell in cells[1:]:
            total = total.derived(common, f"try_cast({{}} + {{}} AS {common.name})", cell)
        passes = among(total, [self.sum_total], table.zone)
        return (yield from self.count_rows(table, ignoring(self.ignore_row_if, columns), passes))


def _type_of_sum(values: list[Value], whole_digits: int) -> ColumnType:
    if any(value.kind is Kind.FLOAT for value in values):
        return FLOAT if all(value.type == FLOAT for value in values) else DOUBLE
    if all(value.kind is Kind.INTEGER and value.type != BIGINT for value in values):
        return BIGINT
    # One digit short of the most, or Spark would round each addition.
    return ColumnType.decimal(37, min(max(value.type.scale for value in values), max(37 - whole_digits, 0)))
