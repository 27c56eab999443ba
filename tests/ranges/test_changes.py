"""Tests that a run with `lookback` finds which earlier partitions have changed, for each kind of source."""

from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from airflow_dq_provider.cli.options import read_settings
from airflow_dq_provider.engine.reading import sources
from airflow_dq_provider.engine.reading.lakehouse.logged_files import delta_files
from airflow_dq_provider.launchers.in_process import InProcess
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.runner import runner
from airflow_dq_provider.runner.request import Request
from tests.engine.test_databases import source as jdbc_source
from tests.lakehouse.lake import Delta, Iceberg, rows
from tests.ranges.daily import POSITIVE, Daily, day, rechecked, spoil_unnoticeably
from tests.support.databases import sql


@pytest.fixture
def daily(daily):
    daily.set_rules(POSITIVE, lookback="3d")
    return daily


class UnpartitionedDelta(Delta):
    def __init__(self, folder, first):
        self.path = f"{folder}/t"
        write_deltalake(self.path, first)


class PartitionedIceberg(Iceberg):
    def append(self, more):
        if self.table.spec().is_unpartitioned():
            self.table.update_spec().add_identity("day").commit()
        super().append(more)


@pytest.mark.parametrize("kind", [Delta, UnpartitionedDelta, Iceberg, PartitionedIceberg])
def test_a_commit_has_only_its_partition_checked_again(daily, kind):
    table = kind(daily.folder, rows(1, day=day(1)))
    (first_days_file,) = Path(table.path).rglob("*.parquet")
    table.append(rows(2, day=day(2)))
    daily.run_day(2)
    table.append(rows(3, day=day(3)))
    table.append(rows(-20, day=day(2)))
    # The first day's file is spoiled to prove that it is not read again. That cannot hold for an unpartitioned Iceberg
    # table: Sail cannot read its manifests, so the run finds changes by reading the rows.
    if kind is not Iceberg:
        spoil_unnoticeably(first_days_file)

    assert rechecked(daily.run_day(3, status=1)) == {day(2): "failed"}
    table.delete("v = -20")
    assert rechecked(daily.run_day(3)) == {day(2): "passed"}


@pytest.mark.parametrize(("zone", "late_day"), [(UTC, 2), (None, 1)], ids=["instants", "local_times"])
def test_deltas_statistics_place_a_late_time_in_the_day_of_the_settings_time_zone(daily, zone, late_day):
    def append(value, *moment):
        times = [datetime(2024, 1, *moment, tzinfo=zone)]
        write_deltalake(daily.folder / "t", pa.table({"id": [1], "v": [value], "day": times}), mode="append")

    daily.configure(time_zone="Asia/Tokyo")
    for number in (1, 2, 3):
        append(1, number, 3)
    daily.run_day(3)
    append(-1, 1, 23)
    assert rechecked(daily.run_day(3, status=1)) == {day(late_day): "failed"}


@pytest.mark.parametrize("source", [{"path": "t.csv"}, {"sql": "SELECT * FROM raw"}], ids=["file", "query"])
def test_rows_are_compared_where_no_file_belongs_to_one_partition(daily, source):
    def deliver(*values):
        lines = (f"{value},{day(number)}\n" for number, value in enumerate(values, 1))
        (daily.folder / "t.csv").write_text("v,day\n" + "".join(lines))

    daily.configure(sources={"t": source, "raw": {"path": "t.csv"}}, allow_sql_queries=True)
    deliver(-1, 2)
    daily.run_day(1, status=1)
    assert rechecked(daily.run_day(2)) == {}
    deliver(-1, -2, 3)
    assert rechecked(daily.run_day(3, status=1)) == rechecked(daily.run_day(3, status=1)) == {day(2): "failed"}


def test_a_file_for_each_date_is_checked_again_when_it_changes(daily):
    daily.configure({"path": "${reference_date}.csv"})
    for number in (1, 2, 3):
        (daily.folder / f"{day(number)}.csv").write_text(f"v,day\n1,{day(number)}\n")
    daily.run_day(3)
    (daily.folder / f"{day(1)}.csv").write_text(f"v,day\n-1,{day(1)}\n")
    assert rechecked(daily.run_day(3, status=1)) == {day(1): "failed"}


def run_on(spark, project, number):
    """Run the project on `spark` for a day of January, and return the status of each rechecked partition."""
    run = Run(reference_date=datetime(2024, 1, number, tzinfo=UTC))
    request = Request(run, read_settings(project.config, None, None), project.store)
    return {each.partitions["t"]: each.status for each in runner.run(request, InProcess(session=spark)).rechecks}


def test_spark_is_not_asked_for_a_partitions_folder_in_a_local_table_that_has_none(daily, monkeypatch):
    paths, read = [], sources.read_source
    monkeypatch.setattr(sources, "read_source", lambda *given: paths.append(given[-1].path) or read(*given))
    (daily.folder / "t").mkdir()
    pq.write_table(rows(1, day=day(1)), daily.folder / "t/0.parquet")
    assert daily.run_day(1)["stats"][0]["input_count"] == 1
    assert not [path for path in paths if "day=" in path]


def test_spark_finds_late_and_null_rows_in_folders(spark, tmp_path):
    project = Daily(tmp_path)
    project.set_rules(POSITIVE, lookback="2d")
    first, *_ = (project.load(number, number) for number in (1, 2, 3))
    run_on(spark, project, 2)
    spoil_unnoticeably(first)
    project.load(2, -20, name="late"), project.load("__HIVE_DEFAULT_PARTITION__", -9)
    assert run_on(spark, project, 3) == {day(2): "failed", "null": "failed"}


@pytest.mark.parametrize("layout", ["PARTITIONED BY (day)", ""], ids=["partitioned", "flat"])
def test_spark_finds_late_and_null_rows_in_a_catalog_table(spark, tmp_path, layout):
    project, name = Daily(tmp_path), f"late_{uuid4().hex}"
    project.set_rules(POSITIVE, lookback="2d")
    project.configure({"path": None, "table": name})
    spark.sql(f"CREATE TABLE {name} (v INT, m MAP<STRING, INT>, day DATE) USING parquet {layout}")
    try:
        spark.sql(f"INSERT INTO {name} VALUES (1, map('a', 1), DATE '{day(1)}'), (2, NULL, DATE '{day(2)}')")
        run_on(spark, project, 2)
        spark.sql(f"INSERT INTO {name} VALUES (3, NULL, DATE '{day(3)}'), (-2, NULL, DATE '{day(2)}'), (9, NULL, NULL)")
        assert run_on(spark, project, 3) == {day(2): "failed", "null": "passed"}
    finally:
        spark.sql(f"DROP TABLE {name}")


@pytest.mark.parametrize("engine", ["spark", "sail"])
def test_deltas_files_are_those_of_its_checkpoint_and_the_commits_since(request, tmp_path, engine):
    table = Delta(tmp_path, rows(1, day=day(1)))
    table.append(rows(2, day=day(2)))
    DeltaTable(table.path).create_checkpoint()
    table.append(rows(3, day=day(3)))
    table.delete("v = 1")

    files = delta_files(request.getfixturevalue(engine), table.path, table.version, ["day"], {})

    partitions = [Partition("day", "%Y-%m-%d", day(number)) for number in (1, 2, 3)]
    assert [sum(file.may_hold(each, UTC) for file in files) for each in partitions] == [0, 1, 1]


@pytest.mark.slow
def test_a_database_row_that_is_updated_in_place_has_only_its_day_checked_again(spark, tmp_path, postgres_url):
    project = Daily(tmp_path)
    project.set_rules(POSITIVE, lookback="2d")
    project.configure(sources={"t": jdbc_source(postgres_url, "late")})
    days = "generate_series('2024-01-01 12:00'::timestamp, '2024-01-03 12:00', '1 day') AS day"
    sql(postgres_url, f"CREATE TABLE late AS SELECT 1 AS v, day FROM {days}")
    run_on(spark, project, 2)
    sql(postgres_url, "UPDATE late SET v = -1 WHERE day::date = '2024-01-02'")
    assert run_on(spark, project, 3) == {day(2): "failed"}
