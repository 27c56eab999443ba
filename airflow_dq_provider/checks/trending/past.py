"""Choosing a trend rule's baseline: the earlier values from which its expected value is computed.

These are normally the recent values that passed. A change of level enters the baseline if a user accepts it, or, for a
rule that is not critical, if it lasts.
"""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import groupby, pairwise, takewhile
from typing import Self

from airflow_dq_provider.checks.trending import baselines
from airflow_dq_provider.checks.trending.baselines import exact
from airflow_dq_provider.checks.trending.windows import Window
from airflow_dq_provider.results.history import Acceptance, SeriesPoint
from airflow_dq_provider.results.run import WINDOW_RUN_ID

# A trend rule that is not critical takes a new level as normal after enough failures. Without partitions, reruns on the
# same data look like new failures, so the failures must also span at least this long: a day, less some drift in the
# schedule.
_SHORTEST_CHANGE = timedelta(hours=20)
# In deciding whether a change has lasted in a table without partitions, a failure is taken for a rerun, and is not
# counted, if it follows the last counted failure by less than this share of the usual time between runs.
_SHORTEST_STEP = 0.75


@dataclass(frozen=True)
class Past:
    """The history of one trend rule, as one run sees it."""

    window: Window
    measured: Sequence[SeriesPoint]  # The stored value of each earlier partition or reference date, oldest first.
    # The changes of level that users accepted with `dqctl accept`, and that are in effect for this run.
    acceptances: Sequence[Acceptance]
    partition_value: str | None
    needed: int  # How many earlier values the rule waits for before it judges.
    fewest: int  # The fewest earlier values from which the rule's method can compute anything.
    is_critical: bool
    own_failures: Sequence[SeriesPoint] = ()  # The earlier runs that failed on this run's own partition, oldest first.

    @cached_property
    def points(self) -> list[SeriesPoint]:
        """The earlier values, with those from before an accepted change adjusted to the new level.

        If `dqctl accept` recorded that the metric doubled, the values before that are doubled too. Adjusting them,
        instead of dropping them, keeps the history's pattern and spread.
        """
        points = list(self.measured)
        for acceptance in filter(self._applies, self.acceptances):
            points = [
                p if acceptance.covers(p.reference_date, p.partition_value) else _moved(p, acceptance) for p in points
            ]
        return points

    @cached_property
    def recent(self) -> list[SeriesPoint]:
        """The earlier values that lie in the rule's window, such as those of its last 7 runs, oldest first."""
        return self.window.select(self.points)

    @cached_property
    def comparable(self) -> list[SeriesPoint]:
        """The earlier values that the rule could compare with if its window had unlimited length, oldest first."""
        return self.window.endless().select(self.points)

    @cached_property
    def failures(self) -> list[SeriesPoint]:
        """The consecutive failures just before this run, oldest first. Empty unless the last value failed.

        Recent values that the rule's `offset` skips count too. A seasonal rule looks only at values whole seasons back,
        such as earlier Mondays.
        """
        if not any(point.failed for point in self.points):
            return []
        alike = replace(self.window, offset=0).endless().select(self.points)
        return list(takewhile(lambda point: point.failed, reversed(alike)))[::-1]

    @cached_property
    def open_failures(self) -> list[SeriesPoint]:
        """A critical rule's failures that nobody has accepted with `dqctl accept`. Empty for other rules.

        They are the consecutive failures that lead up to this run, and earlier failures on the partition being checked.
        """
        return [p for p in (*self.failures, *self.own_failures) if self.is_critical and not self._was_accepted(p)]

    @cached_property
    def at_first_failure(self) -> Self | None:
        """The rule's history as it was when its current streak of failures began, or None to use the present history.

        A failing critical rule is compared with the values from that time, so that it cannot start to pass just because
        its window moves on. So is any rule whose last failure was accepted, because `dqctl accept` measured the change
        against those values.
        """
        row = [*self.failures, *self.own_failures]
        if not row or not (self.is_critical or self._was_accepted(row[-1])):
            return None
        first = min(point.reference_date for point in row)
        before = [point for point in self.measured if point.reference_date < first]
        return replace(self, window=self.window.at(first), measured=before, is_critical=True, own_failures=())

    @cached_property
    def baseline(self) -> list[SeriesPoint]:
        """The earlier values from which the expected value is computed. Empty if there is too little history."""
        if first := self.at_first_failure:
            # If the rule's window was edited after its first failure, the values before that failure may be too few for
            # the new window. The last values that passed before the failure are then used.
            return first._moving_baseline or first._last_normal(self.fewest)
        return self._moving_baseline

    @property
    def has_mostly_failed(self) -> bool:
        return sum(point.failed for point in self.recent) > self._size // 2

    @property
    def stands_failed(self) -> bool:
        """Whether the rule is critical, its last value failed, and nobody has accepted that value."""
        return self.is_critical and bool(self.failures) and not self._was_accepted(self.failures[-1])

    @property
    def needs_older_points(self) -> bool:
        """Whether values older than the rule's window must be read, because too few of those read so far are usable."""
        return (self.has_mostly_failed or self._is_short) and len(self._normal_values) <= max(self._size, self.needed)

    @property
    def can_never_fill(self) -> bool:
        """Whether the runs are too far apart ever to put enough values in the window, as weekly runs are for `3d`.

        This is assumed once the rule has kept running, without enough history to judge, for two lengths of its window.
        If the runs had only paused, the window would have filled again within one length.
        """
        unjudged = list(takewhile(lambda point: point.is_of_a_run and not point.was_judged, reversed(self.points)))
        moment: datetime | None = self.window.moment
        for _ in range(2):
            start = moment and self.window.start_at(moment)
            moment = next((each.reference_date for each in unjudged if start and each.reference_date < start), None)
        return moment is not None

    @property
    def _size(self) -> int:
        return self.window.size if isinstance(self.window.size, int) else len(self.recent)

    @property
    def _is_short(self) -> bool:
        return len(self.recent) < self.needed or sum(not point.failed for point in self.recent) < self.fewest

    @property
    def _moving_baseline(self) -> list[SeriesPoint]:
        """The earlier values to compare with: normally those in the rule's window that did not fail. Empty if too few.

        If most values in the window failed, older values that passed are used. But for a rule that is not critical,
        failures that have lasted are used themselves, as the new normal.
        """
        found = [point for point in self.recent if not point.failed]
        if self.has_mostly_failed and not self.is_critical and self._has_lasted:
            found = baselines.new_normal(self.recent, self._size)
        elif self.has_mostly_failed or (self._is_short and self.acceptances and self.failures):
            return self._last_normal(self.fewest)
        elif self._is_short and self.is_critical and any(point.was_judged for point in self.points):
            # With too little history a rule is skipped, and today's value enters the history unchecked. A critical rule
            # that has judged before avoids that, by comparing with values from before its window.
            is_after_failure = any(point.failed for point in (*self.recent, self.points[-1]))
            return self._last_normal(self.fewest if is_after_failure else self.needed)
        return found if len(self.recent) >= self.needed and len(found) >= self.fewest else []

    @cached_property
    def _normal_values(self) -> list[SeriesPoint]:
        """The earlier values that count as normal, newest first. These are mainly the values that did not fail.

        If a streak of failures became the new normal level, the list ends with that streak's values that fit the level,
        and older values are left out. Such a streak is recognised by its median lying in the range that was expected of
        the next value that passed.
        """
        found: list[SeriesPoint] = []
        for has_failed, group in groupby(reversed(self.comparable), lambda point: point.failed):
            stretch = list(group)
            if not has_failed:
                found += stretch
            elif (
                found
                and len(stretch) > 1
                and _is_in_expected_range(found[-1], statistics.median(p.value for p in stretch))
            ):
                return found + [point for point in stretch if _is_in_expected_range(found[-1], point.value)]
        return found

    def _last_normal(self, at_least: int) -> list[SeriesPoint]:
        """The latest normal values, however old, up to as many as the rule's window holds, oldest first.

        The list is empty if there are fewer than `at_least`.
        """
        found = self._normal_values[: max(self._size, self.needed)][::-1]
        return found if len(found) >= at_least else []

    @property
    def _has_lasted(self) -> bool:
        """Whether the failures have gone on long enough to be a lasting change, and not just reruns on the same data.

        Failures count if they were not accepted, and are in the rule's window or in a streak that reaches into it. They
        must number more than half of the window's size. Failures of partitions, or of a stream's time windows, are
        known to be on different data. Other failures must also span `_SHORTEST_CHANGE`, and count as one if they are
        close together in time.
        """
        before = [point for point in self.comparable if point.reference_date < self.recent[0].reference_date]
        unbroken = takewhile(lambda point: point.failed, reversed(before)) if self.recent[0].failed else ()
        failures = [p for p in (*unbroken, *self.recent) if p.failed and not self._was_accepted(p)]
        dates = sorted(point.reference_date for point in failures)
        if all(point.partition_value or WINDOW_RUN_ID.fullmatch(point.run_id) for point in failures):
            return len(failures) > self._size // 2
        normal = [point.reference_date for point in self.comparable if point.reference_date < dates[0]]
        steps = [later - earlier for earlier, later in pairwise([*normal[-self._size - 1 :], dates[0]])]
        step = statistics.median_low(steps) * _SHORTEST_STEP if steps else timedelta()
        return dates[-1] - dates[0] >= _SHORTEST_CHANGE and _count_apart(dates, step) > self._size // 2

    def _was_accepted(self, point: SeriesPoint) -> bool:
        return any(point.execution_date < each.accepted_at for each in filter(self._applies, self.acceptances))

    def _applies(self, acceptance: Acceptance) -> bool:
        is_of_own_slice = self.partition_value is not None and self.partition_value == acceptance.partition_value
        return not acceptance.is_of_one_season or is_of_own_slice or self.window.is_like(acceptance.since)


def _moved(point: SeriesPoint, acceptance: Acceptance) -> SeriesPoint:
    old, new = exact(acceptance.old_level), exact(acceptance.new_level)

    def moved(value: float) -> float:
        return float(exact(value) * new / old if acceptance.is_proportional else exact(value) + new - old)

    low, high = (None if end is None else moved(end) for end in (point.expected_min, point.expected_max))
    return point._replace(value=moved(point.value), expected_min=low, expected_max=high)


def _is_in_expected_range(point: SeriesPoint, value: float) -> bool:
    """Whether `value` lies in the range that was expected of the stored result `point`. False if it had no range."""
    low, high = point.expected_min, point.expected_max
    return (low, high) != (None, None) and (low is None or low <= value) and (high is None or value <= high)


def _count_apart(dates: Iterable[datetime], step: timedelta) -> int:
    counted: list[datetime] = []
    for date in dates:
        if not counted or date - counted[-1] >= step:
            counted.append(date)
    return len(counted)
