"""Tests of a stream that runs as a separate process, or as an Airflow task."""

import os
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


def test_the_operator_fails_on_a_window_that_an_earlier_try_closed(shop, monkeypatch):
    shop.configure(streaming={"checkpoint_dir": None}, store="sqlite:///dq.db")
    shop.arrive(order(1), order(11, None), order(26))
    task = Task(
        DQStreamOperator, config=shop.config, checkpoint_dir="own", conf={"spark.driver.extraJavaOptions": QUICK_START}
    )
    with fails_for_good("1 of 2 windows failed"):
        task.run()
    assert task.xcom["return_value"] == {
        "status": "failed",
        "windows": 2,
        "last_window": at(10).isoformat(),
        "failed_runs": [shop.reports()[10].run_id],
        "late_count": 0,
        "waiting_rows": {},
    }
    assert (shop.folder / "own/stream.json").exists()

    # The retry reads nothing, as if no rows had arrived. It must still fail on the first try's bad window.
    monkeypatch.setattr(DQStreamOperator, "_take_pass", lambda *_: None)
    with fails_for_good("1 of 2 windows failed"):
        task.run()
    task.context["ti"].run_id = "ten minutes later"
    assert task.run()["windows"] == 0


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
