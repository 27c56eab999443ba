"""The options with which a local JVM starts and runs quickly. This module imports no pyspark."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from airflow_dq_provider.engine.runtime.class_archive import archive_flags
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.settings.settings import Settings

FATAL_ERROR_DEPTH = "spark.executor.killOnFatalError.depth"
# The option that lets an executor survive a stack overflow in a task, as from a user's regex. By default that ends the
# JVM, which on a local Spark is also the driver's.
SURVIVING_OPTIONS = {FATAL_ERROR_DEPTH: "0"}

# The name of an environment variable for the driver. It lists the `spark_options`, such as spark.jars, whose files
# `spark-submit` has already sent. The driver must not set those options again, because their paths exist only on the
# Airflow worker.
SENT_OPTIONS = "DQ_SENT_OPTIONS"

PAGE_SIZE = "8m"

_SMALL_JOB_BYTES = 64 * 2**20
_MOST_FILES = 1000
_JAVA_OPTION_VARIABLES = ("JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS", "SPARK_SUBMIT_OPTS")
_HEAP_MIB = 4096
_YOUNG_MIB_A_CORE = 128


def local_options(
    settings: Settings | None = None, tables: Iterable[str] = (), *, may_save_archive: bool = False
) -> dict[str, str]:
    """The Spark options that tune a local Spark, such as its memory and JVM flags, for a run on these tables."""
    cores = os.cpu_count() or 1
    # The stack is enlarged because Spark plans by recursion, and a sum of a few hundred columns overflows the default.
    flags = ["-Xlog:cds*=off", "-Xss16m", *archive_flags(may_save=may_save_archive)]
    if not _names_a_collector(settings):
        # A scan makes many short-lived objects. The parallel garbage collector frees them most cheaply if its young
        # generation is small, so NewRatio sizes that by the number of cores.
        flags += ["-XX:+UseParallelGC", f"-XX:NewRatio={max(2, _HEAP_MIB // (_YOUNG_MIB_A_CORE * cores) - 1)}"]
    if settings and _is_small_job(settings, tables):
        # Java's optimising JIT compiler is switched off, because a small job ends before the time spent on compiling is
        # won back.
        flags += ["-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=240m"]
    return {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": f"{_HEAP_MIB}m",
        "spark.driver.defaultJavaOptions": " ".join(flags),
        "spark.sql.shuffle.partitions": str(2 * cores),
        # Each broadcast join takes at least one page of memory, however few its rows, and the default page has up to
        # 64 MB. A few dozen rules on keys or large sets would then fill the heap.
        "spark.buffer.pageSize": PAGE_SIZE,
    }


def _is_small_job(settings: Settings, tables: Iterable[str]) -> bool:
    """Whether the run reads so little that the JVM should be tuned for a quick start.

    That is so if the run reads no catalog table, and all sources in the settings are a few small local files.
    """
    paths = [source.path or "" for source in settings.sources.values()]
    names = {table_key(name) for name in tables}
    if not names or not names <= {table_key(name) for name in settings.sources} or not all(map(os.path.exists, paths)):
        return False
    below = (file for path in map(Path, paths) for file in chain([path], path.rglob("*")))
    try:
        files = list(islice(below, _MOST_FILES))
        return len(files) < _MOST_FILES and sum(file.stat().st_size for file in files) < _SMALL_JOB_BYTES
    except OSError:
        return False


def _names_a_collector(settings: Settings | None) -> bool:
    """Whether the user has already chosen a garbage collector. Java refuses to start if two are named."""
    texts = [os.environ.get(name, "") for name in _JAVA_OPTION_VARIABLES]
    texts += settings.spark_options.values() if settings else ()
    conf = os.environ.get("SPARK_CONF_DIR") or f"{os.environ.get('SPARK_HOME')}/conf"
    with suppress(OSError):
        texts.append(Path(conf, "spark-defaults.conf").read_text("latin-1"))
    return any(re.search(r"\+Use\w+GC\b", text) for text in texts)
