"""This package's `validate`."""

from pyspark.sql import SparkSession

from airflow_dq_provider import validate
from benchmarks.tools.timing import Frames
from benchmarks.work import Answers, Work, answer_of


def together(spark: SparkSession, work: Work, frames: Frames) -> Answers:
    declared = {
        name: {"path": table.path, "schema": table.csv_schema}
        for name, table in work.tables.items()
        if table.csv_schema
    }
    tables = {
        name: table.path if work.by_path else frames[name]
        for name, table in work.tables.items()
        if name not in declared
    }
    report = validate(work.rules, tables, spark=spark, settings={"sources": declared})
    return {result.rule_id: answer_of(dict(result)) for result in report.results}


def in_turn(spark: SparkSession, work: Work, frames: Frames) -> Answers:
    answers: Answers = {}
    for name, table in work.tables.items():
        rules = [rule for rule in work.rules if rule["table_name"] == name]
        answers |= together(spark, Work({name: table}, rules, work.by_path), frames)
    return answers
