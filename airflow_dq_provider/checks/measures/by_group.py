"""Requests for the engine to compute a value, such as a count, for each group of a rule's `group_by`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from airflow_dq_provider.checks.measures.kinds import Measure
from airflow_dq_provider.checks.sql.groups import GroupId, Grouping
from airflow_dq_provider.checks.sql.tree import Sql


@dataclass(frozen=True)
class ByGroup(Measure):
    """A request to compute `measure`, such as a count, separately for each group. The result is a `GroupValues`."""

    grouping: Grouping
    measure: Measure

    def trees(self) -> list[Sql]:
        return self.measure.trees()


@dataclass(frozen=True)
class OfNoRows(Measure):
    """A request for what the aggregate `measure` gives on a table with no rows, such as NULL for a mean.

    Under `group_by`, that value is used for a group that has no rows. The result is None if computing it fails, as by
    dividing by zero.
    """

    measure: Measure


@dataclass(frozen=True)
class RankedInGroups(Measure):
    """A request for each group's values at given positions in sorted order, such as the middle one for a median.

    Groups differ in size, and so need different positions. The positions are therefore SQL expressions, which are held
    in `ranks.args`.
    """

    value: Sql
    where: Sql
    ranks: Sql


@dataclass(frozen=True)
class GroupValues:
    """The result of one aggregate, such as a count, for each group that the scan saw.

    A group is missing if the scan's filter removed all of its rows.
    """

    # Maps a group's id to the index of its value in `cells`. The aggregates of one scan all share one such mapping,
    # which takes far less memory than a dict of values for each aggregate.
    places: Mapping[GroupId, int] = field(default_factory=dict)
    cells: Sequence[Any] = ()

    def of(self, groups: Iterable[GroupId], otherwise: Any) -> list[Any]:
        cells = self.cells
        return [otherwise if place is None else cells[place] for place in map(self.places.get, groups)]


def ungrouped(measure: Measure) -> Measure:
    return measure.measure if isinstance(measure, ByGroup) else measure
