"""The command `dqctl suggest`, which profiles tables and proposes rules."""

from pathlib import Path
from typing import Annotated

import typer

from airflow_dq_provider.cli.options import (
    ConfigOption,
    SparkOption,
    StoreOption,
    VariablesOption,
    option,
    pairs,
    read_settings,
)
from airflow_dq_provider.cli.run import show_progress
from airflow_dq_provider.common.errors import SparkError, UsageError


def suggest(
    tables: Annotated[
        list[str], typer.Option("--table", metavar="NAME[=PATH]", help="Files, a source or a catalog table.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="A .yaml file. Default: standard output.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    reference_date: Annotated[
        str | None, typer.Option("--reference-date", metavar="ISO", help="The data's date. Default: now.")
    ] = None,
    partition_column: Annotated[
        str | None,
        option("--partition-column", "NAME", "Suggest rules for one day of this column. Default: the table's own."),
    ] = None,
    whole: Annotated[bool, typer.Option("--whole", help="Suggest rules for whole tables, not partitions.")] = False,
    where: SparkOption = None,
    variables: VariablesOption = None,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Profile tables, and write a commented rule file that their data passes."""
    from airflow_dq_provider.common.user_files import write_bytes
    from airflow_dq_provider.rule_files.suggestions import failure_of, suggested_file
    from airflow_dq_provider.runner.request import new_run
    from airflow_dq_provider.store import Store

    if output and output.suffix.lower() not in (".yaml", ".yml"):
        raise UsageError("Suggestions have comments, so they are written as YAML. End --output in .yaml.")
    # Refuse to overwrite the file now, rather than after profiling the tables, which may take long.
    if output and output.exists() and not force:
        raise UsageError(f"{output} exists. Name another file, or pass --force to replace it.")
    if whole and partition_column:
        raise UsageError("--whole ignores partitions, and --partition-column names them. Give only one of the two.")
    names = list(dict.fromkeys(each.partition("=")[0] for each in tables))
    if unnamed := [name for name in names if "/" in name or not name.strip() or Path(name).is_file()]:
        raise UsageError(f"--table {unnamed[0]!r} is not a table's name. Give files one, as in --table orders=PATH.")
    paths = pairs("--table", [each for each in tables if "=" in each])
    settings = read_settings(config, store, variables).with_tables(paths)
    run = new_run(settings, reference_date)
    existing = settings.store and Store.for_reading(settings.store)
    stored = existing.read_rules() if existing else None

    from airflow_dq_provider.engine.runtime.session import spark_session
    from airflow_dq_provider.engine.suggestions import suggested

    show_progress()
    with spark_session(where, settings, names) as spark:
        found = suggested(spark, run, names, settings, stored, partition_column=partition_column, whole=whole)
    errors = [each.error for each in found if each.error]
    if len(errors) < len(found):
        if output:
            write_bytes(output, suggested_file(found).encode(), replace=force)
        else:
            print(suggested_file(found), end="")
    if errors:
        others = ["The other tables' rules were written."] * (len(errors) < len(found))
        message = "\n".join([*(failure_of(each) for each in found if each.error), *others])
        raise (UsageError if all(error.exit_status == UsageError.exit_status for error in errors) else SparkError)(
            message
        )
