"""Profiling tables, and trying on them the rules that their profiles suggest."""

import logging
from collections.abc import Iterable

from pyspark.sql import SparkSession

from airflow_dq_provider.checks.base import Evaluation, Outcome
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.suggesting.profile import profile
from airflow_dq_provider.checks.suggesting.proposals import Suggestion, suggestions
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.checking import table_faults
from airflow_dq_provider.engine.checking.measurer import Measurer
from airflow_dq_provider.engine.checking.preparation import Prepared, prepare
from airflow_dq_provider.engine.checking.rounds import Evaluate, judge
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.engine.runtime.session import run_settings
from airflow_dq_provider.engine.runtime.spark_errors import blaming
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.settings.settings import Settings

_log = logging.getLogger("airflow_dq_provider.progress")


def suggested(spark: SparkSession, run: Run, names: Iterable[str], settings: Settings) -> list[Suggestion]:
    with blaming(), run_settings(spark, settings):
        tables = Tables(spark, settings, run.reference_date, {})
        return [each for name in names for each in _for_table(run, tables, name)]


def _for_table(run: Run, tables: Tables, name: str) -> list[Suggestion]:
    measurer = Measurer(tables.open(name))

    def profiling(table: Table) -> Evaluation:
        return Outcome(True, observed_value=(yield from profile(table)))

    checks: list[Evaluate] = [lambda table: table_faults.records_parse(measurer.dataset, table), profiling]
    stand_ins = [Rule(rule_id=step, table_name=name, expectation_type=step) for step in ("parse", "profile")]
    outcomes = judge(measurer, dict(zip(stand_ins, checks, strict=True)))
    for outcome in map(outcomes.__getitem__, stand_ins):
        if isinstance(outcome, RuleError) or not outcome.success:
            cause = outcome if isinstance(outcome, RuleError) else outcome.message
            raise RuleError(f"No rules can be suggested for {name!r}: {cause}.")
        found = outcome.observed_value
    proposed = suggestions(found)

    prepared = prepare(run, (each.rule for each in proposed if not each.is_offered), tables, {})
    tried = judge(measurer, {each.rule: each.evaluate for each in prepared.values() if isinstance(each, Prepared)})
    passed = {rule.rule_id for rule, outcome in tried.items() if isinstance(outcome, Outcome) and outcome.success}
    for rule_id in sorted(prepared.keys() - passed):
        _log.warning("Left out %r, which did not pass", rule_id)
    _log.info("%s: %d rules from %s rows", name, len(passed), f"{found.rows:,}")
    return [each for each in proposed if each.is_offered or each.rule.rule_id in passed]
