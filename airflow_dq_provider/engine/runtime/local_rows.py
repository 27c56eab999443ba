"""Turning rows that are in this Python process into a DataFrame, so that Spark can write them."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.engine.runtime.sail import is_sail


def frame_of_rows(spark: SparkSession, types: Mapping[str, str], rows: Sequence[Sequence[Any]]) -> DataFrame:
    """A DataFrame of `rows`, in one partition. `types` has the name and SQL type of each column.

    The rows are sent to Spark as one literal of JSON lines. `createDataFrame` is avoided because it would need this
    process's version of Python on the executors, and over Spark Connect it asks for settings that Spark 4.0 does not
    have.
    """
    schema = ", ".join(f"{quoted(name)} {sql_type}" for name, sql_type in types.items())
    # On Sail, `createDataFrame` is used after all. It needs no Python on the server there, and Sail cannot parse ISO
    # times in JSON.
    if is_sail(spark):
        return spark.createDataFrame([*map(tuple, rows)], schema).coalesce(1)
    text = "\n".join(json.dumps(dict(zip(types, row, strict=True)), default=datetime.isoformat) for row in rows)
    lines = spark.range(0, 1 if rows else 0, 1, 1).select(F.explode(F.split(F.lit(text), "\n")).alias("line"))
    return lines.select(F.inline(F.array(F.from_json("line", schema, {"mode": "FAILFAST"}))))
