"""Every rule of the store at 06:00, with a task for each level."""

from airflow.sdk import DAG

from airflow_dq_provider import DQTaskGroup

with DAG("dq_checks", schedule="0 6 * * *", doc_md=__doc__) as dag:
    DQTaskGroup(group_id="dq", config="../dq.yaml")
