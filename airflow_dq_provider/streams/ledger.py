"""What a stream remembers. It is saved as it stands, so a change to a field here is a new FORMAT_VERSION.

Times are seconds since 1970.
"""

from typing import Any
from uuid import uuid4

from pydantic import BaseModel, ConfigDict, Field

from airflow_dq_provider.settings.sources import Columns
from airflow_dq_provider.settings.streaming import Unjudged

FORMAT_VERSION = 3
OLDEST_FORMAT_VERSION = 2  # It lacks some fields, which take their defaults.


class _Saved(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Pile(_Saved):
    """The rows in one folder of the spool."""

    rows: int = 0
    size: int = 0  # In bytes, by which a lost or cut file shows.


class SourceState(_Saved):
    folder: str
    origin: dict[str, str | None]  # What decides which rows it has, and their times.
    columns: Columns = {}
    last_batch: int = -1
    newest: float | None = None  # The greatest event time, strays aside.
    rose_at: float | None = None  # When that last grew.
    late_since: float | None = None  # When the first late row came since then.
    is_stuck: bool = False  # Its rows keep coming, late, and their time does not move.
    heard_at: float  # When it last showed life: by rows that were on time and not stuck, or catching up.
    piles: dict[str, Pile] = {}  # By slot: the start of a window, or why rows have none.
    # By processing time: stretches in which rows may have come while nothing was reading.
    unwatched: list[tuple[int, int]] = []

    @property
    def has_event_time(self) -> bool:
        return self.origin["event_time"] is not None

    @property
    def windows(self) -> list[int]:
        return [int(slot) for slot in self.piles if is_window(slot)]

    @property
    def unjudged(self) -> dict[Unjudged, int]:
        return {reason: self.piles[reason].rows for reason in Unjudged if reason in self.piles}


class ClosedWindow(_Saved):
    """What the run of a window needs to know besides its rows. Each mapping is by source."""

    start: int
    count: int = 1  # Of the windows that its run stands for.
    skipped: dict[str, str] = {}  # Why the source's rules are not run.
    unjudged: dict[str, dict[Unjudged, int]] = {}  # The rows in no window that this run records.


class KeptWindow(_Saved):
    """A window that published nothing. Its rows stay in the spool, so that it can be judged again after a repair."""

    window: ClosedWindow
    piles: dict[str, Pile]  # By source.
    obstacles: list[tuple[str, str]]  # From `kept_windows.obstacles_in`.


class Ledger(_Saved):
    format_version: int = FORMAT_VERSION
    stream_id: str = Field(default_factory=lambda: uuid4().hex[:8])
    window: int = Field(gt=0)
    time_zone: str
    selection: dict[str, Any]
    sources: dict[str, SourceState]
    started_at: float
    read_at: float  # Everything that had arrived by then has been read.
    closed_until: int | None = None  # A window that starts before this takes no more rows.
    next_window: int | None = None  # The first that has no run yet. None until one has closed.
    kept: list[KeptWindow] = []  # In the order in which to try them again.
    failed_runs: list[str] = []  # That nobody has been told of by an exit status yet.

    def start_of(self, time: float) -> int:
        return int(time // self.window) * self.window

    @property
    def is_blank(self) -> bool:
        """It has neither read nor judged anything."""
        return self.next_window is None and all(source.last_batch < 0 for source in self.sources.values())

    @property
    def windows(self) -> list[int]:
        """Those that have rows waiting, oldest first."""
        return sorted({start for source in self.sources.values() for start in source.windows})


def is_window(slot: str) -> bool:
    return slot.lstrip("-").isdigit()
