"""Suggest rules from a month of daily flights, then count their alarms on later days and on planted faults.

Run it with `python -m benchmarks.trends.daily_suggestions [--month 1]`. It runs on Sail.
"""

import shutil
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]
from pyarrow import csv
from pyspark.sql import SparkSession

from airflow_dq_provider import load_rules, validate
from airflow_dq_provider.engine.runtime.session import spark_session
from airflow_dq_provider.engine.suggestions import suggested
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rule_files.suggestions import suggested_file
from airflow_dq_provider.settings.settings import Settings
from demo.run_demo import lay_out_flights

LOOKED_UP = ("airlines", "airports")


def changed(name: str, change: Callable[[Any], Any], every: int = 1) -> Callable[[Any], Any]:
    """Return a function that plants a fault in a day's rows, by applying `change` to a column in one row of `every`."""

    def plant(day: Any) -> Any:
        values = [each if n % every or each is None else change(each) for n, each in enumerate(day[name].to_pylist())]
        return day.set_column(day.column_names.index(name), name, pa.array(values))

    return plant


FAULTS: dict[str, Callable[[Any], Any]] = {
    "half of the rows missing": lambda day: day.slice(len(day) // 2),
    "a fifth of the rows missing": lambda day: day.slice(len(day) // 5),
    "loaded twice": lambda day: pa.concat_tables([day, day]),
    "a column renamed": lambda day: day.rename_columns({"dest": "destination"}),
    "a column retyped": changed("flight", str),
    "nulls in 1% of origin": changed("origin", lambda _: None, 100),
    "nulls in 10% of dep_time": changed("dep_time", lambda _: None, 10),
    "nulls in 50% of dep_time": changed("dep_time", lambda _: None, 2),
    "one unknown carrier": changed("carrier", lambda _: "ZZ", 10_000),
    "an unknown dest in 1% of rows": changed("dest", lambda _: "ZZZ", 100),
    "an unknown dest in 20% of rows": changed("dest", lambda _: "ZZZ", 5),
    "distance in kilometres": changed("distance", lambda miles: int(miles * 1.609)),
    "air_time in hours": changed("air_time", lambda minutes: minutes // 60),
    "dep_delay in seconds": changed("dep_delay", lambda minutes: minutes * 60),
}


def measure(spark: SparkSession, folder: Path, month: int) -> Iterator[str]:
    data, days = lay_out_flights(folder).parent / "data", [date(2013, 1, 1) + timedelta(n) for n in range(365)]
    flights = csv.read_csv(data / "flights.csv", convert_options=csv.ConvertOptions(strings_can_be_null=True))
    sources = {"flights": str(folder / "flights"), **{name: str(data / f"{name}.csv") for name in LOOKED_UP}}

    def rows_of(day: date) -> Any:
        return flights.filter((pc.field("month") == day.month) & (pc.field("day") == day.day))

    def deliver(day: date, rows: Any) -> None:
        (partition := folder / f"flights/dt={day}").mkdir(parents=True, exist_ok=True)
        pq.write_table(rows, partition / "0.parquet")
        # Partitions older than 50 days are deleted, because no suggested trend rule looks that far back.
        shutil.rmtree(folder / f"flights/dt={day - timedelta(50)}", ignore_errors=True)

    for day in (each for each in days if each.month == month):
        deliver(last := day, rows_of(day))
    start, run = time.perf_counter(), Run(reference_date=datetime(2013, month, last.day, tzinfo=UTC))
    found = suggested(spark, run, sources, Settings.model_validate({"sources": sources}))
    (path := folder / "suggested.yaml").write_text(suggested_file(found))
    rules = load_rules(path).only(lambda rule: rule.table_name == "flights")
    yield f"{len(rules)} rules in {time.perf_counter() - start:.1f} s"

    def alarms(day: date, rows: Any) -> list[str]:
        deliver(day, rows)
        results = validate(rules, spark=spark, settings={"sources": sources}, reference_date=day).results
        return [each.rule_id.removeprefix("flights.") for each in results if each.status in ("failed", "error")]

    for fault, plant in FAULTS.items():
        yield f"{fault}: {', '.join(alarms(last + timedelta(1), plant(rows_of(last + timedelta(1))))) or 'MISSED'}"
    untouched = {day: alarms(day, rows_of(day)) for day in days if day > last}
    noisy = {f"{day:%b %d}": each for day, each in untouched.items() if each}
    yield f"Untouched days with an alarm: {len(noisy)} of {len(untouched)}: {', '.join(noisy)}"
    yield f"By rule: {dict(Counter(rule for each in noisy.values() for rule in each).most_common())}"


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.trends.daily_suggestions", description=__doc__)
    parser.add_argument("--month", type=int, default=1, choices=range(1, 12), help="The month to learn from.")
    month = parser.parse_args().month
    with TemporaryDirectory() as name, spark_session("sail", Settings()) as spark:
        for line in measure(spark, Path(name), month):
            print(line, flush=True)


if __name__ == "__main__":
    main()
