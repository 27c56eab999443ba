"""The script that `spark-submit` runs. It takes the options of `dqctl run`, or `--spec FILE` from the operator.

With `stream` as its first argument it is `dqctl stream`.
"""

import sys

from airflow_dq_provider.cli.options import as_script
from airflow_dq_provider.cli.run import run
from airflow_dq_provider.cli.stream import stream

if __name__ == "__main__":
    if sys.argv[1:2] == ["stream"]:
        del sys.argv[1]
        as_script(stream)
    else:
        as_script(run)
