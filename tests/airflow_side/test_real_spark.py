"""Tests of the operator with a real spark-submit, in local mode and against a standalone master and worker."""

import json
import os
import shutil
from pathlib import Path

import psutil
import pytest

from airflow_dq_provider import checked_table
from airflow_dq_provider.operators.assets import CHECKED_TABLES
from tests.airflow_side.tasks import RUN_ID, Task, fails_for_good, fails_to_retry
from tests.support import shop
from tests.support.databases import PASSWORD
from tests.support.installs import empty_environment, spark_home_of
from tests.support.processes import PROGRAMS, is_alive, run, wait_until
from tests.support.spark_servers import BUNDLED_SPARK, LOOPBACK, QUICK_START, standalone_cluster

pytestmark = pytest.mark.slow

QUICK = {"spark.driver.extraJavaOptions": QUICK_START}
HANGS_IN_THE_DRIVER = "import os, time\nopen({!r}, 'w').write(str(os.getpid()))\ntime.sleep(900)\n"


def test_a_local_run_needs_no_path_and_leaks_no_password(server_store, config, monkeypatch, task_log):
    java = Path(shutil.which("java")).parent
    monkeypatch.setenv("PATH", os.pathsep.join([str(java), "/usr/bin", "/bin"]))
    monkeypatch.setenv("SPARK_HOME", "/another/spark")
    monkeypatch.setenv("LAKE_PASSWORD", PASSWORD)
    config.write_text(shop.SETTINGS + "spark_options: {spark.hadoop.lake.password: '${LAKE_PASSWORD}'}")
    server_store.import_rules(shop.rule_book(shop.rule("note", column="note", severity="warning")))
    (events := config.with_name("events")).mkdir()
    logged = {"spark.eventLog.enabled": True, "spark.eventLog.compress": False, "spark.eventLog.dir": events}
    task = Task(config=config, conf=QUICK | logged, publish_assets=True)
    command_lines = set()

    def has_ended():
        for process in psutil.process_iter(["cmdline"], ad_value=[]):
            command_lines.add(" ".join(process.info["cmdline"] or ()))
        return running.done()

    with task.in_background() as running:
        wait_until(has_ended)
    assert running.result() == {
        "run_id": RUN_ID,
        "attempt": 1,
        "status": "passed",
        "reference_date": "2025-03-02T12:00:00+00:00",
        "counts": {"passed": 3, "failed": 1, "error": 0, "skipped": 0},
        "failed_rules": ["note"],
    }
    published = task.context["outlet_events"][CHECKED_TABLES].asset_alias_events
    assert [event.dest_asset_key.name for event in published] == [
        checked_table(t).name for t in ("orders", "customers")
    ]
    row, last, command = task_log().strip().splitlines()[-3:]
    assert f"dqctl rows {RUN_ID} note" in command
    assert ("FAILED (warning)" in row, "3 passed, 1 failed" in last) == (True, True)
    ours = "\n".join(line for line in command_lines if "dq_job.py" in line)
    event_log = "".join(file.read_text() for file in events.rglob("events_*"))
    assert "SparkSubmit" in ours
    assert "spark.hadoop.lake.password" in event_log
    everything = ours + event_log + task_log()
    assert PASSWORD not in everything
    assert PASSWORD.encode().hex() not in everything.lower()


def test_an_empty_table_is_red_and_holds_back_its_dependents(store, config):
    store.import_rules(shop.rule_book(shop.rule("return_id", 2, "returns")))
    task = Task(config=config, conf=QUICK, sequential=True)
    with fails_for_good("fails on: returns:empty"):
        task.run()
    statuses = {result.rule_id: result.status for result in store.read_report(RUN_ID).results}
    assert (statuses["order_id"], statuses["amount"]) == ("passed", "skipped")
    assert task.xcom["return_value"]["failed_rules"] == ["returns:empty"]


def test_settings_that_only_the_driver_finds_wrong_are_not_retried(store, config):
    config.write_text("check_modules: [broken]")
    config.with_name("broken.py").write_text("import absent_library")
    with fails_for_good("Cannot import 'broken'.*absent_library"):
        Task(config=config, conf=QUICK).run()


@pytest.mark.parametrize("victim", ["python", "jvm", "task"])
def test_a_killed_driver_is_red_after_an_earlier_green_and_leaves_nothing(store, config, victim):
    shop.record(store, {"order_id": "passed"}, run_id=RUN_ID)
    config.write_text("check_modules: [hangs]")
    pid_file = config.with_name("pid")
    config.with_name("hangs.py").write_text(HANGS_IN_THE_DRIVER.format(str(pid_file)))
    task = Task(config=config, conf=QUICK, fail_on="never")
    with task.in_background() as running:
        wait_until(lambda: running.done() or (pid_file.exists() and pid_file.read_text()))
        python = psutil.Process(int(pid_file.read_text()))
        jvm = python.parent()
        {"python": python.kill, "jvm": jvm.kill, "task": task.operator.on_kill}[victim]()
        with fails_to_retry("The Spark driver was killed by SIG"):
            running.result()
        wait_until(lambda: not is_alive(python) and not is_alive(jvm), seconds=30)
    assert store.read_report(RUN_ID).status == "error"


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    archive = tmp_path_factory.mktemp("pack") / "deps.tar.gz"
    run(PROGRAMS / "dqctl", "pack", archive)
    return archive


def test_the_pack_runs_the_command_line_in_an_empty_python(packed, tmp_path, postgres_url):
    shutil.unpack_archive(packed, tmp_path / "deps")
    assert not {"airflow", "pyspark", "py4j"} & {path.name for path in (tmp_path / "deps").iterdir()}
    python = empty_environment(tmp_path / "empty") / "bin/python"
    dqctl = (python, "-c", "from airflow_dq_provider.cli.app import main; main()")
    done = run(*dqctl, "store", "upgrade", "--store", postgres_url, cwd=tmp_path, env={"PYTHONPATH": "deps"})
    assert done.stdout == "Upgraded the store.\n"


@pytest.mark.parametrize("version", ["4", "3.5"])
def test_a_standalone_cluster_is_shipped_what_it_lacks(request, version, store, config, packed, tmp_path, monkeypatch):
    home = BUNDLED_SPARK if version == "4" else spark_home_of(request.getfixturevalue("spark_35_environment"))
    for name, value in {"SPARK_HOME": str(home), **LOOPBACK}.items():
        monkeypatch.setenv(name, value)
    conf = {
        **QUICK,
        "spark.pyspark.python": empty_environment(tmp_path / "empty") / "bin/python",
        "spark.executor.extraJavaOptions": QUICK_START,
        "spark.hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:{tmp_path}/metastore;create=true",
        "spark.sql.shuffle.partitions": 2,
    }
    create = f"CREATE TABLE sales USING csv OPTIONS (path '{tmp_path}/orders.csv', header true, inferSchema true)"
    options = [part for key, value in conf.items() for part in ("--conf", f"{key}={value}")]
    run(home / "bin/spark-sql", *options, "-e", create, cwd=tmp_path)
    config.write_text(shop.OWN_CHECKS)
    store.import_rules(shop.rule_book(shop.rule("odd", table="default.sales", expectation_type="expect_odd")))

    with standalone_cluster(home, tmp_path) as master:
        monkeypatch.setenv("AIRFLOW_CONN_CLUSTER", json.dumps({"conn_type": "spark", "host": master}))
        with fails_for_good("fails on: odd"):
            Task(spark_conn_id="cluster", config=config, rule_ids="odd", conf=conf, dependencies=str(packed)).run()
    (result,) = store.read_report(RUN_ID).results
    assert (result.element_count, result.unexpected_count) == (3, 1), result.message
    assert "Launching executor" in (tmp_path / "Master.log").read_text()


def test_the_host_sail_runs_in_the_task_with_no_java(store, config, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(config.parent))
    monkeypatch.setenv("AIRFLOW_CONN_HERE", json.dumps({"conn_type": "spark", "host": "sail"}))
    others = psutil.Process().children()

    assert Task(config=config, spark_conn_id="here").run()["counts"] == {
        "passed": 3,
        "failed": 0,
        "error": 0,
        "skipped": 0,
    }
    assert psutil.Process().children() == others
    with fails_for_good("no Java"):
        Task(config=config, spark_conn_id="here", driver_memory="2g").run()
