"""Running a rule that is not saved yet, for the button "Try it" in the web form for rules."""

from airflow_dq_provider.rules.drop_rules import may_drop
from airflow_dq_provider.rules.rule import Rule, Stage, table_key
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.rules.selection import Selection

# The key in a DAG run's conf under which the web form sends the rule to try, as JSON text.
CONF_KEY = "trial_rule"
# The rule to try is given this tag and selected by it. Its id would not do, because rule sets and variables can change
# the id before the run.
_TAG = "tried in the form"
TRIED_RULES = Selection(tags=(_TAG,))


def with_unsaved_rule(stored: RuleBook, unsaved: Rule) -> RuleBook:
    """The stored rules plus `unsaved`, which replaces any rule with its id, and is tagged so `TRIED_RULES` selects it.

    If `unsaved` has `stage: output`, it checks the rows that are left after the table's rules with `action: drop`, so
    those rules are tagged too.
    """

    def is_needed(rule: Rule) -> bool:
        is_of_table = table_key(rule.table_name) == table_key(unsaved.table_name)
        return unsaved.stage is Stage.OUTPUT and is_of_table and may_drop(rule)

    others = [_tagged(rule) if is_needed(rule) else rule for rule in stored if rule.rule_id != unsaved.rule_id]
    return RuleBook([*others, _tagged(unsaved).model_copy(update={"enabled": True})], tables=stored.tables)


def _tagged(rule: Rule) -> Rule:
    return rule.model_copy(update={"tags": (*rule.tags, _TAG)})
