"""The check that compares a metric with its own history."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, PlainValidator, field_validator, model_validator

from airflow_dq_provider.checks.base import Conditional, Evaluation, Outcome
from airflow_dq_provider.checks.catalogue.expressions import AggregateBetween
from airflow_dq_provider.checks.catalogue.trend_metrics import METRICS, ROW_COUNT, metric_named
from airflow_dq_provider.checks.must_be import Limit, MustBe
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.shown_values import rounded
from airflow_dq_provider.checks.sql import literals
from airflow_dq_provider.checks.sql.bounds import Bounds
from airflow_dq_provider.checks.sql.guard import ExpressionText
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.trending import baselines, strays
from airflow_dq_provider.checks.trending.baselines import METHODS, exact
from airflow_dq_provider.checks.trending.history_requests import HistoryRequest
from airflow_dq_provider.checks.trending.past import Past
from airflow_dq_provider.checks.trending.windows import Length, SeasonalWindow, Window, is_nothing
from airflow_dq_provider.common.errors import RuleError, suggest
from airflow_dq_provider.results.history import SeriesPoint
from airflow_dq_provider.rules.rule import Rule, Severity

TREND_CHECK = "expect_metric_to_follow_trend"
RULE_FIELDS = ("rule_id", "table_name", "column_name", "expectation_type", "kwargs", "severity")

_DEFAULT_TOLERANCE = 0.2
_DEFAULT_SIGMAS = 3
# A tolerance without a `%` sign is a fraction. One above 10 (1000%) is refused, as it was surely meant as a percentage.
_MOST_TOLERANCE = 10
# Extra tolerance for a float metric, as a share of the expected value. Spark adds floats in no fixed order, so the same
# data can give slightly different sums.
_ROUNDING = Fraction(1, 10**12)
_ACCEPTING = "if this level is right, make it the new normal with `dqctl accept`"
_ALWAYS_NEW = (
    "each run starts a new series, so there is never any history; "
    "a variable of the source or the row_condition changes with each run, so use ${reference_date} in its place"
)
_MARGIN_KWARGS = ("tolerance", "tolerance_below", "tolerance_above", "absolute_tolerance", "sigmas", "side")
_SIDES = {"lower": "below", "down": "below", "upper": "above", "up": "above"}
_SEASONS = {"hour": "1h", "day": "1d", "daily": "1d", "week": "1w", "month": "1mo", "year": "1y"}


def _read_fraction(given: Any) -> float:
    text = str(given).strip()
    number = literals.read_number(text.removesuffix("%").strip())
    if number is None or not math.isfinite(number) or number < 0:
        raise ValueError("should be a fraction of 0 or more, such as 0.2 or 20%")
    if text.endswith("%"):
        return float(number / 100)
    if number > _MOST_TOLERANCE:
        raise ValueError(f"is a fraction; write {number / 100} or {number}%, or {number * 100}% if you mean it")
    return float(number)


def _read_side(given: Any) -> str:
    side = str(given).strip().lower()
    return _SIDES.get(side, side)


Tolerance = Annotated[float, PlainValidator(_read_fraction)]


@register_check_config(TREND_CHECK)
class FollowsTrend(Conditional):
    """A `metric` or `expression` is near what its [earlier values](trends.md) lead one to expect."""

    metric: str | None = None
    column: str | None = None
    expression: ExpressionText | None = None
    method: str = "average"
    window: Length | None = None
    offset: Length = 0
    season: Length = "1w"
    min_history: int | None = Field(None, ge=1)
    tolerance: Tolerance | None = None
    tolerance_below: Tolerance | None = None
    tolerance_above: Tolerance | None = None
    absolute_tolerance: float = Field(0, ge=0, allow_inf_nan=False)
    sigmas: float | None = Field(None, gt=0, allow_inf_nan=False)
    side: Annotated[Literal["both", "below", "above"], BeforeValidator(_read_side)] = "both"
    # A limit on the observed value minus the expected value, such as `< 10` or `> -5%`. It is used instead of the
    # tolerances.
    change_must_be: MustBe | None = None

    @field_validator("metric")
    @classmethod
    def _is_a_metric(cls, given: str) -> str:
        if metric_named(given) is None:
            raise ValueError(f"unknown metric {given!r}{suggest(given, METRICS)}")
        return given.strip()

    @field_validator("method")
    @classmethod
    def _is_a_method(cls, given: str) -> str:
        for name, method in METHODS.items():
            if re.sub(r"[\W_]", "", given.lower()) in (name, *method.synonyms.replace("_", "").split()):
                return name
        raise ValueError(f"unknown method {given!r}{suggest(given, METHODS)}")

    @field_validator("season", mode="before")
    @classmethod
    def _season_by_name(cls, given: Any) -> Any:
        word = str(given).strip().lower()
        return _SEASONS.get(word) or _SEASONS.get(word.removesuffix("ly"), given)

    @model_validator(mode="after")
    def _says_what_to_measure(self) -> Self:
        if (self.metric is None) == (self.expression is None):
            raise ValueError("give either metric, such as row_count or mean, or an aggregate as expression")
        if self.measured not in (None, ROW_COUNT) and not self.column:
            raise ValueError(f"column_name is required for the metric {self.measured}; add it")
        return self

    @model_validator(mode="after")
    def _can_be_judged(self) -> Self:
        for key, method in (("season", "seasonal"), ("sigmas", "zscore")):
            if key in self.model_fields_set and self.method != method:
                raise ValueError(f"{key} is only for the method {method}; set that method, or remove it")
        if self.change_must_be and (others := self.model_fields_set.intersection(_MARGIN_KWARGS)):
            raise ValueError(f"change_must_be takes the place of {min(others)}; keep one")
        if isinstance(self.season, int) or is_nothing(self.season):
            raise ValueError("season should be a length of time, such as 1d or 1w")
        # The method needs `Method.fewest` earlier values that passed. The window must be long enough to hold that many
        # even if just under half of its values failed.
        fewest = 2 * METHODS[self.method].fewest - 1
        if is_nothing(self._size) or (isinstance(self._size, int) and self._size < max(fewest, self._needed)):
            raise ValueError(f"window is too short to hold {_values(max(fewest, self._needed))}; lengthen it")
        if self._margins(Fraction(0), Fraction(0)) == [None, None]:
            raise ValueError(f"side is {self.side}, and that side has no tolerance; give it one")
        return self

    @property
    def measured(self) -> str | None:
        """The metric's name as METRICS spells it, or None if the rule measures an expression."""
        is_bare_count = not self.column and (self.metric or "").lower() == "count"
        return ROW_COUNT if is_bare_count else self.metric and metric_named(self.metric)

    @property
    def judged_columns(self) -> list[str]:
        return [] if self.measured in (None, ROW_COUNT) else super().judged_columns

    @property
    def only_counts(self) -> bool:
        return not self.row_condition and (self.measured == ROW_COUNT or "null" in (self.measured or ""))

    def limit(self, kwarg: str) -> Any:
        shares = (self.tolerance, self.tolerance_below, self.tolerance_above)
        has_no_share = all(share is None for share in shares)
        if kwarg == "absolute_tolerance":
            # A rule that gives no tolerance at all has the default of 20%, which an absolute tolerance in `warn` would
            # replace. An amount and a share cannot be compared, so None is returned for such a rule.
            return self.absolute_tolerance or (None if has_no_share and self.method != "zscore" else 0)
        if (given := super().limit(kwarg)) is not None:
            return given
        if kwarg == "sigmas":
            return _DEFAULT_SIGMAS if has_no_share else None
        has_default_share = has_no_share and self.method != "zscore" and not self.absolute_tolerance
        return _DEFAULT_TOLERANCE if has_default_share else self.tolerance

    def window_at(self, reference_date: datetime, time_zone: str) -> Window:
        moment = reference_date.astimezone(ZoneInfo(time_zone))
        if self.method == "seasonal":
            return SeasonalWindow(moment, self._size, self.offset, str(self.season))
        return Window(moment, self._size, self.offset)

    def evaluate(self, table: Table) -> Evaluation:
        return Trend(self).evaluate(table)

    def measure(self, table: Table) -> Evaluation:
        if self.measured:
            return METRICS[self.measured].take(self, self.column or "", table)
        return AggregateBetween(expression=str(self.expression), row_condition=self.row_condition).evaluate(table)

    def history_request(
        self, rule: Rule, series_key: str, window: Window, partition_value: str | None = None, run_id: str | None = None
    ) -> HistoryRequest:
        fewest, is_critical = METHODS[self.method].fewest, rule.severity is Severity.CRITICAL
        return HistoryRequest(
            rule.rule_id, series_key, window, self._needed, fewest, is_critical, partition_value, run_id
        )

    def baseline(self, observed: float, past: Past) -> list[SeriesPoint]:
        """The earlier values that `observed` is compared with: `past.baseline`, less bad values that no run judged."""
        method, points = METHODS[self.method], past.baseline
        if len(points) == 2 and method.fewest == 1 and not method.picks_one:
            return strays.likelier_of_two(points, self._rejects, observed)
        return points and strays.without_strays(points, self._rejects, may_slope=self.method == "linear")

    def expected(self, baseline: Sequence[SeriesPoint], moment: datetime) -> Fraction:
        return METHODS[self.method].expected(baseline, moment.astimezone(UTC))

    def judge(self, observed: Any, past: Past) -> Outcome:
        if not (baseline := self.baseline(float(observed), past)):
            return self._without_baseline(observed, past)
        source = f"from {METHODS[self.method].wording} {_values(len(baseline))}"
        if left_out := len(past.baseline) - len(baseline):
            source += f", leaving out {left_out} that stood apart"
        source += f"; {_ACCEPTING}" if past.is_critical and past.has_mostly_failed else ""
        return self._compare(observed, self._expected_of(exact(observed), baseline, past), baseline, source)

    def _rejects(self, point: SeriesPoint, others: Sequence[SeriesPoint]) -> bool:
        """Whether an earlier value is too far from the other earlier values to share a baseline with them."""
        expected = self.expected(others, point.reference_date)
        outcome = self._compare(point.value, expected, others)
        is_one_sided = outcome.expected and None in (outcome.expected.low, outcome.expected.high)
        if outcome.success and is_one_sided and not (self.change_must_be or METHODS[self.method].picks_one):
            # A spike passes a rule that only guards against drops, but would lift the average until usual values fail.
            # So the value is mirrored to the side that has a limit, and compared there.
            outcome = self._compare(float(2 * expected - exact(point.value)), expected, others)
        return not outcome.success

    def _compare(self, observed: Any, expected: Fraction, baseline: Sequence[SeriesPoint], source: str = "") -> Outcome:
        """Apply the rule's limits to a value. `source` says in the message where the expected value comes from."""
        if self.change_must_be:
            return _judged_by_change(self.change_must_be, observed, expected, source)
        below, above = self._margins(expected, baselines.deviation(baseline) if self.method == "zscore" else None)
        change = exact(observed) - expected
        margin = below if change < 0 else above
        bounds = Bounds(
            None if below is None else _decimal(expected - below), None if above is None else _decimal(expected + above)
        )
        shown = Bounds(bounds.low and rounded(bounds.low), bounds.high and rounded(bounds.high))
        message = f"observed {rounded(observed)}; expected {shown}, {source}"
        rounding = abs(expected) * _ROUNDING if isinstance(observed, float) else 0
        return Outcome(margin is None or abs(change) <= margin + rounding, message, observed, expected=bounds)

    @property
    def _size(self) -> int | str:
        return max(METHODS[self.method].default_window, self.min_history or 0) if self.window is None else self.window

    @property
    def _needed(self) -> int:
        method = METHODS[self.method]
        warm_up = min(method.warm_up, self._size) if isinstance(self._size, int) else method.warm_up
        return max(self.min_history or warm_up, method.fewest)

    def _expected_of(self, observed: Fraction, baseline: Sequence[SeriesPoint], past: Past) -> Fraction:
        """The value that the rule's method expects now.

        With the method `linear`, a series that jumped and then stayed flat would pass once the fitted line caught up
        with it. So for a critical rule whose value is still near such a jump, the line's value at the first failure is
        expected instead.
        """
        now = self.expected(baseline, past.window.moment)
        if self.method != "linear" or not past.open_failures:
            return now
        line = baselines.line_through(baseline)
        held = line(past.open_failures[0].reference_date)
        below, above = self._margins(now, None)
        margin = below if now < held else above
        for failure in past.open_failures:
            was_ahead_of_line = (exact(failure.value) - line(failure.reference_date)) * (now - held) > 0
            if was_ahead_of_line and margin is not None and abs(observed - exact(failure.value)) <= margin:
                return held
        return now

    def _without_baseline(self, observed: Any, past: Past) -> Outcome:
        if past.stands_failed:
            return Outcome(False, f"too few values that passed are left to compare with; {_ACCEPTING}", observed)
        usable = [point for point in past.recent if len(past.recent) < self._needed or not point.failed]
        shortage = self._shortage(len(usable))
        if not past.can_never_fill:
            return Outcome(None, shortage, observed)
        change = "give a season that the runs repeat in" if self.method == "seasonal" else "give it as a number of runs"
        remedy = f"the runs are too far apart ever to fill the window, so lengthen it, or {change}"
        return Outcome(None, f"{shortage}; {remedy}", observed, is_error=True)

    def _shortage(self, count: int) -> str:
        where = f", each a whole season of {self.season} back" if self.method == "seasonal" else ""
        where += f" within {self._size}" if isinstance(self._size, str) else ""
        where += "" if is_nothing(self.offset) else f" beyond the offset of {self.offset}"
        return f"too little history: {self.method} needs {_values(self._needed)}{where}, and has {count}"

    def _margins(self, expected: Fraction, deviation: Fraction | None) -> list[Fraction | None]:
        """How far a value may lie below the expected value, and how far above. None means that a side has no limit."""
        by_side = {"below": self.tolerance_below, "above": self.tolerance_above}
        is_one_sided = self.tolerance is None and any(share is not None for share in by_side.values())
        margins: list[Fraction | None] = []
        for side, share in by_side.items():
            is_open = self.side not in ("both", side) or (is_one_sided and share is None)
            given = self.tolerance if share is None else share
            margins.append(None if is_open else self._margin(given, abs(expected), deviation))
        return margins

    def _margin(self, tolerance: float | None, size: Fraction, deviation: Fraction | None) -> Fraction:
        least = exact(self.absolute_tolerance)
        if deviation is None:
            default = 0 if least else _DEFAULT_TOLERANCE
            return max(least, size * exact(default if tolerance is None else tolerance))
        if self.sigmas is None and tolerance is not None and tolerance >= 1:
            # With zscore, a tolerance of 3 means three standard deviations, and not 300%.
            return max(least, deviation * exact(tolerance))
        return max(least, deviation * exact(self.sigmas or _DEFAULT_SIGMAS), size * exact(tolerance or 0))


@dataclass(frozen=True)
class Trend:
    """A trend rule together with the earlier values that it compares today's value with.

    `past` holds those values. It is None if the run has neither a store nor an earlier partition to get them from.
    """

    config: FollowsTrend
    series_key: str | None = None
    past: Past | None = None
    always_starts_anew: bool = False
    has_vanished: bool = False  # True for a group of `group_by` that earlier runs had, and that has no rows now.

    def evaluate(self, table: Table) -> Evaluation:
        measured = yield from self.config.measure(table)
        if self.has_vanished and measured.observed_value is None:
            # A group that has vanished has no rows, and so no sum or mean. Its metric is taken as 0, so that its
            # absence can fail the rule, and `dqctl accept` can make the absence normal.
            outcome = self._judged(replace(measured, observed_value=0))
            outcome = replace(outcome, observed_value=None) if outcome.success is None else outcome
        else:
            outcome = self._judged(measured)
        return replace(outcome, series_key=self.series_key)

    def _judged(self, measured: Outcome) -> Outcome:
        observed = measured.observed_value
        if measured.unexpected_count:  # The column has text that does not parse, so the metric could not be measured.
            return measured
        if observed is not None and type(observed) not in (int, float, Decimal):
            raise RuleError(f"the value is {type(observed).__name__}, and a trend needs a number; measure another")
        if trend_value(measured) is None:
            return Outcome(False, "there is no value, or it is NaN or infinite")
        if self.past is None:
            return Outcome(None, "a trend needs a store for its history; run it with one, as by --store", observed)
        if self.always_starts_anew:
            return Outcome(None, _ALWAYS_NEW, observed, is_error=True)
        return self.config.judge(observed, self.past)


def _judged_by_change(limit: Limit, observed: Any, expected: Fraction, source: str) -> Outcome:
    """Judge a trend by the kwarg `change_must_be`, which limits the observed value minus the expected value.

    If the limit is a percentage and the expected value is 0, any change counts as infinitely large.
    """
    difference = exact(observed) - expected
    if isinstance(observed, float) and abs(difference) <= abs(expected) * _ROUNDING:
        difference = Fraction(0)
    unit = expected / 100 if limit.is_percent else Fraction(1)
    change = difference / unit if unit else difference and math.copysign(math.inf, difference)
    ends = [limit.ranges[0].low, limit.ranges[-1].high][:: -1 if unit < 0 else 1]
    low, high = (_decimal(expected + Fraction(end) * unit) if isinstance(end, Decimal) else None for end in ends)
    found = f"observed {rounded(observed)}, a change of {float(change):+.6g}{'%' * limit.is_percent}"
    return Outcome(limit.allows(change), f"{found} (must be {limit}) {source}", observed, expected=Bounds(low, high))


def trend_value(measured: Outcome) -> float | None:
    """The number that a measurement adds to a trend's history, or None if it should add nothing.

    It adds nothing if the value is not a finite number, or if the column had text that did not parse.
    """
    observed = measured.observed_value
    is_number = type(observed) in (int, float, Decimal) and not measured.unexpected_count
    return float(observed) if is_number and math.isfinite(observed) else None


def rule_as_run(result: Mapping[str, Any]) -> Rule:
    """Rebuild a rule from its stored result, for callers that cannot reach the rule's own file or table."""
    return Rule.from_row({name: result[name] for name in RULE_FIELDS})


def _values(count: int) -> str:
    return f"{count} earlier value{'s' * (count != 1)}"


def _decimal(number: Fraction) -> Decimal:
    return Decimal(number.numerator) / number.denominator
