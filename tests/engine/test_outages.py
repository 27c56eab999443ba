"""Tests that tell an outage of a database, metastore or object store from a fault in the data or the rule.

A service that does not answer must give no verdict on the data, and one that answers with an error is no outage.
"""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.common.errors import OutageError
from airflow_dq_provider.engine.checking.rounds import advance
from airflow_dq_provider.engine.runtime.sail import start_sail
from tests.airflow_side.tasks import RUN_ID, Task, fails_to_retry
from tests.engine.test_databases import source
from tests.lakehouse.lake import Lake, sharing
from tests.support.checking import rule
from tests.support.databases import PASSWORD, free_port, sql
from tests.support.processes import PROGRAMS
from tests.support.warehouse import UNIQUE, Warehouse

# Reading this view makes PostgreSQL end the connection after it has sent the first rows, like an outage in mid-scan.
DIES_IN_A_SCAN = """CREATE VIEW dying AS SELECT n AS id FROM generate_series(1, 30000) n
    WHERE CASE WHEN n = 25000 THEN pg_terminate_backend(pg_backend_pid()) ELSE true END"""
LIKE_AN_OUTAGE = "503 Service Unavailable"
# Reading this view fails with an error that quotes a cell, and the cell's text looks like the message of an outage.
QUOTES_A_CELL = (
    f"CREATE TABLE replies AS SELECT '{LIKE_AN_OUTAGE}' AS reply",
    "CREATE VIEW miscast AS SELECT reply::int AS id FROM replies",
)


def unique_in(table, **fields):
    return rule("column_values_to_be_unique", "id", table, {"rule_id": table, **fields})


def statuses(report):
    return {result.rule_id: result.status for result in report.results}


@pytest.mark.slow
def test_a_database_that_is_down_or_goes_down_leaves_only_its_rules_unjudged(spark, postgres_url, write):
    sql(postgres_url, DIES_IN_A_SCAN, *QUOTES_A_CELL)
    sources = {
        "t": str(write("t.csv", "id\n1\n1\n")),
        "stopped": source(postgres_url) | {"options": {"url": f"jdbc:postgresql://127.0.0.1:{free_port()}/x"}},
        "dying": source(postgres_url, "dying"),
        "absent": source(postgres_url, "absent"),
        "miscast": source(postgres_url, "miscast"),
        "locked": source(postgres_url, "dying", password="wrong"),
    }
    sources["stopped"]["options"] |= {"dbtable": "t", "password": PASSWORD}
    lookup = rule("column_values_to_exist_in_table", "id", other_table="stopped", other_column="id")
    rules = [*map(unique_in, sources), lookup]

    with pytest.raises(OutageError, match="checking dying, stopped, t: the database does not answer") as raised:
        validate(rules, settings={"sources": sources}, spark=spark)

    report = raised.value.report
    expected = {"t": "failed", "absent": "error", "miscast": "error", "locked": "error"}
    assert (report.status, statuses(report)) == ("error", expected)
    assert PASSWORD not in str(report.to_dict())


def test_a_path_that_reads_like_an_outage_is_only_missing(sail, tmp_path):
    sources = {"t": str(tmp_path / "error=RetriableException/t.parquet")}
    assert statuses(validate([unique_in("t")], settings={"sources": sources}, spark=sail)) == {"t": "error"}


def test_a_check_that_trips_over_a_cell_which_reads_like_an_outage_has_an_error():
    def check():
        yield int(LIKE_AN_OUTAGE)

    assert "the check raised ValueError" in str(advance(check(), None))


@pytest.mark.slow
def test_a_metastore_that_is_down_exits_3_and_prints_the_other_results(tmp_path):
    project = Warehouse(tmp_path)
    project.deliver(1, 2)
    metastore = {"uris": f"thrift://127.0.0.1:{free_port()}", "connect.retries": 1, "client.connect.retry.delay": 0}
    project.configure(spark_options={f"spark.hadoop.hive.metastore.{key}": value for key, value in metastore.items()})
    project.set_rules(UNIQUE, unique_in("sales.orders"))

    command = [PROGRAMS / "dqctl", "run", "--format", "json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 3, done.stderr
    assert "Cannot finish checking sales.orders: the Hive metastore does not answer" in done.stderr
    assert [(each["rule_id"], each["status"]) for each in json.loads(done.stdout)["results"]] == [("unique", "passed")]
    assert project.published() is None


class Unavailable(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(503)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def unavailable_s3(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Unavailable) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {
            **dict.fromkeys(("AWS_ENDPOINT", "AWS_ENDPOINT_URL"), f"http://127.0.0.1:{server.server_port}"),
            **dict.fromkeys(("AWS_ALLOW_HTTP", "AWS_EC2_METADATA_DISABLED"), "true"),
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy"),
            "AWS_REGION": "us-east-1",
        }
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        sail = start_sail({})
        with sharing(sail):
            yield
        sail.stop()
        server.shutdown()


def test_airflow_retries_an_outage_which_neither_holds_back_nor_lifts_a_failure(unavailable_s3, tmp_path, monkeypatch):
    lake = Lake(tmp_path)
    lake.deliver(1, 2)
    lake.deliver(1, 1, name="remote.csv")
    lake.set_rules(UNIQUE, unique_in("remote"), unique_in("t", rule_level=2), depends_on={2: [1]})
    lake.configure(sources={"t": "t.csv", "remote": "remote.csv"})
    lake.run("--run-id", RUN_ID, "--reference-date", "2025-03-02T12:00Z", status=1)
    lake.configure(sources={"t": "t.csv", "remote": "s3://bucket/remote.parquet"})
    monkeypatch.setenv("AIRFLOW_CONN_DQ_DEFAULT", f"sqlite:///{tmp_path}/dq.db")
    monkeypatch.setenv("AIRFLOW_CONN_SAIL", json.dumps({"conn_type": "spark", "host": "sail"}))

    with fails_to_retry("Cannot finish checking remote: the storage does not answer"):
        Task(config=lake.config, spark_conn_id="sail").run()

    report = lake.store.read_report(RUN_ID)
    assert (report.run.attempt, report.status, statuses(report)) == (2, "error", {"unique": "passed"})
    stored = sql(f"sqlite:///{tmp_path}/dq.db", "SELECT rule_id, status FROM dq_results ORDER BY 1")
    assert stored == [("remote", "failed"), ("unique", "passed")]
