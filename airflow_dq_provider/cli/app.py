"""The entry point of `dqctl`, which registers all of its commands in one Typer app."""

from typing import Any

import typer
from typer.core import TyperGroup

from airflow_dq_provider.cli.accept import accept
from airflow_dq_provider.cli.adopt import adopt
from airflow_dq_provider.cli.checks import checks
from airflow_dq_provider.cli.doctor import doctor
from airflow_dq_provider.cli.explain import explain
from airflow_dq_provider.cli.init import init
from airflow_dq_provider.cli.mute import mute
from airflow_dq_provider.cli.options import reporting_errors, run_as_program
from airflow_dq_provider.cli.pack import pack
from airflow_dq_provider.cli.report import report
from airflow_dq_provider.cli.results import results_app
from airflow_dq_provider.cli.rows import rows
from airflow_dq_provider.cli.rules import rules_app
from airflow_dq_provider.cli.run import run
from airflow_dq_provider.cli.store import store_app
from airflow_dq_provider.cli.stream import stream
from airflow_dq_provider.cli.suggest import suggest


class _Commands(TyperGroup):
    """The group of all `dqctl` commands. It prints the message of a DQError that any of them raises."""

    def invoke(self, ctx: Any) -> None:
        reporting_errors(super().invoke)(ctx)


app = typer.Typer(cls=_Commands, help="Data-quality checks on Spark.", no_args_is_help=True, add_completion=False)
for command in (init, run, stream, rows, explain, report, mute, accept, suggest, checks, doctor, adopt, pack):
    app.command()(command)
app.add_typer(results_app, name="results")
app.add_typer(rules_app, name="rules")
app.add_typer(store_app, name="store")


def main() -> None:
    run_as_program(app)
