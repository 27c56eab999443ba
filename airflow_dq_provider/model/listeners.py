"""The entries of `listeners:` in the settings."""

from typing import Annotated, Literal

from pydantic import Field, SecretStr

from airflow_dq_provider.model.rule import AnyCase, Listed
from airflow_dq_provider.model.section import Section

Event = Literal["start", "checkpoint", "completion", "failure", "warning", "drop_threshold", "recovery"]


class _Listener(Section):
    events: Annotated[tuple[Event, ...], Listed] = ("failure",)
    to: Annotated[tuple[str, ...], Listed] = ()


class EmailListener(_Listener):
    type: Literal["email"]
    host: str
    port: int = Field(default=587, ge=1, le=65535)
    security: Annotated[Literal["starttls", "ssl", "none"], AnyCase] = "starttls"
    sender: str
    sender_name: str | None = None
    username: str | None = None
    password: SecretStr | None = None


class MattermostListener(_Listener):
    type: Literal["mattermost"]
    host: str
    token: SecretStr


Listener = Annotated[EmailListener | MattermostListener, Field(discriminator="type")]
