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
# A single row whose event time is far ahead of all others is probably dated by mistake, and must not close the windows
# before it. "Far" means by more than a week, and also by more than 100 windows.
_FAR_SECONDS, _FAR_WINDOWS = 7 * 24 * 3600, 100


def slot_for(ledger: Ledger, slot: str) -> str:
    """The name of the checkpoint folder in which newly arrived rows wait.

    `slot` is the start of the rows' window, or a reason such as `malformed` if they fit in no window. The folder is
    named after `slot`, except that rows for a window that has already closed go to the folder `late`.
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
    """Add a micro-batch's rows to the stream's saved counts, and update the source's latest event time and activity.

    `arrivals` has the numbers of rows, and `sizes` their bytes. Both have an entry for each time window, and for each
    reason, such as `malformed`, why rows fit in no window.
    """
    far_ahead = _lone_far_windows(ledger, source, arrivals)
    if ledger.next_window is None and source.windows and far_ahead.issuperset(source.windows):
        # The new rows show that this source's earlier rows were single rows far ahead of the real data, probably dated
        # by mistake. No window has been checked yet, so forget their event times, and reopen the windows that they
        # closed.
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
            # These rows are on time, but are no newer than the source's latest event time. Such rows keep the source
            # from becoming idle only for a limited time: one window plus the watermark's delay, counted from when the
            # event time last advanced. Otherwise a source whose clock is stuck would keep every window open for ever.
            source.rose_at = source.rose_at or now
            source.heard_at = min(now, source.rose_at + ledger.window + settings.watermark.total_seconds())
        else:
            # These rows are late, and no newer than the source's latest event time. The source's clock is taken to be
            # stuck if the rows repeat that time exactly, or if late rows have been coming for a whole `idle_timeout`.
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
        # The stream has had no row yet. Its first window is then the one in which it started, and that window closes
        # only once every source is idle. Closing it sooner could make the first rows late.
        first = ledger.start_of(ledger.started_at)
        if first >= until or not all(_is_idle(source, settings, now) for source in ledger.sources.values()):
            return
    ledger.closed_until = until if ledger.closed_until is None else max(ledger.closed_until, until)
    if ledger.next_window is None and first is not None and first < ledger.closed_until:
        ledger.next_window = first


def watermark(ledger: Ledger, settings: StreamingSettings, now: float) -> float | None:
    """The stream's watermark: the event time up to which rows are assumed to have arrived, so that windows may close.

    It is the latest event time of the slowest active source, less the delay in `streaming.watermark`. A source is
    active until it has been quiet for `idle_timeout`. The result is None while an active source has had no row. If no
    source is active, the watermark moves on with the clock.
    """
    delay, sources = settings.watermark.total_seconds(), list(ledger.sources.values())
    if awake := [source for source in sources if not _is_idle(source, settings, now)]:
        marks = []
        for source in awake:
            # The rows of a source with no event time are dated when they are read. They cannot be late, so the source's
            # watermark is the present.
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
    """The oldest closed window that has not been checked yet, or None.

    An empty window is passed over if the stream was reading none of its sources at that time. A long stretch of empty
    windows is returned as one `ClosedWindow`, with their number in `count`.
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
    """The end of the period in which the stream was not reading `source`, if the window at `start` lies in one.

    If the source was being read during that window, the result is `start`.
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
    """The starts of the windows that hold only one row, and are far ahead of the stream's other rows.

    Such a row is probably dated by mistake. It waits in its window, but must not make earlier windows close.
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
