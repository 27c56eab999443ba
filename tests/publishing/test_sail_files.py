"""Tests that a CSV or JSON output which Sail writes holds the same values as the one that Spark writes."""

import csv
import gzip
import json
import math
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.common.errors import UsageError
from tests.support.commands import dqctl
from tests.support.warehouse import POSITIVE

EXACT = Decimal("12345678901234567890.12")
ROWS = {
    "v": [1, 2, 3],
    "ratio": [math.nan, -math.inf, None],
    "shop": ["a.txt", "", None],
    "parts": [{"price": EXACT, "note": None}, None, None],
    "at": pa.array([datetime(2024, 1, 1, 1, 2, 3, 456789, UTC), None, None], pa.timestamp("us", "UTC")),
}


@pytest.fixture(params=["sail", pytest.param("spark", marks=pytest.mark.spark)])
def engine(request):
    return request.getfixturevalue(request.param)


def written(engine, folder, file_format, rows=ROWS, output="clean", **options):
    """Check the rows and publish them, and return the paths of the output's data files."""
    pq.write_table(pa.table(rows), folder / "t.parquet")
    place = {"path": str(folder / "out"), "format": file_format, "options": options}
    settings = {"sources": {"t": {"path": str(folder / "t.parquet"), output: place}}, "time_zone": "Europe/Paris"}
    assert validate([POSITIVE], spark=engine, settings=settings).success
    return sorted(path for path in (folder / "out").rglob("[!._]*") if path.is_file())


def test_json_keeps_nan_infinity_nulls_and_exact_decimals(engine, tmp_path):
    lines = [line for file in written(engine, tmp_path, "json") for line in file.read_text().splitlines()]
    assert sorted((json.loads(line, parse_float=Decimal) for line in lines), key=lambda row: row["v"]) == [
        {
            "v": 1,
            "ratio": "NaN",
            "shop": "a.txt",
            "parts": {"price": EXACT, "note": None},
            "at": "2024-01-01T02:02:03.456789+01:00",
        },
        {"v": 2, "ratio": "-Infinity", "shop": "", "parts": None, "at": None},
        {"v": 3, "ratio": None, "shop": None, "parts": None, "at": None},
    ]


def test_csv_keeps_nan_infinity_and_the_exact_decimals_of_a_struct(engine, tmp_path):
    rows = [row for file in written(engine, tmp_path, "csv") for row in csv.DictReader(file.read_text().splitlines())]
    rows.sort(key=lambda row: row["v"])
    assert [row["ratio"] for row in rows] == ["NaN", "-Infinity", ""]
    assert json.loads(rows[0]["parts"], parse_float=Decimal) == {"price": EXACT, "note": None}
    assert [row["at"] for row in rows] == ["2024-01-01T02:02:03.456789+01:00", "", ""]


def test_compressed_json_files_are_named_as_json(engine, tmp_path):
    files = written(engine, tmp_path, "json", compression="gzip")
    assert all(file.name.endswith(".json.gz") for file in files)
    assert sum(len(gzip.decompress(file.read_bytes()).splitlines()) for file in files) == 3


@pytest.mark.parametrize("file_format", ["json", "parquet"])
def test_null_and_empty_values_get_sparks_default_partition_folder(engine, tmp_path, file_format):
    files = written(engine, tmp_path, file_format, partitionBy="shop")
    assert {file.parent.name for file in files} == {"shop=a.txt", "shop=__HIVE_DEFAULT_PARTITION__"}


def test_partition_by_may_name_its_column_in_another_letter_case(engine, tmp_path):
    files = written(engine, tmp_path, "json", partitionBy="SHOP")
    assert {file.parent.name for file in files} == {"SHOP=a.txt", "SHOP=__HIVE_DEFAULT_PARTITION__"}


def test_a_partitioned_quarantine_with_no_rows_gets_no_file_outside_the_partition_folders(engine, tmp_path):
    assert written(engine, tmp_path, "parquet", output="quarantine", partitionBy="shop") == []


def test_an_option_that_sail_would_ignore_is_refused(sail, tmp_path):
    with pytest.raises(UsageError, match="Sail would ignore the option dateFormat"):
        written(sail, tmp_path, "csv", dateFormat="dd.MM.yyyy")


def test_samples_are_written_as_json_lines(sail, tmp_path):
    (tmp_path / "t.csv").write_text("v\n1\n-1\n")
    (tmp_path / "rules.json").write_text(json.dumps([POSITIVE]))
    (tmp_path / "dq.yaml").write_text("{store: null, sources: {t: t.csv}, samples: {enabled: true, path: samples}}")
    dqctl("run", "--spark", "sail", "--config", tmp_path / "dq.yaml", "--rules", tmp_path / "rules.json")
    (file,) = tmp_path.glob("samples/*/*.json")
    assert json.loads(file.read_text()) == {"rule_id": "positive", "table_name": "t", "row_data": '{"v": -1}'}
