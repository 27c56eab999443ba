"""The rows of `dq_results`, `dq_stats` and `dq_errors`."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict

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
    is_held_back: bool = False  # It was skipped because a level that it waits for did not pass.
    description: str | None = None
    owner: str | None = None
    tags: list[str] = []
    runbook_url: str | None = None
    metric_value: float | None = None
    expected_min: float | None = None
    expected_max: float | None = None
    series_key: str | None = None
    source_variables: str = ""  # Such as `region=eu`. With the table and its partition, they name the result's slice.
    is_trial: bool = False


class TableStats(BaseModel):
    model_config = ConfigDict(frozen=True)

    run_id: str
    table_name: str
    input_count: int
    error_count: int | None = None  # Rows that failed any rule. None where that would take a costly pass of its own.
    output_count: int | None = None  # Rows that no drop rule failed. None if the run lacked a drop rule.
    error_percentage: float | None = None
    success_percentage: float | None = None
    output_percentage: float | None = None
    dropped_percentage: float | None = None
    drop_threshold_reached: bool = False
    late_count: int | None = None  # Of a stream: rows that came after their own window had closed.
    partition_column: str | None = None
    partition_format: str | None = None
    partition_value: str | None = None
    reference_date: datetime
    execution_date: datetime


class Sample(BaseModel):
    """A failing row, or the part of it that names it and shows the fault."""

    model_config = ConfigDict(frozen=True)

    run_id: str
    rule_id: str
    table_name: str
    row_data: dict[str, Any] | str  # Text if it is encrypted.
