"""DAGs that the end-to-end tests run on a real scheduler.

Each DAG run names the connection of its own rule store, so that tests do not see each other's rules.
"""

import os
from datetime import timedelta

from airflow.providers.openlineage.utils.selective_enable import enable_lineage
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowSkipException

from airflow_dq_provider import DQCdeOperator, DQRuleLevelOperator, DQTaskGroup, DQVerdictSensor, checked_table

SHOP = {"dq_conn_id": "{{ dag_run.conf.store }}", "config": os.environ["DQ_CONFIG"]}
ON_CONNECT = {**SHOP, "spark_conn_id": "connect"}
WITHOUT_CELERY = {"executor": "LocalExecutor"}
RETRIED = {"retries": 1, "retry_delay": timedelta(0)}


@task
def load(dag_run=None):
    if ending := dag_run.conf.get("load"):
        raise {"fails": RuntimeError, "skips": AirflowSkipException}[ending]


def between_two_tasks(dag_id, **arguments):
    with DAG(dag_id) as dag:
        load() >> DQTaskGroup(**arguments) >> EmptyOperator(task_id="after")
    return dag


levels = between_two_tasks("levels", publish_assets=True, **ON_CONNECT, **RETRIED)
sequential = between_two_tasks("sequential", sequential=True, max_waves=2, **ON_CONNECT)
stages = between_two_tasks("stages", stages=[[1, 2], [3]], publish_assets=True, **ON_CONNECT)
by_table = between_two_tasks("by_table", stages=[1, 2, 3], hold_back="table", **ON_CONNECT)
cde = between_two_tasks(
    "cde",
    operator=DQCdeOperator,
    max_waves=2,
    job_name="dq",
    job_config=os.environ["CDE_CONFIG"],
    deferrable=True,
    poll_interval=1,
    **SHOP,
)

with DAG("consumer", schedule=[checked_table("Orders")], is_paused_upon_creation=False):
    EmptyOperator(task_id="use")

with DAG("gate"):
    DQVerdictSensor(task_id="gate", tables="orders", deferrable=True, poke_interval=1, **SHOP)

with DAG("lineage"):
    enable_lineage(DQRuleLevelOperator(task_id="dq", **ON_CONNECT))

with DAG("local"):
    DQRuleLevelOperator(task_id="dq", **SHOP)

with DAG("connect"):
    DQRuleLevelOperator(task_id="dq", **ON_CONNECT, **WITHOUT_CELERY)

with DAG("timed_out"):
    DQRuleLevelOperator(task_id="dq", execution_timeout=timedelta(seconds=25), **SHOP, **WITHOUT_CELERY)

with DAG("no_store"):
    DQRuleLevelOperator(task_id="dq", **SHOP, **RETRIED)
