"""Tests of runs on a Spark Connect server that many runs share, that forbids Spark settings, or that goes down."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql.connect.client import retries
from pyspark.sql.connect.session import SparkSession

from airflow_dq_provider.cli import cloud_job
from airflow_dq_provider.common.errors import SparkError, UsageError
from airflow_dq_provider.engine.checking.table_run import TableRun
from airflow_dq_provider.engine.lake import append_results
from airflow_dq_provider.engine.reading.streams.streaming import require_shared
from airflow_dq_provider.engine.runtime.session import functions_for
from airflow_dq_provider.results.result import Status
from airflow_dq_provider.results.rule_results import result_of
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.store.samples import read_sample_files
from tests.support.checking import rule
from tests.support.connect_proxy import proxy_of
from tests.support.warehouse import POSITIVE, UNIQUE, Warehouse

pytestmark = pytest.mark.slow

ODD_TEXT = "é😀 '\"\\\n${env:HOME}"


def all_but_the_zone(key):
    """Return True for a Spark setting to forbid: any but the time zone and those that PySpark's client needs."""
    return not re.match(r"spark\.(connect|python|sql\.(session|execution|pyspark|timestampType))", key)


def test_parallel_appends_to_a_new_table_keep_each_row_once(connect_url):
    table, runs = f"results_{uuid4().hex}", [Run(run_id=f"run {number}'") for number in range(5)]
    rules = [Rule(**UNIQUE | {"rule_id": name, "tags": ["a", "b"]}) for name in "xyz"]
    found = {"message": ODD_TEXT, "element_count": 2**53 + 1, "metric_value": 0.1 + 0.2}
    sessions = [SparkSession(connect_url) for _ in runs]

    def append(session, run):
        append_results(session, table, Report(run, [result_of(run, each, Status.PASSED, **found) for each in rules]))

    with functions_for(sessions[0]), ThreadPoolExecutor(len(runs)) as pool:
        [*pool.map(append, sessions, runs)]
        sessions[0].catalog.refreshTable(table)
        rows = sessions[0].table(table).toArrow().to_pylist()
    for session in sessions:
        session.stop()

    assert sorted((row["run_id"], row["execution_date"], row["rule_id"]) for row in rows) == [
        (run.run_id, run.started_at, name) for run in runs for name in "xyz"
    ]
    assert all(row.items() >= (found | {"tags": ["a", "b"], "column_name": "id"}).items() for row in rows)


def test_a_service_that_forbids_settings_gives_the_same_answers_or_says_why_not(connect_url, tmp_path):
    project = Warehouse(tmp_path)
    project.deliver(1, (2, -2))
    (tmp_path / "short.csv").write_text("id,v\n1,1\n2\n")
    (tmp_path / "western.csv").write_bytes("id\n€\n".encode("cp1252"))
    amounts = pa.array([Decimal("-7.77"), Decimal("1.00"), Decimal("9.00")], pa.decimal128(9, 2))
    pq.write_table(pa.table({"id": amounts}), file := tmp_path / "cut.parquet")
    least, wrong = (cents.to_bytes(4, signed=True) for cents in (-777, 100))
    footer = len(content := file.read_bytes()) - 8 - int.from_bytes(content[-8:-4], "little")
    file.write_bytes(content[:footer] + content[footer:].replace(least, wrong))
    sources = {
        "t": {"path": "t.csv", "clean": "out/clean"},
        "short": {"path": "short.csv", "schema": "id INT, v INT"},
        "western": {"path": "western.csv", "options": {"encoding": "windows-1252"}},
        "cut": {"path": "cut.parquet", "filter": "id < 0"},
        "variable": {"path": "t.csv", "filter": "'$${system:user.name}' != ''"},
    }
    project.set_rules(
        POSITIVE,
        *(rule("column_values_to_not_be_null", "id", name, {"rule_id": name}) for name in sources if name != "t"),
    )
    samples, table = {"enabled": True, "path": "samples"}, f"results_{uuid4().hex}"
    tuning = {"spark.sql.adaptive.enabled": "false"}
    settings = {"sources": sources, "fail_on": "never", "samples": samples, "lake": {"results_table": table}}

    with proxy_of(connect_url, all_but_the_zone) as proxy:
        project.configure(**settings, spark_options=tuning)
        run = project.run("--spark", proxy.url)
        project.configure(case_sensitive=True)
        assert "forbids setting spark.sql.caseSensitive" in project.run("--spark", proxy.url, status=2)
        project.configure(spark_options={"spark.sql.ansi.enabled": "false"})
        assert "ansi.enabled, on which the results may depend" in project.run("--spark", proxy.url, status=2)

    results = {each["rule_id"]: each for each in run["results"]}
    assert {*tuning, "spark.sql.csv.parser.columnPruning.enabled"} <= proxy.refused
    assert (results["short:malformed"]["unexpected_count"], results["cut"]["element_count"]) == (1, 1)
    assert "spark.sql.variable.substitute" in results["variable"]["message"]
    assert "needs spark.sql.legacy.javaCharsets" in results["western"]["message"]
    assert project.published() == [1]
    found = read_sample_files(str(tmp_path / "samples"), run["run_id"])
    assert [each.row_data for each in found if each.rule_id == "positive"] == [{"v": -2}]


def test_a_run_over_connect_leaves_the_process_free_to_use_classic_spark(connect_url, spark, tmp_path):
    project = Warehouse(tmp_path)
    project.deliver(1, 2)
    project.set_rules(POSITIVE)
    assert [project.run(*where)["status"] for where in (["--spark", connect_url], [])] == ["passed", "passed"]


def test_a_cloud_jobs_running_spark_may_forbid_only_options_that_change_no_answer(connect_url):
    with proxy_of(connect_url, all_but_the_zone) as proxy:
        session = SparkSession(proxy.url)
        cloud_job._set_options(session, {"spark.executor.memory": "4g", "spark.sql.session.timeZone": "Asia/Tokyo"})
        assert session.conf.get("spark.sql.session.timeZone") == "Asia/Tokyo"
        with pytest.raises(UsageError, match=r"spark\.sql\.ansi\.enabled"):
            cloud_job._set_options(session, {"spark.sql.ansi.enabled": "false"})
        with pytest.raises(UsageError, match="datetimeRebaseModeInRead"):
            cloud_job._set_options(session, {"spark.sql.parquet.datetimeRebaseModeInRead": "LEGACY"})
        session.stop()


def test_a_server_that_is_down_is_not_taken_for_one_that_cannot_see_a_streams_checkpoint(connect_url, tmp_path):
    with proxy_of(connect_url) as proxy:
        session = SparkSession(proxy.url)
        session.client.set_retry_policies([retries.DefaultPolicy(max_retries=1)])
    with pytest.raises(SparkError, match="Spark failed"):
        require_shared(session, tmp_path / "probe")
    session.stop()


def test_the_results_so_far_outlive_the_server(connect_url, tmp_path, monkeypatch):
    project = Warehouse(tmp_path)
    project.deliver(1, 2)
    project.set_rules(UNIQUE, POSITIVE | {"rule_level": 2}, depends_on={2: [1]})

    def stopping_before_level_2(table_run, rules, check=TableRun.check):
        if rules[0].rule.rule_level == 2:
            proxy.stop()
        return check(table_run, rules)

    monkeypatch.setattr(TableRun, "check", stopping_before_level_2)
    monkeypatch.setattr(retries, "DefaultPolicy", lambda policy=retries.DefaultPolicy, **_: policy(max_retries=1))
    with proxy_of(connect_url) as proxy:
        assert "Spark failed" in project.run("--spark", proxy.url, "--run-id", "r", status=3)

    stored = json.loads(project.dqctl("results", "r", "--format", "json"))
    assert (stored["status"], [each["rule_id"] for each in stored["results"]]) == ("error", ["unique"])
    assert project.published() is None
