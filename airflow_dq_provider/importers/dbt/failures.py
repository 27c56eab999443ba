"""How a dbt test's verdict is reached here.

A dbt test counts its failures, and compares that number with `warn_if` and `error_if`. A failure may be a row, a
distinct value or a group. The functions of this module build the checks that give the same number.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from airflow_dq_provider.checks.parameters import KEY
from airflow_dq_provider.importers.dbt.arguments import Operand, Term
from airflow_dq_provider.importers.sql_text import bracketed

AGGREGATE = "expect_aggregate_to_be_between"
SUMMARY = "expect_group_summary_to_be_between"
# Stands for the run's reference date in SQL. A kwarg that holds it becomes a `$PARAMETER`.
REFERENCE_TIME = "TIMESTAMP '${reference_date}'"


@dataclass(frozen=True)
class Check:
    name: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    column: str | None = None
    description: str | None = None

    @property
    def measures_failures(self) -> bool:
        """Whether the number of failures is this check's observed value, and not its count of unexpected rows."""
        return self.name in (AGGREGATE, SUMMARY)

    def where(self, *conditions: str | None) -> "Check":
        """The check on only the rows that also meet these conditions."""
        condition = both(*conditions, self.kwargs.get("row_condition"))
        return replace(self, kwargs=self.kwargs | {"row_condition": condition})

    def written_kwargs(self) -> dict[str, Any]:
        return {
            key: {KEY: value} if isinstance(value, str) and REFERENCE_TIME in value else value
            for key, value in self.kwargs.items()
            if value is not None and value != []
        }


def check(name: str, column: str | None = None, **kwargs: Any) -> Check:
    return Check(f"expect_{name}", kwargs, column)


@dataclass(frozen=True)
class Failures:
    """The ways to judge one test. `plain` is preferred, and serves unless the number of failures matters."""

    counted: Check | None = None  # A check that finds the number of failures.
    plain: Check | None = None  # A check that passes exactly if there is no failure.
    at_most_one: bool = False  # Whether the test has either one failure or none.
    per_unexpected: int = 1  # The failures for each unexpected row of `counted`.

    def where(self, *conditions: str | None) -> "Failures":
        """The failures among only the rows that meet these conditions."""
        counted, plain = (each and each.where(*conditions) for each in (self.counted, self.plain))
        return replace(self, counted=counted, plain=plain)


def both(*conditions: str | None) -> str | None:
    given = [each for each in conditions if each]
    return " AND ".join(map(bracketed, given)) if len(given) > 1 else next(iter(given), None)


def rows(column: Term, name: str, condition: str, **kwargs: Any) -> Failures:
    """Each row fails that breaks the check `name`. If `column` is an expression, `condition` says the same in SQL."""
    return Failures(check(name, column.name, **kwargs)) if column.name else rows_unless(condition)


def rows_unless(condition: str) -> Failures:
    """Each row fails on which the condition is false. As in dbt's `where not (...)`, NULL passes."""
    return Failures(check("rows_to_satisfy", expression=f"{bracketed(condition)} IS NOT FALSE"))


def distinct_values(by_rows: Check) -> Failures:
    """Each distinct value fails that the rows which break `by_rows` have."""
    return Failures(replace(by_rows, kwargs=by_rows.kwargs | {"count_distinct": True}), by_rows)


def summary(text: str, keys: Sequence[Term], expression: str = "count(*)", **kwargs: Any) -> Check:
    kwargs = {"summary": text, "keys": [each.key for each in keys], "expression": expression, **kwargs}
    return Check(SUMMARY, kwargs)


def groups_unless(condition: str, keys: Sequence[Term], plain: Check | None = None) -> Failures:
    """Each group fails on which an aggregate condition is false. `plain` says the same of a table with no groups."""
    if keys:
        return Failures(summary("count_if(NOT here)", keys, condition))
    counted = Check(AGGREGATE, {"expression": f"IF(NOT {bracketed(condition)}, 1, 0)"})
    plain = plain or check("aggregate_to_satisfy", expression=f"{bracketed(condition)} IS NOT FALSE")
    return Failures(counted, plain, at_most_one=True)


def paired_groups(text: str, keys: Sequence[Term], other_keys: Sequence[Term], **kwargs: Any) -> Failures:
    """A summary of the groups of two tables, in which a group with a null key has no partner, as in an SQL join."""
    if len(keys) != len(other_keys):
        raise ValueError("both tables should be grouped by as many columns")
    here, there = (
        [*terms, Term(f"IF({' OR '.join(f'{each} IS NULL' for each in terms)}, {side}, 0)")] if terms else []
        for side, terms in ((1, keys), (2, other_keys))
    )
    return Failures(summary(text, here, other_keys=[each.key for each in there], **kwargs))


@dataclass(frozen=True)
class Range:
    low: Operand | None
    high: Operand | None
    is_strict: bool = False

    def __post_init__(self) -> None:
        if not (self.low or self.high):
            raise ValueError("give min_value, max_value or both")

    def condition(self, value: object) -> str:
        ends = ((">", self.low), ("<", self.high))
        return " AND ".join(f"{value} {sign}{'=' * (not self.is_strict)} {end}" for sign, end in ends if end)

    @property
    def kwargs(self) -> dict[str, Any] | None:
        """The range as a check's kwargs, or None if it is empty or if one of its ends is not a plain number."""
        numbers = {side: end.number for side, end in (("min", self.low), ("max", self.high)) if end}
        low, high = numbers.get("min"), numbers.get("max")
        is_empty = low is not None and high is not None and (low >= high if self.is_strict else low > high)
        if is_empty or None in numbers.values():
            return None
        strict = {f"strict_{side}": True for side in numbers if self.is_strict}
        return {f"{side}_value": number for side, number in numbers.items()} | strict

    def of_rows(self, column: Term) -> Failures:
        if not (kwargs := self.kwargs):
            return rows_unless(self.condition(column))
        # SQL takes NaN to be above every number, so there it meets any minimum.
        kwargs |= {} if self.high else {"allow_nan": True}
        return rows(column, "column_values_to_be_between", self.condition(column), **kwargs)

    def of_groups(self, aggregate: str, keys: Sequence[Term]) -> Failures:
        plain = Check(AGGREGATE, {"expression": aggregate, **self.kwargs, "allow_null": True}) if self.kwargs else None
        return groups_unless(self.condition(bracketed(aggregate)), keys, plain)
