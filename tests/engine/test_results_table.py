"""Tests of writing results to a Spark table (`lake.results_table`) and sample rows to a folder (`samples.path`)."""

from uuid import uuid4

import pytest

from airflow_dq_provider.common.errors import SparkError, UsageError
from airflow_dq_provider.engine import lake
from airflow_dq_provider.engine.writing.outputs import write_samples
from airflow_dq_provider.results.result import Sample, Status
from airflow_dq_provider.results.rule_results import result_of
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.store.samples import read_sample_files
from tests.support.warehouse import UNIQUE


@pytest.fixture
def table():
    return f"results_{uuid4().hex}"


def append(spark, table, run_id):
    run = Run(run_id=run_id)
    lake.append_results(spark, table, Report(run, [result_of(run, Rule(**UNIQUE), Status.PASSED)]))


def run_ids(spark, table):
    return sorted(row.run_id for row in spark.table(table).select("run_id").collect())


def test_neither_needs_python_on_the_executors(spark, table, tmp_path, monkeypatch):
    monkeypatch.setenv("PYSPARK_PYTHON", "/no/python")
    monkeypatch.setattr(spark.sparkContext, "pythonExec", "/no/python")
    samples = [Sample(run_id="r", rule_id="unique", table_name="t", row_data={"id": 'é😀\n"\\'})]
    append(spark, table, "r")
    write_samples(spark, str(tmp_path), "r", samples)
    write_samples(spark, str(tmp_path), "none", [])
    assert run_ids(spark, table) == ["r"]
    assert [read_sample_files(str(tmp_path), run_id) for run_id in ("r", "none")] == [samples, []]


def test_a_table_that_another_sparks_memory_catalog_made_is_appended_to(spark, table):
    append(spark, other := f"{table}_other", "first")
    folder = spark.catalog.getDatabase("default").locationUri
    spark.table(other).write.parquet(f"{folder}/{table}")
    append(spark, table, "second")
    assert run_ids(spark, table) == ["first", "second"]


@pytest.mark.parametrize("first_try", ["loses its rows", "raises after it has written"])
def test_the_rows_arrive_once_whatever_a_try_reports(sail, table, monkeypatch, tmp_path, first_try):
    sail.sql(f"CREATE TABLE {table} (run_id STRING, execution_date TIMESTAMP) USING parquet LOCATION '{tmp_path}/'")

    def faulty(*arguments, real=lake._try_to_append):
        monkeypatch.setattr(lake, "_try_to_append", real)
        return None if first_try == "loses its rows" else real(*arguments) or OSError("no answer")

    monkeypatch.setattr(lake, "_try_to_append", faulty)
    append(sail, table, "r")
    assert run_ids(sail, table) == ["r"]


def test_a_table_that_would_end_with_the_runs_own_sail_server_is_refused(sail, table):
    with pytest.raises(UsageError, match="would be lost with the Sail server"):
        append(sail, table, "r")


@pytest.mark.parametrize("kind", ["DATE) USING parquet", "TIMESTAMP) USING json"])
def test_a_table_that_keeps_less_of_the_time_gets_the_rows_once(spark, table, kind):
    spark.sql(f"CREATE TABLE {table} (run_id STRING, execution_date {kind}")
    append(spark, table, "r")
    assert run_ids(spark, table) == ["r"]


def test_a_table_that_cannot_take_the_rows_is_named(spark, table, monkeypatch):
    monkeypatch.setattr(lake, "_TRIES", 1)
    spark.sql(f"CREATE TABLE {table} (run_id STRING, other INT) USING parquet")
    with pytest.raises(SparkError, match=rf"Cannot append the results to {table} .*`other`"):
        append(spark, table, "r")
