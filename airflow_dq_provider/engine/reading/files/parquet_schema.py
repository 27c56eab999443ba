"""Reading the schema of a local Parquet source with pyarrow, which saves the job that Spark would run for it."""

import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession, types

from airflow_dq_provider.engine.reading.files.folder_columns import partition_values
from airflow_dq_provider.engine.runtime.session import has_local_paths
from airflow_dq_provider.settings.sources import Source

HAS_PYARROW = find_spec("pyarrow") is not None  # Whether pyarrow is installed. It is an optional dependency.
# The key in a Parquet footer under which Spark stores the file's schema in its own types.
WRITTEN_BY_SPARK = b"org.apache.spark.sql.parquet.row.metadata"
_PLAIN_TYPES = {
    "bool": types.BooleanType(),
    "int8": types.ByteType(),
    "int16": types.ShortType(),
    "int32": types.IntegerType(),
    "int64": types.LongType(),
    "float": types.FloatType(),
    "double": types.DoubleType(),
    "string": types.StringType(),
    "large_string": types.StringType(),
    "date32[day]": types.DateType(),
}


def spark_type(arrow_type: Any) -> types.DataType | None:
    """The Spark type of a Parquet column with this Arrow type.

    Only simple types are covered, which Spark reads the same way under any configuration. Any other gives None.
    """
    name = str(arrow_type)
    if name.startswith("decimal") and arrow_type.precision <= 38:
        return types.DecimalType(arrow_type.precision, arrow_type.scale)
    return types.TimestampType() if name.startswith("timestamp[us, tz") else _PLAIN_TYPES.get(name)


def known_schema(spark: SparkSession, source: Source) -> types.StructType | None:
    """The schema of the first file of a local Parquet source, as Spark would infer it. Spark adds partition columns.

    None for any other source, or if the Spark type of some column is not certain.
    """
    is_plain = source.format == "parquet" and source.options.keys() <= {"basePath"}
    if not (is_plain and source.path and HAS_PYARROW and has_local_paths(spark)):
        return None
    import pyarrow
    from pyarrow import parquet

    try:
        file = _first_file(Path(str(source.path)))
        if not file:
            return None
        schema = parquet.read_schema(file)
        # A partition column that is also stored in the file must get its type from the folders' names, as Spark does.
        if {name.lower() for name in partition_values(file.as_posix())} & {name.lower() for name in schema.names}:
            return None
        if written := (schema.metadata or {}).get(WRITTEN_BY_SPARK):
            return types.StructType.fromJson(json.loads(written))
    except (pyarrow.ArrowException, OSError, ValueError):
        return None
    fields = [types.StructField(each.name, found) for each in schema if (found := spark_type(each.type))]
    return types.StructType(fields) if len(fields) == len(schema) else None


def _first_file(path: Path) -> Path | None:
    """The file `path`, or else the first data file by name in that folder or in its first partition folder.

    None if the folder is empty, has other subfolders, or mixes files and folders. Spark might then not read that file.
    """
    if not path.is_dir():
        return path
    with os.scandir(path) as found:
        entries = {entry.name: entry.is_dir() for entry in found if entry.name[0] not in "._"}
    is_plain = not any(entries.values()) or all(is_folder and "=" in name for name, is_folder in entries.items())
    return _first_file(path / min(entries)) if entries and is_plain else None
