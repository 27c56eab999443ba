"""The two Kafka plugins: `KafkaEvents` sends a run's status and results, and `KafkaErrors` its failing rows."""

import json
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Any, TypeVar

from pydantic import BaseModel

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.listeners import kafka_messages as messages
from airflow_dq_provider.listeners.base import Event, FailingRows, Listener, ListenerError, RowSender
from airflow_dq_provider.listeners.kafka_messages import Control, FailingRow, Measurement, avro_schema
from airflow_dq_provider.listeners.kafka_wire import Delivery, avro_encoder, send_rows
from airflow_dq_provider.reports.wording import counted
from airflow_dq_provider.results.result import Result, TableStats
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.settings.listeners import KafkaEntry, KafkaErrorsEntry, KafkaEventsEntry
from airflow_dq_provider.settings.settings import Settings

T = TypeVar("T")
# The Avro schemas of a Kafka message, as ((key's schema, its id in the registry), (value's schema, its id)).
Schemas = tuple[tuple[Any, int], tuple[Any, int]]

_OVERHEAD_BYTES = 400  # The room to leave for the headers of a Kafka record and its batch.
_MOST_SECONDS_A_MESSAGE = 60
_KERBEROS = (
    "the installed confluent-kafka has no Kerberos (GSSAPI). Name another sasl_mechanism, or install librdkafka and "
    "Cyrus SASL's GSSAPI module, and run `pip install --no-binary confluent-kafka --force-reinstall confluent-kafka`"
)


class _Cluster:
    def __init__(self, entry: KafkaEntry) -> None:
        if not find_spec("confluent_kafka"):
            raise ListenerError("confluent-kafka is not installed. Install airflow-dq-provider[kafka]")
        from confluent_kafka import KafkaException

        self._entry = entry
        self._schemas: dict[str, Schemas] = {}
        # The time limit for delivering one message. It is well below the listener's own timeout, so that Kafka's client
        # gives up first, and the error can say how many messages were lost, and why.
        self.seconds = min(entry.seconds * 0.4, _MOST_SECONDS_A_MESSAGE)
        self.config = self._config()
        try:
            self.delivery = Delivery(self.config)
        except KafkaException as error:
            cause = error.args[0].str()
            raise ListenerError(
                _KERBEROS if "GSSAPI" in cause else f"Kafka's client refused its settings: {cause}"
            ) from None

    def schemas(self, topic: str, kind: Any) -> Schemas | None:
        """The Avro schemas of the topic's keys and values, which are registered on first use. None if JSON is sent."""
        if self._entry.format == "json" or not self._entry.schema_registry_url:
            return None
        if topic not in self._schemas:
            key, value = messages.KEY_SCHEMA, avro_schema(kind)
            self._schemas[topic] = self._registered(f"{topic}-key", key), self._registered(f"{topic}-value", value)
        return self._schemas[topic]

    def encoders(self, topic: str, kind: Any) -> tuple[Callable[[str], bytes], Callable[[Any], bytes]]:
        if not (schemas := self.schemas(topic, kind)):
            return str.encode, messages.json_value
        key_of, value_of = (avro_encoder(*each) for each in schemas)
        return key_of, lambda value: value_of(messages.avro_value(kind, value))

    def _config(self) -> dict[str, Any]:
        entry = self._entry
        protocol = "sasl_ssl" if entry.username or entry.sasl_mechanism else "ssl" if entry.ca_file else None
        config = {
            "bootstrap.servers": ",".join(entry.bootstrap_servers),
            "client.id": entry.client_id or f"dq-{entry.type}",
            "security.protocol": entry.security_protocol or protocol,
            "sasl.mechanism": (entry.sasl_mechanism or "").upper() or (entry.username and "PLAIN"),
            "sasl.username": entry.username,
            "sasl.password": entry.password and entry.password.get_secret_value(),
            "ssl.ca.location": entry.ca_file,
            "message.max.bytes": entry.max_message_bytes,
            "message.timeout.ms": max(int(self.seconds * 1000), 100),
            "log_level": "0",  # Otherwise librdkafka logs to standard error. Failed deliveries are reported anyway.
        }
        return {key: value for key, value in config.items() if value} | entry.options

    def _registered(self, subject: str, schema: Any) -> tuple[Any, int]:
        from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

        entry, password = self._entry, self._entry.schema_registry_password
        login = (
            entry.schema_registry_username
            and f"{entry.schema_registry_username}:{password.get_secret_value() if password else ''}"
        )
        config = {
            "url": entry.schema_registry_url,
            "basic.auth.user.info": login,
            "ssl.ca.location": entry.ca_file,
            "timeout": self.seconds / 4,
        }
        try:
            client = SchemaRegistryClient(
                {key: value for key, value in config.items() if value} | entry.schema_registry_options
            )
            return schema, client.register_schema(subject, Schema(json.dumps(schema), "AVRO"))
        except Exception as error:
            raise ListenerError(
                f"cannot register the schema of {subject} ({error}). Check the registry's URL and login, and that "
                "the topic has no other schema"
            ) from None


class KafkaEvents(Listener):
    entry: KafkaEventsEntry

    def __init__(self, entry: KafkaEventsEntry, settings: Settings) -> None:
        super().__init__(entry, settings)
        self._cluster = _Cluster(entry)

    def notify(self, event: Event) -> None:
        has_completion = "completion" in self.entry.events
        if event.name == "failure" and event.report.results and has_completion:
            # Skip the `failure` event, because the `completion` event that follows reports the same failure. The
            # topic's consumers should see the run's status change only once.
            return
        problems = []
        if topic := self.entry.topic:
            problems.append(self._send(topic, self._control(topic, event)))
        if (topic := self.entry.results_topic) and event.name in ("completion", "failure") and event.report.results:
            problems.append(self._send(topic, self._results(topic, event)))
        if any(problems):
            raise ListenerError("; ".join(filter(None, problems)))

    def _send(self, topic: str, encoded: list[tuple[bytes, bytes]]) -> str | None:
        lost, cause = self._cluster.delivery.send(topic, encoded)
        return _not_delivered(lost, topic, cause) if lost else None

    def _control(self, topic: str, event: Event) -> list[tuple[bytes, bytes]]:
        run, (key_of, value_of) = event.run, self._cluster.encoders(topic, Control)
        head = Control(
            **run.model_dump(include={"run_id", "attempt", "status", "error", "dag_id", "task_id", "reference_date"}),
            event=event.name,
            is_trial=run.is_trial,
            listener_errors=list(run.listener_errors or ()),
            product_id=self.settings.product_id or self.settings.application_name,
            dq_env=self.settings.dq_env,
            sent_at=datetime.now(UTC),
        )

        def encoded(items: Sequence[BaseModel], part: int = 1, parts: int = 1) -> bytes:
            tables = [each for each in items if isinstance(each, TableStats)]
            measurements = [each for each in items if isinstance(each, Measurement)]
            return value_of(
                head.model_copy(update={"tables": tables, "measurements": measurements, "part": part, "parts": parts})
            )

        key, measured = key_of(run.run_id), (Measurement.model_validate(dict(each)) for each in event.report.results)
        groups = list(self._split(list[BaseModel]([*event.report.stats, *measured]), encoded, key))
        return [(key, encoded(group, part, len(groups))) for part, group in enumerate(groups, 1)]

    def _results(self, topic: str, event: Event) -> list[tuple[bytes, bytes]]:
        results, run_id = event.report.results, event.run.run_id
        if not self.settings.aggregated_kafka_output:
            key_of, value_of = self._cluster.encoders(topic, Result)
            return [(key_of(f"{run_id}/{each.rule_id}"), value_of(each)) for each in results]
        key_of, value_of = self._cluster.encoders(topic, list[Result])
        # Results that do not fit into one message are split into several. Each message gets a key of its own, because a
        # compacted topic keeps only the last message of a key.
        groups = self._split(results, value_of, key_of(run_id))
        return [(key_of(f"{run_id}/{part}"), value_of(group)) for part, group in enumerate(groups, 1)]

    def _split(self, items: list[T], encode: Callable[[list[T]], bytes], key: bytes) -> Iterator[list[T]]:
        """Split items into groups that each fit into one Kafka message.

        An item that is too large by itself is still yielded, so that its failed delivery is reported.
        """
        limit = int(self._cluster.config["message.max.bytes"]) - len(key) - _OVERHEAD_BYTES
        size = len(encode(items))
        if size <= limit or len(items) < 2:
            yield items
            return
        step = max(len(items) // (size // limit + 2), 1)
        for start in range(0, len(items), step):
            yield from self._split(items[start : start + step], encode, key)


class KafkaErrors(RowSender):
    entry: KafkaErrorsEntry

    def __init__(self, entry: KafkaErrorsEntry, settings: Settings) -> None:
        super().__init__(entry, settings)
        self._cluster = _Cluster(entry)
        self._unreachable: str | None = None

    def send(self, rows: FailingRows, report: Report) -> None:
        topic, rule_ids = self.entry.topic, set(rows.rule_ids)
        results = [each for each in report.results if each.rule_id in rule_ids]
        self._require_a_broker(sum(each.unexpected_count or 0 for each in results))
        schemas = self._cluster.schemas(topic, FailingRow)
        heads = (FailingRow.model_validate({**dict(each), "record_id": "", "row": ""}) for each in results)
        of_rules = {
            head.rule_id: messages.avro_value(FailingRow, head) if schemas else exact_json.plain(head.model_dump())
            for head in heads
        }
        if answers := [*map(json.loads, rows.on_executors(send_rows, self._cluster.config, topic, of_rules, schemas))]:
            raise ListenerError(_not_delivered(sum(lost for lost, _ in answers), topic, answers[0][1]))

    def _require_a_broker(self, count: int) -> None:
        """Raise early if no broker answers. Otherwise every batch of every table would wait for its own timeout."""
        from confluent_kafka import KafkaException

        delivery = self._cluster.delivery
        try:
            if not self._unreachable:
                delivery.producer.list_topics(self.entry.topic, self._cluster.seconds / 4)
        except KafkaException as error:
            delivery.producer.poll(0)
            self._unreachable = delivery.last_trouble or error.args[0].str()
        if self._unreachable:
            raise ListenerError(_not_delivered(count, self.entry.topic, self._unreachable))


def _not_delivered(count: int, topic: str, cause: str) -> str:
    return f"{counted(count, 'message')} not delivered to {topic} ({cause}). Check the brokers, the login and the topic"
