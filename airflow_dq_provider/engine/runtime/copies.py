"""Reading a DataFrame's rows once, into a copy that later Spark actions use."""

from typing import Any
from uuid import uuid4

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from airflow_dq_provider.engine.runtime.session import is_connect
from airflow_dq_provider.engine.runtime.setup_faults import NO_CHECKPOINTS

# The most rows that are copied by fetching them into this process and uploading them again. That is the fallback for a
# Sail server that has no folder for checkpoints.
MOST_ROWS_BY_CLIENT = 1_000_000
_MESSAGE_BYTES = 32 * 2**20  # Rows are sent in pieces of this size, as Spark Connect refuses over 128 MiB.


def copy_of(frame: DataFrame) -> DataFrame:
    """A copy of the frame's rows, as a local checkpoint.

    `cache()` would not do: if an executor is lost, it silently reads the source again, which may have changed. If a
    Sail server has no folder for checkpoints, the rows are fetched and sent back to it.
    """
    if not is_connect(frame.sparkSession):
        return frame.localCheckpoint()
    # The Connect client ties a checkpoint to this thread's active session, which may be another session, or none. So
    # the DataFrame's own session is made the active one for this call.
    session: Any = frame.sparkSession
    active = session._active_session
    before, active.session = getattr(active, "session", None), session
    try:
        return frame.localCheckpoint()
    except AnalysisException as error:
        if NO_CHECKPOINTS not in str(error):
            raise
        if len(table := frame.limit(MOST_ROWS_BY_CLIENT + 1).toArrow()) > MOST_ROWS_BY_CLIENT:
            raise
        return kept_by_sail(session, table, frame.schema.toNullable())
    finally:
        active.session = before


def kept_by_sail(spark: SparkSession, table: Any, schema: StructType) -> DataFrame:
    """Upload an Arrow table to Sail, and return a DataFrame of its rows.

    The rows are sent once, in several pieces if they are many, and Sail keeps each piece in a temporary view.
    """
    name, step = f"dq_{uuid4().hex}", max(1, len(table) * _MESSAGE_BYTES // max(1, table.nbytes))
    starts = range(0, max(1, len(table)), step)
    for start in starts:
        spark.createDataFrame(table.slice(start, step), schema).createTempView(f"{name}_{start}")
    return spark.sql(" UNION ALL ".join(f"SELECT * FROM {name}_{start}" for start in starts))
