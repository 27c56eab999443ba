"""Tests of the Sail server that `--spark sail` starts: how it starts and ends, and that no other program can use it."""

import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
import pytest
from pyspark.sql.connect.session import SparkSession

from airflow_dq_provider import validate
from airflow_dq_provider.checks.sql.row_errors import USE_JAVA
from airflow_dq_provider.common.errors import SparkError
from airflow_dq_provider.engine.runtime import sail as starting
from airflow_dq_provider.engine.runtime import sail_server
from airflow_dq_provider.engine.runtime.spark_errors import blame
from tests.support.checking import PASSED, error, mismatches, rule
from tests.support.commands import dqctl
from tests.support.processes import PROGRAMS, is_alive, running, wait_for_line, wait_until

NOT_NULL = rule("column_values_to_not_be_null", "code", fields={"rule_id": "has_code"})
ENDLESS = rule(
    "unexpected_rows_expectation", unexpected_rows_query="SELECT 1 FROM t a, t b, t c WHERE a.id + b.id < -c.id"
)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SPARK_CONNECT_MODE_ENABLED", raising=False)
    pq.write_table(pa.table({"id": range(9000), "code": [None, *"ab" * 4499, "\u0661"]}), "t.parquet")
    settings = {"store": "sqlite:///store.db", "sources": {"t": "t.parquet"}, "allow_sql_queries": True}
    (tmp_path / "dq.yaml").write_text(json.dumps(settings))
    (tmp_path / "rules.json").write_text(json.dumps([NOT_NULL]))
    (tmp_path / "endless.json").write_text(json.dumps([ENDLESS]))
    return tmp_path


def servers_of(parent):
    return {each for each in parent.children() if is_alive(each) and sail_server.__file__ in each.cmdline()}


def new_session_and_server():
    others = servers_of(psutil.Process())
    session = starting.start_sail({})
    (server,) = servers_of(psutil.Process()) - others
    return session, server


@contextmanager
def listening_server():
    """Start the Sail server script, and give its process and port at the stage where it waits for its one client."""
    command = [sys.executable, "-P", sail_server.__file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, int(starting._next_step(server))
        finally:
            server.kill()


def test_a_private_server_listens_nowhere_and_serves_later_calls(project):
    others = servers_of(psutil.Process())

    report = validate([NOT_NULL], {"t": "t.parquet"}, spark="sail")

    (server,) = servers_of(psutil.Process()) - others
    assert [each.status for each in server.net_connections("inet")] == [psutil.CONN_ESTABLISHED]
    assert [row.id for row in report.rows["t"].warned.collect()] == [0]
    # The Sail session must not become the active one, or a later run would use Sail without having asked for it.
    assert SparkSession.getActiveSession() is None
    again = validate([NOT_NULL], {"t": "t.parquet"}, spark="sail")
    assert servers_of(psutil.Process()) - others == {server}
    again.rows["t"].passed.sparkSession.stop()
    assert not is_alive(server)


@pytest.mark.parametrize("has_own_session", [False, True])
def test_the_rows_of_a_report_keep_the_runs_time_zone(project, has_own_session):
    pq.write_table(pa.table({"at": ["2024-01-01 05:00", "2024-01-01 12:00"]}), "times.parquet")
    early = rule("column_values_to_be_between", "at", min_value="2024-01-01T00:00Z")
    spark = starting.start_sail({}) if has_own_session else "sail"
    report = validate([early], {"t": "times.parquet"}, spark=spark, settings={"time_zone": "Asia/Tokyo"})
    assert [row.at for row in report.rows["t"].warned.collect()] == ["2024-01-01 05:00"]
    report.rows["t"].warned.sparkSession.stop()


def test_a_private_server_ends_if_a_second_program_has_connected():
    with listening_server() as (server, port), socket.socket() as first, socket.socket() as second:
        for each in (first, second):
            each.connect(("127.0.0.1", port))
            assert each.recv(1)  # Receiving a byte proves that Sail has accepted this connection.
        with pytest.raises(ConnectionError, match="another program"):
            starting._next_step(server)


def test_a_private_server_runs_nothing_while_it_listens(tmp_path):
    with listening_server() as (server, port):
        early = SparkSession(f"sc://127.0.0.1:{port}")
        early.client.set_retry_policies([])
        early.client.disable_reattachable_execute()
        early.release_session_on_close = False
        with pytest.raises(Exception, match="UNAVAILABLE"):
            early.range(1).write.parquet(str(tmp_path / "written"))
        early.stop()
        assert server.wait(10) == 1
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_the_server_ends_with_a_stopped_run(project, stop):
    with running([PROGRAMS / "dqctl", "run", "--rules", "endless.json", "--spark", "sail"], project / "log") as command:
        (server,) = wait_until(lambda: servers_of(command), 60)
        wait_until(lambda: sum(server.cpu_times()[:2]) > 1, 60)
        command.send_signal(stop)
        wait_until(lambda: not is_alive(server) and not is_alive(command), 20)


def test_the_server_ends_at_the_time_limit(project):
    others = servers_of(psutil.Process())
    with pytest.raises(SparkError, match="timeout"):
        validate([ENDLESS], {"t": "t.parquet"}, spark="sail", settings={"allow_sql_queries": True, "timeout": "1s"})
    assert servers_of(psutil.Process()) == others


def test_a_server_that_dies_ends_the_run_at_once(project):
    session, server = new_session_and_server()
    server.kill()
    with pytest.raises(SparkError):
        validate([NOT_NULL], {"t": "t.parquet"}, spark=session)


# The client's channel is closed when its server ends. The two tests below close it themselves, because killing the
# server only rarely hits these moments.
def test_a_channel_closed_just_before_a_request_is_a_failure_of_spark(project):
    session = starting.start_sail({})
    session.client._channel.close()
    with session, pytest.raises(SparkError, match="Look at the cluster"):
        validate([NOT_NULL], {"t": "t.parquet"}, spark=session)


def test_a_channel_closed_during_a_scan_is_not_blamed_on_the_rule(project):
    session, server = new_session_and_server()
    with ThreadPoolExecutor(1) as pool, session:
        run = pool.submit(session.sql("SELECT sum(id % 7) FROM range(1000000000000)").collect)
        wait_until(lambda: sum(server.cpu_times()[:2]) > 1, 60)
        session.client._channel.close()
        with pytest.raises(SparkError, match="Look at the cluster"):
            blame(run.exception(60))


def test_the_commands_need_no_java(project, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(project))
    dqctl("rules", "import", "rules.json")

    assert "of Sail ran a job" in dqctl("doctor", "--spark", "sail")
    run_id = json.loads(dqctl("run", "--spark", "sail", "--format", "json", status=1))["run_id"]
    shown = json.loads(dqctl("rows", run_id, "has_code", "--spark", "sail", "--format", "json"))
    assert shown["rows"] == [{"id": 0, "code": None}]
    assert "expect_column_values_to_be_unique" in dqctl("suggest", "--table", "t", "--spark", "sail")
    assert "Streams do not run on Sail" in dqctl("stream", "--available-now", "--spark", "sail", status=2)


def test_a_missing_sail_names_the_extra_to_install(project, monkeypatch):
    def missing(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr(starting, "version", missing)
    assert "airflow-dq-provider[sail]" in dqctl("run", "--rules", "rules.json", "--spark", "sail", status=2)


@contextmanager
def own_server(folder, prelude):
    code = (
        f"import sys; {prelude}; from pysail.spark import SparkConnectServer; server = SparkConnectServer(); "
        "server.start(); print('port', server.listening_address[1], 'open', flush=True); import time; time.sleep(300)"
    )
    with running([sys.executable, "-c", code], folder / "sail.log"):
        wait_for_line(folder / "sail.log", " open")
        yield f"sc://127.0.0.1:{(folder / 'sail.log').read_text().partition('port ')[2].split()[0]}"


def test_a_server_that_the_user_runs_is_recognised(project):
    # Sail's own \d matches the Arabic digit in the data and Spark's does not, so this rule passes only if the server is
    # recognised as Sail and the pattern is translated.
    rules = [rule("column_values_to_not_match_regex", "code", regex=r"\d")]
    (project / "rules.json").write_text(json.dumps(rules))
    with own_server(project, "sys.modules['pyspark'] = None") as url:
        dqctl("run", "--rules", "rules.json", "--spark", url)


@pytest.mark.skipif(pyspark.__version__ < "4.3", reason="Sail knows this PySpark")
def test_doctor_explains_a_server_that_refuses_its_pyspark(project):
    with own_server(project, "pass") as url:
        done = subprocess.run([PROGRAMS / "dqctl", "doctor", "--spark", url], capture_output=True, text=True)
    assert "PySpark is 4.2 or older" in done.stdout


def test_the_stored_order_of_several_files_is_refused(sail, tmp_path):
    for name in "ab":
        pq.write_table(pa.table({"id": [1, 2], "place": [f"{name}1", f"{name}2"]}), tmp_path / f"{name}.parquet")
    cases = [
        (rule("column_values_to_be_increasing", "id"), error(USE_JAVA)),
        (rule("compound_columns_to_be_unique", column_list=["id"], keep_first=True), error(USE_JAVA)),
        (rule("column_values_to_be_increasing", "id", order_by="id"), PASSED),
        (rule("column_values_to_be_increasing", "id", "one"), PASSED),
    ]
    assert mismatches(sail, cases, {"t": tmp_path, "one": tmp_path / "a.parquet"}) == []
