"""Folders whose metadata decides their rows. Read as plain files, they also give deleted and uncommitted rows."""

import glob
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import SparkSession

from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.listing import listing, on_this_machine, path_of
from airflow_dq_provider.engine.runtime.io_arguments import literal_path
from airflow_dq_provider.engine.runtime.spark_errors import blame
from airflow_dq_provider.settings.sources import Source


class InsideASinkError(RuleError):
    """The path is a part of what a streaming query wrote."""


@dataclass(frozen=True)
class _TableFormat:
    name: str
    marks: tuple[str, ...]  # Globs, of which one matches in the table's top folder.
    stores: tuple[str, ...] = ("parquet", "orc", "avro")


_SINK = _TableFormat("sink", ("_spark_metadata",), ("parquet", "orc", "avro", "csv", "json", "text", "xml"))
_FORMATS = (
    _TableFormat("delta", ("_delta_log",), ("parquet",)),
    _TableFormat("iceberg", ("metadata/v[0-9]*.metadata.json*", "metadata/[0-9][0-9][0-9][0-9][0-9]*.metadata.json*")),
    _TableFormat("hudi", (".hoodie",)),
    _TableFormat("paimon", ("snapshot/snapshot-[0-9]*",)),
    _SINK,
)

_MOST_PARTITIONS = 100  # If each partition folder is a table of its own, the first few show it.

Place = tuple[str, _TableFormat]  # A folder's URL, and a format that it may have.


def refuse_local(spark: SparkSession, source: Source, path: Path) -> None:
    """For a file, a folder of files or a folder of partitions on this machine, which Spark need not list."""
    real = path.resolve()
    partitions = [entry.path for entry in os.scandir(real) if entry.is_dir()] if real.is_dir() else []
    folders = [*reversed(real.parents), real, *map(Path, sorted(partitions)[:_MOST_PARTITIONS])]
    _refuse_marked(spark, source, [folder.as_uri() for folder in folders], _is_marked_here)


def refuse(spark: SparkSession, source: Source, urls: Sequence[str]) -> None:
    """For any path. `urls` are the files that it names."""
    if not urls:
        return
    folders = {folder for parent in {url.rpartition("/")[0] for url in urls} for folder in _down_to(parent)}
    # There can be thousands of partition folders, each a request to an object store, so one file's stand for all.
    asked = {folder for folder in folders if "=" not in folder.rpartition("/")[2]}
    asked.update(_down_to(min(urls).rpartition("/")[0]))
    is_marked = _is_marked_here if on_this_machine(spark, urls[:1]) else partial(_is_marked_for_spark, spark)
    _refuse_marked(spark, source, sorted(asked), is_marked)


def _refuse_marked(
    spark: SparkSession, source: Source, folders: Iterable[str], is_marked: Callable[[Sequence[Place]], bool | None]
) -> None:
    places = [(folder, each) for folder in folders for each in _FORMATS if source.format in each.stores]
    for folder, found in _marked(places, is_marked):
        if found is not _SINK:
            raise RuleError(
                f"{unquote(folder)} is a table of the format {found.name}, whose metadata decides which rows count; "
                f"name that folder as a source with `format: {found.name}` and give Spark its jar, or use its name"
                " in the catalog"
            )
        if not _follows_the_log(spark, source, folder):
            raise InsideASinkError(
                f"{unquote(folder)} is a streaming sink, whose _spark_metadata decides which files count; "
                "make that very folder the source's path, where it was written, and choose rows with a filter"
            )


def _marked(places: Sequence[Place], is_marked: Callable[[Sequence[Place]], bool | None]) -> list[Place]:
    """All places are asked about at once, and by halves if some are marked or cannot be looked at."""
    answer = is_marked(places) if places else False
    if answer is False or len(places) == 1:
        return list(places) if answer else []
    middle = len(places) // 2
    return _marked(places[:middle], is_marked) + _marked(places[middle:], is_marked)


def _follows_the_log(spark: SparkSession, source: Source, folder: str) -> bool:
    """Spark does so only for the sink's own folder, with no glob. The log of a copy names the original's files."""
    path = str(source.path).rstrip("/")
    if literal_path(path) != path or path.rpartition("/")[2] != unquote(folder.rpartition("/")[2]):
        return False
    return all(unquote(url).startswith(f"{unquote(folder)}/") for url in listing(spark, source).inputFiles())


def _down_to(folder: str) -> list[str]:
    """The URL of each folder from the top of its file system."""
    steps = folder.split("/")
    return ["/".join(steps[:end]) for end in range(3, len(steps) + 1)]


def _is_marked_here(places: Sequence[Place]) -> bool:
    roots = ((glob.escape(unquote(folder.removeprefix("file://"))), each) for folder, each in places)
    return any(glob.glob(f"{root}/{mark}") for root, each in roots for mark in each.marks)  # noqa: PTH207


def _is_marked_for_spark(spark: SparkSession, places: Sequence[Place]) -> bool | None:
    """None if Spark may not look, as above a job's own prefix in a bucket. A read fails if its glob matches nothing."""
    root = _down_to(places[0][0])[0]
    patterns = [
        # Hadoop looks a pattern up directly only if it has a slash. Otherwise it lists the folder.
        f".{path_of(folder.removeprefix(root))}/{mark}".replace(",", r"\,")
        for folder, each in places
        for mark in each.marks
    ]
    try:
        listing(spark, Source(path=f"{root}/{{{','.join(patterns)}}}", format="text")).inputFiles()
    except Exception as error:
        return False if "PATH_NOT_FOUND" in str(blame(error)) else None
    return True
