"""What is known of how a table is stored, for shortcuts to decide whether they can help."""

import os
from dataclasses import dataclass
from pathlib import Path

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.listing import on_this_machine
from airflow_dq_provider.engine.runtime.session import is_local

SMALL_BYTES = 4 * 2**20
_MOST_FILES = 512


@dataclass(frozen=True)
class Layout:
    is_stored: bool  # Not the result of a query.
    is_small: bool = False  # If the size is not known, it is taken to be large.
    is_columnar: bool = False
    parquet_files: tuple[Path, ...] = ()  # Set only if they are on this machine and the table is all their rows.


def layout_of(dataset: Dataset) -> Layout:
    if Layout not in dataset.facts:
        dataset.facts[Layout] = _look(dataset)
    layout: Layout = dataset.facts[Layout]
    return layout


def _look(dataset: Dataset) -> Layout:
    reading = dataset.reading
    is_catalog_table = reading.is_stored and not reading.file_format
    # Listing a catalog table's files can take minutes.
    files = () if is_catalog_table else local_files(dataset.frame)
    is_parquet = reading.file_format == "parquet" or (not reading.is_stored and _is_plain_parquet(dataset, files))
    is_stored = reading.is_stored or is_parquet
    return Layout(
        is_stored,
        is_small=is_stored and are_small(files),
        is_columnar=is_parquet or reading.file_format == "orc",
        parquet_files=files if is_parquet and not reading.is_filtered and _are_all_read(files) else (),
    )


def are_small(files: tuple[Path, ...]) -> bool:
    return bool(files) and sum(file.stat().st_size for file in files) < SMALL_BYTES


def local_files(frame: DataFrame) -> tuple[Path, ...]:
    """Empty unless they are few, and all on this machine."""
    if not is_local(frame.sparkSession):  # Spare the listing.
        return ()
    urls = frame.inputFiles()
    return on_this_machine(frame.sparkSession, urls) if len(urls) <= _MOST_FILES else ()


def _are_all_read(files: tuple[Path, ...]) -> bool:
    """Spark lists summaries such as `_metadata`, and files beside partition folders, and reads no rows of either."""
    partitions = {tuple(part.partition("=")[0] for part in file.parent.parts if "=" in part) for file in files}
    return len(partitions) == 1 and not any(file.name.startswith("_") for file in files)


def _is_plain_parquet(dataset: Dataset, files: tuple[Path, ...]) -> bool:
    """Whether a caller's frame is a read of Parquet with nothing done to it, as Spark itself judges."""
    if not files or not all(file.suffix == ".parquet" for file in files):
        return False
    root = Path(os.path.commonpath(files))
    folder = next(path for path in (root, *root.parents) if path.is_dir() and "=" not in path.name)
    reader, frame = dataset.tables.spark.read.schema(dataset.frame.schema), dataset.frame
    try:
        if root.is_file() and frame.sameSemantics(reader.parquet(str(root))):
            return True
        # A lone file's folder may hold anything, and Spark would list all of it.
        is_the_table = len(files) > 1 or (folder / "_SUCCESS").exists() or folder != root.parent
        return is_the_table and frame.sameSemantics(reader.parquet(str(folder)))
    except PySparkException:
        return False
