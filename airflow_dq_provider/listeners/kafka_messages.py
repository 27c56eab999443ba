"""The models of the messages that are sent to Kafka, and their Avro schemas."""

from collections.abc import Mapping
from datetime import datetime
from enum import Enum
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.results.result import TableStats

KEY_SCHEMA = "string"

_PRIMITIVES: dict[Any, Any] = {
    str: "string",
    int: "long",
    float: "double",
    bool: "boolean",
    datetime: {"type": "long", "logicalType": "timestamp-micros"},
}


class Measurement(BaseModel):
    table_name: str
    rule_id: str
    column_name: str | None
    expectation_type: str
    status: str
    element_count: int | None
    unexpected_count: int | None
    observed_value: Any


class Control(BaseModel):
    run_id: str
    attempt: int
    event: str
    status: str
    error: str | None
    listener_errors: list[str]
    product_id: str
    dq_env: str | None
    dag_id: str | None
    task_id: str | None
    reference_date: datetime
    sent_at: datetime
    is_trial: bool = False
    part: int = 1
    parts: int = 1
    tables: list[TableStats] = []
    measurements: list[Measurement] = []


class FailingRow(BaseModel):
    run_id: str
    rule_id: str
    table_name: str
    column_name: str | None
    expectation_type: str
    severity: str
    action: str
    description: str | None
    owner: str | None
    muted: bool
    reference_date: datetime
    execution_date: datetime
    record_id: str
    row: Any


def avro_schema(kind: Any) -> Any:
    """The Avro schema of a Python type. A type with no Avro equivalent, such as Any, becomes a string of JSON."""
    if isinstance(kind, UnionType):
        return ["null", *(avro_schema(each) for each in get_args(kind) if each is not NoneType)]
    if get_origin(kind) is list:
        return {"type": "array", "items": avro_schema(get_args(kind)[0])}
    if _is_model(kind):
        fields = [_avro_field(name, field) for name, field in kind.model_fields.items()]
        return {"type": "record", "name": kind.__name__, "namespace": "airflow_dq_provider", "fields": fields}
    return _PRIMITIVES.get(kind, "string")


def _avro_field(name: str, field: FieldInfo) -> dict[str, Any]:
    """The Avro schema of one field, with its default if it has a simple one.

    A schema registry accepts a new field only if it has a default, with which earlier messages can still be read.
    """
    schema = avro_schema(field.annotation)
    if isinstance(schema, list):
        return {"name": name, "type": schema, "default": None}
    has_default = type(field.default) in (bool, str)
    return {"name": name, "type": schema, **({"default": field.default} if has_default else {})}


def avro_value(kind: Any, value: Any) -> Any:
    if get_origin(kind) is list:
        return [avro_value(get_args(kind)[0], item) for item in value]
    if _is_model(kind):
        return {name: avro_value(field.annotation, getattr(value, name)) for name, field in kind.model_fields.items()}
    if kind is Any or isinstance(value, Mapping):
        return exact_json.dumps(value)
    return value.value if isinstance(value, Enum) else value


def json_value(value: Any) -> bytes:
    plain = [each.model_dump() for each in value] if isinstance(value, list) else value.model_dump()
    return exact_json.dumps(plain).encode()


def _is_model(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)
