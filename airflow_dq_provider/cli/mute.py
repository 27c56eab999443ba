"""The command `dqctl mute`, which keeps a rule or a table from failing runs for a time."""

import sys
from datetime import UTC, datetime
from typing import Annotated

import typer

from airflow_dq_provider.cli.options import (
    ConfigOption,
    StoreOption,
    VariablesOption,
    pairs,
    read_settings,
    required_store,
)
from airflow_dq_provider.common.errors import DQError, UsageError, explain


def mute(
    until: Annotated[str, typer.Option(metavar="ISO", help="When the mute ends. A past time ends it now.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for whoever is on call next.")],
    rule_id: Annotated[str | None, typer.Option("--rule-id", metavar="ID", help="The rule to mute.")] = None,
    table: Annotated[str | None, typer.Option("--only-table", metavar="NAME", help="The table to mute.")] = None,
    muted_by: Annotated[str | None, typer.Option("--by", metavar="NAME", help="Default: your login.")] = None,
    variables: VariablesOption = None,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Keep a rule, or a table's rules, from failing runs for a time. They are still measured and stored."""
    from pydantic import ValidationError

    from airflow_dq_provider.results.rule_results import TABLE_FAULTS
    from airflow_dq_provider.rules.changes import Author
    from airflow_dq_provider.rules.mutes import Mute
    from airflow_dq_provider.rules.null_partition import is_id_in_null_partition
    from airflow_dq_provider.rules.selection import new_selection
    from airflow_dq_provider.settings.moments import read_time

    if bool(rule_id) == bool(table):
        raise UsageError("Give one of --rule-id and --only-table.")
    settings = read_settings(config, store, variables)
    end = read_time(until, settings.time_zone)
    author = Author.of_this_process(muted_by)
    try:
        new = Mute(rule_id=rule_id, table_name=table, until=end, reason=reason, muted_by=author.name)
    except ValidationError as error:
        raise UsageError("; ".join(explain(error))) from None
    opened = required_store(settings)
    opened.add_mute(new)
    if end > datetime.now(UTC):
        print(f"Muted {rule_id or table} until {end.isoformat()}.")
    else:
        print(f"{end.isoformat()} has passed, so {rule_id or table} is not muted.")

    # Warn if the store has no rule or table of the muted name, which may be misspelt. The mute stays in force, because
    # the rule may be in a rule file or in the catalog table `lake.rules_table`. An id such as `orders:empty` belongs to
    # no rule, but to a check that every table gets, so its table's name is looked up instead.
    table_in_id, _, fault = (rule_id or "").rpartition(":")
    table = table_in_id if fault in TABLE_FAULTS else table
    # A run adds `:null_partition` to a rule's id when it checks the rows whose partition is null. No stored rule has
    # such an id, so looking it up would give a false warning.
    if is_id_in_null_partition(rule_id or ""):
        return
    selection = new_selection(tables=[table]) if table else new_selection(rule_ids=[rule_id])
    try:
        if book := opened.read_rules():
            selection.choose(book, settings.sources, pairs("--var", variables))
    except DQError as error:
        print(f"Check the name against the store. {error}", file=sys.stderr)
