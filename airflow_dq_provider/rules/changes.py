"""The history of changes to rules, kept in `dq_changes`: who edited or muted a rule, or ran `dqctl accept` on it."""

from dataclasses import dataclass
from datetime import datetime
from getpass import getuser
from typing import Any, Self

from pydantic import BaseModel

from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.rules.rule import RULE_COLUMNS


@dataclass(frozen=True)
class Author:
    name: str
    tool: str

    @classmethod
    def of_this_process(cls, name: str | None = None) -> Self:
        try:
            return cls(name or getuser(), "command line")
        except (KeyError, OSError):  # A container's user may have no name.
            return cls("unknown", "command line")


class Change(BaseModel):
    rule_id: str | None  # None if the change muted or unmuted a whole table.
    table_name: str | None
    event: str  # One of: added, edited, enabled, disabled, muted, unmuted, accepted.
    old_values: dict[str, Any]  # The old and new values cover only the columns that changed.
    new_values: dict[str, Any]
    changed_by: str
    changed_in: str
    changed_at: datetime

    @property
    def differences(self) -> list[tuple[str, Any, Any]]:
        """The name, old value and new value of each column or single kwarg that changed."""
        old, new = _with_flat_kwargs(self.old_values), _with_flat_kwargs(self.new_values)
        pairs = ((name, old.get(name), new.get(name)) for name in new | old)
        return [(name, before, after) for name, before, after in pairs if digest(before) != digest(after)]


def _with_flat_kwargs(values: dict[str, Any]) -> dict[str, Any]:
    """A rule's column values, with the dict `kwargs` replaced by one entry for each kwarg.

    A kwarg that is named like a column gets the prefix `kwargs.`.
    """
    kwargs = values.get("kwargs")
    if not isinstance(kwargs, dict):
        return values
    others = {name: value for name, value in values.items() if name != "kwargs"}
    return others | {f"kwargs.{key}" if key in RULE_COLUMNS else key: value for key, value in kwargs.items()}
