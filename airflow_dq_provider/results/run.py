"""A run, its report, and the `fail_on` policy that turns its results into a verdict."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, NotRequired, Self
from uuid import uuid4

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field
from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses `typing.TypedDict`.

from airflow_dq_provider.common.errors import DQError
from airflow_dq_provider.results.profiles import ProfiledSlice
from airflow_dq_provider.results.result import EarlierValue, Result, Sample, Status, TableStats
from airflow_dq_provider.rules.rule import Action, Name, Severity

WINDOW_RUN_ID = re.compile(r"(?P<stream>stream-[0-9a-f]{8})-\d{8}T\d{6}Z-(?P<seconds>\d+)s")

UtcTime = Annotated[AwareDatetime, AfterValidator(lambda time: time.astimezone(UTC))]


class FailOn(StrEnum):
    CRITICAL = "critical"
    ANY = "any"
    NEVER = "never"

    @property
    def for_the_data(self) -> "FailOn":
        """The `fail_on` policy to use when sensors and alerts decide whether the data is bad.

        `fail_on: never` only keeps the checking task green, so for sensors and alerts it counts as `critical`.
        """
        return FailOn.CRITICAL if self is FailOn.NEVER else self

    def is_broken_by(self, result: Result) -> bool:
        if result.success is not False or self is FailOn.NEVER:
            return False
        if result.action is Action.DROP and result.status is Status.ERROR:
            # A rule with `action: drop` that could not run has left its bad rows in the data. That fails the run even
            # if the rule is muted or not critical.
            return True
        return not result.muted and (self is FailOn.ANY or result.severity is Severity.CRITICAL)


class RunStatus(StrEnum):
    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"  # The run crashed, and has no verdict.


class Ending(StrEnum):
    """A special way in which a run ended, which its status alone does not show."""

    HELD_BACK = "held_back"  # The run checked nothing, because a task that it waited for did not pass.
    # The run's process stopped showing signs of life. If the process is alive after all, it may still store results.
    LOST = "lost"
    BAD_USAGE = "bad_usage"  # The run crashed on a mistake in its settings or rules, so a retry cannot help.


class TableVersion(TypedDict):
    """The version at which a run read a Delta or Iceberg table."""

    format: str
    version: int | None  # Delta's version, or the id of Iceberg's snapshot. None before Iceberg's first snapshot.
    # For an Iceberg table, the name of the metadata file from which the run took the table's columns.
    metadata_file: NotRequired[str]


class Run(BaseModel):
    """A row of `dq_runs`."""

    model_config = ConfigDict(frozen=True)

    run_id: Name = Field(default_factory=lambda: f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid4().hex[:8]}")
    attempt: int = 1
    status: RunStatus = RunStatus.RUNNING
    levels: tuple[int, ...] = ()
    # The levels that tasks downstream of this run's task are to check. A task that never starts stores no run, so only
    # this field lets a report notice that such a level was never checked.
    later_levels: tuple[int, ...] = ()
    fail_on: FailOn = FailOn.CRITICAL
    dag_id: str | None = None
    dag_run_id: str | None = None
    task_id: str | None = None
    map_index: int | None = None
    try_number: int | None = None
    task_url: str | None = None  # The address of the task's page in Airflow.
    is_backfill: bool = False
    # True if the run used other data or rules than the configured ones, as with `--table`. Its results then say nothing
    # of the real table.
    is_trial: bool = False
    started_at: UtcTime = Field(default_factory=lambda: datetime.now(UTC))
    reference_date: UtcTime = Field(default_factory=lambda fields: fields["started_at"])
    finished_at: UtcTime | None = None
    error: str | None = None
    ending: Ending | None = None
    listener_errors: tuple[str, ...] | None = None
    # For each table whose cleaned copy (its clean output) the run did not write, the reason why.
    withheld_outputs: dict[str, str] | None = None
    # For each table, by lower-case name, the variables that its source uses with their values, such as `region=eu`.
    source_variables: dict[str, str] | None = None
    given_tables: dict[str, str] | None = None  # By table, the path that was given with `--table`.
    # For each Delta or Iceberg table that the run read, the version that it read.
    table_versions: dict[str, TableVersion] | None = None
    # If the run was asked to check a range of dates, as in a backfill, these are the first and last moments of that
    # range. Only the run of the range's last date has them.
    range_start: UtcTime | None = None
    range_end: UtcTime | None = None
    # One Spark job may check other dates besides its own, each as an extra run. In an extra run, these two fields are
    # the id and the attempt of the job's main run, which is called the lead run.
    lead_run_id: str | None = None
    lead_attempt: int | None = None
    # Set only in an extra run that checks an earlier partition again for late data, or checks the rows whose partition
    # is null. It is the reference date of the main run that started the extra run.
    rechecked_for: UtcTime | None = None
    # For each rule id, a digest of the rule and of the data that it checked. A later run compares digests to see
    # whether the partition must be checked again. They are kept only for tables with the option `lookback`, and for
    # rows whose partition is null.
    fingerprints: dict[str, str] | None = Field(default=None, repr=False)
    # The settings that the run used, with their secrets encrypted or redacted.
    settings: dict[str, Any] | None = Field(default=None, repr=False)

    def ended(self, status: RunStatus, error: str | None = None, ending: Ending | None = None) -> Self:
        fields = {"status": status, "error": error, "ending": ending, "finished_at": datetime.now(UTC)}
        return self.model_copy(update=fields)


def crash_cause(error: BaseException) -> str:
    """The text to store for a crash. Only a DQError's message is used, as others may quote secrets or data."""
    return str(error) if isinstance(error, DQError) else f"Stopped by {type(error).__name__}; see the run's log."


@dataclass(frozen=True)
class Report:
    """A run together with its results, its statistics of each table, and its samples of failing rows."""

    run: Run
    results: list[Result] = field(default_factory=list)
    stats: list[TableStats] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list, repr=False)
    # For each table, its passed, failed and warned rows as DataFrames, for callers of `validate`. A report that was
    # read from the store has none.
    rows: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    # The failing rows, for listeners that send whole rows, such as `kafka_errors`.
    failing_rows: Sequence[Any] = field(default=(), repr=False, compare=False)
    # Whether an output was not written for a reason that can be fixed, such as a failed rule, so that checking the same
    # rows again might write them. A stream then keeps the rows of that time window. This field is not stored.
    awaits_repair: bool = field(default=False, compare=False)
    # The reports of the other runs that the same Spark job did for this one: the earlier dates of a range, rechecks of
    # late data, and the check of rows whose partition is null.
    earlier: Sequence["Report"] = ()
    # The values that this run measured in old partitions, to give new trend rules a history. A report that was read
    # from the store has none.
    earlier_values: list[EarlierValue] = field(default_factory=list, repr=False, compare=False)
    # What monitors measured, to be stored as their history. A report that was read from the store has none.
    profiles: list[ProfiledSlice] = field(default_factory=list, repr=False, compare=False)
    # For each table, its column names with their types, for `dq_columns`. A type is None if it was guessed, as from a
    # CSV file. A report that was read from the store has no columns.
    columns: Mapping[str, Mapping[str, str | None]] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def judged(cls, run: Run, results: Iterable[Result], stats: Iterable[TableStats] = ()) -> Self:
        results = list(results)
        if not results:
            return cls(run.ended(RunStatus.FAILED, "The run left no results."))
        failed = any(map(run.fail_on.is_broken_by, results))
        levels = tuple(sorted({result.rule_level for result in results}))
        # Drop the fingerprints (digests of rule and data) of rules that did not run because an earlier level failed. A
        # later run would take a fingerprint to mean that the rule has already checked this data.
        held_back = {result.rule_id for result in results if result.is_held_back}
        fingerprints = {rule_id: each for rule_id, each in (run.fingerprints or {}).items() if rule_id not in held_back}
        run = run.model_copy(update={"levels": levels, "fingerprints": fingerprints or None})
        return cls(run.ended(RunStatus.FAILED if failed else RunStatus.PASSED), results, list(stats))

    @property
    def run_id(self) -> str:
        return self.run.run_id

    @property
    def status(self) -> RunStatus:
        return self.run.status

    @property
    def success(self) -> bool:
        return self.run.status is RunStatus.PASSED

    @property
    def runs(self) -> list["Report"]:
        """The reports of the other dates that were checked along with this run, followed by this run's own."""
        return [*self.earlier, self]

    @property
    def rechecks(self) -> list["Report"]:
        """The reports of the extra runs that checked late data, or rows whose partition is null, for this run.

        If any of them did not pass, this run fails too.
        """
        return [each for each in self.earlier if each.run.rechecked_for]

    @property
    def runs_of_range(self) -> list["Report"]:
        """One report for each date in the range that was checked, oldest first. The last is this run's own."""
        return [*(each for each in self.earlier if not each.run.rechecked_for), self]

    @property
    def worst_status(self) -> RunStatus:
        """The worst status of this run and of the other dates checked with it. It decides whether the task fails."""
        statuses = {each.status for each in self.runs}
        return next((status for status in (RunStatus.ERROR, RunStatus.FAILED) if status in statuses), self.status)

    @property
    def crashes(self) -> str | None:
        """A sentence that says how many of the other dates' runs crashed, and why. None if none did."""
        if not (crashed := [each.run for each in self.earlier if each.status is RunStatus.ERROR]):
            return None
        return f"{len(crashed):,} of {len(self.runs):,} runs crashed, the first {crashed[0].run_id}: {crashed[0].error}"

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(result.status for result in self.results)
        return {status.value: found[status] for status in Status}

    @property
    def partitions(self) -> dict[str, str]:
        """The value of the partition that the run checked in each partitioned table, by table name."""
        return {each.table_name: each.partition_value for each in self.results if each.partition_value}

    def to_dict(self) -> dict[str, Any]:
        """The report as a dict for JSON output.

        It includes the results of the runs that checked late data for this one. Those come first, with their own
        `run_id`.
        """
        shown = [*self.rechecks, self]
        rechecks = [
            {"run_id": each.run_id, "status": each.status, "error": each.run.error, "partitions": each.partitions}
            | ({"withheld_outputs": each.run.withheld_outputs} if each.run.withheld_outputs else {})
            for each in self.rechecks
        ]
        return {
            "run_id": self.run_id,
            "status": self.status,
            "error": self.run.error,
            **({"rechecks": rechecks} if rechecks else {}),
            **({"is_trial": True} if self.run.is_trial else {}),
            **({"withheld_outputs": self.run.withheld_outputs} if self.run.withheld_outputs else {}),
            **({"table_versions": self.run.table_versions} if self.run.table_versions else {}),
            **({"listener_errors": self.run.listener_errors} if self.run.listener_errors else {}),
            "results": [result.to_row() for each in shown for result in each.results],
            "stats": [dict(vars(stats)) for each in shown for stats in each.stats],
        }
