"""The command `dqctl adopt`, which allows runs to replace the data that an output folder or table already holds."""

from pathlib import Path
from typing import Annotated

import typer

from airflow_dq_provider.cli.options import ConfigOption, SparkOption, VariablesOption, read_settings
from airflow_dq_provider.common.errors import UsageError


def adopt(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH]...", help="Default: each clean output of the settings.")
    ] = None,
    config: ConfigOption = None,
    where: SparkOption = None,
    variables: VariablesOption = None,
) -> None:
    """Let runs replace the files or the table that an output already has. Nothing is deleted."""
    from airflow_dq_provider.engine.runtime.session import spark_session
    from airflow_dq_provider.engine.runtime.spark_errors import blaming
    from airflow_dq_provider.engine.storage import adoption
    from airflow_dq_provider.engine.writing.table_outputs import adopt_table
    from airflow_dq_provider.reports.console import printable
    from airflow_dq_provider.settings.section import anchored
    from airflow_dq_provider.settings.sources import Output

    settings = read_settings(config, None, variables)
    outputs = {source.clean.place: source.clean for source in settings.sources.values() if source.clean}
    roots = [path if path in outputs else anchored(path, Path.cwd()) for path in paths or outputs]
    if not roots:
        raise UsageError("The settings have no clean output. Name the folder to adopt, or pass --config.")
    with spark_session(where, settings) as spark, blaming():
        for root in roots:
            if "${" in root:
                print(printable(f"{root}: it changes with the date, so name each folder that is to be replaced"))
                continue
            if root in outputs and outputs[root].is_one_table:
                was_there = adopt_table(spark, outputs[root])
                print(printable(f"{root}: {'table adopted' if was_there else 'there is no table yet'}"))
                continue
            try:
                adopted = adoption.adopt(spark, outputs.get(root) or Output(path=root, format="parquet"))
            except OSError as error:
                raise UsageError(f"Cannot adopt {root} ({error}). Check its path and rights.") from None
            print(printable(f"{root}: folders adopted: {len(adopted):,}"))
