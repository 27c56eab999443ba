"""Tests of writing clean and quarantined rows on Sail: to plain folders, and to Delta and Iceberg tables."""

from datetime import UTC, datetime
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import AnalysisException

from airflow_dq_provider.engine.runtime import copies
from airflow_dq_provider.engine.runtime.setup_faults import NO_CHECKPOINTS
from tests.lakehouse.lake import MONDAY, TUESDAY, Delta, Iceberg, read_back, rows
from tests.support.warehouse import POSITIVE, contents

EACH_FORMAT = pytest.mark.parametrize("table_format", ["delta", "iceberg"])
OUTPUTS = [("clean", "clean"), ("quarantine", "bad")]
ODD_ID = "manual__2024-01-30T00:00:00+00:00/it's"


def deliver(lake, *values, day=MONDAY):
    (folder := lake.folder / f"t/day={day}").mkdir(parents=True, exist_ok=True)
    pq.write_table(rows(*values).drop_columns("day"), folder / "rows.parquet")


def ids(table_format, path):
    found, commits = read_back(table_format, path)
    return [row["id"] for row in found], commits


@pytest.fixture
def database(sail, lake):
    sail.sql(f"CREATE DATABASE {(name := f'd{uuid4().hex}')} LOCATION '{lake.folder}/out'")
    return name


@EACH_FORMAT
@pytest.mark.parametrize("is_named", [False, True])
def test_a_run_replaces_its_partition_and_its_own_quarantined_rows_in_one_commit(
    lake, database, table_format, is_named
):
    places = {
        key: {"format": table_format} | ({"table": f"{database}.{name}"} if is_named else {"path": f"out/{name}"})
        for key, name in OUTPUTS
    }
    lake.configure(places)
    lake.set_rules(POSITIVE, partition_column="day")
    deliver(lake, 1, -2)
    lake.run("--reference-date", MONDAY, "--run-id", "monday")
    deliver(lake, 3, -4, day=TUESDAY)
    lake.run("--reference-date", TUESDAY, "--run-id", ODD_ID)
    assert (ids(table_format, lake.clean), ids(table_format, lake.quarantine)) == (([1, 3], 2), ([2, 4], 2))

    deliver(lake, 5, day=TUESDAY)
    lake.run("--reference-date", TUESDAY, "--run-id", ODD_ID)

    assert ids(table_format, lake.clean) == ([1, 5], 3)
    ((bad,), commits) = read_back(table_format, lake.quarantine)
    assert (bad["id"], bad["dq_run_id"], bad["dq_rule_ids"], commits) == (2, "monday", ["positive"], 3)
    lake.set_rules(POSITIVE)
    assert "a run with no partition never replaces" in lake.run(status=2)
    lake.dqctl("adopt", "--spark", "sail")
    deliver(lake, 6)
    lake.run()
    assert ids(table_format, lake.clean) == ([5, 6], 4)


@EACH_FORMAT
def test_a_day_of_a_timestamp_is_replaced_in_any_time_zone(lake, table_format):
    times = pa.array([datetime(2024, 1, 29, hour, tzinfo=UTC) for hour in (1, 23)], pa.timestamp("us", "UTC"))
    pq.write_table(rows(1, 2).append_column("at", times), lake.folder / "t.parquet")
    clean = {"path": "out/clean", "format": table_format}
    lake.configure({"path": "t.parquet", "clean": clean}, time_zone="Europe/Berlin")
    lake.set_rules(POSITIVE, partition_column="at")
    for day in (MONDAY, TUESDAY, MONDAY):
        lake.run("--reference-date", day)
    found = [(row["dq_at"], row["at"].astimezone(UTC).hour) for row in read_back(table_format, lake.clean)[0]]
    assert found == [(MONDAY, 1), (TUESDAY, 23)]


def test_a_table_of_ones_own_has_a_day_of_its_timestamp_replaced(lake):
    def at(hour, *values):
        times = [datetime(2024, 1, 29, hour, tzinfo=UTC)] * len(values)
        return rows(*values).append_column("at", pa.array(times, pa.timestamp("us", "UTC")))

    Delta(lake.folder / "out", pa.concat_tables([at(22, 7), at(23, 8)]))
    pq.write_table(at(1, 1), lake.folder / "t.parquet")
    outputs = {"clean": {"path": "out/t", "format": "delta"}}
    lake.configure({"path": "t.parquet", **outputs}, time_zone="Europe/Berlin")
    lake.set_rules(POSITIVE, partition_column="at")
    lake.dqctl("adopt", "--spark", "sail")
    lake.run("--reference-date", MONDAY)
    assert ids("delta", lake.folder / "out/t")[0] == [1, 8]
    lake.configure({"path": "t.parquet", "quarantine": outputs["clean"]})
    assert "so it is no quarantine" in lake.run("--reference-date", MONDAY, status=2)


@EACH_FORMAT
def test_a_server_with_no_place_for_checkpoints_copies_few_rows(lake, sail, monkeypatch, table_format):
    def refuse(_):
        raise AnalysisException(f"{NO_CHECKPOINTS}; set execution.checkpoint.path")

    monkeypatch.setattr(type(sail.range(1)), "localCheckpoint", refuse)
    lake.configure({key: {"path": f"out/{name}", "format": table_format} for key, name in OUTPUTS})
    lake.set_rules(POSITIVE, partition_column="day")
    for values in [(1, -2), (3, 4)]:
        deliver(lake, *values)
        lake.run("--reference-date", MONDAY, "--run-id", "r")
    assert (ids(table_format, lake.clean)[0], ids(table_format, lake.quarantine)[0]) == ([3, 4], [])
    monkeypatch.setattr(copies, "MOST_ROWS_BY_CLIENT", 1)
    assert "SAIL_EXECUTION__CHECKPOINT__PATH" in lake.run("--reference-date", MONDAY, status=3)


def test_rows_of_someone_else_are_replaced_only_once_adopted(lake):
    theirs = Delta(lake.folder / "out", rows(7))
    theirs.append(rows(8, day=TUESDAY))
    lake.configure({"schema": "id BIGINT, v BIGINT, day STRING", "clean": {"path": "out/t", "format": "delta"}})
    lake.set_rules(POSITIVE, partition_column="day")
    deliver(lake, 1)
    assert "rows that no run wrote" in lake.run("--reference-date", MONDAY, status=2)
    assert "table adopted" in lake.dqctl("adopt", "--spark", "sail")
    lake.run("--reference-date", MONDAY)
    assert ids("delta", theirs.path)[0] == [1, 8]


@pytest.mark.parametrize(
    ("clean", "message"),
    [
        ({"table": "{database}.source"}, "would overwrite the files of t"),
        ({"path": "t", "format": "delta"}, "would overwrite the files of t"),
        ({"path": "out/t", "format": "iceberg"}, "belongs to a catalog"),
        ({"path": "out/t", "format": "delta"}, "is a table of the format iceberg"),
        ({"path": "out/t"}, "of which it has no record"),
        ({"path": "out", "format": "delta"}, "is to be one table, but it holds"),
        ({"table": "nowhere"}, "would be lost with the Sail server"),
        ({"table": "{database}.plain", "format": "parquet"}, "only in Delta and Iceberg"),
    ],
)
def test_an_output_that_would_do_harm_is_refused(lake, sail, database, clean, message):
    sail.sql(f"CREATE TABLE {database}.source USING delta LOCATION '{Delta(lake.folder, rows(1)).path}'")
    Iceberg(lake.folder / "out", rows(7))
    clean = {key: value.format(database=database) for key, value in clean.items()}
    lake.configure({"path": None, "table": f"{database}.source", "clean": clean})
    lake.set_rules(POSITIVE)
    before = contents(lake.folder / "out"), contents(lake.folder / "t")
    assert message in lake.run(status=2)
    assert (contents(lake.folder / "out"), contents(lake.folder / "t")) == before


@EACH_FORMAT
@pytest.mark.parametrize("is_named", [False, True])
def test_rows_must_fit_the_tables_columns(lake, database, table_format, is_named):
    def run(columns, status=0, **options):
        pq.write_table(pa.table(columns | {"day": [MONDAY], "tags": [["a"]]}), lake.folder / "t.parquet")
        place = {"table": f"{database}.clean"} if is_named else {"path": "out/clean"}
        lake.configure({"path": "t.parquet", "clean": {**place, "format": table_format, "options": options}})
        printed = lake.run("--reference-date", MONDAY, status=status)
        return printed if status else read_back(table_format, lake.clean)[0]

    lake.set_rules(POSITIVE, partition_column="day")
    run({"id": [1], "v": [1]})
    same = {"day": MONDAY, "tags": ["a"]}
    assert "cannot hold every double" in run({"id": [2], "v": [0.5]}, 2, mergeSchema=True)
    assert "has no column 'new'" in run({"id": [2], "v": [2], "new": [2]}, 2)
    assert run({"v": pa.array([4], pa.int32()), "id": [3]}) == [{"id": 3, "v": 4, **same}]
    if is_named and table_format == "delta":
        assert "has no column 'new'. Add it." in run({"id": [2], "v": [2], "new": [2]}, 2, mergeSchema=True)
        return
    assert run({"id": [2], "v": [2], "new": [5]}, mergeSchema=True) == [{"id": 2, "v": 2, "new": 5, **same}]


@pytest.mark.parametrize("file_format", ["parquet", "csv", "json"])
def test_plain_folders_are_replaced_whole_and_can_be_read_when_empty(lake, file_format):
    lake.configure({"clean": "out [1]/clean", "quarantine": {"path": "out [1]/bad", "format": file_format}})
    lake.set_rules(POSITIVE, partition_column="day")
    out, day = lake.folder / "out [1]", ("--reference-date", MONDAY, "--run-id", "r")
    deliver(lake, 1, -2)
    lake.run(*day)
    assert (lake.published(out / "clean"), len(contents(out / "bad"))) == ([1], 3)
    deliver(lake, 3)
    lake.run(*day)

    assert lake.published(out / "clean") == [3]
    assert (out / "bad/dq_run_id=r/_SUCCESS").exists()
    (empty,) = (out / "bad/dq_run_id=r").glob("part-*")
    if file_format == "parquet":
        assert pq.read_metadata(empty).num_rows == 0
    else:
        assert empty.read_text() == {"csv": '"id","v","day","dq_rule_ids"\n', "json": ""}[file_format]
    (out / f"clean/day={MONDAY}/_dq_manifest").unlink()
    assert "dqctl adopt" in lake.run(*day, status=2)


def publish_times(lake, table_format, times):
    at = pa.array([time and datetime(2024, 1, time, tzinfo=UTC) for time in times], pa.timestamp("us", "UTC"))
    days = [time and f"2024-01-{time}" for time in times]
    ids = range(1, len(times) + 1)
    pq.write_table(pa.table({"id": ids, "v": ids, "at": at, "day": days}), lake.folder / "t.parquet")
    lake.configure({"path": "t.parquet", "clean": {"path": "out/clean", "format": table_format}})


@pytest.mark.parametrize("column", ["day", "at"])
def test_replacing_a_partition_keeps_the_rows_that_have_none(lake, column):
    publish_times(lake, "delta", [29, 30, None])
    lake.set_rules(POSITIVE)
    lake.run()
    lake.set_rules(POSITIVE, partition_column=column)
    lake.run("--reference-date", MONDAY)
    assert ids("delta", lake.clean) == ([1, 2, 3], 2)


def test_a_partition_of_an_unpartitioned_iceberg_table_is_refused_with_the_remedy(lake):
    publish_times(lake, "iceberg", [29, 30])
    lake.set_rules(POSITIVE)
    lake.run()
    lake.set_rules(POSITIVE, partition_column="day")
    assert "only if it is partitioned by day" in lake.run("--reference-date", MONDAY, status=2)
    assert ids("iceberg", lake.clean) == ([1, 2], 1)


@EACH_FORMAT
def test_a_period_that_a_whole_run_wrote_is_not_repeated(lake, table_format):
    publish_times(lake, table_format, [29, 30])
    lake.set_rules(POSITIVE, partition_column="at")
    lake.run("--reference-date", MONDAY)
    lake.dqctl("adopt", "--spark", "sail")
    lake.set_rules(POSITIVE)
    lake.run()
    lake.set_rules(POSITIVE, partition_column="at")
    assert "would repeat them" in lake.run("--reference-date", TUESDAY, status=2)
    assert ids(table_format, lake.clean)[0] == [1, 2]


@EACH_FORMAT
def test_the_fields_of_a_struct_are_matched_by_name(lake, table_format):
    lake.configure({"path": "t.parquet", "clean": {"path": "out/clean", "format": table_format}})
    lake.set_rules(POSITIVE)
    for place in ({"lat": 1, "lon": 2}, {"lon": 20, "lat": 10}):
        nested = rows(1).append_column("s", pa.array([place])).append_column("all", pa.array([[place]]))
        pq.write_table(nested, lake.folder / "t.parquet")
        lake.run()
    ((row,), _) = read_back(table_format, lake.clean)
    assert (row["s"], row["all"]) == ({"lat": 10, "lon": 20}, [{"lat": 10, "lon": 20}])


def test_a_table_is_not_created_inside_another(lake):
    Delta(lake.folder / "other", rows(1))
    pq.write_table(rows(1), lake.folder / "t.parquet")
    lake.configure({"path": "t.parquet", "clean": {"path": "other/t/sub", "format": "delta"}})
    lake.set_rules(POSITIVE)
    assert "lies inside the table" in lake.run(status=2)
