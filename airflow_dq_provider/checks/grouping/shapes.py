"""Merging the counts or aggregates that many groups ask for into one, where they differ only in their constants.

A z-score check counts the rows that lie far from a mean, and each group of `group_by` has a different mean. One count
for each group would not fit into a query. So the constants go into a small table, which the scan joins by the group's
id.
"""

import json
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple

from airflow_dq_provider.checks.measures.by_group import RankedInGroups
from airflow_dq_provider.checks.measures.kinds import Measure, Ranked
from airflow_dq_provider.checks.sql.groups import GroupConstants, GroupId, Grouping
from airflow_dq_provider.checks.sql.tree import Sql, listed, present, sql

# Matches one constant as checks write it in SQL, such as `5L`, `'abc'` or `CAST('1.5' AS DOUBLE)`. The aggregates of
# different groups can be merged into one if they differ in nothing but such constants.
_CONSTANT = re.compile(r"(?P<whole>-?\d+)L?|CAST\('(?P<number>[^']*)' AS (?P<type>[\w(),]+)\)|'(?P<text>[^']*)'")

Constants = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Shape:
    """A count or aggregate with its constants left open, such as `count_if(x > ?)`. `example` is one instance of it."""

    example: Measure

    def merged(self, grouping: Grouping, groups_with: Mapping[Constants, list[GroupId]]) -> Measure:
        """Build one count or aggregate that serves many groups, although each group needs different constants in it.

        `groups_with` maps each set of constants to its groups. The SQL looks up each row's constants by the row's
        group, so its value means nothing for a group that is not listed.
        """
        places = [place for place, values in enumerate(zip(*groups_with, strict=True)) if len(set(values)) > 1]
        rows = (
            [group, *(constants[place] for place in places)]
            for constants, groups in groups_with.items()
            for group in groups
        )
        table = _table_of(grouping, rows) if places else None
        own, counter = next(iter(groups_with)), count()

        def fill(type_name: str, value: str, node: Sql) -> Sql:
            if (place := next(counter)) in places:
                return sql(f"CAST({{}}[{places.index(place) + 1}] AS {type_name})", table)
            return node if value == own[place] else sql(f"CAST({{}} AS {type_name})", own[place])

        trees: dict[str, Any] = {name: _filled(tree, fill) for name, tree in _trees_of(self.example).items()}
        return replace(self.example, **trees)


class Shaped(NamedTuple):
    shape: Shape
    constants: Constants


class Shapes:
    """Splits counts and aggregates into their constants and the rest of their SQL, which is called their shape.

    Those that differ only in their constants get the same `Shape` object, so that they can be merged.
    """

    def __init__(self) -> None:
        self._known: dict[Hashable, Shape] = {}
        self._last: dict[Hashable, tuple[Measure, Shaped]] = {}

    def of(self, measure: Measure, role: Hashable) -> Shaped:
        """Split a count or aggregate, `measure`, into its constants and its shape, which is everything else.

        `count_if(x > 5)` and `count_if(x > 7)` have one shape, and can be merged into one count if different groups
        need them. If one group needs both, they must stay apart. So the caller passes a `role`, such as the measure's
        place in the check's request, and measures with different roles never share a shape.
        """
        if role not in self._last or self._last[role][0] is not measure:
            self._last[role] = measure, self._split(measure, role)
        return self._last[role][1]

    def _split(self, measure: Measure, role: Hashable) -> Shaped:
        if isinstance(measure, Ranked):
            measure = RankedInGroups(measure.value, measure.where, listed(measure.ranks))
        constants: list[str] = []
        fields = (_outline(each, constants) if isinstance(each, Sql) else each for each in vars(measure).values())
        outline: tuple[Any, ...] = (role, type(measure), *fields)
        return Shaped(self._known.setdefault(outline, Shape(measure)), tuple(constants))


def is_among(grouping: Grouping, groups: Iterable[GroupId]) -> Sql:
    """The SQL test that a row is in one of these groups."""
    return present(_table_of(grouping, ([group] for group in groups)))


def _table_of(grouping: Grouping, rows: Iterable[list[str]]) -> Sql:
    return GroupConstants(args=(grouping.id,), rows_json=json.dumps([*rows], separators=(",", ":")))


def _trees_of(measure: Measure) -> dict[str, Sql]:
    return {name: value for name, value in vars(measure).items() if isinstance(value, Sql)}


def _is_opaque(node: Sql) -> bool:
    """Whether a SQL node overrides how its text is built, as the node for `x IN (1, 2, 3)` does.

    Such a node may keep its constants outside its `args`, where they cannot be found or replaced, so it is left whole.
    """
    return type(node).text is not Sql.text


def _constant_in(node: Sql) -> tuple[str, str] | None:
    """The SQL type and the text of a literal, such as ("BIGINT", "5") for `5L`. None if the node is no literal."""
    if node.args or not (found := _CONSTANT.fullmatch(node.template)):
        return None
    if found["whole"]:
        return "BIGINT", found["whole"]
    return (found["type"], found["number"]) if found["type"] else ("STRING", found["text"])


def _outline(node: Sql, constants: list[str]) -> Hashable:
    """A hashable form of a SQL expression, equal for expressions that differ only in the values of their constants.

    Each constant is replaced by its type, and its value is appended to `constants`.
    """
    if _is_opaque(node):
        return node
    if constant := _constant_in(node):
        constants.append(constant[1])
        return constant[0]
    return node.template, *[_outline(arg, constants) for arg in node.args]


def _filled(node: Sql, fill: Callable[[str, str, Sql], Sql]) -> Sql:
    """A copy of a SQL expression in which each constant is replaced by what `fill` returns for it.

    The constants are visited in the same order as in `_outline`.
    """
    if _is_opaque(node):
        return node
    if constant := _constant_in(node):
        return fill(*constant, node)
    args = tuple(_filled(arg, fill) for arg in node.args)
    # If a constant in the node was replaced, the result is a plain `Sql` and not the node's own class. A subclass such
    # as `Range` keeps a second copy of its constants in fields, from which the engine's optimisations would read the
    # old values.
    return node if all(new is old for new, old in zip(args, node.args, strict=True)) else Sql(node.template, args)
