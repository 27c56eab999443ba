"""Which rules shape a table's outputs, and so which run may write them."""

from collections import defaultdict
from collections.abc import Iterable

from airflow_dq_provider.model.rule import Action, Rule, Stage


def shapes_output(rule: Rule) -> bool:
    return rule.action is Action.DROP or rule.stage is Stage.OUTPUT


def _by_table(rules: Iterable[Rule]) -> dict[str, list[Rule]]:
    by_table = defaultdict(list)
    for rule in rules:
        if rule.enabled:
            by_table[rule.table_name.lower()].append(rule)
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


def left_out(every_rule: Iterable[Rule], selected: Iterable[Rule]) -> list[Rule]:
    """The rules that a run lacks to write the outputs of the tables that it checks.

    It needs all of a table's drop and output rules. Where there are none, it needs the table's last level.
    """
    chosen = _by_table(selected)
    lacking = []
    for table, its in _by_table(rule for rule in every_rule if rule.table_name.lower() in chosen).items():
        last_level, ids = max(rule.rule_level for rule in its), {rule.rule_id for rule in chosen[table]}
        needed = [*filter(shapes_output, its)] or [rule for rule in its if rule.rule_level == last_level]
        lacking += [rule for rule in needed if rule.rule_id not in ids]
    return lacking
