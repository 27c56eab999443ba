"""The methods by which a trend rule predicts a metric's next value, such as the average of its earlier values.

They compute with exact fractions, so that rounding cannot fail a value that lies exactly on a bound.
"""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from fractions import Fraction

from airflow_dq_provider.results.history import SeriesPoint

# When failures become the new normal, one is left out as an outlier if its distance from their median is more than both
# this many times their median distance from it, and this share of the median itself.
_STRAY_SCATTERS = 10
_STRAY_SHARE = 0.2


def new_normal(window: Sequence[SeriesPoint], size: int) -> list[SeriesPoint]:
    """The earlier values to compare with once a metric has moved to a new level for good.

    `window` has the rule's latest stored values, oldest first. More than half of `size` of them must have failed.
    """
    failures = [place for place, point in enumerate(window) if point.failed]
    # The new level is given by the values that failed, without their outliers. A value that passed is kept only if it
    # came after the failure that made failures the majority of the window.
    middle = statistics.median(window[place].value for place in failures)
    scatter = statistics.median(abs(window[place].value - middle) for place in failures)
    reach = max(_STRAY_SCATTERS * scatter, _STRAY_SHARE * abs(middle))
    deciding_failure = failures[size // 2]
    return [
        point
        for place, point in enumerate(window)
        if (abs(point.value - middle) <= reach if point.failed else place > deciding_failure)
    ]


def exact(number: float) -> Fraction:
    """Convert a float to the fraction that its decimal digits spell, so that 0.1 is exactly a tenth."""
    return Fraction(str(number))


def deviation(points: Sequence[SeriesPoint]) -> Fraction:
    return exact(statistics.stdev(point.value for point in points))


def _average(points: Sequence[SeriesPoint], _: datetime) -> Fraction:
    return statistics.mean(exact(point.value) for point in points)


def _median(points: Sequence[SeriesPoint], _: datetime) -> Fraction:
    return statistics.median(exact(point.value) for point in points)


def _previous(points: Sequence[SeriesPoint], _: datetime) -> Fraction:
    return exact(points[-1].value)


def _extreme(choose: Callable[[Iterable[Fraction]], Fraction]) -> Callable[[Sequence[SeriesPoint], datetime], Fraction]:
    return lambda points, _: choose(exact(point.value) for point in points)


def line_through(points: Sequence[SeriesPoint]) -> Callable[[datetime], Fraction]:
    """Fit a least-squares line through stored values, and return a function that gives its value at any time.

    The x axis is the reference date and not the number of the run, so a missed run does not distort the slope.
    """

    def time_of(moment: datetime) -> Fraction:
        return Fraction((moment - points[0].reference_date) // timedelta.resolution)

    times = [time_of(point.reference_date) for point in points]
    middle = statistics.mean(times)
    rise = sum((time - middle) * exact(point.value) for time, point in zip(times, points, strict=True))
    level = _average(points, points[0].reference_date)
    slope = Fraction(rise) / sum((time - middle) ** 2 for time in times)
    return lambda moment: level + slope * (time_of(moment) - middle)


def _on_the_line(points: Sequence[SeriesPoint], moment: datetime) -> Fraction:
    return line_through(points)(moment)


@dataclass(frozen=True)
class Method:
    expected: Callable[[Sequence[SeriesPoint], datetime], Fraction]
    wording: str  # How a message names the method, as in "the average of" 7 earlier values.
    default_window: int
    # How many earlier values the method waits for by default before it judges. If the rule's window is set to fewer
    # runs than this, a full window is enough.
    warm_up: int = 1
    fewest: int = 1  # The fewest earlier values from which the method can compute anything.
    synonyms: str = ""
    # Whether the expected value is one particular earlier value, such as the last, and not a blend of several.
    picks_one: bool = False


METHODS = {
    "average": Method(_average, "the average of", 7, synonyms="mean avg moving_average"),
    "median": Method(_median, "the median of", 7),
    "previous": Method(_previous, "the last of", 7, synonyms="last prev", picks_one=True),
    "min": Method(_extreme(min), "the least of", 7, picks_one=True),
    "max": Method(_extreme(max), "the greatest of", 7, picks_one=True),
    "zscore": Method(_average, "the average and spread of", 30, warm_up=5, fewest=2, synonyms="z"),
    "linear": Method(_on_the_line, "the line through", 14, warm_up=3, fewest=2, synonyms="linreg linear_regression"),
    "seasonal": Method(_median, "the seasonal median of", 6, warm_up=2),
}
