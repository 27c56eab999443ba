"""Giving up on Spark work that takes too long."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from pyspark.sql import SparkSession

from airflow_dq_provider.engine.session import is_connect
from airflow_dq_provider.engine.threads import in_callers_job_group
from airflow_dq_provider.model.errors import TimedOutError

Answer = TypeVar("Answer")


def within(spark: SparkSession, seconds: float, work: Callable[[], Answer], explain: Callable[[], str]) -> Answer:
    """The work runs in a thread that can be left behind, since nothing interrupts a regex in the JVM."""
    outcome: Future[Answer] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    worker = threading.Thread(target=in_callers_job_group(spark, attempt), daemon=True)
    worker.start()
    worker.join(max(seconds, 0))
    if outcome.done():
        return outcome.result()
    message = explain()
    with suppress(Exception):
        spark.interruptAll() if is_connect(spark) else spark.sparkContext.cancelAllJobs()
    raise TimedOutError(message)
