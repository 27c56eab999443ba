"""Tests of a stream that runs as a separate process, or as an Airflow task."""

import os
from functools import partial
from types import SimpleNamespace

import pytest

from airflow_dq_provider import DQStreamOperator
from tests.airflow_side.tasks import Task, fails_for_good
from tests.streams.shop import Shop, at, order
from tests.support.installs import spark_home_of
from tests.support.processes import PROGRAMS, run, running, wait_until
from tests.support.spark_servers import QUICK_START

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def killed(spark, tmp_path_factory):
    """Run a stream as a process, try to start a second copy of it, and kill it while it is judging windows."""
    shop = Shop(tmp_path_factory.mktemp("killed"))
    shop.configure(streaming={"trigger": "100ms"})
    log = shop.folder / "log"
    shop.arrive(order(1), order(16))
    # Leaving this block kills the stream with SIGKILL.
    with running([PROGRAMS / "dqctl", "stream"], log, cwd=shop.folder):
        wait_until(shop.counts, explain=log.read_text)
        second_copy = shop.stream(status=3)
        shop.arrive(*(order(10 * window + 6) for window in range(2, 13) for _ in range(window)))
        wait_until(lambda: len(shop.counts()) > 2, explain=log.read_text)
    return SimpleNamespace(shop=shop, second_copy=second_copy)


def test_a_second_stream_on_the_same_checkpoint_is_refused(killed):
    assert "Another stream is running" in killed.second_copy


def test_a_restart_after_kill_9_judges_each_window_once(killed):
    killed.shop.stream()
    assert killed.shop.counts() == {0: 1, 10: 1} | {10 * window: window for window in range(2, 12)}
    assert [len(report.results) for report in killed.shop.reports().values()] == [1] * 12


@pytest.fixture(scope="module")
def first_try(tmp_path_factory):
    """Run a stream's task once, on rows that close a good window and a bad one."""
    shop = Shop(tmp_path_factory.mktemp("first_try"))
    shop.configure(streaming={"checkpoint_dir": None}, store="sqlite:///dq.db")
    shop.arrive(order(1), order(11, None), order(26))
    conf = {"spark.driver.extraJavaOptions": QUICK_START}
    new_task = partial(Task, DQStreamOperator, config=shop.config, checkpoint_dir="own", conf=conf)
    task = new_task()
    with fails_for_good("1 of 2 windows failed"):
        task.run()
    return SimpleNamespace(shop=shop, summary=task.xcom["return_value"], new_task=new_task)


def test_a_task_with_a_failed_window_still_pushes_its_summary(first_try):
    assert first_try.summary == {
        "status": "failed",
        "windows": 2,
        "last_window": at(10).isoformat(),
        "failed_runs": [first_try.shop.reports()[10].run_id],
        "late_count": 0,
        "waiting_rows": {},
    }


def test_the_operators_checkpoint_dir_starts_at_the_settings_file(first_try):
    assert (first_try.shop.folder / "own/stream.json").exists()


@pytest.fixture
def later_task(first_try, monkeypatch):
    """Give the same task again. It reads nothing this time, as if no new rows had arrived."""
    monkeypatch.setattr(DQStreamOperator, "_take_pass", lambda *_: None)
    return first_try.new_task()


def test_a_retry_fails_on_a_window_that_an_earlier_try_closed(later_task):
    with fails_for_good("1 of 2 windows failed"):
        later_task.run()


def test_the_next_dag_run_does_not_fail_on_an_earlier_dag_runs_window(later_task):
    later_task.context["ti"].run_id = "ten minutes later"
    assert later_task.run()["windows"] == 0


def test_a_stream_runs_over_spark_connect(shop, connect_url):
    shop.arrive(order(1), order(11, None), order(26), "not JSON")
    run(PROGRAMS / "dqctl", "stream", "--available-now", "--spark", connect_url, cwd=shop.folder, status=1)
    assert shop.counts() == {0: 1, 10: 1}
    assert shop.results(0)["orders:malformed"].unexpected_count == 1


def test_on_spark_35_with_no_airflow(shop, spark_35_environment):
    shop.arrive(order(1), order(11, None), order(26), "not JSON")
    home = spark_home_of(spark_35_environment)
    env = {**os.environ, "SPARK_HOME": str(home), "PYSPARK_PYTHON": str(spark_35_environment / "bin/python")}
    script = home.with_name("airflow_dq_provider") / "spark_jobs/dq_job.py"
    submit = [home / "bin/spark-submit", "--driver-java-options", QUICK_START]
    run(*submit, script, "stream", "--available-now", cwd=shop.folder, env=env, status=1)
    assert shop.counts() == {0: 1, 10: 1}
    assert shop.results(0)["orders:malformed"].unexpected_count == 1
