"""Checks that compare one statistic of a column with a range."""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from airflow_dq_provider.checks.base import Conditional, Evaluation, MeasuredValue, Outcome, Share, counted_in, judged
from airflow_dq_provider.checks.measures import statistics
from airflow_dq_provider.checks.measures.kinds import Aggregate, Asking, Count, Ranked
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.bounds import Bound, Bounds
from airflow_dq_provider.checks.sql.columns import MOMENTS, NUMBERS, TIMESTAMP, Kind, Value
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, all_of, is_null, only, present, sql, untrue
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.durations import parse_duration
from airflow_dq_provider.common.errors import RuleError

# A time up to this far in the future still counts for freshness, because the clock of the system that wrote it may be
# fast.
_CLOCK_SKEW = timedelta(minutes=5)
ANY_AGE = "any"


class ColumnSummary(Conditional):
    """A check that judges a column as a whole, as by its mean.

    A text column is first parsed as numbers or dates, and the check fails if any value does not parse.
    """

    column: str

    @property
    def reads_dates(self) -> bool:
        return False

    def judge(self, value: Value, rows: Sql, table: Table) -> Evaluation:
        raise NotImplementedError

    def evaluate(self, table: Table) -> Evaluation:
        column, rows = table.column(self.column), self.rows(table)
        if column.kind is not Kind.TEXT:
            return (yield from self.judge(column, rows, table))
        value = column.cast(TIMESTAMP) if self.reads_dates else (yield from statistics.as_number(column, rows))
        (unparsed,) = yield (Count(all_of(rows, present(column), is_null(value))),)
        if unparsed:
            wanted = "an ISO date" if self.reads_dates else "a number"
            message = f"the text is not {wanted} in {unparsed:,} {counted_in(rows)}"
            return Outcome(False, message, unexpected_count=unparsed)
        return (yield from self.judge(value, rows, table))


class Statistic(MeasuredValue, ColumnSummary):
    @property
    def reads_dates(self) -> bool:
        return self.bounds.are_dates

    def statistic(self, value: Value, rows: Sql) -> Asking[Any]:
        raise NotImplementedError

    def judge(self, value: Value, rows: Sql, table: Table) -> Evaluation:
        self.bounds.require_fit(value)
        if self.takes_dates:
            value.require(*NUMBERS, *MOMENTS, needs="numbers or dates")
        else:
            value.require(*NUMBERS, needs="numbers")
        return self.within_limits((yield from self.statistic(value, rows)), table, value.type)


class Extreme(Statistic):
    takes_dates = True
    function: ClassVar[str]

    def statistic(self, value: Value, rows: Sql) -> Asking[Any]:
        return (yield (Aggregate(dialect.extreme(self.function, only(value, rows), value.type.name)),))[0]


@register_check_config("expect_column_min_to_be_between")
class Min(Extreme):
    """The column's least number, date or time is in a range. NaN is ignored."""

    function = "min"


@register_check_config("expect_column_max_to_be_between")
class Max(Extreme):
    """The column's greatest number, date or time is in a range. A NaN in the column fails the rule."""

    function = "max"


@register_check_config("expect_column_sum_to_be_between")
class Sum(Statistic):
    """The sum is in a range. It is exact for integers and decimals."""

    def statistic(self, value: Value, rows: Sql) -> Asking[Any]:
        return (yield from statistics.count_and_sum(value, rows))[1]


@register_check_config("expect_column_mean_to_be_between")
class Mean(Statistic):
    """The mean is in a range."""

    def statistic(self, value: Value, rows: Sql) -> Asking[Any]:
        count, total = yield from statistics.count_and_sum(value, rows)
        return (total if isinstance(total, float) else Fraction(total)) / count if count else None


@register_check_config("expect_column_stdev_to_be_between")
class Stdev(Statistic):
    """The sample standard deviation is in a range. With fewer than two values, the rule fails."""

    def statistic(self, value: Value, rows: Sql) -> Asking[Any]:
        spread = yield from statistics.spread_of(value, rows)
        return spread.stdev and spread.stdev / spread.unit


@register_check_config("expect_column_median_to_be_between")
class Median(Statistic):
    """The exact median is in a range. NaN is ignored."""

    def statistic(self, value: Value, rows: Sql) -> Asking[Any]:
        return (yield from statistics.interpolated(value, rows, [Fraction(1, 2)]))[0]


def _quantiles(value: Value, rows: Sql, shares: list[float]) -> Asking[Any]:
    count, where = yield from statistics.count_comparable(value, rows)
    return (yield (Ranked(value, where, tuple(max(math.ceil(Fraction(str(q)) * count), 1) for q in shares)),))[0]


@register_check_config("expect_column_quantile_to_be_between")
class Quantile(Statistic):
    """The `quantile` q is in a range. Of n sorted values, it is the one at rank ceil(q x n). NaN is ignored."""

    quantile: Share

    def statistic(self, value: Value, rows: Sql) -> Asking[Any]:
        return (yield from _quantiles(value, rows, [self.quantile]))[0]


class QuantileRanges(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    quantiles: list[Share] = Field(min_length=1)
    value_ranges: list[tuple[Bound | None, Bound | None]]

    @property
    def bounds(self) -> list[Bounds]:
        return [Bounds(*ends) for ends in self.value_ranges]

    @model_validator(mode="after")
    def _a_range_for_each(self) -> Self:
        if len(self.bounds) != len(self.quantiles):
            raise ValueError("give one of value_ranges for each of quantiles")
        for bounds in self.bounds:
            bounds.require_sense()
        return self


@register_check_config("expect_column_quantile_values_to_be_between")
class Quantiles(ColumnSummary):
    """Each quantile q is in its range. Of n sorted values, it is exactly the one at rank ceil(q x n)."""

    quantile_ranges: QuantileRanges
    # Accepted for rules from Great Expectations, and ignored, because the quantiles here are always exact.
    allow_relative_error: bool | float | str = False

    @property
    def reads_dates(self) -> bool:
        return any(bounds.are_dates for bounds in self.quantile_ranges.bounds)

    def judge(self, value: Value, rows: Sql, table: Table) -> Evaluation:
        shares, ranges = self.quantile_ranges.quantiles, self.quantile_ranges.bounds
        for bounds in ranges:
            bounds.require_fit(value)
        value.require(*NUMBERS, *MOMENTS, needs="numbers or dates")
        found = yield from _quantiles(value, rows, shares)
        outside = [
            f"quantile {share} is {exact_json.plain(observed)}, expected {bounds}"
            for share, observed, bounds in zip(shares, found, ranges, strict=True)
            if not bounds.contain(observed, table.zone, value.type)
        ]
        return Outcome(not outside, "; ".join(outside), {"quantiles": shares, "values": found})


@register_check_config("expect_column_to_be_fresh")
class Fresh(ColumnSummary):
    """The [newest date or time](#freshness) is at most `max_age`, such as `36h`, before the run's reference date."""

    # The greatest age that the newest value may have, such as `36h`. The word `any` sets no limit, so that a rule with
    # `warn: {max_age: 1d}` can warn about old data without ever failing for it.
    max_age: str
    # If set, the newest value's age is counted up to this moment instead of the run's reference date.
    as_of: datetime | None = None
    ignore_future: bool = True
    # If true, the age of a date is counted from the end of that day. Otherwise it is counted from the day's start.
    whole_days: bool = False

    @field_validator("max_age")
    @classmethod
    def _is_a_duration(cls, text: str) -> str:
        if text != ANY_AGE:
            parse_duration(text)
        return text

    @property
    def reads_dates(self) -> bool:
        return True

    def judge(self, value: Value, rows: Sql, table: Table) -> Evaluation:
        now = self.as_of or table.reference_date
        now = now if now.tzinfo else now.replace(tzinfo=table.zone).astimezone(UTC)
        try:
            oldest = None if self.max_age == ANY_AGE else (now - parse_duration(self.max_age)).astimezone(table.zone)
        except (OverflowError, ValueError):
            raise RuleError("max_age reaches back before the year 1; shorten it") from None
        clock = max(datetime.now(UTC).replace(microsecond=0), now) + _CLOCK_SKEW
        value.require(*MOMENTS, needs="dates or times")
        has_come = Bounds(high=clock).test(value, table.zone) if self.ignore_future else TRUE
        newest, ahead = yield (
            Aggregate(sql("max({})", only(value, all_of(rows, has_come)))),
            Count(all_of(rows, present(value), untrue(has_come))),
        )
        by_day = self.whole_days and value.kind is Kind.DATE
        outcome = judged(newest, Bounds(oldest.date() if oldest and by_day else oldest), table)
        left_out = f"; {ahead:,} {counted_in(rows)} are ahead of the clock, and do not count" if ahead else ""
        return replace(outcome, message=f"{outcome.message}{left_out}")
