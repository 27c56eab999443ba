"""A DAG for the benchmark, whose one task checks a level of rules and writes its own duration to a file."""

import os
import time
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Context

from airflow_dq_provider import DQRuleLevelOperator

FOLDER = Path(os.environ["AIRFLOW_HOME"])


class TimedLevel(DQRuleLevelOperator):
    def execute(self, context: Context) -> Any:
        start = time.perf_counter()
        summary = super().execute(context)
        (FOLDER / "seconds").write_text(str(time.perf_counter() - start))
        return summary


with DAG("benchmark"):
    TimedLevel(task_id="level", rule_level=1, spark_conn_id="spark", config=str(FOLDER / "dq.yaml"))
