"""Choosing which failures to find causes for, and which earlier good result to compare each failure with.

The search for causes itself is in `engine.explaining`.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from airflow_dq_provider.checks.base import Conditional
from airflow_dq_provider.checks.catalogue.schema import SchemaCheck
from airflow_dq_provider.checks.catalogue.trends import FollowsTrend, rule_as_run
from airflow_dq_provider.checks.monitoring.baselines import DAY
from airflow_dq_provider.checks.monitoring.equivalent_rules import as_explainable_rule
from airflow_dq_provider.checks.monitoring.forecasts import WEEK
from airflow_dq_provider.checks.registry import config_of, registered_checks
from airflow_dq_provider.common.errors import DQError
from airflow_dq_provider.results.causes import Explanation
from airflow_dq_provider.results.health import worst_first
from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.results.rule_results import TABLE_FAULTS, counts_rows
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.rules.monitors import MONITOR_CHECK
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.runner.request import Request
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.slices import good_results_before

if TYPE_CHECKING:
    from airflow_dq_provider.engine.checking.evaluation import Evaluated
    from airflow_dq_provider.engine.stored_run import StoredRun

_MOST_EXPLAINED = 10

_log = logging.getLogger("airflow_dq_provider.progress")


def with_causes(report: Report, request: Request, rules: RuleBook, evaluated: "Evaluated") -> Report:
    """A copy of the report in which the worst failures that are not muted have their likely `causes` filled in.

    The verdict is already given and the outputs are written, so an error in the search for causes is only logged.
    """
    failures = [each for each in report.results if each.status is Status.FAILED and not each.muted]
    # Monitors are left out, because causes can be the values of any column, and monitors store no personal value.
    failures = [each for each in failures if each.expectation_type != MONITOR_CHECK]
    wanted = sorted((each for each in failures if not why_not_explained(each)), key=worst_first)
    explained: dict[str, Result] = {}
    for result in wanted[:_MOST_EXPLAINED]:
        doing = partial("looking for the cause of {}".format, result.rule_id)
        try:
            evaluated.watchdog.require_time_left(doing())
            work = partial(_with_its_causes, result, report, request, rules, evaluated)
            explained[result.rule_id] = evaluated.watchdog.watch(work, doing)
        except Exception as error:
            # Log the message only of a DQError or ImportError. Other errors' messages may quote the table's data, so
            # only their type is logged.
            reason = error if isinstance(error, DQError | ImportError) else type(error).__name__
            _log.warning("No cause was looked for in the failure of %s: %s", result.rule_id, reason)
    return replace(report, results=[explained.get(each.rule_id, each) for each in report.results])


def _with_its_causes(
    result: Result, report: Report, request: Request, rules: RuleBook, evaluated: "Evaluated"
) -> Result:
    from airflow_dq_provider.engine.stored_run import StoredRun

    def reopened(run: Report) -> StoredRun:
        settings = request.settings if run is report else request.settings.with_tables(run.run.given_tables or {})
        return StoredRun(evaluated.tables.spark, settings, run, rules, request.frames)

    found = explanation_of(result, report, request.store, reopened)
    return result.model_copy(update={"causes": [cause.as_dict() for cause in found.causes]})


def explanation_of(
    result: Result, report: Report, store: Store | None, reopened: Callable[[Report], "StoredRun"]
) -> Explanation:
    """Find the likely causes of a result of `report`, comparing with the rule's last good data where that helps.

    `reopened` opens the tables of a run again, as that run read them.
    """
    from airflow_dq_provider.engine.explaining.earlier_data import Checked
    from airflow_dq_provider.engine.explaining.explanation import explain

    failed, earlier = reopened(report), None
    good = store and last_good_result(store, result, failed.tables.settings.time_zone)
    rule = as_explainable_rule(result) or result
    if good and rule is not result:
        good = good.model_copy(update={key: getattr(rule, key) for key in ("expectation_type", "kwargs")})
    if store and good and (good_report := store.read_report(good.run_id)):
        earlier = Checked(reopened(good_report), good)
    found = explain(Checked(failed, rule), earlier)
    if rule is result:
        return found
    scope = " Only the rows with the first value named were examined." if "row_condition" in rule.kwargs else ""
    return replace(found, summary=f"The monitor found: {result.message}.{scope} {found.summary}")


def why_not_explained(result: Result) -> str:
    """A text for the user that says why no cause can be looked for in this result, or "" if a search is possible."""
    if result.status in (Status.ERROR, Status.SKIPPED):
        return f"it was not judged ({result.message})"
    if result.status is Status.PASSED and not result.unexpected_count:
        return "it passed"
    if result.expectation_type == TABLE_FAULTS["malformed"] or as_explainable_rule(result):
        return ""
    if result.expectation_type == MONITOR_CHECK:
        return f"{result.message}. Ask whoever writes the table, and if the change is meant, run `dqctl accept`"
    check = registered_checks().get(result.expectation_type)
    if check is None and result.expectation_type not in TABLE_FAULTS.values():
        return f"its check {result.expectation_type} is not known here; name its module under check_modules"
    if check and issubclass(check, Conditional) and not issubclass(check, SchemaCheck):
        return ""
    if counts_rows(result):
        return "its rows are those of a query; see them with `dqctl rows`"
    return f"it is not about the values in rows ({result.message})"


def last_good_result(store: Store, result: Result, time_zone: str) -> Result | None:
    """The rule's latest result on earlier data that did not fail, to compare a failure with, or None.

    A rule that counts failing rows always gets None, as those rows are examined directly. A seasonal trend prefers a
    result from the same point of its season, and a monitor one from the same weekday, so that a Monday is compared with
    a Monday.
    """
    if counts_rows(result):
        return None
    good = store.read(partial(good_results_before, result=result))
    if result.expectation_type == MONITOR_CHECK:
        # A monitor is also skipped when another one reports the problem, so only a pass shows that the data was good.
        good = [each for each in good if each.status is Status.PASSED]
        good.sort(key=lambda each: round((result.reference_date - each.reference_date) / DAY) % WEEK != 0)
    elif isinstance(config := config_of(rule_as_run(dict(result))), FollowsTrend):
        window = config.window_at(result.reference_date, time_zone)
        good.sort(key=lambda each: not window.is_like(each.reference_date))
    return next(iter(good), None)
