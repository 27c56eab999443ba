"""The values that earlier runs measured for trend rules, and the new normal values that users have accepted."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from airflow_dq_provider.results.groups import GroupKey
from airflow_dq_provider.results.profiles import ProfiledSlice
from airflow_dq_provider.results.result import EarlierValue, Status
from airflow_dq_provider.results.slices import part_of, running_order

# The status of a value in a trend's history that was measured afterwards from an old partition, and so neither passed
# nor failed.
MEASURED = "measured"
# The `execution_date` that is given to a value measured afterwards from an old partition. It is older than any run, so
# that a real run's result for the same partition takes precedence.
BEFORE_ANY_RUN = datetime(1970, 1, 1, tzinfo=UTC)


class SeriesPoint(NamedTuple):
    """One entry in a trend rule's history, such as a table's row count on one date, with the rule's verdict on it."""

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

    @property
    def is_of_a_run(self) -> bool:
        """Whether this value comes from a real run, and was not measured afterwards from an old partition."""
        return self.status != MEASURED


class Span(NamedTuple):
    """A range of reference dates to read from a trend rule's history, ending before `end`.

    The range begins at `start` if that is given. Otherwise it holds the last `latest` dates, or all dates if `latest`
    is 0.
    """

    end: datetime
    start: datetime | None = None
    latest: int = 0


class Acceptance(NamedTuple):
    """A row of `dq_acceptances`: a user declared that a trend's value has a new normal level, from `since` on."""

    series_key: str
    since: datetime
    partition_value: str | None
    old_level: float
    new_level: float
    # How values from before the change are adjusted to the new level: multiplied by a factor if True, and shifted by a
    # constant if False.
    is_proportional: bool
    is_of_one_season: bool  # True if only one point of the seasonal cycle has changed, such as Mondays.
    accepted_at: datetime

    def covers(self, reference_date: datetime, partition_value: str | None) -> bool:
        return reference_date >= self.since or (partition_value is not None and partition_value == self.partition_value)


class GroupSighting(NamedTuple):
    """One group, such as `country = DE`, that a trend rule with `group_by` found in earlier data."""

    series_key: str
    key: GroupKey
    row_count: int
    failed: bool


class History(Protocol):
    """Where trend rules and monitors read what earlier runs measured. The results of trial runs are left out."""

    def read(self, wanted: Mapping[str, Collection[Span]]) -> Mapping[str, list[SeriesPoint]]:
        """For each history key in `wanted`, the stored values whose reference date is in any of that key's ranges."""

    def groups_of(self, point: SeriesPoint) -> Iterable[GroupSighting]:
        """The groups that a `group_by` rule found in the same run and data in which it measured `point`."""

    def acceptances(self) -> Mapping[str, list[Acceptance]]:
        """The new normal levels that users declared with `dqctl accept`, by the key of the history, oldest first."""

    def always_starting_anew(self, rule_ids: Collection[str]) -> Collection[str]:
        """The trend rules in `rule_ids` that have had no verdict for days, as each run starts a new history."""

    def profiles(self, series_key: str, moment: datetime) -> list[ProfiledSlice]:
        """The stored profiles (summaries of earlier data) that monitors compare with at `moment`, oldest first."""


class WithEarlierValues:
    """A trend history that adds the values which this run has just measured in old partitions to the stored ones.

    If the run has no store, `stored` is None and only the newly measured values are returned.
    """

    def __init__(self, stored: History | None, values: Iterable[EarlierValue]) -> None:
        self._stored = stored
        self._points: dict[str, list[SeriesPoint]] = defaultdict(list)
        self._groups: dict[tuple[str, str, str | None], list[GroupSighting]] = defaultdict(list)
        for each in values:
            if each.metric_value is not None:
                origin = each.reference_date, BEFORE_ANY_RUN, each.run_id, MEASURED, each.rule_id
                point = SeriesPoint(*origin, each.metric_value, each.partition_value, None, None)
                self._points[each.series_key].append(point)
            if each.group_key is not None:
                sighting = GroupSighting(each.series_key, each.group_key, each.row_count or 0, failed=False)
                self._groups[each.run_id, each.rule_id, each.partition_value].append(sighting)

    def read(self, wanted: Mapping[str, Collection[Span]]) -> Mapping[str, list[SeriesPoint]]:
        stored = self._stored.read(wanted) if self._stored else {}
        return {key: [*stored.get(key, ()), *self._points[key]] for key in wanted}

    def groups_of(self, point: SeriesPoint) -> Iterable[GroupSighting]:
        just_measured = self._groups[point.run_id, point.rule_id, point.partition_value]
        return just_measured or (self._stored.groups_of(point) if self._stored else ())

    def acceptances(self) -> Mapping[str, list[Acceptance]]:
        return self._stored.acceptances() if self._stored else {}

    def always_starting_anew(self, rule_ids: Collection[str]) -> Collection[str]:
        return self._stored.always_starting_anew(rule_ids) if self._stored else ()

    def profiles(self, series_key: str, moment: datetime) -> list[ProfiledSlice]:
        return self._stored.profiles(series_key, moment) if self._stored else []


def one_for_each_slice(points: Iterable[SeriesPoint], rule_id: str) -> list[SeriesPoint]:
    """Reduce a trend's history to the value that was measured last for each partition or date, oldest first.

    Several rules may share one history. If the rule `rule_id` also measured that last value, its entry is chosen, so
    that the entry carries this rule's verdict.
    """
    slices = defaultdict(list)
    for point in sorted(points, key=running_order):
        slices[part_of(point)].append(point)
    chosen = []
    for slice_points in slices.values():
        of_this_rule = [
            each for each in slice_points if each.rule_id == rule_id and each.value == slice_points[-1].value
        ]
        chosen.append((of_this_rule or slice_points)[-1])
    return sorted(chosen, key=lambda point: point.reference_date)
