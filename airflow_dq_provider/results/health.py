"""How rules fare over many runs: their latest state, their pass rate, and how long their failures last."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from enum import StrEnum
from operator import attrgetter
from statistics import median
from typing import Any, NamedTuple, Self
from zoneinfo import ZoneInfo

from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.rules.rule import Severity


@dataclass(frozen=True)
class Audience:
    """The DAGs whose runs a user may see. `dag_ids=None` allows every DAG, and also runs that have no DAG."""

    dag_ids: frozenset[str] | None = None

    def sees(self, dag_id: str | None) -> bool:
        return self.dag_ids is None or dag_id in self.dag_ids


EVERYONE = Audience()


class ResultPoint(NamedTuple):
    """A result with only its small columns, so that a web page can load thousands of results."""

    run_id: str
    rule_id: str
    rule_level: int
    table_name: str
    owner: str | None
    expectation_type: str
    severity: str
    status: str
    unexpected_count: int | None
    unexpected_percent: float
    metric_value: float | None
    expected_min: float | None
    expected_max: float | None
    reference_date: datetime
    execution_date: datetime
    partition_value: str | None
    source_variables: str = ""
    muted: bool = False
    dag_id: str | None = None

    @property
    def is_bad(self) -> bool:
        return self.status in (Status.FAILED, Status.ERROR)


class Definition(NamedTuple):
    """The columns of a stored result that show how its rule was defined at the time.

    Thousands of these load faster than whole results.
    """

    run_id: str
    rule_id: str
    table_name: str
    column_name: str | None
    expectation_type: str
    kwargs: dict[str, Any]
    unfilled_kwargs: dict[str, Any] | None
    severity: str
    action: str
    stage: str
    partition_value: str | None
    is_warning_only: bool
    is_held_back: bool


_SEVERITY_RANKS = {severity.value: rank for rank, severity in enumerate(Severity)}


def worst_first(result: ResultPoint | Result) -> tuple[int, float, int, str]:
    """A sort key that puts the worst failures first: by severity, then by the percentage of unexpected rows.

    A failure that has no such percentage ranks as if it affected every row. Examples are a wrong row count, and a
    custom query that returns rows.
    """
    share = result.unexpected_percent or 100
    return _SEVERITY_RANKS.get(result.severity, 0), -share, result.rule_level, result.rule_id


@dataclass(frozen=True)
class Period:
    """The time from `start` to the end of the last of `days`. The days are calendar days in `zone`."""

    start: datetime
    days: Sequence[date]
    zone: ZoneInfo

    @classmethod
    def between(cls, start: datetime, end: datetime, zone: ZoneInfo) -> Self:
        first, last = start.astimezone(zone).date(), end.astimezone(zone).date()
        return cls(start, [first + timedelta(days=n) for n in range((last - first).days + 1)], zone)

    @classmethod
    def last_days(cls, count: int, end: datetime, zone: ZoneInfo) -> Self:
        first = end.astimezone(zone).date() - timedelta(days=count - 1)
        return cls.between(datetime.combine(first, time(), zone), end, zone)

    @property
    def bounds(self) -> list[datetime]:
        """The start of the period, followed by the end of each of its days."""
        return [self.start, *(datetime.combine(day + timedelta(days=1), time(), self.zone) for day in self.days)]


class Grouping(StrEnum):
    OWNER = "owner"
    TABLE = "table"
    LEVEL = "level"

    @property
    def name_of(self) -> "attrgetter[str | int | None]":
        return attrgetter({"owner": "owner", "table": "table_name", "level": "rule_level"}[self])


class Tally(NamedTuple):
    """One day's count of results for a DAG, level, table and owner. `judged` leaves out skipped results."""

    dag_id: str | None
    rule_level: int
    table_name: str
    owner: str | None
    passed: int
    judged: int


@dataclass(frozen=True)
class Incident:
    """A streak of failures of one rule, which lasts from the first failure until the rule passes again."""

    last_failure: ResultPoint
    duration: timedelta | None  # How long the rule took to recover. None while the rule is still failing.
    is_muted: bool = False  # Whether the rule is still failing, and is muted now.


@dataclass
class Score:
    """The pass counts and streaks of failures (incidents) of one owner, table or level over a period."""

    name: str | int | None
    passed_by_day: list[int]
    judged_by_day: list[int]
    # How long each streak of failures lasted, with None for a streak that has not ended.
    durations: list[timedelta | None] = field(default_factory=list)
    still_muted: int = 0  # How many of the failures that are still unresolved belong to rules that are muted now.

    @property
    def passed(self) -> int:
        return sum(self.passed_by_day)

    @property
    def judged(self) -> int:
        return sum(self.judged_by_day)

    @property
    def rate(self) -> float | None:
        return 100 * self.passed / self.judged if self.judged else None

    @property
    def recoveries(self) -> list[timedelta]:
        return [duration for duration in self.durations if duration is not None]

    @property
    def still_open(self) -> int:
        return self.durations.count(None)

    @property
    def mean_recovery(self) -> timedelta | None:
        return sum(self.recoveries, timedelta()) / len(self.recoveries) if self.recoveries else None

    @property
    def median_recovery(self) -> timedelta | None:
        return timedelta(seconds=median(map(timedelta.total_seconds, self.recoveries))) if self.recoveries else None


@dataclass(frozen=True)
class Scorecard:
    """The pass rates and incidents of a period, for each owner, table or level and in total."""

    period: Period
    by: Grouping
    scores: list[Score]  # Sorted by pass rate, lowest first.
    total: Score

    @classmethod
    def of(
        cls, period: Period, by: Grouping, days: Sequence[Iterable[Tally]], incidents: Sequence[Incident] = ()
    ) -> Self:
        def blank() -> Score:
            return Score(None, [0] * len(days), [0] * len(days))

        by_spelling: dict[str | int | None, Score] = defaultdict(blank)
        name_of = by.name_of
        for day, tallies in enumerate(days):
            for tally in tallies:
                score = by_spelling[name_of(tally)]
                score.passed_by_day[day] += tally.passed
                score.judged_by_day[day] += tally.judged
        for incident in incidents:
            score = by_spelling[name_of(incident.last_failure)]
            score.durations.append(incident.duration)
            score.still_muted += incident.is_muted
        # Names that differ only in letter case share one score, as a run's selection ignores case too.
        by_folded_name: dict[str | None, dict[str | int | None, Score]] = defaultdict(dict)
        for name in sorted(by_spelling, key=str):
            by_folded_name[None if name is None else str(name).lower()][name] = by_spelling[name]
        scores = sorted(
            (_summed(next(iter(spellings)), spellings) for spellings in by_folded_name.values()),
            key=lambda each: each.rate or 0,
        )
        return cls(period, by, scores, _summed(None, by_spelling or {None: blank()}))


def _summed(name: str | int | None, scores: Mapping[str | int | None, Score]) -> Score:
    return Score(
        name,
        [*map(sum, zip(*(score.passed_by_day for score in scores.values()), strict=True))],
        [*map(sum, zip(*(score.judged_by_day for score in scores.values()), strict=True))],
        [duration for score in scores.values() for duration in score.durations],
        sum(score.still_muted for score in scores.values()),
    )
