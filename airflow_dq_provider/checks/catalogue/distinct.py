"""Checks on a column's distinct values."""

from fractions import Fraction
from typing import Any, ClassVar

from pydantic import Field

from airflow_dq_provider.checks.base import Conditional, Evaluation, MeasuredValue, Outcome, counted_in
from airflow_dq_provider.checks.measures.kinds import Count, Frequencies, Grouped, group_size
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql import literals
from airflow_dq_provider.checks.sql.columns import Kind, Value
from airflow_dq_provider.checks.sql.comparisons import key_of
from airflow_dq_provider.checks.sql.extreme_dates import Moment
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, all_of, present, sql
from airflow_dq_provider.checks.sql.value_sets import ValueSet, among, read_members
from airflow_dq_provider.common import exact_json

_MOST_MODES_SHOWN = 1000
_LEAST_SHARE_SHOWN = Fraction(1, 10)


def distinct_count(value: Value, rows: Sql, which: Sql = TRUE) -> Grouped:
    """The aggregate that counts a column's distinct non-null values, in the rows that pass the SQL test `rows`.

    If the SQL test `which` is given, only the values that pass it are counted.
    """
    occurs = sql("{} > 0", group_size(all_of(rows, present(value))))
    return Grouped((key_of(value),), sql("count_if({})", all_of(occurs, which)))


@register_check_config("expect_column_unique_value_count_to_be_between")
class DistinctCount(MeasuredValue, Conditional):
    """The exact number of distinct values is in a range."""

    column: str

    def evaluate(self, table: Table) -> Evaluation:
        (distinct,) = yield (distinct_count(table.column(self.column), self.rows(table)),)
        return self.within_limits(distinct, table)


@register_check_config("expect_column_proportion_of_unique_values_to_be_between")
class DistinctShare(MeasuredValue, Conditional):
    """The number of distinct values, divided by the number of non-null values, is in a range."""

    column: str

    def evaluate(self, table: Table) -> Evaluation:
        value, rows = table.column(self.column), self.rows(table)
        distinct, count = yield distinct_count(value, rows), Count(all_of(rows, present(value)))
        return self.within_limits(Fraction(distinct, count or 1), table)


@register_check_config("expect_column_most_common_value_to_be_in_set")
class MostCommon(Conditional):
    """The commonest value is in `value_set`. A tie fails, unless `ties_okay` is set and a tied value is in the set."""

    column: str
    value_set: ValueSet
    ties_okay: bool = False

    def evaluate(self, table: Table) -> Evaluation:
        value = table.column(self.column)
        where, is_listed = all_of(self.rows(table), present(value)), among(value, self.value_set, table.zone)
        commonest, values = yield Frequencies(key_of(value), where, _MOST_MODES_SHOWN, is_listed), Count(where)
        if not commonest:
            return Outcome(False, "there are no values", [])
        most = commonest[0][1]
        modes, are_listed = zip(*((mode, listed) for mode, count, listed in commonest if count == most), strict=True)
        success = are_listed[0] and (self.ties_okay or len(modes) == 1)
        # A result is stored and sent in alerts, so it must not reveal a rare value, such as one person's name. A value
        # that is not in the rule's `value_set` is shown only if it is common enough to be a category, such as a status.
        is_category = most > 1 and most >= _LEAST_SHARE_SHOWN * values
        if all(are_listed) or (is_category and (len(modes) == 1 or value.kind is not Kind.TEXT)):
            in_order = sorted(modes, key=lambda mode: _place_of(mode, table))
            return Outcome(success, f"the commonest: {exact_json.dumps(in_order[:10])}", in_order)
        tied = f"{len(modes):,}{' or more' if len(modes) == _MOST_MODES_SHOWN else ''} values tie"
        found = f"{tied}, each" if len(modes) > 1 else "the commonest value is not listed, and is"
        return Outcome(success, f"{found} in {most:,} of {values:,} {counted_in(where)}")


def _place_of(mode: Any, table: Table) -> tuple[bool, Any]:
    return mode != mode, literals.microseconds(mode, table.zone) if isinstance(mode, Moment) else mode


class DistinctAgainstSet(Conditional):
    column: str
    value_set: ValueSet

    refuses_others: ClassVar[bool] = False
    needs_all: ClassVar[bool] = False

    def evaluate(self, table: Table) -> Evaluation:
        value, rows = table.column(self.column), self.rows(table)
        given = [member for member in self.value_set if member is not None]
        members = zip(given, read_members(value, given, table.zone), strict=True)
        wanted = len({("unreadable", raw) if member is None else member for raw, member in members})
        distinct, found = yield (
            distinct_count(value, rows),
            distinct_count(value, rows, among(value, given, table.zone)),
        )
        others = distinct - found if self.refuses_others else None
        absent = wanted - found if self.needs_all else None
        faults = {"distinct values that are not listed": others, "listed values that do not occur": absent}
        message = "; ".join(f"{fault}: {count:,}" for fault, count in faults.items() if count)
        return Outcome(not message, message, unexpected_count=others, missing_count=absent)


@register_check_config("expect_column_distinct_values_to_be_in_set")
class DistinctInSet(DistinctAgainstSet):
    """Every value is in `value_set`. `unexpected_count` is the number of distinct values that are not."""

    value_set: ValueSet = Field(min_length=1)

    refuses_others = True


@register_check_config("expect_column_distinct_values_to_contain_set")
class DistinctContainSet(DistinctAgainstSet):
    """Every value in `value_set` occurs in the column. `missing_count` is the number of those that do not."""

    needs_all = True


@register_check_config("expect_column_distinct_values_to_equal_set")
class DistinctEqualSet(DistinctAgainstSet):
    """The column's distinct values are exactly those in `value_set`."""

    refuses_others = needs_all = True
