"""The rows of `dq_results`, `dq_earlier_values`, `dq_stats` and `dq_errors`."""

from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from airflow_dq_provider.results.groups import MOST_GROUPS, Group, GroupKey
from airflow_dq_provider.rules.rule import Action, Severity, Stage


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"
    SKIPPED = "skipped"


class Result(BaseModel):
    model_config = ConfigDict(frozen=True)

    run_id: str
    rule_id: str
    rule_level: int
    table_name: str
    column_name: str | None = None
    expectation_type: str
    severity: Severity
    action: Action = Action.REPORT
    stage: Stage = Stage.SOURCE
    status: Status
    success: bool | None
    element_count: int | None = None
    unexpected_count: int | None = None
    unexpected_percent: float = 0.0
    missing_count: int | None = None
    observed_value: Any = None
    kwargs: dict[str, Any] = {}
    message: str | None = None
    reference_date: datetime
    execution_date: datetime
    partition_value: str | None = None
    muted: bool = False
    is_held_back: bool = False  # True if the rule was skipped because a level that it waits for did not pass.
    description: str | None = None
    owner: str | None = None
    tags: list[str] = []
    runbook_url: str | None = None
    metric_value: float | None = None
    expected_min: float | None = None
    expected_max: float | None = None
    series_key: str | None = None
    # The variables of the table's source, such as `region=eu`. Results with different variables are about different
    # data.
    source_variables: str = ""
    is_trial: bool = False
    # True if the rule broke only the stricter limits in its kwarg `warn`, and kept within its main limits.
    is_warning_only: bool = False
    # For a rule with `group_by`: its worst groups, the worst first. A trend rule that has just run has all its groups
    # here, because the store needs them for their histories.
    groups: list[Group] | None = Field(default=None, repr=False)
    # The likely causes of the failure, best first, as `dqctl explain` would name them. They are looked for only with
    # the setting `explain_failures`, and are otherwise None.
    causes: list[dict[str, Any]] | None = None
    # Those of the rule's kwargs that hold a `$PARAMETER`, as they were written, whereas `kwargs` has the values that
    # the run filled in. It is None in results that were stored before this field existed.
    unfilled_kwargs: dict[str, Any] | None = {}

    def to_row(self) -> dict[str, Any]:
        """The result's fields as a dict, for writing to JSON, a spreadsheet or a table in the data lake."""
        return {**vars(self), "groups": self.groups and self.groups[:MOST_GROUPS]}


class EarlierValue(NamedTuple):
    """A row of `dq_earlier_values`: a trend rule's value in a partition from before the rule's first run."""

    run_id: str  # The run that measured the value.
    rule_id: str
    series_key: str
    reference_date: datetime  # The reference date of a run that would have checked the partition.
    partition_value: str
    # The measured value. It is None only for a `group_by` group that has rows but no value, as when the column is all
    # null there.
    metric_value: float | None
    # If the value is for one group of a rule with `group_by`, this identifies the group, and `row_count` is its size.
    group_key: GroupKey | None = None
    row_count: int | None = None


class TableStats(BaseModel):
    model_config = ConfigDict(frozen=True)

    run_id: str
    table_name: str
    input_count: int
    # The number of rows that failed any rule. It can be None for a table with very many rows or failed rules, where
    # counting them would take a costly extra scan.
    error_count: int | None = None
    # The number of rows that are left after the rules with `action: drop` have removed theirs. It is None if that is
    # unknown, as when the run left out one of those rules.
    output_count: int | None = None
    error_percentage: float | None = None
    success_percentage: float | None = None
    output_percentage: float | None = None
    dropped_percentage: float | None = None
    drop_threshold_reached: bool = False
    late_count: int | None = None  # For a stream: the number of rows that came after their window had closed.
    partition_column: str | None = None
    partition_format: str | None = None
    partition_value: str | None = None
    reference_date: datetime
    execution_date: datetime


class Sample(BaseModel):
    """A stored example of a failing row: its key fields and the rule's columns, or all columns if the rule has none."""

    model_config = ConfigDict(frozen=True)

    run_id: str
    rule_id: str
    table_name: str
    row_data: dict[str, Any] | str  # An encrypted row is stored as text.
