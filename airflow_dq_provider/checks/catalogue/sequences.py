"""Checks that compare each row with its neighbour in a sorted series of rows."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, Any, Literal, TypeVar

from dateutil.relativedelta import relativedelta
from pydantic import field_validator

from airflow_dq_provider.checks.base import Evaluation, OneOrMore, RowCheck
from airflow_dq_provider.checks.measures.kinds import Asking, Count, together
from airflow_dq_provider.checks.measures.sort_keys import row_order
from airflow_dq_provider.checks.measures.statistics import as_number
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql import literals, user_sql
from airflow_dq_provider.checks.sql.columns import LOCAL_TIMESTAMP, MOMENTS, NUMBERS, STRING, TIMESTAMP, Kind, Value
from airflow_dq_provider.checks.sql.comparisons import comparable, key_of
from airflow_dq_provider.checks.sql.computed import Previous, SortKey
from airflow_dq_provider.checks.sql.conditions import Operator
from airflow_dq_provider.checks.sql.guard import ExpressionText
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, all_of, any_of, is_null, listed, present, sql
from airflow_dq_provider.checks.sql.value_sets import has_real_text
from airflow_dq_provider.common.durations import parse_duration

S = TypeVar("S", bound=Sql)

_Terms = Annotated[tuple[ExpressionText, ...], OneOrMore]
_END_AND_NEXT_START = {"allowed": "<=", "not_allowed": "=", "required": "<"}


class SeriesCheck(RowCheck):
    """A check that sorts rows and compares each row with its neighbour, as a SQL window function does.

    The rows that meet `row_condition` and have equal values in `partition_by` form one series, such as the readings of
    one sensor. Rows are compared only within their series.
    """

    partition_by: _Terms = ()

    more_sql_kwargs = ("partition_by", "order_by", "start", "end")

    def terms(self, texts: Sequence[str], kwarg: str, table: Table) -> list[Sql]:
        found = (user_sql.term(text, kwarg, table, self.rows(table)) for text in texts)
        return [key_of(each) if isinstance(each, Value) else each for each in found]

    def in_order(self, terms: Sequence[S], kwarg: str, table: Table) -> Asking[list[S | Value]]:
        """Prepare one or two columns or expressions for `<` and ORDER BY, by parsing those that are text columns.

        As text, 10 would come before 9. So text that holds mostly numbers or ISO dates is parsed as such, and its
        other values become NULL. Two text columns are parsed in the same way, so that they can be compared.
        """
        texts: dict[Sql, Value] = {each: each for each in terms if isinstance(each, Value) and each.kind is Kind.TEXT}
        if not texts:
            return [*terms]
        first, *others = (text.as_text() for text in texts.values())
        rows, either = self.rows(table), first.derived(STRING, "coalesce({}, {})", others[0] if others else None)
        key = yield from row_order(either, rows, kwarg)
        (has_text,) = yield (Count(all_of(rows, has_real_text(either))),)
        # `row_order` gives words back unchanged, dates as a typed `Value`, and numbers as a struct. That struct cannot
        # be compared with other columns, so numbers are parsed again here, as decimals.
        if has_text and key is not either:
            for text in [*texts.values()]:
                texts[text] = text.cast(TIMESTAMP) if isinstance(key, Value) else (yield from as_number(text, rows))
        return [texts.get(each, each) for each in terms]

    def previous(self, value: Sql, order: Sequence[Sql], table: Table, *, descending_ties: bool = False) -> Sql:
        """The SQL for what `value` is on the previous row of the same series, like `lag(value)`.

        The rows are sorted by `order`, and then by `value` if they tie.
        """
        series = listed([sql("({}) IS TRUE", self.rows(table)), *self.terms(self.partition_by, "partition_by", table)])
        return Previous(args=(value, series, *order), descending_ties=descending_ties)


@register_check_config("expect_column_values_to_follow_previous")
class FollowsPrevious(SeriesCheck):
    """Each value equals, or has another [`comparison`](checks.md#series-of-rows) to, the previous one plus `step`."""

    column: str
    comparison: Operator = "=="
    step: Decimal | str = Decimal(0)
    order_by: _Terms = ()

    @field_validator("step", mode="before")
    @classmethod
    def _is_a_number_or_duration(cls, given: Any) -> Decimal | str:
        if (number := literals.read_number(given)) is not None and number.is_finite() and abs(number.adjusted()) < 19:
            return number
        parse_duration(str(given))
        return str(given)

    def evaluate(self, table: Table) -> Evaluation:
        column = table.plain_column(self.column)
        value = self._comparable(column)
        if self.comparison[0] in "<>":
            (value,) = yield from self.in_order([value], "column", table)
        terms = self.terms(self.order_by, "order_by", table)
        keys = yield from together(self.in_order([each], "order_by", table) for each in terms)
        order = [sql("{} NULLS LAST", SortKey(args=(key,))) for (key,) in keys or [[value]]]
        falls = self.comparison.startswith("<") or str(self.step).startswith("-")
        previous = self.previous(value, order, table, descending_ties=falls)
        follows = sql(f"({{}} {self.comparison} {{}})", value, self._after_step(previous, value))
        # `value` is NULL where the column's text does not parse, and `present(value)` makes such a row fail.
        passes = all_of(present(value), any_of(is_null(previous), follows))
        return (yield from self.count_rows(table, present(column), passes))

    def _comparable(self, column: Value) -> Value:
        if isinstance(self.step, Decimal):
            if column.kind is Kind.DATE and self.step % 1 == 0:
                return column  # As in SQL, a whole number that is added to a date counts days.
            needs = "numbers, or a step with a unit such as 1d"
            return key_of(column.require(*NUMBERS, needs=needs) if self.step else column)
        column.require(*MOMENTS, Kind.TEXT, needs="dates or times")
        # A step of whole days or months is added in local time, so 09:00 plus one day is 09:00 even when summer time
        # starts. A step with hours, minutes or seconds is added to a timestamp as elapsed time.
        is_instant = column.kind in (Kind.TIMESTAMP, Kind.TEXT)
        moment = column.cast(TIMESTAMP) if is_instant else column
        return moment if is_instant and _seconds_of(parse_duration(self.step)) else moment.cast(LOCAL_TIMESTAMP)

    def _after_step(self, previous: Sql, value: Value) -> Sql:
        if isinstance(self.step, str):
            step = parse_duration(self.step)
            amounts = {"MONTH": 12 * step.years + step.months, "DAY": step.days, "SECOND": _seconds_of(step)}
            intervals = "".join(f" + INTERVAL '{amount}' {unit}" for unit, amount in amounts.items() if amount)
            return sql(f"({{}}{intervals})", previous)
        if not self.step:
            return previous
        if value.kind is Kind.DATE:
            return sql("date_add({}, {})", previous, int(self.step))
        # An integer is cast to a decimal before the step is added, as adding to the largest integer would overflow.
        widened = "CAST({} AS DECIMAL(20, 0))" if value.kind is Kind.INTEGER else "{}"
        step_type = (
            "DOUBLE" if value.kind is Kind.FLOAT else f"DECIMAL(20, {max(0, -int(self.step.as_tuple().exponent))})"
        )
        return sql(f"({widened} + CAST('{self.step:f}' AS {step_type}))", previous)


def _seconds_of(step: relativedelta) -> int:
    """The hours, minutes and seconds of a duration, as a number of seconds. Days, months and years are left out."""
    return 3600 * step.hours + 60 * step.minutes + step.seconds


@register_check_config("expect_ranges_to_not_overlap")
class RangesDoNotOverlap(SeriesCheck):
    """Each row's `start` is before its `end`, and [no row's range overlaps the next](checks.md#series-of-rows)."""

    start: ExpressionText
    end: ExpressionText
    gaps: Literal["allowed", "not_allowed", "required"] = "allowed"
    allow_zero_length: bool = False

    def evaluate(self, table: Table) -> Evaluation:
        ends = [*self.terms([self.start], "start", table), *self.terms([self.end], "end", table)]
        start, end = yield from self.in_order(ends, "start and end", table)
        # Sail's own comparison of a date with a timestamp ignores the time zone, and fails on dates such as 9999-12-31.
        if isinstance(start, Value) and isinstance(end, Value) and {start.kind, end.kind} <= {*MOMENTS}:
            start, end = comparable(start, end)
        latest_first = [sql("{} DESC NULLS FIRST", SortKey(args=(each,))) for each in (start, end)]
        next_start = self.previous(start, latest_first, table)
        is_a_range = sql("({} <= {})" if self.allow_zero_length else "({} < {})", start, end)
        leaves_room = sql(f"({{}} {_END_AND_NEXT_START[self.gaps]} {{}})", end, next_start)
        return (yield from self.count_rows(table, TRUE, all_of(is_a_range, any_of(is_null(next_start), leaves_room))))
