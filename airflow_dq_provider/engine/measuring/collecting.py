"""Bringing a small result to Python."""

from collections.abc import Callable
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from pyspark.sql import DataFrame, Row

from airflow_dq_provider.checks.far_moments import from_spark_text
from airflow_dq_provider.checks.scales import moment_at


def collect(frame: DataFrame, zone: ZoneInfo) -> list[list[Any]]:
    """Timestamps come in `zone`. Spark alone would give them in the machine's, and fail on a year such as 10000."""
    ways: dict[str, tuple[str, Callable[[Any], Any]]] = {
        "timestamp": ("unix_micros({})", partial(moment_at, zone=zone)),
        "timestamp_ntz": ("CAST({} AS STRING)", from_spark_text),
        "date": ("CAST({} AS STRING)", from_spark_text),
    }
    types = [field.dataType.typeName() for field in frame.schema]
    exports, readers = zip(*(ways.get(name, ("{}", _plain)) for name in types), strict=True)
    if not ways.keys().isdisjoint(types):
        names = [f"c{place}" for place in range(len(types))]
        frame = frame.toDF(*names).selectExpr(*map(str.format, exports, names))
    return [
        [None if cell is None else read(cell) for cell, read in zip(row, readers, strict=True)]
        for row in frame.collect()
    ]


def _plain(cell: Any) -> Any:
    return cell.asDict(recursive=True) if isinstance(cell, Row) else cell
