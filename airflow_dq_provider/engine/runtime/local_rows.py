"""Turning rows that are in this Python process into a DataFrame."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.engine.runtime.sail import is_sail


def rows_in_json(spark: SparkSession, json_list: str, element_type: str, **options: str) -> DataFrame:
    """A DataFrame of one partition, with a row for each element of a JSON list, in the column `col`.

    The list is sent as one literal. `createDataFrame` is avoided because it would need this process's version of Python
    on the executors, and over Spark Connect it asks for settings that Spark 4.0 does not have.
    """
    # The test `id = 0` is always true. It hides the constant JSON text from Spark's optimiser, which would otherwise
    # parse it while planning and put a literal for each element in the plan.
    text = F.when(F.col("id") == 0, F.lit(json_list))
    return spark.range(0, 1, 1, 1).select(F.explode(F.from_json(text, f"array<{element_type}>", options or None)))


def frame_of_rows(spark: SparkSession, types: Mapping[str, str], rows: Sequence[Sequence[Any]]) -> DataFrame:
    """A DataFrame of `rows`, in one partition. `types` has the name and SQL type of each column."""
    schema = ", ".join(f"{quoted(name)} {sql_type}" for name, sql_type in types.items())
    # Sail cannot parse ISO times in JSON, so there the rows go through `createDataFrame`.
    if is_sail(spark):
        return spark.createDataFrame([*map(tuple, rows)], schema).coalesce(1)
    text = json.dumps([dict(zip(types, row, strict=True)) for row in rows], default=datetime.isoformat)
    return rows_in_json(spark, text, f"struct<{schema}>", mode="FAILFAST").select("col.*")
