"""The order in which levels run, from the dependencies in `dq_levels`."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.rules.monitors import monitor_rules
from airflow_dq_provider.rules.rule import Level
from airflow_dq_provider.rules.rulebook import RuleBook


class LaterLevel(NamedTuple):
    """A rule level that an Airflow task checks downstream of the current task.

    The order comes from the DAG, so `dq_levels` need not list a dependency between the two levels.
    """

    level: int
    table: str = ""  # The lower-case name of a table that the later task checks. Empty if that task checks every table.

    def __str__(self) -> str:
        return f"{self.level}:{self.table}".removesuffix(":")

    @classmethod
    def parse(cls, text: str) -> "LaterLevel":
        level, _, table = text.partition(":")
        return cls(int(level), table)


def check_dependencies(book: RuleBook) -> None:
    """Refuse a cycle, or a dependency on a level that has no rule. `book` must hold all rules, not a selection."""
    monitors = monitor_rules(book, [row.table_name for row in book.tables])
    existing = {rule.rule_level for rule in (*book, *monitors)}
    for level in book.levels:
        if level.rule_level in existing and (absent := sorted(set(level.depends_on) - existing)):
            raise UsageError(
                f"Level {level.rule_level} depends on level {absent[0]}, which has no rule. "
                "Add its rules, or take it out of depends_on."
            )
    waves(book)


def dependencies(book: RuleBook) -> dict[int, set[int]]:
    """For each level that has rules, the levels with rules that it waits for, directly or through other levels."""
    present = {rule.rule_level for rule in book}
    return {level: present & prerequisites(book, level) for level in present}


def prerequisites(book: RuleBook, level: int) -> set[int]:
    """Every level that `level` waits for, directly or through others, including levels with no rule in `book`."""
    declared = {row.rule_level: row.depends_on for row in book.levels}
    found: set[int] = set()
    pending = {*declared.get(level, ())}
    while pending:
        found |= pending
        pending = {needed for each in pending for needed in declared.get(each, ())} - found
    return found


def waves(book: RuleBook) -> list[list[int]]:
    """Groups of levels that can run together, earliest first. Raises UsageError if the levels form a cycle."""
    order, present = TopologicalSorter(dependencies(book)), {rule.rule_level for rule in book}
    try:
        # Look for a cycle in the `depends_on` lists as they are written in `dq_levels`, before indirect dependencies
        # are added. The error then names only steps that the user can find and remove.
        TopologicalSorter({row.rule_level: present.intersection(row.depends_on) for row in book.levels}).prepare()
        order.prepare()
    except CycleError as error:
        cycle: Iterable[int] = error.args[1]
        raise UsageError(
            f"Levels depend on each other in a cycle: {' -> '.join(map(str, cycle))}. Take one out of depends_on."
        ) from None
    groups = []
    while order.is_active():
        groups.append(sorted(order.get_ready()))
        order.done(*groups[-1])
    return groups


def in_sequence(book: RuleBook) -> RuleBook:
    """A copy of the rules and levels in `book`, in which each level also depends on the next lower level."""
    numbers = sorted({rule.rule_level for rule in book})
    levels = {number: Level(rule_level=number) for number in numbers} | {row.rule_level: row for row in book.levels}
    for below, number in pairwise(numbers):
        levels[number] = levels[number].model_copy(update={"depends_on": (*levels[number].depends_on, below)})
    return RuleBook(book, levels.values(), book.tables, book.left_out)
