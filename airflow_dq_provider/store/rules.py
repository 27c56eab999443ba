"""Reading and importing the stored rules, levels and table options, and adding or editing a single rule."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import ValidationError
from sqlalchemy import ColumnElement, Connection, Table, bindparam, column, select
from sqlalchemy.types import NullType

from airflow_dq_provider.common.errors import UsageError, explain
from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.rules.changes import Author
from airflow_dq_provider.rules.rule import RULE_COLUMNS, ControlRow, Level, Rule, TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook, subject_id
from airflow_dq_provider.store.changes import record_rules
from airflow_dq_provider.store.database import rows_of
from airflow_dq_provider.store.tables import dq_levels, dq_rules, dq_tables

R = TypeVar("R", bound=ControlRow)

_DIGESTS = select(dq_rules.c.id, dq_rules.c.imported_digest)
_UPDATE = dq_rules.update().where(dq_rules.c.id == bindparam("key"))

# A function that is given all rules as they would be after an edit, and raises to refuse the edit.
RulesValidator = Callable[[RuleBook], None]


@dataclass
class RuleChanges:
    added: list[Rule] = field(default_factory=list)
    changed: list[tuple[Rule, Rule]] = field(default_factory=list)  # Pairs of the old and the new rule.
    unchanged: int = 0
    other_changes: list[str] = field(default_factory=list)
    retired: list[Rule] = field(default_factory=list)


@dataclass(frozen=True)
class Sync:
    """The options of `dqctl rules import --sync`, which disables imported rules that are gone from the files.

    The files are taken to hold all rules, or with `owner` all rules of that owner.
    """

    owner: str | None = None
    force: bool = False


def read_rules(connection: Connection) -> RuleBook:
    return RuleBook(
        _rules_by_key(connection).values(),
        _validated(Level, dq_levels, raw_rows(connection, dq_levels)),
        _tables(connection),
    )


def control_cells(connection: Connection) -> list[tuple[Any, ...]]:
    """The raw rows of `dq_rules`, `dq_levels` and `dq_tables`, for telling cheaply whether any of them has changed."""
    return [tuple(row.values()) for table in (dq_rules, dq_levels, dq_tables) for row in raw_rows(connection, table)]


def import_rules(
    connection: Connection,
    book: RuleBook,
    *,
    dry_run: bool,
    sync: Sync | None,
    check: RulesValidator | None,
    author: Author,
) -> RuleChanges:
    stored = lock_rules(connection)
    book = _with_overrides_named(book, stored.values())
    if mistakes := [f"rule {rule.rule_id!r}: {reason}" for rule in book for reason in rule.unreadable.values()]:
        raise UsageError("\n".join(["Nothing was imported.", *mistakes]))
    digests = {stored[row.id].rule_id: row.imported_digest for row in connection.execute(_DIGESTS) if row.id in stored}
    versions = {rule.rule_id: version_of(rule) for rule in book}
    changes = _compare_with_stored(stored.values(), book, versions)
    if sync:
        _plan_sync(changes, sync, RuleBook(stored.values(), tables=_tables(connection)), book, digests)
    _write_rules(connection, stored, digests, book, versions, changes, author)
    changes.other_changes += _upsert_rows(connection, dq_levels, "level", book.levels)
    changes.other_changes += _upsert_rows(connection, dq_tables, "table", book.tables)
    if check:
        check(read_rules(connection))
    if dry_run:
        connection.rollback()
    return changes


def lock_rules(connection: Connection) -> dict[int, Rule]:
    """Lock all rules against edits until the transaction ends, and return them by `dq_rules.id`."""
    connection.execute(select(dq_rules.c.id).with_for_update())
    return _rules_by_key(connection)


def pin_ids(connection: Connection, stored: Mapping[int, Rule], changing: Iterable[Rule]) -> None:
    """Write derived rule ids into `dq_rules`, so that they stay the same when the rules in `changing` are edited.

    A row with an empty `rule_id` gets a derived id each time it is read. That id depends on which other rules have the
    same table, columns and check (the same `subject_id`), so editing one such rule could rename the others. The ids of
    all of them are therefore written.
    """
    subjects = set(map(subject_id, changing))
    if named := [{"key": key, "rule_id": rule.rule_id} for key, rule in stored.items() if subject_id(rule) in subjects]:
        connection.execute(_UPDATE.where(dq_rules.c.rule_id.is_(None) | (dq_rules.c.rule_id == "")), named)


def former_row(connection: Connection, key: int, rule: Rule) -> dict[str, Any]:
    """A rule's row before an edit, for `dq_changes`. A cell that cannot be parsed is given as it is stored."""
    if not rule.unreadable:
        return rule.to_row()
    [typed] = raw_rows(connection, dq_rules, dq_rules.c.id == key)
    return rule.to_row() | {name: typed[name] for name in rule.unreadable}


def version_of(rule: Rule) -> str:
    """A digest that changes whenever the rule does.

    Comparing rules with `==` would miss a change from 1 to True, which their JSON shows.
    """
    return digest([rule.to_row(), rule.unreadable], 64)


def _with_overrides_named(book: RuleBook, stored: Iterable[Rule]) -> RuleBook:
    """The imported rules, with each override of a stored rule set's rule given the id `<table>:<rule id>`.

    An override is a rule for one table that has the same id as a rule of a rule set. If it were stored under that same
    id, it would overwrite the set's rule, and so affect every table that uses the set.
    """
    imported = {rule.rule_id for rule in book if rule.rule_set}
    stored_set_rules = [rule for rule in stored if rule.rule_set and rule.rule_id not in imported]
    return (
        RuleBook(RuleBook([*stored_set_rules, *book])[len(stored_set_rules) :], book.levels, book.tables)
        if stored_set_rules
        else book
    )


def _compare_with_stored(stored: Iterable[Rule], book: RuleBook, versions: Mapping[str, str]) -> RuleChanges:
    by_id = {rule.rule_id: rule for rule in stored}
    changes = RuleChanges()
    for rule in book:
        if rule.rule_id not in by_id:
            changes.added.append(rule)
        elif version_of(by_id[rule.rule_id]) != versions[rule.rule_id]:
            changes.changed.append((by_id[rule.rule_id], rule))
        else:
            changes.unchanged += 1
    return changes


def _plan_sync(
    changes: RuleChanges, sync: Sync, stored: RuleBook, book: RuleBook, digests: Mapping[str, str | None]
) -> None:
    """Fill in `changes.retired` with the rules to disable: those that were once imported, and are gone from the files.

    Unless forced, refuse a sync that would overwrite an edit made in the store or another owner's rule, or that would
    disable most of the imported rules.
    """
    tables = RuleBook(tables=[*stored.tables, *book.tables])

    def owner(rule: Rule, known: RuleBook) -> str:
        return (rule.owner or known.options_of(rule.table_name).owner or "").lower()

    ids, synced_owner = {rule.rule_id for rule in book}, sync.owner and sync.owner.strip().lower()
    in_scope = [
        rule
        for rule in stored
        if rule.enabled and digests[rule.rule_id] and synced_owner in (None, owner(rule, stored))
    ]
    changes.retired = [rule for rule in in_scope if rule.rule_id not in ids]
    refusals = [
        f"rule {old.rule_id!r} was edited in the table"
        for old in (*(old for old, _ in changes.changed), *changes.retired)
        if digests[old.rule_id] != version_of(old)
    ]
    refusals += [
        f"rule {old.rule_id!r} belongs to {owner(old, stored)}"
        for old, new in changes.changed
        if synced_owner and owner(old, stored) not in ("", synced_owner, owner(new, tables))
    ]
    if 2 * len(changes.retired) > len(in_scope):
        counts = f"{len(changes.retired)} of the {len(in_scope)} imported rules"
        refusals.insert(0, f"{counts} would be retired, as happens when a file is cut short or missing")
    if refusals and not sync.force:
        remedy = "Nothing was imported. Bring the files in line (see `dqctl rules export`), or pass --force:"
        raise UsageError("\n  ".join([remedy, *refusals]))


def _write_rules(
    connection: Connection,
    stored: Mapping[int, Rule],
    digests: Mapping[str, str | None],
    book: RuleBook,
    versions: Mapping[str, str],
    changes: RuleChanges,
    author: Author,
) -> None:
    """Write an import's added and changed rules, disable its retired ones, and log all that in `dq_changes`.

    `book` holds the rules being imported. By rule id, `digests` has a digest of each stored rule as it was last
    imported, and `versions` has a digest of each rule in `book`.
    """
    key_of = {rule.rule_id: key for key, rule in stored.items()}
    pin_ids(connection, stored, (old for old, _ in changes.changed))
    retired = [rule.model_copy(update={"enabled": False}) for rule in changes.retired]
    replaced = [*changes.changed, *zip(changes.retired, retired, strict=True)]
    former = [(former_row(connection, key_of[old.rule_id], old), new) for old, new in replaced]
    record_rules(connection, author, [*((None, rule) for rule in changes.added), *former])

    def row_of(rule: Rule) -> dict[str, Any]:
        return {**rule.to_row(), "imported_digest": versions.get(rule.rule_id) or version_of(rule)}

    # Someone may have edited a stored rule to say what the file now says. The import then leaves the rule as it is, but
    # must still update its `imported_digest`.
    outdated = {new.rule_id for _, new in changes.changed}
    outdated |= {rule_id for rule_id in key_of.keys() & versions.keys() if digests[rule_id] != versions[rule_id]}
    if updated := [*(rule for rule in book if rule.rule_id in outdated), *retired]:
        connection.execute(_UPDATE, [{**row_of(rule), "key": key_of[rule.rule_id]} for rule in updated])
    if changes.added:
        connection.execute(dq_rules.insert(), [row_of(rule) for rule in changes.added])


def _tables(connection: Connection) -> list[TableOptions]:
    return _validated(TableOptions, dq_tables, raw_rows(connection, dq_tables))


def _upsert_rows(connection: Connection, table: Table, noun: str, rows: Iterable[ControlRow]) -> list[str]:
    """Insert or update rows of `dq_levels` or `dq_tables`, and return a line for the user about each change."""
    (key,) = table.primary_key
    stored = {row[key.name]: row for row in raw_rows(connection, table)}
    added, lines = [], []
    for name, row in {getattr(row, key.name): row for row in rows}.items():
        if name not in stored:
            added.append(dict(row))
            lines.append(f"{noun} {name} added")
        elif not _is_unchanged(stored[name], row):
            connection.execute(table.update().where(key == name), dict(row))
            lines.append(f"{noun} {name} changed")
    if added:
        connection.execute(table.insert(), added)
    return lines


def _is_unchanged(stored: Mapping[str, Any], row: ControlRow) -> bool:
    try:
        return row.model_validate(stored) == row
    except ValidationError:
        return False


def _rules_by_key(connection: Connection) -> dict[int, Rule]:
    rows = raw_rows(connection, dq_rules)
    rules = (Rule.from_row({name: row[name] for name in RULE_COLUMNS}, f"dq_rules id {row['id']}") for row in rows)
    return dict(zip((row["id"] for row in rows), RuleBook(rules), strict=True))


def raw_rows(connection: Connection, table: Table, *conditions: ColumnElement[bool]) -> list[dict[str, Any]]:
    """A table's rows as the driver returns them, without the conversions of the column types.

    People edit these tables by hand. The conversions would fail the whole query on one bad cell, and would read the
    text 'false' in SQLite as true.
    """
    query = select(*(column(typed.name, NullType()) for typed in table.columns)).select_from(table)
    return rows_of(connection, query.where(*conditions).order_by(*table.primary_key))


def _validated(model: type[R], table: Table, rows: Iterable[Mapping[str, Any]]) -> list[R]:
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


class EditConflictError(UsageError):
    pass


def add_rule(connection: Connection, rule: Rule, author: Author, check: RulesValidator) -> Rule:
    """Insert a rule, and return it with its `rule_id`, which is derived if none was given.

    If an identical rule is stored already, as after a double click on Save, the stored rule is returned and nothing is
    added.
    """
    stored = lock_rules(connection)
    for other in stored.values():
        if other.table_name == rule.table_name and version_of(other) == version_of(
            rule.model_copy(update={"rule_id": rule.rule_id or other.rule_id})
        ):
            return other
    *others, named = RuleBook([*stored.values(), rule])
    if named.unreadable or others != list(stored.values()):
        raise UsageError(f"rule_id {rule.rule_id!r} is taken; choose another, or leave it empty to have one derived")
    connection.execute(dq_rules.insert(), named.to_row())
    record_rules(connection, author, [(None, named)])
    check(read_rules(connection))
    return named


def replace_rule(connection: Connection, rule: Rule, version: str, author: Author, check: RulesValidator) -> None:
    """Overwrite a stored rule. Raises EditConflictError if it has changed since its author read it as `version`."""
    key, old = _locked_rule(connection, rule.rule_id)
    if version_of(old) != version:
        raise EditConflictError(f"Someone changed the rule {rule.rule_id!r} while you were editing it.")
    record_rules(connection, author, [(former_row(connection, key, old), rule)])
    connection.execute(dq_rules.update().where(dq_rules.c.id == key), rule.to_row())
    check(read_rules(connection))


def switch_rule(connection: Connection, rule_id: str, enabled: bool, author: Author, check: RulesValidator) -> None:
    """Enable or disable a rule. Its other settings stay as they are, and even an invalid rule can be disabled."""
    key, old = _locked_rule(connection, rule_id)
    record_rules(connection, author, [(old.to_row(), old.model_copy(update={"enabled": enabled}))])
    connection.execute(dq_rules.update().where(dq_rules.c.id == key), {"enabled": enabled})
    if enabled:
        check(read_rules(connection))


def _locked_rule(connection: Connection, rule_id: str) -> tuple[int, Rule]:
    """Lock the rules, and return the row id and the stored rule that has this `rule_id`."""
    stored = lock_rules(connection)
    for key, rule in stored.items():
        if rule.rule_id == rule_id:
            pin_ids(connection, stored, [rule])
            return key, rule
    raise UsageError(f"The store has no rule {rule_id!r}. It may have been deleted; add it again.")
