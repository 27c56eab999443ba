"""Time the rules that read a table's other partitions: uniqueness with `among: table`, and a trend's first run.

Run it with `python -m benchmarks.partitions [--spark sail]`. Each figure is the median of three runs after one to warm
up.
"""

import statistics
import tempfile
import time
from argparse import ArgumentParser
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from airflow_dq_provider import validate
from airflow_dq_provider.engine.runtime.session import spark_session
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import Settings
from benchmarks.work import BenchmarkError

DAYS, TODAY = 50, date(2024, 3, 1)


def unique(column: str, scope: str = "partition", **kwargs: Any) -> list[dict[str, Any]]:
    check = "expect_column_values_to_be_unique"
    return [{"table_name": "t", "column_name": column, "expectation_type": check, "kwargs": kwargs, "scope": scope}]


def on_amount(check: str, **kwargs: Any) -> list[dict[str, Any]]:
    return [{"table_name": "t", "column_name": "amount", "expectation_type": f"expect_{check}", "kwargs": kwargs}]


WORKLOADS = {
    "Growing number, in the partition": unique("id"),
    "Growing number, `among: table`": unique("id", among="table"),
    "Growing number, `scope: table`": unique("id", "table"),
    "Random text, in the partition": unique("token"),
    "Random text, `among: table`": unique("token", among="table"),
    "Random text, `scope: table`": unique("token", "table"),
    "A mean with fixed bounds": on_amount("column_mean_to_be_between", min_value=0),
    "A trend of the mean, with 7 earlier partitions": on_amount("metric_to_follow_trend", metric="mean"),
    "A trend of the mean, with 42": on_amount("metric_to_follow_trend", metric="mean", window=42),
}


def write_table(folder: Path, rows_a_day: int) -> None:
    random = np.random.default_rng(0)
    for day in range(DAYS):
        columns = {
            "id": np.arange(rows_a_day) + (DAYS - day) * rows_a_day,
            "token": pa.array(random.integers(2**62, size=rows_a_day)).cast(pa.string()),
            "amount": random.uniform(1, 100, rows_a_day),
        }
        pq.write_to_dataset(pa.table(columns), folder / f"day={TODAY - timedelta(day)}")


def timed(spark: Any, folder: Path, rules: list[dict[str, Any]]) -> float:
    book, start = RuleBook(rules, tables=[TableOptions(table_name="t", partition_column="day")]), time.perf_counter()
    (result,) = validate(book, {"t": folder}, spark=spark, reference_date=TODAY).results
    if not result.success:
        raise BenchmarkError(f"{result.rule_id} should pass: {result.message}")
    return time.perf_counter() - start


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.partitions", description=__doc__)
    parser.add_argument("--spark", help="As for `dqctl run`. Default: a local Spark with Java.")
    parser.add_argument("--rows-a-day", type=int, nargs="+", default=[1000, 100_000])
    given = parser.parse_args()
    with spark_session(given.spark, Settings()) as spark:
        for rows in given.rows_a_day:
            with tempfile.TemporaryDirectory() as folder:
                write_table(Path(folder), rows)
                # All the workloads run once in each of four rounds, and the first round is discarded. Otherwise the
                # first workload's time would include the JVM's warm-up.
                rounds = [[timed(spark, Path(folder), rules) for rules in WORKLOADS.values()] for _ in range(4)]
                for name, *seconds in zip(WORKLOADS, *rounds[1:], strict=True):
                    print(f"| {name} | {rows:,} | {statistics.median(seconds):.2f} s |", flush=True)


if __name__ == "__main__":
    main()
