"""Which rules decide what a table's outputs hold, and so which level may write the outputs.

Rules with `action: drop` send their failing rows to the quarantine output. The other rows go to the clean output.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable

from airflow_dq_provider.rules.rule import Action, Rule, Stage, table_key
from airflow_dq_provider.rules.rulebook import OmittedRule


def shapes_output(rule: Rule) -> bool:
    """Whether the rule drops rows, or checks the rows that are left after dropping."""
    return rule.action is Action.DROP or rule.stage is Stage.OUTPUT


def may_drop(rule: Rule) -> bool:
    """Whether the rule drops rows, or has an unreadable action, which may be a misspelt `drop`."""
    return rule.action is Action.DROP or "action" in rule.unreadable


def _enabled_by_table(rules: Iterable[Rule]) -> dict[str, list[Rule]]:
    by_table = defaultdict(list)
    for rule in rules:
        if rule.enabled:
            by_table[table_key(rule.table_name)].append(rule)
    return by_table


def level_conflicts(rules: Iterable[Rule]) -> dict[str, str]:
    """Find the tables whose enabled drop rules and `stage: output` rules are not all at one level, as they must be.

    Returns an error message for each of those rules, by rule id.
    """
    conflicts: dict[str, str] = {}
    for table_rules in _enabled_by_table(filter(shapes_output, rules)).values():
        if len(levels := sorted({rule.rule_level for rule in table_rules})) > 1:
            mistake = (
                f"rule_level: the drop and output rules of {table_rules[0].table_name} are at the levels "
                f"{', '.join(map(str, levels))}; put them at one"
            )
            conflicts |= dict.fromkeys((rule.rule_id for rule in table_rules), mistake)
    return conflicts


def left_out(every_rule: Iterable[Rule], selected: Iterable[Rule]) -> list[OmittedRule]:
    """The enabled rules that were not selected, although other rules of their table were."""
    chosen = {
        table: {rule.rule_id for rule in table_rules} for table, table_rules in _enabled_by_table(selected).items()
    }
    return [
        OmittedRule(rule.rule_id, rule.table_name, rule.rule_level, rule.severity, may_drop(rule), shapes_output(rule))
        for table, table_rules in _enabled_by_table(every_rule).items()
        if table in chosen
        for rule in table_rules
        if rule.rule_id not in chosen[table]
    ]


def writing_level(selected: Collection[Rule], omitted: Collection[OmittedRule]) -> int:
    """The rule level whose run writes a table's clean and quarantine outputs.

    It is the level of the table's rules with `action: drop` or `stage: output` or, if there are none, the table's
    highest level. Both the rules that this run selected and those that it omitted count.
    """
    shaping = [rule.rule_level for rule in selected if shapes_output(rule)]
    shaping += [rule.rule_level for rule in omitted if rule.shapes_output]
    return max(shaping or [*(rule.rule_level for rule in selected), *(rule.rule_level for rule in omitted)])
