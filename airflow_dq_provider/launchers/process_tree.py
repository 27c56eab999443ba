"""Ending a process with everything that it started."""

import time
from contextlib import suppress
from uuid import uuid4

import psutil

_MARK = "DQ_SUBMISSION"
# The time that a JVM gets to tell its cluster that it is leaving. Airflow gives a stopped task five seconds in all.
_GRACE_SECONDS = 2


class ProcessTree:
    """The processes that were started with `environment`, and their descendants.

    They are recognised by an inherited environment variable, because an orphan cannot be found through its parent.
    """

    def __init__(self) -> None:
        self.environment = {_MARK: uuid4().hex}

    def end(self) -> None:
        for process in self._members():
            with suppress(psutil.Error):
                process.terminate()
        deadline = time.monotonic() + _GRACE_SECONDS
        while (members := self._members()) and time.monotonic() < deadline:
            time.sleep(0.1)
        for process in members:
            with suppress(psutil.Error):
                process.kill()

    def _members(self) -> list[psutil.Process]:
        processes = psutil.process_iter(["environ"], ad_value={})
        return [process for process in processes if process.info["environ"].get(_MARK) == self.environment[_MARK]]
