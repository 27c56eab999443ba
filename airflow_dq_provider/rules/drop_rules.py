"""Which rules shape a table's outputs, and so which run may write them."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from airflow_dq_provider.rules.rule import Action, Rule, Stage, table_key
from airflow_dq_provider.rules.rulebook import OmittedRule


def shapes_output(rule: Rule) -> bool:
    return rule.action is Action.DROP or rule.stage is Stage.OUTPUT


def may_drop(rule: Rule) -> bool:
    """An action that cannot be read may be a misspelt `drop`."""
    return rule.action is Action.DROP or "action" in rule.unreadable


def _by_table(rules: Iterable[Rule]) -> dict[str, list[Rule]]:
    by_table = defaultdict(list)
    for rule in rules:
        if rule.enabled:
            by_table[table_key(rule.table_name)].append(rule)
    return by_table


def level_conflicts(rules: Iterable[Rule]) -> dict[str, str]:
    """By rule id, the mistake of each drop or output rule whose table has others at another level."""
    conflicts: dict[str, str] = {}
    for its in _by_table(filter(shapes_output, rules)).values():
        if len(levels := sorted({rule.rule_level for rule in its})) > 1:
            mistake = (
                f"rule_level: the drop and output rules of {its[0].table_name} are at the levels "
                f"{', '.join(map(str, levels))}; put them at one"
            )
            conflicts |= dict.fromkeys((rule.rule_id for rule in its), mistake)
    return conflicts


def left_out(every_rule: Iterable[Rule], selected: Iterable[Rule]) -> list[OmittedRule]:
    """The other rules of the tables that a selection checks."""
    chosen = {table: {rule.rule_id for rule in its} for table, its in _by_table(selected).items()}
    return [
        OmittedRule(rule.rule_id, rule.table_name, rule.rule_level, rule.severity, may_drop(rule), shapes_output(rule))
        for table, its in _by_table(every_rule).items()
        if table in chosen
        for rule in its
        if rule.rule_id not in chosen[table]
    ]


def writing_level(selected: Collection[Rule], omitted: Collection[OmittedRule]) -> int:
    """Of one table's rules: the level of its drop and output rules or, if it has none, its last level."""
    shaping = [rule.rule_level for rule in selected if shapes_output(rule)]
    shaping += [rule.rule_level for rule in omitted if rule.shapes_output]
    return max(shaping or [*(rule.rule_level for rule in selected), *(rule.rule_level for rule in omitted)])
