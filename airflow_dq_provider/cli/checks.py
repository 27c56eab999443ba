"""The command `dqctl checks`, which lists the checks that rules can name."""

from textwrap import fill
from typing import Annotated

import typer

from airflow_dq_provider.cli.options import (
    ConfigOption,
    FormatOption,
    OutputFormat,
    StoreOption,
    VariablesOption,
    read_settings,
    terminal_width,
)


def checks(
    word: Annotated[str, typer.Argument(help="Show only checks whose name or meaning has this word.")] = "",
    output_format: FormatOption = OutputFormat.TABLE,
    variables: VariablesOption = None,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """List the checks that a rule's expectation_type can name, your own too."""
    from airflow_dq_provider.checks.descriptions import descriptions
    from airflow_dq_provider.common import exact_json

    read_settings(config, store, variables)
    found = [each for each in descriptions() if word.lower() in f"{each.name} {each.meaning}".lower()]
    if output_format is OutputFormat.JSON:
        print(exact_json.dumps({"checks": [vars(each) for each in found]}))
        return
    for each in found:
        print(each.name)
        for text in (each.meaning, f"kwargs: {', '.join(each.kwargs)}"):
            print(fill(text, terminal_width(), initial_indent="    ", subsequent_indent="    "))
    if not found:
        print(f"No check has {word!r} in its name or meaning.")
