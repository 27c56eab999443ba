"""Checking data from Python, with no Airflow and no store."""

from collections.abc import Iterable, Mapping
from datetime import date
from os import PathLike, environ, fspath
from typing import TYPE_CHECKING, Any

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.launchers.in_process import InProcess
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.runner import runner
from airflow_dq_provider.runner.given_tables import refuse_misspelt_tables
from airflow_dq_provider.runner.request import Mode, Request, new_run
from airflow_dq_provider.runner.trials import replaces_published_source
from airflow_dq_provider.settings.settings import SettingsDocument

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def validate(
    rules: Iterable[Rule | Mapping[str, Any]],
    tables: "Mapping[str, DataFrame | str | PathLike[str]] | None" = None,
    *,
    spark: "SparkSession | str | None" = None,
    settings: Mapping[str, Any] | None = None,
    variables: Mapping[str, Any] | None = None,
    reference_date: date | str | None = None,
    publish: bool = False,
) -> Report:
    """Run the rules, and return the report.

    `tables` gives a DataFrame or a path for a table's name. Other tables are found in `settings`, which has the keys of
    `dq.yaml`, or in the Spark catalog.

    `spark` is a session, or what `dqctl run --spark` takes, such as "sail". Without `spark`, the session is that of a
    given DataFrame, else the running one, else a new local one. A session that this call starts stays open for
    `report.rows`.

    If `tables` replaces the data of a source that has its own location and outputs in `settings`, the run is only a
    trial and writes no outputs, so that test data cannot overwrite real data. `publish` makes it write them.
    """
    if isinstance(rules, str | Mapping | Rule) or not isinstance(rules, Iterable):
        raise UsageError("`rules` should be a list of rules. For a rule file, pass load_rules(path).")
    tables = {} if tables is None else tables
    if not isinstance(tables, Mapping) or not all(map(_is_path_or_frame, tables.values())):
        raise UsageError('`tables` should give a Spark DataFrame or a path for each name, as {"orders": frame} does.')
    paths = {name: fspath(table) for name, table in tables.items() if isinstance(table, str | PathLike)}
    frames = {name: table for name, table in tables.items() if not isinstance(table, str | PathLike)}
    values = {name: str(value) for name, value in (variables or {}).items()}
    configured = SettingsDocument(content=dict(settings or {})).resolve(values, environ)
    resolved = configured.with_tables(paths)
    is_trial = not publish and replaces_published_source(configured, resolved, frames)
    request = Request(
        new_run(resolved, reference_date, is_trial=is_trial),
        resolved,
        written=RuleBook(rules, rules.levels, rules.tables) if isinstance(rules, RuleBook) else RuleBook(rules),
        variables=variables or {},
        frames={resolved.source_name(name) or name: frame for name, frame in frames.items()},
        mode=Mode.UNRECORDED,
    )
    refuse_misspelt_tables(request, configured, tables, "`tables`")
    if isinstance(spark, str):
        if frames:
            raise UsageError("A DataFrame is checked on its own session. Leave out `spark`, or pass paths as tables.")
        return runner.run(request, InProcess(spark, keeps_session=True))
    session = spark or next((frame.sparkSession for frame in frames.values()), None)
    return runner.run(request, InProcess(session=session, keeps_session=True))


def _is_path_or_frame(table: object) -> bool:
    return isinstance(table, str | PathLike) or hasattr(table, "sparkSession")
