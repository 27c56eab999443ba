"""Every ten minutes, reads the streams' new rows and checks each time window that has closed."""

import os

from airflow.sdk import DAG

from airflow_dq_provider import DQStreamOperator

with DAG(
    "dq_stream", schedule="*/10 * * * *", catchup=False, max_active_runs=1, doc_md=__doc__, tags={"data-quality"}
) as dag:
    DQStreamOperator(task_id="dq", config=os.environ.get("DQ_STREAM_CONFIG", os.environ.get("DQ_CONFIG")), retries=2)
