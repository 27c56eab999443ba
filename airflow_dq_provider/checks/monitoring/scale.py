"""The monitor of how large each column's numbers are, in all checked rows and in segments such as one country's.

Sizes are compared as logarithms. A change of unit then shifts them by a constant, and a few huge values weigh little.
"""

import math
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from statistics import median

from airflow_dq_provider.checks.monitoring.baselines import REPORTS_UNTIL_NORMAL, Baseline
from airflow_dq_provider.checks.monitoring.columns import for_message, is_mostly_numbers
from airflow_dq_provider.checks.monitoring.findings import Case, Finding, limit_among, percent, rounded
from airflow_dq_provider.checks.monitoring.forecasts import WEEK, Point, share_surprise
from airflow_dq_provider.checks.monitoring.shares import FEWEST_ROWS_MOVED, Share, unusual_share
from airflow_dq_provider.results.profiles import LOG_UNITS, Profile
from airflow_dq_provider.rules.monitors import Monitor

# A column's typical size must change by a factor of 1.25 to be reported.
_LEAST_CHANGE = math.log10(1.25)
# In one segment, such as one country's rows, numbers must change by a factor of 1.5 to be reported. That is low enough
# to catch a switch from miles to kilometres, which is a factor of 1.6.
_LEAST_CHANGE_OF_A_SEGMENT = math.log10(1.5)
# A small segment, such as one country's rows, may have numbers that are close together by luck, which would understate
# their variance. So the whole column's variance is averaged in, with the weight of this many rows.
_WEIGHT_OF_THE_COLUMN = 2
# If a column's typical size changes by this factor or more, the change is reported by itself, and not as a side effect
# of missing or duplicated rows.
_LARGE_FACTOR = 5
_EXTRA_LIMIT_FOR_MODEST_CHANGES = 1.4
_FEWEST_FOR_A_SPREAD = 30  # How much a column's numbers vary is judged only if it has at least this many.

# A measured value and its sampling variance, which is larger the fewer rows it was measured on.
Measured = tuple[float, float]


def scale(case: Case) -> list[Finding]:
    today = case.today
    latest = [each.profile for each in case.earlier.all_slices.with_rows[-WEEK:]]
    columns = [
        name
        for name in today["sizes"]
        if not _is_text(today, name) or any(is_mostly_numbers(name, each) for each in (today, *latest))
    ]
    limit = limit_among([3 * len(columns)])
    in_segments = limit_among(
        len(each["sizes"]) for segments in today["segments"].values() for each in segments.values()
    )

    def test(column: str, baseline: Baseline) -> Finding | None:
        whole = _size(today, column, baseline, limit)
        part = _size_in_a_segment(today, column, baseline, in_segments)
        # If all rows change unit, each segment (such as each country) shows that change too, and the whole column is
        # reported. A segment is reported instead if its change is clearly larger than the whole column's.
        if whole and part and abs(math.log(part.details["factor"])) < 1.5 * abs(math.log(whole.details["factor"])):
            return whole
        found = part or whole or _spread(today, column, baseline, limit) or _zeros(today, column, baseline, limit)
        return found or _zeros_in_a_segment(today, column, baseline, in_segments)

    return [each for column in columns for each in case.judged(Monitor.SCALE, column, partial(test, column))]


def _is_text(profile: Profile, column: str) -> bool:
    return profile["types"].get(column) == "string"


def _zero_in(profile: Profile, column: str) -> str:
    """The words that a message uses for a column's values that the `scale` monitor counts as zeros.

    These are the values that have no finite logarithm. In a text column, they include values that do not parse as
    numbers.
    """
    return "not a number, or zero," if _is_text(profile, column) else "zero or infinite"


def _unusual(
    value_of: Callable[[Profile], Measured | None],
    today: Profile,
    baseline: Baseline,
    limit: float,
    least_change: float = _LEAST_CHANGE,
) -> tuple[float, float] | None:
    """Today's value of a statistic and its forecast, if the two differ enough to report. Otherwise None.

    `value_of` reads the statistic, such as the mean logarithm of a column, from the summary of one partition or run.
    """
    if not (measured := value_of(today)):
        return None
    value, noise = measured
    latest = [found[0] for each in baseline.latest_alike if (found := value_of(each.profile))]
    if latest and abs(value - median(latest)) < least_change:
        return None
    points = [Point(each.age, *found) for each in baseline.with_rows if (found := value_of(each.profile))]
    if not (usual := baseline.forecast(points)) or abs(value - usual.expected) < least_change:
        return None
    # Some statistics jump between a few levels, as with a summer and a winter timetable. A value that is close to
    # several earlier ones is therefore normal, however far it is from the forecast.
    if (
        baseline.new_level_age is None
        and sum(abs(value - each.value) < least_change / 2 for each in points) >= REPORTS_UNTIL_NORMAL
    ):
        return None
    by_chance = abs(value - usual.expected) / math.sqrt(noise) if noise else math.inf
    # A forecast from a week or two is too vague to rule out much. But a value that is many times beyond all earlier
    # ones, and further from them than they are from each other, is unusual however few they are.
    low, high = min(each.value for each in points), max(each.value for each in points)
    if max(low - value, value - high) > max(high - low, math.log10(_LARGE_FACTOR)) and by_chance > limit:
        return value, usual.expected
    # In real data, unusual days such as those of a storm cause modest changes far more often than a normal distribution
    # predicts. So a modest change must exceed a higher limit than a very large one.
    needed = (
        limit if abs(value - usual.expected) >= math.log10(_LARGE_FACTOR) else _EXTRA_LIMIT_FOR_MODEST_CHANGES * limit
    )
    return (value, usual.expected) if usual.surprise(value, by_chance, limit) > needed else None


def _usual_variance(column: str, baseline: Baseline) -> float:
    deviations = [found[2] for each in baseline.with_rows[-7:] if (found := each.profile["sizes"].get(column))]
    return (median(deviations) / LOG_UNITS) ** 2 if deviations else 0.0


def _fewest_numbers(column: str, baseline: Baseline) -> int:
    """How many numbers a partition or segment needs for their typical size to be judged.

    One is enough if the column usually has many, as it is then known how far one number can stray. It is also enough
    if their count never changes, as with a daily total. Otherwise a day's few numbers understate how much they vary.
    """
    counts = [found[0] for each in baseline.with_rows[-WEEK:] if (found := each.profile["sizes"].get(column))]
    return 5 if counts and len(set(counts)) > 1 and median(counts) < _FEWEST_FOR_A_SPREAD else 1


def _size(today: Profile, column: str, baseline: Baseline, limit: float) -> Finding | None:
    def mean_of(profile: Profile) -> Measured | None:
        count, mean, _ = profile["sizes"].get(column, (0, 0, 0))
        return (mean / LOG_UNITS, variance / count) if count >= fewest else None

    variance = _usual_variance(column, baseline)
    fewest = _fewest_numbers(column, baseline)
    found = _unusual(mean_of, today, baseline, limit)
    return found and _resized(column, *found, "", {})


def _size_in_a_segment(today: Profile, column: str, baseline: Baseline, limit: float) -> Finding | None:
    variance, fewest, changes = _usual_variance(column, baseline), _fewest_numbers(column, baseline), []
    for by, segments in today["segments"].items():
        for value in segments:

            def mean_of(profile: Profile, by: str = by, value: str = value) -> Measured | None:
                segment = profile["segments"].get(by, {}).get(value)
                if not segment or column not in segment["sizes"] or segment["rows"] < fewest:
                    return None
                mean, deviation = (each / LOG_UNITS for each in segment["sizes"][column])
                rows, weight = max(segment["rows"] - segment["nulls"].get(column, 0), 1), _WEIGHT_OF_THE_COLUMN
                return mean, (rows * deviation**2 + weight * variance) / (rows - 1 + weight) / rows

            if found := _unusual(mean_of, today, baseline, limit, _LEAST_CHANGE_OF_A_SEGMENT):
                # Rows that changed also move the other segments that they belong to, but by less. The segment that
                # accounts for most of the squared change is the one that fits them best.
                accounted_for = segments[value]["rows"] * (found[0] - found[1]) ** 2
                changes.append(
                    (accounted_for, _resized(column, *found, f" where {by} is {for_message(value)}", {"segment": by}))
                )
    return max(changes, key=itemgetter(0))[1] if changes else None


def _resized(column: str, observed: float, expected: float, where: str, details: dict[str, str]) -> Finding:
    factor = 10 ** max(min(observed - expected, 300), -300)
    change = f"{factor:,.3g} times" if factor < 1000 else f"{rounded(factor):,.0f} times"
    sizes = {"observed": rounded(10**observed), "expected": rounded(10 ** min(expected, 308))}
    typically = f"typically {sizes['observed']:,g}, expected about {sizes['expected']:,g}"
    message = f"{column}{where} is {change} its usual size: {typically}"
    is_large = max(factor, 1 / factor) >= _LARGE_FACTOR
    return Finding(
        Monitor.SCALE, column, message, {**details, **sizes, "factor": rounded(factor)}, stands_alone=is_large
    )


def _spread(today: Profile, column: str, baseline: Baseline, limit: float) -> Finding | None:
    """Report a column whose numbers vary in size much more than usual.

    That happens when some rows are in another unit, such as cents, and no column such as `country` sets them apart.
    """

    def spread_of(profile: Profile) -> Measured | None:
        count, _, deviation = profile["sizes"].get(column, (0, 0, 0))
        if count < _FEWEST_FOR_A_SPREAD:
            return None
        return math.log10(deviation / LOG_UNITS + 0.02), 0.5 / math.log(10) ** 2 / count

    found = _unusual(spread_of, today, baseline, limit)
    if not found or found[0] < found[1]:
        return None
    observed, expected = (rounded(10 ** min(10**each - 0.02, 300)) for each in found)
    message = (
        f"{column} has some numbers of another size: they lie a factor of {observed:,g} from the typical one; "
        f"expected about {expected:,g}"
    )
    return Finding(Monitor.SCALE, column, message, {"observed": observed, "expected": expected})


def _zeros(today: Profile, column: str, baseline: Baseline, limit: float) -> Finding | None:
    """Report a column in which many more values than usual are zero, as when a default replaces missing amounts."""

    def share_of(profile: Profile) -> Share | None:
        if column not in profile["sizes"]:
            return None
        values = profile["sampled_rows"] - profile["nulls"][column]
        return values - profile["sizes"][column][0], values

    expected = unusual_share(share_of, today, baseline, limit, lambda now, usual: now - usual >= 0.01 + min(usual, 0.1))
    if expected is None or not (share := share_of(today)) or share[0] < FEWEST_ROWS_MOVED:
        return None
    observed = share[0] / share[1]
    zero = _zero_in(today, column)
    message = f"{column} is {zero} in {percent(observed)} of its values; expected about {percent(expected)}"
    return Finding(Monitor.SCALE, column, message, {"observed": rounded(observed), "expected": rounded(expected)})


def _zeros_in_a_segment(today: Profile, column: str, baseline: Baseline, limit: float) -> Finding | None:
    """Report a segment, such as one country's rows, in which a column's numbers have all become zero.

    That happens, for example, when integer division turns small amounts of grams into kilograms.
    """
    values = today["sampled_rows"] - today["nulls"][column]
    zeros = values - today["sizes"][column][0]
    for by, segments in today["segments"].items() if zeros else ():
        for value, segment in segments.items():
            count = segment["rows"] - segment["nulls"].get(column, 0)
            if column in segment["sizes"] or not 0 < count <= zeros:
                continue
            known = [found for each in baseline.with_rows if (found := each.profile["segments"].get(by, {}).get(value))]
            was_zero_before = sum(column not in each["sizes"] for each in known) > (baseline.new_level_age is None)
            elsewhere = (zeros - count + 1) / (values - count + 2)
            if (
                len(known) >= baseline.needed
                and not was_zero_before
                and share_surprise(count, count, elsewhere) > limit
            ):
                message = f"{column} is {_zero_in(today, column)} in all rows where {by} is {for_message(value)}"
                return Finding(Monitor.SCALE, column, message, {"segment": by}, stands_alone=True)
    return None
