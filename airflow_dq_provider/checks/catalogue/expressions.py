"""The checks whose logic the rule gives as Spark SQL expressions: of rows, of aggregates, or of groups of rows."""

import operator
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from airflow_dq_provider.checks.base import (
    Conditional,
    Evaluation,
    MeasuredValue,
    OneOrMore,
    Outcome,
    RowCheck,
    rows_meeting,
)
from airflow_dq_provider.checks.measures.kinds import Elsewhere, Groups, OpaqueAggregate, OverGroups
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.shown_values import shown_by_name
from airflow_dq_provider.checks.sql import literals, user_sql
from airflow_dq_provider.checks.sql.columns import Value
from airflow_dq_provider.checks.sql.comparisons import equality_keys, key_of
from airflow_dq_provider.checks.sql.conditions import Operator, RowCondition
from airflow_dq_provider.checks.sql.extreme_dates import FarMoment, Moment
from airflow_dq_provider.checks.sql.guard import ExpressionText
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import TRUE, Sql
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import RuleError

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@register_check_config("expect_rows_to_satisfy")
class RowsSatisfy(RowCheck):
    """`expression` is true on each row. NULL is unexpected."""

    expression: ExpressionText

    def evaluate(self, table: Table) -> Evaluation:
        passes = user_sql.expression(self.expression, "expression", table, self.rows(table))
        return self.count_rows(table, TRUE, passes)


class AggregateExpression(Conditional):
    expression: ExpressionText

    def measure(self, table: Table) -> OpaqueAggregate:
        return OpaqueAggregate(user_sql.expression(self.expression, "expression", table), self.rows(table))


@register_check_config("expect_aggregate_to_satisfy")
class AggregateSatisfies(AggregateExpression):
    """An expression over aggregates, such as `sum(paid) <= sum(due)`, is true."""

    def evaluate(self, table: Table) -> Evaluation:
        (observed,) = yield (self.measure(table),)
        if not isinstance(observed, bool | None):
            raise RuleError("expression: should be true or false; compare it, or use expect_aggregate_to_be_between")
        return Outcome(observed is True, f"the expression is {'NULL' if observed is None else 'false'}", observed)


@register_check_config("expect_aggregate_to_be_between")
class AggregateBetween(MeasuredValue, AggregateExpression):
    """An expression over aggregates, such as `sum(paid) / count(*)`, is in a range, or NULL with `allow_null`."""

    allow_null: bool = False

    takes_dates = True

    def evaluate(self, table: Table) -> Evaluation:
        (observed,) = yield (self.measure(table),)
        return Outcome(True) if self.allow_null and observed is None else self.within_limits(observed, table)


@register_check_config("expect_aggregate_to_match_other_table")
class AggregateMatchesOther(AggregateExpression):
    """An aggregate equals another table's, within the relative `tolerance`, or relates to it as `comparison` says."""

    other_table: str
    other_expression: ExpressionText | None = None
    other_row_condition: RowCondition = None
    comparison: Operator = "=="
    tolerance: float = Field(0, ge=0, allow_inf_nan=False)

    def evaluate(self, table: Table) -> Evaluation:
        other = table.other(self.other_table)
        other_value = user_sql.expression(self.other_expression or self.expression, "other_expression", other)
        other_rows = rows_meeting(self.other_row_condition, other, key="other_row_condition")
        here, there = yield self.measure(table), Elsewhere(other, OpaqueAggregate(other_value, other_rows))
        observed = shown_by_name({"self": here, "other": there})
        ours, theirs = map(exact_json.dumps, observed.values())
        return Outcome(
            self._holds(here, there, table), f"observed {ours}; expected {self.comparison} {theirs}", observed
        )

    def _holds(self, here: Any, there: Any, table: Table) -> bool:
        if any(value is None or value != value for value in (here, there)):
            return False
        if self.comparison[0] in "<>":
            here, there = _with_an_order(here), _with_an_order(there)
        numbers = [number for value in (here, there) if (number := _exact(value)) is not None]
        if len(numbers) == 2:
            here, there = numbers
            here = there if abs(here - there) <= abs(there) * Fraction(str(self.tolerance)) else here
        elif not isinstance(here, str) and (a := _moment(here)) and (b := _moment(there)):
            here, there = literals.microseconds(a, table.zone), literals.microseconds(b, table.zone)
        try:
            return bool(_COMPARISONS[self.comparison](here, there))
        except TypeError:
            raise RuleError("the two expressions give different kinds of value; cast one") from None


def _with_an_order(value: Any) -> Any:
    """The value in a form that `<` and `>` can compare. Text is parsed as a number or date, never compared as text."""
    if isinstance(value, str):
        number = literals.read_number(value)
        value = number if number is not None and number.is_finite() else literals.read_moment(value)
    if value is None or isinstance(value, list | dict | bytes | bytearray):
        raise RuleError("an expression gives a value that has no known order; cast it to a number or a date")
    return value


def _moment(value: Any) -> Moment | None:
    return value if isinstance(value, FarMoment) else literals.read_moment(value)


def _exact(value: Any) -> Fraction | None:
    is_number = type(value) in (int, float, Decimal) and Decimal(value).is_finite()
    return Fraction(str(value)) if is_number else None


@register_check_config("expect_group_summary_to_be_between")
class GroupSummaryBetween(MeasuredValue, Conditional):
    """`expression` is computed for [each group](checks.md#summaries-of-groups), and their `summary` is in a range."""

    summary: ExpressionText
    keys: Annotated[tuple[ExpressionText, ...], OneOrMore] = ()
    expression: ExpressionText = "count(*)"
    other_table: str | None = None
    other_keys: Annotated[tuple[ExpressionText, ...] | None, OneOrMore] = None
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
        return self.within_limits(observed, table)

    def _groups(self, table: Table) -> list[Groups]:
        rows = self.rows(table)
        keys = [user_sql.term(text, "keys", table, rows) for text in self.keys]
        aggregate = OpaqueAggregate(user_sql.expression(self.expression, "expression", table), rows)
        if not self.other_table:
            return [Groups(table, tuple(key_of(key) if isinstance(key, Value) else key for key in keys), aggregate)]
        other = table.other(self.other_table)
        other_rows = rows_meeting(self.other_row_condition, other, key="other_row_condition")
        other_keys = [user_sql.term(text, "other_keys", other, other_rows) for text in self.other_keys or self.keys]
        pairs: list[tuple[Sql, Sql]] = []
        for a, b in zip(keys, other_keys, strict=True):
            # The type of a key that is a SQL expression is not known yet, so the engine converts such a key later.
            pairs += equality_keys(a, b) if isinstance(a, Value) and isinstance(b, Value) else [(a, b)]
        ours, theirs = tuple(a for a, _ in pairs), tuple(b for _, b in pairs)
        other_value = user_sql.expression(self.other_expression or self.expression, "other_expression", other)
        return [Groups(table, ours, aggregate), Groups(other, theirs, OpaqueAggregate(other_value, other_rows))]
