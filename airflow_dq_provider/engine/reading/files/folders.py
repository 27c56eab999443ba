"""Catching the paths for which Spark would read other files than the user means, or silently leave some out."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from pyspark.sql import SparkSession

from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.files import table_formats
from airflow_dq_provider.engine.reading.files.listing import listing, partition_columns
from airflow_dq_provider.engine.runtime.io_arguments import literal_path, lower_keys
from airflow_dq_provider.engine.runtime.session import has_local_paths
from airflow_dq_provider.engine.runtime.spark_errors import ignoring_analysis_errors
from airflow_dq_provider.settings.file_formats import FILE_FORMATS
from airflow_dq_provider.settings.sources import Source


def with_checked_path(spark: SparkSession, source: Source) -> Source:
    """Check that Spark will read all the files at a source's path, and return the source to read.

    If the path exists locally, it is escaped, so that a name such as `data [1].csv` is not taken for a glob. Raises
    RuleError if Spark would leave out some files, or if the path lies in a table such as Delta's, whose log decides
    which files count.
    """
    if source.format not in FILE_FORMATS or not source.path:
        return source
    local = Path(os.path.normpath(Path.cwd() / source.path.removeprefix("file://").removeprefix("file:")))
    if has_local_paths(spark) and os.access(local, os.R_OK):
        source = source.model_copy(update={"path": literal_path(source.path)})
        if _is_flat_or_partitioned(local):
            table_formats.refuse_local(spark, source, local)
            return source
    user_chose_lookup = "recursivefilelookup" in lower_keys(source.options)
    # If the path cannot be listed, the error is ignored here. Reading the source fails next, with a better message.
    with ignoring_analysis_errors():
        urls = listing(spark, source, **({} if user_chose_lookup else {"recursivefilelookup": "true"})).inputFiles()
        table_formats.refuse(spark, source, urls)
        if not user_chose_lookup and (file := _left_out(spark, source, _paths_of(urls))):
            raise RuleError(
                f"Spark would leave out {file}; move that file, or set the option recursiveFileLookup: "
                "true reads every subfolder, and false accepts this"
            )
    return source


def _is_flat_or_partitioned(path: Path) -> bool:
    """Whether a local path is a file, a folder of only files, or a folder of only partition folders.

    Spark reads every file of such a path, so there is no need to search for files that it leaves out.
    """
    if not path.is_dir():
        return True
    with os.scandir(path) as found:
        entries = [entry for entry in found if entry.name[0] not in "._"]
    folders = [entry.name for entry in entries if entry.is_dir()]
    return not folders or (len(folders) == len(entries) and all("=" in name for name in folders))


def _left_out(spark: SparkSession, source: Source, everything: set[PurePosixPath]) -> PurePosixPath | None:
    """The first data file under the source's path that Spark would silently skip, or None.

    `everything` is a recursive listing of the path. It is compared with Spark's ordinary listing, so this works on any
    file system. That second listing is not needed if the folder is flat or fully partitioned.
    """
    if not everything:
        return None
    top = PurePosixPath(os.path.commonpath(everything))
    named = [folder for folder in (top, *top.parents) if folder.name == PurePosixPath(str(source.path)).name]
    # `root` is the folder that the source's path names. If the path is a glob, it is the deepest folder that contains
    # all of the files.
    root = named[0] if len(named) == 1 else top
    in_partitions = {file for file in everything if partition_columns(str(file.parent).removeprefix(str(root)))}
    if named == [root] and (in_partitions == everything or all(root in (file, file.parent) for file in everything)):
        return None
    as_read = listing(spark, source)
    read = _paths_of(as_read.inputFiles())
    if len(as_read.columns) > 1:  # Spark found partition columns, so it reads only the files in partition folders.
        read = read & in_partitions or read
    endings = {file.suffix for file in read}
    for file in sorted(everything - read):
        if not read or file.suffix in endings or f".{source.format}" in file.name.lower():
            return file
    return None


def _paths_of(urls: Iterable[str]) -> set[PurePosixPath]:
    return {PurePosixPath(unquote(urlsplit(url).path)) for url in urls}
