"""Reading a rule's limits, such as `mostly`, from a stored result, so that reports can state and draw them.

A result's kwargs are stored without being converted to their types. So a number may be text, or may still be a
`$PARAMETER`: a placeholder for a variable, which the run did not fill in.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from airflow_dq_provider.checks.must_be import Limit
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.rule_results import UNEXPECTED_ROWS
from airflow_dq_provider.rules.monitors import MONITOR_CHECK, Monitor

ALLOWANCES = ("mostly", "max_unexpected", "must_be")


class Allowance(NamedTuple):
    """How many unexpected rows a rule allows, as a count or as a percentage."""

    most: float
    is_percent: bool


def allowance(kwargs: Mapping[str, Any]) -> Allowance | None:
    """How many unexpected rows the kwarg `mostly` or `max_unexpected` allows. For example, `mostly: 0.99` allows 1%.

    Returns None if the rule has neither kwarg, or if the value is a placeholder for a run's variable.
    """
    try:
        if kwargs.get("max_unexpected") is not None:
            return Allowance(int(float(kwargs["max_unexpected"])), is_percent=False)
        return Allowance(round(100 - float(kwargs["mostly"]) * 100, 12), is_percent=True)
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def must_be(kwargs: Mapping[str, Any]) -> Limit | None:
    """Parse the kwarg `must_be`, a limit such as `< 5%`. None if it is absent or is a placeholder for a variable."""
    try:
        return Limit.parse(kwargs["must_be"])
    except (KeyError, ValueError):
        return None


def unexpected_share(result: Result) -> float:
    """The percentage of unexpected rows that is compared with the rule's limit.

    Usually that is a share of the rows that are not null. A percentage in the kwarg `must_be` is a share of all rows.
    """
    limit = must_be(result.kwargs)
    if limit and limit.is_percent and result.element_count and result.unexpected_count:
        return 100 * result.unexpected_count / result.element_count
    return result.unexpected_percent


def warning_limits(result: Result) -> dict[str, Any]:
    return warn if isinstance(warn := result.kwargs.get("warn"), dict) else {}


def is_set(kwargs: Mapping[str, Any], flag: str) -> bool:
    """Whether a boolean kwarg such as `strict_min` is true. A user may have written it as `true`, `"yes"` or `1`."""
    return str(kwargs.get(flag)).lower() in ("true", "t", "yes", "y", "on", "1", "1.0")


def group_counts(result: Result) -> dict[str, int]:
    """For a rule with `group_by`, the number of groups in each state, such as `failed`. Empty for any other rule."""
    if not (result.kwargs.get("group_by") and isinstance(result.observed_value, dict)):
        return {}
    return {state: count for state, count in result.observed_value.items() if state != "groups"}


def counts_findings(result: Result) -> bool:
    """Whether the result is a monitor's, and its `metric_value` counts unusual things found, such as changed columns.

    That is so for every monitor except `volume`, whose value is the number of rows.
    """
    return result.expectation_type == MONITOR_CHECK and result.kwargs.get("monitor") != Monitor.VOLUME


def limits_the_unexpected(result: Result) -> bool:
    """Whether the rule limits the number of unexpected rows or values, as opposed to a statistic such as a mean."""
    if result.unexpected_count is None:
        return False
    observes_that_count = result.expectation_type == UNEXPECTED_ROWS or is_set(result.kwargs, "count_distinct")
    return observes_that_count or result.observed_value is None or bool(group_counts(result))
