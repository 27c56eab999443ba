"""Values that rise or fall from row to row."""

from typing import Annotated, ClassVar

from pydantic import BeforeValidator

from airflow_dq_provider.checks.base import Evaluation, RowCheck
from airflow_dq_provider.checks.columns import MOMENTS, NUMBERS, ColumnType, Kind, Value
from airflow_dq_provider.checks.computed import Position, Previous
from airflow_dq_provider.checks.measures import Count
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql import Sql, all_of, any_of, is_null, present, sql, untrue
from airflow_dq_provider.checks.table import Table


class OrderCheck(RowCheck):
    column: str
    strictly: bool = False
    order_by: Annotated[
        tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
    ] = ()

    direction: ClassVar[str]

    def evaluate(self, table: Table) -> Evaluation:
        value: Value = table.column(self.column)
        if value.kind is Kind.TEXT:  # As a file's column is when it has no values, or numbers such as 007.
            number = value.cast(ColumnType.decimal(38, 12))
            (others,) = yield (Count(all_of(present(value), is_null(number))),)
            value = value if others else number
        value.require(*NUMBERS, *MOMENTS, needs="numbers, dates or timestamps")
        takes_part = sql("({}) IS TRUE", all_of(self.rows(table), present(value), untrue(value.is_nan)))
        order: list[Sql] = [*map(table.column, self.order_by)] or [Position()]
        previous = Previous(args=(value, takes_part, *order), descending_ties=self.direction == "<")
        follows = sql(f"{{}} {self.direction}{'' if self.strictly else '='} {{}}", value, previous)
        return (yield from self.count_rows(table, present(value), any_of(value.is_nan, is_null(previous), follows)))


@register_check_config("expect_column_values_to_be_increasing")
class Increasing(OrderCheck):
    """No value is below the one before, in stored order or by `order_by`. Nulls and NaN are stepped over."""

    direction = ">"


@register_check_config("expect_column_values_to_be_decreasing")
class Decreasing(OrderCheck):
    """No value is above the one before."""

    direction = "<"
