"""A rule's limits, read from the kwargs of a stored result, for the words and charts that show them.

A result's kwargs are as the user wrote them, so a number may be text, or a `$PARAMETER` whose value was not stored.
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
    """What `mostly` or `max_unexpected` allows. None if the kwargs have neither, or give it by a variable."""
    try:
        if kwargs.get("max_unexpected") is not None:
            return Allowance(int(float(kwargs["max_unexpected"])), is_percent=False)
        return Allowance(round(100 - float(kwargs["mostly"]) * 100, 12), is_percent=True)
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def must_be(kwargs: Mapping[str, Any]) -> Limit | None:
    """The limit of the kwarg `must_be`. None if the kwargs do not have it, or give it by a variable."""
    try:
        return Limit.parse(kwargs["must_be"])
    except (KeyError, ValueError):
        return None


def unexpected_share(result: Result) -> float:
    """The percentage of unexpected rows that the rule is judged by. For `must_be`, the missing rows count as rows."""
    limit = must_be(result.kwargs)
    if limit and limit.is_percent and result.element_count and result.unexpected_count:
        return 100 * result.unexpected_count / result.element_count
    return result.unexpected_percent


def warning_limits(result: Result) -> dict[str, Any]:
    return warn if isinstance(warn := result.kwargs.get("warn"), dict) else {}


def is_set(kwargs: Mapping[str, Any], flag: str) -> bool:
    """Whether a kwarg such as `strict_min` is true, in any of the spellings that a check accepts."""
    return str(kwargs.get(flag)).lower() in ("true", "t", "yes", "y", "on", "1", "1.0")


def group_counts(result: Result) -> dict[str, int]:
    """For a rule with `group_by`, the number of groups in each state, such as `failed`. Empty for any other rule."""
    if not (result.kwargs.get("group_by") and isinstance(result.observed_value, dict)):
        return {}
    return {state: count for state, count in result.observed_value.items() if state != "groups"}


def counts_findings(result: Result) -> bool:
    """Whether `metric_value` is a number of findings, as it is for every monitor but `volume`, which counts rows."""
    return result.expectation_type == MONITOR_CHECK and result.kwargs.get("monitor") != Monitor.VOLUME


def limits_the_unexpected(result: Result) -> bool:
    """Whether the rule is judged by how much is unexpected, and not by a measured value such as a mean."""
    if result.unexpected_count is None:
        return False
    observes_that_count = result.expectation_type == UNEXPECTED_ROWS or is_set(result.kwargs, "count_distinct")
    return observes_that_count or result.observed_value is None or bool(group_counts(result))
