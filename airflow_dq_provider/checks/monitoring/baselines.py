"""Choosing the earlier partitions or runs that a monitor compares with.

Those that were reported as unusual are left out, unless a user accepted the change or it has lasted.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple, TypeVar

from airflow_dq_provider.checks.monitoring.forecasts import WEEK, Forecast, Point, forecast
from airflow_dq_provider.results.profiles import HISTORY_LENGTH, Profile, ProfiledSlice

T = TypeVar("T")

DAY = timedelta(days=1)
# A monitor that is not critical takes a change as the new normal once it has reported the change this many times.
REPORTS_UNTIL_NORMAL = 4
_FEWEST_SLICES = 5  # A forecast needs this many earlier partitions or runs, unless they are days.


class Slice(NamedTuple):
    """One earlier partition or run, with the summary (profile) of its data."""

    # How many periods, such as days, this slice lies before the one that is being checked. It can be negative when an
    # old date is checked again, because the history may then hold a later slice that a user accepted as normal.
    age: int
    moment: datetime
    profile: Profile


@dataclass(frozen=True)
class Baseline:
    """The earlier slices (partitions or runs) that one measurement, such as a column's nulls, is compared with.

    The slices are oldest first.
    """

    slices: Sequence[Slice]
    is_daily: bool
    # If a user has accepted a change of this measurement with `dqctl accept`, this says how many periods, such as days,
    # ago the latest accepted partition or run was.
    new_level_age: int | None = None

    @property
    def needed(self) -> int:
        """How many earlier values are needed for a forecast. Daily data needs a week, so as to include a weekend."""
        return WEEK if self.is_daily else _FEWEST_SLICES

    @cached_property
    def with_rows(self) -> list[Slice]:
        return [each for each in self.slices if each.profile["rows"]]

    @cached_property
    def latest_alike(self) -> list[Slice]:
        """The latest three partitions or runs that had rows, on the weekday that is being checked if possible.

        They allow a quick test: if today's value is near theirs, the monitor passes without computing a forecast.
        """
        return self.same_weekday(self.since_accepted)[-3:]

    @property
    def since_accepted(self) -> list[Slice]:
        """The partitions or runs with rows, from the one whose change a user last accepted on. All, if none was."""
        return [each for each in self.with_rows if self.new_level_age is None or each.age <= self.new_level_age]

    def same_weekday(self, slices: Sequence[Slice], fewest: int = 2) -> list[Slice]:
        """Keep only the earlier partitions or runs that fall on the same weekday as the one that is being checked.

        All are returned if fewer than `fewest` do, or if the data is not daily.
        """
        alike = [each for each in slices if each.age % WEEK == 0] if self.is_daily else []
        return alike if len(alike) >= fewest else list(slices)

    def forecast(self, points: Sequence[Point]) -> Forecast | None:
        if len(points) < self.needed:
            return None
        return forecast(points, is_daily=self.is_daily, new_level_age=self.new_level_age)


class TableHistory:
    """The history that monitors compare with: the stored summaries of a table's partitions or runs before `moment`."""

    def __init__(
        self, stored: Sequence[ProfiledSlice], moment: datetime, step: timedelta | None, critical: frozenset[str]
    ) -> None:
        """Arrange a table's `stored` summaries as the history for a check of the data of `moment`.

        `step` is the time between partitions. If it is None, the median time between the stored summaries is used.
        `critical` has the names of the monitors whose severity is critical.
        """
        self._critical = critical
        by_moment = {each.moment: each for each in stored if each.moment < moment and not each.accepted_monitor}
        # When an old date is checked again, the stored summaries of that date and later ones are not part of the
        # history. The exception is a summary that a user declared normal with `dqctl accept`, with effect from this
        # date or earlier.
        accepted = [each for each in stored if each.accepted_from and each.accepted_from <= moment]
        by_moment = {each.moment: each for each in accepted} | by_moment
        self._rows = [by_moment[each] for each in sorted(by_moment)]
        self._accepted_at = {
            subject: each.moment
            for each in sorted(accepted, key=lambda each: each.moment)
            for subject in (each.findings or {}).get(each.accepted_monitor, ())
        }
        gaps = [later.moment - earlier.moment for earlier, later in pairwise(self._rows)]
        self.step = step or (median_low(gaps) if gaps else DAY)
        self.is_daily = 0.8 * DAY <= self.step <= 1.2 * DAY
        self.slices = [Slice(round((moment - e.moment) / self.step), e.moment, e.profile) for e in self._rows]
        self._flags = [_monitor_by_subject(each.findings or {}) for each in self._rows]
        self._times_flagged = Counter(subject for flags in self._flags for subject in flags)
        # The history with its unusual partitions or runs left in.
        self.all_slices = Baseline(self.slices[-HISTORY_LENGTH:], self.is_daily)

    def judged(self, subject: str, test: Callable[[Baseline], T | None]) -> T | None:
        """Run a monitor's `test` against the earlier partitions or runs that count as normal, and return what it finds.

        `subject` names one measurement, such as `nulls:price`. The partitions or runs in which it was reported as
        unusual are left out, so that bad days do not become the norm. But once it has been reported
        `REPORTS_UNTIL_NORMAL` times, and never by a critical monitor, the change may be permanent. A finding then
        counts only if `test` also finds something with those days included, so both the old and the new level pass.
        """
        if not self._times_flagged[subject] and subject not in self._accepted_at:
            return test(self.all_slices)
        accepted_at = self._accepted_at.get(subject)
        flagged = [(each, flags.get(subject)) for each, flags in zip(self.slices, self._flags, strict=True)]
        good = [each for each, monitor in flagged if not monitor or each.moment == accepted_at]
        new_level_age = next((each.age for each in good if each.moment == accepted_at), None)
        found = test(Baseline(good[-HISTORY_LENGTH:], self.is_daily, new_level_age))
        reports = [monitor for each, monitor in flagged if monitor and (not accepted_at or each.moment > accepted_at)]
        has_lasted = len(reports) >= REPORTS_UNTIL_NORMAL and self._critical.isdisjoint(reports)
        return None if found and has_lasted and not test(self.all_slices) else found


def _monitor_by_subject(findings: Mapping[str, Sequence[str]]) -> dict[str, str]:
    return {subject: monitor for monitor, subjects in findings.items() for subject in subjects}
