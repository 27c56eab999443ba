"""Time the same rows as plain Parquet, Delta and Iceberg on Sail, with and without a clean output in the same format.

Usage: python -m benchmarks.table_formats [ROWS]...
"""

import sys
import tempfile
import time
from statistics import median
from typing import Any

from pyspark.sql import SparkSession

from airflow_dq_provider import validate
from airflow_dq_provider.engine.runtime.sail import start_sail

FORMATS = ("parquet", "delta", "iceberg")
REPEATS = 3
COLUMNS = (
    "id",
    "IF(id % 997 = 0, NULL, id * 7919 % 100000) AS customer",
    "CAST(id * 31 % 50000 AS DOUBLE) / 100 - 1 AS total",
    "element_at(array('new', 'paid', 'sent', 'lost'), CAST(id % 4 + 1 AS INT)) AS status",
    "concat('SKU-', id * 13 % 9973) AS sku",
    "date_add(DATE'2024-01-01', CAST(id % 365 AS INT)) AS day",
)
CHECKS: tuple[tuple[str, str, dict[str, Any]], ...] = (
    ("id", "to_not_be_null", {}),
    ("id", "to_be_unique", {}),
    ("customer", "to_not_be_null", {"mostly": 0.99}),
    ("status", "to_be_in_set", {"value_set": ["new", "paid", "sent", "lost"]}),
    ("sku", "to_match_regex", {"regex": "^SKU-[0-9]+$"}),
    ("day", "to_be_between", {"min_value": "2024-01-01"}),
    ("total", "to_be_between", {"min_value": 0, "mostly": 0.99}),
)
RULES = [
    {
        "rule_id": f"{column}_{check}",
        "table_name": "t",
        "column_name": column,
        "expectation_type": f"expect_column_values_{check}",
        "kwargs": kwargs,
        "action": "drop" if column == "total" else "report",
    }
    for column, check, kwargs in CHECKS
]


def timed(spark: SparkSession, source: dict[str, Any]) -> tuple[float, tuple[int | None, ...]]:
    """Return the median seconds of checking `source`, after a run to warm up, and each rule's count of bad rows."""
    seconds = []
    for _ in range(REPEATS + 1):
        start = time.perf_counter()
        report = validate(RULES, spark=spark, settings={"sources": {"t": source}})
        seconds.append(time.perf_counter() - start)
        assert report.success
        assert not report.run.withheld_outputs
    return median(seconds[1:]), tuple(result.unexpected_count for result in report.results)


def main(sizes: list[int]) -> None:
    spark = start_sail({})
    for size in sizes:
        answers = set()
        for name in FORMATS:
            with tempfile.TemporaryDirectory() as folder:
                spark.range(size).selectExpr(*COLUMNS).write.save(f"{folder}/t", name)
                checking, found = timed(spark, {"path": f"{folder}/t"})
                publishing, _ = timed(
                    spark, {"path": f"{folder}/t", "clean": {"path": f"{folder}/out", "format": name}}
                )
            answers.add(found)
            print(
                f"{size:>10,} rows  {name:8} check {checking:5.2f} s  check and publish {publishing:5.2f} s", flush=True
            )
        assert len(answers) == 1
    spark.stop()


if __name__ == "__main__":
    main([*map(int, sys.argv[1:])] or [100_000, 5_000_000])
