"""What earlier runs measured, and which of it someone accepted."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple, Protocol

from airflow_dq_provider.results.result import Status
from airflow_dq_provider.results.slices import part_of, running_order


class SeriesPoint(NamedTuple):
    """One result of a series."""

    reference_date: datetime
    execution_date: datetime
    run_id: str
    status: str
    rule_id: str
    value: float
    partition_value: str | None
    expected_min: float | None
    expected_max: float | None

    @property
    def failed(self) -> bool:
        return self.status == Status.FAILED

    @property
    def was_judged(self) -> bool:
        return self.status in (Status.PASSED, Status.FAILED)


class Span(NamedTuple):
    """The reference dates before `end`: those from `start` on, or else the `latest` so many, or else all."""

    end: datetime
    start: datetime | None = None
    latest: int = 0


class Acceptance(NamedTuple):
    """A row of `dq_acceptances`: from one slice on, a series has a new normal."""

    series_key: str
    since: datetime
    partition_value: str | None
    old_level: float
    new_level: float
    is_proportional: bool  # Earlier values are scaled to the new level. Otherwise they are shifted to it.
    is_of_one_season: bool  # Only this point of the season has changed, such as Mondays.
    accepted_at: datetime

    def covers(self, reference_date: datetime, partition_value: str | None) -> bool:
        return reference_date >= self.since or (partition_value is not None and partition_value == self.partition_value)


class History(Protocol):
    """Where trend rules find their earlier values. Trials are not among them."""

    def read(self, wanted: Mapping[str, Collection[Span]]) -> Mapping[str, list[SeriesPoint]]:
        """For each series key, the points in any of its spans."""

    def acceptances(self) -> Mapping[str, list[Acceptance]]:
        """By series key, oldest first."""

    def always_starting_anew(self, rule_ids: Collection[str]) -> Collection[str]:
        """Those of the rules that have gone unjudged for days, as each of their runs began a series of its own."""


def one_for_each_slice(points: Iterable[SeriesPoint], rule_id: str) -> list[SeriesPoint]:
    """Oldest first. Several rules may judge one series. Where this one judged the last value, its verdict counts."""
    slices = defaultdict(list)
    for point in sorted(points, key=running_order):
        slices[part_of(point)].append(point)
    chosen = []
    for its in slices.values():
        own = [each for each in its if each.rule_id == rule_id and each.value == its[-1].value]
        chosen.append((own or its)[-1])
    return sorted(chosen, key=lambda point: point.reference_date)
