from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from airflow_dq_provider.common.errors import StoreError, SupersededError
from airflow_dq_provider.results.result import Result, TableStats
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.store import Store
from tests.support.databases import sql

TIME = datetime(2040, 1, 2, 3, 4, 5, 678901, timezone(timedelta(hours=-5)))


def report(run, *rule_ids, **columns):
    shared = {"run_id": run.run_id, "table_name": "t", "reference_date": TIME, "execution_date": TIME}
    passed = {"rule_level": 1, "expectation_type": "x", "severity": "critical", "status": "passed", "success": True}
    results = [Result(rule_id=rule_id, **shared, **passed, **columns) for rule_id in rule_ids]
    return Report.judged(run, results, [TableStats(input_count=2**40, **shared)])


@pytest.fixture
def store(database_url):
    return Store(database_url)


def test_a_report_comes_back_exactly_and_in_order(store):
    run = store.begin_run(Run(run_id="r" * 255, reference_date=TIME, dag_id="d", map_index=-1))
    written = report(
        run,
        *("z", "a", "A", "🛫" * 255 + ":empty"),
        element_count=2**62,
        unexpected_percent=100 / 3,
        observed_value={"sum": Decimal("12345678901234567890.123456789"), "text": "\0\ud800" + "x" * 70_000},
        kwargs={"min_value": 2**63},
        tags=["a", "b"],
    )
    store.finish_run(written)
    read = store.read_report(run.run_id)
    assert read == written
    assert read.results[0].reference_date.tzinfo is UTC
    assert store.read_report("R" * 255) is None


def test_values_that_a_database_refuses_do_not_lose_the_run(store, database_url):
    nan = float("nan")
    store.finish_run(report(store.begin_run(Run()), "a", observed_value=nan, metric_value=nan, message="a\0b"))
    assert sql(database_url, "SELECT observed_value, metric_value, message FROM dq_results") == [
        ('"NaN"', None, "a\ufffdb")
    ]


def test_only_the_current_attempt_ends_a_run_and_only_once(store, database_url):
    first = store.begin_run(Run(run_id="r"))
    store.finish_run(report(first, "old"))
    second = store.begin_run(Run(run_id="r"))
    assert store.read_report("r") == Report(second)

    store.record_crash(second, "the driver's cause")
    store.record_crash(second, "the operator's guess")
    crashed = store.read_report("r")
    assert (crashed.status, crashed.run.error, crashed.results) == ("error", "the driver's cause", [])
    assert sql(database_url, "SELECT rule_id FROM dq_results") == [("old",)]

    third = store.begin_run(Run(run_id="r"))
    assert (third.attempt, third.error) == (3, None)
    store.record_crash(second, "late")
    with pytest.raises(SupersededError):
        store.finish_run(report(second, "stray"))
    store.finish_run(report(third, "new"))
    with pytest.raises(SupersededError):
        store.finish_run(report(third, "again"))
    assert sql(database_url, "SELECT rule_id FROM dq_results") == [("new",)]


def test_a_failed_write_changes_nothing(store, database_url):
    store.finish_run(report(store.begin_run(Run(run_id="r")), "old"))
    with pytest.raises(StoreError):
        store.finish_run(report(store.begin_run(Run(run_id="r")), "twice", "twice"))
    assert store.read_report("r").status == "running"
    assert sql(database_url, "SELECT rule_id FROM dq_results") == [("old",)]


def test_recent_runs_are_newest_first(store):
    for run_id, microseconds in {"b": 1, "a": 2, "c": 0}.items():
        store.begin_run(Run(run_id=run_id, started_at=TIME + timedelta(microseconds=microseconds)))
    assert [run.run_id for run in store.recent_runs(2)] == ["a", "b"]


def test_racing_attempts_are_distinct_and_never_mix(store):
    assert store.recent_runs(1) == []

    def attempt(number):
        run = store.begin_run(Run(run_id=f"r{number % 2}"))
        try:
            store.finish_run(report(run, *"abc", element_count=run.attempt))
        except SupersededError:
            assert store.read_report(run.run_id).run.attempt > run.attempt
        seen = store.read_report(run.run_id)
        assert [r.element_count for r in seen.results] == ([seen.run.attempt] * 3 if seen.success else [])
        return run.attempt

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(attempt, range(24))) == sorted([*range(1, 13)] * 2)


def test_a_silent_run_ends_as_lost_and_its_attempt_can_still_finish(store, database_url):
    silent, beating, fresh = (store.begin_run(Run(run_id=name)) for name in ("silent", "beating", "fresh"))
    sql(database_url, "UPDATE dq_runs SET heartbeat_at = '2020-01-01 00:00:00.000000' WHERE run_id <> 'fresh'")
    store.beat(beating)
    store.beat(fresh, is_handed_over=True)
    store.begin_run(Run(run_id="next"))
    assert [run.run_id for run in store.recent_runs(4) if run.status != "running"] == ["silent"]
    assert "not been heard from" in store.read_report("silent").run.error
    store.finish_run(report(silent, "a"))
    store.beat(silent)
    assert [result.rule_id for result in store.read_report("silent").results] == ["a"]
