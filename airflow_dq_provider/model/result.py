"""The rows of `dq_results` and `dq_stats`."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict

from airflow_dq_provider.model.rule import Severity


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
    description: str | None = None
    owner: str | None = None
    tags: list[str] = []
    metric_value: float | None = None
    expected_min: float | None = None
    expected_max: float | None = None
    series_key: str | None = None


class TableStats(BaseModel):
    model_config = ConfigDict(frozen=True)

    run_id: str
    table_name: str
    input_count: int
    reference_date: datetime
    execution_date: datetime
