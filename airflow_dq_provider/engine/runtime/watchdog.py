"""Giving up on Spark work that takes too long."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from datetime import timedelta
from typing import TypeVar

from pyspark.sql import SparkSession

from airflow_dq_provider.common.background import waited_for
from airflow_dq_provider.common.errors import SparkError
from airflow_dq_provider.common.names import first_few
from airflow_dq_provider.engine.runtime.sail import is_private_sail
from airflow_dq_provider.engine.runtime.threads import JobTag, in_callers_job_group
from airflow_dq_provider.rules.rule import Rule

Answer = TypeVar("Answer")

_NAMED_AT_MOST = 50
_MAY_NEVER_END = ("regex", "expression", "query", "condition")
_REMEDY = "Look for a regex that backtracks or a costly expression, or raise `timeout` in the settings."


class Watchdog:
    """Enforces a run's `timeout`. The time counts from the watchdog's creation, across all calls of `watch`."""

    def __init__(self, spark: SparkSession, limit: timedelta | None, remedy: str = _REMEDY) -> None:
        self._spark = spark
        self._seconds = limit.total_seconds() if limit else None
        self._remedy = remedy
        self._start = time.monotonic()

    def watch(self, work: Callable[[], Answer], doing: Callable[[], str]) -> Answer:
        """Run `work`, and return its answer.

        If the time runs out, cancel the work's Spark jobs and raise SparkError. `doing` returns a phrase for that
        message, such as "checking orders". The work runs in a thread that can be abandoned, because nothing can
        interrupt a regex in the JVM.
        """
        if self._seconds is None:
            return work()
        tag = JobTag(self._spark)

        def tagged() -> Answer:
            tag.add_to_this_thread()
            return work()

        seconds_left = self._start + self._seconds - time.monotonic()
        try:
            outcome: Future[Answer] = waited_for(in_callers_job_group(self._spark, tagged), seconds_left)
            if not outcome.done():
                raise SparkError(f"{self._stopped(doing())} {self._remedy}")
        except BaseException:  # Cancel the Spark jobs after a timeout, and also on Ctrl-C.
            # A busy Sail may not answer a request to cancel, so a Sail server that this process started is ended
            # instead.
            (self._spark.stop if is_private_sail(self._spark) else tag.cancel_jobs)()
            raise
        return outcome.result()

    def require_time_left(self, doing: str) -> None:
        """Raise SparkError if the time has run out. `doing` describes the current work, for the message.

        Work that runs in short steps calls this between the steps, instead of being run by `watch`.
        """
        if self._seconds is not None and time.monotonic() > self._start + self._seconds:
            raise SparkError(f"{self._stopped(doing)} Run again, or raise `timeout` in the settings.")

    def _stopped(self, doing: str) -> str:
        return f"Stopped at the timeout of {self._seconds:g} s, while {doing}."


def naming(rules: Sequence[Rule]) -> str:
    """The words "checking <rule ids>" for a timeout's message.

    Rules share their scans, so it is not known which rule was slow. Those with a regex or custom SQL are listed first,
    as the likeliest causes.
    """
    ordered = sorted(rules, key=lambda rule: not any(word in key for key in rule.kwargs for word in _MAY_NEVER_END))
    return f"checking {first_few([rule.rule_id for rule in ordered], _NAMED_AT_MOST)}"
