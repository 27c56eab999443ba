"""Letting the generator that evaluates a check be started again, without building the check's SQL again."""

from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

from airflow_dq_provider.checks.measures.kinds import Asking, Measure

T = TypeVar("T")


class Restartable(Generator[Sequence[Measure], Sequence[Any], T]):
    """Wraps the generator that `start` returns, and keeps `start` so that a fresh generator can be made.

    A rule with `group_by` evaluates its check many times, and calls `start` to avoid building the same SQL each time.
    """

    def __init__(self, start: Callable[[], Asking[T]]) -> None:
        self.start = start
        self._running = start()

    def send(self, values: Sequence[Any]) -> Sequence[Measure]:
        return self._running.send(values)

    def throw(self, *error: Any) -> Sequence[Measure]:
        return self._running.throw(*error)
