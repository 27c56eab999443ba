"""Hashing the rows of partitions, to detect changed data in tables that have no files to compare, as with JDBC."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import (
    ArrayType,
    BinaryType,
    DateType,
    MapType,
    NumericType,
    StringType,
    StructField,
    StructType,
    TimestampType,
)

from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.engine.reading.partitions import rows_in
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.rules.partitions import Partition

_HASHABLE = BinaryType, DateType, NumericType, StringType, TimestampType


class RowDigest(NamedTuple):
    digest: str  # A hash of the partition's schema and rows, which does not depend on the order of the rows.
    has_rows: bool


def row_digests(tables: Tables, name: str, partitions: Sequence[Partition]) -> dict[Partition, RowDigest]:
    """Hash the rows of each partition in one scan, so that a later run can tell whether they changed.

    If only one partition is given, it must be the one that `tables.open(name)` reads.
    """
    dataset = tables.open(name) if len(partitions) == 1 else tables.open_partitions(name, partitions)
    # Each row is assigned to its partition by a CASE of comparisons. That is much faster than formatting its date as
    # text and grouping by the text.
    cases = (f"WHEN {rows_in(each, dataset.table).text} THEN {place}" for place, each in enumerate(partitions))
    hashed = dataset.frame.select(
        F.expr(f"CASE {' '.join(cases)} END").alias("place"),
        F.xxhash64(*chain(*map(_hashable, dataset.frame.schema))).cast("DECIMAL(20, 0)").alias("hash"),
    )
    sums = hashed.groupBy("place").agg(F.count("hash"), F.sum("hash")).collect()
    found = {place: f"{count} {total}" for place, count, total in sums}
    # The rows that matched no partition are under the key None. They are records that did not parse, and those fail the
    # check of every partition. So they are included in every partition's hash.
    malformed, columns = found.get(None), dataset.frame.schema.simpleString()
    return {
        each: RowDigest(exact_json.digest([columns, found.get(place), malformed], 32), place in found)
        for place, each in enumerate(partitions)
    }


def _hashable(field: StructField) -> tuple[Column, Column]:
    """What to hash of a column: its value, and whether that is null.

    The hash function skips nulls, so the values alone would not tell the row (1, null) from (null, 1).
    """
    column = F.col(quoted(field.name))
    if isinstance(field.dataType, ArrayType | MapType | StructType):
        return F.to_json(column), column.isNull()
    return column if isinstance(field.dataType, _HASHABLE) else column.cast("STRING"), column.isNull()
