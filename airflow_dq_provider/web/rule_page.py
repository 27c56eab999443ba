"""The page of one rule: its state, its current failures, its history, its trial runs and its edits."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from sqlalchemy import Connection

from airflow_dq_provider.reports.limits import group_counts
from airflow_dq_provider.reports.time_axis import TimeRange
from airflow_dq_provider.results.health import ResultPoint
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.results.slices import is_of_source, is_table_fault
from airflow_dq_provider.rules.changes import Change
from airflow_dq_provider.rules.monitors import is_monitor
from airflow_dq_provider.store.acceptances import can_be_accepted
from airflow_dq_provider.store.changes import acceptances_of, recent_changes
from airflow_dq_provider.store.groups import with_worst_groups
from airflow_dq_provider.store.points import in_full, recent_trials, rule_history
from airflow_dq_provider.store.runs import recent_runs, sampled_rules
from airflow_dq_provider.store.tables import dq_runs
from airflow_dq_provider.web.page_request import Visit
from airflow_dq_provider.web.rule_states import RuleStates

router = APIRouter()

# The time ranges that a user can choose for a rule's history. Each is a length in days, with its label.
_RANGES = {1: "1 d", 7: "7 d", 30: "30 d", 90: "90 d", 365: "1 y", 3650: "10 y"}
# If the user chooses no time range, the page shows the shortest one that holds the rule's last 20 results.
_USUAL_RESULTS = 20
_LONGEST_UNTIL_NOW = timedelta(days=365)
_MOST_RESULTS = 400
_MOST_FAILING_SOURCES = 10
_MOST_GROUPS = 20
_MOST_CHANGES = 50
_MOST_TRIALS, _TRIALS_LOOKED_BACK = 10, timedelta(days=30)


@dataclass(frozen=True)
class Failure:
    """A rule's latest result that did not pass, with what the page needs to offer its sample rows or to accept it.

    A rule that runs on several sources, such as one path for each region, can have one such failure for each.
    """

    result: Result
    has_samples: bool
    acceptances: list[Change]

    @property
    def awaits_acceptance(self) -> bool:
        groups = group_counts(self.result)
        failed_values = groups.get("failed", 0) + groups.get("warned", 0) or 1
        return can_be_accepted(self.result) and len(self.acceptances) < failed_values


@router.get("/rule")
def rule(
    visit: Visit,
    rule_id: Annotated[str, Query(alias="id")],
    days: Annotated[int | None, Query(ge=1, le=max(_RANGES))] = None,
) -> Response:
    """Show the page of one rule.

    A rule that is not in the store, such as one that runs from a file, is described from its stored results.
    """
    audience, now = visit.rights.audience, datetime.now(UTC)

    def gather(connection: Connection) -> dict[str, Any]:
        rule_states = RuleStates(connection, visit.site.sources, audience, rule_id)
        history = rule_history(connection, rule_id, audience, _MOST_RESULTS)
        trials = recent_trials(connection, rule_id, audience, now - _TRIALS_LOOKED_BACK, _MOST_TRIALS)
        known, point = rule_states.rules.get(rule_id), rule_states.latest.get(rule_id)
        if not (described := known or next(iter(in_full(connection, history[-1:]) or trials), None)):
            raise HTTPException(404, "There is no such rule. Search for it under Rules.")
        latest = point and in_full(connection, [point])[0]
        failing = rule_states.failures_of(rule_id)
        return {
            "rule": described,
            "stored": known and rule_states.source_of(known),
            "is_monitor": known and is_monitor(known),
            "is_turned_off": rule_states.is_turned_off(described),
            "mutes": rule_states.mutes_of(described),
            "is_of_table": bool(history) and is_table_fault(history[-1]),
            "latest": latest,
            "edited": rule_states.edits_since(latest) if latest else [],
            "failures": [_failure(connection, visit, each) for each in failing[:_MOST_FAILING_SOURCES]],
            "more_failures": len(failing[_MOST_FAILING_SOURCES:]),
            "history": _History.of(connection, history, point or history[-1], days, now) if history else None,
            "trials": trials,
            "changes": recent_changes(connection, _MOST_CHANGES, rule_id=rule_id),
        }

    return visit.show("rule.html", ranges=_RANGES, **visit.read(gather))


def _failure(connection: Connection, visit: Visit, point: ResultPoint) -> Failure:
    result = with_worst_groups(connection, in_full(connection, [point])[0], _MOST_GROUPS)
    runs = recent_runs(connection, 1, dq_runs.c.run_id == point.run_id)
    has_samples = visit.rights.may_see_samples(point.dag_id) and any(
        result.rule_id in sampled_rules(connection, Report(run, [result])) for run in runs
    )
    return Failure(result, has_samples, acceptances_of(connection, result))


@dataclass(frozen=True)
class _History:
    days: int
    span: TimeRange
    # Each result in the time range, newest first, with the id of the DAG that ran it.
    rows: list[tuple[Result, str | None]]
    # The results that the chart draws. If the rule runs on several sources, such as one path for each region, only the
    # newest result's source is drawn, because a line that joined the values of different sources would mislead.
    charted: list[Result]
    is_cut: bool  # Whether the time range holds so many results that the oldest may not have been read.

    @classmethod
    def of(
        cls,
        connection: Connection,
        history: Sequence[ResultPoint],
        newest: ResultPoint,
        days: int | None,
        now: datetime,
    ) -> "_History":
        """Collect the rule's results of the last `days` days, for the chart and the table of its history.

        If the rule has no result in those days, the range is moved back to end at its `newest` result.
        """
        last = newest.reference_date
        if days is None:
            first = history[-_USUAL_RESULTS:][0].reference_date
            # A range that ends now is preferred, up to a year, because it shows whether the rule has stopped running.
            until_now = [each for each in _RANGES if now - first <= timedelta(days=each) <= _LONGEST_UNTIL_NOW]
            holding_all = [each for each in _RANGES if _span(each, last, now).start <= first]
            days = min(until_now or holding_all or [max(_RANGES)])
        span = _span(days, last, now)
        points = [point for point in history if point.reference_date >= span.start]
        if is_cut := len(points) == _MOST_RESULTS:
            span = span._replace(start=min(point.reference_date for point in points))
        results = in_full(connection, points)
        charted = [each for each in results if is_of_source(each, newest) and each.reference_date <= span.end]
        rows = [(result, point.dag_id) for result, point in zip(results, points, strict=True)]
        return cls(days, span, rows[::-1], charted, is_cut)


def _span(days: int, last_result: datetime, now: datetime) -> TimeRange:
    """The time range of `days` days that the chart of a rule's history covers.

    The range ends now, so that a rule that has stopped running shows a gap. If the rule's last result is older than the
    whole range, the range ends at that result, so that the chart is not empty.
    """
    length = timedelta(days=days)
    end = max(now, last_result) if now - last_result <= length else last_result
    return TimeRange(end - min(length, end - datetime.min.replace(tzinfo=UTC)), end)
