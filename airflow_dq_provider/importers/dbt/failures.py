"""Building checks that count failures in the same way as a dbt test does.

A dbt test counts its failures, and compares that number with its `warn_if` and `error_if`. Depending on the test, one
failure is a row, a distinct value or a group. An imported rule gives dbt's verdict only if it counts the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from airflow_dq_provider.checks.parameters import KEY
from airflow_dq_provider.importers.dbt.arguments import ColumnOrExpression, Operand
from airflow_dq_provider.importers.ranges import Range
from airflow_dq_provider.importers.sql_text import all_of, bracketed

AGGREGATE = "expect_aggregate_to_be_between"
SUMMARY = "expect_group_summary_to_be_between"
# The SQL for the run's reference date, which imported rules use where dbt uses the current time. A kwarg that contains
# it is stored as a `$PARAMETER`, so that each run fills in its own date.
REFERENCE_TIME = "TIMESTAMP '${reference_date}'"


@dataclass(frozen=True)
class Check:
    """The part of an imported rule that says what to check: its `expectation_type` (`name`), kwargs and column."""

    name: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    column: str | None = None
    description: str | None = None

    @property
    def observes_failure_count(self) -> bool:
        """Whether this check's observed value is the number of failures that dbt would report.

        Other checks report that number as their count of unexpected rows.
        """
        return self.name in (AGGREGATE, SUMMARY)

    def where(self, *conditions: str | None) -> "Check":
        """A copy of this check that looks only at the rows that also meet these SQL conditions."""
        condition = all_of(*conditions, self.kwargs.get("row_condition"))
        return replace(self, kwargs=self.kwargs | {"row_condition": condition})

    def written_kwargs(self) -> dict[str, Any]:
        """The kwargs to store: none that is unset, and SQL that uses the reference date as a `$PARAMETER`."""
        return {
            key: {KEY: value} if isinstance(value, str) and REFERENCE_TIME in value else value
            for key, value in self.kwargs.items()
            if value is not None and value != []
        }


def check(name: str, column: str | None = None, **kwargs: Any) -> Check:
    """The built-in check `expect_<name>`."""
    return Check(f"expect_{name}", kwargs, column)


@dataclass(frozen=True)
class Candidates:
    """Up to two checks that can replace one dbt test. The test's thresholds decide which becomes the imported rule.

    `pass_or_fail` only tells whether there is any failure, and is preferred because it is usually easier to read.
    `counting` is used if there is no `pass_or_fail`, or if the number of failures matters, as with `error_if: "> 10"`.
    """

    counting: Check | None = None  # A check that counts the failures exactly as dbt's test does.
    pass_or_fail: Check | None = None  # A check that passes if and only if dbt's test finds no failure.
    at_most_one: bool = False  # Whether dbt's test can only ever report 0 failures or 1.
    # The number of failures that dbt reports for each unexpected row that the check `counting` finds.
    failures_per_row: int = 1

    def where(self, *conditions: str | None) -> "Candidates":
        """A copy in which both checks look only at the rows that meet these SQL conditions."""
        counting, pass_or_fail = (each and each.where(*conditions) for each in (self.counting, self.pass_or_fail))
        return replace(self, counting=counting, pass_or_fail=pass_or_fail)


def failing_rows(column: ColumnOrExpression, name: str, condition: str, **kwargs: Any) -> Candidates:
    """Convert a dbt test that counts failing rows into the built-in check `expect_<name>` on `column`.

    A built-in check needs a column's name. So if `column` is an expression, the rule uses `condition` instead, which is
    the same test written in SQL.
    """
    return Candidates(check(name, column.name, **kwargs)) if column.name else rows_unless(condition)


def rows_unless(condition: str) -> Candidates:
    """Convert a dbt test that counts the rows on which an SQL condition is false.

    A row on which the condition is NULL passes, as it does in dbt's `where not (...)`.
    """
    return Candidates(check("rows_to_satisfy", expression=f"{bracketed(condition)} IS NOT FALSE"))


def distinct_values(by_rows: Check) -> Candidates:
    """Convert a dbt test that counts distinct failing values, given `by_rows`, the check that counts failing rows.

    For example, dbt's `unique` reports one failure for a value that is on three rows. To count like that, a copy of
    `by_rows` gets the kwarg `count_distinct`.
    """
    return Candidates(replace(by_rows, kwargs=by_rows.kwargs | {"count_distinct": True}), by_rows)


def group_summary(
    summary: str, keys: Sequence[ColumnOrExpression], expression: str = "count(*)", **kwargs: Any
) -> Check:
    """The check that groups a table by `keys`, computes `expression` for each group, and sums the groups up.

    In the SQL `summary`, which does the summing up, `here` is a group's value, and `there` its value in the other
    table.
    """
    kwargs = {"summary": summary, "keys": [each.key for each in keys], "expression": expression, **kwargs}
    return Check(SUMMARY, kwargs)


def groups_unless(condition: str, keys: Sequence[ColumnOrExpression], pass_or_fail: Check | None = None) -> Candidates:
    """Convert a dbt test that groups by `keys` and counts the groups in which an aggregate condition is false.

    With no keys, the whole table is one group, and the caller may offer `pass_or_fail` as a simpler check of the
    condition.
    """
    if keys:
        return Candidates(group_summary("count_if(NOT here)", keys, condition))
    counting = Check(AGGREGATE, {"expression": f"IF(NOT {bracketed(condition)}, 1, 0)"})
    pass_or_fail = pass_or_fail or check("aggregate_to_satisfy", expression=f"{bracketed(condition)} IS NOT FALSE")
    return Candidates(counting, pass_or_fail, at_most_one=True)


def paired_groups(
    summary: str, keys: Sequence[ColumnOrExpression], other_keys: Sequence[ColumnOrExpression], **kwargs: Any
) -> Candidates:
    """Convert a dbt test that groups two tables and compares each group with its match in the other table.

    `summary` is the SQL that counts the failures, in which `here` and `there` are a group's aggregates in the two
    tables. dbt matches groups with a join, where a null key matches nothing. So each side gets an extra key that
    differs between the tables whenever a real key is null.
    """
    if len(keys) != len(other_keys):
        raise ValueError("both tables should be grouped by as many columns")
    here, there = (
        [*terms, ColumnOrExpression(f"IF({' OR '.join(f'{each} IS NULL' for each in terms)}, {side}, 0)")]
        if terms
        else []
        for side, terms in ((1, keys), (2, other_keys))
    )
    return Candidates(group_summary(summary, here, other_keys=[each.key for each in there], **kwargs))


@dataclass(frozen=True)
class DbtRange:
    """The `min_value` and `max_value` of a dbt test, each of which may be a number or any SQL."""

    low: Operand | None
    high: Operand | None
    is_strict: bool = False

    def __post_init__(self) -> None:
        if not (self.low or self.high):
            raise ValueError("give min_value, max_value or both")

    def condition(self, value: object) -> str:
        return Range(self.low, self.high, self.is_strict, self.is_strict).condition(value)

    @property
    def kwargs(self) -> dict[str, Any] | None:
        """The range as the kwargs `min_value`, `max_value`, `strict_min` and `strict_max` of a built-in check.

        Returns None if the range must be written in SQL instead: an end is not a plain number, or no number fits in it.
        """
        if any(end and end.number is None for end in (self.low, self.high)):
            return None
        low, high = (end.number if end else None for end in (self.low, self.high))
        is_empty = low is not None and high is not None and (low >= high if self.is_strict else low > high)
        return None if is_empty else Range(low, high, self.is_strict, self.is_strict).kwargs

    def of_rows(self, column: ColumnOrExpression) -> Candidates:
        if not (kwargs := self.kwargs):
            return rows_unless(self.condition(column))
        # In dbt's SQL, NaN is greater than every number, so it passes a range that has only a minimum. The built-in
        # check would fail NaN without `allow_nan`.
        kwargs |= {} if self.high else {"allow_nan": True}
        return failing_rows(column, "column_values_to_be_between", self.condition(column), **kwargs)

    def of_groups(self, aggregate: str, keys: Sequence[ColumnOrExpression]) -> Candidates:
        pass_or_fail = (
            Check(AGGREGATE, {"expression": aggregate, **self.kwargs, "allow_null": True}) if self.kwargs else None
        )
        return groups_unless(self.condition(bracketed(aggregate)), keys, pass_or_fail)
