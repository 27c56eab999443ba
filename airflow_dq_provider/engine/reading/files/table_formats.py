"""Refusing to read the folders of Delta, Iceberg, Hudi, Paimon and streaming sinks as plain files.

Their metadata decides which rows count, so a plain read would also give deleted and uncommitted rows.
"""

import glob
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import SparkSession

from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.files.listing import listing, on_this_machine, path_of, urls_at
from airflow_dq_provider.engine.reading.files.sail_files import urls_under
from airflow_dq_provider.engine.runtime.io_arguments import literal_path, sail_url
from airflow_dq_provider.engine.runtime.sail import is_sail
from airflow_dq_provider.engine.runtime.session import has_local_paths
from airflow_dq_provider.engine.runtime.spark_errors import blame
from airflow_dq_provider.settings.sources import Source


class InsideASinkError(RuleError):
    """Raised for a path in a streaming query's output, if Spark would ignore its `_spark_metadata` log."""


@dataclass(frozen=True)
class _TableFormat:
    name: str
    # Globs for the format's metadata. A folder is a table of this format if one of them matches inside it.
    marks: tuple[str, ...]
    stores: tuple[str, ...] = ("parquet", "orc", "avro")  # The formats that the table's data files can have.


_STREAM_OUTPUT = _TableFormat("sink", ("_spark_metadata",), ("parquet", "orc", "avro", "csv", "json", "text", "xml"))
_FORMATS = (
    _TableFormat("delta", ("_delta_log",), ("parquet",)),
    _TableFormat("iceberg", ("metadata/v[0-9]*.metadata.json*", "metadata/[0-9][0-9][0-9][0-9][0-9]*.metadata.json*")),
    _TableFormat("hudi", (".hoodie",)),
    _TableFormat("paimon", ("snapshot/snapshot-[0-9]*",)),
    _STREAM_OUTPUT,
)

# Each partition folder could be a table of its own, with its own `_delta_log`. For a local path, this many folders are
# checked for that. If a table is laid out so, its first few partitions show it.
_MOST_PARTITIONS = 100

Candidate = tuple[
    str, _TableFormat
]  # A folder's URL, and a table format whose metadata is to be looked for in that folder.


def refuse_local(spark: SparkSession, source: Source, path: Path) -> None:
    """Raise RuleError if a local path lies in a table, such as Delta, whose metadata a plain read would ignore.

    Unlike `refuse`, this needs no listing from Spark. `path` must be a file, a folder of only files, or a folder of
    only partition folders.
    """
    real = path.resolve()
    partitions = [entry.path for entry in os.scandir(real) if entry.is_dir()] if real.is_dir() else []
    folders = [*reversed(real.parents), real, *map(Path, sorted(partitions)[:_MOST_PARTITIONS])]
    _refuse_marked(spark, source, [folder.as_uri() for folder in folders], _is_marked_locally)


def refuse(spark: SparkSession, source: Source, urls: Sequence[str]) -> None:
    """Raise RuleError if the files `urls` lie in a table, such as Delta, whose metadata a plain read would ignore.

    Works on any file system.
    """
    if not urls:
        return
    folders = {folder for parent in {url.rpartition("/")[0] for url in urls} for folder in _down_to(parent)}
    # Choose the folders to check for table metadata, such as `_delta_log`. Of the partition folders, only the first
    # file's are checked, because there can be thousands, and each costs a request to an object store.
    asked = {folder for folder in folders if "=" not in folder.rpartition("/")[2]}
    asked.update(_down_to(min(urls).rpartition("/")[0]))
    is_marked = (
        _is_marked_locally if on_this_machine(spark, urls[:1]) else partial(_is_marked_for_spark, spark, source.options)
    )
    _refuse_marked(spark, source, sorted(asked), is_marked)


def table_around(spark: SparkSession, url: str, options: Mapping[str, str]) -> str | None:
    """The folder of the Delta, Iceberg, Hudi or Paimon table that contains the folder `url`, if there is one."""
    parents = _down_to(sail_url(url))[:-1]
    is_here = has_local_paths(spark) and parents[0].startswith("file:")
    is_marked = _is_marked_locally if is_here else partial(_is_marked_for_spark, spark, options)
    marked = _marked(
        [(folder, each) for folder in parents for each in _FORMATS if each is not _STREAM_OUTPUT], is_marked
    )
    return unquote(marked[0][0]) if marked else None


def _refuse_marked(
    spark: SparkSession, source: Source, folders: Iterable[str], is_marked: Callable[[Sequence[Candidate]], bool | None]
) -> None:
    candidates = [(folder, each) for folder in folders for each in _FORMATS if source.format in each.stores]
    for folder, found in _marked(candidates, is_marked):
        if found is not _STREAM_OUTPUT:
            raise RuleError(
                f"{unquote(folder)} is a table of the format {found.name}, whose metadata decides which rows count; "
                f"make that folder the source's path, with `format: {found.name}`, or use its name in the catalog"
            )
        if is_sail(spark):
            raise InsideASinkError(f"{unquote(folder)} is a streaming sink, whose log Sail ignores; run it on Spark")
        if not _follows_the_log(spark, source, folder):
            raise InsideASinkError(
                f"{unquote(folder)} is a streaming sink, whose _spark_metadata decides which files count; "
                "make that very folder the source's path, where it was written, and choose rows with a filter"
            )


def _marked(
    candidates: Sequence[Candidate], is_marked: Callable[[Sequence[Candidate]], bool | None]
) -> list[Candidate]:
    """Keep the (folder, format) pairs whose folder has that format's metadata, such as `_delta_log` for Delta.

    `is_marked` tests many pairs in one request, and says only whether any of them matches. If one does, or the request
    fails, the list is halved and each half is tested again.
    """
    answer = is_marked(candidates) if candidates else False
    if answer is False or len(candidates) == 1:
        return list(candidates) if answer else []
    middle = len(candidates) // 2
    return _marked(candidates[:middle], is_marked) + _marked(candidates[middle:], is_marked)


def _follows_the_log(spark: SparkSession, source: Source, folder: str) -> bool:
    """Whether Spark will use the `_spark_metadata` log of `folder`, which a streaming query wrote, to read the source.

    Spark does that only if the source's path is exactly that folder, with no glob. For a folder that was copied from
    elsewhere the answer is False, because the log names the files at their original place.
    """
    path = str(source.path).rstrip("/")
    if literal_path(path) != path or path.rpartition("/")[2] != unquote(folder.rpartition("/")[2]):
        return False
    return all(unquote(url).startswith(f"{unquote(folder)}/") for url in listing(spark, source).inputFiles())


def _down_to(folder: str) -> list[str]:
    """The URL of each folder on the way from the root of the file system down to `folder`."""
    steps = folder.split("/")
    return ["/".join(steps[:end]) for end in range(3, len(steps) + 1)]


def _is_marked_locally(candidates: Sequence[Candidate]) -> bool:
    roots = ((glob.escape(unquote(folder.removeprefix("file://"))), each) for folder, each in candidates)
    return any(glob.glob(f"{root}/{mark}") for root, each in roots for mark in each.marks)  # noqa: PTH207


def _is_marked_for_spark(
    spark: SparkSession, options: Mapping[str, str], candidates: Sequence[Candidate]
) -> bool | None:
    """Whether any of the (folder, format) pairs has that format's metadata, such as `_delta_log`, in its folder.

    Spark lists one glob that covers all of the pairs. None if that listing fails for another reason than a lack of
    matches, as when Spark may not look at a bucket's upper folders.
    """
    if is_sail(spark):
        return _is_marked_for_sail(spark, candidates)
    root = _down_to(candidates[0][0])[0]
    patterns = [
        # Each alternative in the glob starts with "./". Hadoop looks up a name that has a slash directly, but for any
        # other it lists the whole folder.
        f".{path_of(folder.removeprefix(root))}/{mark}".replace(",", r"\,")
        for folder, each in candidates
        for mark in each.marks
    ]
    try:
        return urls_at(spark, f"{root}/{{{','.join(patterns)}}}", options) is not None
    except Exception as error:
        blame(error)
        return None


def _is_marked_for_sail(spark: SparkSession, candidates: Sequence[Candidate]) -> bool | None:
    """On Sail, whether any of the (folder, format) pairs has that format's metadata, such as `_delta_log`.

    Sail lists the subfolders that could hold the metadata, and the names are matched in Python. None if the listing
    fails.
    """
    marks = [(f"{unquote(folder)}/", mark) for folder, each in candidates for mark in each.marks]
    try:
        found = urls_under(spark, sorted({folder + mark.partition("/")[0] for folder, mark in marks}))
    except Exception as error:
        blame(error)
        return None
    paths = [*map(unquote, found)]
    return any(fnmatchcase(path, f"{glob.escape(folder)}{mark}*") for folder, mark in marks for path in paths)
