"""Placing a rule's results along a chart by their time, and finding the times at which the rule was not checked."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from itertools import count, pairwise, takewhile
from statistics import median_low
from typing import NamedTuple
from zoneinfo import ZoneInfo

from airflow_dq_provider.reports.wording import local_time

MOST_LABELS = 7

_MINUTE, _DAY = 60, 86_400
# When guessing how often a rule runs, two intervals between its results count as equal if the longer is at most this
# many times the shorter. That lets months of 28 and of 31 days count as equal.
_SAME_INTERVAL_RATIO = 1.15
_LABEL_STEPS = [_MINUTE * minutes for minutes in (1, 5, 15, 60, 240, 720)] + [_DAY * days for days in (1, 2, 7, 14)]


class TimeRange(NamedTuple):
    start: datetime
    end: datetime


def _usual_seconds(moments: Sequence[datetime]) -> float:
    """Guess the usual number of seconds between a rule's results, as the store does not know the DAG's schedule.

    Among the intervals that occur more than once, the one that adds up to the most time is chosen. Choosing the most
    frequent one would let an hour of manual runs outweigh weeks of daily runs. If no interval occurs twice, the median
    is chosen, but at least a day, as a shorter interval that occurs only once is likely to be a manual run.
    """
    intervals = sorted((later - earlier).total_seconds() for earlier, later in pairwise(moments) if later > earlier)
    alike = (intervals[at : bisect_right(intervals, each * _SAME_INTERVAL_RATIO)] for at, each in enumerate(intervals))
    if recurring := [each for each in alike if len(each) > 1]:
        return median_low(max(recurring, key=sum))
    return max(median_low(intervals or [0]), _DAY)


def missed_turns(moments: Sequence[datetime]) -> list[int]:
    """For each result's time, how many runs seem to be missing between it and the result before it.

    For example, if a rule usually runs daily, a result that comes three days after the previous one gives 2.
    """
    usual = _usual_seconds(moments)
    intervals = ((later - earlier).total_seconds() for earlier, later in pairwise([*moments[:1], *moments]))
    return [max(round(seconds / usual) - 1, 0) for seconds in intervals]


class TimeAxis:
    """The x axis of a chart, which turns the times of results into percentages of the chart's width.

    `moments` are those times, oldest first. `last_ran_at` is when the rule last ran, which may be long after the time
    of the data that it checked.
    """

    def __init__(
        self, moments: Sequence[datetime], zone: ZoneInfo, span: TimeRange | None, last_ran_at: datetime
    ) -> None:
        self._moments, self._zone, self._last_ran_at = moments, zone, last_ran_at
        self._seconds = [moment.timestamp() for moment in moments]
        self._usual = _usual_seconds(moments)
        self._margin = self._usual / 2
        self._missed = missed_turns(moments)
        self._span = span or TimeRange(moments[0], moments[-1])
        start, end = (moment.timestamp() for moment in self._span)
        # Some time is added at both ends, so that the first and last results are not drawn on the chart's edges.
        padding = (end - start) / 50 or _DAY / 2
        self._start, self._length = start - padding, end - start + 2 * padding

    @property
    def places(self) -> list[tuple[float, float, float, bool]]:
        """Where each result is drawn on the chart, as (x, left, right, whether runs are missing before the result).

        The range of values that the result's rule allows is shaded from the x position `left` to `right`.
        """
        lefts, rights = [self._seconds[0] - self._margin], []
        for (earlier, later), missed in zip(pairwise(self._seconds), self._missed[1:], strict=True):
            reach = self._margin if missed else (later - earlier) / 2
            rights.append(earlier + reach)
            lefts.append(later - reach)
        edges = zip(self._seconds, lefts, [*rights, self._seconds[-1] + self._margin], self._missed, strict=True)
        return [(self._x(at), self._x(left), self._x(right), missed > 0) for at, left, right, missed in edges]

    @property
    def gaps(self) -> list[tuple[float, float, str]]:
        """The periods in which the rule missed its usual runs, each as (left edge, width, tooltip)."""
        found = []
        for (earlier, later), missed in zip(pairwise(self._moments), self._missed[1:], strict=True):
            if missed:
                left, right = self._x(earlier.timestamp() + self._margin), self._x(later.timestamp() - self._margin)
                title = f"Not checked between {local_time(earlier, self._zone)} and {local_time(later, self._zone)}"
                found.append((left, round(right - left, 2), title))
        # The rule has stopped running if it has missed a whole turn since it last ran.
        idle, last = (self._span.end - self._last_ran_at).total_seconds(), self._seconds[-1]
        if len(self._moments) > 1 and idle > 2 * self._usual:
            left, right = self._x(last + self._margin), self._x(last + idle)
            title = f"Not checked since {local_time(self._moments[-1], self._zone)}"
            found.append((left, round(right - left, 2), title))
        return found

    @property
    def labels(self) -> list[tuple[float, str]]:
        """The labels under the chart, as (x, text), latest first. They are at round times, such as midnight."""
        fitting = (step for step in _LABEL_STEPS if step * MOST_LABELS > self._length)
        step = next(fitting, (self._length // MOST_LABELS // _DAY + 1) * _DAY)
        try:
            end = self._span.end.astimezone(self._zone)
            midnight = datetime.combine(end.date(), time(), self._zone)
            last = midnight + (end - midnight) // timedelta(seconds=step) * timedelta(seconds=step)
            earlier = (last - timedelta(seconds=step * back) for back in count())
            times = list(takewhile(lambda each: each.timestamp() >= self._start, earlier))
        except OverflowError:
            # A mistyped reference date can be so near the year 1 or 9999 that Python's date arithmetic overflows. The
            # chart then gets no labels.
            return []
        return [(self._x(each.timestamp()), self._label(each)) for each in times]

    def _label(self, moment: datetime) -> str:
        if moment.time() != time():
            return f"{moment:%H:%M}"
        return f"{moment:%b %Y}" if self._length > 300 * _DAY else f"{moment:%b} {moment.day}"

    def _x(self, seconds: float) -> float:
        return round(min(max((seconds - self._start) / self._length * 100, 0), 100), 2)
