"""A trend rule's window: the stretch of history, such as the last 7 runs or 28 days, that it compares with."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from typing import Annotated, Any, Self

from dateutil.relativedelta import relativedelta
from pydantic import PlainValidator

from airflow_dq_provider.checks.sql import literals
from airflow_dq_provider.common.durations import parse_duration
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.results.history import SeriesPoint, Span

MOST_RUNS = 100_000
MOST_SEASONS = 400
_EVERY_SEASON = -1  # A special `size` for a seasonal window: it takes a value from every earlier season, without limit.
_EARLIEST_YEAR = 1900
_DAY = timedelta(days=1)


def _read_length(given: Any) -> int | str:
    text = str(given).strip().lower()
    number = literals.read_number(text.removesuffix("s").removesuffix("run").strip() if "run" in text else text)
    if number is None:
        try:
            parse_duration(text)
        except ValueError as error:
            raise ValueError(str(error).replace("should be a", "should be a number of runs, or a")) from None
        return text
    if not (number.is_finite() and 0 <= number <= MOST_RUNS and number == int(number)):
        raise ValueError(f"should be a whole number of runs up to {MOST_RUNS:,}, or a length of time such as 28d")
    return int(number)


# The type of a trend rule's `window`, `offset` or `season`: a number of runs, or a duration such as `28d`.
Length = Annotated[int | str, PlainValidator(_read_length)]


def is_nothing(length: int | str) -> bool:
    return not (length if isinstance(length, int) else parse_duration(length))


@dataclass(frozen=True)
class Window:
    """The stretch of history that a trend rule compares with, for a run whose reference date is `moment`.

    It covers `size` runs or that much time, after skipping the latest `offset`. `moment` is in the configured time
    zone.
    """

    moment: datetime
    size: int | str
    offset: int | str

    def spans(self) -> list[Span]:
        """The ranges of reference dates to read from the store, so as to get the values that lie in this window."""
        end = _before(self.moment, self.offset)
        if isinstance(self.size, int):
            # Read one value more than the window holds, as one of them may be from an earlier attempt of the current
            # run.
            return [Span(end.astimezone(UTC), latest=self.size + self._left_out + 1)]
        return [Span(end.astimezone(UTC), _before(end, self.size).astimezone(UTC))]

    def select(self, points: Sequence[SeriesPoint]) -> list[SeriesPoint]:
        (span,) = self.spans()
        inside = _within(span, points)
        inside = inside[: max(len(inside) - self._left_out, 0)]
        return inside[-self.size :] if isinstance(self.size, int) else inside

    def is_filled_by(self, points: Sequence[SeriesPoint]) -> bool:
        """Whether the stored values that were read, `points`, fill the window, so that no older ones need be read.

        Reading enough reference dates does not ensure that: reruns of one partition have several dates, but give one
        value.
        """
        return not isinstance(self.size, int) or len(_within(self.spans()[0], points)) > self.size + self._left_out

    def endless(self) -> Self:
        """A copy of this window with no limit on how far back it reaches."""
        return replace(self, size=MOST_RUNS)

    def at(self, moment: datetime) -> Self:
        """The window of the same size and offset for a run whose reference date is `moment`."""
        return replace(self, moment=moment.astimezone(self.moment.tzinfo))

    def spans_with_offset(self) -> list[Span]:
        """The ranges of reference dates to read for the window, plus the more recent range that `offset` skips.

        The skipped values are not compared with, but they show whether the rule has been failing.
        """
        spans, now = self.spans(), self.moment.astimezone(UTC)
        if is_nothing(self.offset):
            return spans
        return [*spans, *(Span(now, end) for end in sorted({span.end for span in spans} - {now})[-1:])]

    def start_at(self, moment: datetime) -> datetime | None:
        """The earliest reference date that the window would cover for a run whose reference date is `moment`.

        None if the window is simply the last so many runs, as its start then depends on when they ran.
        """
        spans = self.at(moment).spans()
        return min((span.start for span in spans if span.start), default=None)

    def reach(self, dates: Iterable[datetime]) -> datetime | None:
        """The earliest moment that the window covers, if the trend's history has values at these `dates`.

        None is returned if the window is simply the last so many runs, and there are too few dates to fill it.
        """
        if start := self.start_at(self.moment):
            return start
        end, needed = self.spans()[0].end, int(self.size) + self._left_out
        inside = sorted(date for date in dates if date < end)
        return inside[-needed] if len(inside) >= needed else None

    def is_like(self, moment: datetime) -> bool:
        """Whether a value from `moment` is comparable with the current run's.

        It always is, except in a seasonal window, which for example compares a Monday only with other Mondays.
        """
        return True

    @property
    def _left_out(self) -> int:
        return self.offset if isinstance(self.offset, int) else 0


@dataclass(frozen=True)
class SeasonalWindow(Window):
    """A window that takes one value from each earlier season, such as from each earlier Monday for a weekly season.

    Each value comes from the run that is nearest to a whole number of seasons before `moment`.
    """

    season: str

    def spans(self) -> list[Span]:
        return [self._just_before(), *map(self._around, self._targets)]

    def select(self, points: Sequence[SeriesPoint]) -> list[SeriesPoint]:
        slack, chosen = self._slack(points), []
        for target in reversed(self._targets):
            distances = {abs(point.reference_date - target): point for point in _within(self._around(target), points)}
            if distances and min(distances) < slack:
                chosen.append(distances[min(distances)])
        return chosen

    def is_filled_by(self, points: Sequence[SeriesPoint]) -> bool:
        return True

    def endless(self) -> Self:
        return replace(self, size=_EVERY_SEASON)

    def is_like(self, moment: datetime) -> bool:
        spans = map(self._around, [self.moment, *self.endless()._targets])
        return any(span.start and span.start <= moment < span.end for span in spans)

    @cached_property
    def _targets(self) -> list[datetime]:
        """The moments whose values the window wants: one season before `moment`, two seasons before, and so on.

        Only those that the window's size and offset cover are listed, newest first.
        """
        end = _before(self.moment, self.offset)
        targets: list[datetime] = []
        for seasons in range(1 + self._left_out, MOST_SEASONS + 2):
            target = _before(self.moment, self.season, seasons)
            if len(targets) == self.size or (isinstance(self.size, str) and target < _before(end, self.size)):
                return targets
            if target < end:
                targets.append(target)
            if self.size == _EVERY_SEASON and (seasons >= MOST_SEASONS or target.year < _EARLIEST_YEAR):
                return targets
        raise RuleError(f"window: with its offset, it reaches back over {MOST_SEASONS} seasons; shorten it")

    @cached_property
    def _width(self) -> timedelta:
        """The length of the period in which to look for a run, around a moment such as "this time last week".

        The period is that moment's calendar day, or a seventh of the season if the season is shorter than two days.
        """
        length = self.moment - _before(self.moment, self.season)
        return _DAY if length >= 2 * _DAY else length / 7

    def _around(self, target: datetime) -> Span:
        if self._width == _DAY:
            midnight = target.replace(hour=0, minute=0, second=0, microsecond=0)
            return Span((midnight + _DAY).astimezone(UTC), midnight.astimezone(UTC))
        return Span(target.astimezone(UTC) + self._width / 2, target.astimezone(UTC) - self._width / 2)

    def _just_before(self) -> Span:
        now = self.moment.astimezone(UTC)
        return Span(now, now - self._width)

    def _slack(self, points: Sequence[SeriesPoint]) -> timedelta:
        """How far a run may be from a moment such as "this time last week", and still be used as that moment's value.

        The limit is the longest gap between the latest runs, so an hourly run is not used for the next hour. If runs
        are rare, such as daily, there is no limit here, and any run of that day will do.
        """
        span = self._just_before()
        moments = [span.end - self._width, *(point.reference_date for point in _within(span, points)), span.end]
        pause = max(later - earlier for earlier, later in pairwise(moments))
        return pause if pause <= self._width / 2 else timedelta.max


def _within(span: Span, points: Sequence[SeriesPoint]) -> list[SeriesPoint]:
    """The stored values whose reference date is in the range `span`. `points` must be sorted by reference date."""
    date = attrgetter("reference_date")
    first = bisect_left(points, span.start, key=date) if span.start else 0
    return list(points[first : bisect_left(points, span.end, key=date)])


def _before(moment: datetime, length: int | str, times: int = 1) -> datetime:
    """Subtract a duration such as `1w` from `moment`, `times` times. A `length` in runs subtracts nothing.

    Whole days are counted in local time, and other durations in elapsed time. The two differ when summer time starts or
    ends.
    """
    duration = relativedelta() if isinstance(length, int) else parse_duration(length) * times
    try:
        if duration.hours or duration.minutes or duration.seconds:
            return (moment.astimezone(UTC) - duration).astimezone(moment.tzinfo)
        return moment - duration if duration else moment
    except (OverflowError, ValueError):
        raise RuleError("window: it reaches back before the year 1; shorten it") from None
