"""Writing an output's files on Sail, so that they hold the same values as the files that Spark would write.

Sail's own writers differ from Spark's. For example, they write NaN to JSON as null, and ignore most options.
"""

import io
from uuid import uuid4

from pyspark.sql import DataFrame

from airflow_dq_provider.checks.sql.columns import ColumnType, Kind
from airflow_dq_provider.checks.sql.sail.json_objects import json_object, json_value
from airflow_dq_provider.checks.sql.tree import Sql, only, present, quoted, sql
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.engine.reading.files.listing import plain_path
from airflow_dq_provider.engine.runtime.copies import copy_of
from airflow_dq_provider.engine.runtime.io_arguments import lower_keys, with_defaults
from airflow_dq_provider.engine.storage.folders import OutputFolder
from airflow_dq_provider.engine.storage.manifests import SUCCESS
from airflow_dq_provider.settings.sources import Output

# The options that Sail's writers obey, by format. They ignore any other option without a word.
_OPTIONS = {"csv": ("compression", "delimiter", "header", "nullValue", "sep"), "json": ("compression",)}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"  # Spark's name for the partition folder of null and empty values.


def stage_on_sail(rows: DataFrame, output: Output, folder: OutputFolder) -> int:
    """Write the rows to the folder's temporary place, from which a commit later takes them, and return their number."""
    _require_known_options(output)
    spark, is_parquet = rows.sparkSession, output.format == "parquet"
    url = plain_path(spark, folder.staging_url)
    # Sail cannot count rows as it writes them. So Parquet rows are counted afterwards, from the files' footers. Rows of
    # any other format are first copied, so that the rows counted are the rows written.
    rows = rows if is_parquet else copy_of(rows)
    options = with_defaults(output.writer_options, {"header": "true"} if output.format == "csv" else {})
    file_format = "text" if output.format == "json" else output.format
    _as_written(rows, output).write.save(url, file_format, "overwrite", output.partition_by or None, **options)
    if output.format == "json":
        folder.rename_staged(".txt", ".json")
    count = (spark.read.parquet(url) if is_parquet else rows).count()
    # For no rows, Spark writes one empty file, which tells readers the columns. Sail writes none, so it is added here.
    if not count and not output.partition_by:
        folder.add_staged(f"part-00000-{uuid4()}-c000.{output.format}", _empty_file(rows, output))
    folder.add_staged(SUCCESS, b"")
    return count


def _require_known_options(output: Output) -> None:
    if not (known := _OPTIONS.get(output.format)):
        return
    # An option with a dot in its name is for the file system, and not for the format.
    given = [name for name in output.writer_options if "." not in name]
    if ignored := [name for name in given if name.lower() not in map(str.lower, known)]:
        raise UsageError(
            f"Sail would ignore the option {ignored[0]} of the output {output.place}. It takes {', '.join(known)} and "
            "partitionBy. Remove the option, or run on Spark with Java."
        )


def _as_written(rows: DataFrame, output: Output) -> DataFrame:
    """Convert to text whatever Sail's writer would get wrong. For JSON, that is the whole row."""
    if output.format not in ("csv", "json") and not output.partition_by:
        return rows
    # Spark names the folders as partitionBy spells a column, in any letter case. Sail needs the column renamed to that.
    in_folders = {name.lower(): name for name in output.partition_by}
    columns = [(field.name, Sql(quoted(field.name)), ColumnType.of(field.dataType)) for field in rows.schema]
    folders = {
        in_folders[name.lower()]: sql("coalesce(nullif(CAST({} AS STRING), ''), {})", value, _NULL_PARTITION)
        for name, value, _ in columns
        if name.lower() in in_folders
    }
    in_files = [column for column in columns if column[0].lower() not in in_folders]
    if output.format == "json":
        cells = {"dq_json": json_object(in_files)}
    else:
        cells = {name: _csv_cell(value, kind) if output.format == "csv" else value for name, value, kind in in_files}
    return rows.selectExpr(*(f"{value.text} AS {quoted(name)}" for name, value in (cells | folders).items()))


def _csv_cell(value: Sql, of_type: ColumnType) -> Sql:
    if of_type.kind in (Kind.ARRAY, Kind.MAP, Kind.STRUCT):
        return only(json_value(value, of_type), present(value))
    if of_type.kind is Kind.FLOAT:  # Sail writes an infinite number as `inf`, which Spark cannot read back.
        return sql("""nullif(replace({}, '"', ''), 'null')""", json_value(value, of_type))
    return value


def _empty_file(rows: DataFrame, output: Output) -> bytes:
    content = io.BytesIO()
    if output.format == "parquet":
        from pyarrow import parquet

        parquet.write_table(rows.limit(0).toArrow(), content)
    elif output.format == "csv" and (options := lower_keys(output.options)).get("header") != "false":
        names = ('"' + name.replace('"', '""') + '"' for name in rows.columns)
        content.write(f"{options.get('sep', options.get('delimiter', ',')).join(names)}\n".encode())
    return content.getvalue()
