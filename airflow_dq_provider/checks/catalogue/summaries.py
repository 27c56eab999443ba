"""Checks that group the rows of one or two tables, and then judge an aggregate over the groups."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from airflow_dq_provider.checks.base import Allowance, Conditional, Evaluation, MeasuredValue, rows_meeting
from airflow_dq_provider.checks.measures.kinds import OpaqueAggregate, Orphans
from airflow_dq_provider.checks.measures.over_groups import Groups, OverGroups
from airflow_dq_provider.checks.measures.privacy import shown
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql import user_sql
from airflow_dq_provider.checks.sql.columns import DOUBLE, MOST_DIGITS, ColumnType, Kind, Value
from airflow_dq_provider.checks.sql.comparisons import comparable, key_of
from airflow_dq_provider.checks.sql.computed import Lookup
from airflow_dq_provider.checks.sql.conditions import RowCondition
from airflow_dq_provider.checks.sql.elements import as_one_value
from airflow_dq_provider.checks.sql.guard import ExpressionText
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, is_null, only
from airflow_dq_provider.common.errors import RuleError

_Places = Annotated[int, Field(ge=0, le=18)]


@register_check_config("expect_group_summary_to_be_between")
class GroupSummaryBetween(MeasuredValue, Conditional):
    """`summary`, an aggregate of [each group's `expression`](checks.md#summaries-of-groups), is in a range."""

    summary: ExpressionText
    keys: tuple[ExpressionText, ...] = ()
    expression: ExpressionText = "count(*)"
    other_table: str | None = None
    other_keys: tuple[ExpressionText, ...] | None = None
    other_expression: ExpressionText | None = None
    other_row_condition: RowCondition = None

    takes_dates = True
    refuses_groups = "this check makes its own groups; add the columns to keys"

    @model_validator(mode="after")
    def _other_table_fits(self) -> Self:
        if not self.other_table and (self.other_keys or self.other_expression or self.other_row_condition):
            raise ValueError("other_keys, other_expression and other_row_condition need other_table; give it")
        if self.other_keys is not None and len(self.other_keys) != len(self.keys):
            raise ValueError("keys and other_keys should be of one length")
        return self

    def evaluate(self, table: Table) -> Evaluation:
        (observed,) = yield (OverGroups(self.summary, *self._groups(table)),)
        outcome = self.within_limits(observed, table)
        return replace(outcome, observed_value=shown(outcome.observed_value))

    def _groups(self, table: Table) -> list[Groups]:
        rows = self.rows(table)
        keys = [user_sql.term(text, "keys", table, rows) for text in self.keys]
        aggregate = OpaqueAggregate(user_sql.expression(self.expression, "expression", table), rows)
        if not self.other_table:
            return [Groups(table, tuple(key_of(key) if isinstance(key, Value) else key for key in keys), aggregate)]
        other = table.other(self.other_table)
        other_rows = rows_meeting(self.other_row_condition, other, key="other_row_condition")
        other_keys = [user_sql.term(text, "other_keys", other, other_rows) for text in self.other_keys or self.keys]
        ours, theirs = _matching_keys(keys, other_keys)
        other_value = user_sql.expression(self.other_expression or self.expression, "other_expression", other)
        return [Groups(table, ours, aggregate), Groups(other, theirs, OpaqueAggregate(other_value, other_rows))]


@register_check_config("expect_distinct_rows_to_match_other_table")
class DistinctRowsMatch(Allowance, Conditional):
    """Another table has [the same distinct rows](checks.md#summaries-of-groups), in `column_list` or in all columns."""

    other_table: str
    column_list: Annotated[list[str], Field(min_length=1)] | None = None
    exclude_columns: tuple[str, ...] = ()
    round_to: Annotated[
        tuple[_Places, ...], BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])
    ] = ()

    refuses_groups = "a row may be in one group here and in another there; remove it"

    @property
    def names_its_columns(self) -> bool:
        return self.column_list is not None

    @property
    def judged_columns(self) -> list[str]:
        # No column is listed, so that the check judges whole rows and never array elements. A path such as
        # `items[].price` is compared as one list per row.
        return []

    def evaluate(self, table: Table) -> Evaluation:
        other, rows = table.other(self.other_table), self.rows(table)
        columns = [[as_one_value(each.column(name)) for each in (table, other)] for name in self._names(table, other)]
        forms = [form for pair in columns for form in self._rounded(*pair)]
        ours, theirs = _matching_keys(*zip(*forms, strict=True))
        here, there = (
            Groups(each, keys, OpaqueAggregate(user_sql.expression("count(*)", "expression", each), where))
            for each, keys, where in ((table, ours, rows), (other, theirs, TRUE))
        )
        summaries = ("coalesce(sum(here), 0)", "count(here)", "count(there)", "count(here + there)")
        row_count, distinct_here, distinct_there, common = yield [OverGroups(each, here, there) for each in summaries]
        only_here, only_there = distinct_here - common, distinct_there - common
        # A row that was changed shows up twice: one version is only in this table, and the other is only in the other
        # table. Taking the larger count, and not the sum, counts that row as one difference.
        differences = max(only_here, only_there)
        unmatched = Orphans(rows, Lookup(args=ours, other=other, other_keys=theirs, nulls_match=True))
        (unexpected,) = (yield (unmatched,)) if only_here else (0,)
        return replace(
            self.share_outcome(row_count, 0, unexpected, unmatched),
            success=self.share_outcome(common + differences, 0, differences).success,
            message=f"distinct rows: {only_here:,} only here, and {only_there:,} only in {other.name}{self.allowed}",
            observed_value={"only_here": only_here, "only_in_other": only_there},
        )

    def _names(self, table: Table, other: Table) -> list[str]:
        """The names of the columns to compare.

        Without `column_list`, these are all columns of either table, so a column that one table lacks is an error.
        """
        listed = self.column_list or [*table.column_names, *other.column_names]
        excluded = set(map(table.folded, self.exclude_columns))
        names = {folded: name for name in listed if (folded := table.folded(name)) not in excluded}
        if not names:
            raise RuleError("there is no column to compare; give column_list, or shorten exclude_columns")
        return [*names.values()]

    def _rounded(self, *pair: Value) -> list[tuple[Sql, ...]]:
        """The pairs of SQL values by which one column is compared between the two tables, after `round_to`.

        Each pair has a value from each table. The column counts as equal only if every pair is equal.
        """
        if not self.round_to or {Kind.FLOAT, Kind.DECIMAL}.isdisjoint(each.kind for each in pair):
            return [pair]
        rounded = pair
        for places in self.round_to:
            rounded = tuple(each.cast(ColumnType.decimal(MOST_DIGITS, places)) for each in rounded)
        # NaN and numbers that are too large for a decimal become NULL when they are rounded. A second pair of values
        # compares those numbers unrounded, so that they do not all count as equal.
        unfit = (only(key_of(old.cast(DOUBLE)), is_null(new)) for old, new in zip(pair, rounded, strict=True))
        return [rounded, tuple(unfit)]


def _matching_keys(ours: Sequence[Sql], theirs: Sequence[Sql]) -> tuple[tuple[Sql, ...], tuple[Sql, ...]]:
    """The grouping keys of two tables, with each pair of matching columns converted to a common type.

    Keys that are SQL expressions are returned unchanged, and the engine converts them later.
    """
    pairs: list[tuple[Sql, Sql]] = []
    for a, b in zip(ours, theirs, strict=True):
        if not (isinstance(a, Value) and isinstance(b, Value)):
            pairs.append((a, b))
            continue
        pairs.append(comparable(a, b))
        if a.kind is not b.kind and Kind.TEXT in (a.kind, b.kind):
            # Text that does not parse as the other column's type becomes NULL. Also comparing whether the original
            # values are null keeps such text from matching a real null.
            pairs.append((is_null(a), is_null(b)))
    return tuple(a for a, _ in pairs), tuple(b for _, b in pairs)
