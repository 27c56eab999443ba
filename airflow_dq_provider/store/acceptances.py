"""The store's side of `dqctl accept`, with which a user declares a failed value to be the new normal.

It applies to trend rules and monitors, which both judge data by comparing it with earlier data.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import takewhile

from sqlalchemy import Connection

from airflow_dq_provider.checks.catalogue.trends import TREND_CHECK, FollowsTrend, rule_as_run
from airflow_dq_provider.checks.registry import config_of
from airflow_dq_provider.common.errors import RuleError, UsageError, suggest
from airflow_dq_provider.common.names import first_few
from airflow_dq_provider.results.groups import as_text, label_of
from airflow_dq_provider.results.health import ResultPoint
from airflow_dq_provider.results.history import Acceptance, SeriesPoint, Span
from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.rules.changes import Author
from airflow_dq_provider.rules.monitors import MONITOR_CHECK
from airflow_dq_provider.rules.rule import Severity, table_key
from airflow_dq_provider.settings.source_labels import agrees_with
from airflow_dq_provider.store.changes import record_acceptance
from airflow_dq_provider.store.groups import failed_groups
from airflow_dq_provider.store.history import read_acceptances, read_points
from airflow_dq_provider.store.newest import latest_points
from airflow_dq_provider.store.points import in_full
from airflow_dq_provider.store.profiles import accept_profile
from airflow_dq_provider.store.tables import dq_acceptances

_WITH_A_NORMAL = (TREND_CHECK, MONITOR_CHECK)


def can_be_accepted(result: Result | ResultPoint) -> bool:
    """Whether `dqctl accept` can declare this result normal: it must be a failed trend rule or monitor."""
    return (
        result.expectation_type in _WITH_A_NORMAL and result.status == Status.FAILED and result.metric_value is not None
    )


def failure_to_accept(
    connection: Connection, rule_id: str, table_name: str | None, variables: Mapping[str, str]
) -> Result:
    """The failed result that `dqctl accept` makes the new normal: the latest result of the trend rule or monitor.

    A rule may run on several tables, or with several values of a variable such as `region`. Raises UsageError unless
    exactly one of the rule's latest failures matches `table_name` and `variables`.
    """
    latest = latest_points(connection)
    of_rule = [point for point in latest if point.rule_id == rule_id]
    if not of_rule:
        trends = {point.rule_id for point in latest if point.expectation_type in _WITH_A_NORMAL}
        hint = suggest(rule_id, trends) or ". Run it first; a trial does not count."
        raise UsageError(f"The store has no result of {rule_id!r}{hint}")
    if all(point.expectation_type not in _WITH_A_NORMAL for point in of_rule):
        raise UsageError(f"{rule_id!r} is not a trend rule. Change its limits, or silence it with `dqctl mute`.")
    failures = [
        point
        for point in of_rule
        if can_be_accepted(point) and agrees_with(point.source_variables, variables)
        if table_name is None or table_key(point.table_name) == table_key(table_name)
    ]
    if not failures:
        is_monitor = of_rule[0].expectation_type == MONITOR_CHECK
        remedy = "name its run with --run" if is_monitor else "mute the rule with `dqctl mute`, and run that date again"
        raise UsageError(
            f"There is nothing to accept: the latest result of {rule_id!r} is not a value that failed. If an earlier "
            f"date failed and its data is right, {remedy}."
        )
    if len(failures) > 1:
        sources = "; ".join(sorted(f"{point.table_name} {point.source_variables}".strip() for point in failures))
        raise UsageError(f"{rule_id!r} fails on several sources: {sources}. Choose one with --var or --only-table.")
    return in_full(connection, failures)[0]


def values_to_accept(connection: Connection, failure: Result, chosen: Mapping[str, str]) -> list[Result]:
    """The values that `dqctl accept` declares normal: the failed result, or with `group_by` one for each failed group.

    Each group's result has only that group in `groups`. `chosen`, such as `{"country": "DE"}`, narrows the groups.
    """
    if not (chosen or failure.kwargs.get("group_by")):
        return [failure]
    failed = [group for group in failed_groups(connection, failure) if group["metric_value"] is not None]
    wanted = {name.lower(): value for name, value in chosen.items()}.items()
    matching = [
        group
        for group in failed
        if wanted <= {name.lower(): "null" if v is None else as_text(v) for name, v in group["key"].items()}.items()
    ]
    if not matching:
        known = first_few([f"({label_of(group['key'])})" for group in failed]) or "none"
        raise UsageError(f"There is nothing to accept. The groups of {failure.rule_id!r} whose values failed: {known}.")
    return [
        failure.model_copy(
            update={"metric_value": group["metric_value"], "series_key": group["series_key"], "groups": [group]}
        )
        for group in matching
    ]


def accept(connection: Connection, failure: Result, reason: str, author: Author, time_zone: str) -> Acceptance | None:
    """Declare a failed value normal from now on, and log that in `dq_changes`.

    Returns the new row of `dq_acceptances` for a trend rule, and None for a monitor, which gets no such row.
    """
    if failure.expectation_type == MONITOR_CHECK:
        accept_profile(connection, failure)
        record_acceptance(connection, author, failure, "its history", failure.message, reason)
        return None
    acceptance = _accept_level(connection, failure, time_zone)
    record_acceptance(connection, author, failure, acceptance.old_level, acceptance.new_level, reason)
    return acceptance


def _accept_level(connection: Connection, failure: Result, time_zone: str) -> Acceptance:
    """Store a trend rule's failed value as its new normal level, and return the new row of `dq_acceptances`.

    The new level applies from the first of the consecutive failures that end in `failure`, so that a rerun of any of
    those dates is judged by the new level.
    """
    assert failure.metric_value is not None
    try:
        # The old normal level must be computed from the values before the failures. Only a critical rule keeps all
        # failed values out of what it compares with, so the rule is treated as critical here, whatever its real
        # severity.
        rule = rule_as_run(dict(failure)).model_copy(update={"severity": Severity.CRITICAL})
        config, key = config_of(rule), failure.series_key or ""
        assert isinstance(config, FollowsTrend)
        window = config.window_at(failure.reference_date, time_zone)
        points = read_points(connection, {key: [Span(failure.reference_date)]})[key]
        request = config.history_request(rule, key, window, failure.partition_value)
        past = request.past(points, read_acceptances(connection, key).get(key, ()))
        baseline = config.baseline(new := failure.metric_value, past)
        old = float(config.expected(baseline, window.moment)) if baseline else new
    except RuleError as error:
        raise UsageError(f"The stored result of {failure.rule_id!r} cannot be read ({error}). Run it again.") from None
    # If a seasonal rule fails every Monday and passes on the other days, only Mondays get the new normal.
    is_of_one_season = config.method == "seasonal" and past.stands_failed and not past.points[-1].failed
    earlier = takewhile(lambda point: point.failed, reversed(past.failures if is_of_one_season else past.points))
    first = min(earlier, key=lambda point: point.reference_date, default=failure)
    acceptance = Acceptance(
        key,
        first.reference_date,
        first.partition_value,
        old,
        new,
        _is_proportional(baseline, old, new),
        is_of_one_season,
        datetime.now(UTC),
    )
    connection.execute(dq_acceptances.insert(), acceptance._asdict())
    return acceptance


def _is_proportional(baseline: list[SeriesPoint], old: float, new: float) -> bool:
    """Whether a trend's history should be moved to a new level by multiplying by `new / old`, not adding `new - old`.

    Multiplying needs an old level that is not 0, and a new level that is not of the opposite sign. A factor above 1
    also needs every value that the rule compares with (`baseline`) to lie between half and twice the old level. A
    wider scatter, as around 0, would be enlarged until it hid any change.
    """
    if not old or new / old < 0:
        return False
    return new / old <= 1 or all(0.5 <= point.value / old <= 2 for point in baseline)
