"""The monitor of each column's share of nulls, in all checked rows and in segments such as one country's rows."""

from functools import partial

from airflow_dq_provider.checks.monitoring.baselines import Baseline
from airflow_dq_provider.checks.monitoring.columns import for_message
from airflow_dq_provider.checks.monitoring.findings import Case, Finding, limit_among, percent, rounded
from airflow_dq_provider.checks.monitoring.forecasts import share_surprise
from airflow_dq_provider.checks.monitoring.shares import Share, unusual_share
from airflow_dq_provider.results.profiles import Profile
from airflow_dq_provider.rules.monitors import Monitor

_NEARLY_ALL = 0.9
# Nulls in one segment, such as the rows of one country, are reported only if at least this share of its rows is null.
_LEAST_NULL_SHARE = 0.4


def nulls(case: Case) -> list[Finding]:
    today = case.today
    limit = limit_among([len(today["nulls"])])
    in_segments = limit_among(len(today["nulls"]) * len(each) for each in today["segments"].values())

    def test(column: str, baseline: Baseline) -> Finding | None:
        return _in_a_segment(today, column, baseline, in_segments) or _in_the_slice(today, column, baseline, limit)

    return [each for column in today["nulls"] for each in case.judged(Monitor.NULLS, column, partial(test, column))]


def _matters(observed: float, expected: float) -> bool:
    """Whether a share of nulls has changed enough to report: by 10 points either way, or up to twice the usual."""
    return abs(observed - expected) >= 0.1 or observed >= max(2 * expected, expected + 0.0005)


def _in_the_slice(today: Profile, column: str, baseline: Baseline, limit: float) -> Finding | None:
    def share_of(profile: Profile) -> Share | None:
        return (profile["nulls"][column], profile["sampled_rows"]) if column in profile["nulls"] else None

    if (expected := unusual_share(share_of, today, baseline, limit, _matters)) is None:
        return None
    return _finding(column, today["nulls"][column] / today["sampled_rows"], expected, "rows", {})


def _in_a_segment(today: Profile, column: str, baseline: Baseline, limit: float) -> Finding | None:
    """Report a column that has become largely null in one segment, such as one country, but not in other rows.

    If the column's overall share of nulls varies much from day to day, that share alone would not show the loss.
    """
    lost = [
        (segment["rows"], by, value, segment["nulls"][column])
        for by, segments in today["segments"].items()
        for value, segment in segments.items()
        if segment["nulls"].get(column, 0) >= _LEAST_NULL_SHARE * segment["rows"]
        and segment["rows"] < today["sampled_rows"]
    ]
    for rows, by, value, count in sorted(lost, reverse=True):
        known = [found for each in baseline.with_rows if (found := each.profile["segments"].get(by, {}).get(value))]
        shares = sorted(each["nulls"].get(column, 0) / each["rows"] for each in known)
        if len(shares) < baseline.needed or _was_accepted(baseline, by, value, column):
            continue
        usual, high = shares[len(shares) // 2], shares[int(_NEARLY_ALL * (len(shares) - 1))]
        # If the column is null in nearly all of the segment's rows, today is compared with the 90th percentile of
        # earlier shares of nulls. A smaller loss is compared with the worst earlier share.
        high = high if count >= _NEARLY_ALL * rows else shares[-1]
        pooled = (sum(each["nulls"].get(column, 0) for each in known) + 0.5) / (sum(each["rows"] for each in known) + 1)
        elsewhere = (today["nulls"][column] - count) / (today["sampled_rows"] - rows)
        plausible = max(high, pooled, 3 * elsewhere)
        if plausible < count / rows / 2 and share_surprise(count, rows, plausible) > limit:
            return _finding(
                column, count / rows, usual, f"the rows where {by} is {for_message(value)}", {"segment": by}
            )
    return None


def _was_accepted(baseline: Baseline, by: str, value: str, column: str) -> bool:
    """Whether a user has already accepted that this column is often null in the rows where `by` is `value`.

    That is so if it was also often null there in the latest partition or run that was accepted with `dqctl accept`.
    """
    accepted = (each.profile["segments"] for each in baseline.with_rows if each.age == baseline.new_level_age)
    segments = (found for each in accepted if (found := each.get(by, {}).get(value)))
    return any(each["nulls"].get(column, 0) >= _LEAST_NULL_SHARE / 2 * each["rows"] for each in segments)


def _finding(column: str, observed: float, expected: float, where: str, details: dict[str, str]) -> Finding:
    message = f"{column} is null in {percent(observed)} of {where}; expected about {percent(expected)}"
    found = {**details, "observed": rounded(observed), "expected": rounded(expected)}
    is_large = observed > min(20 * expected, expected + 0.25)
    return Finding(Monitor.NULLS, column, message, found, stands_alone=bool(details) or is_large)
