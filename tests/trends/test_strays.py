"""Tests that a bad value which no run has judged neither fails good data nor hides a later incident."""

import pytest

from tests.trends.series import Series, initials, limits
from tests.trends.test_new_normal import accept, days

USUAL = [100, 103, 98, 101, 99, 102, 97]
WEEK = [100, 101, 99, 102, 98, 50, 51]


@pytest.mark.parametrize("bad", [0, 50, 1000])
@pytest.mark.parametrize("method", ["average", "previous", "zscore", "linear", "min", "max"])
def test_a_bad_value_in_the_warm_up_leaves_the_limits_near_the_usual_level(sqlite_url, method, bad):
    series = Series(sqlite_url, method=method, min_history=8)
    series.runs([*USUAL, bad])
    assert initials(series.trial(8, count) for count in (70, 100, 135)) == "fpf"


def test_the_message_counts_what_was_left_out(sqlite_url):
    series = Series(sqlite_url, min_history=8)
    series.runs([1000, *USUAL])
    assert series.trial(8, 5).message.endswith("the average of 7 earlier values, leaving out 1 that stood apart")


def test_a_bad_value_on_a_steep_line_is_left_out(sqlite_url):
    series = Series(sqlite_url, method="linear", min_history=8, tolerance=0.1)
    series.runs([100, 200, 300, 400, 500, 600, 700, 400])
    assert limits(series.trial(8)) == pytest.approx((810, 990))


@pytest.mark.parametrize("kwargs", [{"method": "zscore"}, {"method": "min", "side": "below"}, {"tolerance": 0.6}])
def test_quiet_weekends_that_the_rule_allows_for_stay_in_the_baseline(sqlite_url, kwargs):
    series = Series(sqlite_url, min_history=14, **kwargs)
    assert initials(series.runs(WEEK * 3)[14:]) == "p" * 7
    assert "leaving out" not in series.trial(21, -100).message


def test_a_bad_monday_in_the_first_two_weeks_does_not_fail_every_later_monday(sqlite_url):
    series = Series(sqlite_url, method="seasonal")
    assert initials(series.runs([50, 100, 100, 100, 70], step=7)) == "ssppf"


def test_a_level_that_is_accepted_against_two_values_that_disagree_passes(sqlite_url):
    series = Series(sqlite_url, method="seasonal", season="1d")
    assert initials(series.runs([50, 100, 300])) == "ssf"
    accept(sqlite_url, series)
    assert days(series, 2, [300, 300, 100]) == "ppf"


def test_a_spike_that_passes_a_rule_for_drops_does_not_fail_the_days_after_it(sqlite_url):
    assert initials(Series(sqlite_url, side="below").runs([*USUAL, 1000, 100, 100, 70])[7:]) == "pppf"


def test_a_counter_that_jumps_is_still_compared_with_its_last_value(sqlite_url):
    series = Series(sqlite_url, method="previous", side="below", tolerance=0)
    assert initials(series.runs([100, 101, 102, 103, 500, 300])) == "sppppf"


def test_a_fall_from_a_level_that_has_lasted_three_runs_fails_a_rule_for_drops(sqlite_url):
    assert initials(Series(sqlite_url, side="below").runs([*USUAL, 200, 203, 198, 100])[7:]) == "pppf"
