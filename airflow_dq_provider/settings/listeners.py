"""The keys that an entry under `listeners:` in the settings can have, with a model for each `type` of listener."""

import re
from collections import Counter
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    SecretStr,
    SerializeAsAny,
    field_serializer,
    field_validator,
    model_validator,
)

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.durations import BareSeconds, Interval
from airflow_dq_provider.common.errors import suggest
from airflow_dq_provider.rules.rule import AnyCase, LevelNumber, Listed
from airflow_dq_provider.settings.section import Section, SparkOption, anchored

TEMPLATES_FOLDER = "dq_templates"
# The name of the zip that is shipped with a Spark job. It holds the user's modules, the alerts' templates and, for a
# cluster, this package.
CODE_ARCHIVE = "dq_code.zip"

EventName = Literal["start", "checkpoint", "completion", "failure", "warning", "drop_threshold", "recovery"]
Events = Annotated[tuple[Annotated[EventName, AnyCase], ...], Listed, Field(min_length=1)]
Names = Annotated[tuple[str, ...], Listed]
Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
Timeout = Annotated[Interval, BareSeconds, Field(gt=timedelta(0), le=timedelta(days=1))]

_MAILBOX = r"[^\s@<>,;]+@[^\s@<>,;]+"

ENTRY_POINT_GROUP = "airflow_dq_provider.listeners"


def _mail_address(text: str) -> str:
    if not re.fullmatch(rf"{_MAILBOX}|[^<>@\r\n]*<{_MAILBOX}>", text.strip()):
        raise ValueError("should be a mail address, such as team@example.com")
    return text.strip()


MailAddress = Annotated[str, AfterValidator(_mail_address)]
MailAddresses = Annotated[tuple[MailAddress, ...], Listed]
# A list of URLs, which are treated as secrets. Other lists in the settings may be written as one text with commas, but
# here one text is one URL, because a URL may contain a comma.
Urls = Annotated[tuple[SecretStr, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


class ListenerEntry(Section):
    """The settings that every type of listener has."""

    model_config = ConfigDict(defer_build=True)

    # Whether this type of listener sends messages to people. Only those are silenced by `allow_notifications: false`.
    is_notification: ClassVar[bool] = False
    # Whether this type of listener feeds programs, as Kafka does. Such a listener gets a run's events again when the
    # run is retried, whereas other listeners get each event only once.
    is_feed: ClassVar[bool] = False

    type: str
    name: str = Field(max_length=200)
    events: Events = ("failure",)
    to: Annotated[tuple[Any, ...], Listed] = ()
    to_owners: Mapping[str, Annotated[tuple[Any, ...], Listed]] = {}
    rule_level: Annotated[tuple[LevelNumber, ...], Listed] = ()
    tables: Names = ()
    rule_ids: Names = ()
    tags: Names = ()
    owners: Names = ()
    backfills: bool = False
    timeout: Timeout = timedelta(seconds=30)

    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    @field_validator("owners", mode="before")
    @classmethod
    def _is_no_map(cls, owners: Any) -> Any:
        if isinstance(owners, Mapping):
            raise ValueError("selects rules, so it is a list; put the map from owner to address under to_owners")
        return owners

    @field_validator("to", mode="before")
    @classmethod
    def _is_not_blank(cls, to: Any) -> Any:
        if to is None or to == "":
            raise ValueError('is blank; name a recipient, in quotes if it starts with a symbol, as "#data" does')
        return to

    @property
    def folder(self) -> Path:
        """The folder of the settings file, where relative paths start."""
        return self._folder

    @property
    def seconds(self) -> float:
        return self.timeout.total_seconds()

    def starting_at(self, folder: Path) -> Self:
        ca_file = getattr(self, "ca_file", None)
        moved = self.model_copy(update={"ca_file": anchored(ca_file, folder)} if ca_file else {})
        moved._folder = folder
        return moved

    def addresses(self, owner: str | None = None) -> tuple[str, ...]:
        """The recipients of alerts about this owner's rules: those in `to_owners`, or else the default ones in `to`."""
        of_owner = (
            recipients for name, recipients in self.to_owners.items() if owner and name.lower() == owner.lower()
        )
        return tuple(
            each.get_secret_value() if isinstance(each, SecretStr) else each for each in next(of_owner, self.to)
        )


class MessageEntry(ListenerEntry):
    """The settings of a listener that sends messages to people."""

    is_notification = True

    template: str | None = None


class AttachingEntry(MessageEntry):
    ca_file: str | None = None
    attach: Annotated[tuple[Annotated[Literal["results", "samples"], AnyCase], ...], Listed] = ()


class EmailEntry(AttachingEntry):
    to: MailAddresses
    to_owners: Mapping[str, MailAddresses] = {}
    conn_id: str | None = None
    host: str | None = None
    port: int | None = Field(default=None, ge=1, le=65535)
    security: Annotated[Literal["starttls", "ssl", "none"], AnyCase] = "starttls"
    username: str | None = None
    password: SecretStr | None = None
    sender: MailAddress | None = None
    sender_name: str | None = None
    kind: Annotated[Literal["basic", "report", "custom"], AnyCase] = "basic"
    subject: str | None = None
    text_template: str | None = None
    fields: Names = ()

    @model_validator(mode="before")
    @classmethod
    def _summaries_come_with_each_run(cls, entry: Mapping[str, Any]) -> Any:
        return {"events": "completion", **entry} if str(entry.get("kind")).lower() in ("report", "custom") else entry

    @field_validator("fields", mode="before")
    @classmethod
    def _from_a_custom_body(cls, fields: Any) -> Any:
        """Also accept `fields` as the library Spark Expectations writes a mail's body: `'product_id': {}, ...`.

        The quoted names become the list of fields. Any other value is returned unchanged.
        """
        return (isinstance(fields, str) and re.findall(r"'(\w+)':\s*\{\}", fields)) or fields

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.conn_id and not (self.host and self.sender):
            raise ValueError("give host and sender, or the conn_id of an Airflow SMTP connection")
        if not self.conn_id and bool(self.username) != bool(self.password):
            raise ValueError("a login needs both username and password")
        if self.fields and self.kind != "custom":
            raise ValueError("fields needs kind: custom")
        return self


class MattermostEntry(AttachingEntry):
    to: Names
    to_owners: Mapping[str, Names] = {}
    host: str
    token: SecretStr


class AppriseEntry(MessageEntry):
    events: Events = ("failure", "recovery")
    to: Urls
    to_owners: Mapping[str, Urls] = {}

    @model_validator(mode="before")
    @classmethod
    def _url_is_to(cls, entry: Mapping[str, Any]) -> Any:
        return {"to" if key in ("url", "urls") and "to" not in entry else key: value for key, value in entry.items()}


class KafkaEntry(ListenerEntry):
    is_feed = True

    backfills: bool = True
    bootstrap_servers: Annotated[Names, Field(min_length=1)]
    topic: Topic | None = None
    client_id: str | None = None
    format: Annotated[Literal["avro", "json"], AnyCase] | None = None
    security_protocol: Annotated[Literal["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"], AnyCase] | None = None
    sasl_mechanism: str | None = None
    username: str | None = None
    password: SecretStr | None = None
    ca_file: str | None = None
    max_message_bytes: int = Field(default=1_000_000, ge=2_000, le=1_000_000_000)
    options: dict[str, SparkOption] = Field(default={}, repr=False)
    schema_registry_url: str | None = Field(default=None, repr=False)
    schema_registry_username: str | None = None
    schema_registry_password: SecretStr | None = None
    schema_registry_options: dict[str, SparkOption] = Field(default={}, repr=False)

    @model_validator(mode="after")
    def _can_send(self) -> Self:
        if self.format == "avro" and not self.schema_registry_url:
            raise ValueError("format: avro needs schema_registry_url")
        if self.to or self.to_owners:
            raise ValueError("Kafka has no recipients; name a topic, and select rules with owners")
        return self


class KafkaEventsEntry(KafkaEntry):
    events: Events = ("start", "checkpoint", "completion", "failure")
    results_topic: Topic | None = None

    @model_validator(mode="after")
    def _has_a_topic(self) -> Self:
        if self.topic == self.results_topic:
            raise ValueError("give topic (for control measurements), results_topic or both, each a topic of its own")
        return self


class KafkaErrorsEntry(KafkaEntry):
    topic: Topic
    timeout: Timeout = timedelta(minutes=10)


class PluginEntry(ListenerEntry):
    """The settings of a listener class that the user wrote. Unknown keys are passed to the class as `options`."""

    options: dict[str, Any] = Field(default={}, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _gather_options(cls, entry: Mapping[str, Any]) -> Any:
        unknown = {key: value for key, value in entry.items() if key not in cls.model_fields}
        known = {key: value for key, value in entry.items() if key in cls.model_fields}
        return {"options": unknown, **known} if "options" not in entry else entry

    @field_serializer("options", "to", "to_owners")
    def _as_secrets(self, value: Any) -> Any:
        """Serialize every option and recipient as a secret, since only the plugin knows which ones are sensitive."""
        if isinstance(value, Mapping):
            return {key: self._as_secrets(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._as_secrets(item) for item in value]
        return SecretStr(value if isinstance(value, str) else exact_json.dumps(value))

    @property
    def module(self) -> str | None:
        """The module of the listener's class, as `my_alerts` for `type: my_alerts:Pager`. None for an entry point."""
        return self.type.rpartition(":" if ":" in self.type else ".")[0] or None


BUILT_IN: dict[str, type[ListenerEntry]] = {
    "email": EmailEntry,
    "mattermost": MattermostEntry,
    **dict.fromkeys(("apprise", "slack", "teams", "pagerduty", "webhook"), AppriseEntry),
    "kafka": KafkaEventsEntry,
    "kafka_errors": KafkaErrorsEntry,
}


def with_unique_names(entries: Any) -> Any:
    """Give each listener entry a unique name. The default is the entry's type, as in `email` and `email#2`."""
    entries = [entries] if isinstance(entries, Mapping) else entries or []
    if not isinstance(entries, list | tuple) or not all(isinstance(entry, Mapping) for entry in entries):
        raise ValueError("should be a list of entries, such as [{type: email, ...}]")
    uses: Counter[str] = Counter()
    renamed = []
    for entry in entries:
        name = str(entry.get("name") or entry.get("type"))
        uses[name] += 1
        renamed.append({**entry, "name": name if uses[name] == 1 else f"{name}#{uses[name]}"})
    return renamed


def _validated_by_type(entry: Mapping[str, Any]) -> ListenerEntry:
    kind = str(entry.get("type") or "").strip()
    if kind.lower() in BUILT_IN:
        return BUILT_IN[kind.lower()].model_validate({**entry, "type": kind.lower()})
    if not re.fullmatch(r"[\w.]+[.:]\w+", kind):
        from importlib.metadata import entry_points

        if kind not in (installed := entry_points(group=ENTRY_POINT_GROUP).names):
            problem = f"unknown type {kind!r}" if kind else "'type' is required"
            raise ValueError(f"{problem}{suggest(kind or '?', [*BUILT_IN, *installed])}")
    return PluginEntry.model_validate({**entry, "type": kind})


Entries = Annotated[
    tuple[Annotated[SerializeAsAny[ListenerEntry], BeforeValidator(_validated_by_type)], ...],
    BeforeValidator(with_unique_names),
]
