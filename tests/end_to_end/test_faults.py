"""Tests of infrastructure faults in a run, such as a stopped database, a full disk or a killed process.

Each fault must end in a clear error or a right result and leave nothing half written, and a rerun must pass.
"""

import json
import os
import resource
import shlex
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pyarrow as pa
import pytest
from pyarrow import parquet

from airflow_dq_provider.results.gate import Gate
from airflow_dq_provider.results.run import FailOn, Run
from airflow_dq_provider.store import Store
from tests.store.test_runs import report
from tests.support.checking import rule
from tests.support.commands import dqctl
from tests.support.databases import new_postgres, sql
from tests.support.processes import PROGRAMS, is_alive, wait_until

pytestmark = pytest.mark.slow

STORE = "sqlite:///dq.db"
PRESENT = rule("column_values_to_not_be_null", "x", fields={"rule_id": "present", "action": "drop"})
# This rule keeps Spark busy for as long as a test needs: its regex takes twice as long for each further `a` in a cell.
BACKTRACKS = rule("column_values_to_not_match_regex", "x", fields={"rule_id": "backtracks"}, regex=r"^(a+)+\1$")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    # These tests kill JVMs. A private cache folder keeps one of them from being killed while it saves the user's shared
    # archive of Java classes.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def lay_out(values, rules, source=None, **settings):
    parquet.write_table(pa.table({"x": values}), "t.parquet")
    Path("rules.json").write_text(json.dumps(rules))
    Path("dq.yaml").write_text(json.dumps({"sources": {"t": {"path": "t.parquet", **(source or {})}}, **settings}))
    return ["run", "--rules", "rules.json", "--run-id", "night"]


def stored(url=STORE):
    return sql(url, "SELECT status, (SELECT count(*) FROM dq_results) FROM dq_runs")


def test_postgres_stops_while_results_are_written(spark):
    def stop_when_writing(url, server):
        with server:
            wait_until(lambda: sql(url, "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), seconds=60)

    with new_postgres() as serving, ThreadPoolExecutor(1) as thread, ExitStack() as server:
        url = server.enter_context(serving(signal.SIGQUIT))
        run = lay_out(["a"], [PRESENT], store=url)
        dqctl("store", "upgrade")
        sql(
            url,
            "CREATE FUNCTION stall() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(100); END' LANGUAGE plpgsql",
            "CREATE TRIGGER stall BEFORE INSERT ON dq_stats EXECUTE FUNCTION stall()",
        )
        stopping = thread.submit(stop_when_writing, url, server.pop_all())
        refusal = dqctl(*run, status=3)
        stopping.result()
        assert "Cannot use the store" in refusal
        with serving(signal.SIGINT):
            assert stored(url) == [("running", 0)]
            sql(url, "DROP TRIGGER stall ON dq_stats")
            _, *recover = shlex.split(refusal.rpartition("kept with: ")[2])
            kept = Path(recover[-1]).read_bytes()
            assert "Run night passed: 1 passed" in dqctl(*recover)
            assert stored(url) == [("passed", 1)]
            assert not Path(recover[-1]).exists()
            dqctl(*run)
            Path(recover[-1]).write_bytes(kept)
            assert "no longer open" in dqctl(*recover, status=3)


def test_an_output_that_does_not_fit_leaves_the_earlier_one_whole(spark):
    source = {"clean": "out/clean"}
    dqctl(*lay_out(["old"], [PRESENT], source))
    run = lay_out([os.urandom(500).hex() for _ in range(4000)], [PRESENT], source)
    # Filling a real disk would need root, so a limit on the size of the JVM's files makes the write fail instead.
    jvm = spark.sparkContext._gateway.proc.pid
    limits = resource.prlimit(jvm, resource.RLIMIT_FSIZE)
    resource.prlimit(jvm, resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        assert "Check its format, space and rights" in dqctl(*run, status=3)
    finally:
        resource.prlimit(jvm, resource.RLIMIT_FSIZE, limits)
    unwritten = Store(STORE).named_report("night")
    assert (unwritten.status, [result.element_count for result in unwritten.results]) == ("error", [4000])
    assert Gate([unwritten], FailOn.CRITICAL).unchecked(["present"]) == ["present"]
    assert [path.name for path in Path("out").iterdir()] == ["clean"]
    assert parquet.read_table("out/clean")["x"].to_pylist() == ["old"]
    dqctl(*run)
    assert parquet.read_table("out/clean").num_rows == 4000


@pytest.mark.parametrize("damaged", [slice(4, 60), slice(-60, None)], ids=["page", "footer"])
def test_a_corrupt_parquet_file_is_an_error_and_publishes_nothing(spark, damaged):
    run = lay_out([str(number) for number in range(1000)], [PRESENT], {"clean": "clean"})
    whole = Path("t.parquet").read_bytes()
    broken = bytearray(whole)
    broken[damaged] = b"\xff" * len(broken[damaged])
    Path("t.parquet").write_bytes(broken)
    results = json.loads(dqctl(*run, "--format", "json", status=1))["results"]
    assert {result["status"] for result in results} == {"error"}
    assert "t.parquet cannot be read" in results[0]["message"]
    assert not Path("clean").exists()
    Path("t.parquet").write_bytes(whole)
    dqctl(*run)


def test_sixteen_runs_that_store_at_once_lose_no_result(database_url):
    def write(_):
        store = Store(database_url)
        store.finish_run(report(store.begin_run(Run()), *map(str, range(200))))

    with ThreadPoolExecutor(16) as threads:
        list(threads.map(write, range(16)))
    assert [count for (count,) in sql(database_url, "SELECT count(*) FROM dq_results GROUP BY run_id")] == [200] * 16
    assert sql(database_url, "SELECT DISTINCT status FROM dq_runs WHERE finished_at IS NULL") == []


@contextmanager
def started(*arguments):
    """Start `dqctl` in a process group of its own, as a terminal does, and kill the group if it outlives the block."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with psutil.Popen([PROGRAMS / "dqctl", *arguments], **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def busy_jvm(process, main_class):
    """Wait until a child JVM with this main class is busy with the slow regex, and return its process."""

    def probe():
        assert process.poll() is None, process.communicate()
        for child in process.children(recursive=True):
            with suppress(psutil.Error, OSError):
                tasks = (Path(f"/proc/{child.pid}/task/{thread.id}/comm").read_text() for thread in busy(child))
                if main_class in " ".join(child.cmdline()) and any(name.startswith("Executor task") for name in tasks):
                    return child
        return None

    def busy(child):
        return [thread for thread in child.threads() if thread.user_time > 1.5]

    return wait_until(probe)


def test_a_run_past_its_timeout_is_killed_and_names_its_rules(spark):
    run = lay_out(["a" * 80 + "!"], [PRESENT, BACKTRACKS], timeout="15s")
    with started(*run) as process:
        wait_until(process.children)
        jvms = process.children()
        said = process.communicate(timeout=90)[1]
    assert process.returncode == 3
    assert "Stopped at the timeout of 15 s, while checking backtracks, present." in said
    assert sql(STORE, "SELECT status, error FROM dq_runs") == [("error", said.rpartition("Error: ")[2].strip())]
    wait_until(lambda: not any(map(is_alive, jvms)), seconds=20)
    dqctl(*lay_out(["a!"], [PRESENT, BACKTRACKS], timeout=300))


def test_ctrl_c_ends_the_run_and_its_jvm_with_no_traceback_or_output(spark):
    run = lay_out(["a" * 80 + "!"], [BACKTRACKS], {"clean": "clean"})
    with started(*run) as process:
        jvm = busy_jvm(process, "SparkSubmit")
        os.killpg(process.pid, signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    assert (process.returncode, "Traceback" in said) == (130, False), said
    assert said.splitlines()[-1] == "Stopped."
    assert stored() == [("error", 0)]
    assert not Path("clean").exists()
    wait_until(lambda: not is_alive(jvm), seconds=20)
    dqctl(*lay_out(["a!"], [BACKTRACKS]))


def test_a_killed_executor_is_replaced():
    # This option makes the JVM print to its standard output, which must not end up in the JSON that `dqctl` prints.
    options = {"spark.executor.memory": "512m", "spark.driver.extraJavaOptions": "-XX:+PrintCommandLineFlags"}
    run = lay_out(["a" * 80 + "!"], [BACKTRACKS], spark_options=options)
    size = Path("t.parquet").stat().st_size
    with started(*run, "--spark", "local-cluster[1,1,512]", "--format", "json") as process:
        executor = busy_jvm(process, "CoarseGrainedExecutorBackend")
        # The cell that keeps the regex busy is replaced by a harmless one, so that Spark's retry of the killed task can
        # finish. The new cell is as long as the old one, because Spark has already noted the file's size.
        lay_out(["b" * 80 + "!"], [BACKTRACKS])
        assert Path("t.parquet").stat().st_size == size
        executor.kill()
        shown, said = process.communicate(timeout=150)
    assert process.returncode == 0, said
    assert [(each["element_count"], each["unexpected_count"]) for each in json.loads(shown)["results"]] == [(1, 0)]


def test_a_run_whose_process_was_killed_does_not_stay_running(spark):
    run = lay_out(["a"], [PRESENT])
    with started(*run) as process:
        assert "Reference date" in process.stderr.readline()
        assert "running" in dqctl("results")
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    assert "Run night error: Its process is gone" in dqctl("results")
    assert stored() == [("error", 0)]
    dqctl(*run)
