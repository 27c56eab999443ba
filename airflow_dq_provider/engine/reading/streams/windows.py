"""Reading the rows of one time window of a stream as a table."""

from dataclasses import replace
from pathlib import Path

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DateType, StringType, StructType, TimestampNTZType, TimestampType

from airflow_dq_provider.checks.sql.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.sql.tree import FALSE, quoted
from airflow_dq_provider.common.errors import RuleError, suggest
from airflow_dq_provider.engine.reading.dataset import MARKED_AS_MALFORMED, RAW_RECORD, Reading
from airflow_dq_provider.engine.runtime.io_arguments import literal_path
from airflow_dq_provider.engine.runtime.spark_errors import first_line
from airflow_dq_provider.settings.sources import Columns, SourceInWindow


def schema_of(columns: Columns) -> StructType:
    fields = [{"name": name, "type": kind, "nullable": True, "metadata": {}} for name, kind in columns.items()]
    return StructType.fromJson({"fields": fields})


def read_spool(spark: SparkSession, folder: Path, columns: Columns) -> DataFrame:
    return spark.read.schema(schema_of(columns)).parquet(literal_path(f"file:{folder}"))


def read_window(spark: SparkSession, folder: Path, columns: Columns) -> Reading:
    if not columns:
        return Reading(spark.range(0).select(), missing_column_hint="; the stream has had no file yet")
    malformed = MARKED_AS_MALFORMED if RAW_RECORD in columns else FALSE
    return Reading(read_spool(spark, folder, columns), "parquet", is_stored=True, malformed=malformed)


def selected_by_event_time(whole: Reading, source: SourceInWindow) -> Reading:
    """Select a time window's rows from the whole source by their event time.

    A window is normally read from a Parquet copy of its rows. This is for later commands such as `dqctl rows`, when
    that copy has been deleted.
    """
    if not source.event_time:
        raise RuleError("its windows go by processing time, so their rows cannot be found again; enable samples")
    time = event_microseconds(whole.frame, source.event_time)
    inside = F.expr(f"{time} >= {source.start * 10**6} AND {time} < {source.end * 10**6}")
    return replace(whole, frame=whole.frame.where(inside), is_filtered=True)


def event_microseconds(frame: DataFrame, event_time: str) -> str:
    """SQL for a row's event time in microseconds since 1970. It gives null for text that is not a time."""
    names = [name for name in frame.columns if not name.startswith(HIDDEN_PREFIX)]
    text = quoted(event_time) if event_time.lower() in map(str.lower, names) else f"({event_time})"
    try:
        kind = frame.selectExpr(text).schema[0].dataType
    except AnalysisException as error:
        cause = f"there is no column {event_time!r}{suggest(event_time, names)}"
        raise RuleError(f"event_time: {cause if event_time.isidentifier() else first_line(error)}") from None
    if not isinstance(kind, TimestampType | TimestampNTZType | DateType | StringType):
        raise RuleError(
            f"event_time: {event_time} is {kind.simpleString()}, not a time; "
            f"convert it, as with timestamp_seconds({event_time}) or timestamp_millis({event_time})"
        )
    return f"unix_micros(try_cast({text} AS TIMESTAMP))"
