"""Replacing the files in an output's folder with new ones.

One writer works at a time, and it refuses a folder that holds files which this package did not write. Where two folders
cannot be swapped in one step, a reader may briefly find no folder, or on an object store only some of the files.

A writer keeps these hidden entries beside the folder, and removes them when it is done:

    .dq-<key>-claim-...     the writer's claim on the lock
    .dq-<key>-rows-...      the new rows while Spark writes them
    .dq-<key>-old-...       the old rows, set aside until they are deleted
    .dq-<key>-journal       the record of a replacement that has begun and takes several steps

A writer that is killed leaves them behind. The next writer to take the lock finishes the replacement that the journal
records, and removes the other entries.
"""

import json
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice
from typing import Self
from uuid import uuid4

from pyspark.sql import SparkSession

from airflow_dq_provider.common.errors import SparkError, UsageError
from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.common.names import first_few
from airflow_dq_provider.engine.storage import manifests
from airflow_dq_provider.engine.storage.access import Probed, files_at, has_entries
from airflow_dq_provider.engine.storage.file_systems import FileSystem
from airflow_dq_provider.engine.storage.locks import FolderLock

# Before an output's folder is replaced, it is searched for files that this package did not write. The search stops
# after finding this many.
_MOST_TO_LIST = 1000


@dataclass(frozen=True, order=True)
class Destination:
    """What a write replaces: the whole output at `root`, or only its `subfolder`, such as `day=2024-01-31`."""

    root: str
    subfolder: str = ""

    def __str__(self) -> str:
        return f"{self.root}/{self.subfolder}" if self.subfolder else self.root

    def work_place(self) -> tuple[str, str]:
        """The folder in which a writer keeps its lock files and staged rows, and the prefix of their hidden names.

        To replace `out/orders`, a writer works in `out`. To replace `out/orders/day=1`, it works in `out/orders`, with
        the same prefix for every day. So only one partition of an output is written at a time.
        """
        folder, _, name = (self.root, "", "") if self.subfolder else self.root.rpartition("/")
        return folder, f".dq-{digest(name)}-"

    def has_leftovers(self, spark: SparkSession) -> bool:
        folder, prefix = self.work_place()
        return has_entries(spark, folder, prefix)


@dataclass(frozen=True)
class _Journal:
    """The record that a folder's files are being replaced, from which the next writer can finish if this one is killed.

    `staged` is the folder of the new files and `target` that of the old ones, both relative to the folder that holds
    this record. Each file's name is relative to its own folder.
    """

    staged: str
    target: str
    old_files: list[str]
    new_files: list[str]


class OutputFolder:
    """An output's folder whose files are to be replaced.

    Inside `with folder.locked()`, have Spark write the new files to `staging_url`, and then call `commit`.
    """

    def __init__(self, files: FileSystem, destination: Destination, scheme: str = "") -> None:
        """Set up the paths for replacing `destination`, whose `root` must be a result of `files.locate`.

        `scheme` is what Spark needs in front of that path: "file:" for a local one, and nothing for a URL.
        """
        self._files = files
        self._destination = destination
        self._folder, self._prefix = destination.work_place()
        self._target = str(destination).removeprefix(f"{self._folder}/")
        self._staged = f"{self._prefix}rows-{uuid4().hex[:8]}"
        self._journal = f"{self._prefix}journal"
        self._lock = FolderLock(files, self._folder, f"{self._prefix}claim-")
        self.url = f"{scheme}{self._folder}/{self._target}"
        self.staging_url = f"{scheme}{self._folder}/{self._staged}"

    @classmethod
    def at(cls, spark: SparkSession, destination: Destination, probed: Probed | None = None) -> Self:
        folder, _ = destination.work_place()
        if not destination.subfolder and folder.endswith(":/"):
            raise UsageError(f"The output {destination} is the top of a file system. Give it a folder of its own.")
        files, url = files_at(spark, folder, probed)
        root = files.locate(url + destination.root.removeprefix(folder))
        return cls(files, Destination(root, destination.subfolder), "file:" if root.startswith("/") else "")

    @contextmanager
    def locked(self, while_waiting: Callable[[], None] = lambda: None) -> Iterator[Self]:
        try:
            self._lock.acquire(while_waiting)
            self._tidy()
            yield self
        finally:
            # A failure to remove the temporary files is ignored: the next writer removes them, and an error from the
            # write itself matters more.
            with suppress(Exception):
                if self._lock.is_held():
                    self._tidy()
            with suppress(Exception):
                self._lock.release()

    def require_own_files(self) -> None:
        """Refuse a folder that holds any file which this package did not write."""
        target = self._path(self._target)
        parent, _, name = target.rpartition("/")
        if (entry := self._files.entries(parent, name).get(name)) and not entry.is_folder:
            raise UsageError(f"The output {target} would overwrite a file. Give it a folder of its own.")
        foreign = list(islice(manifests.foreign_files(self._files, target), _MOST_TO_LIST))
        if not foreign:
            return
        remedy = "Move those away, or give the output a folder of its own."
        if not self._destination.subfolder and any("=" in name.rpartition("/")[0] for name in foreign):
            remedy = f"A run with no partition never replaces partition folders: is one set in dq_tables? {remedy}"
        elif all(map(manifests.is_spark_file, foreign)):
            command = shlex.join(["dqctl", "adopt", self._destination.root])
            remedy = f"If Spark wrote them as this output's rows, allow that once with: {command}"
        raise UsageError(f"The output {target} would overwrite {_listed(foreign)}, of which it has no record. {remedy}")

    def require_own_table(self) -> None:
        """Refuse to overwrite a Hudi table, or the like, that this package did not write.

        Hudi adds and removes files by itself, so they cannot be compared with a list. A readable `_dq_manifest` file in
        the folder is taken as proof that this package wrote the table.
        """
        if manifests.read_manifest(self._files, self._path(self._target)) is None:
            self.require_own_files()

    def table_mark(self) -> str | None:
        return manifests.read_table_mark(self._files, self._path(self._target))

    def mark_table(self, mark: str, run_id: str | None) -> None:
        self.require_lock()
        manifests.write_manifest(self._files, self._path(self._target), run_id, {}, table=mark)

    def require_room_for_a_table(self) -> None:
        """Refuse to create a Delta or Iceberg table in a folder that already has files.

        Files are allowed if the folder's `_dq_manifest` says that this package began the table. They are then left over
        from a first write that was killed.
        """
        found = manifests.files_in(self._files, self._path(self._target))
        names = (name for name, _ in found if not manifests.holds_no_rows(name))
        if not self.table_mark() and (others := list(islice(names, _MOST_TO_LIST))):
            raise UsageError(
                f"The output {self._destination} is to be one table, but it holds {_listed(others)}. "
                "Move those away, or give the output a folder of its own."
            )

    def add_staged(self, name: str, content: bytes) -> None:
        self._files.write(f"{self._path(self._staged)}/{name}", content)

    def rename_staged(self, extension: str, new_extension: str) -> None:
        """Change the extension of the files at `staging_url`, as from `a.txt.gz` to `a.json.gz`."""
        staged = self._path(self._staged)
        for name in self._names_in(staged):
            start, found, end = name.rpartition(extension)
            if found and "/" not in end:
                self._files.move(f"{staged}/{name}", f"{staged}/{start}{new_extension}{end}")

    def require_only_like_partitions(self) -> None:
        """Refuse to write a partition such as `day=1` beside data files, or beside folders that are not `day=...`.

        Spark could not read such a mixture as one partitioned table.
        """
        folder = self._folder
        for part in self._destination.subfolder.split("/"):
            column = part.partition("=")[0]
            others = [
                name
                for name, entry in sorted(self._files.entries(folder).items())
                if not name.startswith((".", f"{column}=")) and (entry.is_folder or not name.startswith("_"))
            ]
            if others:
                raise UsageError(
                    f"The output {folder} is to hold a folder for each {column}, but it holds {_listed(others)}. "
                    "Move those away, or give the output a folder of its own."
                )
            folder = f"{folder}/{part}"

    def commit(self, run_id: str) -> None:
        """Replace the folder's files with the new ones that Spark wrote to `staging_url`."""
        files, staged, target = self._files, self._path(self._staged), self._path(self._target)
        sizes = dict(manifests.files_in(files, staged))
        if not sizes:
            raise SparkError(f"The rows that Spark wrote for {self._destination} are not found. Check its mounts.")
        manifests.write_manifest(files, staged, run_id, sizes)
        self.require_own_files()
        self.require_lock()
        if not files.exchange(staged, target):
            journal = _Journal(self._staged, self._target, self._names_in(target), [*sizes, manifests.MANIFEST])
            files.write(self._path(self._journal), json.dumps(asdict(journal)).encode())
            self._finish(journal)

    def commit_table(self, run_id: str, overwrite: Callable[[str], None]) -> None:
        """Replace the rows of a Hudi table, or the like. `overwrite(url)` must write them in that format."""
        mark_as_ours = partial(manifests.write_manifest, self._files, self._path(self._target), run_id, {})
        self.require_lock()
        # The folder is marked as this package's before the write. Otherwise, if a first write were killed, later runs
        # would take its files for someone else's and refuse to replace them.
        mark_as_ours()
        overwrite(self.url)
        mark_as_ours()  # Hudi's overwrite empties the folder, so the `_dq_manifest` file is written again.

    def require_lock(self) -> None:
        if not self._lock.is_held():
            raise SparkError(f"Another run took over {self._destination} while this one was silent. Run it again.")

    def _finish(self, journal: _Journal) -> None:
        """Replace the old files with the staged new ones that `journal` lists, and then delete the journal's file.

        If this is interrupted at any step, repeating it is safe.
        """
        files, staged, target = self._files, self._path(journal.staged), self._path(journal.target)
        waiting = self._names_in(staged)
        is_all_waiting = set(waiting) == set(journal.new_files)
        if files.moves_folders() and is_all_waiting and set(self._names_in(target)) <= set(journal.old_files):
            parent, _, name = target.rpartition("/")
            if name in files.entries(parent, name):
                files.move(target, self._path(f"{self._prefix}old-{uuid4().hex[:8]}"))
            files.move(staged, target)
        else:
            # _SUCCESS is deleted first and moved in last, so that a reader which waits for it does not start on a
            # half-replaced folder.
            leaving = {*journal.old_files}.difference(journal.new_files).union(waiting)
            for name in sorted(leaving, key=lambda name: name != manifests.SUCCESS):
                files.delete(f"{target}/{name}")
            for name in sorted(waiting, key=lambda name: name == manifests.SUCCESS):
                files.move(f"{staged}/{name}", f"{target}/{name}")
        files.delete(self._path(self._journal))

    def _tidy(self) -> None:
        names = self._files.entries(self._folder, self._prefix)
        if self._journal in names:
            # A writer was killed while it replaced the output's files, so finish the steps that its journal file lists.
            # If the journal is incomplete JSON, the writer died before it moved any file, and nothing needs finishing.
            with suppress(json.JSONDecodeError):
                self._finish(_Journal(**json.loads(self._files.read(self._path(self._journal)))))
            # The entries are listed again, because finishing the replacement may have added a folder of old rows.
            names = self._files.entries(self._folder, self._prefix)
        for name in names:
            if not name.startswith(f"{self._prefix}claim-"):
                # A leftover temporary folder may resist deletion, if a killed run's Spark job is still writing in it.
                with suppress(OSError):
                    self._files.delete(self._path(name))

    def _names_in(self, folder: str) -> list[str]:
        return [name for name, _ in manifests.files_in(self._files, folder)]

    def _path(self, name: str) -> str:
        return f"{self._folder}/{name}"


def _listed(names: list[str]) -> str:
    return first_few(names) + " at least" * (len(names) == _MOST_TO_LIST)
