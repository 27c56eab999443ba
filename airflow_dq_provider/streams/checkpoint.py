"""The checkpoint: the folder in which a stream keeps its state and its waiting rows.

    stream.json                     the ledger, which is the stream's saved state
    sources/<n>/progress/           Spark's record of what it has read
    sources/<n>/landing/<batch>/    rows that Spark has written, in a folder for each slot
    sources/<n>/spool/<slot>/       rows that wait to be checked, or to be checked again

A slot is the start of a window, or the reason why rows fit in no window.
Saving the ledger is the one step that commits. `tidy` then makes the folders match the ledger, and is safe to repeat.
"""

import fcntl
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from airflow_dq_provider.common.errors import DQError, UsageError
from airflow_dq_provider.settings.streaming import slot_named
from airflow_dq_provider.streams.ledger import (
    FORMAT_VERSION,
    OLDEST_FORMAT_VERSION,
    Ledger,
    Pile,
    SourceState,
    differences,
)
from airflow_dq_provider.streams.timeline import slot_for

_LEDGER, _NEXT_LEDGER, _LOCK = "stream.json", "stream.json.new", "lock"
_START_ANEW = "or name a new checkpoint_dir, which reads the sources again from their start"


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    ledger: Ledger

    @classmethod
    @contextmanager
    def opened(cls, folder: Path, wanted: Ledger) -> Iterator[Self]:
        """Open and lock the checkpoint folder, and yield it.

        `wanted` is the state with which a new stream would start under the current settings, and an empty folder gets
        that state. A checkpoint that has already read rows or closed a window is refused if it was made with other
        settings, such as another window length.
        """
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = (folder / _LOCK).open("a")
        except OSError as error:
            raise UsageError(f"Cannot use {folder} as checkpoint_dir: {error.strerror}.") from None
        with lock:
            try:
                # The lock keeps a second stream out. The operating system releases it however the process ends, so a
                # crash leaves no stale lock.
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise DQError(
                    f"Another stream is running on the checkpoint {folder}. Wait for it, or give each its own."
                ) from None
            ledger = saved_ledger(folder) or wanted
            # If the settings have changed but the stream has read nothing yet, reset the checkpoint. A user can then
            # correct a mistake in the first settings without naming a new folder.
            if ledger.is_blank and any(differences(ledger, wanted)):
                shutil.rmtree(folder / "sources", ignore_errors=True)
                ledger = wanted
            checkpoint = cls(folder, ledger)
            checkpoint.require_unchanged(differences(checkpoint.ledger, wanted))
            checkpoint._require_matching_progress()
            checkpoint.commit()
            checkpoint._require_whole_spool()
            yield checkpoint

    def progress(self, source: SourceState) -> Path:
        return self.folder / "sources" / source.folder / "progress"

    def landing(self, source: SourceState) -> Path:
        return self.progress(source).with_name("landing")

    def spool(self, source: SourceState, slot: object = "") -> Path:
        return self.progress(source).with_name("spool") / str(slot)

    def landed(self, source: SourceState) -> list[Path]:
        return [self.landing(source) / str(batch) for batch in _numbers_in(self.landing(source))]

    def commit(self) -> None:
        self.save()
        self.tidy()

    def save(self) -> None:
        with (self.folder / _NEXT_LEDGER).open("w", encoding="utf-8") as file:
            file.write(self.ledger.model_dump_json(indent=1))
            file.flush()
            os.fsync(file.fileno())
        (self.folder / _NEXT_LEDGER).replace(self.folder / _LEDGER)

    def tidy(self) -> None:
        """Make the checkpoint's folders match the stream's saved state, the ledger.

        Micro-batches that the ledger has counted are moved from `landing`, where Spark wrote them, to `spool`, where
        rows wait for their window's run. Folders of rows that are no longer needed are deleted.
        """
        kept = {str(each.window.start) for each in self.ledger.kept}
        for source in self.ledger.sources.values():
            for batch in self.landed(source):
                if int(batch.name) <= source.last_batch:
                    self._move_in(source, batch)
            for folder in self.spool(source).glob("*"):
                if folder.name not in source.piles and folder.name not in kept:
                    shutil.rmtree(folder)
            for folder in self.landing(source).glob("unfinished-*"):
                # Errors are ignored, because the Spark job of a killed stream may still be writing here.
                shutil.rmtree(folder, ignore_errors=True)

    def holds(self, source: SourceState, slot: object, pile: Pile) -> bool:
        """Whether a folder of waiting rows is intact: its Parquet files have the total size that was saved in `pile`.

        `slot` is the folder's name, such as a window's start.
        """
        return size_of(self.spool(source, slot).glob("*.parquet")) == pile.size

    def require_unchanged(self, changes: Iterable[str]) -> None:
        if listed := "; ".join(changes):
            raise UsageError(f"The checkpoint {self.folder} cannot go on, as {listed}. Undo that, {_START_ANEW}.")

    def _move_in(self, source: SourceState, batch: Path) -> None:
        for slot, files in files_by_slot(batch).items():
            (target := self.spool(source, slot_for(self.ledger, slot))).mkdir(parents=True, exist_ok=True)
            for file in files:
                file.rename(target / f"{batch.name}-{slot}-{file.name}")
        shutil.rmtree(batch)

    def _require_whole_spool(self) -> None:
        for source in self.ledger.sources.values():
            for slot, pile in source.piles.items():
                if not self.holds(source, slot, pile):
                    raise _damaged(self.folder, f"the rows in {self.spool(source, slot)} are not those it left there")

    def _require_matching_progress(self) -> None:
        """Refuse a checkpoint in which Spark's own progress log and `stream.json` disagree on what has been read.

        Going on would read some rows twice or never.
        """
        for name, source in self.ledger.sources.items():
            progress = self.progress(source)
            begun, done = (max(_numbers_in(progress / log), default=-1) for log in ("offsets", "commits"))
            ours = max([source.last_batch, *_numbers_in(self.landing(source))])
            reads_files = source.origin["format"] in ("csv", "json", "parquet", "orc", "text")
            if not done <= ours <= begun or (reads_files and begun >= 0 and not any(progress.glob("sources/0/[0-9]*"))):
                raise _damaged(self.folder, f"Spark's record of what it has read of {name} does not fit {_LEDGER}")


def files_by_slot(batch: Path) -> dict[str, list[Path]]:
    return {
        slot_named(int(folder.name.partition("=")[2])): list(folder.glob("part-*.parquet"))
        for folder in batch.glob("*=*")
    }


def size_of(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def _numbers_in(folder: Path) -> list[int]:
    return sorted(int(entry.name) for entry in folder.glob("*") if entry.name.isdigit())


def saved_ledger(folder: Path) -> Ledger | None:
    names = {entry.name for entry in folder.iterdir()} - {_LOCK, _NEXT_LEDGER, "lost+found"}
    if all(name.startswith(".") for name in names):
        return None
    if _LEDGER not in names:
        raise _damaged(folder, f"it is not empty, and has no {_LEDGER}")
    try:
        content = json.loads((folder / _LEDGER).read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise UsageError(f"The checkpoint {folder} was written by a later release. Upgrade, {_START_ANEW}.")
        if content["format_version"] < OLDEST_FORMAT_VERSION:
            raise _damaged(folder, f"no release wrote its format, {content['format_version']}")
        return Ledger.model_validate(content | {"format_version": FORMAT_VERSION})
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise _damaged(folder, f"{_LEDGER} is damaged ({type(error).__name__})") from None


def _damaged(folder: Path, cause: str) -> UsageError:
    return UsageError(f"Cannot read the checkpoint {folder}: {cause}. Restore all of it from a copy, {_START_ANEW}.")
