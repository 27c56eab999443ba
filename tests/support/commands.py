"""`dqctl` in this process."""

import logging
import signal

from typer.testing import CliRunner

from airflow_dq_provider.cli.app import app


def dqctl(*arguments, status=0, both=False):
    """What it printed: on standard output, or on standard error if it refused. `both` gives the two together."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        done = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    finally:
        signal.signal(signal.SIGTERM, handler)
        for name in ("progress", "plan"):
            logger = logging.getLogger(f"airflow_dq_provider.{name}")
            logger.handlers.clear()  # Their streams are closed.
            logger.setLevel(logging.NOTSET)  # A later test must capture only what it asks for.
    assert done.exit_code == status, done.output
    return done.output if both else done.stdout if status < 2 else done.stderr
