"""Tests of Kafka as a stream's source, without Spark's Kafka connector, which is not installed.

They check the options that the connector would get, and the parsing of rows shaped like those that it returns.
"""

from datetime import UTC, datetime

from airflow_dq_provider.engine.reading.streams import kafka
from airflow_dq_provider.settings.sources import Source
from tests.support.checking import frame

OPTIONS = {"kafka.bootstrap.servers": "127.0.0.1:1", "subscribe": "orders", "kafka.sasl.jaas.config": "hunter2"}
MESSAGE = "key BINARY, value BINARY, topic STRING, partition INT, offset BIGINT, timestamp TIMESTAMP, timestampType INT"
SENT = datetime(2024, 1, 1, tzinfo=UTC)


def source(schema=None, **options):
    return Source.model_validate({"format": "kafka", "schema": schema, "options": OPTIONS | options})


def messages(spark, *values):
    return frame(spark, MESSAGE, [(b"k", value, "orders", 0, place, SENT, 0) for place, value in enumerate(values)])


def test_a_topic_is_read_from_its_start_unless_the_options_say_otherwise():
    committed = {"kafka.isolation.level": "read_committed"}
    assert kafka.connector_options(source()) == OPTIONS | committed | {"startingoffsets": "earliest"}
    latest = {"startingOffsets": "latest"}
    assert kafka.connector_options(source(**latest)) == OPTIONS | committed | latest


def test_values_are_json_and_those_that_do_not_parse_are_marked(spark):
    values = [b'{"id": 1, "day": "02.01.2024"}', b'{"id": "x"}', b"\xff\x00", b" ", b"[1]", None]
    reading = kafka.decoded(messages(spark, *values), source("id BIGINT, day DATE", dateFormat="dd.MM.yyyy"))
    rows = reading.frame.selectExpr("kafka_offset", "id", "string(day)", reading.malformed.text).collect()
    assert sorted(map(tuple, rows)) == [
        (0, 1, "2024-01-02", False),
        *((offset, None, None, True) for offset in (1, 2, 3, 4)),
        (5, None, None, False),
    ]


def test_the_brokers_login_is_not_in_the_plan_that_parses_the_messages(spark):
    reading = kafka.decoded(messages(spark, b"{}"), source("id BIGINT"))
    assert "hunter2" not in reading.frame._jdf.queryExecution().toString()


def test_a_number_with_a_comma_is_marked_and_not_misread(spark):
    reading = kafka.decoded(messages(spark, b'{"due": "1,5"}', b'{"due": "1.5"}'), source("due DECIMAL(9,1)"))
    rows = reading.frame.selectExpr("kafka_offset", "string(due)", reading.malformed.text).collect()
    assert sorted(map(tuple, rows)) == [(0, None, True), (1, "1.5", False)]


def marks(spark, *values, **options):
    """Parse messages that have one decimal, `due`, and return whether each was marked as malformed."""
    reading = kafka.decoded(messages(spark, *values), source("due DECIMAL(9,1)", **options))
    return [row[1] for row in sorted(reading.frame.selectExpr("kafka_offset", reading.malformed.text).collect())]


def test_a_comma_that_the_locale_would_drop_is_marked_unless_it_separates_thousands(spark):
    assert marks(spark, b'{"due": "1,500"}', b'{"due": "1,5"}', locale="en-US") == [False, True]


def test_a_message_with_two_json_records_is_marked(spark):
    assert marks(spark, b'{"due": 1}', b'{"due": 1}{"due": -1}', locale="en-US") == [False, True]


def test_without_a_schema_the_value_is_text(spark):
    rows = kafka.decoded(messages(spark, "é".encode()), source()).frame
    assert rows.selectExpr("value", "kafka_key", "kafka_topic", "unix_seconds(kafka_timestamp)").collect() == [
        ("é", "k", "orders", SENT.timestamp())
    ]
