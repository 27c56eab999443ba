"""The monitors of columns that have few distinct values, such as `status`.

The monitor `values` reports a value that vanishes or appears, and `mix` reports a change in a value's share of rows.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from statistics import NormalDist, median

from airflow_dq_provider.checks import names
from airflow_dq_provider.checks.monitoring.baselines import Baseline, Slice
from airflow_dq_provider.checks.monitoring.columns import for_details, for_message
from airflow_dq_provider.checks.monitoring.findings import Case, Finding, limit_among, percent, rounded
from airflow_dq_provider.checks.monitoring.forecasts import WEEK
from airflow_dq_provider.checks.monitoring.profiling import MOST_VALUES
from airflow_dq_provider.checks.monitoring.shares import FEWEST_ROWS_MOVED, Share, unusual_share
from airflow_dq_provider.results.profiles import Profile
from airflow_dq_provider.rules.monitors import Monitor

_NEARLY_ALWAYS = 0.9
_RECENT_SLICES = 3
# Pure chance makes a count of N rows vary with a variance of N. If a value's count has been steadier than that, its
# absence is reported more readily, but its variance is never put below this share of N.
_LEAST_VARIANCE_SHARE = 0.01
_MOST_NAMED = 5
# A column that has had more distinct values than this probably has rare ones that were not seen yet. So a new value in
# only a few rows is not reported. The second limit is for columns of numbers.
_MOST_CLOSED_VALUES = 10
_MOST_CLOSED_NUMBERS = 5
_FEWEST_ROWS_SEEN = 1_000  # Until a column's history has this many rows, it too may have values that were not seen yet.


def vanished_and_new_values(case: Case) -> list[Finding]:
    columns = _judged_columns(case)
    limit = limit_among(len(case.today["values"][column] or ()) for column in columns)
    return [
        each
        for name in columns
        for each in case.judged(Monitor.VALUES, name, partial(_changes, case.today, name, limit))
    ]


def shifts_of_the_mix(case: Case) -> list[Finding]:
    columns = _judged_columns(case)
    limit = limit_among(len(case.today["values"][column] or ()) for column in columns)
    return [
        each for name in columns for each in case.judged(Monitor.MIX, name, partial(_shift, case.today, name, limit))
    ]


def _judged_columns(case: Case) -> list[str]:
    """The columns of few distinct values that the monitors `values` and `mix` judge.

    Columns such as `month` or `batch_id` are left out, because their values are meant to change over time.
    """
    found = []
    for column, counts in case.today["values"].items():
        known = [each.profile["values"][column] or {} for each in _counted(case.earlier.all_slices.with_rows, column)]
        has_one_at_a_time = bool(known) and median(map(len, known)) == 1
        is_of_calendar = names.calendar_range(column) or names.moves_with_time(column)
        has_moved = has_one_at_a_time and len({min(each) for each in known if len(each) == 1}) > 1
        is_of_times = any(map(_is_a_date, counts or ()))
        if counts != {} and not (has_moved or is_of_times or (is_of_calendar and len(counts or "...") <= 2)):
            found.append(column)
    return found


def _is_a_date(value: str) -> bool:
    return value[:4].isdigit() and value[4:5] in ("-", "/") and value[5:7].isdigit()


def _is_a_number(value: str) -> bool:
    return value.removeprefix("-").isdigit()


def _counted(slices: Sequence[Slice], column: str) -> list[Slice]:
    return [each for each in slices if each.profile["values"].get(column)]


def _counts(each: Slice, column: str) -> Mapping[str, int]:
    return each.profile["values"][column] or {}


def _changes(today: Profile, column: str, limit: float, baseline: Baseline) -> Finding | None:
    """Report the column's values that have vanished or appeared, or that it suddenly has too many to count."""
    known, counts = _counted(baseline.with_rows, column), today["values"][column]
    if len(known) < baseline.needed:
        return None
    if counts is None:
        most = max(len(_counts(each, column)) for each in known)
        had_many = any(each.profile["values"].get(column, {}) is None for each in baseline.with_rows[-_RECENT_SLICES:])
        message = f"{column} has more than {MOST_VALUES} different values; it had at most {most}"
        return None if had_many or most > MOST_VALUES / 2 else Finding(Monitor.VALUES, column, message)
    # The values were counted in a sample. Multiplying a count by `scale` estimates the count in all of the checked
    # rows.
    scale = today["rows"] * (1 - today["nulls"][column] / today["sampled_rows"]) / sum(counts.values())
    gone = _vanished(counts, column, known, baseline, limit)
    new = _appeared(counts, column, known)
    parts = [
        f"no rows with {for_message(value)}, of which about {rows * scale:,.0f} were expected"
        for value, rows in gone.items()
    ]
    parts += [
        f"the new value {for_message(value)} in {percent(n / sum(counts.values()))} of rows" for value, n in new.items()
    ]
    if not parts:
        return None
    more = f", and {len(parts) - _MOST_NAMED} more such values" if len(parts) > _MOST_NAMED else ""
    details = {"vanished": [*map(for_details, gone)], "appeared": [*map(for_details, new)]}
    rows = max(sum(gone.values()), sum(new.values())) * scale
    return Finding(Monitor.VALUES, column, f"{column} has {', '.join(parts[:_MOST_NAMED])}{more}", details, rows=rows)


def _vanished(
    counts: Mapping[str, int], column: str, known: Sequence[Slice], baseline: Baseline, limit: float
) -> dict[str, float]:
    """The column's values that are missing today, although they used to be too common for that to be chance.

    Each is mapped to the number of sampled rows that it was expected to have, the largest first.
    """
    found, alike, total = {}, baseline.same_weekday(known), sum(counts.values())
    # A small value is often absent by chance on a quiet day, so such days do not show whether it comes every day.
    as_busy = [each for each in known if sum(_counts(each, column).values()) >= total / 2]
    daily = as_busy if len(as_busy) >= baseline.needed else known
    accepted = [each for each in known if each.age == baseline.new_level_age]
    for value in {value for each in alike[-_RECENT_SLICES:] for value in _counts(each, column)} - counts.keys():

        def presence(slices: Sequence[Slice], value: str = value) -> float:
            return sum(value in _counts(each, column) for each in slices) / len(slices)

        # A value is missed only if it was there on nearly every day, or on each of at least four of these weekdays.
        is_of_every_day = presence(daily) >= _NEARLY_ALWAYS
        regular = daily if is_of_every_day else alike
        if presence(alike) < (0.75 if is_of_every_day else 1) or presence(regular[-_RECENT_SLICES:]) < 0.5:
            continue
        if (not is_of_every_day and len(alike) < 4) or (accepted and not presence(accepted)):
            continue
        seen = [(_counts(each, column).get(value, 0), sum(_counts(each, column).values())) for each in regular]
        share = min(
            median(n / of for n, of in seen[-5:]), median(_share_in(each, column, value) for each in alike[-4:])
        )
        # `dispersion` is how much this value's count varies from one partition or run to the next, as a multiple of the
        # variance that pure chance would cause. The two largest jumps are left out as outliers.
        steps = [
            (new - old * of_new / of_old) ** 2 / (old + new + 1) for (old, of_old), (new, of_new) in pairwise(seen)
        ]
        dispersion = max(
            sum(sorted(steps)[: max(len(steps) - 2, 1)]) / max(len(steps) - 2, 1), _LEAST_VARIANCE_SHARE + 1 / len(seen)
        )
        dispersion = max(dispersion, 1) if _is_a_number(value) else dispersion
        # `rarity` is minus the logarithm of the probability that the value gets no rows by chance. Its count is
        # modelled as binomial if `dispersion` is below 1, and as negative binomial if it is above.
        rarity = share * total * (math.log(dispersion) / (dispersion - 1) if dispersion != 1 else 1)
        if rarity > -math.log(2 * NormalDist().cdf(-limit)):
            found[value] = share * total
    return dict(sorted(found.items(), key=lambda item: (-item[1], item[0])))


def _share_in(each: Slice, column: str, value: str) -> float:
    counts = _counts(each, column)
    return counts.get(value, 0) / sum(counts.values())


def _appeared(counts: Mapping[str, int], column: str, known: Sequence[Slice]) -> dict[str, int]:
    """The column's values that no earlier partition or run had, each with its number of sampled rows.

    If the column may well have unseen values, for example because it often gets new ones, a new value counts only if it
    has at least 5 rows, and three times as many as new values usually have.
    """
    slices_with: Counter[str] = Counter()
    debuts = []  # For each value that was first seen in the later half of the history, how many rows it had then.
    for place, each in enumerate(known):
        before = _counts(each, column)
        debuts += [count for value, count in before.items() if value not in slices_with and place >= len(known) / 2]
        slices_with.update(before.keys())
    has_many = len(slices_with) > (_MOST_CLOSED_NUMBERS if all(map(_is_a_number, slices_with)) else _MOST_CLOSED_VALUES)
    # Values that were seen in only one or two partitions or runs, and in few rows, suggest that the column has other
    # rare values which have not been seen yet.
    rare = [count for each in known for value, count in _counts(each, column).items() if slices_with[value] <= 2]
    is_young = len(known) < 2 * WEEK or sum(sum(_counts(each, column).values()) for each in known) < _FEWEST_ROWS_SEEN
    is_open = len(debuts) > 1 or has_many or any(count <= 3 for count in rare) or is_young
    fewest = max(5, 3 * median(debuts or [0])) if is_open else 1
    new = {value: count for value, count in counts.items() if value not in slices_with and count >= fewest}
    return dict(sorted(new.items(), key=lambda item: (-item[1], item[0])))


def _matters(observed: float, expected: float) -> bool:
    """Whether a value's share of the rows has moved enough to report: by 5 points, or by 1 point and a factor of 2."""
    small, large = sorted((observed, expected))
    return large - small >= 0.05 or (large - small >= 0.01 and large >= 2 * small)


def _shift(today: Profile, column: str, limit: float, baseline: Baseline) -> Finding | None:
    """Report the column's values whose share of the rows is unusual today."""
    counts = today["values"][column] or {}
    total, shifted = sum(counts.values()), {}
    for value, count in counts.items():

        def share_of(profile: Profile, value: str = value) -> Share | None:
            found = profile["values"].get(column)
            return (found.get(value, 0), sum(found.values())) if found else None

        expected = unusual_share(share_of, today, baseline, limit, _matters)
        if expected is not None and abs(count - expected * total) >= FEWEST_ROWS_MOVED:
            shifted[value] = count / total, expected
    if not shifted:
        return None
    worst = sorted(shifted.items(), key=lambda item: -abs(item[1][0] - item[1][1]))[:_MOST_NAMED]
    parts = [
        f"{for_message(value)} in {percent(now)} of rows (expected about {percent(usual)})"
        for value, (now, usual) in worst
    ]
    value, (now, usual) = worst[0]
    details = {"value": for_details(value), "observed": rounded(now), "expected": rounded(usual)}
    rows = abs(now - usual) / max(1 - usual, 0.01) * today["rows"]
    return Finding(Monitor.MIX, column, f"{column} is {', '.join(parts)}", details, rows=rows)
