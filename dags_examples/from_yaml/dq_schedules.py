"""Builds four example DAGs from schedules.yaml.

The Python files in the folder above define DAGs with the same ids, so deploy either those files or this one.
"""

import os
from pathlib import Path

from airflow_dq_provider import dags_from_yaml

globals().update(dags_from_yaml(Path(__file__).with_name("schedules.yaml"), config=os.environ.get("DQ_CONFIG")))
