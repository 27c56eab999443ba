"""The pages of runs, results and samples. A run that the user may not see gets the same 404 as a missing run."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response

from airflow_dq_provider.reports.html import in_order
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.store.runs import read_report, reports_of_dag_run, runs_page, sampled_rules
from airflow_dq_provider.store.samples import samples_of
from airflow_dq_provider.web.page_request import Page, PageNumber, Visit
from airflow_dq_provider.web.run_now import dag_run_state

router = APIRouter()

_RUNS_ON_A_PAGE = 50
_RESULTS_ON_A_PAGE = 100
_SAMPLES_ON_A_PAGE = 100


@router.get("/runs")
def runs(visit: Visit, status: str = "", page: PageNumber = 1) -> Response:
    def fetch(limit: int, offset: int) -> Any:
        return visit.read(lambda connection: runs_page(connection, visit.rights.audience, status, limit, offset))

    visit.site.store.end_lost_runs()
    return visit.show("runs.html", runs=Page.fetched(fetch, page, _RUNS_ON_A_PAGE))


@router.get("/run")
def run(visit: Visit, run_id: Annotated[str, Query(alias="id")], page: PageNumber = 1) -> Response:
    return _run_page(visit, _report(visit, run_id), page)


@router.get("/dag-run")
def dag_run(
    visit: Visit, dag_id: str, dag_run_id: str, task_id: str = "", map_index: int = -1, page: PageNumber = 1
) -> Response:
    """The page behind a task's button: the task's own runs if it has any, or else all runs of its DAG run.

    A task that checks a stream has one run for each window.
    """
    if not visit.rights.audience.sees(dag_id):
        raise HTTPException(404, "There is no such DAG run among those that you may read.")
    reports = visit.read(lambda connection: reports_of_dag_run(connection, dag_id, dag_run_id))
    task_reports = [each for each in reports if (each.run.task_id, each.run.map_index) == (task_id, map_index)]
    state = dag_run_state(dag_id, dag_run_id)
    if len(task_reports) > 1:
        reports = sorted(task_reports, key=lambda each: (each.success, each.run.reference_date))
    elif task_reports or (len(reports) == 1 and reports[0].run.finished_at and state not in ("queued", "running")):
        return _run_page(visit, (task_reports or reports)[-1], page)
    return visit.show("dag_run.html", dag_id=dag_id, dag_run_id=dag_run_id, state=state, reports=reports)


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
    return visit.show("run.html", report=report, results=results, sampled=sampled)
