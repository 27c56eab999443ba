"""Writing and reading `dq_changes`, the log of who edited, muted or accepted which rule."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, select

from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.results.groups import label_of
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.rules.changes import Author, Change
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH, Rule
from airflow_dq_provider.store.tables import dq_changes

Row = Mapping[str, Any]


def record_rules(connection: Connection, author: Author, changed: Iterable[tuple[Row | None, Rule]]) -> None:
    """Log the rules that were added or really changed. Each pair is the old row (None if new) and the new rule."""
    if rows := [row for old, new in changed if (row := _change_row(old, new))["new_values"]]:
        connection.execute(dq_changes.insert().values(_author_columns(author)), rows)


def record_mute(connection: Connection, author: Author, mute: Mute) -> None:
    is_open = mute.until > datetime.now(UTC)
    row = {
        "rule_id": mute.rule_id,
        "table_name": mute.table_name,
        "event": "muted" if is_open else "unmuted",
        "old_values": {},
        "new_values": mute.model_dump(include={"until", "reason"} if is_open else {"reason"}),
    }
    connection.execute(dq_changes.insert(), row | _author_columns(author))


def record_acceptance(
    connection: Connection, author: Author, failure: Result, old_normal: object, new_normal: object, reason: str
) -> None:
    source = {"source": failure.source_variables} if failure.source_variables else {}
    group = {"group": label_of(failure.groups[0]["key"])} if failure.groups else {}
    row = {
        "rule_id": failure.rule_id,
        "table_name": failure.table_name,
        "event": "accepted",
        "old_values": {"normal": old_normal},
        "new_values": {"normal": new_normal, **source, **group, "reason": reason},
    }
    connection.execute(dq_changes.insert(), row | _author_columns(author))


def recent_changes(connection: Connection, limit: int, offset: int = 0, rule_id: str | None = None) -> list[Change]:
    query = select(dq_changes).order_by(dq_changes.c.id.desc()).limit(limit).offset(offset)
    query = query if rule_id is None else query.where(dq_changes.c.rule_id == rule_id)
    return [Change.model_validate(row) for row in connection.execute(query).mappings()]


def acceptances_of(connection: Connection, failure: Result) -> list[Change]:
    """The log entries in which a user accepted this rule's value as normal after this failure, oldest first.

    Only entries with the failure's table and source variables, such as `region=eu`, are returned.
    """
    changes = dq_changes.c
    query = select(dq_changes).where(changes.rule_id == failure.rule_id, changes.table_name == failure.table_name)
    query = query.where(changes.event == "accepted", changes.changed_at >= failure.execution_date).order_by(changes.id)
    found = map(Change.model_validate, connection.execute(query).mappings())
    return [change for change in found if change.new_values.get("source", "") == failure.source_variables]


def _change_row(old: Row | None, new: Rule) -> dict[str, Any]:
    """The row of `dq_changes` for one rule, with the old and new values of only the columns that changed."""
    row = new.to_row()
    if old is None:
        event, columns = "added", list(new.model_dump(exclude_defaults=True, include={*row} - {"rule_id"}))
    else:
        columns = [column for column in row if digest(row[column]) != digest(old[column])]
        event = "edited" if columns != ["enabled"] else "enabled" if new.enabled else "disabled"
    return {
        "rule_id": new.rule_id,
        "table_name": new.table_name,
        "event": event,
        "old_values": {column: old[column] for column in columns} if old else {},
        "new_values": {column: row[column] for column in columns},
    }


def _author_columns(author: Author) -> dict[str, Any]:
    return {"changed_by": author.name[:MAX_NAME_LENGTH], "changed_in": author.tool, "changed_at": datetime.now(UTC)}
