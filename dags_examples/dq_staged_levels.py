"""Checks the rules of levels 1 and 2 in parallel at 12:00, and then those of level 3 if both passed."""

import os

from airflow.sdk import DAG

from airflow_dq_provider import DQTaskGroup

with DAG("dq_staged_levels", schedule="0 12 * * *", doc_md=__doc__, tags={"data-quality"}) as dag:
    DQTaskGroup(group_id="dq", stages=[[1, 2], [3]], config=os.environ.get("DQ_CONFIG"))
