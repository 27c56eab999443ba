"""Restating what a monitor found as the failure of an ordinary rule, for `dqctl rows` and `dqctl explain`.

A monitor compares summaries, and so knows no rows. But a finding such as "order_id repeats" is also what the rule
`expect_column_values_to_be_unique` finds, whose rows and causes those commands can show.
"""

from typing import Any

from airflow_dq_provider.checks.monitoring.columns import is_masked
from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.rules.monitors import MONITOR_CHECK, Monitor


def as_row_rule(result: Result) -> Result | None:
    """A failed monitor's result as that of a rule which fails the rows of the monitor's first finding.

    None if the finding has no such rows, as when rows are missing, or if the result is not a monitor's failure.
    """
    monitor, found = _first_finding(result)
    if monitor is Monitor.REPEATS and found["column"]:
        return _restated(result, "expect_column_values_to_be_unique", column=found["column"])
    if monitor is Monitor.REPEATS:
        return _restated(result, "expect_compound_columns_to_be_unique", column_list=found["columns"])
    if monitor is Monitor.NULLS and found["observed"] > found["expected"]:
        return _restated(result, "expect_column_values_to_not_be_null", column=found["column"])
    if monitor is Monitor.VALUES and (new := [each for each in found.get("appeared", ()) if not is_masked(each)]):
        return _restated(result, "expect_column_values_to_not_be_in_set", column=found["column"], value_set=new)
    return None


def as_explainable_rule(result: Result) -> Result | None:
    """A failed monitor's result as that of the rule whose causes explain the monitor's first finding.

    None for the monitor `schema`, whose message is already its cause, or if the result is not a monitor's failure.
    """
    monitor, found = _first_finding(result)
    if monitor in (None, Monitor.SCHEMA):
        return None
    if monitor is Monitor.SCALE:
        return _restated(result, "expect_column_mean_to_be_between", column=found["column"], min_value=0)
    if monitor is Monitor.NULLS and found["expected"] > found["observed"] / 10:
        # The new nulls would be lost among the column's usual ones, so the cause is looked for in what has changed.
        check = "expect_column_proportion_of_non_null_values_to_be_between"
        return _restated(result, check, column=found["column"], min_value=1)
    # If one value has vanished or changed its share, only the rows with that value are compared with earlier ones.
    value, narrowed = found.get("value", next(iter(found.get("vanished", ())), None)), {}
    if value is not None and not is_masked(value):
        test = {"type": "comparison", "column": found["column"], "operator": "==", "parameter": value}
        narrowed["row_condition"] = test
    return as_row_rule(result) or _restated(result, "expect_table_row_count_to_be_between", min_value=1, **narrowed)


def _first_finding(result: Result) -> tuple[Monitor | None, dict[str, Any]]:
    if result.expectation_type != MONITOR_CHECK or result.status is not Status.FAILED:
        return None, {}
    # The monitor `volume` stores its row count here, and the others a list of findings.
    findings = result.observed_value if isinstance(result.observed_value, list) else [{}]
    return Monitor(result.kwargs["monitor"]), findings[0]


def _restated(result: Result, check: str, **kwargs: Any) -> Result:
    return result.model_copy(update={"expectation_type": check, "kwargs": kwargs, "column_name": kwargs.get("column")})
