"""Time a daily run of the monitors, and compare it with reading every column of the same partition."""

import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq  # type: ignore[import-untyped]
from pyspark.sql import SparkSession
from sqlalchemy import func, select

from airflow_dq_provider.launchers.in_process import InProcess
from airflow_dq_provider.results.profiles import HISTORY_LENGTH
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.runner import runner
from airflow_dq_provider.runner.request import Request, new_run
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.tables import dq_profiles
from benchmarks.work import BenchmarkError
from benchmarks.workspace import HOME, made_once

_TODAY = date(2024, 3, 6)
_ROWS_OF_AN_EARLIER_DAY = 2_000  # The earlier days are kept small, because the timed runs do not read them.


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    has_key: bool = True  # In a table with no unique key, the monitors look for duplicates of whole rows.
    tables: int = 1
    earlier_days: int = HISTORY_LENGTH

    def __str__(self) -> str:
        return f"{self.tables} x {self.rows:,} rows x {self.columns} columns, {'a' if self.has_key else 'no'} key"


SHAPES = {
    "long": Shape(10_000_000, 20),
    "long-no-key": Shape(10_000_000, 20, has_key=False),
    "wide": Shape(400_000, 500),
    "wide-no-key": Shape(400_000, 500, has_key=False),
    "medium": Shape(1_000_000, 20),
    "modest": Shape(50_000, 20),
    "small": Shape(2_000, 20),
    **{f"{count}-tables": Shape(200, 10, tables=count, earlier_days=8) for count in (30, 300)},
}


def _rows(shape: Shape, count: int, day: date, first_id: int) -> pa.Table:
    """Make up a day's rows: an id, a time, and columns that are in turn amounts, categories, integers and free text."""
    random, ids = np.random.default_rng([day.toordinal(), first_id]), first_id + np.arange(count)
    words = pa.array([f"word {number}" for number in range(50_000)])
    makers: list[Callable[[], pa.Array]] = [
        lambda: pa.array(random.lognormal(3, 1, count).round(2), mask=random.random(count) < 0.02),
        lambda: words.take(random.integers(0, 8, count)),
        lambda: pa.array(random.integers(0, 1000, count)),
        lambda: words.take(random.integers(0, len(words), count)),
    ]
    times = np.datetime64(day, "us") + random.integers(0, 86_400 * 10**6, count).astype("timedelta64[us]")
    columns = {"id": pa.array(ids if shape.has_key else ids % 500), "at": pa.array(times, pa.timestamp("us", "UTC"))}
    return pa.table(columns | {f"c{place}": makers[place % 4]() for place in range(shape.columns - 2)})


def _write(shape: Shape, folder: Path) -> None:
    for back in range(shape.earlier_days + 1):
        day = _TODAY - timedelta(back)
        (partition := folder / "t0" / f"dt={day}").mkdir(parents=True)
        count, files = (
            (min(shape.rows, _ROWS_OF_AN_EARLIER_DAY), 1) if back else (shape.rows, 8 if shape.rows > 100_000 else 1)
        )
        for file in range(files):
            pq.write_table(_rows(shape, count // files, day, file * count // files), partition / f"{file}.parquet")
    for table in range(1, shape.tables):
        shutil.copytree(folder / "t0", folder / f"t{table}")


def _timed(work: Callable[[], object]) -> tuple[float, float]:
    """Run `work`, and return its elapsed seconds and the CPU seconds of this process and its children."""

    def cpu() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in (psutil.Process(), *psutil.Process().children(recursive=True)))

    start, cpu_at_start = time.perf_counter(), cpu()
    work()
    return time.perf_counter() - start, cpu() - cpu_at_start


def measure(spark: SparkSession, name: str, repeats: int, scratch: Path) -> Iterator[str]:
    shape = SHAPES[name]
    folder = made_once(HOME / "monitors" / name, lambda new: _write(shape, new))
    paths = {f"t{table}": f"{folder}/t{table}" for table in range(shape.tables)}
    settings, store = Settings().with_tables(paths), Store(f"sqlite:///{scratch}/{name}.db")
    store.import_rules(RuleBook(tables=[TableOptions(table_name="t*", partition_column="dt", monitor=True)]))

    def monitor(day: date = _TODAY) -> None:
        report = runner.run(Request(new_run(settings, day), settings, store), InProcess(session=spark))
        if report.counts["error"] or len(report.results) != 9 * shape.tables:
            raise BenchmarkError(f"{name}: {[each.message for each in report.results if each.status == 'error']}")

    def read() -> None:
        for path in paths.values():
            spark.read.parquet(f"{path}/dt={_TODAY}").write.format("noop").mode("overwrite").save()

    def jobs_so_far() -> int:
        context: Any = spark.sparkContext
        return int(context._jsc.sc().dagScheduler().numTotalJobs())

    jobs_at_start = jobs_so_far()
    first_run = _timed(lambda: monitor(_TODAY - timedelta(1)))
    jobs_after_first_run = jobs_so_far()
    monitor()
    daily_jobs = jobs_so_far() - jobs_after_first_run
    # The first pair of timings is discarded, because it only warms up the JVM.
    _, *pairs = ((*_timed(monitor), *_timed(read)) for _ in range(repeats + 1))
    ours, our_cpu, reading, reading_cpu = map(median, zip(*pairs, strict=True))
    size = store.read(lambda db: db.scalar(select(func.max(func.length(dq_profiles.c.profile)))))
    yield (
        f"{shape}: monitors {ours:.2f} s, reading {reading:.2f} s, ratio {ours / reading:.2f}; "
        f"CPU {our_cpu:.1f} s and {reading_cpu:.1f} s, ratio {our_cpu / reading_cpu:.2f}; "
        f"{daily_jobs} Spark jobs; first run {first_run[0]:.1f} s and {jobs_after_first_run - jobs_at_start} jobs; "
        f"a profile has {size:,} characters"
    )
