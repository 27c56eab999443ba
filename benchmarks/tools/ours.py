"""Run the benchmark's rules with this package's `validate`, in the various ways that the cases time."""

from pathlib import Path

from pyspark.sql import SparkSession

from airflow_dq_provider import validate
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from benchmarks.tools.timing import Frames
from benchmarks.work import PARTITION_DAY, Answers, Work, answer_of


def together(spark: SparkSession, work: Work, frames: Frames) -> Answers:
    declared = {
        name: {"path": table.path, "schema": table.csv_schema}
        for name, table in work.tables.items()
        if table.csv_schema and not work.guesses_types
    }
    tables = {
        name: table.path if work.by_path else frames[name]
        for name, table in work.tables.items()
        if name not in declared
    }
    report = validate(work.rules, tables, spark=spark, settings={"sources": declared, **work.settings})
    return _answers(report)


def with_outputs(spark: SparkSession, work: Work, frames: Frames) -> Answers:
    """Run the rules with `action: drop`, so that the run also writes the clean and the quarantined rows."""
    sources = {name: {"path": each.path, "clean": "clean", "quarantine": "bad"} for name, each in work.tables.items()}
    rules = [rule | {"action": "drop"} for rule in work.rules]
    return _answers(validate(rules, spark=spark, settings={"sources": sources, "fail_on": "never"}))


def with_samples(spark: SparkSession, work: Work, frames: Frames) -> Answers:
    return _answers(validate(work.rules, frames, settings={"samples": {"enabled": True}}))


def by_partition(spark: SparkSession, work: Work, frames: Frames) -> Answers:
    """Run the rules on one day's partition of each table.

    The workload's paths point at the partitions, but `validate` gets the tables' root folders and must find them.
    """
    roots = {name: Path(table.path).parent for name, table in work.tables.items()}
    book = RuleBook(work.rules, tables=[TableOptions(table_name="*", partition_column="day")])
    return _answers(validate(book, roots, spark=spark, reference_date=PARTITION_DAY))


def _answers(report: Report) -> Answers:
    return {result.rule_id: answer_of(dict(result)) for result in report.results}


def in_turn(spark: SparkSession, work: Work, frames: Frames) -> Answers:
    answers: Answers = {}
    for name, table in work.tables.items():
        rules = [rule for rule in work.rules if rule["table_name"] == name]
        answers |= together(spark, Work({name: table}, rules, work.by_path), frames)
    return answers
