"""Converting the rows of an Iceberg snapshot to the table's current columns, on Sail.

Iceberg renames, adds, drops and widens columns without making a snapshot, and matches them by their ids. Sail can read
a chosen snapshot, but then gives the columns that the snapshot was written with.
"""

from collections.abc import Callable, Mapping
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql.tree import quoted

Json = Mapping[str, Any]
# Maps Iceberg's name for a type to Spark's, for the types whose names differ.
_SPARK_TYPES = {"timestamp": "timestamp_ntz", "timestamptz": "timestamp", "uuid": "string", "unknown": "void"}


def with_current_columns(rows: DataFrame, metadata: Json, snapshot_id: int) -> DataFrame:
    """Convert a snapshot's `rows` to the current schema in `metadata`, the content of the table's metadata file."""
    schemas = {schema["schema-id"]: schema for schema in metadata.get("schemas", ())}
    written_with = next(each for each in metadata["snapshots"] if each["snapshot-id"] == snapshot_id).get("schema-id")
    if written_with not in schemas or written_with == metadata["current-schema-id"]:
        return rows
    old, new = schemas[written_with], schemas[metadata["current-schema-id"]]
    return rows.select(*_fields(lambda name: F.col(quoted(name)), old, new))


def _fields(column_named: Callable[[str], Column], old: Json, new: Json) -> list[Column]:
    before = {field["id"]: field for field in old["fields"]}

    def value(field: Json) -> Column:
        if was := before.get(field["id"]):
            return _converted(column_named(was["name"]), was["type"], field["type"])
        default = field.get("initial-default") if isinstance(field["type"], str) else None
        return F.lit(default).cast(_spark_type(field["type"]))

    return [value(field).alias(field["name"]) for field in new["fields"]]


def _converted(column: Column, old: Any, new: Any) -> Column:
    if old == new:
        return column
    if isinstance(new, str):
        return column.cast(_spark_type(new))
    if new["type"] == "struct":
        return F.when(column.isNotNull(), F.struct(*_fields(column.getField, old, new)))
    if new["type"] == "list":
        return F.transform(column, lambda element: _converted(element, old["element"], new["element"]))
    values = F.transform(F.map_values(column), lambda value: _converted(value, old["value"], new["value"]))
    return F.map_from_arrays(F.map_keys(column), values)


def _spark_type(kind: Any) -> str:
    if isinstance(kind, str):
        return "binary" if kind.startswith("fixed") else _SPARK_TYPES.get(kind.removesuffix("_ns"), kind)
    if kind["type"] == "list":
        return f"array<{_spark_type(kind['element'])}>"
    if kind["type"] == "map":
        return f"map<{_spark_type(kind['key'])}, {_spark_type(kind['value'])}>"
    fields = (f"{quoted(field['name'])}: {_spark_type(field['type'])}" for field in kind["fields"])
    return f"struct<{', '.join(fields)}>"
