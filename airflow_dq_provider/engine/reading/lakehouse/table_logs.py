"""Finding which versions a Delta or Iceberg table has.

Usually the table's log files are fetched through Spark or Sail and parsed here, because Sail has no command that lists
versions. For a catalog table on Spark with Java, SQL is used instead, because only the catalog may have the credentials
or know the newest commits.
"""

import gzip
import json
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from pyspark.sql import SparkSession

from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.files.listing import folder_source, urls_at, urls_of, whole_files_at
from airflow_dq_provider.engine.reading.files.sail_files import urls_under
from airflow_dq_provider.engine.reading.lakehouse.catalog import CatalogTable
from airflow_dq_provider.engine.runtime.io_arguments import literal_path
from airflow_dq_provider.engine.runtime.sail import is_sail
from airflow_dq_provider.engine.runtime.session import has_local_paths
from airflow_dq_provider.engine.runtime.spark_errors import blame

# The name of an Iceberg table's default branch. A Delta table's newest version is filed under this name too.
MAIN = "main"
METADATA_FILE = re.compile(r"(.*)/metadata/v?(\d+)[^/]*\.metadata\.json(?:\.gz)?")

_LOG_FOLDERS = {"delta": "_delta_log", "iceberg": "metadata"}
_LOG_FILES = {"delta": re.compile(r"(.*)/_delta_log/(\d{20})\.(?:json|checkpoint[^/]*)"), "iceberg": METADATA_FILE}
# SQL for the time of a Delta commit, in milliseconds since 1970. That is the commit file's modification time, unless
# the table records an `inCommitTimestamp` in the file's first line.
_COMMIT_TIME = """coalesce(
    try_cast(regexp_extract(CAST(content AS STRING), '^[{]"commitInfo":[{].*?"inCommitTimestamp":([0-9]+)') AS BIGINT),
    unix_millis(modificationTime))"""


@dataclass(frozen=True)
class Log:
    """The versions of a table. A version is Delta's number of a commit, or Iceberg's id of a snapshot."""

    # Maps each branch or tag to the version that it points to. Empty for an Iceberg table that was never written.
    heads: Mapping[str, int]
    # A function that lists the table's history, as pairs of a time (in milliseconds since 1970) and the version that
    # became current then.
    history: Callable[[], Sequence[tuple[int, int]]]
    metadata_file: str = ""  # For Iceberg, the path of the metadata file that lists these versions.
    tags: Collection[str] = ()  # The names in `heads` that are tags, and not branches.
    metadata: Mapping[str, Any] | None = None  # The content of `metadata_file`, if it was read.


def format_at(spark: SparkSession, path: str, options: Mapping[str, str]) -> str | None:
    """The format, "delta" or "iceberg", of the table whose top folder is `path`.

    None if the path is no such folder, or cannot be read.
    """
    folders = [f"{path.rstrip('/')}/{name}" for name in _LOG_FOLDERS.values()]
    if has_local_paths(spark) and path.startswith("/") and not any(map(os.path.isdir, folders)):
        return None
    # One listing looks for the logs of both formats. Each name in the glob starts with "./", because Hadoop looks a
    # name up directly only if it has a slash, and otherwise lists the whole folder.
    either = f"{literal_path(path.rstrip('/'))}/{{./_delta_log,./metadata}}"
    try:
        urls = urls_under(spark, folders) if is_sail(spark) else urls_at(spark, either, options) or []
    except Exception as error:
        blame(error)  # This raises only if Spark has failed. Other errors recur when the source is read.
        return None
    return next((name for name, log_file in _LOG_FILES.items() if any(map(log_file.fullmatch, urls))), None)


def log_files(spark: SparkSession, path: str, table_format: str, options: Mapping[str, str]) -> dict[str, int]:
    """Map the URL of each file in a Delta or Iceberg table's log to the version number in the file's name."""
    urls = urls_of(spark, folder_source(literal_path(f"{path.rstrip('/')}/{_LOG_FOLDERS[table_format]}"), options))
    return {url: int(found[2]) for url in urls or () if (found := _LOG_FILES[table_format].fullmatch(url))}


def delta_log(spark: SparkSession, path: str, options: Mapping[str, str]) -> Log:
    if not (numbers := log_files(spark, path, "delta", options)):
        raise RuleError(f"{path} has no commit in _delta_log, so it is no Delta table; correct its path or format")

    def history() -> list[tuple[int, int]]:
        commits = whole_files_at(spark, [url for url in numbers if re.search(r"/\d+\.json$", url)], options)
        return [(time, numbers[url]) for url, time in commits.selectExpr("url", _COMMIT_TIME).collect()]

    return Log({MAIN: max(numbers.values())}, history)


def newest_metadata_file(spark: SparkSession, path: str, options: Mapping[str, str]) -> str:
    """The path of the metadata file with the highest number in an Iceberg table's folder."""
    if not (numbers := log_files(spark, path, "iceberg", options)):
        raise RuleError(
            f"{path} has no metadata/*.metadata.json, so it is no Iceberg table; correct its path or format"
        )
    highest = max(numbers.values())
    newest, *rivals = (unquote(url) for url, number in numbers.items() if number == highest)
    # The folder may still hold the metadata files of a dropped table. A new table numbers its files from the start
    # again, so the highest number could be the dropped table's. Two files with the lowest number, or a gap in the
    # numbers, hint at that. The table ids in the oldest and newest files are then compared.
    lowest = min(numbers.values())
    oldest = [unquote(url) for url, number in numbers.items() if number == lowest]
    if len(oldest) > 1 or len(set(numbers.values())) <= highest - lowest:
        ours = _table_id(spark, newest, options)
        rivals += [file for file in oldest if _table_id(spark, file, options) != ours]
    if rivals:
        raise RuleError(
            f"both {newest} and {rivals[0]} may be its current metadata, which only its catalog knows; "
            "use its name in the catalog, or make the right file the path, with `format: iceberg`"
        )
    return newest


def _table_id(spark: SparkSession, metadata_file: str, options: Mapping[str, str]) -> str | None:
    log = iceberg_log(spark, metadata_file, options)
    return log.metadata.get("table-uuid") if log and log.metadata else None


def iceberg_log(spark: SparkSession, metadata_file: str, options: Mapping[str, str]) -> Log | None:
    """The versions that one Iceberg metadata file lists. None if the file does not exist."""
    if not (urls := urls_at(spark, literal_path(metadata_file), options)):
        return None
    with suppress(ValueError, LookupError, OSError, EOFError):
        ((content,),) = whole_files_at(spark, urls, options).select("content").collect()
        metadata = json.loads(gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content)
        current = metadata.get("current-snapshot-id")
        heads = {} if current in (None, -1) else {MAIN: current}
        refs = metadata.get("refs", {})
        heads |= {name: ref["snapshot-id"] for name, ref in refs.items()}
        history = [(each["timestamp-ms"], each["snapshot-id"]) for each in metadata.get("snapshot-log", ())]
        tags = [name for name in refs if refs[name]["type"] == "tag"]
        return Log(heads, lambda: history, metadata_file, tags, metadata)
    raise RuleError(f"{metadata_file} is not whole Iceberg metadata; repair or remove it")


def catalog_log(spark: SparkSession, table: CatalogTable) -> Log:
    """The versions of a Delta or Iceberg table in the catalog, from DESCRIBE HISTORY or Iceberg's metadata tables."""

    def pairs(query: str, *columns: str) -> list[tuple[int, int]]:
        return [(first, second) for first, second in spark.sql(query).selectExpr(*columns).collect()]

    if table.format == "delta":
        commits = f"DESCRIBE HISTORY {table.name}"
        newest = spark.sql(f"{commits} LIMIT 1").collect()[0]["version"]
        return Log({MAIN: newest}, lambda: pairs(commits, "unix_millis(timestamp)", "version"))
    files = spark.sql(f"SELECT file FROM {table.name}.metadata_log_entries ORDER BY timestamp DESC LIMIT 1").collect()
    refs = spark.sql(f"SELECT * FROM {table.name}.refs").collect()
    return Log(
        {ref["name"]: ref["snapshot_id"] for ref in refs},
        lambda: pairs(f"SELECT * FROM {table.name}.history", "unix_millis(made_current_at)", "snapshot_id"),
        files[0]["file"],
        [ref["name"] for ref in refs if ref["type"] == "TAG"],
    )
