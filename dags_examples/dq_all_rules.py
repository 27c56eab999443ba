"""Checks every rule at 06:00, in one Spark application."""

import os

from airflow.sdk import DAG

from airflow_dq_provider import DQRuleLevelOperator

with DAG("dq_all_rules", schedule="0 6 * * *", doc_md=__doc__, tags={"data-quality"}) as dag:
    DQRuleLevelOperator(task_id="dq", config=os.environ.get("DQ_CONFIG"))
