"""Opening a source from the settings, or a table of Spark's catalog, with the right reader for its format."""

import re
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql.clock import stopped_at
from airflow_dq_provider.checks.sql.guard import check_query
from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.checks.sql.user_sql import filter_for_engine
from airflow_dq_provider.common.errors import RuleError, suggest
from airflow_dq_provider.engine.reading import partitions, queries
from airflow_dq_provider.engine.reading.columnar.columnar_files import read_columnar
from airflow_dq_provider.engine.reading.csv.csv_files import read_delimited
from airflow_dq_provider.engine.reading.databases.jdbc import read_jdbc
from airflow_dq_provider.engine.reading.dataset import Reading
from airflow_dq_provider.engine.reading.files.folder_columns import type_of_folders
from airflow_dq_provider.engine.reading.files.folders import with_checked_path
from airflow_dq_provider.engine.reading.files.format_detection import with_format_of_its_files
from airflow_dq_provider.engine.reading.files.listing import load
from airflow_dq_provider.engine.reading.files.table_formats import InsideASinkError
from airflow_dq_provider.engine.reading.json.json_files import read_json
from airflow_dq_provider.engine.reading.lakehouse.catalog import CatalogTable
from airflow_dq_provider.engine.reading.lakehouse.table_versions import VERSIONED_FORMATS, versioned_format
from airflow_dq_provider.engine.reading.streams import kafka, window_files, windows
from airflow_dq_provider.engine.reading.text.text_files import in_time_zone
from airflow_dq_provider.engine.runtime.forbidden_settings import DECIMAL_PUSHDOWN, SUBSTITUTION, lacks
from airflow_dq_provider.engine.runtime.io_arguments import is_glob
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.settings.file_formats import FILE_FORMATS, GRIDS, TEXT_FORMATS
from airflow_dq_provider.settings.sources import Source, SourceInWindow, dated

if TYPE_CHECKING:
    from airflow_dq_provider.engine.reading.tables import Tables


# Matches the names by which Iceberg addresses a branch, a snapshot or a metadata table, such as db.orders.branch_audit
# or db.orders.snapshots. Such a name has no versions to choose from, so it is read like a plain catalog table.
_PART_OF_A_TABLE = re.compile(
    r"\..+\.((branch|tag|snapshot_id|at_timestamp)_.+|history|snapshots|refs|changes|entries|manifests|partitions"
    r"|(all_)?(data_|delete_)?files)$"
)


def for_the_date(text: str, tables: "Tables") -> str:
    """The text with each `${reference_date}` placeholder filled in for this run."""
    settings = tables.settings
    return dated(text, tables.reference_date.astimezone(ZoneInfo(settings.time_zone)), settings.reference_date_format)


def read_source(tables: "Tables", key: str, source: Source) -> Reading:
    """Read a source. If the run checks one window of a stream, only that window's rows are read."""
    if not isinstance(source, SourceInWindow):
        return read_all_of(tables, key, source)
    if source.spool:
        window = windows.read_window(tables.spark, source.spool, source.columns)
        return window_files.with_its_files(window, source, tables.settings)
    return windows.selected_by_event_time(read_all_of(tables, key, source), source)


def read_all_of(tables: "Tables", key: str, source: Source) -> Reading:
    """Read a source with the reader for its format, and apply its filter.

    For a stream, all rows are read, even if the run checks only one time window.
    """
    source = dated_source(source, tables)
    if table_format := versioned_format(tables.spark, source):
        reading = tables.versions.read(key, source.model_copy(update={"format": table_format}))
    else:
        reading = _read_by_format(tables, key, source)
    if source.format != "jdbc" and reading.file_format not in TEXT_FORMATS:
        reading = with_untrusted_decimals(tables.spark, reading)
    if not source.filter:
        return reading
    # In the source's filter, current_timestamp() and similar functions are replaced by one fixed time. Otherwise each
    # scan and each output would evaluate the filter at another time, and could get different rows.
    condition = stopped_at(tables.opened_at, for_the_date(source.filter, tables), reading.frame.columns)
    if "${" in condition and lacks(tables.spark, SUBSTITUTION):
        raise RuleError(f"filter: it has `${{`, and the Spark service forbids switching off {SUBSTITUTION}; remove it")
    return reading.where(filter_for_engine(condition, reading.frame.schema, tables.settings))


def with_untrusted_decimals(spark: SparkSession, reading: Reading) -> Reading:
    """Keep Spark from skipping rows by Parquet's statistics of decimal columns, which some writers get wrong.

    A run normally does that with a Spark setting, and `reading` is returned unchanged. If a managed Spark service
    forbids the setting, each decimal column is wrapped in an expression that keeps filters from reaching the Parquet
    reader.
    """
    if not lacks(spark, DECIMAL_PUSHDOWN):
        return reading
    names = [name for name, sql_type in reading.frame.dtypes if "decimal(" in sql_type]
    wrapped = {name: F.element_at(F.array(quoted(name)), 1) for name in names}
    return replace(reading, frame=reading.frame.withColumns(wrapped)) if wrapped else reading


def dated_source(source: Source, tables: "Tables") -> Source:
    """The source with the run's reference date filled into its path and options."""
    options = {name: for_the_date(value, tables) for name, value in source.options.items()}
    return source.model_copy(update={"path": source.path and for_the_date(source.path, tables), "options": options})


def _read_by_format(tables: "Tables", key: str, source: Source) -> Reading:
    source = with_format_of_its_files(tables.spark, with_checked_path(tables.spark, source))
    if source.format in TEXT_FORMATS:
        source = in_time_zone(source, tables.settings.time_zone)
    if source.sql:
        return _read_query(tables, key, source.sql)
    if source.format in GRIDS:
        return read_delimited(tables.spark, source, tables.text_columns[key], shortcuts=tables.settings.shortcuts)
    if source.format == "json":
        return read_json(tables.spark, source)
    if source.format == "kafka":
        return kafka.decoded(tables.spark.read.load(format="kafka", **kafka.connector_options(source)), source)
    if source.format in ("parquet", "orc"):
        return read_columnar(tables.spark, source, case_sensitive=tables.settings.case_sensitive)
    if source.format == "jdbc":
        return read_jdbc(tables, source)
    if source.format in FILE_FORMATS and source.path:
        return Reading(load(tables.spark, source, source.declared_schema))
    if source.format:
        return Reading(
            tables.spark.read.options(**source.options).load(source.path, source.format, source.declared_schema)
        )
    name = for_the_date(source.table or key, tables)
    return read_catalog_table(tables, key, source.model_copy(update={"table": name}))


def read_partition_folder(tables: "Tables", key: str, source: Source, partition: Partition) -> Reading | None:
    """Read only the folder of one partition, which spares Spark from listing and sampling the other partitions.

    None if the source has no such folder, or the folder cannot be read alone.
    """
    if source.format not in FILE_FORMATS or not source.path:
        return None
    # The date is filled in first, because the braces of `${reference_date}` would make the path look like a glob.
    root, (folder, *others) = for_the_date(source.path, tables), partitions.folders_of(partition)
    if is_glob(root) or versioned_format(tables.spark, dated_source(source, tables)):
        return None
    if others or partitions.is_missing_here(tables.spark, root, folder):
        return None
    place = {"path": f"{root}/{folder}", "options": {"basePath": root, **source.options}}
    try:
        reading = read_source(tables, key, source.model_copy(update=place))
    # InsideASinkError means that a streaming query wrote this table, and that its `_spark_metadata` log says which
    # files count. Spark follows that log only when it reads the table's top folder, so one partition's folder cannot be
    # read alone.
    except InsideASinkError:
        return None
    except AnalysisException as error:
        if "PATH_NOT_FOUND" in str(error) or "UNABLE_TO_INFER_SCHEMA" in str(error):
            return None
        raise
    if not partition.is_null:
        return reading
    # Spark guesses a partition column's type from its folders' names. The folder for null, such as
    # `day=__HIVE_DEFAULT_PARTITION__`, gives no hint, so the column gets the type that a folder such as
    # `day=2024-01-31` would give it.
    usual = type_of_folders({tables.reference_date.strftime(partition.format)})
    untyped = [name for name in reading.frame.columns if name.lower() == partition.column.lower()]
    return replace(reading, frame=reading.frame.withColumns({name: F.lit(None).cast(usual) for name in untyped}))


def read_catalog_table(tables: "Tables", key: str, source: Source) -> Reading:
    name = str(source.table)
    if not (table := CatalogTable.named(tables.spark, name)):
        others = [known for known in tables.source_names if table_key(known) != table_key(name)]
        remedy = suggest(name, others) or "; name it under `sources`, or with --table NAME=PATH"
        raise RuleError(f"it is neither a source nor in the Spark catalog{remedy}")
    is_a_part = _PART_OF_A_TABLE.search(name) and CatalogTable.named(tables.spark, name.rpartition(".")[0])
    if table.format in VERSIONED_FORMATS and not is_a_part:
        return tables.versions.read(key, source, table)
    if source.options:
        raise RuleError(f"it is no Delta or Iceberg table, so it has no versions; remove {min(source.options)}")
    return Reading(tables.spark.table(name), is_stored=table.is_stored, location=table.location)


def _read_query(tables: "Tables", key: str, text: str) -> Reading:
    """Read a source that is defined by `sql`. Within that query, the source's own name means the catalog's table."""
    texts = {name: source.sql for name, source in tables.settings.sources.items() if source.sql}
    try:
        TopologicalSorter({name: {*queries.sources_in(tables, sql)} - {name} for name, sql in texts.items()}).prepare()
        frame, parents = queries.frame_of(tables, check_query(for_the_date(text, tables)), as_source=key)
    except CycleError as error:
        raise RuleError(f"sources read each other in a cycle: {' -> '.join(error.args[1])}; break it") from None
    except ValueError as error:
        raise RuleError(f"sql: {error}") from None
    return Reading(frame, parents=parents)
