"""When rows are late, windows close and sources are idle. Plain arithmetic on the ledger."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import inf

from airflow_dq_provider.settings.streaming import Arrival, StreamingSettings, Unjudged
from airflow_dq_provider.streams.ledger import Ledger, Pile, SourceState, is_window

MOST_EMPTY_RUNS = 100  # A longer stretch of empty windows gets one run.
_FAR_SECONDS, _FAR_WINDOWS = 7 * 24 * 3600, 100  # A jump in event time is far if it exceeds both.


@dataclass(frozen=True)
class Due:
    """A closed window that has no run yet."""

    start: int
    count: int = 1  # Of the windows that its run stands for.


def slot_for(ledger: Ledger, slot: str) -> str:
    """Where rows go that came for this slot."""
    is_late = is_window(slot) and ledger.closed_until is not None and int(slot) < ledger.closed_until
    return Unjudged.LATE.value if is_late else slot


def take_in(
    ledger: Ledger,
    settings: StreamingSettings,
    source: SourceState,
    arrivals: Collection[Arrival],
    sizes: Mapping[str, int],
    now: float,
) -> None:
    """Count the rows of a micro-batch, and note how far its source has come. `sizes` are in bytes, by slot."""
    strays = _strays(ledger, source, arrivals)
    if ledger.next_window is None and source.windows and strays.issuperset(source.windows):
        source.newest = ledger.closed_until = None  # Its very first row was the stray. No window has a run yet.
    for arrival in arrivals:
        pile = source.piles.setdefault(slot := slot_for(ledger, arrival.slot), Pile())
        pile.rows += arrival.rows
        pile.size += sizes[arrival.slot]
        if not is_window(arrival.slot) or int(arrival.slot) in strays:
            continue
        newest = min(arrival.newest, now)
        if source.newest is None or newest > source.newest:  # Late rows too, which may be catching up.
            source.newest, source.rose_at, source.heard_at = newest, now, now
            source.late_since, source.is_stuck = None, False
        elif is_window(slot):
            # Time may stand still while a window's rows come in. After that it is stuck, and would hold all windows.
            source.rose_at = source.rose_at or now
            source.heard_at = min(now, source.rose_at + ledger.window + settings.watermark.total_seconds())
        else:
            # One straggler is not a stuck writer. The newest time over again is, and so are late rows that keep coming.
            source.late_since = source.late_since or now
            keeps_coming = now - source.late_since >= settings.idle_timeout.total_seconds()
            source.is_stuck |= newest == source.newest or keeps_coming
        unwatched = ledger.start_of(ledger.read_at) + ledger.window, int(arrival.slot)
        if not source.has_event_time and unwatched[0] < unwatched[1]:
            source.unwatched.append(unwatched)


def advance(ledger: Ledger, settings: StreamingSettings, now: float) -> None:
    """Close the windows that the watermark has passed. Call it once all that had arrived by `now` is taken in."""
    ledger.read_at = now
    if (mark := watermark(ledger, settings, now)) is None:
        return
    until = ledger.start_of(mark)
    first = min(ledger.windows, default=None)
    if first is None and ledger.next_window is None:
        # No row has ever come. The outage counts from the stream's start, and until then no row can be late.
        first = ledger.start_of(ledger.started_at)
        if first >= until or not all(_is_idle(source, settings, now) for source in ledger.sources.values()):
            return
    ledger.closed_until = until if ledger.closed_until is None else max(ledger.closed_until, until)
    if ledger.next_window is None and first is not None and first < ledger.closed_until:
        ledger.next_window = first


def watermark(ledger: Ledger, settings: StreamingSettings, now: float) -> float | None:
    """That of the slowest source that is not idle. None while that one has had no row."""
    delay, sources = settings.watermark.total_seconds(), list(ledger.sources.values())
    if awake := [source for source in sources if not _is_idle(source, settings, now)]:
        marks = []
        for source in awake:
            if not source.has_event_time:  # Its rows cannot be late.
                marks.append(now)
            elif source.newest is None:
                return None
            else:
                marks.append(source.newest - delay)
        return min(marks)
    moved_on = [source.newest + now - source.heard_at for source in sources if source.newest is not None]
    return max(moved_on, default=now) - (delay if any(source.has_event_time for source in sources) else 0)


def next_due(ledger: Ledger) -> Due | None:
    if ledger.next_window is None or ledger.closed_until is None:
        return None
    start, filled = ledger.next_window, min([*ledger.windows, ledger.closed_until])
    while start < filled:
        ends = [unwatched_until(source, start) for source in ledger.sources.values()]
        if min(ends) == start:
            count = (filled - start) // ledger.window
            return Due(start, count if count > MOST_EMPTY_RUNS else 1)
        start = min(*ends, filled)
    return Due(start) if start < ledger.closed_until else None


def unwatched_until(source: SourceState, start: int) -> int:
    """`start` itself, if that window's being empty would say something of the source."""
    return max((end for begin, end in source.unwatched if begin <= start < end), default=start)


def settle(ledger: Ledger, due: Due) -> None:
    """The window has its run, which also told of the rows that are in no window."""
    ledger.next_window = until = due.start + due.count * ledger.window
    for source in ledger.sources.values():
        source.piles = {slot: pile for slot, pile in source.piles.items() if is_window(slot) and int(slot) >= until}
        source.unwatched = [(begin, end) for begin, end in source.unwatched if end > until]


def _strays(ledger: Ledger, source: SourceState, arrivals: Collection[Arrival]) -> set[int]:
    """The windows of lone rows that are far ahead of the stream. Such a row waits there, and moves no watermark."""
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
