# mypy: disable-error-code="union-attr"
"""Start Spark, open the tables and take the measurements, in the same way for every tool that runs on Spark."""

import math
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pyspark
from pyspark.sql import DataFrame, SparkSession

from benchmarks.work import Answers, Place, Trial, Work, repeated

MEGABYTE = 2**20


class Frames(dict[str, DataFrame]):
    """A dict of the workload's DataFrames by table name, which opens each table when it is first asked for."""

    def __init__(self, spark: SparkSession, work: Work) -> None:
        self.spark = spark
        self.work = work

    def __missing__(self, name: str) -> DataFrame:
        table = self.work.tables[name]
        if table.csv_schema:
            schema = None if self.work.guesses_types else table.csv_schema
            self[name] = self.spark.read.csv(table.path, schema, header=True, escape='"', inferSchema=not schema)
        else:
            self[name] = self.spark.read.parquet(table.path)
        return self[name]


Tool = Callable[[SparkSession, Work, Frames], Answers | None]


def time_on_spark(tool: Tool, work: Work, repeats: int | None) -> list[Trial]:
    spark = _session(work.place)
    trials = repeated(lambda: _timed(tool, spark, work), repeats)
    if work.watch_memory:
        trials[-1].figures |= _peak_memory(spark, lambda: _timed(tool, spark, work))
    return trials


def _session(place: Place) -> SparkSession:
    """Start the Spark session for `place`.

    A "cluster" is one executor process on this machine, with all its cores. For Spark Connect, the caller has put the
    server's URL into SPARK_REMOTE.
    """
    if place is Place.SAIL:
        from airflow_dq_provider.engine.runtime.sail import start_sail

        return start_sail({})
    if place is Place.CLUSTER:
        os.environ |= {"SPARK_HOME": str(Path(pyspark.__file__).parent), "SPARK_SCALA_VERSION": "2.13"}
        return SparkSession.builder.master(f"local-cluster[1,{os.cpu_count()},4096]").getOrCreate()
    return SparkSession.builder.getOrCreate()


def _timed(tool: Tool, spark: SparkSession, work: Work) -> Trial:
    if work.place is not Place.SAIL:  # Sail has no cache of tables to clear.
        spark.catalog.clearCache()  # A table that the previous run cached must not speed up this one.
    frames = Frames(spark, work)
    if not work.by_path:
        frames.update({name: frames[name] for name in work.tables})
    read_before, start = _megabytes_read(spark, work), time.perf_counter()
    answers = tool(spark, work, frames)
    return Trial(answers, {"seconds": time.perf_counter() - start, "read": _megabytes_read(spark, work) - read_before})


def _megabytes_read(spark: SparkSession, work: Work) -> float:
    """Return how many MiB Spark has read from files so far, or NaN unless Spark runs in local mode.

    The figure is right only for text files, because Hadoop does not count Parquet's vectored reads.
    """
    if work.place is not Place.LOCAL:
        return math.nan
    file_systems = spark._jvm.org.apache.hadoop.fs.FileSystem.getAllStatistics()
    return float(sum(statistics.getBytesRead() for statistics in file_systems) / MEGABYTE)


def _peak_memory(spark: SparkSession, run: Callable[[], object]) -> dict[str, float]:
    """Call `run`, and return the peak memory of the JVM and of Python in MiB.

    A JVM fills whatever heap it is given, so its figure is the most that survives a garbage collection, of which one is
    forced every half second.
    """
    management = spark._jvm.java.lang.management.ManagementFactory
    pools = management.getMemoryPoolMXBeans()
    live = []
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(run)
        while not running.done():
            wait([running], timeout=0.5)
            management.getMemoryMXBean().gc()
            live.append(sum(usage.getUsed() for pool in pools if (usage := pool.getCollectionUsage())))
        running.result()
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"jvm": max(live) / MEGABYTE, "python": resident / MEGABYTE}
