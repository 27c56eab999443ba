"""The calendar on a table's web page, which shows for each day the partitions that were checked and their failures."""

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
from airflow_dq_provider.rules.null_partition import is_id_in_null_partition

WEEKS = 5


@dataclass(frozen=True)
class CheckedSlice:
    last: ResultPoint  # One result from the latest run that checked this partition or date of the table.
    # The failures on this partition or date that no later run has replaced, worst first.
    failures: Sequence[ResultPoint]
    is_incomplete: bool  # True if some rule has not run on this partition or date, because an earlier level failed.


@dataclass(frozen=True)
class Day:
    date: date
    slices: Sequence[CheckedSlice]

    @property
    def failures(self) -> list[ResultPoint]:
        """The failures on all partitions or dates that are shown on this day, worst first, with muted failures last."""
        found = (failure for each in self.slices for failure in each.failures)
        return sorted(found, key=lambda failure: (failure.muted, worst_first(failure)))

    @property
    def is_incomplete(self) -> bool:
        return any(each.is_incomplete for each in self.slices)

    @property
    def run_id(self) -> str:
        """The run that this day of the calendar links to: the one with the worst failure, or else the latest."""
        return next(iter(self.failures), max((each.last for each in self.slices), key=running_order)).run_id


def newest_dated(results: Iterable[ResultPoint]) -> ResultPoint | None:
    """The result with the latest reference date, which decides where a table's calendar ends.

    Results for a partition are preferred to those for the whole table.
    """
    dated = filter(_has_a_day, results)
    return max(dated, key=lambda each: (each.partition_value is not None, each.reference_date), default=None)


def _has_a_day(result: ResultPoint) -> bool:
    return not is_id_in_null_partition(result.rule_id)


@dataclass(frozen=True)
class Calendar:
    """The calendar on a table's page: five weeks, from a Monday to a Sunday, with each day's results."""

    newest: ResultPoint  # The table's result with the latest reference date.
    partition_format: str | None
    zone: ZoneInfo
    # Any day in the last of the five weeks shown. If None, the day of the table's newest result is used.
    until: date | None = None

    @property
    def days(self) -> list[date]:
        last = self.until or self.day_of(self.newest)
        sunday = last + timedelta(days=6 - last.weekday())
        return [sunday - timedelta(days=back) for back in reversed(range(7 * WEEKS))]

    @property
    def earlier(self) -> date:
        """The value of `until` for the calendar's previous page, which shows the five weeks before these."""
        return self.days[0] - timedelta(days=1)

    @property
    def later(self) -> date | None:
        """The value of `until` for the calendar's next page, or None if that page has no day to check yet."""
        return self.days[-1] + timedelta(weeks=WEEKS) if self.days[-1] < self.last_due else None

    @property
    def is_daily(self) -> bool:
        """Whether the table should be checked every day. False if its partitions are weeks, months or years."""
        period = period_of_format(self.partition_format or "%d")
        return not (period.years or period.months or period.weeks)

    @property
    def last_due(self) -> date:
        """The latest day whose data should have been checked by now. Today's run is not counted as overdue."""
        return max(self.day_of(self.newest), datetime.now(self.zone).date() - self._lag - timedelta(days=1))

    @property
    def _lag(self) -> timedelta:
        """How many days the checked partition lies before the run's reference date, such as 1 for yesterday's data."""
        return self.newest.reference_date.astimezone(self.zone).date() - self.day_of(self.newest)

    def day_of(self, result: ResultPoint) -> date:
        """The calendar day on which a result is shown: the first day of its partition.

        If the result has no partition that can be read as a date, the day of its reference date is used.
        """
        with suppress(ValueError):
            if self.partition_format and result.partition_value and "%y" in self.partition_format.lower():
                return datetime.strptime(result.partition_value, self.partition_format).date()  # noqa: DTZ007
        return result.reference_date.astimezone(self.zone).date()

    @property
    def reference_dates(self) -> tuple[datetime, datetime]:
        """The range of reference dates for which results must be loaded to fill this calendar.

        It is wider than the five weeks, because a partition can lie before its run's reference date, by an offset or
        because it is a whole month.
        """
        margin = timedelta(days=3 if self.is_daily else 366)
        first, last = self.days[0] + self._lag - margin, self.days[-1] + self._lag + margin
        return datetime.combine(first, time(), self.zone), datetime.combine(last, time(), self.zone)

    def weeks(self, results: Iterable[ResultPoint]) -> list[list[Day]]:
        by_slice: dict[Slice, list[ResultPoint]] = defaultdict(list)
        for result in standing(filter(_has_a_day, results)):
            by_slice[Slice.of(result)].append(result)
        # A rule with `scope: table` checks no particular partition. On a partitioned table, its results are left out,
        # or they would make a day look checked.
        has_partitions = any(isinstance(each.part, str) for each in by_slice)
        by_day: dict[date, list[CheckedSlice]] = defaultdict(list)
        for found in by_slice.values():
            last = max(found, key=running_order)
            if last.partition_value or not has_partitions:
                failures = sorted((each for each in found if each.is_bad), key=worst_first)
                by_day[self.day_of(last)].append(CheckedSlice(last, failures, any(map(was_not_run, found))))
        days = [Day(day, by_day[day]) for day in self.days]
        return [days[start : start + 7] for start in range(0, len(days), 7)]
