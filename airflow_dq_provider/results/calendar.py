"""A table's slices, laid out by day, each with the results that count against it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from airflow_dq_provider.common.durations import period_of_format
from airflow_dq_provider.results.health import ResultPoint, worst_first
from airflow_dq_provider.results.rule_results import was_not_run
from airflow_dq_provider.results.slices import Slice, running_order, standing
from airflow_dq_provider.rules.null_partition import NULL_PARTITION_SUFFIX

WEEKS = 5


@dataclass(frozen=True)
class CheckedSlice:
    last: ResultPoint  # A result of the run that checked the slice last.
    failures: Sequence[ResultPoint]  # The slice's failures that still count, worst first.
    is_incomplete: bool  # Whether some rule was held back, and has not run on the slice since.


@dataclass(frozen=True)
class Day:
    date: date
    slices: Sequence[CheckedSlice]

    @property
    def failures(self) -> list[ResultPoint]:
        """The failures of all the day's slices. The worst that is not muted comes first."""
        found = (failure for each in self.slices for failure in each.failures)
        return sorted(found, key=lambda failure: (failure.muted, worst_first(failure)))

    @property
    def is_incomplete(self) -> bool:
        return any(each.is_incomplete for each in self.slices)

    @property
    def run_id(self) -> str:
        """The run to open for this day: that of its worst failure, or else the one that ran last."""
        return next(iter(self.failures), max((each.last for each in self.slices), key=running_order)).run_id


def newest_dated(results: Iterable[ResultPoint]) -> ResultPoint | None:
    """The result by which a calendar finds a table's newest day. If the table has partitions, it is of one of them."""
    dated = filter(_has_a_day, results)
    return max(dated, key=lambda each: (each.partition_value is not None, each.reference_date), default=None)


def _has_a_day(result: ResultPoint) -> bool:
    return not result.rule_id.endswith(NULL_PARTITION_SUFFIX)


@dataclass(frozen=True)
class Calendar:
    """Five weeks of one table, from a Monday to a Sunday."""

    newest: ResultPoint  # The table's result with the latest reference date.
    partition_format: str | None
    zone: ZoneInfo
    until: date | None = None  # A day of the last week. By default, the day of the newest result.

    @property
    def days(self) -> list[date]:
        last = self.until or self.day_of(self.newest)
        sunday = last + timedelta(days=6 - last.weekday())
        return [sunday - timedelta(days=back) for back in reversed(range(7 * WEEKS))]

    @property
    def earlier(self) -> date:
        """The `until` of the five weeks before these."""
        return self.days[0] - timedelta(days=1)

    @property
    def later(self) -> date | None:
        """The `until` of the five weeks after these, or None if no partition can be due in them yet."""
        return self.days[-1] + timedelta(weeks=WEEKS) if self.days[-1] < self.last_due else None

    @property
    def is_daily(self) -> bool:
        """Whether every day should have a slice. That is not so if a partition is a month, for example."""
        period = period_of_format(self.partition_format or "%d")
        return not (period.years or period.months or period.weeks)

    @property
    def last_due(self) -> date:
        """The last day that should have been checked by now. Today's run may still be to come."""
        return max(self.day_of(self.newest), datetime.now(self.zone).date() - self._lag - timedelta(days=1))

    @property
    def _lag(self) -> timedelta:
        """How far the table's partition lies before its run's reference date, as with a `partition_offset`."""
        return self.newest.reference_date.astimezone(self.zone).date() - self.day_of(self.newest)

    def day_of(self, result: ResultPoint) -> date:
        """The first day of the result's partition. If its value names no date, the day of its reference date."""
        with suppress(ValueError):
            if self.partition_format and result.partition_value and "%y" in self.partition_format.lower():
                return datetime.strptime(result.partition_value, self.partition_format).date()  # noqa: DTZ007
        return result.reference_date.astimezone(self.zone).date()

    @property
    def reference_dates(self) -> tuple[datetime, datetime]:
        """A period that holds the reference date of each run that checked one of the days.

        A table's partition may lie before the reference date, by its offset or because it is a whole month.
        """
        margin = timedelta(days=3 if self.is_daily else 366)
        first, last = self.days[0] + self._lag - margin, self.days[-1] + self._lag + margin
        return datetime.combine(first, time(), self.zone), datetime.combine(last, time(), self.zone)

    def weeks(self, results: Iterable[ResultPoint]) -> list[list[Day]]:
        by_slice: dict[Slice, list[ResultPoint]] = defaultdict(list)
        for result in standing(filter(_has_a_day, results)):
            by_slice[Slice.of(result)].append(result)
        # A rule with `scope: table` has no partition. On a partitioned table, it must not make a day look checked.
        has_partitions = any(isinstance(each.part, str) for each in by_slice)
        by_day: dict[date, list[CheckedSlice]] = defaultdict(list)
        for found in by_slice.values():
            last = max(found, key=running_order)
            if last.partition_value or not has_partitions:
                failures = sorted((each for each in found if each.is_bad), key=worst_first)
                by_day[self.day_of(last)].append(CheckedSlice(last, failures, any(map(was_not_run, found))))
        days = [Day(day, by_day[day]) for day in self.days]
        return [days[start : start + 7] for start in range(0, len(days), 7)]
