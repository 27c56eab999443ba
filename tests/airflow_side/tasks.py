"""Helpers that run one operator as Airflow's task runner does: they render its templates, then execute it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowException, AirflowFailException
from airflow.sdk.execution_time.context import OutletEventAccessors

from airflow_dq_provider import DQRuleLevelOperator

NOON = datetime(2025, 3, 2, 12, tzinfo=UTC)
RUN_ID = "shop/noon/dq"
TASK_URL = "http://localhost:8080/dags/shop/runs/noon/tasks/dq"


class Task:
    def __init__(self, operator=DQRuleLevelOperator, *, dag=None, dag_run=None, **arguments):
        self.operator = operator(task_id="dq", dag=dag or DAG("shop"), **arguments)
        self.xcom = {}
        usual = {"logical_date": NOON, "run_after": NOON, "conf": {}, "run_type": "scheduled"}
        dag_run = SimpleNamespace(**usual | (dag_run or {}))
        ti = SimpleNamespace(dag_id="shop", run_id="noon", task_id="dq", map_index=-1, try_number=1)
        ti.max_tries, ti.log_url = 0, TASK_URL
        ti.xcom_push = lambda key, value: self.xcom.update({key: value})
        ti.xcom_pull = lambda key, **_: self.xcom[key]
        params = {**self.operator.params, **dag_run.conf}
        self.context = {"ti": ti, "dag_run": dag_run, "params": params, "outlet_events": OutletEventAccessors()}

    def run(self):
        self.operator.render_template_fields(self.context)
        return self.operator.execute(self.context)

    @contextmanager
    def in_background(self):
        with ThreadPoolExecutor() as pool:
            try:
                yield pool.submit(self.run)
            finally:
                self.operator.on_kill()


def fails_for_good(message):
    return pytest.raises(AirflowFailException, match=message)


@contextmanager
def fails_to_retry(message):
    with pytest.raises(AirflowException, match=message) as caught:
        yield caught
    assert caught.type is AirflowException
