"""The four example DAGs again, from schedules.yaml. Deploy these or the others: the DAG ids are the same."""

import os
from pathlib import Path

from airflow_dq_provider import dags_from_yaml

globals().update(dags_from_yaml(Path(__file__).with_name("schedules.yaml"), config=os.environ.get("DQ_CONFIG")))
