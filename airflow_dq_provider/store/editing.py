"""Changing one rule, without overwriting what someone else has changed in the meantime."""

from collections.abc import Callable

from sqlalchemy import Connection

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.rules.changes import Author
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store.changes import record_rules
from airflow_dq_provider.store.rules import former_row, lock_rules, pin_ids, read_rules, version_of
from airflow_dq_provider.store.tables import dq_rules

# A function that is given all rules as they would be after an edit, and raises to refuse the edit.
Check = Callable[[RuleBook], None]


class EditConflictError(UsageError):
    pass


def add_rule(connection: Connection, rule: Rule, author: Author, check: Check) -> Rule:
    """Insert a rule, and return it with its `rule_id`, which is derived if none was given."""
    stored = lock_rules(connection)
    *others, named = RuleBook([*stored.values(), rule])
    if named.unreadable or others != list(stored.values()):
        raise UsageError(f"rule_id {rule.rule_id!r} is taken; choose another, or leave it empty to have one derived")
    connection.execute(dq_rules.insert(), named.to_row())
    record_rules(connection, author, [(None, named)])
    check(read_rules(connection))
    return named


def replace_rule(connection: Connection, rule: Rule, version: str, author: Author, check: Check) -> None:
    """Overwrite a stored rule. Raises EditConflictError if it has changed since its author read it as `version`."""
    key, old = _locked_rule(connection, rule.rule_id)
    if version_of(old) != version:
        raise EditConflictError(f"Someone changed the rule {rule.rule_id!r} while you were editing it.")
    record_rules(connection, author, [(former_row(connection, key, old), rule)])
    connection.execute(dq_rules.update().where(dq_rules.c.id == key), rule.to_row())
    check(read_rules(connection))


def switch_rule(connection: Connection, rule_id: str, enabled: bool, author: Author, check: Check) -> None:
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
