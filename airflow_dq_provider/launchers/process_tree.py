"""Ending a process with everything that it started."""

import time
from contextlib import suppress
from uuid import uuid4

import psutil

_MARK = "DQ_SUBMISSION"
# A JVM tells its cluster that it is leaving. Airflow allows a stopped task five seconds in all.
_GRACE_SECONDS = 2


class ProcessTree:
    """Knows its members by a variable that they inherit, since an orphan has lost its parent."""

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
