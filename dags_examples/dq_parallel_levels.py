"""Checks the rules of levels 1 and 2 at 08:00, in two parallel tasks."""

import os

from airflow.sdk import DAG

from airflow_dq_provider import DQTaskGroup

with DAG("dq_parallel_levels", schedule="0 8 * * *", doc_md=__doc__, tags={"data-quality"}) as dag:
    DQTaskGroup(group_id="dq", stages=[[1, 2]], config=os.environ.get("DQ_CONFIG"))
