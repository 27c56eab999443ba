"""Measure which planted faults the monitors catch, and their false alarms. With --cost, time them instead."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark.sql import SparkSession

from airflow_dq_provider.engine.runtime.session import spark_session
from airflow_dq_provider.settings.settings import Settings
from benchmarks.monitors import accuracy, cost
from benchmarks.monitors.tables import TABLES

# The monitors' thresholds were tuned on the first period alone, so only the second shows how they do on new data.
PERIODS = {"tuning": (date(2013, 1, 15), date(2013, 6, 30)), "held-out": (date(2013, 7, 1), date(2013, 12, 31))}


def _lines(title: str, tally: accuracy.Tally, *, with_notes: bool) -> Iterator[str]:
    yield title
    for kind, days in tally.days.items():
        yield f"  {kind}: alarms on {tally.alarms[kind]} of {days} days, {tally.single_alarms[kind]} from one monitor"
    yield from (f"    {note}" for note in tally.notes if with_notes)


def _accuracy(spark: SparkSession, name: str, options: Namespace, scratch: Path) -> Iterator[str]:
    table, (first, last) = TABLES[name](), PERIODS[options.period]
    days = [first + timedelta(number) for number in range((last - first).days + 1)]
    with_rows = [day for day in days if day in table.days]
    if options.real_runs:
        tally = accuracy.by_real_runs(spark, table, with_rows[:: options.real_runs], scratch / name)
        yield from _lines(f"{name}, first runs from end to end", tally, with_notes=options.notes)
        return
    profiles = accuracy.profiles_of(spark, table, with_rows, scratch / name)
    tally = accuracy.replayed(profiles, days, is_daily_run=False)
    yield from _lines(f"{name}, each day as a first run", tally, with_notes=options.notes)
    tally = accuracy.replayed({accuracy.UNTOUCHED: profiles[accuracy.UNTOUCHED]}, days, is_daily_run=True)
    yield from _lines(f"{name}, run every day", tally, with_notes=options.notes)


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.monitors", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=[*TABLES])
    parser.add_argument("--period", choices=PERIODS, default="held-out")
    parser.add_argument("--real-runs", type=int, metavar="N", help="Check every Nth day with `validate`.")
    parser.add_argument("--notes", action="store_true", help="List each miss and each false alarm.")
    parser.add_argument("--cost", nargs="*", choices=cost.SHAPES, help="Time these shapes of table, or all.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--spark", metavar="WHERE", help="As for `dqctl run`. --cost cannot use Sail.")
    parser.add_argument("--explain", action="store_true", help="Show each scan and its time.")
    options = parser.parse_args()
    logging.basicConfig(format="%(message).120s")
    logging.getLogger("airflow_dq_provider.plan").setLevel(logging.DEBUG if options.explain else logging.INFO)
    with TemporaryDirectory() as scratch, spark_session(options.spark, Settings()) as spark:
        if options.cost is None:
            parts = [_accuracy(spark, name, options, Path(scratch)) for name in options.tables]
        else:
            parts = [cost.measure(spark, name, options.repeats, Path(scratch)) for name in options.cost or cost.SHAPES]
        for part in parts:
            print(*part, sep="\n", flush=True)


if __name__ == "__main__":
    main()
