"""The ledger: the state that a stream saves in its checkpoint, such as how far it has read and which rows wait.

This module also tells whether a saved ledger still fits the settings. The models are saved as JSON, so a change to any
field needs a new FORMAT_VERSION. Times are seconds since 1970.
"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import uuid4

from pydantic import BaseModel, ConfigDict, Field

from airflow_dq_provider.checks.sql.computed import HIDDEN_PREFIX
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.settings.sources import KAFKA_TOPICS, Columns, Source
from airflow_dq_provider.settings.streaming import EARLIEST_EVENT, StreamingSettings, Unjudged

FORMAT_VERSION = 3
# The oldest version of a saved `stream.json` that can still be read. The fields that it lacks take their defaults.
OLDEST_FORMAT_VERSION = 2


class _Saved(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Pile(_Saved):
    """The number and size of the rows that wait in one folder of the checkpoint."""

    rows: int = 0
    size: int = 0  # The files' total size in bytes, which reveals a lost or truncated file.


class SourceState(_Saved):
    """How far the stream has read one source, and which of the source's rows are waiting."""

    folder: str
    # The source's format, path, table, topics and event time, saved so that a change to any of them can be refused.
    origin: dict[str, str | None]
    columns: Columns = {}
    last_batch: int = -1
    newest: float | None = None  # The latest event time seen, ignoring lone rows that are far ahead of the rest.
    rose_at: float | None = None  # The clock time at which `newest`, the latest event time, last increased.
    # The clock time of the first late row since `newest`, the latest event time, last increased.
    late_since: float | None = None
    is_stuck: bool = False  # Whether rows keep arriving late while the source's event time stands still.
    # The clock time at which the source last counted as active, because its event time advanced or rows came on time.
    # The source becomes idle `idle_timeout` after this time.
    heard_at: float
    # The count and size of the waiting rows, by folder. A folder is named after a window's start, or after the reason
    # why its rows fit in no window.
    piles: dict[str, Pile] = {}
    # For a source with no event time, whose rows are dated when they are read: the periods, as (start, end), in which
    # the stream was not reading. Rows may have come then, so an empty window in such a period is not a failure.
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
    """What the run of a window needs to know besides its rows. The keys of each mapping are source names."""

    start: int
    # How many windows this run covers. It exceeds 1 only when a long stretch of empty windows shares one run.
    count: int = 1
    skipped: dict[str, str] = {}  # For each source whose rules are not run, the reason.
    # The counts of rows that fit in no window, by source and reason. This window's run reports them.
    unjudged: dict[str, dict[Unjudged, int]] = {}


class KeptWindow(_Saved):
    """A window whose outputs were withheld, or in which a rule had an error. Its rows stay, to be checked again."""

    window: ClosedWindow
    piles: dict[str, Pile]  # The count and size of the window's kept rows, by source name.
    # The failures that stopped the window's outputs, as `kept_windows.obstacles_in` lists them.
    obstacles: list[tuple[str, str]]


class Ledger(_Saved):
    format_version: int = FORMAT_VERSION
    stream_id: str = Field(default_factory=lambda: uuid4().hex[:8])
    window: int = Field(gt=0)
    time_zone: str
    selection: dict[str, Any]
    sources: dict[str, SourceState]
    started_at: float
    # The clock time at which the stream last read its sources. All rows that had arrived by then have been read.
    read_at: float
    # Windows that start before this time are closed, and rows that still arrive for them are late.
    closed_until: int | None = None
    next_window: int | None = None  # The start of the first window that has no run yet. None until a window has closed.
    # The windows whose rows are kept to be checked again after a repair, in the order in which to try them.
    kept: list[KeptWindow] = []
    # The ids of failed runs that the user has not been shown yet. A restarted stream shows them.
    failed_runs: list[str] = []

    def start_of(self, time: float) -> int:
        """The start of the window that holds `time`."""
        return int(time // self.window) * self.window

    @property
    def is_blank(self) -> bool:
        """Whether the stream has read no rows and closed no window yet, so that its settings may still change."""
        return self.next_window is None and all(source.last_batch < 0 for source in self.sources.values())

    @property
    def windows(self) -> list[int]:
        """The starts of the windows that have rows waiting, oldest first."""
        return sorted({start for source in self.sources.values() for start in source.windows})


def moment(seconds: float) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def is_window(slot: str) -> bool:
    return slot.lstrip("-").isdigit()


def new_ledger(
    streaming: StreamingSettings, time_zone: str, selection: Selection, sources: Mapping[str, Source], now: float
) -> Ledger:
    ledger = Ledger(
        window=int(streaming.window.total_seconds()),
        time_zone=time_zone,
        selection={key: sorted(map(str, values)) for key, values in selection if values and key != "tables"},
        sources={
            name: SourceState(folder=str(place), origin=_origin(source), heard_at=now)
            for place, (name, source) in enumerate(sorted(sources.items()))
        },
        started_at=now,
        read_at=now,
    )
    for state in ledger.sources.values():
        if not state.has_event_time:
            state.unwatched = [(ledger.start_of(EARLIEST_EVENT), ledger.start_of(now))]
    return ledger


def differences(saved: Ledger, wanted: Ledger) -> Iterator[str]:
    """Describe each change of settings since the stream's state was saved that the stream cannot go on with.

    Such a change, as of the window length, would make it check rows twice, never, or in another window.
    """
    yield from _changed("streaming.window", f"{saved.window}s", f"{wanted.window}s")
    yield from _changed("time_zone", saved.time_zone, wanted.time_zone)
    yield from _changed("the selection of rules", saved.selection or "all", wanted.selection or "all")
    yield from _changed("the sources that have rules", sorted(saved.sources), sorted(wanted.sources))
    for name in sorted(saved.sources.keys() & wanted.sources.keys()):
        for key, value in saved.sources[name].origin.items():
            yield from _changed(f"sources.{name}.{key}", value, wanted.sources[name].origin.get(key))


def lost_columns(name: str, saved: Columns, found: Columns) -> list[str]:
    """Describe each column of a source that is gone or has changed type since the stream saved its columns.

    The rows that already wait in the checkpoint were saved with the old columns, and could not be read with the new
    ones. An added column is allowed, and is null in those rows.
    """
    return [
        f"the column {column!r} of {name} {'has another type' if column in found else 'is gone'}"
        for column, kind in saved.items()
        if found.get(column) != kind and not column.startswith(HIDDEN_PREFIX)
    ]


def _changed(what: str, before: Any, now: Any) -> Iterator[str]:
    if before != now:
        yield f"{what} changed from {before or 'none'} to {now or 'none'}"


def _origin(source: Source) -> dict[str, str | None]:
    topics = (value for name, value in source.options.items() if name.lower() in KAFKA_TOPICS)
    return {
        "format": source.format,
        "path": source.path and source.path.rstrip("/"),
        "table": source.table,
        "topics": next(topics, None),
        "event_time": source.event_time,
    }
