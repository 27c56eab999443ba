"""Deciding when a stream's rows are late, its windows close and its sources are idle.

This module reads and changes only the ledger, which is the stream's saved state, and so needs no Spark.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from math import inf

from airflow_dq_provider.settings.streaming import Arrival, StreamingSettings, Unjudged
from airflow_dq_provider.streams.ledger import ClosedWindow, Ledger, Pile, SourceState, is_window

# Each empty window gets a run of its own, unless more than this many come in a row. Those then share a single run.
MOST_EMPTY_RUNS = 100
# Limits for spotting a mistaken event time. A lone row does not move the watermark if it is ahead of the stream, and
# away from all other rows, by more than both this many seconds and this many windows.
_FAR_SECONDS, _FAR_WINDOWS = 7 * 24 * 3600, 100


def slot_for(ledger: Ledger, slot: str) -> str:
    """The name of the checkpoint folder in which newly arrived rows wait.

    `slot` is the start of the rows' window, or the reason why they fit in no window. That is also the folder's name,
    except that rows for a window that has already closed go to the folder `late`.
    """
    is_late = is_window(slot) and ledger.closed_until is not None and int(slot) < ledger.closed_until
    return Unjudged.LATE.value if is_late else slot


def count_batch(
    ledger: Ledger,
    settings: StreamingSettings,
    source: SourceState,
    arrivals: Collection[Arrival],
    sizes: Mapping[str, int],
    now: float,
) -> None:
    """Count a micro-batch's rows in the stream's saved state, and update the source's event time and activity.

    `arrivals` counts the rows, and `sizes` gives their bytes. Both are grouped by the start of the rows' window, or by
    the reason why they fit in no window.
    """
    far_ahead = _lone_far_windows(ledger, source, arrivals)
    if ledger.next_window is None and source.windows and far_ahead.issuperset(source.windows):
        # All rows that this source sent before turn out to be lone rows far ahead of the real data, probably dated by
        # mistake. No window has been checked yet, so the watermark that those rows set is forgotten.
        source.newest = ledger.closed_until = None
    for arrival in arrivals:
        pile = source.piles.setdefault(slot := slot_for(ledger, arrival.slot), Pile())
        pile.rows += arrival.rows
        pile.size += sizes[arrival.slot]
        if not is_window(arrival.slot) or int(arrival.slot) in far_ahead:
            continue
        newest = min(arrival.newest, now)
        # Advance the source's latest event time if these rows are newer. Late rows count too, as the source may be
        # catching up.
        if source.newest is None or newest > source.newest:
            source.newest, source.rose_at, source.heard_at = newest, now, now
            source.late_since, source.is_stuck = None, False
        elif is_window(slot):
            # These rows are on time, but do not advance the source's event time. They keep the source active for at
            # most one window plus the watermark's delay after that time last advanced. Otherwise a source whose time
            # stands still would never become idle, and no window would close.
            source.rose_at = source.rose_at or now
            source.heard_at = min(now, source.rose_at + ledger.window + settings.watermark.total_seconds())
        else:
            # These rows are late, and do not advance the event time. The source counts as stuck if they repeat its
            # newest time exactly, or if late rows have been coming for the whole idle timeout.
            source.late_since = source.late_since or now
            keeps_coming = now - source.late_since >= settings.idle_timeout.total_seconds()
            source.is_stuck |= newest == source.newest or keeps_coming
        unwatched = ledger.start_of(ledger.read_at) + ledger.window, int(arrival.slot)
        if not source.has_event_time and unwatched[0] < unwatched[1]:
            source.unwatched.append(unwatched)


def close_windows(ledger: Ledger, settings: StreamingSettings, now: float) -> None:
    """Close the windows that the watermark has passed, so that they can be checked.

    Call this after `count_batch` has counted all rows that arrived up to `now`.
    """
    ledger.read_at = now
    if (mark := watermark(ledger, settings, now)) is None:
        return
    until = ledger.start_of(mark)
    first = min(ledger.windows, default=None)
    if first is None and ledger.next_window is None:
        # No window has had a row yet. Empty windows are counted from the stream's start, but none closes until every
        # source is idle. Closing one sooner could make the first rows late.
        first = ledger.start_of(ledger.started_at)
        if first >= until or not all(_is_idle(source, settings, now) for source in ledger.sources.values()):
            return
    ledger.closed_until = until if ledger.closed_until is None else max(ledger.closed_until, until)
    if ledger.next_window is None and first is not None and first < ledger.closed_until:
        ledger.next_window = first


def watermark(ledger: Ledger, settings: StreamingSettings, now: float) -> float | None:
    """The event time before which windows may close: that of the slowest active source, less the allowed delay.

    A source is active until it has been quiet for `idle_timeout`. The result is None while an active source has had no
    row. If no source is active, the watermark moves on with the clock.
    """
    delay, sources = settings.watermark.total_seconds(), list(ledger.sources.values())
    if awake := [source for source in sources if not _is_idle(source, settings, now)]:
        marks = []
        for source in awake:
            # A source with no event time dates its rows when they are read. They cannot be late, so no delay is
            # subtracted.
            if not source.has_event_time:
                marks.append(now)
            elif source.newest is None:
                return None
            else:
                marks.append(source.newest - delay)
        return min(marks)
    moved_on = [source.newest + now - source.heard_at for source in sources if source.newest is not None]
    return max(moved_on, default=now) - (delay if any(source.has_event_time for source in sources) else 0)


def next_due(ledger: Ledger) -> ClosedWindow | None:
    """The oldest closed window that needs a run, or None.

    Empty windows during which no source was being read are passed over. A long stretch of empty windows is returned as
    one `ClosedWindow`, with their number in `count`.
    """
    if ledger.next_window is None or ledger.closed_until is None:
        return None
    start, filled = ledger.next_window, min([*ledger.windows, ledger.closed_until])
    while start < filled:
        ends = [unwatched_until(source, start) for source in ledger.sources.values()]
        if min(ends) == start:
            count = (filled - start) // ledger.window
            return ClosedWindow(start=start, count=count if count > MOST_EMPTY_RUNS else 1)
        start = min(*ends, filled)
    return ClosedWindow(start=start) if start < ledger.closed_until else None


def unwatched_until(source: SourceState, start: int) -> int:
    """If the stream was not reading this source during the window at `start`, return the time when that gap ended.

    Otherwise return `start` itself. An empty window then really means that there was no data.
    """
    return max((end for begin, end in source.unwatched if begin <= start < end), default=start)


def mark_checked(ledger: Ledger, due: ClosedWindow) -> None:
    """Update the stream's saved state once the window `due` has been checked, forgetting the window's rows.

    The rows that fit in no window are forgotten too, because that window's run has reported them.
    """
    ledger.next_window = until = due.start + due.count * ledger.window
    for source in ledger.sources.values():
        source.piles = {slot: pile for slot, pile in source.piles.items() if is_window(slot) and int(slot) >= until}
        source.unwatched = [(begin, end) for begin, end in source.unwatched if end > until]


def _lone_far_windows(ledger: Ledger, source: SourceState, arrivals: Collection[Arrival]) -> set[int]:
    """The starts of the windows that hold a single row far ahead of the rest of the stream.

    Such a row waits in its window, and does not move the watermark.
    """
    rows = Counter({start: source.piles[str(start)].rows for start in source.windows})
    for arrival in arrivals:
        if is_window(arrival.slot):
            rows[int(arrival.slot)] += arrival.rows
    if not (rows and source.has_event_time):
        return set()
    known = [time for time in (ledger.closed_until, source.newest) if time is not None]
    reached = min(rows) if ledger.next_window is None else max(known)
    far, starts = max(_FAR_SECONDS, _FAR_WINDOWS * ledger.window), sorted(rows)
    return {
        start
        for before, start, after in zip([-inf, *starts], starts, [*starts[1:], inf], strict=False)
        if rows[start] == 1 and min(start - reached, start - before, after - start) > far
    }


def _is_idle(source: SourceState, settings: StreamingSettings, now: float) -> bool:
    return now - source.heard_at >= settings.idle_timeout.total_seconds()
