"""Opening the tables of one run. Each is opened only once, and is found by the name that rules use for it."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.common.errors import OutageError, RuleError
from airflow_dq_provider.engine.reading import partitions
from airflow_dq_provider.engine.reading.dataset import Dataset, Reading, own_schema, public_field
from airflow_dq_provider.engine.reading.files.file_schemas import file_schemas_of
from airflow_dq_provider.engine.reading.lakehouse.table_versions import TableVersions
from airflow_dq_provider.engine.reading.several_partitions import (
    PartitionFolders,
    all_partitions,
    list_folders,
    read_partitions,
)
from airflow_dq_provider.engine.reading.sources import (
    read_all_of,
    read_catalog_table,
    read_partition_folder,
    read_source,
    with_untrusted_decimals,
)
from airflow_dq_provider.engine.runtime.spark_errors import blame_opening
from airflow_dq_provider.results.run import TableVersion
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.settings.sources import Source, SourceInWindow


class Tables:
    """Opens the tables of one run, each at most once, and finds them by the names that rules use."""

    def __init__(
        self,
        spark: SparkSession,
        settings: Settings,
        reference_date: datetime,
        frames: Mapping[str, DataFrame],
        partition_of: Callable[[str], Partition | None] = lambda _: None,
        versions: Mapping[str, TableVersion] | None = None,
    ) -> None:
        """To read Delta and Iceberg tables as an earlier run saw them, pass the `versions` that it recorded."""
        self.spark = spark
        self.settings = settings
        self.reference_date = reference_date
        self.partition_of = partition_of
        self.versions = TableVersions(spark, settings.time_zone, versions or {})
        self.opened_at = datetime.now(UTC)  # The fixed time that current_timestamp() gives in the sources' filters.
        self.source_names = [*frames, *settings.sources]
        self.text_columns: dict[str, set[str]] = defaultdict(set)
        # Called before a table is scanned, with the counts and aggregates that are wanted. It returns those that need
        # no scan, such as the counts that a JDBC database can give by itself.
        self.before_scans: Callable[[Dataset, list[Any]], dict[Any, Any]] = lambda *_: {}
        # For each rule that could not read a second table because its database or storage was down: the error, by the
        # rule's id.
        self.outages: dict[str, OutageError] = {}
        self._frames = frames
        self._named_by_first_line: set[str] = set()
        # The names of the tables that come from CSV or JSON files, and so have guessed types. When rules drop bad rows,
        # the remaining rows are registered under the same name, and this set keeps the fact from being lost.
        self._from_text_files: set[str] = set()
        self._keys = {table_key(name): name for name in self.source_names} | {name: name for name in self.source_names}
        self._opened: dict[object, Dataset | RuleError | OutageError] = {}
        self._datasets: dict[object, Dataset] = {}
        # The cache `Dataset.validated` for each distinct schema. Tables with the same columns share one, so that Spark
        # analyses a rule's SQL expression only once.
        self._validated: dict[str, dict[tuple[str, str], RuleError | None]] = {}
        self._locks: dict[object, threading.RLock] = {}
        self._folders: dict[str, PartitionFolders | None] = {}

    def key(self, name: str) -> str:
        """The canonical name of a table, which is the same for all of its spellings, such as `Orders` and `orders`.

        For a source, that is its name as it was defined. Any other table gets its name in lower case.
        """
        return self._keys.get(name) or self._keys.get(table_key(name), table_key(name))

    def source(self, name: str) -> Source | None:
        return self.settings.sources.get(self.key(name))

    def keep_text_of(self, name: str, columns: Iterable[str]) -> None:
        """Ask that these columns of a CSV or workbook keep their original text besides the values in a guessed type.

        Call this before the table is opened.
        """
        self.text_columns[self.key(name)].update(column.lower() for column in columns)

    def open(self, name: str, *, whole: bool = False) -> Dataset:
        """The table, limited to the partition that the run checks unless `whole` is set."""
        partition = None if whole else self.partition_of(name)
        return self._once(name, partition, lambda: self._read(name, partition))

    def has_opened_whole(self, name: str) -> bool:
        """Whether this run has opened the whole table, and not just one of its partitions.

        Checking one partition usually opens the whole table and filters it. The exception is a partition that is a
        folder of its own.
        """
        return (self.key(name), None) in self._opened

    def open_partitions(self, name: str, partitions: Sequence[Partition]) -> Dataset:
        """Open the table with only the rows of these partitions."""
        return self._once(name, tuple(partitions), lambda: read_partitions(self, name, partitions))

    def partition_folders(self, name: str) -> PartitionFolders | None:
        """The folders of the table's partitions, listed once for each run. None if its partitions are not folders."""
        if (key := self.key(name)) not in self._folders:
            self._folders[key] = None if key in self._frames else list_folders(self, name)
        return self._folders[key]

    def _for_look_ups(self, name: str) -> Dataset:
        """Open a table for a foreign-key rule of another table, which looks in all partitions and stream windows."""
        if isinstance(source := self.source(name), SourceInWindow):
            return self._once(name, "every window", lambda: read_all_of(self, self.key(name), source))
        return self.open(name, whole=True)

    def _once(self, name: str, part: object, read: Callable[[], Reading]) -> Dataset:
        """Open a table by calling `read`, and cache the result under the table's name and `part`.

        `part` says which rows are read, such as one partition, or None for all. Later calls, from any thread, get the
        same dataset or the same error.
        """
        place = self.key(name), part
        with self._locks.setdefault(place, threading.RLock()):
            if place not in self._opened:
                try:
                    self._opened[place] = self.register(name, read())
                except Exception as error:
                    self._opened[place] = self._why_unopened(name, error)
        if isinstance(opened := self._opened[place], Exception):
            raise opened
        return opened

    def _why_unopened(self, name: str, error: Exception) -> RuleError | OutageError:
        try:
            # Some errors already start with the table's name, such as that of a missing partition column.
            subject, cause = f"table {name!r}", blame_opening(error, self.source(name))
            return RuleError(cause if cause.startswith(subject) else f"{subject}: {cause}")
        except OutageError as outage:
            return outage

    def register(self, name: str, reading: Reading) -> Dataset:
        """Wrap an opened source in a `Dataset`, together with the `Table` that describes its columns to checks.

        The method `of` later finds the dataset by that `Table`.
        """
        schema = own_schema(reading.frame)
        if reading.names_may_be_cells or any(parent.table.names_may_be_cells for parent in reading.parents):
            # Remember that this table's column names come from a file's first line. If the file has lost its header,
            # those names are really data, and messages must not quote them. The fact is kept by the table's name, so
            # that it still holds after rules have dropped bad rows.
            self._named_by_first_line.add(self.key(name))
        if reading.file_format in ("csv", "json"):
            self._from_text_files.add(self.key(name))
        table = Table(
            name,
            StructType([*map(public_field, schema)]),
            self.settings,
            self.reference_date,
            other=lambda other_name: self.open(other_name).table,
            whole=lambda other_name: self._for_look_ups(other_name).table,
            all_partitions=lambda: all_partitions(self, name),
            as_written=reading.as_written,
            types_are_guessed=self.key(name) in self._from_text_files,
            missing_column_hint=reading.missing_column_hint,
            names_may_be_cells=self.key(name) in self._named_by_first_line,
            exact_schema=schema,
            file_schemas=file_schemas_of(reading),
            mixed_columns=reading.mixed_columns,
            is_blank=reading.is_blank,
        )
        self._datasets[table.identity] = Dataset(
            table, reading, self, self._validated.setdefault(reading.frame.schema.json(), {})
        )
        return self.of(table)

    def stand_in(self, partition: Partition | None, copy: Dataset) -> None:
        """Make later calls of `open` return `copy` for this partition of its table. SQL queries then read it too."""
        self._opened[self.key(copy.table.name), partition] = copy

    def of(self, table: Table) -> Dataset:
        return self._datasets[table.identity]

    def _read(self, name: str, partition: Partition | None) -> Reading:
        key, source = self.key(name), self.source(name)
        if partition:
            if source and key not in self._frames and (found := read_partition_folder(self, key, source, partition)):
                return found
            whole = self.open(name, whole=True)
            return whole.reading.where(partitions.rows_in(partition, whole.table).text)
        if key in self._frames:
            return Reading(self._frames[key])
        if source:
            return read_source(self, key, source)
        return with_untrusted_decimals(self.spark, read_catalog_table(self, key, Source(table=name)))
