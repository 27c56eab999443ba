"""Tests that a failed critical trend rule keeps failing until the data recovers or someone accepts the new level."""

import pytest

from tests.support.commands import dqctl
from tests.trends.series import Series, initials, limits
from tests.trends.test_new_normal import HOUR, WARNING, accept, days

# These row counts average 1086, against which a count of 820 fails. If the baseline moved on and lost the three high
# values, 820 would wrongly pass.
SETTLING = [1200] * 3 + [1000] * 4
FALLING = [1000 - 10 * day for day in range(14)]
GROWING = [1000 + 20 * day for day in range(14)]


@pytest.mark.parametrize("kwargs", [{}, {"window": "7d"}, {"offset": 2}, {"offset": "3d", "window": "7d"}], ids=str)
def test_values_that_leave_the_window_do_not_move_the_baseline(sqlite_url, kwargs):
    series = Series(sqlite_url, **kwargs)
    series.runs(SETTLING)
    results = [series.run(day, 820) for day in range(7, 19)]
    assert (initials(results), len(set(map(limits, results)))) == ("f" * 12, 1)
    assert days(series, 19, [1000]) == "p"


def test_a_later_rerun_of_the_failed_partition_keeps_its_baseline(sqlite_url):
    series = Series(sqlite_url, is_partitioned=True, window="2d")
    series.runs([1200, 1000])
    assert initials(series.run(2 + hour * HOUR, count) for hour, count in enumerate([820, 820, 820, 1000])) == "fffp"


@pytest.mark.parametrize(("good", "bad"), [(FALLING, 500), (GROWING, 2000)])
def test_a_line_that_reaches_the_bad_level_does_not_pass_it(sqlite_url, good, bad):
    series = Series(sqlite_url, method="linear")
    series.runs(good)
    assert days(series, 14, [bad + day % 3 * 15 for day in range(38)]) == "f" * 38
    accept(sqlite_url, series)
    assert days(series, 52, [bad] * 3) == "ppp"


@pytest.mark.parametrize(
    ("good", "bad", "recovered"), [(GROWING, 500, 1680), (GROWING, 3000, 1680), (FALLING, 300, 660)]
)
def test_a_series_recovers_to_where_its_line_has_got(sqlite_url, good, bad, recovered):
    series = Series(sqlite_url, method="linear")
    series.runs(good)
    assert days(series, 14, [bad] * 20 + [recovered] * 2) == "f" * 20 + "pp"


def test_a_drop_after_a_pause_longer_than_the_window_fails(database_url):
    series = Series(database_url, window="7d")
    series.runs([1000] * 10)
    assert days(series, 18, [100] * 9 + [1000] * 2) == "f" * 9 + "pp"


def test_a_drop_on_a_monday_fails_when_there_are_no_runs_at_weekends(sqlite_url):
    series = Series(sqlite_url, window="1d")
    weeks = [days(series, 7 * week, [count] * 5) for week, count in enumerate([1000, 1000, 100, 100, 1000])]
    assert weeks == ["spppp", "ppppp", "fffff", "fffff", "ppppp"]


def test_each_point_of_a_season_keeps_its_own_baseline_even_through_pruning(sqlite_url):
    series = Series(sqlite_url, method="seasonal", season="2d", window=3)
    series.runs([1200, 50, 1200, 50, 1000, 50])
    assert days(series, 6, [900, 50] * 24) == "fp" * 24
    dqctl("results", "prune", "--older-than", "1d", "--store", sqlite_url)
    assert limits(series.trial(54, 900)) == (960, 1440)


def test_a_failing_rule_does_not_skip_a_weekday_that_has_only_one_value(sqlite_url):
    series = Series(sqlite_url, method="seasonal")
    for day in (0, 1, 7):
        series.run(day, 1000)
    assert days(series, 14, [100] * 2) + days(series, 21, [1000] * 2) == "ffpp"


def test_an_edit_applies_to_a_failing_rule(sqlite_url):
    series = Series(sqlite_url)
    series.runs(SETTLING + [820] * 9)
    edits = [{"tolerance": 0.3}, {"window": 4}, {"tolerance": 0.21}, {"min_history": 30}]
    assert initials(series.trial(16, 820, **edit) for edit in edits) == "ppff"


@pytest.mark.parametrize("fields", [None, WARNING])
def test_an_acceptance_moves_the_kept_baseline_to_the_accepted_value(sqlite_url, fields):
    series = Series(sqlite_url, fields=fields)
    series.runs(SETTLING + [500] * 3)
    accept(sqlite_url, series)
    assert limits(series.run(10, 500)) == pytest.approx((400, 600))
