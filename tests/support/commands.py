"""`dqctl` in this process."""

from typer.testing import CliRunner

from airflow_dq_provider.cli.app import app


def dqctl(*arguments, status=0):
    """What it printed: on standard output, or on standard error if it refused."""
    done = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.stdout if status < 2 else done.stderr
