# mypy: disable-error-code="import-not-found"
"""Run the benchmark's rules with Great Expectations, as one expectation suite."""

from typing import Any

import great_expectations as gx
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from pyspark.sql import SparkSession

from benchmarks.tools.timing import Frames
from benchmarks.work import Answers, Rule, Work, answer_of


def by_default(spark: SparkSession, work: Work, frames: Frames) -> Answers:
    """Run Great Expectations with its defaults, under which it caches the table and fetches samples of bad values."""
    return _suite(work, frames, {}, {})


def tuned(spark: SparkSession, work: Work, frames: Frames) -> Answers:
    counts_only = {"result_format": "BASIC", "partial_unexpected_count": 0}
    return _suite(work, frames, {"persist": False}, {"result_format": counts_only})


def _suite(work: Work, frames: Frames, source_options: dict[str, Any], options: dict[str, Any]) -> Answers:
    (table,) = work.tables
    context = gx.get_context(mode="ephemeral")
    asset = context.data_sources.add_spark("spark", **source_options).add_dataframe_asset(table)
    batch = asset.add_batch_definition_whole_dataframe("whole").get_batch({"dataframe": frames[table]})
    expectations = gx.ExpectationSuite(table, expectations=[_expectation(rule) for rule in work.rules])
    report = batch.validate(expectations, **options)
    return {
        found.expectation_config.meta["rule_id"]: answer_of(
            {"expectation_type": found.expectation_config.type, **found.result}
        )
        for found in report.results
    }


def _expectation(rule: Rule) -> ExpectationConfiguration:
    column = {"column": rule["column_name"]} if rule["column_name"] else {}
    return ExpectationConfiguration(
        rule["expectation_type"], column | rule["kwargs"], meta={"rule_id": rule["rule_id"]}
    )
