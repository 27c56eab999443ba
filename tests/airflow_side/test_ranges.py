"""Tests, on Sail, of an operator that checks a range of dates, or that finds late data in earlier partitions."""

from datetime import UTC, datetime, timedelta

import pytest

from airflow_dq_provider import DQRuleLevelOperator
from airflow_dq_provider.results.run import FailOn
from airflow_dq_provider.store.slices import gate_between
from tests.airflow_side.tasks import RUN_ID, Task, fails_for_good, fails_to_retry
from tests.lakehouse.lake import sharing
from tests.ranges.daily import POSITIVE, Daily, day


@pytest.fixture
def daily(sail, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DQ_DEFAULT", f"sqlite:///{tmp_path}/dq.db")
    monkeypatch.setenv("AIRFLOW_CONN_SAIL", '{"conn_type": "spark", "host": "sail"}')
    project = Daily(tmp_path)
    for number in (1, 2, 3):
        project.load(number, number)
    with sharing(sail):
        yield project


def task_of(daily, **arguments):
    return Task(config=daily.config, spark_conn_id="sail", **arguments)


def test_a_bad_day_fails_the_task_although_the_last_day_passed(daily):
    daily.load(2, -2)
    task = task_of(daily, from_date="{{ '2024-01-01' }}", to_date=day(3))
    with fails_for_good("2 passed, 1 failed. The task fails on: positive"):
        task.run()
    summary = task.xcom["return_value"]
    assert (summary["status"], summary["runs"], summary["failed_runs"]) == ("failed", 3, [f"{RUN_ID}/{day(2)}"])


def test_a_day_that_crashes_makes_the_task_retry(daily):
    daily.configure({"clean": "out/clean"})
    (foreign := daily.clean / f"day={day(1)}/theirs.parquet").parent.mkdir(parents=True)
    foreign.write_text("another program's file")
    with fails_to_retry("1 of 3 runs crashed"):
        task_of(daily, from_date=day(1), to_date=day(3)).run()


@pytest.mark.parametrize("dates", [{"from_date": "a"}, {"from_date": "a", "to_date": "b", "reference_date": "c"}])
def test_a_range_needs_both_ends_and_no_reference_date(dates):
    with pytest.raises(ValueError, match="from_date and to_date"):
        DQRuleLevelOperator(task_id="dq", **dates)


def test_bad_late_data_fails_the_task_and_its_retry(daily):
    daily.set_rules(POSITIVE, lookback="2d")
    task_of(daily, reference_date=day(2)).run()
    daily.load(1, -10, name="late")
    for _ in range(2):
        with fails_for_good(f"other partitions did not pass: {day(1)}.* The task fails on: positive"):
            task_of(daily, reference_date=day(3)).run()


def test_bad_late_data_closes_the_sensor_of_its_own_date_only(daily):
    daily.set_rules(POSITIVE, lookback="2d")
    daily.run_day(2)
    daily.load(1, -10, name="late"), daily.load("__HIVE_DEFAULT_PARTITION__", -9)
    daily.run_day(3, status=1)

    def failed_on(number):
        start = datetime(2024, 1, number, tzinfo=UTC)
        gate = daily.store.read(lambda db: gate_between(db, start, start + timedelta(1), ["t"], {}, FailOn.CRITICAL))
        return gate.failed(["positive"]) + gate.unchecked(["positive"])

    assert [*map(failed_on, (1, 2, 3))] == [["positive"], [], []]
