"""Running Spark queries side by side, so that planning one overlaps with scanning another."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar
from uuid import uuid4

import pyspark
from pyspark.sql import SparkSession

from airflow_dq_provider.engine.runtime.session import is_connect

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_THREADS = 4


def side_by_side(spark: SparkSession, work: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """Call `work` on each item in a few threads, and return the answers in the order of the items."""
    if len(items) < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(_THREADS, thread_name_prefix="dq")
    try:
        futures = [pool.submit(in_callers_job_group(spark, work), item) for item in items]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class JobTag:
    """Tags the Spark jobs of chosen threads, so that those jobs can be cancelled without the session's other jobs."""

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._name = f"dq-{uuid4().hex}"

    def add_to_this_thread(self) -> None:
        spark = self._spark
        (spark.addTag if is_connect(spark) else spark.sparkContext.addJobTag)(self._name)

    def cancel_jobs(self) -> None:
        spark = self._spark
        with suppress(Exception):  # Cancelling fails if Spark has died, and then no job is left to cancel.
            (spark.interruptTag if is_connect(spark) else spark.sparkContext.cancelJobsWithTag)(self._name)


def in_callers_job_group(spark: SparkSession, work: Callable[..., Any]) -> Any:
    """Wrap `work` so that, in another thread, it has the calling thread's Spark job group, tags and session."""
    inherit: Any = pyspark.inheritable_thread_target
    if is_connect(spark):
        return inherit(spark)(work)

    def in_session(*arguments: Any) -> Any:
        # Make the Spark session the active one in this new thread. Otherwise parts of Spark's analyser would use
        # default settings, such as for the time zone, in place of the session's.
        session: Any = spark
        session._jvm.SparkSession.setActiveSession(session._jsparkSession)
        return work(*arguments)

    return inherit(spark)(in_session) if pyspark.__version__ >= "4" else inherit(in_session)
