"""Reading a source that the settings name."""

from collections.abc import Collection

from pyspark.sql import SparkSession

from airflow_dq_provider.engine.dataset import Reading
from airflow_dq_provider.engine.text_files import read_delimited, read_json
from airflow_dq_provider.model.settings import Source


def read_source(spark: SparkSession, source: Source, text_columns: Collection[str]) -> Reading:
    if source.format == "csv":
        return read_delimited(spark, source, text_columns)
    if source.format == "json":
        return read_json(spark, source)
    frame = spark.read.load(source.path, source.format, source.declared_schema, **source.options)
    is_files = source.format in ("parquet", "orc")
    return Reading(frame, source.format if is_files else None, is_stored=is_files)
