"""Answering from Parquet footers what they prove: counts of rows and nulls, ranges, and one column above another.

Only the statistics of values that are stored as integers count as proof. Those of floats leave NaN out, those of text
may be cut short, and well-known writers have sorted decimals that are stored as bytes in the wrong order.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from airflow_dq_provider.checks.measures.kinds import Count, Measure
from airflow_dq_provider.checks.sql.bounds import Range
from airflow_dq_provider.checks.sql.columns import MOMENTS, Field, Kind
from airflow_dq_provider.checks.sql.comparisons import Above
from airflow_dq_provider.checks.sql.tree import FALSE, TRUE, AllOf, IsNull, Sql, all_of, is_null, present, untrue
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.parquet_schema import HAS_PYARROW, spark_type

_MOST_CHUNKS = 50_000
# Before its version 6, Arrow could write wrong extremes and null counts for dictionary columns, such as categoricals.
_UNTRUSTED_WRITER = re.compile(r"parquet-cpp( |-arrow version [0-5]\.)")
# Before 1900 Spark may move a value from an older writer's calendar.
_FIRST_DAY = -25_567
_MICROSECONDS_A_DAY = 86_400_000_000


@dataclass
class Footers:
    rows: int = 0
    nulls: dict[Sql, int] = field(default_factory=dict)
    extremes: dict[Field, tuple[int, int]] = field(default_factory=dict)

    def simplified(self, measure: Measure) -> Measure:
        if not isinstance(measure, Count):
            return measure
        return Count(measure.where.rewritten(self._proved).rewritten(_impossible))

    def counts(self) -> dict[Measure, int]:
        known: dict[Measure, int] = {Count(TRUE): self.rows, Count(FALSE): 0}
        for column, nulls in self.nulls.items():
            known |= {Count(is_null(column)): nulls, Count(present(column)): self.rows - nulls}
        return known

    def _proved(self, node: Sql) -> Sql | None:
        if isinstance(node, IsNull):
            return FALSE if self.nulls.get(node.args[0]) == 0 else None
        if not self._holds_for_every_value(node):
            return None
        return all_of(*(present(arg) for arg in node.args if isinstance(arg, Field))).rewritten(self._proved)

    def _holds_for_every_value(self, node: Sql) -> bool:
        match node:
            case Range(args=(Field() as column, *_)) if column in self.extremes:
                least, most = self.extremes[column]
                return node.low <= least and most <= node.high
            case Above(args=(Field() as a, Field() as b)) if a.type == b.type and {a, b} <= self.extremes.keys():
                return self.extremes[a][0] + node.or_equal > self.extremes[b][1]
        return False


def _impossible(node: Sql) -> Sql | None:
    """What a proved range leaves of its rule: a value that is both there and null."""
    nulls = [test for test in node.args if isinstance(test, IsNull)] if isinstance(node, AllOf) else []
    return FALSE if any(untrue(test) in node.args for test in nulls) else None


def read_footers(dataset: Dataset, files: Iterable[Path], measures: Iterable[Measure]) -> Footers | None:
    """None if any footer is unreadable, or if reading them would take long."""
    if not HAS_PYARROW:
        return None
    import pyarrow
    from pyarrow import parquet

    nodes = (node for each in measures if isinstance(each, Count) for node in each.where.walk())
    columns = {node for node in nodes if isinstance(node, Field) and len(node.path) == 1}
    # Metadata can give a column a default or another identity, and a folder's name can override a file's value.
    folders = {part.partition("=")[0].lower() for file in files for part in file.parts if "=" in part}
    doubtful = folders | {each.name.lower() for each in dataset.table.schema if each.metadata}
    columns = {column for column in columns if column.path[0].lower() not in doubtful}
    footers, chunks, looked_at = Footers(), defaultdict(list), 0
    for file in files:
        try:
            metadata = parquet.read_metadata(file)
            places = {} if _UNTRUSTED_WRITER.match(metadata.created_by or "") else _places(metadata.schema, columns)
        except (pyarrow.ArrowException, OSError):
            return None
        columns = set(places)
        if (looked_at := looked_at + metadata.num_row_groups * len(columns)) > _MOST_CHUNKS:
            return None
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            footers.rows += group.num_rows
            for column, place in places.items():
                chunks[column].append((group.num_rows, group.column(place).statistics))
    for column in columns:
        if all(found is not None and found.has_null_count and found.null_count >= 0 for _, found in chunks[column]):
            footers.nulls[column] = sum(found.null_count for _, found in chunks[column])
            if extremes := _extremes(column, [found for rows, found in chunks[column] if found.null_count < rows]):
                footers.extremes[column] = extremes
    return footers


def _places(schema: Any, columns: set[Field]) -> dict[Field, int]:
    """Where the file has each column, under exactly its name and in exactly its type."""
    leaves = [schema.column(place) for place in range(len(schema))]
    flat = {leaf.path: place for place, leaf in enumerate(leaves) if leaf.path == leaf.name}
    stored = schema.to_arrow_schema()
    if len({name.lower() for name in stored.names}) < len(stored.names):
        return {}
    types = {each.name: found.simpleString() for each in stored if (found := spark_type(each.type))}
    return {c: flat[c.path[0]] for c in columns if c.path[0] in flat and types.get(c.path[0]) == c.type.name}


def _extremes(column: Field, statistics: list[Any]) -> tuple[int, int] | None:
    is_whole = column.kind in (Kind.INTEGER, Kind.DECIMAL, *MOMENTS)
    if not is_whole or not statistics or not all(found.has_min_max for found in statistics):
        return None
    if any(found.physical_type not in ("INT32", "INT64") for found in statistics):
        return None
    steps = [value for found in statistics for value in (found.min_raw, found.max_raw)]
    earliest = _FIRST_DAY * (1 if column.kind is Kind.DATE else _MICROSECONDS_A_DAY)
    return None if column.kind in MOMENTS and min(steps) <= earliest else (min(steps), max(steps))
