"""Time rules on values inside arrays, such as `items[].price`, against the same rules on flat columns.

Run it with `python -m benchmarks.nested [--spark sail]`. Each figure is the median of three runs after one to warm up.
"""

import os
import statistics
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from airflow_dq_provider import validate
from airflow_dq_provider.engine.runtime.sail import start_sail
from benchmarks.work import BenchmarkError
from benchmarks.workspace import SOURCE

ITEMS_A_ROW = 4
WORKLOADS: dict[str, list[tuple[str, str, dict[str, Any]]]] = {
    "Four row checks": [
        ("price", "values_to_not_be_null", {}),
        ("price", "values_to_be_between", {"min_value": 1}),
        ("kind", "values_to_be_in_set", {"value_set": ["k0", "k1", "k2"]}),
        ("sku", "values_to_match_regex", {"regex": "^S[0-9]+$"}),
    ],
    "Sum, maximum and distinct count": [
        ("price", "sum_to_be_between", {}),
        ("price", "max_to_be_between", {}),
        ("kind", "unique_value_count_to_be_between", {}),
    ],
    "Uniqueness that holds": [("line", "values_to_be_unique", {})],
    "Uniqueness that fails": [("sku", "values_to_be_unique", {})],
}


def write_tables(folder: Path, values: int) -> None:
    """Write the same values twice: as a flat table of items, and as orders that each hold an array of items.

    An order has at most one bad item, so both tables have the same number of unexpected rows for each rule.
    """
    line = np.arange(values)
    columns = {
        "line": pa.array(line),
        "price": pa.array(line % 1000 + 0.5),
        "kind": pa.array(np.char.add("k", (line % 3).astype(str))),
        "sku": pa.array(np.char.add("S", np.where(line == values - ITEMS_A_ROW, 0, line).astype(str))),
    }
    items = pa.StructArray.from_arrays(columns.values(), columns)
    orders = pa.table({"items": pa.ListArray.from_arrays(np.arange(0, values + 1, ITEMS_A_ROW), items)})
    for name, table in (("flat", pa.table(columns)), ("nested", orders)):
        pq.write_to_dataset(table, folder / name, max_rows_per_file=len(table) // 4, row_group_size=len(table) // 4)


def timed(spark: Any, path: Path, prefix: str, rules: list[tuple[str, str, dict[str, Any]]]) -> tuple[object, float]:
    rows = [
        {
            "table_name": "t",
            "column_name": prefix + column,
            "expectation_type": f"expect_column_{check}",
            "kwargs": kwargs,
        }
        for column, check, kwargs in rules
    ]
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        report = validate(rows, {"t": path}, spark=spark)
        seconds.append(time.perf_counter() - start)
    answers = [(each.status, each.unexpected_count, each.observed_value) for each in report.results]
    return answers, statistics.median(seconds[1:])


def main() -> None:
    from pyspark.sql import SparkSession

    parser = ArgumentParser(prog="python -m benchmarks.nested", description=__doc__)
    parser.add_argument("--spark", choices=["java", "sail"], default="java")
    parser.add_argument("--values", type=int, nargs="+", default=[200_000, 2_000_000])
    given = parser.parse_args()
    os.environ["SPARK_CONF_DIR"] = str(SOURCE)
    spark = start_sail({}) if given.spark == "sail" else SparkSession.builder.getOrCreate()
    for values in given.values:
        with tempfile.TemporaryDirectory() as folder:
            write_tables(Path(folder), values)
            for name, rules in WORKLOADS.items():
                flat, nested = (
                    timed(spark, Path(folder, "flat"), "", rules),
                    timed(spark, Path(folder, "nested"), "items[].", rules),
                )
                if flat[0] != nested[0]:
                    raise BenchmarkError(f"{name}: the answers differ: {flat[0]} and {nested[0]}.")
                print(f"| {name} | {values:,} | {flat[1]:.2f} s | {nested[1]:.2f} s |", flush=True)
    spark.stop()


if __name__ == "__main__":
    main()
