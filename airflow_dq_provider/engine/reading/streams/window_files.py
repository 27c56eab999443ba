"""Opening the original files of a stream's time window again, to check what the window's rows cannot show.

A window is read from a Parquet copy of the stream's rows. That copy does not tell which columns each file had, and it
lacks any text that Spark's readers ignored.
"""

import logging
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import compress
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import NullType, StructField, StructType

from airflow_dq_provider.checks.sql.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.sql.table import Detail, FileSchema
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, sql
from airflow_dq_provider.engine.reading.columnar.columnar_files import read_columnar
from airflow_dq_provider.engine.reading.csv.csv_files import read_delimited
from airflow_dq_provider.engine.reading.dataset import Reading, Search
from airflow_dq_provider.engine.reading.files.listing import ChosenFiles, on_this_machine, partition_columns, urls_of
from airflow_dq_provider.engine.reading.json.json_files import MisreadFileError, read_json, search_files
from airflow_dq_provider.engine.reading.text.text_files import in_time_zone
from airflow_dq_provider.engine.runtime.io_arguments import literal_path, lower_keys
from airflow_dq_provider.engine.runtime.threads import side_by_side
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.settings.sources import Source

# A hidden column in the Parquet copy of a stream's rows, with the URL of the file that each row came from. It is null
# in rows that an older release of this package copied.
SOURCE_FILE = f"{HIDDEN_PREFIX}source_file"
# A hidden column in the Parquet copy of a stream's rows. It has the URL of the row's file if the row hints at a fault
# that only a second read of the file can confirm, such as an unclosed quote. Otherwise it is null.
SUSPECT_FILE = f"{HIDDEN_PREFIX}suspect_file"
FORMATS = ("csv", "json", "parquet", "orc")

_log = logging.getLogger("airflow_dq_provider.progress")


def with_its_files(window: Reading, source: Source, settings: Settings) -> Reading:
    """Add to the rows of a stream's time window what only their original files can show.

    That is each file's own schema, for schema rules, and the faults that Spark reads past without an error: an unclosed
    quote, a time that the clocks skipped, or more text after a JSON value.
    """
    rows, options = window.frame, _options_of(source, settings.time_zone)
    spark = rows.sparkSession

    def reopened(urls: tuple[str, ...]) -> Reading:
        files = _chosen(source.format, source.declared_schema, options, urls)
        if source.format == "csv":
            return read_delimited(spark, files, ())
        if source.format == "json":
            return read_json(spark, files)
        return read_columnar(spark, files, case_sensitive=settings.case_sensitive)

    searches = []
    if SUSPECT_FILE in rows.columns and (suspects := _still_there(rows.select(SUSPECT_FILE).dropna(), source)):
        is_suspect = Sql(f"{SUSPECT_FILE} IS NOT NULL")
        searches += [replace(each, suspects=is_suspect) for each in reopened(suspects).searches]
    if SOURCE_FILE not in rows.columns:
        return replace(window, searches=tuple(searches))
    urls = cache(lambda: _still_there(rows.select(SOURCE_FILE), source))
    look_up = cache(lambda: reopened(urls()).file_schemas if urls() else None)

    def file_schemas(detail: Detail) -> list[FileSchema]:
        schemas = look_up()
        return [_in_stream_types(each, rows.schema) for each in schemas(detail)] if schemas else []

    if source.format == "json" and urls() and (fault := _fault_in(spark, source.declared_schema, options, urls())):
        url, message = fault
        # The rows of the misread file are reported as malformed. If no row has the file's URL in the same spelling, all
        # rows are reported, so that the fault is not lost.
        blamed = sql(f"{SOURCE_FILE} <=> {{}}", url) if url in urls() else TRUE
        searches.append(Search(blamed, partial(rows.where, blamed.text), f"are from a misread file: {message}"))
    has_header = source.format == "csv" and dict(options).get("header") != "false"
    return replace(window, file_schemas=file_schemas, searches=tuple(searches), names_may_be_cells=has_header)


def unclosed_quotes_in(rows: DataFrame, source: Source, zone: str) -> DataFrame | None:
    """A row, with the URL in `file`, for each unclosed quote in the CSV files that a stream's copied `rows` suspect.

    None if there is no file to search.
    """
    if not (urls := _still_there(rows.select(SUSPECT_FILE).dropna(), source)):
        return None
    files = _chosen("csv", source.declared_schema, _options_of(source, zone), urls)
    return next(
        (each.faults() for each in read_delimited(rows.sparkSession, files, ()).searches if each.hides_records), None
    )


def _options_of(source: Source, zone: str) -> tuple[tuple[str, str], ...]:
    """The options for reading single files of a stream's source.

    They include basePath, so that those files get the same partition columns as they had in the stream.
    """
    path = str(source.path)
    source = in_time_zone(source, zone) if source.format in ("csv", "json") else source
    is_a_folder = literal_path(path) == path or Path(path).is_dir()
    return tuple((({"basepath": path} if is_a_folder else {}) | lower_keys(source.options)).items())


def _chosen(
    file_format: str | None, schema: str | None, options: tuple[tuple[str, str], ...], urls: tuple[str, ...]
) -> ChosenFiles:
    return ChosenFiles.model_construct(format=file_format, declared_schema=schema, options=dict(options), urls=urls)


def _still_there(file_column: DataFrame, source: Source) -> tuple[str, ...]:
    """The distinct URLs in a frame of one column, without those whose files no longer exist.

    If any file is gone, or some row has no recorded file, one general warning is logged, which names no file.
    """
    spark = file_column.sparkSession
    spooled = [url for (url,) in file_column.distinct().collect()]
    urls = tuple(sorted(filter(None, spooled)))

    def exist(some: tuple[str, ...]) -> bool:
        files = ChosenFiles.model_construct(urls=some, options=source.options)
        return bool(on_this_machine(spark, some)) or urls_of(spark, files) is not None

    if urls and not exist(urls):
        urls = tuple(compress(urls, side_by_side(spark, exist, [(url,) for url in urls])))
    if len(urls) < len(spooled):
        _log.warning(
            "Some of this window's files are gone or were not recorded, so neither their own columns nor their text "
            "can be checked. Keep a stream's files until their windows are judged."
        )
    return urls


# Cached, because a single large file can have rows in hundreds of time windows, and each would search it again.
@lru_cache(maxsize=16)
def _fault_in(
    spark: SparkSession, schema: str | None, options: tuple[tuple[str, str], ...], urls: tuple[str, ...]
) -> tuple[str, str] | None:
    """The URL of a JSON file that Spark has misread, and a message that says how. None if there is no such file."""
    try:
        search_files(spark, _chosen("json", schema, options, urls))
    except MisreadFileError as error:
        return error.url, str(error)
    return None


def _in_stream_types(files: FileSchema, stream: StructType) -> FileSchema:
    """One file's schema, in which partition columns and columns of only nulls have the types of the whole stream.

    The few files of one window are not enough to infer the types of those columns.
    """
    from_folders = partition_columns(unquote(files.files[0]).rpartition("/")[0])

    def typed(field: StructField) -> StructField:
        is_open = field.name in from_folders or field.dataType == NullType()
        return stream[field.name] if is_open and field.name in stream.names else field

    return replace(files, schema=StructType([*map(typed, files.schema)]))
