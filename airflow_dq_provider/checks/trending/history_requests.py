"""Reading each trend rule's earlier values from the store.

The values in the rule's window, such as its last 7 runs, are read first. Older values are read too if reruns or
failures leave too few usable values in the window.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from airflow_dq_provider.checks.trending.past import Past
from airflow_dq_provider.checks.trending.windows import Window
from airflow_dq_provider.results.history import Acceptance, History, SeriesPoint, Span, one_for_each_slice

# If a trend rule needs older values than were read, the next query asks for this many times as many reference dates.
_WIDENING = 4
_FEWEST_DATES = 8  # The number of reference dates that is multiplied if fewer than this were found.


@dataclass(frozen=True)
class HistoryRequest:
    """A request for the earlier values that one trend rule needs in order to judge the current run."""

    rule_id: str
    series_key: str
    window: Window
    needed: int  # How many earlier values the rule waits for before it judges.
    fewest: int  # The fewest earlier values from which the rule's method can compute anything.
    is_critical: bool
    partition_value: str | None = None
    run_id: str | None = None

    def past(self, points: Collection[SeriesPoint], acceptances: Iterable[Acceptance]) -> Past:
        """Build the rule's history for this run from the stored values, `points`.

        Later values, values of the partition that is being checked, and this run's earlier attempts are not compared
        with.
        """
        own_partition = self.partition_value
        others = (
            p
            for p in points
            if p.run_id != self.run_id or not p.is_of_a_run
            if own_partition is None or p.partition_value != own_partition
        )
        earlier = [p for p in one_for_each_slice(others, self.rule_id) if p.reference_date < self.window.moment]
        covering = [each for each in acceptances if each.covers(self.window.moment, own_partition)]
        own = (p for p in points if own_partition is not None and p.partition_value == own_partition)
        failed = sorted(p for p in own if p.failed and p.reference_date < self.window.moment)
        return Past(self.window, earlier, covering, own_partition, self.needed, self.fewest, self.is_critical, failed)


def read_pasts(history: History, requests: Sequence[HistoryRequest]) -> tuple[list[Past], set[SeriesPoint]]:
    """Read trend rules' earlier values from the store. Return each rule's history, and all values that were read."""
    acceptances = history.acceptances()
    pasts: dict[int, Past] = {}
    read: dict[str, set[SeriesPoint]] = defaultdict(set)
    first_failures: dict[int, datetime] = {}
    asking = {place: each.window.spans_with_offset() for place, each in enumerate(requests)}
    while asking:
        wanted: dict[str, list[Span]] = defaultdict(list)
        for place, spans in asking.items():
            wanted[requests[place].series_key] += spans
        for key, points in history.read(wanted).items():
            read[key].update(points)
        asked, asking = asking, {}
        for place, (span, *_) in asked.items():
            key = requests[place].series_key
            past = pasts[place] = requests[place].past(read[key], acceptances.get(key, ()))
            dates = len({point.reference_date for point in read[key] if point.reference_date < span.end})
            wider = Span(past.window.moment.astimezone(UTC), latest=_WIDENING * max(dates, _FEWEST_DATES))
            basis = past.at_first_failure or past
            moment = basis.window.moment.astimezone(UTC)
            if basis is not past and first_failures.get(place) != moment:
                # A critical rule that keeps failing is compared with the values that preceded its first failure. So the
                # values in its window at that time are read, with all later ones. If they show an even earlier failure,
                # the loop runs again.
                first_failures[place] = moment
                asking[place] = [wider, Span(wider.end, moment), *basis.window.spans_with_offset()]
            elif dates >= span.latest and (basis.needs_older_points or not basis.window.is_filled_by(basis.points)):
                asking[place] = [wider]
    return [pasts[place] for place in range(len(requests))], set().union(*read.values())
