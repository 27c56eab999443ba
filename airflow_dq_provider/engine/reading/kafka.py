"""A Kafka topic as a table: the options for Spark's connector, and what becomes of the rows that it gives."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.engine.reading.dataset import MARKED_AS_MALFORMED, RAW_RECORD, Reading
from airflow_dq_provider.engine.reading.json_files import refusing_commas
from airflow_dq_provider.engine.reading.text_files import MARKING, parsed_schema, with_mark
from airflow_dq_provider.engine.runtime.io_arguments import lower_keys, with_defaults
from airflow_dq_provider.settings.sources import Source

# Spark's own defaults pass over what is in the topic at the first start, and read aborted transactions.
_DEFAULTS = {"startingoffsets": "earliest", "kafka.isolation.level": "read_committed"}
_PLACE = ("topic", "partition", "offset", "timestamp")


def connector_options(source: Source) -> dict[str, str]:
    return with_defaults(source.options, _DEFAULTS)


def decoded(messages: DataFrame, source: Source) -> Reading:
    """With a schema each value is a JSON object of those columns. Without, it is the text column `value`."""
    text = F.col("value").cast("string")
    about = [F.col("key").cast("string").alias("kafka_key"), *(F.col(name).alias(f"kafka_{name}") for name in _PLACE)]
    if not source.declared_schema:
        return Reading(messages.select(text.alias("value"), *about))
    schema = parsed_schema(messages.sparkSession, source.declared_schema)
    # The client's options hold its password, which must not enter a plan.
    options = {name: value for name, value in lower_keys(source.options).items() if not name.startswith("kafka.")}
    record = F.from_json(text, with_mark(schema), options | refusing_commas(schema, options) | MARKING)
    cells = [record.getField(name).alias(name) for name in schema.fieldNames()]
    # A blank value gives no record at all, and so no mark.
    raw = F.when(record.isNull(), text).otherwise(record.getField(RAW_RECORD)).alias(RAW_RECORD)
    return Reading(messages.select(*cells, *about, raw), malformed=MARKED_AS_MALFORMED)
