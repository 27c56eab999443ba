"""Run by hand, or by Run now. The form picks levels, tables or rule ids; left empty, it takes every rule."""

import os

from airflow.sdk import DAG

from airflow_dq_provider import DQRuleLevelOperator, selection_form

with DAG(
    "dq_ad_hoc",
    schedule=None,
    is_paused_upon_creation=False,
    params=selection_form(),
    doc_md=__doc__,
    tags={"data-quality"},
) as dag:
    DQRuleLevelOperator(task_id="dq", from_form=True, config=os.environ.get("DQ_CONFIG"))
