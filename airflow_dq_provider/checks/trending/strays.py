"""Removing outliers that no run has judged from a trend rule's baseline.

A value that fails stays out of the baseline. But values enter a history unjudged if they were measured afterwards in
earlier partitions, or while the rule had too little history, or if they lie on a side where the rule has no limit. One
bad value among those would make good data fail, or widen the expected range until it hides an incident.
"""

import statistics
from collections.abc import Callable, Sequence
from itertools import takewhile

from airflow_dq_provider.results.history import SeriesPoint

# A value stands out if it is this many times as far from the middle of a baseline as its values usually are. For
# normally distributed values that is about four standard deviations.
_STRAY_DISTANCES = 6
# If this many of the latest runs in a row passed values that stand out on one side, those values are a new level.
_RUNS_OF_A_NEW_LEVEL = 3

# Whether a trend rule would reject one earlier value, if the values in the second argument were its baseline.
Rejects = Callable[[SeriesPoint, Sequence[SeriesPoint]], bool]


def without_strays(points: Sequence[SeriesPoint], rejects: Rejects, *, may_slope: bool) -> list[SeriesPoint]:
    """Remove each unjudged value that both stands out from the others and is rejected when it is compared with them.

    Standing out is not enough, as quiet weekends do that too, and a rule may well allow for them. Fewer than half of
    the values can stand out. With `may_slope`, distances are taken from a sloping line, and not from a level.
    """
    kept, distances = list(points), _distances_from_middle(points, may_slope=may_slope)
    # A few values may lie close together by chance. So one of 5 must also be off by a fifth, one of 30 by a thirtieth.
    least = abs(statistics.median(point.value for point in points)) / len(points)
    reach = max(least, _STRAY_DISTANCES * statistics.median(map(abs, distances)))
    doubted = [*zip(distances, points, strict=True)]
    if (lasting := _latest_on_one_side(doubted, reach)) >= _RUNS_OF_A_NEW_LEVEL:
        del doubted[-lasting:]
    for distance, point in sorted(doubted, key=lambda pair: -abs(pair[0])):
        if abs(distance) > reach and _had_no_limit(point, is_high=distance > 0):
            others = [each for each in kept if each is not point]
            kept = others if rejects(point, others) else kept
    return kept


def _latest_on_one_side(by_distance: Sequence[tuple[float, SeriesPoint]], reach: float) -> int:
    """How many of the latest values in a row lie beyond `reach` on one side, and were passed by a run.

    A table may have doubled for good under a rule that only guards against drops. If its new counts were left out of
    the baseline, a fall back to half of them would pass.
    """
    is_high = by_distance[-1][0] > 0

    def belongs(pair: tuple[float, SeriesPoint]) -> bool:
        distance, point = pair
        return (distance if is_high else -distance) > reach and not _had_no_limit(point, is_high=not is_high)

    return len([*takewhile(belongs, reversed(by_distance))])


def likelier_of_two(points: Sequence[SeriesPoint], rejects: Rejects, observed: float) -> list[SeriesPoint]:
    """Of two earlier values that reject each other, keep only the one that is nearer to the value just observed.

    Two values cannot show which of them is the bad one, and their mean is a level that the data never had.
    """
    nearer, farther = sorted(points, key=lambda point: abs(point.value - observed))
    is_doubtful = _had_no_limit(farther, is_high=farther.value > nearer.value)
    return [nearer] if is_doubtful and rejects(farther, [nearer]) and rejects(nearer, [farther]) else list(points)


def _had_no_limit(point: SeriesPoint, *, is_high: bool) -> bool:
    """Whether no run has compared this value with an upper limit, or with a lower one if `is_high` is false."""
    return (point.expected_max if is_high else point.expected_min) is None


def _distances_from_middle(points: Sequence[SeriesPoint], *, may_slope: bool) -> list[float]:
    """How far each value lies above the values' median, or above a line that a few bad values cannot tilt."""
    values = [point.value for point in points]
    if may_slope:
        # The slope is the median of those between each value and the one that comes half of the baseline later.
        times, half = [point.reference_date.timestamp() for point in points], len(values) // 2
        pairs = [(first, first + half) for first in range(len(values) - half) if times[first] < times[first + half]]
        slope = statistics.median([(values[b] - values[a]) / (times[b] - times[a]) for a, b in pairs] or [0])
        values = [value - slope * time for value, time in zip(values, times, strict=True)]
    middle = statistics.median(values)
    return [value - middle for value in values]
