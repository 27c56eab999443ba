"""Reading a Delta or Iceberg table at one version, so that every scan and output of a run sees the same rows."""

import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Self
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.common.errors import RuleError, suggest
from airflow_dq_provider.engine.reading.dataset import Reading
from airflow_dq_provider.engine.reading.files.listing import plain_path
from airflow_dq_provider.engine.reading.lakehouse import table_logs
from airflow_dq_provider.engine.reading.lakehouse.catalog import CatalogTable
from airflow_dq_provider.engine.reading.lakehouse.iceberg_columns import with_current_columns
from airflow_dq_provider.engine.reading.lakehouse.table_logs import MAIN, METADATA_FILE, Log
from airflow_dq_provider.engine.runtime.io_arguments import lower_keys, without
from airflow_dq_provider.engine.runtime.sail import is_sail
from airflow_dq_provider.engine.runtime.spark_errors import blame
from airflow_dq_provider.results.run import TableVersion
from airflow_dq_provider.settings.reader_options import require_known
from airflow_dq_provider.settings.sources import VERSION_OPTIONS, Source

VERSIONED_FORMATS = ("delta", "iceberg")
# The reader options that ask for the changes between two versions of a table, and not for its rows. A source with such
# an option is passed to Spark as it is, without choosing a version.
_READING_CHANGES = ("readchangefeed", "readchangedata", "start-snapshot-id")


def versioned_format(spark: SparkSession, source: Source) -> str | None:
    """Return "delta" or "iceberg" if the source's path is such a table, and otherwise None.

    A source that reads the table's changes, as with readChangeFeed, also gives None.
    """
    if not source.path or not lower_keys(source.options).keys().isdisjoint(_READING_CHANGES):
        return None
    if source.format in VERSIONED_FORMATS:
        return source.format
    may_be_a_table = source.format == "parquet" and not re.search(r"[*?]|\.parquet$", source.path)
    return table_logs.format_at(spark, source.path, source.options) if may_be_a_table else None


@dataclass(frozen=True)
class _Choice:
    """The table version that a source's options ask for: by number, by time, or by branch or tag.

    At most one field is set. If none is, the newest version is meant.
    """

    number: int | None = None
    milliseconds: int | None = None
    head: str | None = None  # The name of an Iceberg branch or tag.

    @classmethod
    def of(cls, options: Mapping[str, str], zone: str) -> Self:
        given = {name: value for name, value in options.items() if name.lower() in VERSION_OPTIONS}
        if len(given) > 1:
            raise RuleError(f"the options {' and '.join(given)} each choose a version; keep one")
        if not given:
            return cls()
        ((name, value),) = given.items()
        if not value.strip():
            raise RuleError(f"the option {name} is empty; give it a value, or remove it to read the newest version")
        try:
            match name.lower():
                case "timestampasof":
                    time = datetime.fromisoformat(value)
                    return cls(milliseconds=round(time.replace(tzinfo=time.tzinfo or ZoneInfo(zone)).timestamp() * 1e3))
                case "as-of-timestamp":
                    return cls(milliseconds=int(value))
                case "versionasof" | "snapshot-id" if value.isdecimal():
                    return cls(number=int(value))
        except ValueError:
            raise RuleError(f"{name}: {value!r} is no time; give timestampAsOf one such as 2024-01-31 06:00") from None
        return cls(head=value)

    def version_in(self, log: Log) -> int | None:
        """Look up in `log` the version that the options ask for. None for an Iceberg table that was never written."""
        if self.milliseconds is not None:
            if not (earlier := [each for each in log.history() if each[0] <= self.milliseconds]):
                raise RuleError("it has no version as old as the time in its options; choose a later time")
            return max(earlier)[1]
        if self.head and self.head not in log.heads:
            raise RuleError(f"it has no branch or tag {self.head!r}{suggest(self.head, log.heads)}")
        return log.heads.get(self.head or MAIN) if self.number is None else self.number


class TableVersions:
    """Opens a run's Delta and Iceberg tables, each at one fixed version, and records those versions."""

    def __init__(self, spark: SparkSession, time_zone: str, earlier: Mapping[str, TableVersion]) -> None:
        """To read the same rows as an earlier run did, pass the table versions that it recorded as `earlier`."""
        self.pinned: dict[str, TableVersion] = {}  # The version at which each table was read, by the table's name.
        self._spark, self._time_zone, self._earlier = spark, time_zone, earlier
        # The log of each table, by its path. A log is read only once, so that sources which name the same table get the
        # same version.
        self._logs: dict[str, Log] = {}
        self._locks: dict[str, threading.Lock] = {}

    def read(self, key: str, source: Source, table: CatalogTable | None = None) -> Reading:
        """Read a Delta or Iceberg table at one fixed version, and record that version under the name `key`.

        The table is the catalog's `table` if that is given, and otherwise the one at the source's path.
        """
        if source.declared_schema:
            raise RuleError("a Delta or Iceberg table has a schema of its own; remove the source's `schema`")
        table_format, path = (table.format, table.location) if table else (str(source.format), str(source.path))
        try:
            require_known(table_format, source.options)
        except ValueError as error:
            raise RuleError(str(error)) from None
        choice = _Choice.of(source.options, self._time_zone)
        options = without(source.options, *VERSION_OPTIONS)
        with self._locks.setdefault(path, threading.Lock()):
            if path not in self._logs:
                self._logs[path] = self._log(table_format, path, options, table)
        log = self._logs[path]
        if (earlier := self._earlier.get(key)) and earlier["format"] == table_format:
            log, choice = self._as_read_earlier(earlier, log, choice, options)
        version = choice.version_in(log)
        pinned = TableVersion(format=table_format, version=version)
        if table_format == "iceberg":
            frame = self._iceberg_rows(log, choice, version, options, table)
            pinned["metadata_file"] = log.metadata_file.rpartition("/")[2]
        elif version is None or version > log.heads[MAIN]:
            raise RuleError(f"it has no version {version}, as its newest is {log.heads[MAIN]}; choose another")
        elif table:
            frame = self._spark.sql(f"SELECT * FROM {table.name} VERSION AS OF {version}")
        else:
            frame = self._spark.read.load(plain_path(self._spark, path), "delta", versionAsOf=version, **options)
        self.pinned[key] = pinned
        frame = in_session_zone(frame) if is_sail(self._spark) else frame
        # The Reading gets no `file_format`, although the data files are Parquet. With one, some counts would be taken
        # straight from the files' footers, and would include rows that the table's log has deleted.
        return Reading(frame, is_stored=True, location=path, is_versioned=True)

    def log_at(self, location: str) -> Log:
        """The Delta or Iceberg log of the table at `location`. The table must have been opened with `read`."""
        return self._logs[location]

    def _log(self, table_format: str, path: str, options: Mapping[str, str], table: CatalogTable | None) -> Log:
        spark = self._spark
        if table and not is_sail(spark):
            return table_logs.catalog_log(spark, table)
        if table_format == "delta":
            return table_logs.delta_log(spark, path, options)
        named = table.property("metadata_location") if table else METADATA_FILE.fullmatch(path) and path
        file = unquote(named) if named and table else named or table_logs.newest_metadata_file(spark, path, options)
        if not (log := table_logs.iceberg_log(spark, file, options)):
            raise RuleError(f"its metadata file {file} does not exist; correct its path")
        return log

    def _as_read_earlier(
        self, earlier: TableVersion, log: Log, choice: _Choice, options: Mapping[str, str]
    ) -> tuple[Log, _Choice]:
        """The log, and the version to choose from it, that read a table exactly as an earlier run did.

        For Iceberg, the metadata file that the earlier run used is preferred, if it still exists. The snapshot's id
        alone may give other columns, because Iceberg renames a column without making a snapshot.
        """
        if name := earlier.get("metadata_file"):
            file = f"{log.metadata_file.rpartition('/')[0]}/{name}"
            try:
                old_log = log if file == log.metadata_file else table_logs.iceberg_log(self._spark, file, options)
                if old_log and choice.version_in(old_log) == earlier["version"]:
                    return old_log, choice
            # This can fail if the source's options have changed since the earlier run, or if only the catalog may read
            # the old metadata file. The table is then read by the earlier run's snapshot id.
            except Exception as error:
                blame(error)
        if earlier["version"] is None:
            raise RuleError("the run read it before its first snapshot, when it had no rows")
        return log, _Choice(number=earlier["version"])

    def _iceberg_rows(
        self, log: Log, choice: _Choice, version: int | None, options: dict[str, str], table: CatalogTable | None
    ) -> DataFrame:
        """Read an Iceberg table at the snapshot `version`.

        Reading a snapshot by its id gives the columns that it was written with. That is right for an old snapshot, but
        the newest one of a branch must have the table's current columns, which may have been renamed since. Spark gets
        those by loading the metadata file, which never changes and so also fixes the version. On Sail,
        `with_current_columns` converts the rows.
        """
        spark = self._spark
        is_head = choice.milliseconds is None and choice.number is None and choice.head not in log.tags
        if table:
            query = f"SELECT * FROM {table.name} {'LIMIT 0' if version is None else f'VERSION AS OF {version}'}"
            rows = spark.sql(query)
            if not is_sail(spark) and (not is_head or rows.schema == spark.table(table.name).schema):
                return rows
        if not is_sail(spark):
            chosen = {"branch": choice.head} if is_head else {"versionAsOf": str(version)}
            given = {name: value for name, value in chosen.items() if value}
            return spark.read.load(log.metadata_file, "iceberg", **options, **given)
        if not table:
            folder = plain_path(spark, log.metadata_file.rpartition("/metadata/")[0])
            rows = spark.read.load(folder, "iceberg", versionAsOf=version, **options)
        if version is None:
            return rows.limit(0)
        return with_current_columns(rows, log.metadata, version) if is_head and log.metadata else rows


def in_session_zone(rows: DataFrame) -> DataFrame:
    """Put the timestamp columns of a frame on Sail into the session's time zone.

    On Sail each timestamp column carries a time zone, which decides the day and hour of its values. A column that is
    read from a table has UTC. Casting it to its own type gives it the session's zone.
    """
    timed = [field for field in rows.schema if '"timestamp"' in field.dataType.json()]
    casts = {field.name: F.col(quoted(field.name)).cast(field.dataType) for field in timed}
    return rows.withColumns(casts) if casts else rows
