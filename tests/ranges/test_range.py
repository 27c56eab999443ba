"""Tests of `dqctl run --from DATE --to DATE`, which makes one run for each date of a range."""

import json

import pytest

from airflow_dq_provider.common.errors import SupersededError
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.store import Store
from tests.listeners.runs import HEARD, plugin
from tests.ranges.daily import POSITIVE, day
from tests.support.checking import rule


@pytest.fixture
def bad_second_day(daily):
    for number, value in enumerate([1, -2, 3], 1):
        daily.load(number, value)
    return daily


def test_a_bad_day_fails_the_command_and_the_other_days_are_checked_and_published(bad_second_day):
    daily = bad_second_day
    daily.configure({"clean": "out/clean"})

    runs = daily.run_range(1, 3, "--run-id", "fill", status=1)

    assert [(run["run_id"], run["status"]) for run in runs] == [
        ("fill/2024-01-01", "passed"),
        ("fill/2024-01-02", "failed"),
        ("fill", "passed"),
    ]
    assert daily.latest() == {day(1): "passed", day(2): "failed", day(3): "passed"}
    assert daily.published() == [1, 3]
    assert len(json.loads(daily.dqctl("results", "--format", "json"))["runs"]) == 3
    assert daily.dqctl("report", "fill", "--format", "junit").count("<failure") == 1


def test_the_same_run_id_replaces_each_days_results(bad_second_day):
    bad_second_day.run_range(1, 3, "--run-id", "fill", status=1)
    bad_second_day.load(2, 2)
    bad_second_day.run_range(1, 3, "--run-id", "fill")
    assert [(run.attempt, run.status) for run in bad_second_day.store.recent_runs(9)] == [(2, "passed")] * 3


def test_the_text_shows_each_days_verdict_and_how_to_see_the_bad_rows(bad_second_day):
    options = "--spark", "sail", "--from", day(1), "--to", day(3), "--run-id", "fill"
    printed = bad_second_day.dqctl("run", *options, status=1)
    assert "Run fill/2024-01-01 passed" in printed
    assert printed.endswith("Runs of the range: 2 passed, 1 failed.\ndqctl rows fill/2024-01-02 positive\n")
    assert bad_second_day.failing_ids("fill/2024-01-02", "positive") == [2]


def test_a_day_that_crashes_gives_the_status_3_and_the_later_days_still_run(bad_second_day):
    daily = bad_second_day
    daily.configure({"clean": "out/clean"})
    (foreign := daily.clean / f"day={day(1)}/theirs.parquet").parent.mkdir(parents=True)
    foreign.write_text("another program's file")

    error = daily.run_range(1, 3, "--run-id", "fill", status=3)

    assert "1 of 3 runs crashed, the first fill/2024-01-01" in error
    assert [each.status for each in daily.store.read_report("fill").runs] == ["error", "failed", "passed"]


def test_each_day_is_in_the_history_of_the_next(daily):
    trend = rule("metric_to_follow_trend", metric="row_count", min_history=2, fields={"rule_id": "n"})
    daily.set_rules(POSITIVE, trend)
    for number, count in enumerate([4, 4, 4, 1], 1):
        daily.load(number, *range(count))
    daily.run_range(1, 4, status=1)
    assert daily.latest("n") == {day(1): "skipped", day(2): "skipped", day(3): "passed", day(4): "failed"}


def test_a_dry_range_stores_nothing(bad_second_day):
    assert len(bad_second_day.run_range(1, 3, "--dry-run", status=1)) == 3
    assert bad_second_day.store.recent_runs(9) == []


def test_every_run_of_a_trials_range_is_a_trial(bad_second_day):
    runs = bad_second_day.run_range(1, 3, "--table", f"t={bad_second_day.folder}/t", status=1)
    assert [run["is_trial"] for run in runs] == [True] * 3
    assert bad_second_day.latest() == {}


def test_a_range_alerts_once_and_only_a_listener_for_backfills_hears_each_day(daily):
    for number, value in enumerate([-1, -2, 3], 1):
        daily.load(number, value)
    events = ["failure", "recovery"]
    daily.configure(listeners=[plugin(events=events, to="once"), plugin(events=events, to="each", backfills=True)])

    daily.run_range(1, 3, status=1)

    assert [(*event.to, event.name) for event in HEARD] == [
        ("each", "failure"),
        ("each", "failure"),
        ("once", "failure"),
        ("each", "recovery"),
    ]
    assert HEARD[2].results[0].message.endswith(", in 2024-01-02 and 1 more")


def test_a_range_that_is_too_long_is_refused_before_any_run_is_opened(daily):
    assert "more than 1,000 runs" in daily.run("--from", "2000-01-01", "--to", "2024-01-01", status=2)
    assert daily.store.recent_runs(9) == []


def test_a_range_takes_no_reference_date(daily):
    assert "Leave out --reference-date" in daily.run_range(1, 2, "--reference-date", day(1), status=2)


@pytest.mark.parametrize("url", ["sqlite_url", "postgres_url"])
def test_a_new_attempt_of_the_lead_stops_the_old_drivers_earlier_runs(url, request):
    store = Store(request.getfixturevalue(url))
    store.begin_run(Run(run_id="lead"))
    under_way = store.begin_run(Run(run_id="lead/1", lead_run_id="lead", lead_attempt=1))

    store.begin_run(Run(run_id="lead"))

    with pytest.raises(SupersededError):
        store.finish_run(Report.judged(under_way, []))
    with pytest.raises(SupersededError):
        store.begin_run(Run(run_id="lead/2", lead_run_id="lead", lead_attempt=1))
    assert store.read_report("lead").earlier == ()


def test_times_that_are_read_as_text_fail_with_a_remedy_that_works(daily):
    (daily.folder / "t.json").write_text(f'{{"v": 1, "day": "{day(1)}T10:00:00Z"}}')
    daily.configure({"path": "t.json"})
    assert "a schema in which it is a timestamp" in daily.run_day(1, status=1)["results"][-1]["message"]
    daily.configure({"path": "t.json", "schema": "v INT, day TIMESTAMP"})
    assert daily.run_day(1)["stats"][0]["input_count"] == 1
