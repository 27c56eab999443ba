"""Tests that a folder whose metadata says which files count, such as a Delta table, is never read as plain files."""

import shutil

import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.files import folders, listing
from airflow_dq_provider.engine.reading.lakehouse import table_logs
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.sources import Source
from tests.support.checking import PASSED, error, mismatches, rule

MARKS = {
    "delta": "_delta_log/00000000000000000000.json",
    "iceberg": "metadata/00001-1f0e.metadata.json",
    "hudi": ".hoodie/hoodie.properties",
    None: "metadata/orders.metadata.json",
}


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize("table_format", MARKS)
def test_a_table_and_any_part_of_it_is_refused(spark, tmp_path, monkeypatch, table_format, is_remote):
    if is_remote:
        monkeypatch.setattr(folders, "has_local_paths", lambda _: False)
        monkeypatch.setattr(listing, "is_connect", lambda _: True)
    for name in (MARKS[table_format], "data/n=1/a.parquet", "notes.csv", "../other/_dq/x", "../other/a.parquet"):
        (file := tmp_path / "a, b/t" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("x")

    def refusal(path):
        try:
            folders.with_checked_path(spark, Source(path=f"{tmp_path}/a, b/{path}"))
        except RuleError as refused:
            return str(refused).partition("`")[2].partition("`")[0]
        return None

    inside = ["t/data", "t/data/n=1", "t/data/*/*.parquet", "*/data/n=1/a.parquet", *(["t"] if table_format else [])]
    assert set(map(refusal, inside)) == {table_format and f"format: {table_format}"}
    assert [refusal("t/notes.csv"), refusal("other")] == [None, None]


def test_a_streaming_sink_gives_only_its_committed_rows(spark, tmp_path):
    sink = tmp_path / "sink"
    spark.range(2).selectExpr("id", "'2024-01-31' AS day").coalesce(1).write.parquet(str(tmp_path / "in"))
    writer = spark.readStream.schema("id BIGINT, day STRING").parquet(str(tmp_path / "in")).writeStream
    writer = writer.trigger(availableNow=True).partitionBy("day")
    writer.start(str(sink), checkpointLocation=str(tmp_path / "progress")).awaitTermination()
    shutil.copy(next(sink.glob("day=*/*.parquet")), sink / "day=2024-01-31/uncommitted.parquet")
    shutil.copytree(sink, tmp_path / "copy")
    paths = {"whole": sink, "folder": sink / "day=2024-01-31", "glob": sink / "*", "copy": tmp_path / "copy"}
    cases = [
        (rule("table_row_count_to_equal", table=name, value=2), PASSED if name == "whole" else error("streaming sink"))
        for name in paths
    ]
    assert mismatches(spark, cases, paths) == []
    by_day = RuleBook([cases[0][0]], tables=[TableOptions(table_name="whole", partition_column="day")])
    assert validate(by_day, paths, spark=spark, reference_date="2024-01-31").success


@pytest.mark.parametrize(
    ("file", "table_format"),
    [(f"_delta_log/{0:020}.json", "delta"), ("metadata/v1.metadata.json", "iceberg"), ("metadata/notes.txt", None)],
)
def test_a_table_is_recognised_in_a_folder_whose_name_looks_like_a_glob(engine, tmp_path, file, table_format):
    folder = tmp_path / "t [1], {x}"
    (folder / file).parent.mkdir(parents=True)
    (folder / file).write_text("{}")
    assert table_logs.format_at(engine, f"file://{folder}", {}) == table_format
