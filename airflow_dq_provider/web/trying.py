"""The button "Try it": running an unsaved rule as a trial, and showing the result inside the rule's form."""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Response

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.reports.html import in_order
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.rules.unsaved_rule import CONF_KEY
from airflow_dq_provider.store.columns import last_checked_date
from airflow_dq_provider.store.runs import reports_of_dag_run, sampled_rules
from airflow_dq_provider.web import ad_hoc
from airflow_dq_provider.web.access import ad_hoc_dag_id
from airflow_dq_provider.web.page_request import Visit, require_editor, require_runner
from airflow_dq_provider.web.task_tries import latest_tries

router = APIRouter(dependencies=[Depends(require_editor)])

# The rule form shows at most this many results of a trial. There can be many, because a rule in a rule set has one
# result for each table that uses the set.
_MOST_RESULTS = 20


def start_trial(visit: Visit, rule: Rule, posted: Mapping[str, str]) -> str:
    """Start a DAG run that tries out an unsaved rule, and return that run's id.

    If the user typed no reference date, the run uses the last date for which the rule's table was checked.
    """
    require_runner(visit)
    if not posted.get(ad_hoc.DATE, "").strip():
        date = visit.read(lambda connection: last_checked_date(connection, rule.table_name))
        posted = {**posted, ad_hoc.DATE: date.isoformat() if date else ""}
    return ad_hoc.start(visit, {CONF_KEY: exact_json.dumps(rule.to_row())}, posted)


@router.get("/trial")
def trial(visit: Visit, dag_run_id: str) -> Response:
    """Render the progress or the results of "Try it", as an HTML fragment of the rule form.

    The form's script fetches the fragment again and again until the DAG run has ended.
    """
    return visit.show("trial.html", trial=trial_so_far(visit, dag_run_id))


def trial_so_far(visit: Visit, dag_run_id: str) -> dict[str, Any]:
    dag_id = ad_hoc_dag_id()
    if not visit.rights.audience.sees(dag_id):
        raise HTTPException(403, f"Seeing a trial needs the right to read the runs of the DAG {dag_id}.")
    # The DAG run's state is read before its results. In the other order, a run that ended between the two reads would
    # look as if it had finished with no results.
    state = ad_hoc.dag_run_state(dag_id, dag_run_id)
    reports = visit.read(lambda connection: reports_of_dag_run(connection, dag_id, dag_run_id))
    results = in_order([result for report in reports for result in report.results])
    return {
        "dag_id": dag_id,
        "dag_run_id": dag_run_id,
        "state": state,
        "errors": [each.run.error for each in reports if each.run.error]
        or [each.error for each in latest_tries(dag_id, dag_run_id).values() if each.has_failed and each.error],
        "results": results[:_MOST_RESULTS],
        "more_results": len(results[_MOST_RESULTS:]),
        "sampled": visit.read(lambda connection: {id_ for each in reports for id_ in sampled_rules(connection, each)}),
    }
