"""Where Spark would read other files than a source's path seems to name."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading import table_formats
from airflow_dq_provider.engine.reading.listing import listing
from airflow_dq_provider.engine.runtime.io_arguments import literal_path, lower_keys
from airflow_dq_provider.engine.runtime.session import has_local_paths
from airflow_dq_provider.settings.sources import Source

FILE_FORMATS = ("csv", "json", "parquet", "orc", "text", "avro", "xml")


def as_meant(spark: SparkSession, source: Source) -> Source:
    """A local path that exists is no glob. Any path is refused if Spark would read other rows than the table's."""
    if source.format not in FILE_FORMATS or not source.path:
        return source
    local = Path(os.path.normpath(Path.cwd() / source.path.removeprefix("file://").removeprefix("file:")))
    if has_local_paths(spark) and os.access(local, os.R_OK):
        source = source.model_copy(update={"path": literal_path(source.path)})
        if _is_plainly_whole(local):
            table_formats.refuse_local(spark, source, local)
            return source
    is_chosen = "recursivefilelookup" in lower_keys(source.options)
    with suppress(AnalysisException):  # Reading the source says better what is wrong with its path.
        urls = listing(spark, source, **({} if is_chosen else {"recursivefilelookup": "true"})).inputFiles()
        table_formats.refuse(spark, source, urls)
        if not is_chosen and (file := _left_out(spark, source, _paths_of(urls))):
            raise RuleError(
                f"Spark would leave out {file}; move that file, or set the option recursiveFileLookup: "
                "true reads every subfolder, and false accepts this"
            )
    return source


def _is_plainly_whole(path: Path) -> bool:
    """A file, a folder of files, or a folder of partitions: Spark need not be asked."""
    if not path.is_dir():
        return True
    with os.scandir(path) as found:
        entries = [entry for entry in found if entry.name[0] not in "._"]
    folders = [entry.name for entry in entries if entry.is_dir()]
    return not folders or (len(folders) == len(entries) and all("=" in name for name in folders))


def _left_out(spark: SparkSession, source: Source, everything: set[PurePosixPath]) -> PurePosixPath | None:
    """By Spark's own listings, so on any file system. A flat or partitioned folder takes only one."""
    if not everything:
        return None
    top = PurePosixPath(os.path.commonpath(everything))
    named = [folder for folder in (top, *top.parents) if folder.name == PurePosixPath(str(source.path)).name]
    root = named[0] if len(named) == 1 else top  # A glob names no one folder.
    in_partitions = {file for file in everything if "=" in str(file.parent).removeprefix(str(root))}
    if named == [root] and (in_partitions == everything or all(root in (file, file.parent) for file in everything)):
        return None
    as_read = listing(spark, source)
    read = _paths_of(as_read.inputFiles())
    if len(as_read.columns) > 1:  # Spark lists the files beside partition folders, and does not read them.
        read = read & in_partitions or read
    endings = {file.suffix for file in read}
    for file in sorted(everything - read):
        if not read or file.suffix in endings or f".{source.format}" in file.name.lower():
            return file
    return None


def _paths_of(urls: Iterable[str]) -> set[PurePosixPath]:
    return {PurePosixPath(unquote(urlsplit(url).path)) for url in urls}
