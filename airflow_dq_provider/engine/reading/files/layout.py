"""Finding out how a table is stored: its size, whether it is columnar, and its local Parquet files.

The package `shortcuts` uses this to decide which of its optimisations are worth trying.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.files.listing import on_this_machine, partition_columns
from airflow_dq_provider.engine.runtime.sail import is_private_sail, is_sail
from airflow_dq_provider.engine.runtime.session import is_connect, is_local
from airflow_dq_provider.engine.runtime.spark_errors import blame

SMALL_BYTES = 4 * 2**20
LEAST_BYTES_TO_SAMPLE = 32 * 2**20
_MOST_FILES = 512
_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]
# Matches the optimised plan of a query that only reads one table, perhaps with filters and computed columns. It
# captures the table's relation and its estimated size.
_PLAIN_READ = re.compile(
    r"== Optimized Logical Plan ==\n(?:[ +-]*(?:Project|Filter) .*\n)*"
    r"[ +-]*(?P<relation>(?:HiveTable)?Relation.*), Statistics\(sizeInBytes=(?P<size>[\d.]+) (?P<unit>\w+)"
)
# Tells from a relation's line in a query plan whether the table is in a columnar format. Delta tables appear there as
# Parquet, and Iceberg tables only as RelationV2, which is Spark's name for any DataSource V2 table.
_COLUMNAR = re.compile(r"\] (parquet|orc)$|^RelationV2|serde\.Parquet|OrcSerde")


@dataclass(frozen=True)
class Layout:
    # The total bytes of the table's files. None if unknown, or if the table is the result of a query such as a join.
    size: float | None = None
    is_columnar: bool = False  # Whether the rows come straight from files that can be read column by column.
    # The table's Parquet files, whose footers can answer some counts. Empty unless the files are on this machine, and
    # the table is all of their rows with no filter.
    parquet_files: tuple[Path, ...] = ()

    @property
    def is_small(self) -> bool:
        return self.size is not None and self.size < SMALL_BYTES

    @property
    def is_worth_sampling(self) -> bool:
        """Whether the table is worth an extra job that looks at its first rows to plan the full scan.

        True if the table is columnar, and is either large or of unknown size.
        """
        return self.is_columnar and (self.size is None or self.size >= LEAST_BYTES_TO_SAMPLE)


def layout_of(dataset: Dataset) -> Layout:
    if Layout not in dataset.facts:
        dataset.facts[Layout] = _find_layout(dataset)
    layout: Layout = dataset.facts[Layout]
    return layout


def _find_layout(dataset: Dataset) -> Layout:
    reading, spark = dataset.reading, dataset.frame.sparkSession
    is_catalog_table = reading.is_stored and not reading.file_format
    # The table's files are listed only if that is sure to be quick. It can take minutes for a catalog table, or for a
    # user's own DataFrame on a cluster.
    is_here = is_local(spark) or is_private_sail(spark)
    may_list = not is_catalog_table if is_here else reading.file_format and not is_connect(spark)
    files = local_files(spark, reading.input_files()) if may_list else ()
    is_parquet = reading.file_format == "parquet" or (not reading.is_stored and _is_plain_parquet(dataset, files))
    if not files or not (is_parquet or reading.is_stored):
        if is_sail(spark):
            return Layout(is_columnar=is_parquet)
        planned = as_planned(dataset.frame)
        # The size in Spark's plan may come from a catalog's outdated statistics. So a table is treated as small only if
        # this package listed its files itself.
        return replace(planned, size=SMALL_BYTES) if planned.is_small and not reading.file_format else planned
    # Empty files, such as a `READY` marker, are left out of `parquet_files`, because they have no footer to read.
    with_bytes = tuple(file for file in files if file.stat().st_size) if is_parquet else ()
    return Layout(
        sum(file.stat().st_size for file in files),
        is_columnar=is_parquet or reading.file_format == "orc",
        parquet_files=with_bytes if not reading.is_filtered and _are_all_read(with_bytes) else (),
    )


def as_planned(frame: Any) -> Layout:
    """The table's size and whether it is columnar, from Spark's query plan. Works for any file system or frame.

    The plan's size is an estimate, so it may be used to choose a quicker method, but never as a check's result.
    """
    try:
        if is_connect(frame.sparkSession):
            explained = frame._explain_string(mode="cost")
        else:
            explained = frame._sc._jvm.PythonSQLUtils.explainString(frame._jdf.queryExecution(), "cost")
    except Exception as error:
        blame(error)
        # The size and format stay unknown if Spark cannot plan the query. That costs only speed, and the scan that
        # follows will report Spark's error.
        return Layout()
    if not (plan := _PLAIN_READ.match(explained)):
        return Layout()
    size = float(plan["size"]) * 1024 ** _UNITS.index(plan["unit"])
    return Layout(size, is_columnar=bool(_COLUMNAR.search(plan["relation"])))


def are_small(files: tuple[Path, ...]) -> bool:
    return bool(files) and sum(file.stat().st_size for file in files) < SMALL_BYTES


def local_files(spark: SparkSession, urls: Sequence[str]) -> tuple[Path, ...]:
    """The URLs as local paths. Empty unless the files are few, and all on this machine."""
    return on_this_machine(spark, urls) if len(urls) <= _MOST_FILES else ()


def _are_all_read(files: tuple[Path, ...]) -> bool:
    """Whether Spark reads rows from every one of these files.

    Spark lists, but does not read, a summary such as `_metadata` and a file that lies beside partition folders. The
    latter has fewer `name=value` folders in its path than the other files.
    """
    partitions = {partition_columns(file.parent.as_posix()) for file in files}
    return len(partitions) == 1 and not any(file.name.startswith("_") for file in files)


def _is_plain_parquet(dataset: Dataset, files: tuple[Path, ...]) -> bool:
    """Whether a frame that the caller passed in is an unchanged read of Parquet files, by Spark's `sameSemantics`."""
    if not files or not all(file.suffix == ".parquet" for file in files):
        return False
    root = Path(os.path.commonpath(files))
    folder = next(path for path in (root, *root.parents) if path.is_dir() and "=" not in path.name)
    reader, frame = dataset.tables.spark.read.schema(dataset.frame.schema), dataset.frame
    try:
        if root.is_file() and frame.sameSemantics(reader.parquet(str(root))):
            return True
        # To compare the frame with a read of the files' whole folder, Spark must list that folder, which can be slow.
        # If the frame has just one file, the comparison is therefore made only in a folder that looks like a table,
        # because it has `_SUCCESS` or partition folders.
        is_the_table = len(files) > 1 or (folder / "_SUCCESS").exists() or folder != root.parent
        return is_the_table and frame.sameSemantics(reader.parquet(str(folder)))
    except PySparkException:
        return False
