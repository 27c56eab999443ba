"""What earlier runs measured."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, Protocol


class Point(NamedTuple):
    """One result of a series. Points sort by reference date, and then by when they were measured."""

    reference_date: datetime
    execution_date: datetime
    run_id: str
    failed: bool
    rule_id: str
    value: float


class Span(NamedTuple):
    """The reference dates before `end`: those from `start` on, or else the `latest` so many."""

    end: datetime
    start: datetime | None = None
    latest: int = 0


class History(Protocol):
    """Where trend rules find their earlier values."""

    def read(self, wanted: Mapping[str, Collection[Span]]) -> Mapping[str, list[Point]]:
        """For each series key, in order, the points in any of its spans."""


def latest_of_each_date(points: Iterable[Point], rule_id: str) -> list[Point]:
    """Several rules may judge one series. Where this one judged the latest value, its own verdict counts."""
    chosen = []
    for _, group in groupby(points, attrgetter("reference_date")):
        *others, latest = group
        own = [each for each in (*others, latest) if each.rule_id == rule_id and each.value == latest.value]
        chosen.append(own[-1] if own else latest)
    return chosen
