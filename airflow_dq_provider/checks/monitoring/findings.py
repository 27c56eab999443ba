"""A monitor's input (`Case`: today's data and the table's history) and its output (`Finding`: something unusual)."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal
from zoneinfo import ZoneInfo

from airflow_dq_provider.checks.monitoring.baselines import Baseline, TableHistory
from airflow_dq_provider.checks.monitoring.forecasts import limit_for
from airflow_dq_provider.results.profiles import Profile
from airflow_dq_provider.rules.monitors import Monitor

# The intended rate of false alarms: the share of normal partitions or runs on which one monitor fails by chance. It is
# divided among all that the monitor measures, such as each column's nulls, so that a wide table alarms no more often
# than a narrow one.
_FALSE_ALARMS = 0.002

SchemaChange = Literal["added", "removed", "retyped", "moved"]
USUAL_SCHEMA_CHANGES: tuple[SchemaChange, ...] = ("added", "removed", "retyped")


@dataclass(frozen=True)
class Finding:
    """One unusual thing that a monitor found, such as a column with too many nulls."""

    monitor: Monitor
    column: str  # The column that is unusual. It is empty if the finding is about the whole table.
    message: str
    details: Mapping[str, Any] = field(default_factory=dict)
    # True if missing or duplicated rows cannot explain this finding, as with a price that is 100 times its usual size.
    # Such a finding is not treated as a side effect of a change in the rows.
    stands_alone: bool = False
    # How many rows are missing or extra according to this finding. It helps to decide which finding caused the others.
    rows: float = 0.0
    # The name of the unusual measurement, such as `nulls:price`, which `Case.judged` fills in. It is stored, so that
    # later runs do not take this unusual value as part of that measurement's normal history.
    subject: str = ""

    def is_among(self, changes: Collection[SchemaChange]) -> bool:
        """Whether a rule that watches only these kinds of schema change should report this finding.

        A renamed column counts both as added and as removed. Findings of other monitors are always reported.
        """
        if self.monitor is not Monitor.SCHEMA:
            return True
        change = self.details["change"]
        return change in changes or (change == "renamed" and ("added" in changes or "removed" in changes))


def subject_of(monitor: Monitor, column: str = "") -> str:
    """The name, such as `nulls:price`, under which the history records that a measurement was unusual."""
    return f"{monitor}:{column}"


@dataclass(frozen=True)
class Case:
    """All that a monitor needs: a summary of the partition or table that is being checked, and the table's history."""

    today: Profile
    moment: datetime
    earlier: TableHistory
    zone: ZoneInfo
    is_watched: Callable[[str], bool]
    # The checked partition as messages name it, such as `day=2024-03-01`, or None if there is none.
    partition: str | None = None
    types_are_guessed: bool = False  # True for CSV and JSON files with no declared schema.
    # True if the column names come from a CSV file's first line, which is a row of data if the header was lost.
    names_may_be_cells: bool = False
    may_be_empty: bool = False  # True if the table has `allow_empty` in `dq_tables`.
    # The kinds of schema change, such as "added", that at least one of the table's rules watches for.
    schema_changes: Collection[SchemaChange] = USUAL_SCHEMA_CHANGES

    def judged(self, monitor: Monitor, column: str, test: Callable[[Baseline], Finding | None]) -> list[Finding]:
        """Run a monitor's `test` of one column against the normal part of the history. Returns its finding, if any."""
        subject = subject_of(monitor, column)
        found = self.earlier.judged(subject, test)
        return [replace(found, subject=subject)] if found else []


def limit_among(series: Iterable[int]) -> float:
    """How many standard deviations from its forecast a value must be for a monitor to report it.

    `series` has the number of values that the monitor tests in each column. The more tests there are in all, the higher
    the limit is, which keeps false alarms equally rare.
    """
    return limit_for(sum(series), _FALSE_ALARMS)


def percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share >= 0.0001 else "0%" if share < 0.00001 else "under 0.01%"


def rounded(number: float) -> float:
    return float(f"{number:.3g}")
