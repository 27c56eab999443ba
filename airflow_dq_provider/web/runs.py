"""The pages of runs, results and samples. A run that the user may not see gets the same 404 as a missing run."""

from typing import Annotated, Any
from zoneinfo import ZoneInfo

from fastapi import APIRouter, HTTPException, Query, Request, Response

from airflow_dq_provider.common.errors import DQError
from airflow_dq_provider.reports.html import in_order
from airflow_dq_provider.results.overall import Overall
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.store.run_lists import outlines
from airflow_dq_provider.store.runs import read_report, reports_of_dag_run, runs_page, sampled_rules
from airflow_dq_provider.store.samples import samples_of
from airflow_dq_provider.web.ad_hoc import dag_run_state
from airflow_dq_provider.web.page_request import Page, PageNumber, Visit
from airflow_dq_provider.web.rendering import rendered
from airflow_dq_provider.web.task_tries import latest_tries, runs_of_earlier_tries, task_of, tries_without_results

router = APIRouter()

_RUNS_ON_A_PAGE = 50
_TABLES_NAMED = 3  # The page that lists runs shows this many table names for each run, and only a count of the others.
_RESULTS_ON_A_PAGE = 100
_SAMPLES_ON_A_PAGE = 100


@router.get("/runs")
def runs(visit: Visit, status: str = "", page: PageNumber = 1) -> Response:
    def fetch(limit: int, offset: int) -> Any:
        return visit.read(lambda connection: runs_page(connection, visit.rights.audience, status, limit, offset))

    visit.site.store.end_lost_runs()
    shown = Page.fetched(fetch, page, _RUNS_ON_A_PAGE)
    outlined = visit.read(lambda connection: outlines(connection, shown.items, _TABLES_NAMED))
    return visit.show("runs.html", runs=shown, outlines=outlined, outdated=runs_of_earlier_tries(shown.items))


@router.get("/run")
def run(visit: Visit, run_id: Annotated[str, Query(alias="id")], page: PageNumber = 1) -> Response:
    return _run_page(visit, _report(visit, run_id), page)


@router.get("/dag-run")
def dag_run(
    visit: Visit,
    request: Request,
    dag_id: str,
    dag_run_id: str,
    task_id: str = "",
    map_index: int = -1,
    page: PageNumber = 1,
) -> Response:
    """Show the page that a task's link in Airflow opens: the results of its latest try, or why there are none.

    Without `task_id`, the page covers all the tasks of the DAG run. A task that checks a stream stores one run for each
    time window, and the page then lists those runs.
    """
    if not visit.rights.audience.sees(dag_id):
        raise HTTPException(404, "There is no such DAG run among those that you may read.")
    task, tries, state = (task_id, map_index), latest_tries(dag_id, dag_run_id), dag_run_state(dag_id, dag_run_id)
    facts: dict[str, Any] = {"dag_id": dag_id, "dag_run_id": dag_run_id, "state": state, "task": task}
    try:
        reports = visit.read(lambda connection: reports_of_dag_run(connection, dag_id, dag_run_id))
    except DQError as error:
        # The store cannot be read, perhaps for the same reason that failed the task, such as a missing connection.
        # Airflow's own database still has the state and error of the task's try, so the page shows those.
        if task not in tries:
            raise
        facts |= {"latest": tries[task], "text": str(error), "rights": visit.rights, "zone": ZoneInfo("UTC")}
        return rendered(request, "task_without_store.html", 503, **facts)
    unstored = tries_without_results(tries, [each.run for each in reports], task)
    own = [each for each in reports if task_of(each.run) == task]
    if own and task not in unstored:
        reports, unstored = sorted(own, key=lambda each: (each.success, each.run.reference_date)), {}
        if len(own) == 1:
            return _run_page(visit, own[0], page)
    current = [each.run for each in reports if task_of(each.run) not in unstored]
    overall = Overall.of(current, is_partial=any(each.leaves_data_unchecked for each in unstored.values()))
    is_over = state not in ("queued", "running") and all(run.finished_at for run in current)
    if len(reports) == 1 and is_over and not (task_id or unstored or overall.is_news):
        return _run_page(visit, reports[0], page)
    overall_if_known = overall if current and not own and is_over else None
    return visit.show("dag_run.html", reports=reports, unstored=unstored, overall=overall_if_known, **facts)


@router.get("/samples")
def samples(visit: Visit, run_id: str, rule_id: str, page: PageNumber = 1) -> Response:
    report = _report(visit, run_id)
    if not visit.rights.may_see_samples(report.run.dag_id):
        raise HTTPException(403, "Samples are rows of real data. Seeing them needs the right to edit the run's DAG.")
    of_rule = Report(report.run, [result for result in report.results if result.rule_id == rule_id])
    found = samples_of(of_rule, visit.site.store, visit.site.settings.only("samples", "encryption"))
    rows = Page.of([sample.row_data for sample in found], page, _SAMPLES_ON_A_PAGE)
    columns = list(dict.fromkeys(name for row in rows.items for name in row))
    return visit.show("samples.html", report=of_rule, rule_id=rule_id, rows=rows, columns=columns)


def _report(visit: Visit, run_id: str) -> Report:
    report = visit.read(lambda connection: read_report(connection, run_id))
    if report is None or not visit.rights.audience.sees(report.run.dag_id):
        raise HTTPException(404, "There is no such run among those that you may read. It may have been pruned.")
    return report


def _run_page(visit: Visit, report: Report, page: int) -> Response:
    may_see = visit.rights.may_see_samples(report.run.dag_id)
    sampled = visit.read(lambda connection: sampled_rules(connection, report)) if may_see else set()
    results = Page.of(in_order(report.results), page, _RESULTS_ON_A_PAGE)
    shown = report.run
    tries = latest_tries(shown.dag_id, shown.dag_run_id) if shown.dag_id and shown.dag_run_id else {}
    return visit.show("run.html", report=report, results=results, sampled=sampled, latest=tries.get(task_of(shown)))
