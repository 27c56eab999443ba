"""Two helper columns that need special handling on Sail, the Spark-compatible engine that runs without Java.

They are the outcome of a test that is written in Python, and each row's position in the stored order.
"""

import re
from itertools import islice

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql.computed import Position, PythonTest
from airflow_dq_provider.checks.sql.dialect import not_on_sail, on_sail
from airflow_dq_provider.engine.reading.dataset import Dataset

_MOST_FAILING_VALUES = 1_000_000
# Matches the steps in Sail's physical plan that keep rows in order, such as a filter. A scan counts only if it reads a
# single file in one piece.
_KEEPS_ORDER = re.compile(
    r"\s*(?:(?:Projection|Filter|MonotonicId|Range|Cooperative|\w*Limit|Empty|PlaceholderRow)Exec\b"
    r"|DataSourceExec: (?:partitions=|file_groups=\{1 group: \[\[[^,\]]*\]\]\}))"
)


def with_python_test(dataset: Dataset, frame: DataFrame, test: PythonTest) -> DataFrame:
    """The frame with a column for the outcome of a test that is written in Python.

    Sail may have no PySpark with which to run a UDF. So this process fetches and tests each distinct value, and the
    failing values are joined back to the frame.
    """
    value, key = test.args[0].text, f"{test.text}_key"
    digest = f"md5(to_json(array({value})))"
    if test not in dataset.facts:
        values = frame.selectExpr(f"{value} AS value").distinct().selectExpr("value", "md5(to_json(array(value)))")
        found = (found for cell, found in values.toLocalIterator() if not test.function(cell))
        dataset.facts[test] = list(islice(found, _MOST_FAILING_VALUES + 1))
    if not (failing := dataset.facts[test]):
        return frame.withColumn(test.text, F.lit(True))
    if len(failing) > _MOST_FAILING_VALUES:
        raise not_on_sail(f"more than {_MOST_FAILING_VALUES:,} different values that do not parse")
    import pyarrow

    keys = dataset.tables.spark.createDataFrame(pyarrow.table({key: failing}))
    return frame.join(keys, F.expr(f"{digest} = {key}"), "left").withColumn(test.text, F.isnull(key)).drop(key)


def has_stored_order(dataset: Dataset) -> bool:
    """Whether the dataset's rows can be numbered in the order in which they are stored.

    On Spark that is always possible. Sail reads files and row groups in any order. So on Sail it is possible only if
    the rows already have numbers, or if they are read in a single piece.
    """
    if not on_sail() or Position().text in dataset.frame.columns:
        return True
    if has_stored_order not in dataset.facts:
        plan = dataset.frame.select("*", F.monotonically_increasing_id())._explain_string()  # type: ignore[operator]
        steps = plan.partition("MonotonicIdExec")[2].splitlines()[1:]
        dataset.facts[has_stored_order] = all(_KEEPS_ORDER.match(step) for step in steps if step.strip())
    return bool(dataset.facts[has_stored_order])


def require_stored_order(dataset: Dataset) -> None:
    if not has_stored_order(dataset):
        raise not_on_sail(
            "the stored order of a table with several files or row groups", "give an order check an order_by"
        )
