"""Turning what happened to a rule into its row of `dq_results`."""

from typing import TYPE_CHECKING, Any

from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH, Rule, table_key

if TYPE_CHECKING:
    from airflow_dq_provider.results.health import ResultPoint

# Table faults are built-in checks that need no rule, and have a result only when they do not pass. Each key is the
# suffix of the result's rule id, as in `orders:empty`, and each value is the result's expectation_type.
TABLE_FAULTS = {
    "malformed": "expect_records_to_parse",
    "empty": "expect_table_to_have_rows",
    "unreadable": "expect_table_to_be_readable",  # Only tables that have monitors get this.
    "no_event_time": "expect_rows_to_have_an_event_time",  # Rows that have no event time. Only streams check this.
    # Rows whose event time is in the future. Only streams check this.
    "future": "expect_event_times_not_to_be_in_the_future",
}
UNEXPECTED_ROWS = "unexpected_rows_expectation"
_SUCCESS = {Status.PASSED: True, Status.FAILED: False, Status.ERROR: False, Status.SKIPPED: None}


def result_of(run: Run, rule: Rule, status: Status, **found: Any) -> Result:
    column = rule.column_name or rule.kwargs.get("column")
    return Result(
        run_id=run.run_id,
        rule_id=rule.rule_id,
        rule_level=rule.rule_level,
        table_name=rule.table_name,
        column_name=column[:MAX_NAME_LENGTH] if isinstance(column, str) else None,
        expectation_type=rule.expectation_type,
        severity=rule.severity,
        action=rule.action,
        stage=rule.stage,
        status=status,
        success=_SUCCESS[status],
        kwargs=rule.kwargs,
        reference_date=run.reference_date,
        execution_date=run.started_at,
        description=rule.description,
        owner=rule.owner,
        tags=list(rule.tags),
        runbook_url=rule.runbook_url,
        source_variables=(run.source_variables or {}).get(table_key(rule.table_name), ""),
        is_trial=run.is_trial,
        **found,
    )


def was_not_run(result: "Result | ResultPoint") -> bool:
    """Whether the rule was skipped without being measured.

    A trend rule with too little history also has the status `skipped`, but it did run and has a measured value.
    """
    return result.status == Status.SKIPPED and result.metric_value is None


def counts_rows(result: Result) -> bool:
    """Whether `unexpected_count` is a number of rows that can be shown: rows of the table, or of the rule's query."""
    is_about_rows = result.element_count is not None or result.expectation_type == UNEXPECTED_ROWS
    return is_about_rows and result.unexpected_count is not None


def held_back_result(run: Run, rule: Rule, message: str) -> Result:
    return result_of(run, rule, Status.SKIPPED, message=message, is_held_back=True)
