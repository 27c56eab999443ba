"""A row of `dq_mutes`: a rule or a table whose failures are muted until a given time."""

from datetime import UTC, datetime
from typing import Self

from pydantic import field_validator, model_validator

from airflow_dq_provider.rules.null_partition import id_in_null_partition
from airflow_dq_provider.rules.rule import ControlRow, Name, table_key


class Mute(ControlRow):
    rule_id: str | None = None
    table_name: Name | None = None
    until: datetime
    reason: str
    muted_by: Name | None = None

    @field_validator("until")
    @classmethod
    def _in_utc(cls, until: datetime) -> datetime:
        return until.astimezone(UTC) if until.tzinfo else until.replace(tzinfo=UTC)

    @model_validator(mode="after")
    def _has_a_target(self) -> Self:
        if not (self.rule_id or self.table_name):
            raise ValueError("give a rule_id or a table_name")
        return self

    @property
    def target(self) -> tuple[str | None, str]:
        """What is muted, as (rule id, lower-case table name). A new mute ends any mute with the same target."""
        return self.rule_id, table_key(self.table_name or "")

    def covers(self, rule_id: str, table_name: str) -> bool:
        """Whether the mute names this rule or its table. The caller must make sure that the mute has not expired."""
        is_of_rule = self.rule_id is None or rule_id in (self.rule_id, id_in_null_partition(self.rule_id))
        return is_of_rule and table_key(self.table_name or table_name) == table_key(table_name)
