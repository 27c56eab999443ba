"""Reading the statistics in Parquet footers, which give some counts without a scan.

They give the number of rows and nulls, and can prove that a column is within a range or is above another column. Least
and greatest values are trusted only for types that are stored as integers. Those of floats leave NaN out, those of text
may be cut short, and well-known writers have sorted decimals that are stored as bytes in the wrong order.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from airflow_dq_provider.checks.measures.kinds import Count, Measure
from airflow_dq_provider.checks.sql.columns import MOMENTS, Field, Kind
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.files.parquet_schema import HAS_PYARROW, spark_type
from airflow_dq_provider.engine.shortcuts.proofs import Proofs

_MOST_CHUNKS = 50_000
# Matches the Parquet writers whose statistics are ignored. Before its version 6, Arrow could write wrong least and
# greatest values and null counts for dictionary columns, such as categoricals.
_UNTRUSTED_WRITER = re.compile(r"parquet-cpp( |-arrow version [0-5]\.)")
# 1900-01-01 in days since 1970. The least and greatest values in a footer are ignored if they reach back to this day,
# because Spark may shift such old dates from an old writer's calendar when it reads them.
_FIRST_DAY = -25_567
_MICROSECONDS_A_DAY = 86_400_000_000


def read_footers(dataset: Dataset, files: Sequence[Path], measures: Iterable[Measure]) -> Proofs | None:
    """Read from Parquet footers the number of rows, and the nulls and ranges of the columns that `measures` test.

    None if there are no files, if pyarrow is missing, if a footer is unreadable, or if the files have so many row
    groups that reading their statistics would be slow.
    """
    if not files or not HAS_PYARROW:
        return None
    import pyarrow
    from pyarrow import parquet

    nodes = (node for each in measures if isinstance(each, Count) for node in each.where.walk())
    columns = {node for node in nodes if isinstance(node, Field) and len(node.path) == 1}
    # The footers' statistics are not used for columns whose values may not be those in the file. A column's Spark
    # metadata can give it a default value or map it to another stored column, and a partition column takes its value
    # from the folder's name.
    folders = {part.partition("=")[0].lower() for file in files for part in file.parts if "=" in part}
    doubtful = folders | {each.name.lower() for each in dataset.table.schema if each.metadata}
    columns = {column for column in columns if column.path[0].lower() not in doubtful}
    proofs, row_count, chunks, looked_at = Proofs(), 0, defaultdict(list), 0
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
            row_count += group.num_rows
            for column, place in places.items():
                chunks[column].append((group.num_rows, group.column(place).statistics))
    for column in columns:
        if all(stats is not None and stats.has_null_count and stats.null_count >= 0 for _, stats in chunks[column]):
            proofs.nulls[column] = sum(stats.null_count for _, stats in chunks[column])
            if extremes := _extremes(column, [stats for rows, stats in chunks[column] if stats.null_count < rows]):
                proofs.extremes[column] = extremes
    return replace(proofs, rows=row_count)


def _places(schema: Any, columns: set[Field]) -> dict[Field, int]:
    """Map each of `columns` to its index in a Parquet file's schema.

    A column is left out unless the file stores it under exactly that name and type.
    """
    leaves = [schema.column(place) for place in range(len(schema))]
    flat = {leaf.path: place for place, leaf in enumerate(leaves) if leaf.path == leaf.name}
    stored = schema.to_arrow_schema()
    if len({name.lower() for name in stored.names}) < len(stored.names):
        return {}
    types = {each.name: found.simpleString() for each in stored if (found := spark_type(each.type))}
    return {
        column: flat[column.path[0]]
        for column in columns
        if column.path[0] in flat and types.get(column.path[0]) == column.type.name
    }


def _extremes(column: Field, statistics: list[Any]) -> tuple[int, int] | None:
    """A column's least and greatest stored integer over all row groups. None unless the statistics can be trusted."""
    is_whole = column.kind in (Kind.INTEGER, Kind.DECIMAL, *MOMENTS)
    if not is_whole or not statistics or not all(stats.has_min_max for stats in statistics):
        return None
    if any(stats.physical_type not in ("INT32", "INT64") for stats in statistics):
        return None
    steps = [value for stats in statistics for value in (stats.min_raw, stats.max_raw)]
    earliest = _FIRST_DAY * (1 if column.kind is Kind.DATE else _MICROSECONDS_A_DAY)
    return None if column.kind in MOMENTS and min(steps) <= earliest else (min(steps), max(steps))
