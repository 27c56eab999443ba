"""Time a range of dates against a command for each date, and what `lookback` adds to a daily run.

Usage: python -m benchmarks.ranges SPARK range ROWS_PER_DAY DAYS
       python -m benchmarks.ranges SPARK lookback ROWS_PER_DAY TABLES

SPARK is `sail`, or a master such as `local[2]`.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from importlib import import_module
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa

from airflow_dq_provider.launchers.in_process import InProcess
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.runner import runner
from airflow_dq_provider.runner.request import Request
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.store import Store
from benchmarks.table_formats import RULES

DAYS = [date(2024, 1, 1) + timedelta(number) for number in range(7)]
LAYOUTS = ("folders", "flat", "delta")


def deliver(path: Path, layout: str, day: date, count: int) -> None:
    ids = np.arange(count) + day.toordinal() * count
    columns = {"id": ids, "customer": ids * 7919 % 100_000, "total": ids * 31 % 50_000 / 100}
    texts = {"status": np.array(["new", "paid", "sent", "lost"])[ids % 4], "sku": [f"SKU-{n}" for n in ids % 9973]}
    rows = pa.table({**columns, **texts, "day": pa.repeat(day, count)})
    if layout == "delta":
        import_module("deltalake").write_deltalake(path, rows, mode="append", partition_by=["day"])
    else:
        import_module("pyarrow.parquet").write_to_dataset(
            rows, path, partition_cols=["day"] if layout == "folders" else None
        )


def new_store(path: Path, tables: list[str], lookback: str | None = None) -> Store:
    rules = [{**rule, "table_name": name, "rule_id": f"{name}.{rule['rule_id']}"} for name in tables for rule in RULES]
    store = Store(f"sqlite:///{path}")
    options = TableOptions(table_name="*", partition_column="day", lookback=lookback)
    store.import_rules(RuleBook(rules, tables=[options]))
    return store


def time_range(folder: Path, spark: str, count: int, length: int) -> None:
    """Time checking `length` days with one `dqctl run --from --to`, and with a separate command for each day.

    Whole processes are timed, so each figure includes the starts of Spark.
    """
    days = [DAYS[0] + timedelta(number) for number in range(length)]
    for day in days:
        deliver(folder / "t", "folders", day, count)
    new_store(folder / "dq.db", ["t"])
    (folder / "dq.yaml").write_text("sources: {t: {path: t, format: parquet}}")
    command = [str(Path(sys.executable).with_name("dqctl")), "run", "--config", "dq.yaml", "--spark", spark]
    ways = {
        "One range": [["--from", str(days[0]), "--to", str(days[-1])]],
        "A command for each day": [["--reference-date", str(day)] for day in days],
    }
    for name, calls in ways.items():
        start = time.perf_counter()
        for options in calls:
            subprocess.run([*command, *options], cwd=folder, check=True, capture_output=True)
        print(f"{name}: {time.perf_counter() - start:.1f} s")


def daily_seconds(folder: Path, spark: str, layout: str, count: int, tables: int) -> Iterator[tuple[float, float]]:
    """Yield, for each day, the seconds of a run without `lookback` and of one with it, on one Spark session."""
    names = [f"t{number}" for number in range(tables)]
    source = {"path": str(folder / layout), "format": "delta" if layout == "delta" else "parquet"}
    settings = Settings.model_validate({"sources": dict.fromkeys(names, source)})
    plain, watched = (new_store(folder / f"{layout}{each}.db", names, each) for each in (None, "3d"))

    def timed(store: Store, day: date) -> float:
        run, start = Run(reference_date=datetime(day.year, day.month, day.day, tzinfo=UTC)), time.perf_counter()
        report = runner.run(Request(run, settings, store), InProcess(spark, keeps_session=True))
        assert report.success
        assert not report.rechecks
        return time.perf_counter() - start

    for day in DAYS:
        deliver(folder / layout, layout, day, count)
        yield timed(plain, day), timed(watched, day)


def main(spark: str, what: str, count: str, how_many: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if what == "range":
            time_range(Path(folder), spark, int(count), int(how_many))
            return
        # Delta is timed only on Sail, because JVM Spark would need an extra jar to read it.
        for layout in LAYOUTS if spark == "sail" else LAYOUTS[:2]:
            # The first three days are not counted, because they have fewer earlier partitions than the lookback of
            # three days covers.
            seconds = [*daily_seconds(Path(folder), spark, layout, int(count), int(how_many))][3:]
            plain, watched = map(median, zip(*seconds, strict=True))
            print(f"{layout}: {plain:.2f} s, and {watched:.2f} s with lookback")


if __name__ == "__main__":
    main(*sys.argv[1:])
