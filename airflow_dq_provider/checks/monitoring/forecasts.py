"""Predicting a monitored value, such as a row count, and telling how surprising the real value is.

The prediction allows for the level, growth and weekly pattern of the earlier values. Every estimate is a median or a
quantile, so that a few bad days in the history do not move it.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist, median
from typing import NamedTuple

WEEK = 7

_LEVEL_POINTS = 5  # A forecast takes the median of this many of the latest values as the current level.
# For normally distributed errors, half are smaller than 0.6745 standard deviations, and 90% smaller than 1.645. These
# factors turn the median and the 90th percentile of a forecast's errors into a standard deviation.
_AT_HALF, _AT_NINE_TENTHS = 0.6745, 1.645
# A standard deviation that is estimated from quantiles is less precise than the ordinary estimate. From 100 values, it
# is taken to be as precise as the ordinary one from 60.
_EFFICIENCY = 0.6


class Point(NamedTuple):
    age: int  # How many periods, such as days, this value lies before the value that is being predicted.
    value: float
    # The value's sampling variance: how much it would vary by chance alone, given the number of rows behind it.
    noise: float = 0.0


@dataclass(frozen=True)
class Forecast:
    expected: float
    # The standard deviation of the forecast's error, as estimated by predicting each earlier value from those before
    # it.
    spread: float
    noise: float  # The median sampling variance (`Point.noise`) of the earlier values.
    count: int

    def deviation(self, limit: float) -> float:
        """The forecast's standard deviation, widened to allow for a short history.

        A few values can underestimate the spread by luck, which would cause false alarms at `limit` standard
        deviations. The factor is Wallace's approximation to the ratio of Student's t quantile to the normal quantile.
        """
        freedom = max(3.0, _EFFICIENCY * (self.count - 1))
        return self.spread * math.sqrt(freedom * math.expm1(limit**2 / (freedom - 0.5))) / limit

    def surprise(self, value: float, by_chance: float, limit: float) -> float:
        """How many standard deviations `value` lies from the forecast, allowing for two sources of variation.

        One is sampling: `by_chance` is the answer if that were the only source. The other is the variation from day to
        day that the earlier values showed beyond sampling. The two variances are added.
        """
        if value == self.expected or not by_chance:
            return 0.0
        beyond_chance = max(self.deviation(limit) ** 2 - self.noise, 0.0)
        variance = 1 / by_chance**2 + beyond_chance / (value - self.expected) ** 2
        return variance**-0.5 if variance else math.inf


def forecast(points: Sequence[Point], *, is_daily: bool, new_level_age: int | None = None) -> Forecast:
    """Predict today's value from the earlier values, `points`, of which there must be at least two, oldest first.

    If a user accepted a lasting change, `new_level_age` says how many periods, such as days, ago it was. Older values
    then still inform the weekly pattern, the growth and the spread, but not the level.
    """
    apart = min(WEEK, len(points) // 2)
    has_rhythm = is_daily and sum(point.age % WEEK == 0 for point in points) >= 2
    slope = _weekly_slope(points) if has_rhythm else _slope(zip(points, points[apart:], strict=False))
    if is_daily and not has_rhythm and len(points) < 2 * WEEK:
        # With under two weeks of days, a weekend's dip could be mistaken for a trend, so no growth is assumed.
        slope = 0.0
    flat = [point.value + slope * point.age for point in points]
    effects = _weekday_effects(points, flat) if has_rhythm else {}
    levels = [value - effects.get(point.age % WEEK, 0.0) for point, value in zip(points, flat, strict=True)]
    errors = sorted(abs(levels[at] - median(levels[max(at - _LEVEL_POINTS, 0) : at])) for at in range(1, len(levels)))
    high = errors[max(min(int(0.9 * len(errors)), len(errors) - 2), 0)]
    spread = max(median(errors) / _AT_HALF, high / _AT_NINE_TENTHS)
    if effects:
        # The weekday pattern was fitted to these same values, so it matches them better than it will match a new value.
        # The spread is widened to make up for that.
        weeks = max(len(points) / len(effects), 2)
        spread *= math.sqrt((weeks + 1) / (weeks - 1))
    since = [level for p, level in zip(points, levels, strict=True) if new_level_age is None or p.age <= new_level_age]
    expected = median((since or levels)[-_LEVEL_POINTS:]) + effects.get(0, 0.0)
    return Forecast(expected, spread, median(point.noise for point in points), len(points))


def _weekly_slope(points: Sequence[Point]) -> float:
    by_age = {point.age: point for point in points}
    return _slope((by_age[point.age + WEEK], point) for point in points if point.age + WEEK in by_age)


def _slope(pairs: Iterable[tuple[Point, Point]]) -> float:
    slopes = [(new.value - old.value) / (old.age - new.age) for old, new in pairs if old.age != new.age]
    return median(slopes) if slopes else 0.0


def _weekday_effects(points: Sequence[Point], values: Sequence[float]) -> dict[int, float]:
    """How much each weekday's value usually lies above or below its week's level, by Tukey's median polish.

    The keys are ages in days modulo 7, so 0 is the weekday that is being predicted.
    """

    def medians(keys: Sequence[int], others: Sequence[int], other_effects: dict[int, float]) -> dict[int, float]:
        found = defaultdict(list)
        for key, other, value in zip(keys, others, values, strict=True):
            found[key].append(value - other_effects.get(other, 0.0))
        return {key: median(each) for key, each in found.items()}

    days, weeks = [point.age % WEEK for point in points], [(point.age - 1) // WEEK for point in points]
    return medians(days, weeks, medians(weeks, days, medians(days, weeks, {})))


@cache
def limit_for(series: int, false_alarms: float) -> float:
    """The number of standard deviations at which to alarm, when `series` values are tested at once.

    If nothing is wrong with any of them, the chance that one exceeds this limit is at most `false_alarms` (Bonferroni's
    correction).
    """
    return -NormalDist().inv_cdf(false_alarms / (2 * max(series, 1)))


def count_surprise(count: float, expected: float) -> float:
    """How many standard deviations a count lies from the expected one, if it varied only by chance (Poisson)."""
    return math.sqrt(max(2 * (_weighted_log(count, expected) - count + expected), 0.0))


def share_surprise(count: int, among: int, expected: float) -> float:
    """How many standard deviations `count / among` lies from the expected share, by chance alone (binomial)."""
    deviance = _weighted_log(count, among * expected) + _weighted_log(among - count, among * (1 - expected))
    return math.sqrt(max(2 * deviance, 0.0))


def _weighted_log(count: float, expected: float) -> float:
    return count * math.log(count / max(expected, 1e-12)) if count > 0 else 0.0
