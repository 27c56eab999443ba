"""Summing up the rows of partitions in one scan, to tell whether they change where no file can show that."""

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
from airflow_dq_provider.engine.reading.several_partitions import PartitionGroups
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.rules.partitions import Partition

_HASHABLE = BinaryType, DateType, NumericType, StringType, TimestampType


class RowDigest(NamedTuple):
    digest: str  # The same for the same columns and rows, in any order.
    has_rows: bool


def row_digests(tables: Tables, name: str, partitions: Sequence[Partition]) -> dict[Partition, RowDigest]:
    """The digest of each partition. A single partition must be the one that `tables` opens for the table."""
    is_alone = len(partitions) == 1
    dataset = tables.open(name) if is_alone else tables.open_partitions(name, partitions)
    frame, groups = dataset.frame, PartitionGroups(dataset.table, partitions)
    hashed = frame.select(
        (F.lit("") if is_alone else F.expr(groups.grouping.id.text)).alias("part"),
        F.xxhash64(*chain(*map(_hashable, frame.schema))).cast("DECIMAL(20, 0)").alias("hash"),
    )
    found: dict[Partition | None, list[str]] = {}
    for group, count, total in hashed.groupBy("part").agg(F.count("hash"), F.sum("hash")).collect():
        found.setdefault(partitions[0] if is_alone else groups.partition_of(group), []).append(f"{count} {total}")
    # A record that does not parse may be in no group, and then it fails the check of every partition.
    malformed, columns = sorted(found.get(None, ())), frame.schema.simpleString()
    return {
        each: RowDigest(exact_json.digest([columns, found.get(each), malformed], 32), each in found)
        for each in partitions
    }


def _hashable(field: StructField) -> tuple[Column, Column]:
    """What to hash of a column: its value, and whether that is null.

    The hash function skips nulls, so the values alone would not tell the row (1, null) from (null, 1).
    """
    column = F.col(quoted(field.name))
    if isinstance(field.dataType, ArrayType | MapType | StructType):
        return F.to_json(column), column.isNull()
    return column if isinstance(field.dataType, _HASHABLE) else column.cast("STRING"), column.isNull()
