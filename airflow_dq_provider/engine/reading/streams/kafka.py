"""Reading a Kafka topic as a table: the options for Spark's connector, and the decoding of messages into columns."""

from typing import cast

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from airflow_dq_provider.checks.sql.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.sql.tree import any_of
from airflow_dq_provider.engine.reading.dataset import MARKED_AS_MALFORMED, RAW_RECORD, Reading
from airflow_dq_provider.engine.reading.json.json_files import has_more_text, refusing_commas
from airflow_dq_provider.engine.reading.text.text_files import KEEPING_RAW_RECORDS, parsed_schema, with_raw_record
from airflow_dq_provider.engine.reading.text.thousands_separators import stray_commas
from airflow_dq_provider.engine.runtime.io_arguments import lower_keys, with_defaults
from airflow_dq_provider.settings.sources import Source

# Our defaults for the Kafka connector: start at the oldest message, and read only committed ones. A Spark stream would
# otherwise skip the messages that the topic already holds, and would read aborted transactions.
_DEFAULTS = {"startingoffsets": "earliest", "kafka.isolation.level": "read_committed"}
_POSITION_COLUMNS = ("topic", "partition", "offset", "timestamp")


def connector_options(source: Source) -> dict[str, str]:
    return with_defaults(source.options, _DEFAULTS)


def decoded(messages: DataFrame, source: Source) -> Reading:
    """Turn Kafka messages into rows, with each message's key and position in the columns `kafka_*`.

    If the source declares a schema, each value is parsed as a JSON object with those columns. Otherwise the value
    becomes the text column `value`.
    """
    messages, text = messages.withColumn("value", F.col("value").cast("string")), F.col("value")
    message_columns = [
        F.col("key").cast("string").alias("kafka_key"),
        *(F.col(name).alias(f"kafka_{name}") for name in _POSITION_COLUMNS),
    ]
    if not source.declared_schema:
        return Reading(messages.select(text.alias("value"), *message_columns))
    schema = parsed_schema(messages.sparkSession, source.declared_schema)
    # The options for the Kafka client (`kafka.*`) are not passed to from_json. They can hold a password, which Spark
    # would show in a query plan.
    options = {name: value for name, value in lower_keys(source.options).items() if not name.startswith("kafka.")}
    record = F.from_json(
        text, with_raw_record(schema), options | refusing_commas(schema, options) | KEEPING_RAW_RECORDS
    )
    cells = [record.getField(name).alias(name) for name in schema.fieldNames()]
    is_misread = has_more_text(options)
    if "locale" in options:
        (as_text,), has_a_stray_comma = stray_commas([StructField(f"{HIDDEN_PREFIX}record", schema)], options)
        messages = messages.withColumn(as_text.name, F.from_json(text, cast(StructType, as_text.dataType), options))
        is_misread = any_of(is_misread, has_a_stray_comma)
    # `raw` is the text of a malformed message, and null for a sound one. from_json reports most malformed messages
    # itself. This adds the two kinds that it misses: a blank message, and one that it misreads, such as JSON followed
    # by more text.
    raw = (
        F.when(record.isNull() | F.expr(is_misread.text), text).otherwise(record.getField(RAW_RECORD)).alias(RAW_RECORD)
    )
    return Reading(messages.select(*cells, *message_columns, raw), malformed=MARKED_AS_MALFORMED)
