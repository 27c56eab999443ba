"""Work that may never end, and so must be possible to leave behind."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


def waited_for(work: Callable[[], T], seconds: float, name: str | None = None) -> Future[T]:
    """Its outcome, which is not `done()` if the time ran out. The work then goes on, in a thread of that name."""
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    # Not an executor's thread, which would keep the process alive.
    thread = Thread(target=attempt, name=name, daemon=True)
    thread.start()
    thread.join(seconds)
    return outcome
