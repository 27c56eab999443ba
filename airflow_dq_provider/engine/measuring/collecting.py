"""Bringing a small result to Python."""

from typing import Any
from zoneinfo import ZoneInfo

from pyspark.sql import DataFrame, Row

from airflow_dq_provider.checks.scales import moment_at


def collect(frame: DataFrame, zone: ZoneInfo) -> list[list[Any]]:
    """Timestamps come in `zone`. Spark alone would give them in the machine's, and not say so."""
    is_time = [field.dataType.typeName() == "timestamp" for field in frame.schema]
    if any(is_time):
        names = [f"c{place}" for place in range(len(is_time))]
        exported = (f"unix_micros({name})" if timed else name for name, timed in zip(names, is_time, strict=True))
        frame = frame.toDF(*names).selectExpr(*exported)
    return [[_python(cell, timed, zone) for cell, timed in zip(row, is_time, strict=True)] for row in frame.collect()]


def _python(cell: Any, is_time: bool, zone: ZoneInfo) -> Any:
    if isinstance(cell, Row):
        return cell.asDict(recursive=True)
    return moment_at(cell, zone) if is_time and cell is not None else cell
