"""Finding mistakes in rules, such as a missing column, from the real tables' schemas and without checking any row."""

from collections.abc import Mapping
from typing import Any

from pyspark.sql import SparkSession

from airflow_dq_provider.checks.base import Outcome
from airflow_dq_provider.checks.measures.by_group import ungrouped
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.checking.preparation import Prepared, prepare
from airflow_dq_provider.engine.checking.rounds import advance, started
from airflow_dq_provider.engine.measuring.expression_validation import refusals
from airflow_dq_provider.engine.reading import partitions
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.engine.runtime.session import run_settings
from airflow_dq_provider.engine.runtime.spark_errors import blaming
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import Settings


def live_problems(
    spark: SparkSession, book: RuleBook, settings: Settings, variables: Mapping[str, Any]
) -> dict[str, str]:
    """Try each enabled rule against its table's schema, and return the error message of each faulty rule by its id.

    No check scans a table. Opening a source may still read it, as when the types of a CSV file are guessed.
    """
    run, problems = Run(), {}
    with blaming(), run_settings(spark, settings):
        tables = Tables(spark, settings, run.reference_date, {})
        for rule_id, prepared in prepare(run, (rule for rule in book if rule.enabled), tables, variables).items():
            try:
                if isinstance(prepared, RuleError):
                    raise prepared
                partition = Partition.of(
                    book.options_of(prepared.rule.table_name), run.reference_date, settings.time_zone
                )
                _try(prepared, tables, partition)
            except RuleError as error:
                problems[rule_id] = str(error)
    return problems


def _try(prepared: Prepared, tables: Tables, partition: Partition | None) -> None:
    dataset = tables.open(prepared.rule.table_name)
    if partition:
        partitions.rows_in(partition, dataset.table)
    asked = advance(started(prepared.evaluate, dataset.table), None)
    if isinstance(asked, RuleError):
        raise asked
    if not isinstance(asked, Outcome) and (errors := refusals(dataset, [*map(ungrouped, asked)])):
        raise next(iter(errors.values()))
