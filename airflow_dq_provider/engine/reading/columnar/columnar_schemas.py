"""Finding the schema of each Parquet or ORC file.

Spark runs a job for each file whose schema it is asked for. To save jobs, files whose footers show the same schema are
grouped first, and Spark is asked about only one file of each group.
"""

from collections.abc import Hashable, Sequence
from functools import partial
from pathlib import Path

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import IntegerType, NullType, StructField, StructType

from airflow_dq_provider.checks.sql.table import FileSchema
from airflow_dq_provider.checks.sql.tree import Sql, quoted, sql
from airflow_dq_provider.engine.reading.files.file_schemas import grouped
from airflow_dq_provider.engine.reading.files.listing import (
    exact_path,
    ignores_corrupt_files,
    load_part,
    on_this_machine,
    whole_files,
)
from airflow_dq_provider.engine.reading.files.parquet_schema import HAS_PYARROW, WRITTEN_BY_SPARK
from airflow_dq_provider.engine.runtime.io_arguments import without
from airflow_dq_provider.engine.runtime.sail import is_sail
from airflow_dq_provider.engine.runtime.threads import side_by_side
from airflow_dq_provider.settings.sources import Source

# To compare the schemas of remote Parquet files, one Spark job reads all files of up to this size in full. For a larger
# file it is quicker to run a job that asks for just that file's schema.
_SMALL_BYTES = 8 * 2**20
_FEW_FILES = 4
# SQL for the length of the footer of the Parquet file in the column `content`. A Parquet file ends with its footer, the
# footer's length (four bytes, little-endian) and "PAR1".
_FOOTER_LENGTH = "CAST(conv(hex(concat({})), 16, 10) AS INT)".format(
    ", ".join(f"substring(content, -{place}, 1)" for place in range(5, 9))
)
_FOOTER = Sql(f"decode(substring(content, -8 - {_FOOTER_LENGTH}), 'ISO-8859-1')")
# SQL for the bytes of a Parquet footer that encode the file's schema, so that equal bytes mean equal schemas. In the
# footer's Thrift encoding, the schema ends at the first occurrence of the bytes 00 16.
_SCHEMA_BYTES = sql("substring_index({}, {}, 1)", _FOOTER, "\x00\x16")


def grouped_by_local_footers(spark: SparkSession, source: Source, urls: Sequence[str]) -> list[tuple[str, ...]] | None:
    """Group the files that surely have the same schema, by reading their footers with pyarrow.

    None if there are several files, and either they are not on this machine or pyarrow is not installed.
    """
    if len(urls) < 2:
        return [tuple(urls)] if urls else []
    if not (HAS_PYARROW and (files := on_this_machine(spark, urls))):
        return None
    return grouped({url: _schema_key(file, str(source.format)) for url, file in zip(urls, files, strict=True)})


def grouped_by_spark(spark: SparkSession, source: Source, urls: Sequence[str]) -> list[tuple[str, ...]]:
    """Group the small Parquet files that have the same schema, by comparing their footers in one Spark job.

    Each large file and each ORC file gets a group of its own. The job is skipped, and every file gets its own group, on
    Sail or if there are only a few files.
    """
    keys = {url: url for url in urls}
    # The job cuts the footer out of each file's bytes with `substring`. Sail cannot do that to a binary value, so it
    # never runs the job.
    if source.format == "parquet" and len(urls) > _FEW_FILES and not is_sail(spark):
        small = whole_files(spark, source).where(f"length <= {_SMALL_BYTES}")
        key = f"IF(substring(content, -4) = CAST('PAR1' AS BINARY), sha2({_SCHEMA_BYTES.text}, 256), url)"
        keys |= {url: digest for url, digest in small.selectExpr("url", key).collect() if url in keys}
    return grouped(keys)


def schemas_of(spark: SparkSession, source: Source, groups: Sequence[tuple[str, ...]]) -> list[FileSchema]:
    """Each distinct schema, without partition columns, together with the files that have it.

    `groups` are groups of URLs known to share a schema, so Spark is asked about only one file of each group.
    """
    found = side_by_side(spark, partial(_schema_of, spark, source), [files[0] for files in groups])
    by_url = {url: schema for files, schema in zip(groups, found, strict=True) if schema for url in files}
    keys = {id(schema): schema.json() for schema in found if schema}
    distinct = [
        FileSchema(files, by_url[files[0]]) for files in grouped({url: keys[id(by_url[url])] for url in by_url})
    ]
    return [_with_untyped_nulls(spark, source, each, distinct) for each in distinct]


def _schema_of(spark: SparkSession, source: Source, url: str) -> StructType | None:
    """Ask Spark for the schema of one file.

    If Spark finds no schema, the result is None for an ORC file, or for a source that sets ignoreCorruptFiles. In other
    cases Spark's error is raised.
    """
    options = without(source.options, "basepath")
    try:
        return spark.read.load(exact_path(spark, url), source.format, **options).schema
    except AnalysisException as error:
        may_have_none = source.format == "orc" or ignores_corrupt_files(source)
        if may_have_none and "UNABLE_TO_INFER_SCHEMA" in str(error):
            return None
        raise


def _with_untyped_nulls(
    spark: SparkSession, source: Source, file_schema: FileSchema, all_schemas: Sequence[FileSchema]
) -> FileSchema:
    """Give NullType to each INT column that holds only nulls in these files and has another type in other files.

    pandas writes a column of nulls with no type, and Spark reads that as INT. As NullType, the column takes the other
    files' type when the schemas are merged.
    """
    not_int_somewhere = {field.name for each in all_schemas for field in each.schema if field.dataType != IntegerType()}
    doubtful = [
        field for field in file_schema.schema if field.dataType == IntegerType() and field.name in not_int_somewhere
    ]
    if not doubtful:
        return file_schema
    every_file = [url for each in all_schemas for url in each.files]
    rows = load_part(spark, source, StructType(doubtful), file_schema.files, every_file)
    counts = rows.agg(*(F.count(quoted(field.name)) for field in doubtful)).collect()[0]
    untyped = {field.name for field, count in zip(doubtful, counts, strict=True) if not count}
    fields = [StructField(field.name, NullType()) if field.name in untyped else field for field in file_schema.schema]
    return FileSchema(file_schema.files, StructType(fields))


def _schema_key(file: Path, file_format: str) -> Hashable:
    """A key for grouping local files by schema: two files get equal keys only if they have the same schema."""
    import pyarrow
    from pyarrow import orc, parquet

    try:
        if file_format == "orc":
            return orc.ORCFile(file).schema.serialize().hex(), None
        footer = parquet.read_metadata(file)
    except (pyarrow.ArrowException, OSError):
        return file  # An unreadable file gets a group of its own, so that Spark opens it and reports the fault.
    # The first line of pyarrow's text for a schema is dropped, because it holds the Python object's address.
    return str(footer.schema).partition("\n")[2], (footer.metadata or {}).get(WRITTEN_BY_SPARK)
