"""Keeping the rule fields that ODCS cannot express, such as `rule_level`, in a contract's `customProperties`."""

from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.importers.odcs.clauses import Clause, Row
from airflow_dq_provider.importers.odcs.contract import Part

# The name of a custom property on each table of an exported contract. For each requirement on the table, such as
# `qty.required`, it holds the rule's fields that ODCS cannot express, such as `rule_level`.
RULE_FIELDS = "dqRuleFields"
# The names of the custom properties at the top of an exported contract. They hold the rules of rule sets (rules shared
# by many tables), and the rows of the tables `dq_levels` and `dq_tables`.
RULE_SETS, LEVELS, TABLES = "dqRuleSets", "dqLevels", "dqTables"

_CHECK_FIELDS = ("expectation_type", "column_name", "kwargs")
_NO_RULE = "no_rule"
# An entry of the custom property `dqRuleFields` may replace or turn off the check that a requirement in the contract
# would give. It then holds a hash of that requirement under this key. If someone later edits the requirement, the hash
# no longer matches, and the import follows the edited contract instead of the stale entry.
_DIGEST = "digest"


def entry_name(clause: Clause) -> str:
    """The key under which the custom property `dqRuleFields` holds extra rule fields for a contract's requirement.

    It is the requirement's own `id` if it has one, and otherwise a name such as `qty.required`.
    """
    return clause.given_id or f"{clause.element.column or ''}.{clause.key}"


def entries_of(table: Part) -> Part:
    return table.custom_properties.part(RULE_FIELDS)


def entry_for_no_rule(clause: Clause) -> Row:
    return {_NO_RULE: True, **({_DIGEST: digest(clause.spec)} if clause.spec else {})}


def entry_for(wanted: Row, imported: Row, clause: Clause) -> Row:
    """The fields that an export must record in `dqRuleFields` so that importing the contract gives the rule `wanted`.

    `imported` is the rule that the contract's clause gives by itself. The result has the fields in which the two
    differ. If their checks differ, it has the whole check, with a hash of the clause to detect later edits.
    """
    # The kwargs are also compared by a hash of their JSON, because Python takes 1, 1.0 and True for equal.
    fields = {key: value for key, value in wanted.items() if value != imported[key]}
    if fields.keys().isdisjoint(_CHECK_FIELDS) and digest(wanted["kwargs"]) == digest(imported["kwargs"]):
        return fields
    return fields | {key: wanted[key] for key in _CHECK_FIELDS} | {_DIGEST: digest(clause.spec)}


def overridden_fields(clause: Clause) -> Row | None:
    """The rule fields that the contract's custom property `dqRuleFields` overrides for the rule made from `clause`.

    Returns None if `dqRuleFields` says to make no rule from the clause.
    """
    entry = entries_of(clause.element.table_part).part(entry_name(clause))
    is_current = _DIGEST not in entry.fields or entry.text(_DIGEST) == digest(clause.spec)
    if is_current and entry.is_true(_NO_RULE):
        return None
    left_out = (_DIGEST, _NO_RULE, *(() if is_current else _CHECK_FIELDS))
    return {key: value for key, value in entry.fields.items() if key not in left_out}
