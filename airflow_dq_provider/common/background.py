"""Running a function with a time limit, and abandoning it if it does not return."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


def waited_for(work: Callable[[], T], seconds: float, name: str | None = None) -> Future[T]:
    """Run `work` in a thread called `name`, and wait at most `seconds` for it.

    If the time ran out, the returned future is not `done()`, and the work goes on in the background.
    """
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    # A daemon thread lets the process exit while the work hangs. A ThreadPoolExecutor's thread would not.
    thread = Thread(target=attempt, name=name, daemon=True)
    thread.start()
    thread.join(seconds)
    return outcome
