"""Giving up on Spark work that takes too long."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from datetime import timedelta
from typing import TypeVar

from pyspark.sql import SparkSession

from airflow_dq_provider.common.background import waited_for
from airflow_dq_provider.common.errors import SparkError
from airflow_dq_provider.engine.runtime.threads import JobTag, in_callers_job_group
from airflow_dq_provider.rules.rule import Rule

Answer = TypeVar("Answer")

_NAMED_AT_MOST = 50
_MAY_NEVER_END = ("regex", "expression", "query", "condition")
_REMEDY = "Look for a regex that backtracks or a costly expression, or raise `timeout` in the settings."


class Watchdog:
    """All that it watches must end within `limit` from now."""

    def __init__(self, spark: SparkSession, limit: timedelta | None, remedy: str = _REMEDY) -> None:
        self._spark = spark
        self._seconds = limit.total_seconds() if limit else None
        self._remedy = remedy
        self._start = time.monotonic()

    def watch(self, work: Callable[[], Answer], doing: Callable[[], str]) -> Answer:
        """The work runs in a thread that can be left behind, since nothing interrupts a regex in the JVM."""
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
        except BaseException:  # Also Ctrl-C.
            tag.cancel_jobs()
            raise
        return outcome.result()

    def require_time_left(self, doing: str) -> None:
        """For work that can stop itself."""
        if self._seconds is not None and time.monotonic() > self._start + self._seconds:
            raise SparkError(f"{self._stopped(doing)} Run again, or raise `timeout` in the settings.")

    def _stopped(self, doing: str) -> str:
        return f"Stopped at the timeout of {self._seconds:g} s, while {doing}."


def naming(rules: Sequence[Rule]) -> str:
    """Rules in progress share their scans, so the likely culprits come first."""
    ordered = sorted(rules, key=lambda rule: not any(word in key for key in rule.kwargs for word in _MAY_NEVER_END))
    more = f" and {len(rules) - _NAMED_AT_MOST} more" if len(rules) > _NAMED_AT_MOST else ""
    return f"checking {', '.join(rule.rule_id for rule in ordered[:_NAMED_AT_MOST])}{more}"
