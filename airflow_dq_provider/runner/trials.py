"""Telling a trial from an ordinary run. A trial overrides the data or the rules that are configured."""

from collections.abc import Collection

from airflow_dq_provider.common.errors import DQError
from airflow_dq_provider.rules.monitors import is_monitor
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.rules.rule_sets import expanded
from airflow_dq_provider.rules.selection import NothingSelectedError
from airflow_dq_provider.runner.request import Request
from airflow_dq_provider.settings.settings import Settings


def is_trial(request: Request, configured: Settings, given_tables: Collection[str]) -> bool:
    """Whether the run is a trial, meaning that it overrides a configured source or the stored rules of a table.

    `configured` holds the settings as they were before `--table` was applied.
    """
    return any(map(configured.source_name, given_tables)) or _overrides_rules(request)


def replaces_published_source(configured: Settings, used: Settings, frames: Collection[str]) -> bool:
    """Whether a call of `validate` replaces the data of a source that has a clean or quarantine output.

    Such a call is a trial, and must not overwrite those outputs. `validate` stores nothing, so only outputs need
    protecting. A source that names nothing but outputs expects its data as a DataFrame or a path, so supplying that
    data does not count as replacing it.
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
    # The rules in `lake.rules_table` cannot be read before Spark starts, so assume that the given rules override them.
    if request.settings.lake.rules_table:
        return True
    if not (stored := request.store and request.store.read_rules()):
        return False
    try:
        given = request.choose_rules()
    except NothingSelectedError:
        given = request.written
    except DQError:  # The rules have a mistake, which the run itself will report when it chooses them.
        return True
    try:
        stored = expanded(stored, {rule.table_name for rule in given}, request.variables, every_table=False)
    except DQError:
        # The stored rules cannot be expanded, as when they need a variable that this run lacks. They may be for any
        # table, so assume that they are overridden.
        return True
    checked = {table_key(rule.table_name) for rule in given}
    # A run from a rule file is a trial if the store has rules for the same tables. Stored monitors count only if the
    # file has monitors too, or monitoring `*` would turn every run from a file into a trial.
    monitored = {table_key(rule.table_name) for rule in given if is_monitor(rule)}
    return any(table_key(rule.table_name) in (monitored if is_monitor(rule) else checked) for rule in stored)
