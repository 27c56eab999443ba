from datetime import timedelta

import pytest
from sqlalchemy import Engine, event

from airflow_dq_provider.results.gate import Gate
from airflow_dq_provider.results.run import FailOn, Report, Run
from airflow_dq_provider.store import history
from tests.trends.series import MONDAY, Series, initials, limits, trend

MINUTE = 1 / 1440


def test_reruns_and_backfills_see_neither_themselves_nor_the_future(database_url):
    series = Series(database_url, window=2, tolerance=1)
    series.runs([100, 110, 120, 130])
    assert limits(series.run(2, 140)) == (0, 210)
    assert series.run(-1, 5).status == "skipped"
    for _ in range(3):
        series.run(3, 160)
    assert limits(series.run(4, 170, run_id="again")) == (0, 300)
    assert limits(series.run(5, 170, run_id="again")) == (0, 300)
    assert limits(series.trial(3, window="2d", tolerance=0)) == (125, 125)
    assert limits(series.trial(4, method="seasonal", season="2d", tolerance=0)) == (120, 120)


def test_a_trends_window_can_be_minutes_long(database_url):
    series = Series(database_url, window="3m", tolerance=1)
    assert limits(series.runs([10, 11, 12, 13, 14], step=MINUTE)[-1]) == (0, 24)


@pytest.mark.parametrize("method", ["average", "median", "previous"])
def test_a_failure_stays_out_of_the_baseline(sqlite_url, method):
    results = Series(sqlite_url, method=method).runs([100, 900, 900, 100])
    assert (initials(results), limits(results[-1])) == ("sffp", (80, 120))


@pytest.mark.parametrize("method", ["average", "median", "previous", "zscore", "linear"])
def test_a_lesser_rule_takes_failures_that_are_most_of_the_window_as_its_new_normal(sqlite_url, method):
    series = Series(sqlite_url, method=method, window=5, fields={"severity": "warning"})
    results = series.runs([100] * 5 + [200] * 4 + [900, 200, 200, 100])
    assert initials(results[5:]) == "fffpfppf"


def test_each_rule_of_a_series_goes_by_its_own_verdicts(sqlite_url):
    series, rules = Series(sqlite_url), [trend(tolerance=0.1), trend(tolerance=1)]
    for day, count in enumerate([100, 150, 100]):
        strict, loose = series.run(day, count, rules)
    assert (limits(strict), limits(loose)) == ((90, 110), (0, 250))


def test_judging_otherwise_keeps_the_history_and_measuring_otherwise_does_not(sqlite_url):
    series = Series(sqlite_url)
    series.run(0, 100)
    same = [trend(tolerance=0.5, method="median", window="9d"), trend(metric="Rows") | {"table_name": "T"}]
    other = [trend() | {"table_name": "u"}, trend(row_condition="x > 1"), trend(fields={"stage": "output"})]
    assert initials(series.run(1, 100, same + other)) == "ppsss"


def test_a_season_compares_like_days_whatever_their_hour(sqlite_url):
    series = Series(sqlite_url, method="seasonal", season="weekly", window=3)
    results = [series.run(day + day % 4 / 5, 20 if day % 7 == 5 else 100) for day in range(21) if day != 8]
    assert initials(results) == "s" * 13 + "psppppp"
    assert initials([series.trial(26.9, 20), series.trial(26, 100), series.trial(25, 20)]) == "pff"


def test_frequent_runs_compare_like_hours_and_no_others(sqlite_url):
    series = Series(sqlite_url, method="seasonal", season="1d", window=1)
    for day, hours in enumerate([(9, 10, 11), (5, 6, 7, 8)]):
        for hour in hours:
            result = series.run(day + hour / 24, 10 * hour)
    assert result.status == "skipped"
    assert limits(series.trial(1 + 9 / 24)) == (72, 108)


def test_days_follow_the_zones_clock_and_minutes_do_not(sqlite_url):
    series = Series(sqlite_url, "America/New_York", tolerance=1)
    # This is 07:00 UTC on 10 March, when New York's clocks went forward, in days since the start of the series.
    change = 69 + 7 / 24
    series.run(63 + 5 / 24, 100)
    series.run(change - 10 * MINUTE, 150)
    assert limits(series.trial(70 + 4 / 24, method="seasonal", window=1)) == (80, 120)
    assert limits(series.trial(change + 10 * MINUTE, window="30m")) == (120, 180)


def test_many_rules_take_two_queries_and_more_only_past_a_databases_limits(sqlite_url, monkeypatch):
    series, queries = Series(sqlite_url), []
    windows = [{"window": 1}, {"window": 2}, {"window": "2d"}, {"method": "seasonal", "season": "1d"}]
    rules = [trend(**windows[n % 4], tolerance=1) | {"table_name": f"t{n}"} for n in range(40)]
    series.run(0, 100, rules)
    series.run(1, 120, rules)

    def note(_, __, statement, *___):
        queries.extend(["read"] * ("FROM dq_results" in statement and "SELECT" in statement))

    event.listen(Engine, "before_cursor_execute", note)
    try:
        assert [result.expected_max for result in series.run(2, 100, rules)] == [240, 220, 220, 220] * 10
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    assert len(queries) == 2
    monkeypatch.setattr(history, "_MOST_KEYS", 7)
    monkeypatch.setattr(history, "_MOST_SPANS", 1)
    assert [result.expected_max for result in series.run(2, 100, rules)] == [240, 220, 220, 220] * 10


def test_a_rule_that_waits_for_history_is_not_held_back(sqlite_url):
    waiting = Series(sqlite_url).run(0, 100)
    failed = waiting.model_copy(update={"rule_id": "other", "rule_level": 2, "status": "failed", "success": False})
    gate = Gate([Report.judged(Run(reference_date=MONDAY + timedelta(days=1)), [waiting, failed])], FailOn.CRITICAL)
    assert gate.failed([waiting.rule_id, "other"]) == ["other"]
