import statistics

import pytest

from airflow_dq_provider import Rule
from airflow_dq_provider.checks.catalogue.trend_metrics import METRICS, metric_named
from airflow_dq_provider.checks.registry import problems_of
from tests.trends.series import Series, initials, limits, trend

COUNTS = [100, 130, 90, 120, 110]
SPREAD = statistics.stdev(COUNTS)


@pytest.fixture(scope="module")
def five_days(tmp_path_factory):
    series = Series(f"sqlite:///{tmp_path_factory.mktemp('trend')}/dq.db", tolerance=1)
    series.runs(COUNTS)
    return series


@pytest.mark.parametrize(
    ("kwargs", "expected"),
    [
        ({"method": "average"}, (88, 132)),
        ({"method": "Mean", "window": "2 runs", "tolerance": "10%"}, (103.5, 126.5)),
        ({"method": "median", "window": 4, "tolerance": 0}, (115, 115)),
        ({"method": "previous", "tolerance": 0.1}, (99, 121)),
        ({"method": "previous", "offset": 1, "tolerance": 0}, (120, 120)),
        ({"method": "previous", "offset": "2d", "tolerance": 0}, (90, 90)),
        ({"window": "2 days", "tolerance": 0}, (115, 115)),
        ({"window": "48H", "offset": "1d", "tolerance": 0}, (105, 105)),
        ({"window": 2, "offset": 3, "tolerance": 0}, (115, 115)),
        ({"window": "3d", "offset": 1, "tolerance": 0}, (105, 105)),
        ({"method": "z-score"}, (110 - 3 * SPREAD, 110 + 3 * SPREAD)),
        ({"method": "zscore", "tolerance": 2}, (110 - 2 * SPREAD, 110 + 2 * SPREAD)),
        ({"method": "zscore", "sigmas": 1, "tolerance": 0.5}, (55, 165)),
        ({"method": "linear", "tolerance": 0}, (113, 113)),
        ({"method": "seasonal", "season": "2d", "tolerance": 0}, (125, 125)),
        ({"method": "min", "tolerance": 0}, (90, 90)),
        ({"method": "max", "window": 3, "change_must_be": ">= -10% and <= 50%"}, (108, 180)),
        ({"side": "lower"}, (88, None)),
        ({"tolerance_above": 0.5}, (None, 165)),
        ({"tolerance": 0.1, "tolerance_below": 0}, (110, 121)),
        ({"absolute_tolerance": 5}, (105, 115)),
        ({"absolute_tolerance": 5, "tolerance": 0.1}, (99, 121)),
    ],
)
def test_each_method_and_tolerance_gives_its_expected_range(five_days, kwargs, expected):
    assert limits(five_days.trial(5, **kwargs)) == pytest.approx(expected)


def test_bounds_are_included_and_a_failure_says_why(five_days):
    results = [five_days.trial(5, count, tolerance=0.1) for count in (98, 99, 121, 122)]
    assert initials(results) == "fppf"
    assert (
        results[0].message == "observed 98; expected at least 99 and at most 121, from the average of 5 earlier values"
    )


def test_a_rule_for_one_side_passes_any_value_on_the_other(five_days):
    assert initials(five_days.trial(5, count, side="below") for count in (87, 10**6)) == "fp"


def test_a_line_is_followed_over_a_gap(five_days):
    assert limits(five_days.trial(15, method="linear", tolerance=0)) == (123, 123)


@pytest.mark.parametrize(
    ("baseline", "values", "expected"),
    [(-100, [-121, -120, -80, -79], "fppf"), (0, [-1, 0, 1e-9], "fpf"), (0.1, [0.08, 0.12, 0.1201], "ppf")],
)
def test_tolerance_around_any_baseline(sqlite_url, baseline, values, expected):
    series = Series(sqlite_url)
    series.run(0, baseline)
    assert initials(series.trial(1, value) for value in values) == expected


def test_the_order_of_adding_floats_raises_no_alarm(sqlite_url):
    assert initials(Series(sqlite_url, tolerance=0).runs([0.1 + 0.2 + 0.3, 0.3 + 0.2 + 0.1, 0.6001])) == "spf"


@pytest.mark.parametrize(
    ("day", "kwargs", "message"),
    [
        (0, {"method": "median"}, "median needs 1 earlier value, and has 0"),
        (4, {"method": "zscore"}, "zscore needs 5 earlier values, and has 4"),
        (2, {"method": "linear"}, "linear needs 3 earlier values, and has 2"),
        (5, {"min_history": 9}, "average needs 9 earlier values, and has 5"),
        (9, {"window": "3d", "fields": {"severity": "warning"}}, "average needs 1 earlier value within 3d, and has 0"),
        (7, {"method": "seasonal"}, "seasonal needs 2 earlier values, each a whole season of 1w back, and has 1"),
    ],
)
def test_a_rule_with_too_little_history_is_skipped_and_says_what_it_needs(five_days, day, kwargs, message):
    result = five_days.trial(day, 7, **kwargs)
    assert (result.status, result.success, result.metric_value) == ("skipped", None, 7)
    assert result.message == f"too little history: {message}"


@pytest.mark.parametrize(
    ("kwargs", "problem"),
    [
        ({"metric": "maen"}, "did you mean 'mean'?"),
        ({"metric": "mean"}, "column_name is required"),
        ({"metric": None}, "give either metric"),
        ({"expression": "sum(x)"}, "give either metric"),
        ({"method": "arima"}, "use one of: average"),
        ({"window": 0}, "window is too short"),
        ({"window": "0d"}, "window is too short"),
        ({"window": -1}, "whole number of runs"),
        ({"window": 1.5}, "whole number of runs"),
        ({"window": True}, "a number of runs, or a length of time"),
        ({"window": 2, "method": "linear"}, "to hold 3 earlier values"),
        ({"window": 3, "min_history": 4}, "to hold 4 earlier values"),
        ({"tolerance": 20}, "write 0.2 or 20%"),
        ({"tolerance": -0.1}, "fraction of 0 or more"),
        ({"tolerance": "NaN"}, "fraction of 0 or more"),
        ({"season": "1d"}, "only for the method seasonal"),
        ({"season": 7, "method": "seasonal"}, "season should be a length of time"),
        ({"side": "below", "tolerance_above": 1}, "that side has no tolerance"),
    ],
)
def test_a_mistake_is_named(kwargs, problem):
    (found,) = problems_of(Rule.from_row(trend(**kwargs)))
    assert problem in found


def test_a_window_beyond_the_calendar_is_that_rules_error(five_days):
    assert "shorten it" in five_days.trial(5, window="9999y").message


def test_a_window_of_too_many_seasons_is_that_rules_error(five_days):
    assert "over 400 seasons" in five_days.trial(5, window=500, method="seasonal").message


def test_metrics_by_the_names_that_people_use():
    spellings = {
        "row_count": ["rowCount", "Row count", "rowcount", "rows"],
        "null_share": ["null_rate", "missing_fraction", "share of nulls", "proportion_of_null_values"],
        "null_count": ["nullValues", "missing_count", "nulls"],
        "null_percent": ["missing_percent", "null_pct"],
        "non_null_share": ["completeness", "not_null_ratio"],
        "distinct_count": ["count_distinct", "unique_count", "unique_value_count", "nunique", "distinctValues"],
        "mean": ["AVG", "average", "avgNumber"],
        "stdev": ["stddev", "std"],
        "mean_length": ["avg_length"],
    }
    assert {name: set(map(metric_named, given)) for name, given in spellings.items()} == {n: {n} for n in spellings}


def test_each_metric_is_found_by_its_own_name():
    assert [*map(metric_named, METRICS)] == [*METRICS]


@pytest.mark.parametrize(
    ("last", "limit", "passing", "failing"),
    [
        (100, "> 0", 101, 100),
        (100, ">= -20 and < 50", 80, 150),
        (200, "< 5%", 209, 210),
        (100, "< -5 or > 5", 94, 100),
        (0, "< 50%", 0, 1),
    ],
)
def test_a_limit_on_the_change_keeps_its_ends(tmp_path, last, limit, passing, failing):
    series = Series(f"sqlite:///{tmp_path}/dq.db", method="previous", change_must_be=limit)
    series.runs([last])
    assert initials([series.trial(1, passing), series.trial(1, failing)]) == "pf"
