"""Tests of when a lasting change in a metric becomes a trend rule's new baseline, and when it must not."""

import json
from datetime import timedelta
from itertools import cycle

import pytest

from airflow_dq_provider.store.changes import recent_changes
from tests.support.commands import dqctl
from tests.trends.series import MONDAY, Series, initials, limits, trend

HOUR = 1 / 24
WARNING = {"severity": "warning"}
KINDS = [
    *({"method": method} for method in ("average", "median", "previous", "zscore", "linear")),
    {"window": "7d"},
    {"method": "zscore", "window": "7d"},
    {"method": "seasonal", "season": "2d", "window": 3},
]


def accept(url, series, *options, status=0):
    rule_id = series.store.latest_reports()[0].results[0].rule_id
    return dqctl("accept", rule_id, "--reason", "A new shop opened", "--store", url, *options, status=status)


def days(series, first, counts):
    return initials(series.run(first + day, count) for day, count in enumerate(counts))


@pytest.mark.parametrize("kwargs", KINDS, ids=str)
def test_a_critical_rule_stays_red_until_the_data_recovers(sqlite_url, kwargs):
    series = Series(sqlite_url, **kwargs)
    series.runs([100] * 7)
    assert days(series, 7, [50] * 17 + [100, 100, 50]) == "f" * 17 + "ppf"


def test_a_critical_rule_stays_red_after_a_pause_longer_than_its_window(database_url):
    series = Series(database_url, window="3d")
    series.runs([100, 100, 50])
    assert days(series, 30, [50, 100]) == "fp"


@pytest.mark.parametrize("is_partitioned", [True, False])
@pytest.mark.parametrize("fields", [None, WARNING])
@pytest.mark.parametrize("window", [7, "7d"])
def test_reruns_of_a_bad_day_make_no_new_normal(sqlite_url, is_partitioned, fields, window):
    series = Series(sqlite_url, is_partitioned=is_partitioned, fields=fields, window=window)
    series.runs([100] * 7)
    assert initials(series.run(7 + hour * HOUR, 50) for hour in range(0, 24, 2)) == "f" * 12
    assert days(series, 8, [50, 100]) == "fp"


def test_reruns_make_no_new_normal_of_a_series_that_is_minutes_old(sqlite_url):
    results = Series(sqlite_url, fields=WARNING).runs([100] * 3 + [50] * 9 + [100], step=HOUR / 60)
    assert initials(results) == "spp" + "f" * 9 + "p"


def test_an_hourly_rule_of_lesser_severity_takes_a_new_normal_after_a_day(sqlite_url):
    results = Series(sqlite_url, fields=WARNING).runs([100] * 3 + [50] * 26, step=HOUR * 1.01)
    assert initials(results[3:]) == "f" * 21 + "p" * 5


def test_a_partition_is_one_point_and_it_is_the_one_that_ran_last(database_url):
    series = Series(database_url, is_partitioned=True, window=3, tolerance=1)
    series.runs([100, 110])
    for hour in range(12, 0, -1):
        own = series.run(2 + hour * HOUR, 119 + hour)
    assert limits(own) == limits(series.run(2 + 20 * HOUR, 120)) == (0, 210)
    series.run(2, 150)
    assert limits(series.run(3, 100)) == (0, 240)


def test_a_trial_reads_the_history_and_does_not_enter_it(database_url):
    series = Series(database_url, window=1)
    series.run(0, 100)
    assert [limits(series.run(day, 119, is_trial=True)) for day in (1, 2, 3)] == [(80, 120)] * 3


def test_a_new_normal_that_was_taken_before_stays(sqlite_url):
    lesser, critical = ([trend(fields={"rule_id": "r", **fields})] for fields in (WARNING, {}))
    series = Series(sqlite_url)
    for day, count in enumerate([100] * 7 + [200] * 5):
        series.run(day, count, lesser)
    assert initials(series.run(12 + day, count, critical)[0] for day, count in enumerate([200, 200, 100])) == "ppf"


@pytest.mark.parametrize(("kwargs", "failures"), [*zip(KINDS, cycle([9, 1])), ({}, 1)], ids=str)
def test_an_accepted_level_is_normal_at_once_and_the_old_one_is_not(sqlite_url, kwargs, failures):
    series = Series(sqlite_url, is_partitioned=True, **kwargs)
    series.runs([100] * 7 + [200] * failures)
    assert "Accepted 200 as the new normal" in accept(sqlite_url, series)
    assert initials(series.run(day, count) for day, count in ((7, 200), (6 + failures, 200), (6, 100))) == "ppp"
    assert days(series, 7 + failures, [100, *[200] * 8, 400]) == "f" + "p" * 8 + "f"


def test_an_acceptance_is_recorded_with_its_reason(database_url):
    series = Series(database_url)
    series.runs([100, 30])
    accept(database_url, series, "--by", "rota")
    (change,) = series.store.read(lambda connection: recent_changes(connection, 9))
    assert (change.event, change.changed_by) == ("accepted", "rota")
    assert change.differences == [("normal", 100, 30), ("reason", None, "A new shop opened")]
    assert limits(series.run(2, 30)) == (24, 36)


def test_accepting_keeps_the_shape_of_a_week(sqlite_url):
    series, week = Series(sqlite_url, method="seasonal"), [100] * 5 + [20] * 2
    series.runs([*week * 2, 200])
    accept(sqlite_url, series)
    assert days(series, 15, [200, 200, 200, 200, 40, 200, 200]) == "pppppfp"


def test_accepting_one_weekday_that_keeps_failing_leaves_the_others(sqlite_url):
    series = Series(sqlite_url, method="seasonal")
    series.runs([*[100] * 14, 200, *[100] * 6, 200])
    accept(sqlite_url, series)
    assert days(series, 22, [*[100] * 6, 200]) == "p" * 7


def test_a_series_around_zero_keeps_its_spread_when_it_is_accepted(sqlite_url):
    series = Series(sqlite_url, method="zscore")
    series.runs([-2, 2, -2, 2, 1, 50])
    accept(sqlite_url, series)
    assert days(series, 6, [52, 70]) == "pf"


def test_a_rule_that_passed_has_nothing_to_accept(sqlite_url):
    series = Series(sqlite_url, fields={"rule_id": "volume"})
    series.runs([100, 100])
    assert "nothing to accept" in accept(sqlite_url, series, status=2)


def test_accepting_needs_a_known_rule_and_a_reason(sqlite_url):
    Series(sqlite_url, fields={"rule_id": "volume"}).runs([100, 100])
    assert "did you mean 'volume'" in dqctl("accept", "volum", "--reason", "x", "--store", sqlite_url, status=2)
    assert "--reason is empty" in dqctl("accept", "volume", "--reason", " ", "--store", sqlite_url, status=2)


def test_a_rule_that_fails_on_several_sources_is_accepted_for_one(sqlite_url):
    series = Series(sqlite_url, fields={"rule_id": "volume"})
    series.runs([100, 100])
    for region in ("eu", "us"):
        series.run(2, 200, source_variables={"t": f"region={region}"})
    assert "t region=eu; t region=us. Choose one" in accept(sqlite_url, series, status=2)
    assert "(region=eu)" in accept(sqlite_url, series, "--var", "region=eu")


def test_pruning_keeps_what_a_red_rule_is_compared_with(sqlite_url):
    series = Series(sqlite_url, window=2)
    series.runs([100] * 3 + [50] * 12)
    dqctl("results", "prune", "--older-than", "1d", "--store", sqlite_url)
    assert limits(series.run(15, 50)) == (80, 120)


def test_pruning_brings_back_no_result_that_was_replaced(database_url):
    series = Series(database_url, is_partitioned=True)
    not_a_trend = [{"table_name": "t", "expectation_type": "expect_table_row_count_to_equal", "kwargs": {"value": 1}}]
    for run_id, day, count in (("older", -1, 1), ("failed", 13 * HOUR, 0), ("repaired", 11 * HOUR, 1)):
        series.run(day, count, not_a_trend, run_id=run_id)
    options = ["--older-than", MONDAY + timedelta(hours=12), "--store", database_url, "--format", "json"]
    assert json.loads(dqctl("results", "prune", *options))["runs"] == ["older"]


def test_a_window_that_can_never_hold_history_is_an_error_and_loses_no_value(sqlite_url):
    series = Series(sqlite_url, window="7d")
    results = series.runs([100, 100, 115], step=30)
    assert (initials(results), "too far apart" in results[-1].message) == ("sse", True)
    assert limits(series.trial(90, window=3)) == (84, 126)


def test_a_season_that_the_runs_never_meet_is_an_error(sqlite_url):
    assert initials(Series(sqlite_url, method="seasonal").runs([100] * 5, step=30)) == "sssse"


@pytest.mark.parametrize(("fields", "after_second_pause"), [(WARNING, "sssssp"), (None, "pppppp")])
def test_a_pause_is_no_error(sqlite_url, fields, after_second_pause):
    series = Series(sqlite_url, method="zscore", window="7d", fields=fields)
    series.runs([100] * 3)
    assert days(series, 30, [100] * 6) + days(series, 60, [100] * 6) == "sssssp" + after_second_pause


def test_a_rule_whose_every_run_starts_a_series_is_an_error(database_url):
    series = Series(database_url)
    rules = [trend(row_condition=f"batch = {day}", fields={"rule_id": "r"}) for day in range(6)]
    assert initials(series.run(day, 100, [rule])[0] for day, rule in enumerate(rules)) == "ssssse"
