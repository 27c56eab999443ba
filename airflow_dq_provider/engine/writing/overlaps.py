"""Refusing an output that would overwrite a source or another output."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self
from urllib.parse import unquote, urlsplit

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.sql_tokens import possible_tables
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.lakehouse.catalog import CatalogTable
from airflow_dq_provider.engine.reading.sources import for_the_date
from airflow_dq_provider.engine.runtime.io_arguments import local_path
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.settings.sources import Output, Source


@dataclass(frozen=True)
class _Place:
    bucket: str  # The URL's bucket or host. A path with none may be on any bucket, so it is compared with all.
    folder: PurePosixPath

    @classmethod
    def of(cls, path: str, *, may_be_glob: bool = True) -> Self:
        """Split a path or URL into its bucket and folder.

        A glob is cut before its first wildcard, so `data/*/orders.csv` gives the folder `data`.
        """
        before_glob = re.split(r"/[^/]*[*?\[{]", path)[0] if may_be_glob else path
        url = urlsplit(before_glob)
        return cls(url.netloc, PurePosixPath(local_path(before_glob) or "/" + unquote(url.path).strip("/")))

    def holds(self, other: "_Place") -> bool:
        return self._may_share_bucket(other) and self.folder in other.folder.parents

    def is_same_as(self, other: "_Place") -> bool:
        return self._may_share_bucket(other) and self.folder == other.folder

    def overlaps(self, other: "_Place") -> bool:
        return self.holds(other) or (self._may_share_bucket(other) and self.folder.is_relative_to(other.folder))

    def _may_share_bucket(self, other: "_Place") -> bool:
        return not self.bucket or not other.bucket or self.bucket == other.bucket


def require_safe(dataset: Dataset, source: Source) -> None:
    for output in source.outputs:
        if victim := next(_overwritten(dataset, output), None):
            kind = "table" if output.table else "folder"
            raise UsageError(f"The output {output.place} would overwrite {victim}. Give it a {kind} of its own.")


def _overwritten(dataset: Dataset, output: Output) -> Iterator[str]:
    tables = dataset.tables

    def place(path: str) -> _Place:
        return _Place.of(for_the_date(path, tables))

    def place_of(each: Output) -> _Place:
        if not each.table:
            return _Place.of(for_the_date(each.path, tables), may_be_glob=False)
        name = for_the_date(each.table, tables)
        found = CatalogTable.named(tables.spark, name)
        # An output table that does not exist yet has no folder to compare. Its name is used in place of a folder, so
        # that two outputs which name the same new table are still found to overlap.
        if not (found and found.location):
            return _Place("", PurePosixPath(table_key(name)))
        return _Place.of(found.location, may_be_glob=False)

    here = place_of(output)
    if any(here.overlaps(place(each)) for each in _inputs(dataset)):
        yield f"the files of {dataset.table.name}"
    # Samples and a quarantine both go to a subfolder `dq_run_id=...`, so the samples would replace the dropped rows.
    samples = tables.settings.samples
    if samples.enabled and samples.path and here.is_same_as(_Place.of(samples.path, may_be_glob=False)):
        yield "the samples in samples.path"
    for name, other in tables.settings.sources.items():
        if other.path and here.holds(place(other.path)) and not _reads(other, output):
            yield f"the source {name}"
        if any(theirs is not output and here.overlaps(place_of(theirs)) for theirs in other.outputs):
            yield f"an output of {name}"


def _reads(source: Source, output: Output) -> bool:
    """Whether the source's path is in a partition folder of the output, such as `clean/day=1` in the output `clean`.

    Such a source is meant to read the output, so the overlap is allowed.
    """
    return "=" in (source.path or "").removeprefix(output.path).lstrip("/").partition("/")[0]


def _inputs(dataset: Dataset) -> Iterator[str]:
    source = dataset.tables.source(dataset.table.name)
    if source and source.path:
        yield source.path
    # A query may read catalog tables directly. Their folders are looked up in the catalog, because `inputFiles` lists
    # no files for most table formats.
    names = possible_tables(source.sql) if source and source.sql else ()
    found = (CatalogTable.named(dataset.tables.spark, name) for name in names)
    yield from (table.location for table in found if table and table.location)
    if dataset.reading.location:
        yield dataset.reading.location
    if not dataset.reading.file_format and not dataset.reading.is_versioned:
        yield from (path for name, path in (source.options if source else {}).items() if name.lower() == "path")
        yield from {file.rpartition("/")[0] + "/*" if "=" in file else file for file in dataset.frame.inputFiles()}
    for parent in dataset.reading.parents:
        yield from _inputs(parent)
