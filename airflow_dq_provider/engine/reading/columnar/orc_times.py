"""Reading ORC's TIMESTAMP as a time with no zone. By default Spark takes it to be in the reading machine's zone."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import TimestampNTZType, TimestampType

from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.engine.reading.dataset import Reading
from airflow_dq_provider.settings.sources import Source

# Matches the names of ORC files that Spark wrote, such as part-00000-<uuid>.orc. The timestamps in such a file are
# instants, which Spark reads back correctly, so they are not turned into times with no zone.
_NAMED_BY_SPARK = re.compile(r".*/part-\d+-[\da-f]{8}-[\da-f-]{27}[^/]*")


def with_wall_clocks(source: Source, urls: Sequence[str], read: Callable[[Collection[str]], Reading]) -> Reading:
    """Read an ORC source so that each time with no zone keeps the clock time that was written.

    `read(names)` opens the source with the columns `names` as text, which keeps Spark from shifting their times. If any
    file's name shows that Spark wrote it, the source is read in Spark's usual way instead.
    """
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
    """Whether an ORC column is TIMESTAMP WITH LOCAL TIME ZONE, and not a plain TIMESTAMP.

    Spark gives both the same type. But when they are read as text, as in `texts`, only the former has a zone after its
    date and time.
    """
    first = texts.select(F.size(F.split(quoted(name), " ")) > 2).where(F.col(quoted(name)).isNotNull()).head()
    return bool(first and first[0])
