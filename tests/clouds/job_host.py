"""Run an uploaded job script as a cloud's machine would, where neither Airflow nor this package is installed.

Usage: job_host.py SCRIPT VARIABLES, where VARIABLES is a JSON object of environment variables. Like Databricks, this
program gives the script no `__file__`, and treats any `sys.exit` as a failure. If SPARK_REMOTE is among the variables,
a Spark session is started before the script.
"""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from loopback import confine

confine()
os.environ.update(json.loads(sys.argv[2]))
sys.modules["airflow"] = None
assert not find_spec("airflow_dq_provider"), "The package must come from the script. Use `make test-clouds`."
if "SPARK_REMOTE" in os.environ:
    from pyspark.sql import SparkSession

    SparkSession.builder.getOrCreate()
try:
    exec(compile(Path(sys.argv[1]).read_bytes(), "<job>", "exec"), {"__name__": "__main__"})
except SystemExit as error:
    raise RuntimeError("The script exited.") from error
