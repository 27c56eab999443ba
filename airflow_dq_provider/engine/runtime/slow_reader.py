"""Falling back on Spark's slow Parquet reader, which decodes some valid files that its vectorized reader refuses."""

import re
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from pyspark.sql import SparkSession

from airflow_dq_provider.engine.runtime.session import configured
from airflow_dq_provider.engine.runtime.spark_errors import is_from_spark

Answer = TypeVar("Answer")

_FROM_THE_FAST_READER = re.compile(r"parquet\.Vectorized|Unsupported encoding|FAILED_READ_FILE\.NO_HINT")
SLOW_READER = {
    "spark.sql.parquet.enableVectorizedReader": "false",
    # Spark's row-by-row Parquet reader needs this setting to read nanosecond timestamps inside a list.
    "spark.sql.legacy.parquet.nanosAsLong": "true",
}
# Switching the Parquet reader changes settings of the whole session. This lock keeps one thread from restoring them
# while another thread still needs them.
_one_at_a_time = threading.Lock()


def with_either_reader(spark: SparkSession, action: Callable[..., Answer], *arguments: Any) -> Answer:
    """Call `action`, which builds and runs a query, with Spark's fast, vectorised Parquet reader.

    If that reader refuses the files, `action` is called again with the slower row-by-row reader.
    """
    try:
        return action(*arguments)
    except Exception as error:
        if not is_from_spark(error) or not _FROM_THE_FAST_READER.search(str(error)):
            raise
    with _one_at_a_time, configured(spark, SLOW_READER):
        return action(*arguments)
