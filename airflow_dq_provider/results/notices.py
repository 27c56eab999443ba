"""The record of sent alerts, which prevents repeated alerts and tracks the failures that await a recovery message."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Protocol

from pydantic import BaseModel, ConfigDict, Field

from airflow_dq_provider.results.run import Run


class Notice(BaseModel):
    """A row of `dq_notices`: a message that was sent, or an incident, which is a failure that awaits its recovery.

    An incident has `is_open` set until all its causes are gone.
    """

    model_config = ConfigDict(frozen=True)

    notice_key: str
    run_id: str
    listener: str
    event: str
    subject: str  # Identifies the recipients. It is a digest, since their addresses may be secrets.
    is_open: bool = False
    # For an incident (an announced failure), what causes it. For a sent alert, the rules that the alert named.
    details: list[str] | None = None
    reference_date: datetime
    sent_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    # The partitions that runs with the notice's reference date checked, as pairs of lower-case table name and partition
    # value. They are read from `dq_results`, and are not a column of `dq_notices`.
    partitions: frozenset[tuple[str, str]] = Field(default=frozenset(), exclude=True)


class Notices(Protocol):
    def sent_in(self, run_id: str) -> dict[str, list[str] | None]: ...

    def open_incidents(self, listeners: Collection[str]) -> list[Notice]: ...

    def save(self, notice: Notice) -> None: ...

    def add_errors(self, run: Run, errors: Sequence[str]) -> None: ...
