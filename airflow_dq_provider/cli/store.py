"""The `dqctl store` commands: migrate the tables, store results saved to a file, and change the encryption key."""

from pathlib import Path
from typing import Annotated

import typer

from airflow_dq_provider.cli.options import ConfigOption, StoreOption, VariablesOption, read_settings, required_store

store_app = typer.Typer(help="Look after the store's tables and keys.", no_args_is_help=True)


@store_app.command()
def upgrade(
    sql: Annotated[bool, typer.Option("--sql", help="Print the statements, and change nothing.")] = False,
    variables: VariablesOption = None,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Create or migrate the tables, whatever `auto_migrate` says."""
    opened = required_store(read_settings(config, store, variables))
    if sql:
        print(opened.upgrade_sql() or "-- The store is up to date.")
    else:
        print("Upgraded the store." if opened.upgrade() else "The store is up to date.")


@store_app.command()
def recover(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="The file that the run's error named.")],
    variables: VariablesOption = None,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Store the results that a run saved to a file because the store was down. The file is then removed."""
    from airflow_dq_provider.reports.console import summary
    from airflow_dq_provider.store.unsaved_results import store_kept

    report = store_kept(required_store(read_settings(config, store, variables)), path)
    print(f"Stored. {summary(report)}")


@store_app.command("rotate-key")
def rotate_key(variables: VariablesOption = None, config: ConfigOption = None, store: StoreOption = None) -> None:
    """Encrypt the store's encrypted values again with `encryption.secret`. `encryption.old_secrets` decrypt them."""
    settings = read_settings(config, store, variables)
    count = required_store(settings).rotate_key(settings.encryption)
    print(f"Values encrypted again with the current secret: {count}.")
    if settings.samples.path:
        print("The files under samples.path are as they were. Keep the old secret for as long as you keep them.")
