# mypy: disable-error-code="import-not-found"
"""Run the benchmark's rules with the library cuallee, all in one scan. This adapter takes only rules on rows."""

from cuallee import Check
from pyspark.sql import SparkSession

from benchmarks.tools.sql import unexpected
from benchmarks.tools.timing import Frames
from benchmarks.work import Answers, Work


def check(spark: SparkSession, work: Work, frames: Frames) -> Answers:
    """Return each rule's count of bad rows, as cuallee finds it.

    All but the not-null rules are given as SQL, because cuallee's own ranges, sets and patterns count a null as bad.
    """
    (table,) = work.tables
    suite = Check()
    for rule in work.rules:
        column = rule["column_name"] or rule["kwargs"]["column_A"]
        if rule["expectation_type"] == "expect_column_values_to_not_be_null":
            suite.is_complete(column)
        else:
            suite.satisfies(column, f"({unexpected(rule)}) IS NOT TRUE")
    summary = suite.validate(frames[table]).collect()
    return {rule["rule_id"]: row.violations for rule, row in zip(work.rules, summary, strict=True)}
