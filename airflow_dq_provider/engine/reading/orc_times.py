"""ORC's TIMESTAMP is a time with no zone, which Spark would take for one in the zone of the machine that reads it."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import TimestampNTZType, TimestampType

from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.engine.reading.dataset import Reading
from airflow_dq_provider.settings.sources import Source

# Spark writes an instant as the time on its own machine, so for its files its way of reading them is the right one.
_NAMED_BY_SPARK = re.compile(r".*/part-\d+-[\da-f]{8}-[\da-f-]{27}[^/]*")


def with_wall_clocks(source: Source, urls: Sequence[str], read: Callable[[Collection[str]], Reading]) -> Reading:
    """`read` gives the source with some columns as text, which ORC spells as they were written."""
    reading = read(())
    times = [field.name for field in reading.frame.schema if field.dataType == TimestampType()]
    if not times or any(map(_NAMED_BY_SPARK.fullmatch, urls)):
        return reading
    texts = read(times).frame
    clocks = [name for name in times if not _has_zones(texts, name)]
    reading = read(clocks)
    wanted = TimestampType() if source.declared_schema else TimestampNTZType()
    return replace(
        reading, frame=reading.frame.withColumns({name: F.col(quoted(name)).cast(wanted) for name in clocks})
    )


def _has_zones(texts: DataFrame, name: str) -> bool:
    """Spark gives ORC's TIMESTAMP WITH LOCAL TIME ZONE the same type. As text, a zone follows its date and time."""
    first = texts.select(F.size(F.split(quoted(name), " ")) > 2).where(F.col(quoted(name)).isNotNull()).head()
    return bool(first and first[0])
