"""The command `dqctl doctor`, which checks the installation and the settings."""

from typing import Annotated

import typer

from airflow_dq_provider.cli.options import ConfigOption, StoreOption, VariablesOption, pairs, read_settings


def doctor(
    where: Annotated[
        str | None,
        typer.Option("--spark", metavar="WHERE", help="Also try a job and the rules at a master, sc:// or sail."),
    ] = None,
    variables: VariablesOption = None,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Check Java, Spark, the settings, the store and the sources. Exits 2 or 3 if there is a problem."""
    from airflow_dq_provider.doctor import findings
    from airflow_dq_provider.reports.console import printable

    statuses = []
    for finding in findings(lambda: read_settings(config, store, variables), pairs("--var", variables), where):
        statuses.append(finding.exit_status)
        text = "\n         ".join(map(printable, finding.text.splitlines()))
        print(f"{'PROBLEM' if finding.exit_status else 'ok':8} {finding.subject}: {text}", flush=True)
    raise typer.Exit(max(statuses))
