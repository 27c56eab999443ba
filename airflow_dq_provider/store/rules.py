"""Reading and updating the control tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import ValidationError
from sqlalchemy import Connection, RowMapping, Table, column, select
from sqlalchemy.types import NullType

from airflow_dq_provider.model.errors import UsageError, explain
from airflow_dq_provider.model.exact_json import digest
from airflow_dq_provider.model.rule import RULE_COLUMNS, ControlRow, Level, Rule, TableOptions
from airflow_dq_provider.model.rulebook import RuleBook, subject_id
from airflow_dq_provider.store.tables import dq_levels, dq_rules, dq_tables

R = TypeVar("R", bound=ControlRow)


@dataclass
class RuleChanges:
    added: list[Rule] = field(default_factory=list)
    changed: list[tuple[Rule, Rule]] = field(default_factory=list)  # Old, then new.
    unchanged: int = 0
    other_changes: list[str] = field(default_factory=list)


def read_rules(connection: Connection) -> RuleBook:
    return RuleBook(
        _rules_by_key(connection).values(),
        _validated(Level, dq_levels, _rows_as_typed(connection, dq_levels)),
        _validated(TableOptions, dq_tables, _rows_as_typed(connection, dq_tables)),
    )


def import_rules(connection: Connection, book: RuleBook, *, dry_run: bool) -> RuleChanges:
    if mistakes := [f"rule {rule.rule_id!r}: {reason}" for rule in book for reason in rule.unreadable.values()]:
        raise UsageError("\n".join(["Nothing was imported.", *mistakes]))
    changes = _upsert_rules(connection, book)
    changes.other_changes += _upsert_rows(connection, dq_levels, "level", book.levels)
    changes.other_changes += _upsert_rows(connection, dq_tables, "table", book.tables)
    if dry_run:
        connection.rollback()
    return changes


def _upsert_rules(connection: Connection, book: RuleBook) -> RuleChanges:
    stored = _rules_by_key(connection)
    key_of = {rule.rule_id: key for key, rule in stored.items()}
    changes = RuleChanges()
    for rule in book:
        if rule.rule_id not in key_of:
            changes.added.append(rule)
        # As JSON, since Python takes 1 and true for equal.
        elif (old := stored[key_of[rule.rule_id]]).unreadable or digest(old.to_row(), 64) != digest(rule.to_row(), 64):
            changes.changed.append((old, rule))
        else:
            changes.unchanged += 1

    # A derived id depends on the other rules of its subject. Write those down before one of them changes.
    subjects = {subject_id(old) for old, _ in changes.changed}
    for key, rule in stored.items():
        if subject_id(rule) in subjects:
            has_no_id = dq_rules.c.rule_id.is_(None) | (dq_rules.c.rule_id == "")
            connection.execute(dq_rules.update().where(dq_rules.c.id == key, has_no_id), {"rule_id": rule.rule_id})
    for _, rule in changes.changed:
        connection.execute(dq_rules.update().where(dq_rules.c.id == key_of[rule.rule_id]), rule.to_row())
    if changes.added:
        connection.execute(dq_rules.insert(), [rule.to_row() for rule in changes.added])
    return changes


def _upsert_rows(connection: Connection, table: Table, noun: str, rows: Iterable[ControlRow]) -> list[str]:
    (key,) = table.primary_key
    stored: dict[Any, Any] = {row[key.name]: row for row in _rows_as_typed(connection, table)}
    lines = []
    for row in rows:
        name = getattr(row, key.name)
        if name not in stored:
            connection.execute(table.insert(), dict(row))
            lines.append(f"{noun} {name} added")
        elif not _says_the_same(stored[name], row):
            connection.execute(table.update().where(key == name), dict(row))
            lines.append(f"{noun} {name} changed")
        stored[name] = dict(row)
    return lines


def _says_the_same(stored: RowMapping, row: ControlRow) -> bool:
    try:
        return row.model_validate(stored) == row
    except ValidationError:
        return False


def _rules_by_key(connection: Connection) -> dict[int, Rule]:
    rows = _rows_as_typed(connection, dq_rules)
    rules = (Rule.from_row({name: row[name] for name in RULE_COLUMNS}, f"dq_rules id {row['id']}") for row in rows)
    return dict(zip((row["id"] for row in rows), RuleBook(rules), strict=True))


def _rows_as_typed(connection: Connection, table: Table) -> Sequence[RowMapping]:
    """Without the columns' conversions, which would fail on one bad cell, and read SQLite's 'false' as true."""
    query = select(*(column(typed.name, NullType()) for typed in table.columns)).select_from(table)
    return connection.execute(query.order_by(*table.primary_key)).mappings().all()


def _validated(model: type[R], table: Table, rows: Iterable[RowMapping]) -> list[R]:
    (key,) = table.primary_key
    valid, mistakes = [], []
    for row in rows:
        try:
            valid.append(model.model_validate(row))
        except ValidationError as error:
            mistakes += [f"{table.name}, row {row[key.name]!r}: {line}. Correct the row." for line in explain(error)]
    if mistakes:
        raise UsageError("\n".join(mistakes))
    return valid
