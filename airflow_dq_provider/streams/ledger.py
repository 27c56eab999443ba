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
    # The source's format, path, table, topics and event time. They are saved so that a restarted stream can refuse to
    # go on if the settings now point at other data.
    origin: dict[str, str | None]
    columns: Columns = {}
    last_batch: int = -1
    # The latest event time among the source's rows. A single row that is far ahead of all others does not count, as its
    # time is probably a mistake.
    newest: float | None = None
    # The wall-clock time at which the source's latest event time, `newest`, last increased.
    rose_at: float | None = None
    # The wall-clock time at which late rows began to arrive. It is reset to None whenever a row arrives with a newer
    # event time than any before.
    late_since: float | None = None
    is_stuck: bool = False  # Whether rows keep arriving late while the source's event time stands still.
    # The wall-clock time at which the source last sent rows that were on time or had a newer event time. Once
    # `streaming.idle_timeout` has passed since then, the source is idle, and windows close without waiting for it.
    heard_at: float
    # The count and size of the waiting rows, by folder. A folder is named after a window's start, or after the reason
    # why its rows fit in no window.
    piles: dict[str, Pile] = {}
    # The periods, as (start, end), during which the stream was not running to read this source. They are kept only for
    # a source with no event time, whose rows are dated when they are read. Windows in such a period are bound to be
    # empty, so their emptiness is not a failure.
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
    """A stream's time window that takes no more rows, and is ready to be checked."""

    start: int
    # The number of consecutive windows that are checked as one run. It is 1, except for a long stretch of empty
    # windows.
    count: int = 1
    # The sources whose rules are not run on this window, each with the reason, such as "the window has no rows".
    skipped: dict[str, str] = {}
    # How many rows fit in no window at all, such as `{"orders": {"late": 3}}`. Such rows have no run of their own, so
    # the run of this window reports them.
    unjudged: dict[str, dict[Unjudged, int]] = {}


class KeptWindow(_Saved):
    """A checked window whose rows stay in the checkpoint, to be checked again after a repair.

    Its run wrote no outputs, or had a rule that could not be evaluated.
    """

    window: ClosedWindow
    piles: dict[str, Pile]  # The count and size of the window's kept rows, by source name.
    # Why the window's outputs were not written, as pairs such as `("id_not_null", "failed")`.
    obstacles: list[tuple[str, str]]


class Ledger(_Saved):
    format_version: int = FORMAT_VERSION
    stream_id: str = Field(default_factory=lambda: uuid4().hex[:8])
    window: int = Field(gt=0)
    time_zone: str
    selection: dict[str, Any]
    sources: dict[str, SourceState]
    started_at: float
    # The wall-clock time at which the stream last read its sources. All rows that had arrived by then have been read.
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
    """Describe each setting that has changed since the checkpoint was saved, and that a stream must not change.

    A new window length, for example, would make the stream check some rows twice, never, or in another window.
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
