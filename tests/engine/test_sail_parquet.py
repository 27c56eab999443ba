"""Tests that Sail reads the same rows and columns from a Parquet source as Spark does."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.files import sail_files
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.settings.settings import Settings

FILES = {
    "days/day=2024-01-30/a.parquet": {"id": [1]},
    "days/day=2024-01-31/a.parquet": {"id": [2]},
    "days/_temporary/a.parquet": {"id": [9]},
    "keys/n=01/c=a%2Fb/a.parquet": {"id": [1]},
    "keys/n=2/c=__HIVE_DEFAULT_PARTITION__/a.parquet": {"id": [2]},
    "twice/n=1/a.parquet": {"id": [1], "n": [1]},
    "nested/a.parquet": {"id": [1]},
    "nested/old/b.parquet": {"id": [2]},
    "drift/a.parquet": {"id": pa.array([1], pa.int32())},
    "drift/b [1].parquet": {"ID": [2**40], "x": [0.5]},
    "odd [1] %41#/a b.parquet": {"id": [1]},
    "sink/_spark_metadata/0": {"id": [0]},
    "sink/a.parquet": {"id": [1]},
}
JANUARY_30, JANUARY_31 = date(2024, 1, 30), date(2024, 1, 31)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("parquet")
    for name, columns in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), root / name)
    (root / "drift/READY").touch()
    return root


def rows_of(spark, source, partition=None):
    tables = Tables(spark, Settings(sources={"t": source}), datetime.now(UTC), {}, lambda _: partition)
    return sorted(map(tuple, tables.open("t").frame.collect()))


@pytest.mark.parametrize(
    ("path", "keys", "expected"),
    [
        ("days", {}, [(1, JANUARY_30), (2, JANUARY_31)]),
        ("days", {"schema": "id BIGINT, day STRING"}, [(1, "2024-01-30"), (2, "2024-01-31")]),
        ("days/day=2024-01-31", {}, [(2,)]),
        ("days/day=*", {}, [(1,), (2,)]),
        ("days/*/*.parquet", {}, [(1,), (2,)]),
        ("{days,none}/day=2024-01-3[!0]/?.parquet", {}, [(2,)]),
        ("keys", {}, [(1, 1, "a/b"), (2, 2, None)]),
        ("twice", {}, [(1, 1)]),
        ("nested", {"options": {"recursiveFileLookup": "true"}}, [(1,), (2,)]),
        ("nested", {"options": {"recursiveFileLookup": "false"}}, [(1,)]),
        ("drift", {}, [(1, None), (2**40, 0.5)]),
        ("drift", {"options": {"pathGlobFilter": "a.*"}}, [(1,)]),
        ("odd [1] %41#", {}, [(1,)]),
        ("nested", {}, "would leave out"),
        ("none", {}, "PATH_NOT_FOUND"),
        ("none", {"schema": "id INT"}, "PATH_NOT_FOUND"),
        ("days/*.parquet", {}, "PATH_NOT_FOUND"),
        ("drift/b [1].parquet", {"schema": "x INT"}, "store 'x' as double"),
        ("sink", {}, "streaming sink"),
    ],
)
def test_a_path_gives_what_spark_would_give(sail, folder, path, keys, expected):
    source = {"path": f"{folder}/{path}", **keys}
    if isinstance(expected, str):
        with pytest.raises(RuleError, match=expected):
            rows_of(sail, source)
    else:
        assert rows_of(sail, source) == expected


@pytest.mark.parametrize(("day", "expected"), [("2024-01-31", [(2, JANUARY_31)]), ("2024-02-01", [])])
def test_a_partition_keeps_its_column(sail, folder, day, expected):
    assert rows_of(sail, f"{folder}/days", Partition("day", "%Y-%m-%d", day)) == expected


def test_a_lone_file_has_partitions_on_a_server_whose_disk_is_not_ours(sail, folder, monkeypatch):
    monkeypatch.setattr(sail_files, "has_local_paths", lambda _: False)
    assert rows_of(sail, f"{folder}/twice/n=1/a.parquet", Partition("n", "%m", "1")) == [(1, 1)]


def test_partitions_whose_files_differ_in_a_type_can_be_read_whole_and_filtered(sail, tmp_path):
    for day, kind in enumerate([pa.int64(), pa.int32(), pa.int64(), pa.int64()], 1):
        (folder := tmp_path / f"day={day}").mkdir()
        pq.write_table(pa.table({"id": pa.array([10 * day], kind)}), folder / "a.parquet")
    source = {"path": str(tmp_path), "format": "parquet"}
    assert rows_of(sail, source) == [(10, 1), (20, 2), (30, 3), (40, 4)]
    assert rows_of(sail, source | {"filter": "day > 2"}) == [(30, 3), (40, 4)]
