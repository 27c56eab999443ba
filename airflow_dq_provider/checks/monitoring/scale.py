"""The monitor of the size of each column's numbers, in the whole slice and in each of its segments.

Sizes are compared as logarithms. A change of unit then shifts them by a constant, and a few huge values weigh little.
"""

import math
from collections.abc import Callable
from functools import partial
from statistics import median

from airflow_dq_provider.checks.monitoring.baselines import Baseline
from airflow_dq_provider.checks.monitoring.columns import shown
from airflow_dq_provider.checks.monitoring.findings import Case, Finding, limit_among, percent, rounded
from airflow_dq_provider.checks.monitoring.forecasts import Point
from airflow_dq_provider.checks.monitoring.shares import Share, unusual_share
from airflow_dq_provider.results.profiles import LOG_UNITS, Profile
from airflow_dq_provider.rules.monitors import Monitor

_LEAST_CHANGE = math.log10(1.25)
_BEYOND_ANY_MIX = 5  # Rows that are missing or doubled are taken not to change a typical size by more than this factor.
_FEWEST_FOR_A_SPREAD = 30

Measured = tuple[float, int]  # A value, and the number of rows that it was measured on.


def scale(case: Case) -> list[Finding]:
    today = case.today
    limit = limit_among([3 * len(today["sizes"])])
    in_segments = limit_among(
        len(each["sizes"]) for segments in today["segments"].values() for each in segments.values()
    )

    def test(column: str, baseline: Baseline) -> Finding | None:
        whole = _size(today, column, baseline, limit)
        part = _size_in_a_segment(today, column, baseline, in_segments)
        # A change of all rows also shows in each segment, and that of one segment shows less in the whole slice.
        if whole and part and abs(math.log(part.details["factor"])) < 1.5 * abs(math.log(whole.details["factor"])):
            return whole
        return part or whole or _spread(today, column, baseline, limit) or _zeros(today, column, baseline, limit)

    return [each for column in today["sizes"] for each in case.judged(Monitor.SCALE, column, partial(test, column))]


def _unusual(
    value_of: Callable[[Profile], Measured | None], today: Profile, baseline: Baseline, limit: float, variance: float
) -> tuple[float, float] | None:
    """Today's value and the expected one, if they are far apart. `variance` is that of a value of one row."""
    if not (measured := value_of(today)):
        return None
    value, rows = measured
    latest = [found[0] for each in baseline.glance if (found := value_of(each.profile))]
    if latest and abs(value - median(latest)) < _LEAST_CHANGE:
        return None
    points = [Point(e.age, found[0], variance / found[1]) for e in baseline.filled if (found := value_of(e.profile))]
    if not (usual := baseline.forecast(points)) or abs(value - usual.expected) < _LEAST_CHANGE:
        return None
    # A segment's rows may be far more alike than the table's, which its own history shows.
    variance *= min(1.0, usual.deviation(limit) ** 2 / usual.noise) if usual.noise else 0
    by_chance = abs(value - usual.expected) / math.sqrt(variance / rows) if variance else math.inf
    return (value, usual.expected) if usual.surprise(value, by_chance, limit) > limit else None


def _usual_variance(column: str, baseline: Baseline) -> float:
    deviations = [found[2] for each in baseline.filled[-7:] if (found := each.profile["sizes"].get(column))]
    return (median(deviations) / LOG_UNITS) ** 2 if deviations else 0.0


def _size(today: Profile, column: str, baseline: Baseline, limit: float) -> Finding | None:
    def mean_of(profile: Profile) -> Measured | None:
        count, mean, _ = profile["sizes"].get(column, (0, 0, 0))
        return (mean / LOG_UNITS, count) if count else None

    found = _unusual(mean_of, today, baseline, limit, _usual_variance(column, baseline))
    return found and _resized(column, *found, "", {})


def _size_in_a_segment(today: Profile, column: str, baseline: Baseline, limit: float) -> Finding | None:
    variance, changes = _usual_variance(column, baseline), []
    for by, segments in today["segments"].items():
        for value in segments:

            def mean_of(profile: Profile, by: str = by, value: str = value) -> Measured | None:
                segment = profile["segments"].get(by, {}).get(value)
                if not segment or column not in segment["sizes"]:
                    return None
                return segment["sizes"][column] / LOG_UNITS, max(segment["rows"] - segment["nulls"].get(column, 0), 1)

            if found := _unusual(mean_of, today, baseline, limit, variance):
                changes.append(_resized(column, *found, f" where {by} is {shown(value)}", {"segment": by}))
    return max(changes, key=lambda each: abs(math.log(each.details["factor"])), default=None)


def _resized(column: str, observed: float, expected: float, where: str, details: dict[str, str]) -> Finding:
    factor = 10 ** max(min(observed - expected, 300), -300)
    change = f"{factor:,.3g} times" if factor < 1000 else f"{rounded(factor):,.0f} times"
    sizes = {"observed": rounded(10**observed), "expected": rounded(10 ** min(expected, 308))}
    typically = f"typically {sizes['observed']:,g}, expected about {sizes['expected']:,g}"
    message = f"{column}{where} is {change} its usual size: {typically}"
    is_large = max(factor, 1 / factor) >= _BEYOND_ANY_MIX
    return Finding(
        Monitor.SCALE, column, message, {**details, **sizes, "factor": rounded(factor)}, stands_alone=is_large
    )


def _spread(today: Profile, column: str, baseline: Baseline, limit: float) -> Finding | None:
    """Find sizes that spread more widely than usual, as when some rows, of no known segment, are in another unit."""

    def spread_of(profile: Profile) -> Measured | None:
        count, _, deviation = profile["sizes"].get(column, (0, 0, 0))
        return (math.log10(deviation / LOG_UNITS + 0.02), count) if count >= _FEWEST_FOR_A_SPREAD else None

    found = _unusual(spread_of, today, baseline, limit, variance=0.5 / math.log(10) ** 2)
    if not found or found[0] < found[1]:
        return None
    observed, expected = (rounded(10 ** min(10**each - 0.02, 300)) for each in found)
    message = (
        f"{column} has some numbers of another size: they lie a factor of {observed:,g} from the typical one; "
        f"expected about {expected:,g}"
    )
    return Finding(Monitor.SCALE, column, message, {"observed": observed, "expected": expected})


def _zeros(today: Profile, column: str, baseline: Baseline, limit: float) -> Finding | None:
    def share_of(profile: Profile) -> Share | None:
        if column not in profile["sizes"]:
            return None
        values = profile["sampled_rows"] - profile["nulls"][column]
        return values - profile["sizes"][column][0], values

    expected = unusual_share(share_of, today, baseline, limit, lambda now, usual: now - usual >= 0.01 + min(usual, 0.1))
    if expected is None or not (share := share_of(today)):
        return None
    observed = share[0] / share[1]
    message = f"{column} is zero or infinite in {percent(observed)} of its values; expected about {percent(expected)}"
    return Finding(Monitor.SCALE, column, message, {"observed": rounded(observed), "expected": rounded(expected)})
