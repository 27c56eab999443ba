"""The example schedules, on the compose file's Spark cluster."""

from airflow_dq_provider import dags_from_yaml

globals().update(dags_from_yaml("/opt/dq/schedules.yaml", config="/opt/dq/dq.yaml", spark_conn_id="spark_cluster"))
