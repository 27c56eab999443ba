"""Tests that Delta and Iceberg tables are read through their metadata, and at one version for a whole run."""

import shutil
import time
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.types import LongType, StringType

from airflow_dq_provider.engine.checking.table_run import TableRun
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.settings.settings import Settings
from tests.lakehouse.lake import TUESDAY, Delta, Iceberg, rows
from tests.support.checking import rule
from tests.support.warehouse import POSITIVE

EACH_FORMAT = pytest.mark.parametrize("kind", [Delta, Iceberg])
NEVER_NEGATIVE = rule("column_values_to_be_between", "v", min_value=0, fields={"rule_id": "sign"})
LARGEST = rule("column_max_to_be_between", "v", max_value=100, fields={"rule_id": "largest"})


def found(run):
    return {each["rule_id"]: each["observed_value"] or each["unexpected_count"] for each in run["results"]}


@EACH_FORMAT
def test_only_live_rows_count_and_rows_rereads_the_runs_version(lake, kind):
    table = kind(lake.folder, rows(1, -2, 900))
    table.append(rows(-4, 5))
    table.delete("id = 900")
    table.update(2, 2)
    table.compact()
    lake.set_rules(NEVER_NEGATIVE, LARGEST)

    run = lake.run("--run-id", "r", status=1)

    assert (found(run), run["stats"][0]["input_count"]) == ({"sign": 1, "largest": 5}, 4)
    stored = lake.store.read_report("r").run.table_versions["t"]
    assert (stored["format"], stored["version"]) == (kind.format, table.version)
    table.delete("id = 4")
    table.append(rows(-6))
    assert lake.failing_ids("r", "sign") == [4]


@EACH_FORMAT
def test_a_renamed_column_has_its_new_name_at_once(lake, kind):
    table = kind(lake.folder, rows(1, -2))
    lake.set_rules(NEVER_NEGATIVE)
    lake.run("--run-id", "before", status=1)
    table.rename("v", "value")
    lake.set_rules(NEVER_NEGATIVE | {"column_name": "value"})

    assert found(lake.run("--run-id", "after", status=1)) == {"sign": 1}
    assert [lake.failing_ids(run_id, "sign") for run_id in ("before", "after")] == [[2], [2]]


@EACH_FORMAT
def test_a_commit_during_the_run_reaches_neither_checks_nor_outputs(lake, kind, monkeypatch):
    table, check = kind(lake.folder, rows(1, 2, -3)), TableRun.check

    def with_commits_around(*arguments):
        table.append(rows(4))
        results = check(*arguments)
        table.delete("id = 1")
        return results

    monkeypatch.setattr(TableRun, "check", with_commits_around)
    lake.configure({"clean": "out/clean"})
    lake.set_rules(POSITIVE)
    assert lake.run()["stats"][0]["input_count"] == 3
    assert lake.published() == [1, 2]


@EACH_FORMAT
def test_a_source_chooses_a_version_a_time_or_a_partition_by_path_and_by_name(lake, sail, kind):
    table = kind(lake.folder, rows(1))
    first = table.version
    time.sleep(0.02)
    between = datetime.now(UTC).isoformat()
    time.sleep(0.02)
    table.append(rows(2, 3, day=TUESDAY))
    sail.sql(f"CREATE TABLE {(name := f't{uuid4().hex}')} USING {kind.format} LOCATION '{table.path}'")
    lake.set_rules(LARGEST)
    for place in ({}, {"path": None, "table": name}):
        for options, largest, version in [
            ({}, 3, table.version),
            ({"versionAsOf": first}, 1, first),
            ({"timestampAsOf": between}, 1, first),
        ]:
            lake.configure(place | {"options": options})
            run = lake.run()
            assert (found(run), run["table_versions"]["t"]["version"]) == ({"largest": largest}, version)
    lake.configure()
    lake.set_rules(LARGEST, partition_column="day")
    assert lake.run("--reference-date", TUESDAY)["stats"][0]["input_count"] == 2


def test_an_iceberg_table_has_its_current_columns_at_any_depth(lake, sail):
    nested = {"id": pa.array([1], pa.int32()), "gone": [1], "s": [{"a": 1}], "items": [[{"a": 2}]]}
    table = Iceberg(lake.folder, pa.table(nested))
    with table.table.update_schema() as change:
        change.rename_column("s.a", "b").rename_column("items.element.a", "b").delete_column("gone")
        change.update_column("id", LongType()).add_column("new", StringType())
    tables = Tables(sail, Settings(sources={"t": table.path}), datetime.now(UTC), {})
    found_rows = [row.asDict(recursive=True) for row in tables.open("t").frame.collect()]
    assert (
        found_rows
        == table.table.scan().to_arrow().to_pylist()
        == [{"id": 1, "s": {"b": 1}, "items": [{"b": 2}], "new": None}]
    )


@pytest.mark.parametrize("kind", [Delta, Iceberg, None])
def test_a_timestamps_day_is_that_of_the_settings_zone(lake, kind):
    late = rows(1).append_column("at", pa.array([datetime(2024, 1, 29, 23, 30, tzinfo=UTC)], pa.timestamp("us", "UTC")))
    kind(lake.folder, late) if kind else pq.write_to_dataset(late, lake.folder / "t")
    lake.configure({"filter": "to_date(at) = DATE'2024-01-30'"}, time_zone="Europe/Berlin")
    lake.set_rules(LARGEST)
    assert lake.run()["stats"][0]["input_count"] == 1


@pytest.mark.parametrize(
    ("table_format", "setting"),
    [("delta", "'delta.enableDeletionVectors' = 'true'"), ("iceberg", "'write.delete.mode' = 'merge-on-read'")],
)
def test_a_deleted_row_that_is_still_in_its_file_does_not_count(lake, sail, table_format, setting):
    """A row that is only marked as deleted, and is still in its data file, must not be checked.

    Sail does the delete, because `deltalake` and `pyiceberg` would rewrite the file without the row.
    """
    name = f"t{uuid4().hex}"
    sail.sql(f"CREATE TABLE {name} (v INT) USING {table_format} LOCATION '{lake.folder}/t' TBLPROPERTIES ({setting})")
    sail.sql(f"INSERT INTO {name} VALUES (1), (900)")
    sail.sql(f"DELETE FROM {name} WHERE v = 900")
    lake.set_rules(LARGEST)
    assert found(lake.run()) == {"largest": 1}


def test_an_iceberg_branch_is_read_apart_from_main(lake):
    table = Iceberg(lake.folder, rows(1))
    refs = table.table.manage_snapshots()
    refs.create_branch(table.version, "audit").create_tag(table.version, "first").commit()
    table.append(rows(7), branch="audit")
    table.append(rows(3))
    lake.set_rules(LARGEST)
    for options, largest in [({}, 3), ({"branch": "audit"}, 7), ({"tag": "first"}, 1)]:
        lake.configure({"options": options})
        assert found(lake.run()) == {"largest": largest}


@pytest.mark.parametrize(
    ("kind", "source", "message"),
    [
        (Delta, {"options": {"versionAsOf": 5}}, "no version 5, as its newest is 0"),
        (Delta, {"options": {"timestampAsOf": "2001-01-01"}}, "no version as old"),
        (Delta, {"options": {"timestampAsOf": "yesterday"}}, "is no time"),
        (Delta, {"options": {"versionAsOf": 0, "branch": "b"}}, "keep one"),
        (Delta, {"path": "t/day=2024-01-29"}, "is a table of the format delta"),
        (Delta, {"path": "t/*/*.parquet"}, "is a table of the format delta"),
        (Delta, {"format": "iceberg"}, "no Iceberg table"),
        (Iceberg, {"options": {"brnch": "audit"}}, "did you mean 'branch'"),
        (Iceberg, {"options": {"branch": ""}}, "the option branch is empty"),
        (Iceberg, {"options": {"branch": "mian"}}, "did you mean 'main'"),
        (Iceberg, {"options": {"versionAsOf": 5}}, "a version that it needs is gone"),
        (Iceberg, {"path": "t/data"}, "is a table of the format iceberg"),
    ],
)
def test_a_mistake_is_named(lake, kind, source, message):
    kind(lake.folder, rows(1))
    lake.configure(source)
    lake.set_rules(LARGEST)
    assert message in lake.run(status=1)["results"][0]["message"]


def test_rival_metadata_files_are_not_guessed_between(lake):
    newest = Path(Iceberg(lake.folder, rows(1)).table.metadata_location.removeprefix("file://"))
    shutil.copy(newest, newest.with_name("00001-uncommitted.metadata.json"))
    lake.set_rules(LARGEST)
    assert "which only its catalog knows" in lake.run(status=1)["results"][0]["message"]
    lake.configure({"path": str(newest), "format": "iceberg"})
    assert found(lake.run()) == {"largest": 1}


def test_a_folder_in_which_an_iceberg_table_was_made_again_is_not_read_as_the_old_one(lake):
    Iceberg(lake.folder, rows(1)).append(rows(2))
    Iceberg(lake.folder, rows(-5))
    lake.configure()
    lake.set_rules(NEVER_NEGATIVE)
    assert "only its catalog knows" in lake.run(status=1)["results"][0]["message"]
