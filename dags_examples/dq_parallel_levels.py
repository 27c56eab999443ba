"""Levels 1 and 2 side by side at 08:00."""

import os

from airflow.sdk import DAG

from airflow_dq_provider import DQTaskGroup

with DAG("dq_parallel_levels", schedule="0 8 * * *", doc_md=__doc__, tags={"data-quality"}) as dag:
    DQTaskGroup(group_id="dq", stages=[[1, 2]], config=os.environ.get("DQ_CONFIG"))
