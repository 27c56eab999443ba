"""A lock that allows one writer at a time, on any file system that lists a file as soon as it is written.

A writer creates an empty file, its claim, and holds the lock if it then sees no other claim. Two that claim at the same
moment both delete their claims, and try again. The holder writes its claim anew every few seconds, so that others can
tell a slow holder from a dead one.
"""

import logging
import operator
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from tenacity import Retrying, retry_if_result, wait_random

from airflow_dq_provider.common.processes import is_of_ended_process, unique_name
from airflow_dq_provider.engine.storage.file_systems import FileSystem

RENEWAL_SECONDS = 10
# A writer that has not rewritten its lock file for this long is taken to be dead, and others may take the lock.
SILENCE_SECONDS = 60

_log = logging.getLogger("airflow_dq_provider.progress")


class FolderLock:
    """A lock among the writers of a folder, made of files in `folder` whose names start with `prefix`.

    Each writer creates one such file, its claim, and holds the lock if it then sees no other.
    """

    def __init__(self, files: FileSystem, folder: str, prefix: str) -> None:
        self._files = files
        self._folder = folder
        self._prefix = prefix
        self._name = f"{prefix}{unique_name()}"
        # For each other writer's lock file (by name and modification time), when this process first saw it. A live
        # writer keeps rewriting its file, so a file that stays unchanged for long belongs to a dead writer.
        self._first_seen: dict[tuple[str, int], float] = {}
        self._released = threading.Event()
        self._changing = threading.Lock()

    def acquire(self, while_waiting: Callable[[], None]) -> None:
        """Wait until the lock is held. `while_waiting` is called between tries, and may raise to give up."""
        if not self._try_to_claim():
            _log.info("Waiting for another run that writes in %s", self._folder)
            retrying = Retrying(
                retry=retry_if_result(operator.not_), wait=wait_random(0.1, 0.5), before_sleep=lambda _: while_waiting()
            )
            retrying(self._try_to_claim)
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def is_held(self) -> bool:
        """Whether this writer's lock file still exists. Another writer deletes it if it was not renewed in time."""
        return bool(self._files.entries(self._folder, self._name))

    def release(self) -> None:
        with self._changing:
            self._released.set()
            self._files.delete(f"{self._folder}/{self._name}")

    def _try_to_claim(self) -> bool:
        if self._has_living_rivals():
            return False
        self._write_claim()
        if self._has_living_rivals():
            self._files.delete(f"{self._folder}/{self._name}")
            return False
        return True

    def _write_claim(self) -> None:
        self._files.write(f"{self._folder}/{self._name}", b"")

    def _has_living_rivals(self) -> bool:
        """Whether another live writer has a lock file (a claim) in the folder. The claims of dead writers are removed.

        A writer is dead if its process has ended, or if its claim has not been rewritten for too long. This process
        times that by its own clock, so the machines' clocks need not agree.
        """
        claims = self._files.entries(self._folder, self._prefix)
        claims.pop(self._name, None)
        for name, claim in list(claims.items()):
            silence = time.monotonic() - self._first_seen.setdefault((name, claim.modified), time.monotonic())
            if silence > SILENCE_SECONDS or is_of_ended_process(name):
                self._files.delete(f"{self._folder}/{name}")
                del claims[name]
        return bool(claims)

    def _keep_renewing(self) -> None:
        while not self._released.wait(RENEWAL_SECONDS):
            # A failure to rewrite the lock file is ignored. The lock may then be lost, but the holder calls `is_held`
            # before it changes any output.
            with self._changing, suppress(Exception):
                if not self._released.is_set() and self.is_held():
                    self._write_claim()
