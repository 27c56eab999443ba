"""The script that `spark-submit` runs. It takes the options of `dqctl run`, or `--spec FILE` from the operator.

If its first argument is `stream` or `adopt`, it runs `dqctl stream` or `dqctl adopt` instead.
"""

import sys
from collections.abc import Callable

from airflow_dq_provider.cli.adopt import adopt
from airflow_dq_provider.cli.options import as_script
from airflow_dq_provider.cli.run import run
from airflow_dq_provider.cli.stream import stream

if __name__ == "__main__":
    commands: dict[str, Callable[..., None]] = {"stream": stream, "adopt": adopt}
    as_script(commands[sys.argv.pop(1)] if commands.keys() & sys.argv[1:2] else run)
