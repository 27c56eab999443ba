"""Checks the levels, tables or rules that you choose in the trigger form, or every rule if you leave it empty.

This DAG has no schedule. Trigger it by hand, or with the button "Run now" on the Data Quality page.
"""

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
