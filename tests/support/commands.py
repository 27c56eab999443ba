"""A helper that runs the `dqctl` command line inside the pytest process, which is quicker than starting a new one."""

import logging
import signal

from typer.testing import CliRunner

from airflow_dq_provider.cli.app import app


def dqctl(*arguments, status=0, both=False):
    """Run `dqctl` with these arguments, assert that it exits with `status`, and return what it printed.

    That is standard output for the statuses 0 and 1, and standard error for higher ones. `both` returns the two
    together.
    """
    handler = signal.getsignal(signal.SIGTERM)
    try:
        done = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    finally:
        signal.signal(signal.SIGTERM, handler)
        for name in ("progress", "plan"):
            logger = logging.getLogger(f"airflow_dq_provider.{name}")
            # The log handlers that `dqctl` added write to streams that are now closed, so they are removed.
            logger.handlers.clear()
            # The log level is reset, so that a later test captures only the logs that it asks for.
            logger.setLevel(logging.NOTSET)
    assert done.exit_code == status, done.output
    return done.output if both else done.stdout if status < 2 else done.stderr
