"""Helpers that try the manual's Airflow examples without a scheduler."""

import json
from pathlib import Path

import tests.airflow_side  # noqa: F401 (Sets AIRFLOW_HOME, so it comes before Airflow.)

# isort: split
from airflow.cli.cli_parser import get_parser
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from sqlalchemy import make_url

from airflow_dq_provider import DQRuleLevelOperator, DQStoreHook, DQTaskGroup
from tests.airflow_side.tasks import Task, fails_for_good
from tests.manual.pages import commands, python


def built(text):
    """Run a Python example from the manual inside a `with DAG(...)` block, and return the validated DAG.

    The DAG claims to come from the project's `dags` folder. The example may use the tasks `load` and `publish`.
    """
    with DAG("example") as dag:
        dag.fileloc = str(Path("dags/example.py").absolute())
        neighbours = {name: EmptyOperator(task_id=name) for name in ("load", "publish")}
        python(text, DQRuleLevelOperator=DQRuleLevelOperator, DQTaskGroup=DQTaskGroup, **neighbours)
    dag.validate()
    return dag


def added_connection(text, monkeypatch):
    """Parse the manual's `airflow connections add` command with Airflow's parser, and return the connection's id.

    The connection is set up as an environment variable, so no Airflow database is needed.
    """
    [[_, *arguments]] = commands(text)
    given = get_parser().parse_args(arguments)
    fields = {"host": given.conn_host, "login": given.conn_login, "password": given.conn_password}
    monkeypatch.setenv(f"AIRFLOW_CONN_{given.conn_id.upper()}", json.dumps({"conn_type": given.conn_type, **fields}))
    return given.conn_id


def store_url(conn_id):
    return make_url(DQStoreHook(conn_id).get_settings().url)


def xcom_of(failed_report):
    task = Task(config=Path("dq.yaml").absolute())
    with fails_for_good("The task fails on"):
        task.operator.conclude(task.context, task.operator.settings(), failed_report)
    return task.xcom["return_value"]
