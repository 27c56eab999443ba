"""The fields of rules that ODCS cannot express, such as levels, which a contract keeps in `customProperties`."""

from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.importers.odcs.clauses import Clause, Row
from airflow_dq_provider.importers.odcs.contract import Part

# The name of a custom property on each table of a contract. For each promise of the table, it holds the rule's fields
# that ODCS cannot express, such as `rule_level`.
RULE_FIELDS = "dqRuleFields"
# The names of custom properties at the top of a contract. They hold the rules of rule sets, and the rows of `dq_levels`
# and `dq_tables`.
RULE_SETS, LEVELS, TABLES = "dqRuleSets", "dqLevels", "dqTables"

_CHECK_FIELDS = ("expectation_type", "column_name", "kwargs")
_NO_RULE = "no_rule"
# An entry of `dqRuleFields` may replace or turn off the check that a part of the contract would give. It then holds a
# hash of that part under this key. If someone later edits the part, the hash no longer matches, and the import follows
# the edited contract instead of the stale entry.
_WORDS = "words"


def entry_name(clause: Clause) -> str:
    """The key for a promise in its table's `dqRuleFields`: the promise's `id`, or a name such as `qty.required`."""
    return clause.given_id or f"{clause.element.column or ''}.{clause.key}"


def entries_of(table: Part) -> Part:
    return table.custom_properties.part(RULE_FIELDS)


def entry_for_no_rule(clause: Clause) -> Row:
    return {_NO_RULE: True, **({_WORDS: digest(clause.words)} if clause.words else {})}


def entry_for(wanted: Row, imported: Row, clause: Clause) -> Row:
    """The entry of `dqRuleFields` that an export needs so that the rule `wanted` comes back from an import.

    `imported` is the rule that the clause gives without any entry. The entry holds the fields in which the two differ.
    """
    # The kwargs are also compared by a hash of their JSON, because Python takes 1, 1.0 and True for equal.
    fields = {key: value for key, value in wanted.items() if value != imported[key]}
    if fields.keys().isdisjoint(_CHECK_FIELDS) and digest(wanted["kwargs"]) == digest(imported["kwargs"]):
        return fields
    return fields | {key: wanted[key] for key in _CHECK_FIELDS} | {_WORDS: digest(clause.words)}


def stated_fields(clause: Clause) -> Row | None:
    """The rule fields that the custom property `dqRuleFields` overrides for this promise of the contract.

    Returns None if it says to make no rule for the promise.
    """
    entry = entries_of(clause.element.table_part).part(entry_name(clause))
    is_current = _WORDS not in entry.fields or entry.text(_WORDS) == digest(clause.words)
    if is_current and entry.is_true(_NO_RULE):
        return None
    left_out = (_WORDS, _NO_RULE, *(() if is_current else _CHECK_FIELDS))
    return {key: value for key, value in entry.fields.items() if key not in left_out}
