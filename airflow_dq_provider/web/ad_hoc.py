"""Starting the DAG behind "Run now" and "Try it", which the Airflow setting `[dq] ad_hoc_dag_id` names."""

from collections.abc import Mapping
from typing import Any
from uuid import uuid4

from airflow.api.common.trigger_dag import trigger_dag
from airflow.exceptions import DagRunAlreadyExists
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from airflow.providers.common.compat.sdk import AirflowException
from airflow.utils.session import create_session
from airflow.utils.types import DagRunTriggeredByType
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.settings.moments import read_reference_date
from airflow_dq_provider.web.access import ad_hoc_dag_id
from airflow_dq_provider.web.page_request import Visit

# The names of two form fields that the page "Run now" and the button "Try it" both send. The token is a random text
# that is new each time a form is shown, so it tells a form that was sent twice from a new request.
DATE, TOKEN = "reference_date", "token"


def obstacle() -> str | None:
    """A message that says why the DAG behind "Run now" and "Try it" cannot start, or None if it can."""
    dag_id = ad_hoc_dag_id()
    dag = DagModel.get_current(dag_id)
    if dag is None or dag.is_stale or dag.has_import_errors:
        return (
            f"Airflow has no working DAG {dag_id}. Copy dags_examples/dq_ad_hoc.py into the DAGs folder, or name "
            "another DAG with that form as [dq] ad_hoc_dag_id."
        )
    return f"The DAG {dag_id} is paused, so a run would not start. Unpause it first." if dag.is_paused else None


def start(visit: Visit, answers: Mapping[str, Any], posted: Mapping[str, str]) -> str:
    """Trigger the DAG behind "Run now" and "Try it", and return the id of the new DAG run.

    The run's conf is `answers` plus the reference date that was typed into the form. The run's id is a hash of the
    form's random token, the user and the conf, so a form that is sent twice starts only one run.
    """
    conf, user = dict(answers), visit.author.name
    if typed := posted.get(DATE, "").strip():
        try:
            conf[DATE] = read_reference_date(typed, visit.site.settings.own).isoformat()
        except UsageError as error:
            raise UsageError(f"{DATE}: {error}") from None
    if reason := obstacle():
        raise UsageError(reason)
    dag_id, by = ad_hoc_dag_id(), DagRunTriggeredByType.UI
    run_id = f"manual__{exact_json.digest([posted.get(TOKEN) or uuid4().hex, user, conf], 20)}"
    try:
        with create_session() as session:
            trigger_dag(dag_id, run_id=run_id, conf=conf, triggered_by=by, triggering_user_name=user, session=session)
            session.add(Log("trigger_dag_run", owner=user, dag_id=dag_id, run_id=run_id, extra=exact_json.dumps(conf)))
    except (DagRunAlreadyExists, IntegrityError, AirflowException, ValueError) as error:
        if not dag_run_state(dag_id, run_id):
            raise UsageError(f"Airflow did not start the DAG: {error}") from None
    return run_id


def dag_run_state(dag_id: str, dag_run_id: str) -> str | None:
    with create_session() as session:
        state = session.scalar(select(DagRun.state).where(DagRun.dag_id == dag_id, DagRun.run_id == dag_run_id))
    return str(state) if state else None
