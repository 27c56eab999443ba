"""The parts of rules that ODCS has no words for, such as levels. A contract keeps them in `customProperties`."""

from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.importers.odcs.clauses import Clause, Row
from airflow_dq_provider.importers.odcs.contract import Part

# On an object of the schema: for each clause, the fields in which its rule differs from what the clause says.
RULE_FIELDS = "dqRuleFields"
# On the contract itself.
RULE_SETS, LEVELS, TABLES = "dqRuleSets", "dqLevels", "dqTables"

_CHECK_FIELDS = ("expectation_type", "column_name", "kwargs")
_NO_RULE = "no_rule"
# An entry of dqRuleFields that replaces or removes a clause's check holds a digest of the clause's words under this
# key. Once someone edits those words, the digest no longer fits, and the clause is checked as it is written.
_WORDS = "words"


def entry_name(clause: Clause) -> str:
    """The key of a clause in its object's dqRuleFields: the clause's `id`, or else a name such as `qty.required`."""
    return clause.given_id or f"{clause.element.column or ''}.{clause.key}"


def entries_of(table: Part) -> Part:
    return table.custom_properties.part(RULE_FIELDS)


def entry_for_no_rule(clause: Clause) -> Row:
    return {_NO_RULE: True, **({_WORDS: digest(clause.words)} if clause.words else {})}


def entry_for(wanted: Row, imported: Row, clause: Clause) -> Row:
    """The entry of dqRuleFields that turns the rule which is `imported` from a clause into the rule `wanted`."""
    # Python takes 1, 1.0 and True for equal, and a digest does not.
    fields = {key: value for key, value in wanted.items() if value != imported[key]}
    if fields.keys().isdisjoint(_CHECK_FIELDS) and digest(wanted["kwargs"]) == digest(imported["kwargs"]):
        return fields
    return fields | {key: wanted[key] for key in _CHECK_FIELDS} | {_WORDS: digest(clause.words)}


def stated_fields(clause: Clause) -> Row | None:
    """The fields that dqRuleFields sets in a clause's rule, or None if it says that the clause has no rule."""
    entry = entries_of(clause.element.table_part).part(entry_name(clause))
    is_current = _WORDS not in entry.fields or entry.text(_WORDS) == digest(clause.words)
    if is_current and entry.is_true(_NO_RULE):
        return None
    left_out = (_WORDS, _NO_RULE, *(() if is_current else _CHECK_FIELDS))
    return {key: value for key, value in entry.fields.items() if key not in left_out}
