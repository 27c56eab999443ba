"""Turning the measures that many groups ask for into one measure, where they differ only in their constants.

A z-score check asks for the rows that lie far from a mean, and each group has another mean. One count for each group
would not fit into a query. So the constants go into a small table, which the scan joins by the group's id.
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

# Matches the SQL literals that `tree.literal` and `literals.spelling` write. Only these may differ between measures
# that are merged. Measures that differ in any other literal are not merged.
_CONSTANT = re.compile(r"(?P<whole>-?\d+)L?|CAST\('(?P<number>[^']*)' AS (?P<type>[\w(),]+)\)|'(?P<text>[^']*)'")

Constants = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Shape:
    """What measures have in common if they differ only in their constants. `example` is one of them."""

    example: Measure

    def merged(self, grouping: Grouping, groups_with: Mapping[Constants, list[GroupId]]) -> Measure:
        """One measure that stands for the measures of many groups, which differ only in their constants.

        It looks up each row's constants by the row's group. Its value means nothing for a group that is not in
        `groups_with`.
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
    """Splits measures into shapes and constants, and gives measures of one shape the same `Shape` object."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Shape] = {}
        self._last: dict[Hashable, tuple[Measure, Shaped]] = {}

    def of(self, measure: Measure, role: Hashable) -> Shaped:
        """Split a measure into its constants and its shape, which is everything else.

        `count_if(x > 5)` and `count_if(x > 7)` have one shape, and can be merged into one measure. Measures with
        different `role`s never share a shape. That keeps apart two measures that one group needs at the same time.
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
    """Whether the node's SQL depends on more than its template and `args`, as that of a set or a join does."""
    return type(node).text is not Sql.text


def _constant_in(node: Sql) -> tuple[str, str] | None:
    """The type and the text of a node that is a constant."""
    if node.args or not (found := _CONSTANT.fullmatch(node.template)):
        return None
    if found["whole"]:
        return "BIGINT", found["whole"]
    return (found["type"], found["number"]) if found["type"] else ("STRING", found["text"])


def _outline(node: Sql, constants: list[str]) -> Hashable:
    """The tree with each constant's type in place of the constant, which is appended to `constants`."""
    if _is_opaque(node):
        return node
    if constant := _constant_in(node):
        constants.append(constant[1])
        return constant[0]
    return node.template, *[_outline(arg, constants) for arg in node.args]


def _filled(node: Sql, fill: Callable[[str, str, Sql], Sql]) -> Sql:
    """The tree with its constants replaced, in the order in which `_outline` finds them."""
    if _is_opaque(node):
        return node
    if constant := _constant_in(node):
        return fill(*constant, node)
    args = tuple(_filled(arg, fill) for arg in node.args)
    # A node whose constants were replaced becomes a plain `Sql` node. Classes such as `Range` also hold their constants
    # as fields, and the engine's shortcuts would use those outdated values.
    return node if all(new is old for new, old in zip(args, node.args, strict=True)) else Sql(node.template, args)
