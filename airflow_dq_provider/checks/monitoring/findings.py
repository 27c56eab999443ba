"""What a monitor found unusual, and the slice and history that every monitor is given."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal
from zoneinfo import ZoneInfo

from airflow_dq_provider.checks.monitoring.baselines import Baseline, Earlier
from airflow_dq_provider.checks.monitoring.forecasts import limit_for
from airflow_dq_provider.results.profiles import Profile
from airflow_dq_provider.rules.monitors import Monitor

# The share of ordinary slices on which one monitor would alarm, if its series varied as their histories suggest. It is
# divided among the monitor's series, so that a wide table alarms no more often than a narrow one.
_FALSE_ALARMS = 0.002

SchemaChange = Literal["added", "removed", "retyped", "moved"]
USUAL_SCHEMA_CHANGES: tuple[SchemaChange, ...] = ("added", "removed", "retyped")


@dataclass(frozen=True)
class Finding:
    monitor: Monitor
    column: str  # Empty if the finding is about the whole table.
    message: str
    details: Mapping[str, Any] = field(default_factory=dict)
    # Whether the change is too large, or of the wrong kind, to follow from rows that are missing or doubled.
    stands_alone: bool = False
    rows: float = 0.0  # How many rows the finding shows to be missing or extra.
    subject: str = ""  # Under this name the slice is kept out of later baselines. `Case.judged` sets it.

    def is_among(self, changes: Collection[SchemaChange]) -> bool:
        """Whether a rule that watches these changes of the schema reports the finding. A rename adds and removes."""
        if self.monitor is not Monitor.SCHEMA:
            return True
        change = self.details["change"]
        return change in changes or (change == "renamed" and ("added" in changes or "removed" in changes))


def subject_of(monitor: Monitor, column: str = "") -> str:
    return f"{monitor}:{column}"


@dataclass(frozen=True)
class Case:
    """A slice to be judged, and all that it is judged by."""

    today: Profile
    moment: datetime
    earlier: Earlier
    zone: ZoneInfo
    is_watched: Callable[[str], bool]
    partition: str | None = None  # Such as `day=2024-03-01`.
    types_are_guessed: bool = False  # True for CSV and JSON files with no declared schema.
    names_may_be_cells: bool = False
    may_be_empty: bool = False
    schema_changes: Collection[SchemaChange] = USUAL_SCHEMA_CHANGES  # The kinds that any of the table's rules watches.

    def judged(self, monitor: Monitor, column: str, test: Callable[[Baseline], Finding | None]) -> list[Finding]:
        subject = subject_of(monitor, column)
        found = self.earlier.judged(subject, test)
        return [replace(found, subject=subject)] if found else []


def limit_among(series: Iterable[int]) -> float:
    """The surprise from which a monitor alarms, given how many series it has in each column."""
    return limit_for(sum(series), _FALSE_ALARMS)


def percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share >= 0.0001 else "0%" if share < 0.00001 else "under 0.01%"


def rounded(number: float) -> float:
    return float(f"{number:.3g}")
