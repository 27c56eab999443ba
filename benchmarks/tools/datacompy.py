# mypy: disable-error-code="import-not-found"
"""Compare two Spark tables with the library datacompy, which by default caches the joined rows."""

from datacompy.spark import SparkSQLCompare
from pyspark.sql import SparkSession

from benchmarks.tools.timing import Frames
from benchmarks.work import Answers, Work


def compare(spark: SparkSession, work: Work, frames: Frames) -> Answers:
    """Return the number of rows that differ between the rule's two tables, as datacompy finds it.

    Building the comparison also counts the differences by column, so it does the same work as this package's rule.
    """
    (rule,) = work.rules
    kwargs = rule["kwargs"]
    here, there = frames[rule["table_name"]], frames[kwargs["other_table"]]
    found = SparkSQLCompare(spark, here, there, kwargs["key_columns"], abs_tol=kwargs["tolerance"])
    differing = found.intersect_rows.count() - found.count_matching_rows()
    return {rule["rule_id"]: found.df1_unq_rows.count() + found.df2_unq_rows.count() + differing}
