"""The monitors that check whether data has arrived on time, in the usual amount, and only once.

They are `freshness`, `day_end` (a day's last hours are missing), `volume` and `repeats` (duplicate rows).
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import pairwise
from statistics import median

from airflow_dq_provider.checks.monitoring.baselines import DAY, REPORTS_UNTIL_NORMAL, Baseline, Slice
from airflow_dq_provider.checks.monitoring.findings import Case, Finding, limit_among, percent, subject_of
from airflow_dq_provider.checks.monitoring.forecasts import WEEK, Point, count_surprise
from airflow_dq_provider.checks.sql.bounds import Bounds
from airflow_dq_provider.results.profiles import WHOLE_ROW
from airflow_dq_provider.rules.monitors import Monitor

# The `repeats` monitor needs this many earlier slices (partitions or runs) to know how many duplicate rows are usual.
FEWEST_FOR_REPEATS = 3

# Row counts are compared as logarithms. A count is reported only if it is off by more than this, a factor of 1.15.
_LEAST_VOLUME_CHANGE = math.log(1.15)
# Pure chance makes a row count of N vary with a variance of N (Poisson). A table whose counts have been steadier than
# that is judged more strictly, but its variance is never put below this share of N.
_LEAST_VARIANCE_SHARE = 0.05
# A time column's newest value is reported as late only if it lags by more than this share of the time between
# partitions or runs, or of a day if that is shorter. That is 1.5 hours for a daily table.
_LEAST_DELAY = 1 / 16
# If a time column's newest value lags by at least this share of the time between partitions or runs (18 hours for a
# daily table), the monitor `freshness` reports it. A smaller lag is reported by `day_end`.
_STALE_DELAY = 0.75
_NEARLY_ALWAYS = 0.9
# With under two weeks of history, a day is compared with the days that resemble it, if there are at least this many.
_FEWEST_DAYS_ALIKE = 5
_NESTED = ("array", "map", "struct", "variant")  # Columns of these types are not compared in looking for repeated rows.


def missing_slice(case: Case) -> list[Finding]:
    """Report that the checked partition or table has no rows.

    Nothing is reported if being empty is allowed or usual, as on the weekends of a trading table.
    """

    def test(baseline: Baseline) -> Finding | None:
        alike = baseline.same_weekday(baseline.slices, fewest=1)
        empty = [each for each in alike if not each.profile["rows"]]
        if len(empty) > len(alike) / 4 or (empty and empty[-1].age == baseline.new_level_age):
            return None
        subject = f"the partition {case.partition}" if case.partition else "the table"
        usual = baseline.forecast([_count_point(each.age, each.profile["rows"]) for each in baseline.slices])
        expected = f"; expected about {_count_of(usual.expected):,.0f}" if usual else ""
        return Finding(Monitor.FRESHNESS, "", f"{subject} has no rows{expected}", {"observed": 0})

    return [] if case.may_be_empty else case.judged(Monitor.FRESHNESS, "", test)


def delays(case: Case) -> list[Finding]:
    """Report each date or time column whose newest value is older than the table's history leads one to expect."""
    limit, step = limit_among([len(case.today["newest"])]), case.earlier.step.total_seconds()

    def test(column: str, baseline: Baseline) -> Finding | None:
        known = [
            (each, each.profile["newest"][column]) for each in baseline.with_rows if column in each.profile["newest"]
        ]
        moves = [later > earlier for (_, earlier), (_, later) in pairwise(known)]
        usual = baseline.forecast([Point(each.age, each.moment.timestamp() - newest) for each, newest in known])
        # A column whose newest value seldom advances, such as a date of birth, says nothing about new data.
        if not usual or sum(moves) < len(moves) / 2:
            return None
        newest, due = case.today["newest"][column], case.moment.timestamp() - usual.expected
        # In a partition with few rows, the last row can come well before the day's end by chance. So the allowed lag is
        # at least the mean gap between rows, times a factor that chance exceeds about as rarely as `limit` standard
        # deviations.
        by_chance = step / case.today["rows"] * limit**2 / 2 if case.partition else 0
        if due - newest <= max(
            _LEAST_DELAY * min(step, DAY.total_seconds()), limit * usual.deviation(limit), by_chance
        ):
            return None
        observed, expected = (f"{datetime.fromtimestamp(time, case.zone):%Y-%m-%d %H:%M}" for time in (newest, due))
        is_stale = due - newest >= _STALE_DELAY * step
        message = f"the newest {column} is {observed}, {_duration(due - newest)} before the expected {expected}"
        details = {"observed": observed, "expected": expected}
        return Finding(Monitor.FRESHNESS if is_stale else Monitor.DAY_END, column, message, details)

    return [each for name in case.today["newest"] for each in case.judged(Monitor.FRESHNESS, name, partial(test, name))]


def _duration(seconds: float) -> str:
    hours = seconds / timedelta(hours=1).total_seconds()
    return (
        f"{hours / 24:.1f} days" if hours >= 48 else f"{hours:.1f} hours" if hours >= 1 else f"{hours * 60:.0f} minutes"
    )


def volume(case: Case) -> list[Finding]:
    """Report an unusual number of rows, or for a table that only grows, an unusual number of new rows."""
    return case.judged(Monitor.VOLUME, "", lambda baseline: _rows(case, baseline) or _added_rows(case, baseline))


def usual_rows(case: Case) -> Bounds | None:
    """The range of row counts that the `volume` monitor would pass, which charts draw as a band."""
    slices = case.earlier.judged(subject_of(Monitor.VOLUME), lambda baseline: baseline) or case.earlier.all_slices
    found = _range_of(slices, _volume_points(slices))
    return found and Bounds(Decimal(found[1]), Decimal(found[2]))


def _rows(case: Case, baseline: Baseline) -> Finding | None:
    return _unusual_count(case.today["rows"], "rows", baseline, _volume_points(baseline))


def _volume_points(baseline: Baseline) -> list[Point]:
    """The earlier row counts from which today's is predicted, as logarithms.

    Counts of 0 are left out, unless the table is usually empty on the weekday that is being checked.
    """
    alike = baseline.same_weekday(baseline.slices, fewest=1)
    is_day_off = sum(not each.profile["rows"] for each in alike) > len(alike) / 2
    return [
        _count_point(each.age, each.profile["rows"]) for each in (baseline.slices if is_day_off else baseline.with_rows)
    ]


def _added_rows(case: Case, baseline: Baseline) -> Finding | None:
    """For an unpartitioned table that only grows, report an unusual number of new rows since the last run.

    The total row count would not show a missed load, because one load is a small share of a large table.
    """
    last = baseline.slices[-1] if baseline.slices else None
    if case.partition or not last or last.age != 1:
        return None
    added = [
        (later.age, later.profile["rows"] - earlier.profile["rows"])
        for earlier, later in pairwise(baseline.slices)
        if earlier.age - later.age == 1
    ]
    if sum(count > 0 for _, count in added) < len(added) / 2 or any(count < 0 for _, count in added):
        return None
    count = case.today["rows"] - last.profile["rows"]
    found = _unusual_count(count, "new rows since the last run", baseline, [_count_point(*each) for each in added])
    return replace(found, monitor=Monitor.FRESHNESS) if found and not count else found


def _unusual_count(count: int, noun: str, baseline: Baseline, points: Sequence[Point]) -> Finding | None:
    if not (found := _range_of(baseline, points)):
        return None
    expected, low, high = found
    if low <= count <= high:
        return None
    message = (
        f"{count:,} {noun}; expected about {expected:,.0f} ({low:,} to {high:,}), from {len(points)} earlier slices"
    )
    details = {"observed": count, "expected": round(expected)}
    return Finding(Monitor.VOLUME, "", message, details, rows=abs(count - expected))


def _range_of(baseline: Baseline, points: Sequence[Point]) -> tuple[float, int, int] | None:
    """The expected row count, and the lowest and highest counts that pass. None if the history is too short."""
    if not (usual := baseline.forecast(points)):
        return None
    like_today = _days_like_last_weeks(points) if baseline.is_daily and baseline.new_level_age is None else []
    if like_today:
        usual = replace(usual, expected=median(like_today))
    limit, expected = limit_among([1]), _count_of(usual.expected)
    # Some tables, such as one with a row for each shop, vary far less than random arrivals would. `steadiness` is the
    # row counts' real variance as a share of the variance of random arrivals. A low value narrows the range that
    # passes.
    steadiness = min(1.0, max(_LEAST_VARIANCE_SHARE, usual.deviation(limit) ** 2 / usual.noise))

    def is_unusual(count: int) -> bool:
        value = _count_point(0, count).value
        by_chance = count_surprise(count, max(expected, 0.5)) / math.sqrt(steadiness)
        if abs(value - usual.expected) <= _LEAST_VOLUME_CHANGE:
            return False
        is_far = usual.surprise(value, by_chance, limit) > limit
        return is_far or (bool(like_today) and _is_beyond(like_today, count, limit))

    # The ends of the passing range are found by binary search, downwards and upwards from the expected count.
    middle = round(expected)
    low = middle - bisect_left(range(middle, -1, -1), True, key=is_unusual) + 1
    return expected, min(low, middle), middle + max(bisect_left(range(middle, 2**62), True, key=is_unusual) - 1, 0)


def _days_like_last_weeks(points: Sequence[Point]) -> list[float]:
    """In a history too short to show a weekly pattern, the sorted values of the days that resemble this weekday's last.

    A forecast from such a history takes the weekend's dip for noise, and so would pass even a half-empty weekday. If
    one gap divides the days into quiet and busy ones, only those on the side of last week's value are returned. The
    list is empty if the history is longer, or if too few days are alike.
    """
    same_weekday = [point.value for point in points if point.age % WEEK == 0]
    if len(same_weekday) != 1:
        return []
    values = sorted(point.value for point in points)
    cut = max(range(1, len(values)), key=lambda place: values[place] - values[place - 1])
    side = values[cut:] if same_weekday[0] >= values[cut] else values[:cut]
    alike = side if values[cut] - values[cut - 1] > max(side[-1] - side[0], _LEAST_VOLUME_CHANGE) else values
    return alike if len(alike) >= _FEWEST_DAYS_ALIKE else []


def _is_beyond(values: Sequence[float], count: int, limit: float) -> bool:
    """Whether a row count lies outside the range of these sorted logarithms, by more than that range is wide."""
    value = _count_point(0, count).value
    nearest = min(max(value, values[0]), values[-1])
    is_outside = abs(value - nearest) > max(values[-1] - values[0], 2 * _LEAST_VOLUME_CHANGE)
    return is_outside and count_surprise(count, max(_count_of(nearest), 0.5)) > limit


def _count_point(age: int, count: int) -> Point:
    """A row count as the logarithm that is forecast. Half a row is added, so that a count of 0 has a logarithm."""
    return Point(age, math.log(count + 0.5), 1 / (count + 0.5))


def _count_of(logarithm: float) -> float:
    return max(math.exp(min(logarithm, 40)) - 0.5, 0)


def repeats(case: Case) -> list[Finding]:
    """Report duplicate keys or duplicate whole rows, if earlier partitions or runs had none or far fewer.

    Findings about a key come before the finding about whole rows.
    """
    rows = case.today["rows"]

    def test(key: str, count: int, baseline: Baseline) -> Finding | None:
        known = [each for each in baseline.since_accepted if key in each.profile["repeats"]]
        if len(known) < (1 if baseline.new_level_age is not None else FEWEST_FOR_REPEATS):
            return None
        shares = sorted(
            each.profile["repeats"][key] / each.profile["rows"] for each in _without_double_loads(known, key)
        )
        # If earlier data had some duplicates too, today's must be at least 10, and far above the worst earlier share.
        if shares[-1] and (count < 10 or count / rows < min(5 * shares[-1], shares[-1] + 0.25)):
            return None
        what = f"the {key} of another row" if key != WHOLE_ROW else "another row in every column"
        before = f"at most {percent(shares[-1])} did" if shares[-1] else "none did"
        message = f"{count:,} of {rows:,} rows repeat {what}; {before} in {len(shares)} earlier slices"
        details: dict[str, object] = {"observed": count, "expected": 0}
        if key == WHOLE_ROW:
            details["columns"] = [name for name, kind in case.today["types"].items() if not kind.startswith(_NESTED)]
        return Finding(Monitor.REPEATS, key, message, details, rows=count)

    counts = ((key, count) for key, count in case.today["repeats"].items() if count)
    return [each for key, count in counts for each in case.judged(Monitor.REPEATS, key, partial(test, key, count))]


def _without_double_loads(slices: Sequence[Slice], key: str) -> Sequence[Slice]:
    """The earlier partitions or runs, without the few whose many duplicates suggest that they were loaded twice.

    A first run measures old partitions without judging them, so such partitions can be in the history. They would make
    duplicates look normal.
    """
    usual = [each for each in slices if each.profile["repeats"][key] < max(5, 0.05 * each.profile["rows"])]
    is_rare = len(slices) - len(usual) < REPORTS_UNTIL_NORMAL and len(usual) >= _NEARLY_ALWAYS * len(slices) - 0.5
    return usual if usual and is_rare else slices
