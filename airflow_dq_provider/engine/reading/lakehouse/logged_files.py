"""The data files of one version of a Delta or Iceberg table, read from the table's log. No data file is opened."""

import json
import re
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from pyspark.sql import SparkSession

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.engine.reading.files.folder_columns import partition_values
from airflow_dq_provider.engine.reading.files.listing import exact_path, whole_files_at
from airflow_dq_provider.engine.reading.lakehouse.data_files import DataFile, Extent, extents_of_values
from airflow_dq_provider.engine.reading.lakehouse.table_logs import Log, iceberg_log, log_files
from airflow_dq_provider.engine.runtime.sail import is_sail

# Matches a Delta checkpoint that is a single file. A checkpoint that is split over several files is not used, because
# some of those files may be missing.
_SINGLE_CHECKPOINT = re.compile(r"/\d{20}\.checkpoint\.parquet$")
_COMMIT = re.compile(r"/\d{20}\.json$")
# If a Delta log has more commits than this since its last checkpoint, it is not replayed to list the table's files.
_MOST_COMMITS = 2000
_DELETED = 2  # In an Iceberg manifest, this `status` marks a file that is no longer in the table.
_DATA = 0  # In an Iceberg manifest, this `content` marks a data file, as opposed to a delete file.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def delta_files(
    spark: SparkSession, path: str, version: int, columns: Collection[str], options: Mapping[str, str]
) -> list[DataFile] | None:
    """The data files of one version of a Delta table, each with the minimum and maximum of `columns`.

    The names in `columns` must be in lower case. The files are worked out from the last checkpoint and the commits
    since. The result is None if those are incomplete, too many, or in a form that is not supported.
    """
    numbers = {url: number for url, number in log_files(spark, path, "delta", options).items() if number <= version}
    checkpoints = [(number, url) for url, number in numbers.items() if _SINGLE_CHECKPOINT.search(url)]
    since, checkpoint = max(checkpoints, default=(-1, None))
    commits = [url for url, number in numbers.items() if number > since and _COMMIT.search(url)]
    if len(commits) != version - since or len(commits) > _MOST_COMMITS:
        return None
    live: dict[tuple[str, str], Mapping[str, Any]] = {}
    if checkpoint:
        state = spark.read.load(exact_path(spark, checkpoint), "parquet", **options)
        if "sidecar" in state.columns and state.where("sidecar IS NOT NULL").select("sidecar").take(1):
            # This Delta checkpoint lists the table's files in separate "sidecar" files, which this function does not
            # read.
            return None
        added = state.where("add IS NOT NULL").select("add.*")
        # Statistics on each data file make up most of a Delta checkpoint. They are not fetched if `columns` are all
        # partition columns, because the checkpoint has those values in another field.
        are_needed = any(set(columns) - set(map(str.lower, row.partitionValues)) for row in added.take(1))
        kept = {"path", "deletionVector", "modificationTime", "partitionValues", *(["stats"] if are_needed else [])}
        rows = added.select(*kept.intersection(added.columns)).collect()
        live = {_delta_key(each): each for each in (row.asDict(recursive=True) for row in rows)}
    texts = whole_files_at(spark, commits, options).select("url", "content").collect() if commits else []
    for _, content in sorted(texts, key=lambda row: row.url):
        for action in map(json.loads, filter(None, content.splitlines())):
            if action.get("remove"):
                live.pop(_delta_key(action["remove"]), None)
            elif action.get("add"):
                live[_delta_key(action["add"])] = action["add"]
    return [DataFile(f"{key} {add['modificationTime']}", _delta_extents(add)) for key, add in live.items()]


def _delta_key(action: Mapping[str, Any]) -> tuple[str, str]:
    """What Delta identifies a file by: its path, and the deletion vector that marks its deleted rows."""
    vector = action.get("deletionVector") or {}
    return action["path"], f"{vector.get('pathOrInlineDv')} {vector.get('offset')}"


def _delta_extents(add: Mapping[str, Any]) -> dict[str, Extent]:
    stats = exact_json.loads(add.get("stats") or "{}")
    least, greatest = stats.get("minValues") or {}, stats.get("maxValues") or {}
    of_data: dict[str, Extent] = {
        name.lower(): (str(least[name]), str(greatest[name]))
        for name in least
        if isinstance(least[name], str | int) and isinstance(greatest.get(name), str | int)
    }
    # For a table that is partitioned by a timestamp, Delta writes the value in the writer's time zone, without naming
    # the zone. Such a value is left out, because it could wrongly rule the file out of a partition.
    values = add["partitionValues"].items()
    return of_data | extents_of_values({k: v for k, v in values if not re.search(r" \d\d:\d\d:[\d.]+$", v or "")})


def iceberg_files(spark: SparkSession, log: Log, snapshot_id: int, options: Mapping[str, str]) -> list[DataFile]:
    """The data files and delete files in one snapshot of an Iceberg table."""
    with_metadata = log if log.metadata else iceberg_log(spark, log.metadata_file, options)
    metadata = (with_metadata and with_metadata.metadata) or {}
    schemas = [each for each in metadata.get("schemas", ()) if each["schema-id"] == metadata["current-schema-id"]]
    fields = {field["id"]: field for schema in schemas for field in schema["fields"]}
    if is_sail(spark):  # Sail has no metadata tables, but can read the manifests, which are Avro files.
        (snapshot,) = (each for each in metadata["snapshots"] if each["snapshot-id"] == snapshot_id)
        listed = spark.read.load(exact_path(spark, snapshot["manifest-list"]), "avro").select("manifest_path")
        manifests = [exact_path(spark, url) for (url,) in listed.collect()]
        entries = spark.read.load(manifests, "avro").select("status", "data_file").collect() if manifests else []
        files = [entry.data_file for entry in entries if entry.status != _DELETED]
    else:
        table = spark.read.load(f"{log.metadata_file}#files", "iceberg", versionAsOf=str(snapshot_id), **options)
        files = table.select("content", "file_path", "lower_bounds", "upper_bounds").collect()
    return [DataFile(file.file_path, _iceberg_extents(file, fields)) for file in files]


def _iceberg_extents(file: Any, fields: Mapping[int, Mapping[str, Any]]) -> dict[str, Extent]:
    """Each column's minimum and maximum in an Iceberg file, from the manifest's lower and upper bounds.

    For a column without bounds, a folder such as `day=2024-01-31` in the file's path gives the value.
    """
    least, greatest = dict(file.lower_bounds or ()), dict(file.upper_bounds or ())
    folders = partition_values(file.file_path).items()
    found = extents_of_values({name: value for name, value in folders if re.fullmatch(r"[\d-]+", value or "")})
    # An Iceberg delete file lists rows to remove from other files. Its own minimum and maximum values do not say which
    # rows those are, so they are not used.
    if getattr(file, "content", _DATA) != _DATA:
        return found
    for field_id in fields.keys() & least.keys() & greatest.keys():
        low, high = (_iceberg_text(each[field_id], fields[field_id]["type"]) for each in (least, greatest))
        if low and high:
            found[fields[field_id]["name"].lower()] = low, high
    return found


def _iceberg_text(bound: bytes, iceberg_type: object) -> str | None:
    """Decode a column's minimum or maximum in one file from Iceberg's binary form into text.

    The result is None for types by which tables are not normally partitioned, such as doubles.
    """
    number = int.from_bytes(bound, "little", signed=True)
    try:
        match iceberg_type:
            case "string":
                return bytes(bound).decode()
            case "int" | "long":
                return str(number)
            case "date":
                return (_EPOCH + timedelta(days=number)).date().isoformat()
            case "timestamp" | "timestamptz":
                moment = _EPOCH + timedelta(microseconds=number)
                return moment.replace(tzinfo=UTC if iceberg_type == "timestamptz" else None).isoformat()
    except (OverflowError, UnicodeDecodeError):
        pass
    return None
