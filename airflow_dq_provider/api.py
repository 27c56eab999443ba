"""Checking data from Python, with no Airflow and no store."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from datetime import date
from os import PathLike, environ, fspath
from typing import TYPE_CHECKING, Any

from airflow_dq_provider.checks.registry import load_check_modules
from airflow_dq_provider.model.opening import new_run
from airflow_dq_provider.model.rule import Rule
from airflow_dq_provider.model.rule_sets import expanded
from airflow_dq_provider.model.rulebook import RuleBook
from airflow_dq_provider.model.run import Report, RunStatus
from airflow_dq_provider.model.selection import NothingSelectedError, Selection
from airflow_dq_provider.model.settings import SettingsDocument

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def validate(
    rules: Iterable[Rule | Mapping[str, Any]],
    tables: "Mapping[str, DataFrame | str | PathLike[str]] | None" = None,
    *,
    spark: "SparkSession | None" = None,
    settings: Mapping[str, Any] | None = None,
    variables: Mapping[str, Any] | None = None,
    reference_date: date | str | None = None,
) -> Report:
    """Check `tables`, each a DataFrame or a path, and any others that `settings` or the Spark catalog name.

    `settings` has the keys of `dq.yaml`. Without `spark`, the session is that of a given DataFrame, else the running
    one, else a new local one, which stays open for `report.rows`.
    """
    from airflow_dq_provider.engine.evaluation import evaluate
    from airflow_dq_provider.engine.runtime.session import spark_session

    paths = {name: fspath(table) for name, table in (tables or {}).items() if isinstance(table, str | PathLike)}
    frames = {name: table for name, table in (tables or {}).items() if not isinstance(table, str | PathLike)}
    values = {name: str(value) for name, value in (variables or {}).items()}
    resolved = SettingsDocument(content=dict(settings or {})).resolve(values, environ).with_tables(paths)
    load_check_modules(resolved.check_modules)
    run = new_run(resolved, reference_date)
    book = RuleBook(rules, rules.levels, rules.tables) if isinstance(rules, RuleBook) else RuleBook(rules)
    announcer = None
    if resolved.listeners:
        from airflow_dq_provider.listeners.announcer import Announcer

        announcer = Announcer(run, resolved)
    try:
        selected = Selection().apply(expanded(book, [*frames, *resolved.sources], variables or {}))
    except NothingSelectedError as error:
        report = Report(run.ended(RunStatus.FAILED, str(error)))
        return announcer.end(report) if announcer else report
    given = spark or next((frame.sparkSession for frame in frames.values()), None)

    def check(on_checkpoint: Callable[[Report], None] | None = None) -> Report:
        with nullcontext(given) if given else spark_session(None, resolved, keep=True) as session:
            return evaluate(
                session, run, selected, resolved, variables=variables or {}, frames=frames, on_checkpoint=on_checkpoint
            )

    return announcer.around(selected, check) if announcer else check()
