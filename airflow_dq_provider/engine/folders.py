"""Where Spark would read other files of this machine than a source's path seems to name."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pyspark.sql import SparkSession

from airflow_dq_provider.engine.session import has_local_paths
from airflow_dq_provider.engine.text_files import lines_of, lower_keys
from airflow_dq_provider.engine.windows import literal_path
from airflow_dq_provider.model.errors import RuleError
from airflow_dq_provider.model.sources import Source

FILE_FORMATS = ("csv", "json", "parquet", "orc")
_MOST_ENTRIES = 10_000


def as_meant(spark: SparkSession, source: Source) -> Source:
    """A path that exists is no glob. A folder is refused if Spark would leave out some of its files."""
    if source.format not in FILE_FORMATS or not source.path or not has_local_paths(spark):
        return source
    path = Path(os.path.normpath(Path.cwd() / source.path.removeprefix("file://").removeprefix("file:")))
    if not os.access(path, os.R_OK):
        return source
    source = source.model_copy(update={"path": literal_path(source.path)})
    if path.is_dir() and (file := _left_out(spark, source, path)):
        raise RuleError(
            f"Spark would leave out {file}; move that file, or set the option recursiveFileLookup: "
            "true reads every subfolder, and false accepts this"
        )
    return source


def _left_out(spark: SparkSession, source: Source, folder: Path) -> Path | None:
    options = lower_keys(source.options)
    if options.keys() & {"recursivefilelookup", "modifiedbefore", "modifiedafter"}:
        return None
    entries = _entries(folder)
    if not any(entry.is_dir() for entry in entries):
        return None
    # Partition folders are read; the doubt is of what lies beside them.
    beside = _files_in([entry for entry in entries if "=" not in entry.name or not entry.is_dir()])
    doubtful = [
        file for file in islice(beside, _MOST_ENTRIES) if fnmatchcase(file.name, options.get("pathglobfilter", "*"))
    ]
    if not doubtful:
        return None
    read = {Path(unquote(urlsplit(url).path)) for url in lines_of(spark, source)[0].inputFiles()}
    # Spark lists the files beside partition folders, and does not read them.
    read = {file for file in read if "=" in str(file.parent).removeprefix(str(folder))} or read
    endings = {file.suffix for file in read}
    for file in doubtful:
        is_data = not read or file.suffix in endings or f".{source.format}" in file.name.lower()
        if is_data and file not in read:
            return file
    return None


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return [entry for entry in islice(entries, _MOST_ENTRIES) if entry.name[0] not in "._"]


def _files_in(entries: list[os.DirEntry[str]]) -> Iterator[Path]:
    for entry in entries:
        if entry.is_dir():
            yield from _files_in(_entries(entry.path))
        else:
            yield Path(entry)
