"""Making sure that the rows which a run writes are the rows that it judged."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from airflow_dq_provider.common.errors import SparkError
from airflow_dq_provider.engine.checking.table_run import TableRun
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.files.layout import layout_of
from airflow_dq_provider.engine.reading.files.listing import on_this_machine, whole_files_at
from airflow_dq_provider.engine.reading.partitions import folders_of
from airflow_dq_provider.engine.runtime.copies import copy_of
from airflow_dq_provider.engine.runtime.spark_errors import blame, ignoring_analysis_errors
from airflow_dq_provider.settings.file_formats import FILE_FORMATS

# The state of a source's files, by which a change is noticed: a tuple for each file, with its URL and numbers such as
# its size and modification time.
Versions = frozenset[tuple[object, ...]]


@dataclass(frozen=True, eq=False)
class Pin:
    """Guards against a source changing between checking and writing.

    A Delta or Iceberg table is read at one version. Files are read in place, and `require_unchanged` raises if they
    have changed since. Any other source is read once, into a copy.
    """

    source: Dataset
    dataset: Dataset  # The rows that are judged and written: the source itself, or its copy.
    # The files' URLs, sizes and times from before the checks. None for a copy, or for one version of a Delta or Iceberg
    # table, because those cannot change.
    versions: Versions | None = None

    @classmethod
    def of(cls, source: Dataset) -> Self:
        """Start guarding a source against change, by noting the state of its files or by copying its rows.

        A Delta or Iceberg table needs neither. Call this before any rule reads the table.
        """
        try:
            if source.reading.is_versioned:
                return cls(source, source)
            if source.reading.file_format or layout_of(source).parquet_files:
                return cls(source, source, _versions(source))
            copy = replace(source.reading, frame=copy_of(source.frame))
            return cls(source, source.tables.register(source.table.name, copy))
        except Exception as error:
            raise blame(error) from None

    def require_unchanged(self) -> None:
        if self.versions is not None and (changed := self.versions ^ _versions(self.source)):
            raise source_changed(self.source, f"{min(str(version[0]) for version in changed)} is not as it was")


@dataclass(frozen=True)
class PinnedTable:
    run: TableRun
    pin: Pin

    @property
    def was_delivered(self) -> bool:
        """Whether a table with no rows was delivered empty, as opposed to not being delivered at all.

        A partition counts as delivered only if it has a folder of its own with a file in it.
        """
        source, partition = self.pin.source, self.run.partition
        if partition:
            return any(f"/{folders_of(partition)[0]}/" in unquote(url) for url in source.reading.input_files())
        return bool(source.table.column_names) and not _lacks_files(source)


def _lacks_files(dataset: Dataset) -> bool:
    """Whether the dataset, or a source that its query reads, is a folder with no file in it."""
    source = dataset.tables.source(dataset.table.name)
    is_files = dataset.reading.file_format or (source and source.format in FILE_FORMATS)
    return bool(is_files and not dataset.reading.input_files()) or any(map(_lacks_files, dataset.reading.parents))


def source_changed(dataset: Dataset, evidence: str) -> SparkError:
    return SparkError(
        f"The rows of {dataset.table.name} changed between checking and writing: {evidence}. No output was replaced. "
        "Run again once the source, and any table that its drop rules read, has stopped changing."
    )


def _versions(dataset: Dataset) -> Versions:
    spark, source = dataset.tables.spark, dataset.tables.source(dataset.table.name)
    found: set[tuple[object, ...]] = set()
    # Listing raises if one of the files has been deleted. The set that is returned then differs from the one recorded
    # before the checks, which reveals the change.
    with ignoring_analysis_errors():
        urls = dataset.reading.input_files()
        found |= {(url, *_local_version(url)) for url in map(unquote, urls)}
        if urls and not on_this_machine(spark, urls):
            files = whole_files_at(spark, urls, source.options if source else {})
            rows = files.selectExpr("url", "length", "unix_micros(modificationTime)").collect()
            found |= {(unquote(url), *numbers) for url, *numbers in rows}
    return frozenset(found)


def _local_version(url: str) -> tuple[int, ...]:
    """A local file's size, times and inode, or nothing for a remote file.

    The inode and ctime reveal a replacement that kept the file's size and modification time.
    """
    with suppress(OSError):
        if url.startswith("file:"):
            status = Path(url.removeprefix("file:")).stat()
            return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    return ()
