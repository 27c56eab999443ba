"""Finding the broken item when work on several items fails, so that the other items still get their answers."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from pyspark.errors import AnalysisException

from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.row_errors import USE_JAVA
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.runtime.spark_errors import UnreadableTableError, blame

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def isolating(attempt: Callable[[Sequence[Item]], Sequence[Answer]], items: Sequence[Item]) -> list[Answer | RuleError]:
    """Call `attempt` on the items, and return an answer or an error for each item.

    All items are tried together. If that fails, each half is tried, and so on down to single items. If the failure is
    that a table cannot be read, all items get that error with no further tries.
    """
    if not items:
        return []
    try:
        return list(attempt(items))
    except Exception as failure:
        error = blame(failure)
        if dialect.on_sail() and isinstance(failure, AnalysisException) and type(error) is RuleError:
            error = error if USE_JAVA in str(error) else RuleError(f"{error}; if the rule is sound, {USE_JAVA}")
    if len(items) == 1 or isinstance(error, UnreadableTableError):
        return [error] * len(items)
    middle = len(items) // 2
    return isolating(attempt, items[:middle]) + isolating(attempt, items[middle:])
