"""Tests that every check, output and sample is the same on Spark 4, over Spark Connect, on Sail and on Spark 3.5."""

import json
import os
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from sqlalchemy import make_url

from airflow_dq_provider import validate
from airflow_dq_provider.common import exact_json
from tests.support.checking import built_in_checks, rule
from tests.support.databases import sql
from tests.support.installs import spark_home_of
from tests.support.processes import PROGRAMS, ROOT, run

pytestmark = pytest.mark.slow

LISTED = yaml.safe_load((ROOT / "tests/data/every_check.yaml").read_text())
RULES = [
    *(rule(name, column, **kwargs) for name, column, kwargs in LISTED),
    rule("column_values_to_be_in_set", "id", value_set=[*range(2, 5000)], fields={"action": "drop"}),
    rule("column_values_to_be_unique", "qty", row_condition="id > 0", fields={"action": "drop"}),
    rule("column_value_z_scores_to_be_less_than", "id", threshold=0.5, double_sided=False, group_by=["day"]),
    rule("column_median_to_be_between", "price", max_value=1, group_by=["qty", "at"]),
    rule("column_values_to_be_unique", "qty", group_by=["day"]),
    rule("table_row_count_to_equal", value=2, fields={"stage": "output"}),
    rule("rows_to_satisfy", expression="raise_error(code) IS NULL", fields={"rule_id": "breaks"}),
    rule("rows_to_satisfy", expression="id IN (VALUES 1)", fields={"rule_id": "subquery"}),
    rule("column_to_exist", "id", "absent", fields={"rule_id": "absent"}),
]
# All rules are made warnings, because after a critical failure the run would write no clean output to compare.
RULES = [each | {"severity": "warning"} for each in RULES]
TABLE = {
    "id": [1, 2, 3, 4],
    "qty": [1, 1, 2**63 - 1, 3],
    "price": [1.0, 2.5, float("nan"), 0.5],
    "code": ["1", "30 Feb 2024", "l'a%", None],
    "day": [date(2024, 1, 1), date(2024, 1, 2), None, None],
    "at": [datetime(2024, 1, day, 20, tzinfo=UTC) for day in (1, 1, 3, 2)],
    "items": [[1], [1, 2], [], None],
}
RUN = ["--rules", "rules.json", "--reference-date", "2024-01-04", "--format", "json"]


def lay_out(folder):
    pq.write_table(pa.table(TABLE), folder / "t.parquet")
    (folder / "other.csv").write_text("id;code\n1;1\n2;x\n9;y\n")
    (folder / "rules.json").write_text(json.dumps(RULES))
    outputs = {"clean": str(folder / "clean"), "quarantine": str(folder / "bad")}
    settings = {
        "sources": {"t": {"path": str(folder / "t.parquet"), **outputs}, "other": str(folder / "other.csv")},
        "time_zone": "Asia/Tokyo",
        "allow_sql_queries": True,
        "fail_on": "never",
        "samples": {"enabled": True},
    }
    (folder / "dq.yaml").write_text(json.dumps(settings))
    return settings


def outcome(folder, report):
    kept = ("rule_id", "status", "element_count", "unexpected_count", "missing_count", "observed_value")
    return {
        "results": [[result[key] for key in kept] for result in report["results"]],
        "stats": [(stats["error_count"], stats["output_count"]) for stats in report["stats"]],
        "clean": sorted(pq.read_table(folder / "clean")["id"].to_pylist()),
        "bad": sorted(
            zip(*pq.read_table(folder / "bad", columns=["id", "dq_rule_ids"]).to_pydict().values(), strict=True)
        ),
    }


def assert_same(found, expected):
    assert [pair for pair in zip(found["results"], expected["results"], strict=True) if pair[0] != pair[1]] == []
    assert found == expected


@pytest.fixture(scope="module")
def expected(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("in_process")
    report = validate(RULES, spark=spark, settings=lay_out(folder), reference_date="2024-01-04")
    assert [result.rule_id for result in report.results if result.status == "error"] == ["breaks", "subquery", "absent"]
    return outcome(folder, json.loads(exact_json.dumps(report.to_dict())))


def test_no_check_is_left_out():
    assert {each["expectation_type"] for each in RULES} == built_in_checks()


def test_spark_connect_gives_the_results_of_local_spark(expected, connect_url, tmp_path):
    lay_out(tmp_path)
    done = run(PROGRAMS / "dqctl", "run", *RUN, "--spark", connect_url, cwd=tmp_path)
    assert_same(outcome(tmp_path, json.loads(done.stdout)), expected)
    assert "30 Feb" not in done.stderr


def test_sail_gives_the_results_of_local_spark(expected, tmp_path):
    lay_out(tmp_path)
    done = run(
        PROGRAMS / "dqctl", "run", *RUN, "--spark", "sail", cwd=tmp_path, env={**os.environ, "JAVA_HOME": "none"}
    )
    assert_same(outcome(tmp_path, json.loads(done.stdout)), expected)
    assert "30 Feb" not in done.stderr


def submitted_to_spark_35(environment, folder, *options, **variables):
    home = spark_home_of(environment)
    env = {**os.environ, "SPARK_HOME": str(home), "PYSPARK_PYTHON": str(environment / "bin/python"), **variables}
    script = home.with_name("airflow_dq_provider") / "spark_jobs/dq_job.py"
    quick = ["--conf", "spark.sql.shuffle.partitions=2", "--driver-java-options", "-XX:TieredStopAtLevel=1"]
    return json.loads(run(home / "bin/spark-submit", *quick, *options, script, *RUN, cwd=folder, env=env).stdout)


def test_on_spark_35_a_databases_times_do_not_depend_on_the_machines_zone(spark_35_environment, postgres_url, tmp_path):
    columns = "timestamp '2024-01-31 10:00' AS at, timestamptz '2024-01-31 10:00Z' AS instant"
    sql(postgres_url, f"CREATE TABLE times AS SELECT {columns}")
    url = make_url(postgres_url)
    login = {"url": f"jdbc:postgresql://127.0.0.1:{url.port}/{url.database}", "user": url.username}
    source = {"format": "jdbc", "options": login | {"password": url.password, "dbtable": "times"}}
    settings = {"sources": {"t": source | {"filter": "at >= '2024-01-31'"}}, "time_zone": "Europe/Berlin"}
    (tmp_path / "dq.yaml").write_text(json.dumps(settings))
    as_stored = "string(at) = '2024-01-31 10:00:00' AND string(instant) = '2024-01-31 11:00:00'"
    (tmp_path / "rules.json").write_text(json.dumps([rule("rows_to_satisfy", expression=as_stored)]))

    driver = ("--driver-class-path", "/usr/share/java/postgresql.jar")
    report = submitted_to_spark_35(spark_35_environment, tmp_path, *driver, TZ="Asia/Tokyo")

    assert [(result["status"], result["element_count"]) for result in report["results"]] == [("passed", 1)]


def test_spark_35_gives_the_results_of_spark_4(expected, spark_35_environment, tmp_path):
    lay_out(tmp_path)
    assert_same(outcome(tmp_path, submitted_to_spark_35(spark_35_environment, tmp_path)), expected)
