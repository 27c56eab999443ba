"""Trying a rule that is not saved, as the button "Try it" of the pages does."""

from airflow_dq_provider.rules.drop_rules import may_drop
from airflow_dq_provider.rules.rule import Rule, Stage, table_key
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.rules.selection import Selection

# The key of a DAG run's conf under which the pages send the rule, as JSON text.
CONF_KEY = "trial_rule"
# The rule to try is given this tag and selected by it. Its id would not do, because rule sets and variables can change
# the id before the run.
_TAG = "tried in the form"
TRIED_RULES = Selection(tags=(_TAG,))


def with_unsaved_rule(stored: RuleBook, unsaved: Rule) -> RuleBook:
    """The stored rules with `unsaved` added, or replacing the rule with its id, and tagged for `TRIED_RULES`.

    A rule with `stage: output` checks the rows that are left after the table's drop rules, so those are tagged too.
    """

    def is_needed(rule: Rule) -> bool:
        is_of_table = table_key(rule.table_name) == table_key(unsaved.table_name)
        return unsaved.stage is Stage.OUTPUT and is_of_table and may_drop(rule)

    others = [_tagged(rule) if is_needed(rule) else rule for rule in stored if rule.rule_id != unsaved.rule_id]
    return RuleBook([*others, _tagged(unsaved).model_copy(update={"enabled": True})], tables=stored.tables)


def _tagged(rule: Rule) -> Rule:
    return rule.model_copy(update={"tags": (*rule.tags, _TAG)})
