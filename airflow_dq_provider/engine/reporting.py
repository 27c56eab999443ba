"""A check's outcome as a row of `dq_results`."""

import math
from decimal import Decimal
from typing import Any

from airflow_dq_provider.checks.base import Outcome
from airflow_dq_provider.model import exact_json
from airflow_dq_provider.model.errors import RuleError
from airflow_dq_provider.model.outcomes import result_of
from airflow_dq_provider.model.result import Result, Status
from airflow_dq_provider.model.rule import Rule
from airflow_dq_provider.model.run import Run

_JUDGING_KWARGS = {"min_value", "max_value", "strict_min", "strict_max", "value", "threshold", "mostly", "column"}


def as_result(run: Run, rule: Rule, outcome: Outcome | RuleError) -> Result:
    if isinstance(outcome, RuleError):
        return result_of(run, rule, Status.ERROR, message=f"rule {rule.rule_id!r}: {outcome}")
    metric, expected = _finite(outcome.observed_value), outcome.expected
    unjudged = Status.ERROR if outcome.is_error else Status.SKIPPED
    return result_of(
        run,
        rule,
        unjudged if outcome.success is None else Status.PASSED if outcome.success else Status.FAILED,
        message=None if outcome.success else outcome.message,
        element_count=outcome.element_count,
        unexpected_count=outcome.unexpected_count,
        unexpected_percent=outcome.unexpected_percent,
        missing_count=outcome.missing_count,
        observed_value=exact_json.plain(outcome.observed_value),
        metric_value=metric,
        expected_min=expected and _finite(expected.low),
        expected_max=expected and _finite(expected.high),
        series_key=None if metric is None else outcome.series_key or series_key(rule),
    )


def series_key(rule: Rule) -> str:
    """The same for rules that measure the same, however they judge it."""
    measured = {key: value for key, value in rule.kwargs.items() if key not in _JUDGING_KWARGS}
    columns = [column.lower() for column in rule.columns]
    return exact_json.digest([rule.table_name.lower(), columns, rule.expectation_type, measured, rule.stage], 32)


def _finite(value: Any) -> float | None:
    return float(value) if type(value) in (int, float, Decimal) and math.isfinite(value) else None
