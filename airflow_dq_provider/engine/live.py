"""Trying rules against the real tables' schemas, without measuring anything."""

from collections.abc import Mapping
from typing import Any

from pyspark.sql import SparkSession

from airflow_dq_provider.checks.base import Outcome
from airflow_dq_provider.engine.judging import advance, started
from airflow_dq_provider.engine.measuring.vetting import refusals
from airflow_dq_provider.engine.preparing import Prepared, prepare
from airflow_dq_provider.engine.reading import partitions
from airflow_dq_provider.engine.runtime.faults import blaming
from airflow_dq_provider.engine.runtime.session import run_settings
from airflow_dq_provider.engine.tables import Tables
from airflow_dq_provider.model.errors import RuleError
from airflow_dq_provider.model.partition import Partition
from airflow_dq_provider.model.rulebook import RuleBook
from airflow_dq_provider.model.run import Run
from airflow_dq_provider.model.settings import Settings


def live_problems(
    spark: SparkSession, book: RuleBook, settings: Settings, variables: Mapping[str, Any]
) -> dict[str, str]:
    """By rule id. Only a CSV or JSON source with no declared schema is read, to guess its types."""
    run, problems = Run(), {}
    with blaming(), run_settings(spark, settings):
        tables = Tables(spark, settings, run.reference_date, {})
        for rule_id, each in prepare(run, (rule for rule in book if rule.enabled), tables, variables).items():
            try:
                if isinstance(each, RuleError):
                    raise each
                partition = Partition.of(book.options_of(each.rule.table_name), run.reference_date, settings.time_zone)
                _try(each, tables, partition)
            except RuleError as error:
                problems[rule_id] = str(error)
    return problems


def _try(each: Prepared, tables: Tables, partition: Partition | None) -> None:
    dataset = tables.open(each.rule.table_name)
    if partition:
        partitions.rows_in(partition, dataset.table)
    asked = advance(started(each.evaluate, dataset.table), None)
    if isinstance(asked, RuleError):
        raise asked
    if not isinstance(asked, Outcome) and (errors := refusals(dataset, asked)):
        raise next(iter(errors.values()))
