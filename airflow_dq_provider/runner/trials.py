"""Telling a trial from an ordinary run. A trial overrides the data or the rules that are configured."""

from collections.abc import Collection

from airflow_dq_provider.common.errors import DQError
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.rules.rule_sets import expanded
from airflow_dq_provider.rules.selection import NothingSelectedError
from airflow_dq_provider.runner.request import Request
from airflow_dq_provider.settings.settings import Settings


def is_trial(request: Request, configured: Settings, given_tables: Collection[str]) -> bool:
    """`configured` are the request's settings before `--table` was laid over them."""
    return any(map(configured.source_name, given_tables)) or _overrides_rules(request)


def replaces_published_source(configured: Settings, used: Settings, frames: Collection[str]) -> bool:
    """For `validate`, which stores nothing, so that only outputs are at stake.

    A source that names only its outputs is there to be given as a DataFrame or a path, and is not overridden by one.
    """
    given_as_frames = set(map(configured.source_name, frames))
    return any(
        name in given_as_frames or used.sources[name].path != source.path
        for name, source in configured.sources.items()
        if source.outputs and (source.format or source.table or source.sql)
    )


def _overrides_rules(request: Request) -> bool:
    if request.written is None:
        return False
    if request.settings.lake.rules_table:  # Which tables have rules there cannot be known before Spark starts.
        return True
    if not (stored := request.store and request.store.read_rules()):
        return False
    try:
        checked = {rule.table_name for rule in request.choose_rules()}
    except NothingSelectedError:
        checked = {rule.table_name for rule in request.written}
    except DQError:  # The run itself will stop at this mistake, and say so.
        return True
    try:
        stored = expanded(stored, checked, request.variables, every_table=False)
    except DQError:  # The store's rules need a variable that this run lacks, so they may be for any table.
        return True
    return not {name.lower() for name in checked}.isdisjoint(table_key(rule.table_name) for rule in stored)
