# mypy: disable-error-code="import-untyped"
"""Count the planted causes that `dqctl explain` finds in real tables, and those it invents. --time times it instead."""

import json
import statistics
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pandas as pd
from pyspark.sql import SparkSession

from airflow_dq_provider.engine.runtime.session import spark_session
from airflow_dq_provider.settings.settings import Settings
from benchmarks import workloads
from benchmarks.causes import accuracy
from benchmarks.work import BenchmarkError
from benchmarks.workspace import HOME, OUR_PROGRAMS, made_once, python_of, run

_TABLES = ("flights", "cities", "loans")
_WRITE_TABLE = "from benchmarks.data import make_public_table; make_public_table.{0}().to_parquet('{0}', index=False)"


def public_tables() -> dict[str, pd.DataFrame]:
    def write(folder: Path) -> None:
        for name in _TABLES:
            run(python_of("public-data"), "-c", _WRITE_TABLE.format(name), folder=folder)

    folder = made_once(HOME / "data" / "causes", write)
    tables = {name: pd.read_parquet(folder / name, to_pandas_kwargs={"ignore_metadata": True}) for name in _TABLES}
    tables["flights"]["time_hour"] = pd.to_datetime(tables["flights"]["time_hour"]).dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    return tables


def on_one_session(seed: int, where: str | None) -> Iterator[str]:
    """Yield the lines of the accuracy report, running all its `dqctl` commands on one Spark session to save time.

    `getActiveSession` is patched because `dqctl` would not otherwise reuse a Sail session.
    """
    with spark_session(where, Settings()) as spark, patch.object(SparkSession, "getActiveSession", lambda: spark):
        yield from accuracy.measure(public_tables(), seed)


def timings(scales: list[float], where: str | None) -> Iterator[str]:
    """Time `dqctl run` and `dqctl explain` as whole processes, for a not-null rule that the flights really fail."""
    spark = ["--spark", where] if where else []
    rule = {"rule_id": "r", "table_name": "t", "column_name": "dep_time"}
    for scale in scales:
        path = workloads.public("flights", scale).tables["flights"].path
        with TemporaryDirectory() as name:
            folder = Path(name)
            rules = [{**rule, "expectation_type": "expect_column_values_to_not_be_null", "severity": "warning"}]
            (folder / "rules.json").write_text(json.dumps(rules))
            (folder / "dq.yaml").write_text(json.dumps({"sources": {"t": {"path": path, "format": "parquet"}}}))
            for command in (["run", "--rules", "rules.json", "--run-id", "one"], ["explain", "one", "r"]):
                seconds = []
                for _ in range(3):
                    start = time.perf_counter()
                    run(OUR_PROGRAMS / "dqctl", *command, *spark, folder=folder)
                    seconds.append(time.perf_counter() - start)
                rows, spread = (
                    round(workloads.PUBLIC_ROWS["flights"] * scale),
                    f"{min(seconds):.1f} to {max(seconds):.1f}",
                )
                yield f"{rows:,} rows, dqctl {command[0]}: {statistics.median(seconds):.1f} s ({spread})"


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.causes", description=__doc__)
    parser.add_argument("--spark", choices=["java", "sail"], default="java")
    parser.add_argument("--seed", type=int, default=2013)
    parser.add_argument("--time", type=float, nargs="+", metavar="SCALE", help="1 is six million rows.")
    given = parser.parse_args()
    where = "sail" if given.spark == "sail" else None
    try:
        for line in timings(given.time, where) if given.time else on_one_session(given.seed, where):
            print(line, flush=True)
    except BenchmarkError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
