"""Building a stream's first ledger from its settings, and checking that a saved ledger still fits them."""

from collections.abc import Iterator, Mapping
from typing import Any

from airflow_dq_provider.checks.sql.computed import HIDDEN_PREFIX
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.settings.sources import KAFKA_TOPICS, Columns, Source
from airflow_dq_provider.settings.streaming import EARLIEST_EVENT, StreamingSettings
from airflow_dq_provider.streams.ledger import Ledger, SourceState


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
    """Describe each change of settings that would make the stream judge rows twice, never, or in another window."""
    yield from _changed("streaming.window", f"{saved.window}s", f"{wanted.window}s")
    yield from _changed("time_zone", saved.time_zone, wanted.time_zone)
    yield from _changed("the selection of rules", saved.selection or "all", wanted.selection or "all")
    yield from _changed("the sources that have rules", sorted(saved.sources), sorted(wanted.sources))
    for name in sorted(saved.sources.keys() & wanted.sources.keys()):
        for key, value in saved.sources[name].origin.items():
            yield from _changed(f"sources.{name}.{key}", value, wanted.sources[name].origin.get(key))


def lost_columns(name: str, saved: Columns, found: Columns) -> list[str]:
    """Describe each saved column that is gone or has changed type, which the rows in the spool cannot follow.

    A new column is allowed: it is null in those rows.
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
