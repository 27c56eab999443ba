"""Checks that a column's values rise or fall from row to row."""

from typing import Annotated, ClassVar

from airflow_dq_provider.checks.base import Evaluation, OneOrMore, RowCheck
from airflow_dq_provider.checks.measures.kinds import together
from airflow_dq_provider.checks.measures.sort_keys import row_order, sort_key
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql.columns import ORDERED, Kind
from airflow_dq_provider.checks.sql.computed import Position, Previous, SortKey
from airflow_dq_provider.checks.sql.elements import RowNumber, elements_in, require_within
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, all_of, any_of, is_null, listed, only, present, sql, untrue
from airflow_dq_provider.common.errors import RuleError

_ORDERED = "numbers, dates or timestamps"


class OrderCheck(RowCheck):
    column: str
    strictly: bool = False
    order_by: Annotated[tuple[str, ...], OneOrMore] = ()

    direction: ClassVar[str]

    def evaluate(self, table: Table) -> Evaluation:
        column = table.column(self.column).require(*ORDERED, Kind.TEXT, needs=_ORDERED)
        rows, elements = self.rows(table), elements_in(column)
        sorted_by = [require_within(elements, table.column(name), "order_by") for name in self.order_by]
        if any(elements_in(each) != elements for each in sorted_by):
            raise RuleError(f"order_by: {column.label} is judged within each array; name fields of the same elements")
        value, *order = yield from together([sort_key(column, rows), *(row_order(each, rows) for each in sorted_by)])
        # Text is allowed only if it holds numbers or dates, which `sort_key` then parses. If `sort_key` returned the
        # column unchanged, the column itself must have a type with an order.
        if value is column:
            column.require(*ORDERED, needs=_ORDERED)
        takes_part = all_of(rows, present(value), untrue(column.is_nan))
        place: Sql
        series, place = sql("({}) IS TRUE", takes_part), Position()
        if elements:  # The column is inside an array, so the order is checked within each array separately.
            array_id = sql("concat_ws(',', {})", listed([RowNumber(), *(each.index for each in elements[:-1])]))
            series, place = only(array_id, takes_part), elements[-1].index
        keys: list[Sql] = [SortKey(args=(each,)) for each in order] or [place]
        previous = Previous(args=(value, series, *keys), descending_ties=self.direction == "<")
        follows = sql(f"{{}} {self.direction}{'' if self.strictly else '='} {{}}", value, previous)
        passes = all_of(present(value), any_of(column.is_nan, is_null(previous), follows))
        return (yield from self.count_rows(table, present(column), passes))


@register_check_config("expect_column_values_to_be_increasing")
class Increasing(OrderCheck):
    """No value is below the previous row's, in stored order or by `order_by`. Nulls and NaN are skipped."""

    direction = ">"


@register_check_config("expect_column_values_to_be_decreasing")
class Decreasing(OrderCheck):
    """No value is above the previous row's, in stored order or by `order_by`. Nulls and NaN are skipped."""

    direction = "<"
