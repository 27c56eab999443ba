"""Judging a share of rows, such as that of the nulls in a column, by its history."""

import math
from collections.abc import Callable, Sequence
from statistics import median

from airflow_dq_provider.checks.monitoring.baselines import Baseline
from airflow_dq_provider.checks.monitoring.forecasts import Point, share_surprise
from airflow_dq_provider.results.profiles import Profile

Share = tuple[int, int]  # A share as two counts, such as (5, 200) for 5 nulls among 200 rows.

# In a partition of a few rows, one or two unusual rows are a large share. So a change in the share of a value, or of
# zeros, is reported only if it amounts to this many rows.
FEWEST_ROWS_MOVED = 5

_LARGE_RISE = 0.25


def unusual_share(
    share_of: Callable[[Profile], Share | None],
    today: Profile,
    baseline: Baseline,
    limit: float,
    matters: Callable[[float, float], bool],
) -> float | None:
    """Judge a share of rows, such as a column's nulls, and return the expected share if today's is unusual.

    It is unusual if it is statistically far from the forecast, and `matters(observed, expected)` says that the
    difference is large enough to report. Otherwise None is returned.
    """
    count, among = share_of(today) or (0, 0)
    if not among:
        return None
    # As a shortcut, a share that is close to those of the latest partitions or runs passes without a forecast.
    latest = [found[0] / found[1] for each in baseline.latest_alike if (found := share_of(each.profile)) and found[1]]
    if latest and not matters(count / among, median(latest)):
        return None
    known = [(each.age, *found) for each in baseline.with_rows if (found := share_of(each.profile)) and found[1]]
    if not (usual := baseline.forecast([_point(*each) for each in known])):
        return None
    counts, total = sorted(each[1] for each in known), sum(each[2] for each in known)
    if baseline.new_level_age is None and sum(counts[:-1]) <= len(counts) / 4:
        # The counted rows, such as nulls, are so rare that most earlier partitions or runs had none. The expected share
        # then comes from all of them added together, leaving out the highest count as an outlier.
        expected = (sum(counts[:-1]) + 0.5) / total
        surprise, expected = share_surprise(count, among, expected), sum(counts[:-1]) / total
    else:
        expected = 1 / (1 + math.exp(-usual.expected))
        surprise = usual.surprise(_point(0, count, among).value, share_surprise(count, among, expected), limit)
    is_unusual = surprise > limit or _is_a_large_rise(count, among, known, latest, limit)
    return expected if is_unusual and matters(count / among, expected) else None


def _is_a_large_rise(
    count: int, among: int, known: Sequence[tuple[int, int, int]], latest: Sequence[float], limit: float
) -> bool:
    """Whether today's share is at least 25 percentage points above nearly all earlier ones, and not by chance.

    This catches what the forecast misses: a share that is often 1% and sometimes 10% varies so much in log odds that
    even 50% would pass. `known` has the age, count and number of rows of each earlier partition or run.
    """
    shares = [some / rows for _, some, rows in known]
    high = max(sorted(shares)[int(0.9 * (len(shares) - 1))], median(shares[-5:]), median(latest or [0]))
    return count / among >= high + _LARGE_RISE and share_surprise(count, among, high) > limit


def _point(age: int, count: int, among: int) -> Point:
    """Convert the share `count / among` to the scale on which it is forecast, log odds: log(share / (1 - share)).

    On that scale, a rise from 0.1% to 0.2% is about as large as one from 1% to 2%.
    """
    some, others = count + 0.5, among - count + 0.5
    return Point(age, math.log(some / others), 1 / some + 1 / others)
