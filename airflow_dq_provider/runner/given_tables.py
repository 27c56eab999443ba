"""Checking the names under which a run is given its data, by `--table` or by the argument `tables` of `validate`."""

import re
from collections.abc import Collection
from dataclasses import replace

from airflow_dq_provider.common.errors import DQError, UsageError, suggest_if_alike
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.runner.request import Request
from airflow_dq_provider.settings.settings import Settings


def refuse_misspelt_tables(request: Request, configured: Settings, given: Collection[str], argument: str) -> None:
    """Refuse a name in `given` that nothing uses, if it is nearly the name of a table that has rules.

    With `--table order=new.csv`, the run would check the usual data of `orders`, and pass without reading the file.
    `configured` holds the settings as they were before the given tables were added.
    """
    new_names = [name for name in given if not configured.source_name(name)]
    if not new_names or request.rules_are_in_lake:
        return
    try:
        rules = replace(request, selection=Selection()).choose_rules()
    except DQError:  # The run itself reports this when it chooses its rules, and then checks nothing.
        return
    tables = {table_key(rule.table_name) for rule in rules}
    # Besides being a rule's table, a name can be used in kwargs, as `other_table` or in a query, or in a source's SQL.
    texts = [
        *(repr(rule.kwargs) for rule in rules),
        *(source.sql or "" for source in request.settings.sources.values()),
    ]
    for name in new_names:
        word = re.compile(rf"{re.escape(name.rpartition('.')[2])}(?!\w)", re.IGNORECASE)
        is_used = table_key(name) in tables or any(map(word.search, texts))
        if not is_used and (hint := suggest_if_alike(name, sorted(tables.difference(map(table_key, given))))):
            raise UsageError(f"No rule uses the table {name!r} of {argument}{hint}")
