"""Choosing the earlier slices that a monitor compares with: those that were good, accepted, or have become usual."""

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
# A monitor that is not critical takes a change as normal once it has reported it this many times, as a trend rule does.
LASTING = 4
_FEWEST_SLICES = 5


class Slice(NamedTuple):
    # How many periods, such as days, this slice (a partition or run) lies before the one that is being checked. It is
    # negative for a later slice.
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
    # If a user has accepted a change of this measurement with `dqctl accept`, this is the age of the latest slice that
    # was accepted.
    new_level_age: int | None = None

    @property
    def needed(self) -> int:
        """How many earlier values are needed for a forecast. Daily data needs a week, so as to include a weekend."""
        return WEEK if self.is_daily else _FEWEST_SLICES

    @cached_property
    def filled(self) -> list[Slice]:
        return [each for each in self.slices if each.profile["rows"]]

    @cached_property
    def glance(self) -> list[Slice]:
        """The latest three slices with rows, of the checked slice's weekday if possible.

        They allow a quick test: if today's value is near theirs, the monitor passes without computing a forecast.
        """
        return self.same_weekday(self.since_accepted)[-3:]

    @property
    def since_accepted(self) -> list[Slice]:
        return [each for each in self.filled if self.new_level_age is None or each.age <= self.new_level_age]

    def same_weekday(self, slices: Sequence[Slice]) -> list[Slice]:
        """Keep only the slices that fall on the same weekday as the slice that is being checked.

        All slices are returned if fewer than two do, or if the data is not daily.
        """
        alike = [each for each in slices if each.age % WEEK == 0] if self.is_daily else []
        return alike if len(alike) >= 2 else list(slices)

    def forecast(self, points: Sequence[Point]) -> Forecast | None:
        if len(points) < self.needed:
            return None
        return forecast(points, is_daily=self.is_daily, new_level_age=self.new_level_age)


class Earlier:
    """The history that monitors compare with: the profiles (summaries) of a table's slices before `moment`."""

    def __init__(
        self, stored: Sequence[ProfiledSlice], moment: datetime, step: timedelta | None, critical: frozenset[str]
    ) -> None:
        """`step` is the time between partitions. If it is None, the median time between the stored slices is used.

        `critical` has the names of the monitors whose severity is critical.
        """
        self._critical = critical
        by_moment = {each.moment: each for each in stored if each.moment < moment and not each.accepted_monitor}
        # When an old date is checked again, its own stored profile and later ones are not part of the history. The
        # exception is a profile that a user declared normal with `dqctl accept`, with effect from this date or earlier.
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
        self.everything = Baseline(self.slices[-HISTORY_LENGTH:], self.is_daily)

    def judged(self, subject: str, test: Callable[[Baseline], T | None]) -> T | None:
        """Run a monitor's `test` against the right earlier slices, and return what it finds.

        `subject` names one measurement, such as `nulls:price`. The slices in which that measurement was reported as
        unusual are left out, so that bad days do not become the norm. But once it has been reported `LASTING` times,
        and never by a critical monitor, the change may be permanent. A finding then counts only if `test` also finds
        something with those slices included, so both the old and the new level pass.
        """
        if not self._times_flagged[subject] and subject not in self._accepted_at:
            return test(self.everything)
        accepted_at = self._accepted_at.get(subject)
        flagged = [(each, flags.get(subject)) for each, flags in zip(self.slices, self._flags, strict=True)]
        good = [each for each, monitor in flagged if not monitor or each.moment == accepted_at]
        new_level_age = next((each.age for each in good if each.moment == accepted_at), None)
        found = test(Baseline(good[-HISTORY_LENGTH:], self.is_daily, new_level_age))
        reports = [monitor for each, monitor in flagged if monitor and (not accepted_at or each.moment > accepted_at)]
        has_lasted = len(reports) >= LASTING and self._critical.isdisjoint(reports)
        return None if found and has_lasted and not test(self.everything) else found


def _monitor_by_subject(findings: Mapping[str, Sequence[str]]) -> dict[str, str]:
    return {subject: monitor for monitor, subjects in findings.items() for subject in subjects}
