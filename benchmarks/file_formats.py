"""Time the same rules on the same rows in CSV, Excel and Parquet files.

Usage: python -m benchmarks.file_formats SPARK ROWS...
"""

import statistics
import sys
import time
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv, parquet
from pyspark.sql import SparkSession

from airflow_dq_provider import validate
from airflow_dq_provider.engine.runtime.session import spark_session
from airflow_dq_provider.settings.settings import Settings
from benchmarks.workspace import HOME, made_once

_RUNS = 3
_MOST_ROWS_IN_A_WORKBOOK = 200_000
SOURCES: dict[str, dict[str, Any]] = {
    "plain.csv": {},
    "title.csv": {"header_row": 3},
    "windows-1252.csv": {"options": {"encoding": "windows-1252"}},
    "workbook.xlsx": {},
    "microseconds.parquet": {},
    "nanoseconds.parquet": {},
}
_CHECKS: list[tuple[str, str, dict[str, Any]]] = [
    ("id", "be_unique", {}),
    ("city", "be_in_set", {"value_set": ["Zürich", "Besançon"]}),
    ("amount", "be_between", {"min_value": 1}),
    ("at", "be_between", {"min_value": "2024-01-01 01:00:00"}),
    ("code", "match_regex", {"regex": r"^A\d+$"}),
]


def write_files(folder: Path, count: int) -> None:
    from openpyxl import Workbook

    seconds = pa.array(range(1_704_067_200, 1_704_067_200 + count), pa.timestamp("s"))
    table = pa.table(
        {
            "id": range(count),
            "city": [("Zürich", "Besançon", "Šibenik")[row % 3] for row in range(count)],
            "amount": [row % 10_000 / 4 for row in range(count)],
            "at": seconds,
            "code": [f"A{row % 997}" for row in range(count)],
        }
    )
    csv.write_csv(table, folder / "plain.csv")
    text = (folder / "plain.csv").read_text(encoding="utf-8")
    (folder / "title.csv").write_text(f"Orders of January\n\n{text}", encoding="utf-8")
    (folder / "windows-1252.csv").write_text(text, encoding="windows-1252")
    for name, unit in (("microseconds", "us"), ("nanoseconds", "ns")):
        parquet.write_table(table.set_column(3, "at", seconds.cast(pa.timestamp(unit))), folder / f"{name}.parquet")
    if count <= _MOST_ROWS_IN_A_WORKBOOK:
        sheet = (book := Workbook(write_only=True)).create_sheet()
        for row in [table.column_names, *zip(*table.to_pydict().values(), strict=True)]:
            sheet.append(row)
        book.save(folder / "workbook.xlsx")


def time_files(spark: SparkSession, count: int) -> None:
    folder = made_once(HOME / f"file-formats-{count}", lambda place: write_files(place, count))
    rules = [
        {
            "table_name": "t",
            "column_name": column,
            "expectation_type": f"expect_column_values_to_{check}",
            "kwargs": kwargs,
        }
        for column, check, kwargs in _CHECKS
    ]
    seconds: dict[str, list[float]] = {name: [] for name in SOURCES if (folder / name).exists()}
    answers = set()
    for _ in range(1 + _RUNS):
        for name, times in seconds.items():
            start, source = time.perf_counter(), {"path": str(folder / name), **SOURCES[name]}
            results = validate(rules, spark=spark, settings={"sources": {"t": source}}).results
            times.append(time.perf_counter() - start)
            answers.add(tuple((result.element_count, result.unexpected_count) for result in results))
    if len(answers) > 1:
        sys.exit(f"The files gave different answers: {answers}")
    for name, times in seconds.items():
        print(f"{name:22} {count:>10,} rows {statistics.median(times[1:]):6.2f} s", flush=True)


if __name__ == "__main__":
    with spark_session(sys.argv[1], Settings()) as session:
        for rows in sys.argv[2:]:
            time_files(session, int(rows))
