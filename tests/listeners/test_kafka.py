"""Tests of the Kafka listeners. They send to librdkafka's mock cluster, and a real consumer reads the messages back."""

import json
from decimal import Decimal
from uuid import uuid4

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from airflow_dq_provider import validate
from airflow_dq_provider.listeners.kafka_wire import Delivery
from airflow_dq_provider.listeners.plugin_calls import load
from tests.listeners import servers
from tests.listeners.runs import finding, many_failures, settings_of, tell
from tests.support import shop
from tests.support.checking import frame
from tests.support.databases import free_port


class Cluster:
    def __init__(self, registry, registry_url):
        self._keeper = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = self._keeper.list_topics(timeout=30).brokers.values()
        self.address, self.registry = f"{broker.host}:{broker.port}", registry
        self.avro = {"schema_registry_url": registry_url, "schema_registry_username": "dq"}
        self.avro["schema_registry_password"] = "hunter2"

    def entry(self, kind="kafka", **keys):
        return {"type": kind, "bootstrap_servers": self.address, "topic": self.topic(), **keys}

    def topic(self):
        self._keeper.list_topics(name := uuid4().hex, timeout=30)
        return name

    def messages(self, topic):
        options = {"group.id": "test", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        consumer = Consumer({"bootstrap.servers": self.address, "enable.auto.commit": False, **options})
        waiting, found = set(range(4)), []
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in waiting])
        while waiting:
            message = consumer.poll(60)
            if message.error():
                assert message.error().code() == KafkaError._PARTITION_EOF
                waiting.discard(message.partition())
            else:
                found.append(message)
        consumer.close()
        return found

    def read(self, topic, *, is_avro):
        if not is_avro:
            return [json.loads(each.value(), parse_float=Decimal) for each in self.messages(topic)]
        registry = SchemaRegistryClient({"url": self.avro["schema_registry_url"], "basic.auth.user.info": "dq:hunter2"})
        decode = AvroDeserializer(registry, conf={"subject.name.strategy": lambda context, _: f"{context.topic}-value"})
        return [decode(each.value(), SerializationContext(topic, MessageField.VALUE)) for each in self.messages(topic)]


@pytest.fixture(scope="module")
def kafka():
    with servers.http_server(registry := servers.Registry()) as url:
        yield Cluster(registry, url)


@pytest.mark.parametrize("is_avro", [False, True], ids=["json", "avro"])
def test_a_run_sends_its_measurements_results_and_failing_rows(spark, kafka, is_avro):
    exact = Decimal("12345678901234567890.01")
    rows = [(1, exact, None), (2, None, None), (3, Decimal(1), "c")]
    rules = [shop.rule("note", column="note"), shop.rule("amount", column="amount", action="drop"), shop.rule("id")]
    rules.append(shop.rule("top", expectation_type="expect_column_max_to_be_between", kwargs={"max_value": 5}))
    registry = kafka.avro if is_avro else {}
    events, errors = kafka.entry(results_topic=kafka.topic(), **registry), kafka.entry("kafka_errors", **registry)
    source = {"orders": {"table": "orders", "key_fields": "id"}} if is_avro else {}
    settings = {"listeners": [events, errors], "allow_notifications": False, "sources": source}
    orders = frame(spark, "id INT, amount DECIMAL(22, 2), note STRING", rows)
    report = validate(rules, {"orders": orders}, settings=settings)
    assert report.run.listener_errors is None

    def value(cell):
        return json.loads(cell, parse_float=Decimal) if is_avro else cell

    control = kafka.read(events["topic"], is_avro=is_avro)
    steps = [("start", "running"), ("checkpoint", "running"), ("completion", "failed")]
    assert [(each["event"], each["status"]) for each in control] == steps
    (table,), measured = control[1]["tables"], {each["rule_id"]: each for each in control[1]["measurements"]}
    assert (table["input_count"], table["error_count"], table["output_count"]) == (3, 2, 2)
    assert (value(measured["top"]["observed_value"]), measured["note"]["unexpected_count"]) == (3, 2)
    results = {each["rule_id"]: each["status"] for each in kafka.read(events["results_topic"], is_avro=is_avro)}
    assert results == {"note": "failed", "amount": "failed", "id": "passed", "top": "passed"}
    failing = kafka.read(errors["topic"], is_avro=is_avro)
    assert sorted((each["rule_id"], *value(each["row"]).values()) for each in failing) == [
        ("amount", 2, None, None),
        ("note", 1, exact, None),
        ("note", 2, None, None),
    ]
    ids = {each["record_id"] for each in failing}
    assert ids == {'{"id":1}', '{"id":2}'} if is_avro else [*map(len, ids)] == [64, 64]
    assert ({f"{errors['topic']}-key", f"{errors['topic']}-value"} <= set(kafka.registry.subjects)) == is_avro


def test_aggregated_results_and_measurements_are_split_below_the_limit(kafka):
    entry = kafka.entry(results_topic=kafka.topic(), max_message_bytes=50_000)
    findings = many_failures()[:600]
    assert tell(settings_of(entry, aggregated_kafka_output=True), *findings).run.listener_errors is None
    batches, control = (kafka.messages(entry[topic]) for topic in ("results_topic", "topic"))
    assert 25_000 < max(len(each.value()) for each in [*batches, *control]) < 50_000
    expected, parts = sorted(rule.rule_id for rule, _, _ in findings), [json.loads(each.value()) for each in control]
    assert sorted(result["rule_id"] for each in batches for result in json.loads(each.value())) == expected
    assert sorted(each["rule_id"] for part in parts for each in part["measurements"]) == expected
    assert [(part["part"], part["parts"]) for part in parts] == [(n + 1, len(parts)) for n in range(len(parts))]


def test_what_was_not_delivered_is_reported(kafka):
    no_broker = kafka.entry(bootstrap_servers=f"127.0.0.1:{free_port()}", options={"message.timeout.ms": 100})
    too_large = kafka.entry(topic=None, results_topic=kafka.topic(), max_message_bytes=2000)
    refused = kafka.entry(**kafka.avro | {"schema_registry_password": "wrong-hunter2"})
    kerberos = kafka.entry(security_protocol="SASL_SSL")
    report = tell(settings_of(kerberos, no_broker, too_large, refused), finding("a", description="x" * 3000))
    causes = ["--no-binary confluent-kafka", "1 message not delivered", "too large", "Unauthorized"]
    assert [cause in error for cause, error in zip(causes, report.run.listener_errors, strict=True)] == [True] * 4
    assert "hunter2" not in str(report.run.listener_errors)


def test_rows_that_the_executors_could_not_deliver_are_counted(spark, kafka):
    entry = kafka.entry("kafka_errors", max_message_bytes=2000)
    orders = frame(spark, "id INT, note STRING", [(None, "x" * 3000), (None, "y" * 3000), (None, "short")])
    (error,) = validate([shop.rule("id")], {"orders": orders}, settings={"listeners": entry}).run.listener_errors
    assert ("2 messages not delivered" in error, len(kafka.messages(entry["topic"]))) == (True, 1)


def test_failing_rows_are_sent_from_sail(sail, kafka):
    entry, orders = kafka.entry("kafka_errors"), frame(sail, "id INT, note STRING", [(None, "x"), (1, "y")])
    assert validate([shop.rule("id")], {"orders": orders}, settings={"listeners": entry}).run.listener_errors is None
    assert [each["row"] for each in kafka.read(entry["topic"], is_avro=False)] == [{"id": None, "note": "x"}]


def test_a_login_is_never_sent_in_the_clear_unless_asked():
    login = {"username": "dq", "password": "hunter2", "client_id": "mine"}
    entry = {"type": "kafka", "bootstrap_servers": f"127.0.0.1:{free_port()}", "topic": "t", **login}
    settings = settings_of(entry)
    config = load(settings.listeners[0], settings)._cluster.config
    assert [config[key] for key in ("security.protocol", "sasl.mechanism", "client.id")] == [
        "sasl_ssl",
        "PLAIN",
        "mine",
    ]


def test_messages_wait_for_room_in_a_full_queue(kafka):
    delivery = Delivery({"bootstrap.servers": kafka.address, "queue.buffering.max.messages": 3})
    sent = [(b"key", b"%d" % number) for number in range(20)]
    assert delivery.send(topic := kafka.topic(), sent) == (0, "")
    assert [(each.key(), each.value()) for each in kafka.messages(topic)] == sent


def test_a_message_larger_than_the_whole_queue_is_reported_as_lost(kafka):
    delivery = Delivery({"bootstrap.servers": kafka.address, "queue.buffering.max.kbytes": 1})
    lost, cause = delivery.send(kafka.topic(), [(b"large", b"x" * 2000), (b"small", b"x")])
    assert (lost, "queue.buffering.max.kbytes" in cause) == (1, True)
