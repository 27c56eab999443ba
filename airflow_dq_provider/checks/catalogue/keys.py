"""The checks for unique keys and foreign keys."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from airflow_dq_provider.checks.base import Evaluation, RowCheck, ValueCheck, ignoring, rows_meeting
from airflow_dq_provider.checks.catalogue.across_columns import IgnoreRowIf
from airflow_dq_provider.checks.measures.kinds import (
    Count,
    Duplicates,
    LaterCopies,
    Orphans,
    RowMeasure,
    together,
)
from airflow_dq_provider.checks.measures.sort_keys import row_order
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql.columns import Kind, Value
from airflow_dq_provider.checks.sql.comparisons import comparable, key_of, without_negative_zero
from airflow_dq_provider.checks.sql.computed import InOtherPartition, Lookup
from airflow_dq_provider.checks.sql.conditions import RowCondition
from airflow_dq_provider.checks.sql.elements import elements_in, is_element, require_within, within_its_array
from airflow_dq_provider.checks.sql.table import AllPartitions, Table
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, all_of, any_of, is_null, present, sql, untrue
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.rules.rule import Listed


class Uniqueness(RowCheck):
    """A check that no key is repeated, among the rows that the run checks or among those of the whole table."""

    among: Literal["partition", "table"] = "partition"

    def considered(self, columns: Sequence[Value]) -> Sql:
        """The SQL test for the rows that the uniqueness check looks at, such as those whose key is not null."""
        raise NotImplementedError

    def all_partitions(self, table: Table) -> AllPartitions | None:
        return table.all_partitions() if self.among == "table" and not table.is_blank else None

    def in_other_partition(self, table: Table, whole: AllPartitions) -> InOtherPartition:
        here, there = ([*map(each.column, self.judged_columns)] for each in (table, whole.table))
        keys, other_keys = zip(*map(comparable, here, there), strict=True)
        # If a column is a number in the checked partition but text in the whole table, the text is parsed to compare
        # the two. Text that does not parse becomes NULL, and is left out so that it does not match a real null.
        parsed = (
            any_of(present(key), is_null(value))
            for ours, value, key in zip(here, there, other_keys, strict=True)
            if ours.kind is not value.kind
        )
        return InOtherPartition(
            args=keys,
            where=all_of(self.rows(table), self.considered(here)),
            other=whole.table,
            other_keys=other_keys,
            other_where=all_of(self.rows(whole.table), self.considered(there), *parsed),
            is_checked=whole.is_checked,
        )

    def count_repeats(self, table: Table) -> Evaluation:
        columns = [*map(table.column, self.judged_columns)]
        considered = self.considered(columns)
        failing: RowMeasure = Duplicates(all_of(self.rows(table), considered), tuple(map(key_of, columns)))
        if whole := self.all_partitions(table):
            failing = _either(failing, self.in_other_partition(table, whole))
        return self.count_failing(table, considered, failing)


def _either(within_partition: RowMeasure, found: InOtherPartition) -> Count:
    return Count(any_of(within_partition.flag, all_of(found.where, present(found))), are_unexpected=True)


@register_check_config("expect_column_values_to_be_unique")
class Unique(Uniqueness):
    """No value is repeated. Every row of a repeated value is unexpected."""

    column: str

    def considered(self, columns: Sequence[Value]) -> Sql:
        return present(columns[0])

    def evaluate(self, table: Table) -> Evaluation:
        return self.count_repeats(table)


@register_check_config("expect_compound_columns_to_be_unique")
class CompoundUnique(Uniqueness):
    """No combination of the columns' values is repeated. With `keep_first`, the first row by `order_by` passes."""

    column_list: list[str] = Field(min_length=1)
    ignore_row_if: IgnoreRowIf = "all_values_are_missing"
    keep_first: bool = False
    # The sort order that decides which row of a repeated key is the first, for `keep_first`. Each item is a column's
    # name with an optional direction, such as `updated_at desc`.
    order_by: Annotated[tuple[str, ...], Listed] = ()

    def considered(self, columns: Sequence[Value]) -> Sql:
        return ignoring(self.ignore_row_if, columns)

    def evaluate(self, table: Table) -> Evaluation:
        return self._count_later_copies(table) if self.keep_first else self.count_repeats(table)

    def _count_later_copies(self, table: Table) -> Evaluation:
        columns = [*map(table.column, self.column_list)]
        considered = self.considered(columns)
        where = all_of(self.rows(table), considered)
        names = [re.sub(r"(?i)\s+(asc|desc)$", "", term) for term in self.order_by]
        directions = tuple("DESC" if re.search(r"(?i)\sdesc$", term) else "ASC" for term in self.order_by)
        sorted_by = [require_within(elements_in(*columns), table.column(name), "order_by") for name in names]
        order = yield from together(row_order(column, where) for column in sorted_by)
        failing: RowMeasure = LaterCopies(where, tuple(map(key_of, columns)), tuple(order), directions)
        if whole := self.all_partitions(table):
            # The types of CSV and JSON columns are guessed, so an `order_by` column may have one type in the checked
            # partition and another in the whole table. The whole table's values are then converted for sorting.
            in_whole = (
                key if here.kind is there.kind else comparable(here, there)[1]
                for key, here, there in zip(order, sorted_by, map(whole.table.column, names), strict=True)
            )
            first_by = (*zip(in_whole, directions, strict=True), (_place_in_time(whole), "ASC"))
            failing = _either(failing, replace(self.in_other_partition(table, whole), first_by=first_by))
        return (yield from self.count_failing(table, considered, failing))


def _place_in_time(whole: AllPartitions) -> Sql:
    """A SQL sort key: 0 for rows of earlier partitions, 1 for those of the checked partition, and 2 for the rest."""
    if whole.is_earlier is None:
        raise RuleError(
            "keep_first: with `among: table` it must tell which partition is earlier, and partition_format does not "
            "sort by time; use a date column, or a format such as %Y-%m-%d"
        )
    return sql("CASE WHEN {} THEN 1 WHEN {} THEN 0 ELSE 2 END", whole.is_checked, whole.is_earlier)


@register_check_config("expect_column_values_to_have_unique_elements")
class UniqueElements(ValueCheck):
    """No array holds an element twice, or with `field`, two elements that agree in that field. Two nulls are equal."""

    field: str | None = None

    def passes(self, value: Value, table: Table) -> Sql:
        # A column of only nulls may have the type void instead of an array type, as when pandas wrote it. It passes,
        # because it holds no array.
        if table.is_blank or value.type.name == "void":
            return TRUE
        value.require(Kind.ARRAY, needs="an array")
        path = self.column + "[]" * (1 + self.each_element) + (f".{self.field}" if self.field else "")
        if len(elements_in(part := table.column(path))) > len(elements_in(value)) + 1:
            raise RuleError("field: it leads into another array; name that array as the column")
        key = key_of(without_negative_zero(part))
        return sql("(size(array_distinct({})) = size({}))", within_its_array(key), value)


@register_check_config("expect_column_values_to_exist_in_table")
class ForeignKey(RowCheck):
    """Each value is in a column of another table, by default the column of the same name."""

    column: str
    other_table: str
    other_column: str | None = None
    # Only the rows of the other table that meet this condition are searched for the value.
    other_row_condition: RowCondition = None

    def evaluate(self, table: Table) -> Evaluation:
        other = table.whole(self.other_table)
        column = table.column(self.column)
        theirs, considered = [other.column(self.other_column or self.column)], present(column)
        other_rows = rows_meeting(self.other_row_condition, other, theirs, "other_row_condition")
        found = replace(lookup([column], other, theirs), other_where=other_rows)
        return self.count_failing(table, considered, Orphans(all_of(self.rows(table), considered), found))


@register_check_config("expect_compound_columns_to_exist_in_table")
class CompoundForeignKey(RowCheck):
    """Each row's values in `column_list` occur together in another table. A key with a null in it is never found."""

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
    """No row's values in `column_list`, which may be a single column, also occur together in another table."""

    def count_keys(self, table: Table, considered: Sql, found: Lookup) -> Evaluation:
        return self.count_rows(table, considered, untrue(found))


def lookup(values: Sequence[Value], other: Table, others: Sequence[Value]) -> Lookup:
    """The SQL test that a row's key, `values`, occurs in the columns `others` of the table `other`."""
    pairs = dict.fromkeys(comparable(here, there) for here, there in zip(values, others, strict=True))
    keys, other_keys = zip(*pairs, strict=True)
    return Lookup(args=keys, other=other, other_keys=other_keys, other_where=is_element(elements_in(*others)))
