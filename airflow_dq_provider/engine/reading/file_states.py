"""Telling whether a partition's rows may have changed, by its files and without reading a row."""

import logging
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from pyspark.sql import SparkSession

from airflow_dq_provider.checks.sql.clock import stopped_at
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.engine.reading.files.folder_columns import folder_columns, partition_values
from airflow_dq_provider.engine.reading.files.folders import with_checked_path
from airflow_dq_provider.engine.reading.files.listing import on_this_machine, urls_at, urls_of, whole_files_at
from airflow_dq_provider.engine.reading.lakehouse.catalog import CatalogTable
from airflow_dq_provider.engine.reading.lakehouse.data_files import DataFile, extents_of_values
from airflow_dq_provider.engine.reading.lakehouse.logged_files import delta_files, iceberg_files
from airflow_dq_provider.engine.reading.lakehouse.table_versions import VERSIONED_FORMATS, versioned_format
from airflow_dq_provider.engine.reading.partitions import folders_of, is_missing_here
from airflow_dq_provider.engine.reading.sources import dated_source, for_the_date
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.engine.runtime.io_arguments import is_glob, literal_path
from airflow_dq_provider.engine.runtime.sail import is_sail
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.settings.file_formats import FILE_FORMATS
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.settings.sources import Source

_log = logging.getLogger("airflow_dq_provider.progress")


class FileState(NamedTuple):
    # A hash of the partition's files and of the settings by which they are read. If it is unchanged, so are the
    # partition's rows.
    digest: str
    has_files: bool
    # True if the files were picked out by the partition's value. If false, they may hold other partitions' rows, so the
    # digest also changes when those do.
    is_of_partition: bool


def files_in_own_folder(spark: SparkSession, source: Source, partition: Partition) -> list[str]:
    """The URLs of the files in the partition's folder under the source's path. Empty if there is no such folder."""
    if source.format not in FILE_FORMATS or not source.path or is_glob(source.path):
        return []
    options = source.options | {"recursiveFileLookup": "true"}
    folders = [each for each in folders_of(partition) if not is_missing_here(spark, source.path, each)]
    narrowed = (source.model_copy(update={"path": f"{source.path}/{each}", "options": options}) for each in folders)
    urls = [url for each in narrowed for url in urls_of(spark, each) or ()]
    return [] if urls and versioned_format(spark, source) else sorted(set(urls))


class _Contents(NamedTuple):
    """The data files of a whole table, as found by one listing of its folder or one read of its log."""

    files: Sequence[DataFile]
    # The table's schema as JSON, if it is kept in a catalog or a log. Such a schema can change while the files do not.
    columns: str = ""
    # True if a file's content never changes, as in Delta and Iceberg. The files' names alone then show whether data
    # changed, with no need for sizes and modification times.
    are_immutable: bool = False


class FileStates:
    """Works out a digest of each partition's files, by which a later run can tell whether the partition changed.

    Each table's listing or log is read at most once.
    """

    def __init__(self, spark: SparkSession, settings: Settings) -> None:
        self._spark, self._settings = spark, settings
        self._contents: dict[str, _Contents | None] = {}

    def of(self, name: str, partition: Partition, reference_date: datetime) -> FileState | None:
        """A hash of the partition's current files. None if it has no files to go by, as with JDBC, or listing fails."""
        tables = Tables(self._spark, self._settings, reference_date, {})
        source = dated_source(tables.source(name) or Source(), tables)
        if not (source.format or source.sql):
            source = source.model_copy(update={"table": for_the_date(source.table or tables.key(name), tables)})
        try:
            # If the partition has a folder of its own, a run reads no file outside that folder, so only the folder is
            # listed.
            if names := files_in_own_folder(self._spark, source, partition):
                contents, is_of_partition = _Contents(()), True
            elif not partition.is_null and (whole := self._whole(tables, name, source, partition)):
                contents, zone = whole, ZoneInfo(self._settings.time_zone)
                holding = [file for file in whole.files if file.may_hold(partition, zone)]
                names = sorted(file.name for file in holding)
                is_of_partition = all(file.has_extents_for(partition) for file in holding)
            else:
                return None
            files = names if contents.are_immutable else self._with_sizes_and_times(names, source)
        except Exception as error:
            # Without a list of files, the caller compares the partition's rows instead. If those cannot be read either,
            # the partition's check reports the error in full.
            _log.info("%s: its files cannot be listed (%s)", name, type(error).__name__)
            return None
        digest = exact_json.digest([files, contents.columns, _how_read(tables, source)], 32)
        return FileState(digest, bool(names), is_of_partition)

    def _whole(self, tables: Tables, name: str, source: Source, partition: Partition) -> _Contents | None:
        if (key := partition.column + source.model_dump_json()) not in self._contents:
            self._contents[key] = self._look_at(tables, name, source, partition)
        return self._contents[key]

    def _look_at(self, tables: Tables, name: str, source: Source, partition: Partition) -> _Contents | None:
        spark = self._spark
        table = CatalogTable.named(spark, source.table) if source.table else None
        # A table whose name includes the date may not exist for an earlier day. It then counts as having no files.
        if source.table and not table:
            return _Contents([])
        if versioned_format(spark, source) or (table and table.format in VERSIONED_FORMATS):
            return self._logged(tables, name, source, [part.column.lower() for part in partition.parts])
        if table and table.format in (*FILE_FORMATS, "hive"):
            frame = spark.table(table.name)
            urls = (urls_at(spark, literal_path(table.location)) or []) if is_sail(spark) else frame.inputFiles()
            # For a table that only Hive's own code can read, `inputFiles` gives the table's folder in place of its
            # files. A single URL may be that folder, which says nothing about changes, so the files count as unknown.
            if table.format == "hive" and len(urls) == 1:
                return None
            return _Contents(
                [DataFile(url, extents_of_values(partition_values(url))) for url in urls], frame.schema.json()
            )
        if source.format not in FILE_FORMATS or not source.path:
            return None
        urls = urls_of(spark, with_checked_path(spark, source)) or []
        folders = folder_columns(source, urls)
        columns = [field.name for field in folders.fields]
        return _Contents(
            [DataFile(url, extents_of_values(dict(zip(columns, folders.values[url], strict=True)))) for url in urls]
        )

    def _logged(self, tables: Tables, name: str, source: Source, columns: Sequence[str]) -> _Contents | None:
        """The data files of a Delta or Iceberg table, according to its log.

        If the log does not give the files, the result has one placeholder file that is named after the table's version.
        Any commit then counts as a change to every partition.
        """
        reading = tables.open(name, whole=True).reading
        if not reading.is_versioned:
            return None
        pinned, log = tables.versions.pinned[tables.key(name)], tables.versions.log_at(reading.location)
        options = {key: value for key, value in source.options.items() if "." in key}
        files: list[DataFile] | None = []
        try:
            if (version := pinned["version"]) is not None and pinned["format"] == "delta":
                files = delta_files(self._spark, reading.location, version, columns, options)
            elif version is not None:
                files = iceberg_files(self._spark, log, version, options)
        except Exception as error:
            _log.info("%s: its log does not tell its files (%s)", name, type(error).__name__)
            files = None
        if files is None:
            # The placeholder's name has the commit's time as well as the version, because a Delta table that is dropped
            # and created again repeats its version numbers.
            files = [DataFile(str([version, *(time for time, each in log.history() if each == version)]), {})]
        return _Contents(files, reading.frame.schema.json(), are_immutable=True)

    def _with_sizes_and_times(self, urls: Sequence[str], source: Source) -> list[object]:
        """Each file's name, size and modification time, which together show whether the file was rewritten."""
        if (paths := on_this_machine(self._spark, urls)) or not urls:
            statuses = {str(path): path.stat() for path in paths}
            return [(name, statuses[name].st_size, statuses[name].st_mtime_ns) for name in sorted(statuses)]
        files = whole_files_at(self._spark, urls, source.options)
        rows = files.selectExpr("url", "length", "unix_micros(modificationTime)").collect()
        return [len(urls), *sorted((unquote(url), *numbers) for url, *numbers in rows)]


def _how_read(tables: Tables, source: Source) -> object:
    """The settings that decide which rows a source's files give, such as its options and filter.

    They are hashed together with the files, so that a change of settings counts as a change of data.
    """
    settings = tables.settings
    # An option with a dot in its name configures the file system. It is left out, because it may be a credential that
    # changes daily and would make the data look changed.
    options = {key: value for key, value in source.options.items() if "." not in key}
    # A filter that uses the clock, as with `current_timestamp()`, gets the present time filled in. It then differs in
    # every run, so its source never counts as unchanged.
    condition = source.filter and stopped_at(tables.opened_at, for_the_date(source.filter, tables), ())
    layout = source.model_dump(include={"format", "header_row", "sheet", "declared_schema"})
    return [layout, options, condition, settings.time_zone, settings.case_sensitive]
