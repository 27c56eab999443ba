"""Reading a source that the settings name, or a table of the catalog."""

from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from pyspark.errors import AnalysisException

from airflow_dq_provider.checks.guard import check_query
from airflow_dq_provider.engine.dataset import Reading
from airflow_dq_provider.engine.reading import kafka, partitions, queries, windows
from airflow_dq_provider.engine.reading.csv_files import read_delimited
from airflow_dq_provider.engine.reading.folders import FILE_FORMATS, as_meant
from airflow_dq_provider.engine.reading.json_files import read_json
from airflow_dq_provider.engine.runtime.options import lower_keys
from airflow_dq_provider.engine.shortcuts.known_schema import known_schema
from airflow_dq_provider.model.errors import RuleError, suggest
from airflow_dq_provider.model.partition import Partition
from airflow_dq_provider.model.placeholders import dated
from airflow_dq_provider.model.sources import Source, SourceInWindow

if TYPE_CHECKING:
    from airflow_dq_provider.engine.tables import Tables

_STORED = ("MANAGED", "EXTERNAL")
# Java finds a driver by its URL only if the jar was on the class path at the start.
_JDBC_DRIVERS = {"jdbc:postgresql": "org.postgresql.Driver", "jdbc:mariadb": "org.mariadb.jdbc.Driver"}


def for_the_date(text: str, tables: "Tables") -> str:
    settings = tables.settings
    return dated(text, tables.reference_date.astimezone(ZoneInfo(settings.time_zone)), settings.reference_date_format)


def read_source(tables: "Tables", key: str, source: Source) -> Reading:
    """For the run of a window, its rows only."""
    if not isinstance(source, SourceInWindow):
        return read_all_of(tables, key, source)
    if source.spool:
        return windows.read_window(tables.spark, source.spool, source.columns)
    return windows.found_again(read_all_of(tables, key, source), source)


def read_all_of(tables: "Tables", key: str, source: Source) -> Reading:
    options = {name: for_the_date(value, tables) for name, value in source.options.items()}
    if source.format in ("csv", "json"):  # The rows may be read after the session has its own zone back.
        options = {"timezone": tables.settings.time_zone} | lower_keys(options)
    source = source.model_copy(update={"path": source.path and for_the_date(source.path, tables), "options": options})
    source = as_meant(tables.spark, source)
    if source.sql:
        reading = _read_query(tables, key, source.sql)
    elif source.format == "csv":
        reading = read_delimited(tables.spark, source, tables.text_columns[key])
    elif source.format == "json":
        reading = read_json(tables.spark, source)
    elif source.format == "kafka":
        reading = kafka.decoded(tables.spark.read.load(format="kafka", **kafka.connector_options(source)), source)
    elif source.format:
        reading = _read_by_format(tables, source)
    else:
        reading = read_catalog_table(tables, for_the_date(source.table or key, tables))
    return reading.where(for_the_date(source.filter, tables)) if source.filter else reading


def read_partition_folder(tables: "Tables", key: str, source: Source, partition: Partition) -> Reading | None:
    """None if there is no such folder. Given the whole table, Spark would list and sample the other partitions."""
    if source.format not in FILE_FORMATS or not source.path or set(source.path) & set("*?["):
        return None
    root = for_the_date(source.path, tables)
    place = {"path": f"{root}/{partitions.folder_of(partition)}", "options": {"basePath": root, **source.options}}
    try:
        return read_source(tables, key, source.model_copy(update=place))
    except AnalysisException as error:
        if "PATH_NOT_FOUND" in str(error) or "UNABLE_TO_INFER_SCHEMA" in str(error):
            return None
        raise


def read_catalog_table(tables: "Tables", name: str) -> Reading:
    try:
        # Asked first, because `spark.table` would also read a path such as parquet.`/secret`.
        kind = tables.spark.catalog.getTable(name).tableType
    except AnalysisException:
        others = [known for known in tables.source_names if known.lower() != name.lower()]
        remedy = suggest(name, others) or "; name it under `sources`, or with --table NAME=PATH"
        raise RuleError(f"it is neither a source nor in the Spark catalog{remedy}") from None
    return Reading(tables.spark.table(name), is_stored=kind in _STORED)


def _read_by_format(tables: "Tables", source: Source) -> Reading:
    options = source.options
    if source.format == "jdbc":
        options = {name.lower(): value for name, value in options.items()}
        if "query" in options or options.get("dbtable", "").lstrip().startswith("("):
            queries.require_allowed(tables)
        options.setdefault("fetchsize", "10000")  # Or a driver may hold the whole table in memory.
        if driver := _JDBC_DRIVERS.get(":".join(options.get("url", "").split(":")[:2])):
            options.setdefault("driver", driver)
    schema = source.declared_schema or known_schema(tables.spark, source)
    is_files = source.format in ("parquet", "orc")
    if is_files and source.outputs:  # Or the outputs have only the columns of one file.
        options = {"mergeschema": "true"} | lower_keys(options)
    try:
        frame = tables.spark.read.load(source.path, source.format, schema, **options)
    except Exception as error:
        if "TIMESTAMP(NANOS" not in str(error):
            raise
        raise RuleError(
            "Spark cannot read its timestamps in nanoseconds; write them in microseconds (in pandas, with "
            "coerce_timestamps='us'), or read them as integers with spark.sql.legacy.parquet.nanosAsLong"
        ) from None
    return Reading(frame, source.format if is_files else None, is_stored=is_files)


def _read_query(tables: "Tables", key: str, text: str) -> Reading:
    """Its own name in the query is the catalog's table."""
    texts = {name: source.sql for name, source in tables.settings.sources.items() if source.sql}
    try:
        TopologicalSorter({name: {*queries.sources_in(tables, sql)} - {name} for name, sql in texts.items()}).prepare()
        frame, parents = queries.frame_of(tables, check_query(for_the_date(text, tables)), other_than=key)
    except CycleError as error:
        raise RuleError(f"sources read each other in a cycle: {' -> '.join(error.args[1])}; break it") from None
    except ValueError as error:
        raise RuleError(f"sql: {error}") from None
    return Reading(frame, parents=parents)
