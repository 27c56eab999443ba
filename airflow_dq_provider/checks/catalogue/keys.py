"""Unique keys and foreign keys."""

import re
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from airflow_dq_provider.checks.base import Evaluation, RowCheck, ValueCheck, ignoring
from airflow_dq_provider.checks.catalogue.across_columns import IgnoreRowIf
from airflow_dq_provider.checks.measures.kinds import (
    Duplicates,
    LaterCopies,
    Orphans,
    RowMeasure,
    together,
)
from airflow_dq_provider.checks.measures.sort_keys import row_order
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql.columns import Kind, Value
from airflow_dq_provider.checks.sql.comparisons import comparable, key_of
from airflow_dq_provider.checks.sql.computed import Lookup
from airflow_dq_provider.checks.sql.elements import elements_in, is_element, require_within, within_its_array
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, all_of, present, sql, untrue
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.rules.rule import Listed


@register_check_config("expect_column_values_to_be_unique")
class Unique(RowCheck):
    """No value is repeated. Every row of a repeated value is unexpected."""

    column: str

    def evaluate(self, table: Table) -> Evaluation:
        column = table.column(self.column)
        repeated = Duplicates(all_of(self.rows(table), present(column)), (key_of(column),))
        return self.count_failing(table, present(column), repeated)


@register_check_config("expect_compound_columns_to_be_unique")
class CompoundUnique(RowCheck):
    """No combination of the columns is repeated. With `keep_first`, the first copy by `order_by` is not unexpected."""

    column_list: list[str] = Field(min_length=1)
    ignore_row_if: IgnoreRowIf = "all_values_are_missing"
    keep_first: bool = False
    order_by: Annotated[tuple[str, ...], Listed] = ()  # Column names, each of which may end with ` asc` or ` desc`.

    def evaluate(self, table: Table) -> Evaluation:
        columns = [*map(table.column, self.column_list)]
        keys, considered = tuple(map(key_of, columns)), ignoring(self.ignore_row_if, columns)
        where = all_of(self.rows(table), considered)
        failing: RowMeasure = Duplicates(where, keys)
        if self.keep_first:
            names = [re.sub(r"(?i)\s+(asc|desc)$", "", term) for term in self.order_by]
            directions = tuple("DESC" if re.search(r"(?i)\sdesc$", term) else "ASC" for term in self.order_by)
            sorted_by = [require_within(elements_in(*columns), table.column(name), "order_by") for name in names]
            order = yield from together(row_order(column, where) for column in sorted_by)
            failing = LaterCopies(where, keys, tuple(order), directions)
        return (yield from self.count_failing(table, considered, failing))


@register_check_config("expect_column_values_to_have_unique_elements")
class UniqueElements(ValueCheck):
    """No array holds an element twice, or with `field`, two elements that agree in that field. Two nulls are equal."""

    field: str | None = None

    def passes(self, value: Value, table: Table) -> Sql:
        if table.is_blank:
            return TRUE
        value.require(Kind.ARRAY, needs="an array")
        path = self.column + "[]" * (1 + self.each_element) + (f".{self.field}" if self.field else "")
        if len(elements_in(part := table.column(path))) > len(elements_in(value)) + 1:
            raise RuleError("field: it leads into another array; name that array as the column")
        # Adding zero turns -0.0 into 0.0. Array functions would otherwise treat the two as different values.
        key = key_of(part.derived(part.type, "({} + 0Y)") if part.kind is Kind.FLOAT else part)
        return sql("(size(array_distinct({})) = size({}))", within_its_array(key), value)


@register_check_config("expect_column_values_to_exist_in_table")
class ForeignKey(RowCheck):
    """Each value is in a column of another table, by default the column of the same name."""

    column: str
    other_table: str
    other_column: str | None = None

    def evaluate(self, table: Table) -> Evaluation:
        other = table.whole(self.other_table)
        column = table.column(self.column)
        found, considered = lookup([column], other, [other.column(self.other_column or self.column)]), present(column)
        return self.count_failing(table, considered, Orphans(all_of(self.rows(table), considered), found))


@register_check_config("expect_compound_columns_to_exist_in_table")
class CompoundForeignKey(RowCheck):
    """Each combination of the columns is in another table. A key with a null in it is found nowhere."""

    column_list: list[str] = Field(min_length=1)
    other_table: str
    other_column_list: list[str] | None = None
    ignore_row_if: IgnoreRowIf = "any_value_is_missing"

    @model_validator(mode="after")
    def _as_many_columns(self) -> Self:
        if self.other_column_list is not None and len(self.other_column_list) != len(self.column_list):
            raise ValueError("column_list and other_column_list should be of one length")
        return self

    def evaluate(self, table: Table) -> Evaluation:
        other = table.whole(self.other_table)
        columns = [*map(table.column, self.column_list)]
        found = lookup(columns, other, [*map(other.column, self.other_column_list or self.column_list)])
        return self.count_keys(table, ignoring(self.ignore_row_if, columns), found)

    def count_keys(self, table: Table, considered: Sql, found: Lookup) -> Evaluation:
        return self.count_failing(table, considered, Orphans(all_of(self.rows(table), considered), found))


@register_check_config("expect_compound_columns_to_not_exist_in_table")
class NotInOtherTable(CompoundForeignKey):
    """No combination of the columns, which may be just one, is in another table."""

    def count_keys(self, table: Table, considered: Sql, found: Lookup) -> Evaluation:
        return self.count_rows(table, considered, untrue(found))


def lookup(values: Sequence[Value], other: Table, others: Sequence[Value]) -> Lookup:
    """The SQL test that a row's key, `values`, occurs in the columns `others` of the table `other`."""
    pairs = dict.fromkeys(comparable(here, there) for here, there in zip(values, others, strict=True))
    keys, other_keys = zip(*pairs, strict=True)
    return Lookup(args=keys, other=other, other_keys=other_keys, other_where=is_element(elements_in(*others)))
