"""Encoding and delivering Kafka messages.

This module's code is sent to Spark's executors, where airflow_dq_provider may not be installed, so it imports nothing
from that package.
"""

import hashlib
import json
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from io import BytesIO
from typing import Any

_FLUSH_SECONDS = 0.2


def avro_encoder(schema: Any, schema_id: int) -> Callable[[Any], bytes]:
    """A function that encodes a value as Avro, after the schema registry's header: a zero byte and the schema's id."""
    import fastavro

    parsed, header = fastavro.parse_schema(schema), b"\0" + schema_id.to_bytes(4, "big")

    def encode(value: Any) -> bytes:
        body = BytesIO()
        fastavro.schemaless_writer(body, parsed, value)
        return header + body.getvalue()

    return encode


class Delivery:
    def __init__(self, config: Mapping[str, Any]) -> None:
        from confluent_kafka import Producer
        from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

        troubles = self._troubles = deque[str](maxlen=1)

        # Kafka's error callback is a plain function rather than a method. A reference to `self` would make a reference
        # cycle that keeps the producer and its threads alive.
        def note(error: Any) -> None:
            # Ignore "all brokers are down", which would hide the earlier error that gives the real cause.
            if error.name() != "_ALL_BROKERS_DOWN":
                troubles.append(error.str())

        producer = self.producer = Producer({**config, "error_cb": note})
        # Kafka's client raises BufferError when its queue is full. The queue is then emptied, and the message is
        # offered once more. A second BufferError means that the message is larger than the whole queue.
        self._retrying = Retrying(
            retry=retry_if_exception_type(BufferError),
            sleep=lambda _: _flush(producer),
            stop=stop_after_attempt(2),
            reraise=True,
        )

    @property
    def last_trouble(self) -> str:
        return "".join(self._troubles)

    def send(self, topic: str, messages: Iterable[tuple[bytes, bytes]]) -> tuple[int, str]:
        """Send messages, and wait until each is delivered or has failed. Returns the number that failed, and why."""
        from confluent_kafka import KafkaException

        errors: list[str] = []

        def note(error: Any, _: Any) -> None:
            if error:
                errors.append(error.str())

        for key, value in messages:
            try:
                self._retrying(self.producer.produce, topic, value, key, on_delivery=note)
            except BufferError:
                errors.append("a message is larger than the option queue.buffering.max.kbytes allows")
            except KafkaException as error:
                errors.append(error.args[0].str())
        _flush(self.producer)
        return len(errors), "; ".join(filter(None, [errors[0], self.last_trouble])) if errors else ""


def _flush(producer: Any) -> None:
    """Wait until each queued message is delivered or has timed out."""
    while producer.flush(_FLUSH_SECONDS):
        pass


def send_rows(
    rows: Iterable[tuple[list[str], str | None, str]],
    config: Mapping[str, Any],
    topic: str,
    of_rules: Mapping[str, Mapping[str, Any]],
    schemas: tuple[tuple[Any, int], tuple[Any, int]] | None,
) -> str | None:
    """On an executor, send one message for each row and each rule that the row failed.

    Returns None if all were delivered, or else JSON with the number of lost messages and the cause.
    """
    rows = list(rows)
    try:
        key_of, value_of = (avro_encoder(*each) for each in schemas) if schemas else (str.encode, _with_raw_row)
        delivery = Delivery(config)
    except Exception as error:
        # Report the error as lost messages. Raising would make Spark retry the task, and send the task's other batches
        # of rows again.
        cause = f"{error}; install the extra `kafka` on the executors" if isinstance(error, ImportError) else str(error)
        return json.dumps([sum(len(rule_ids) for rule_ids, _, _ in rows), cause])

    def messages() -> Iterable[tuple[bytes, bytes]]:
        for rule_ids, key, cells in rows:
            record_id = key or hashlib.sha256(cells.encode()).hexdigest()
            for rule_id in rule_ids:
                yield key_of(record_id), value_of({**of_rules[rule_id], "record_id": record_id, "row": cells})

    lost, cause = delivery.send(topic, messages())
    return json.dumps([lost, cause]) if lost else None


def _with_raw_row(message: Mapping[str, Any]) -> bytes:
    """Encode a message as JSON, with the row's JSON inserted as Spark wrote it, so that numbers keep every digit."""
    rest = json.dumps({key: value for key, value in message.items() if key != "row"}, ensure_ascii=False)
    return f'{rest[:-1]}, "row": {message["row"]}}}'.encode()
