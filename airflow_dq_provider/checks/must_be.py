"""The kwarg `must_be`: a limit on a number, written as comparisons, such as `!= 0` or `< 1 or > 5`."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import reduce
from itertools import groupby, pairwise
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import PlainValidator

from airflow_dq_provider.checks.sql.bounds import Bounds
from airflow_dq_provider.checks.sql.columns import DOUBLE, ColumnType

_COMPARISON = re.compile(r"(<=|>=|!=|<>|==|=|<|>)?\s*([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,2})?)\s*(%?)")
_LONGEST_TEXT = 500
_INFINITY = Decimal("Infinity")
_UTC = ZoneInfo("UTC")


@dataclass(frozen=True)
class Limit:
    """A parsed `must_be` condition, such as `< 1 or > 5`, held as the ranges of numbers that meet it.

    The ranges are in ascending order, and do not touch each other.
    """

    ranges: tuple[Bounds, ...]
    is_percent: bool = False

    @staticmethod
    def parse(given: Any) -> "Limit":
        """Read comparisons that are joined by `and` and `or`, where `and` binds more tightly, as in SQL."""
        if len(text := " ".join(str(given).lower().split())) > _LONGEST_TEXT:
            raise ValueError(f"is longer than {_LONGEST_TEXT} characters; split the rule")
        alternatives = (reduce(operator.and_, map(_comparison, each.split(" and "))) for each in text.split(" or "))
        return reduce(operator.or_, alternatives)

    def allows(self, number: Any, precision: ColumnType = DOUBLE) -> bool:
        return any(each.contain(number, _UTC, precision) for each in self.ranges)

    def __invert__(self) -> "Limit":
        return self._combined(self, lambda is_allowed, _: not is_allowed)

    def __and__(self, other: "Limit") -> "Limit":
        return self._combined(other, operator.and_)

    def __or__(self, other: "Limit") -> "Limit":
        return self._combined(other, operator.or_)

    def __str__(self) -> str:
        """The condition as text, such as `>= 1 and < 5`, in a form that `parse` can read again."""
        unit = "%" * self.is_percent
        if len(refused := (~self).ranges) == 1 and refused[0].low is not None and refused[0].low == refused[0].high:
            return f"!= {refused[0].low}{unit}"
        return " or ".join(_comparisons_of(each, unit) for each in self.ranges) or f"< 0{unit} and > 0{unit}"

    @property
    def ends(self) -> set[Decimal]:
        return {end for each in self.ranges for end in (each.low, each.high) if isinstance(end, Decimal)}

    def _combined(self, other: "Limit", passes: Callable[[bool, bool], bool]) -> "Limit":
        # A count and a percentage cannot be combined. The exception is a condition that only compares with 0, such as
        # `> 0`, which means the same in both units.
        units = {each.is_percent for each in (self, other) if any(each.ends)}
        if len(units) > 1:
            raise ValueError("mixes a percentage with a count; write one rule for each")
        # To combine two conditions, the number line is cut at every number that either mentions. `> 1` and `< 5` give
        # five pieces: "below 1", "exactly 1", "between 1 and 5", "exactly 5" and "above 5". Each condition is true or
        # false for a whole piece, so the pieces that pass can be picked out, and neighbouring ones joined.
        pieces = []
        for low, high in pairwise([None, *sorted(self.ends | other.ends), None]):
            pieces += [Bounds(low, high, low is not None, high is not None), *[Bounds(high, high)] * (high is not None)]
        runs = groupby(pieces, lambda piece: passes(self._covers(piece), other._covers(piece)))
        joined = ([*run] for does_pass, run in runs if does_pass)
        ranges = tuple(replace(run[0], high=run[-1].high, strict_high=run[-1].strict_high) for run in joined)
        return Limit(ranges, True in units)

    def _covers(self, piece: Bounds) -> bool:
        start, end = _edges(piece)
        return any(low <= start and end <= high for low, high in map(_edges, self.ranges))


def _edges(bounds: Bounds) -> tuple[tuple[Any, int], tuple[Any, int]]:
    """A range's two ends, each as a (number, nudge) pair that can be compared with other ends.

    The nudge moves an excluded end slightly inwards: `> 3` starts at (3, 1), which sorts after the (3, 0) of `>= 3`.
    """
    low, high = -_INFINITY if bounds.low is None else bounds.low, _INFINITY if bounds.high is None else bounds.high
    return (low, int(bounds.strict_low)), (high, -int(bounds.strict_high))


def _comparison(text: str) -> Limit:
    if not (found := _COMPARISON.fullmatch(text)):
        raise ValueError("should be comparisons with numbers, such as '!= 0', '< 2.5%' or '>= 1 and < 5'")
    sign, number = found[1] or "=", Decimal(found[2])
    below, above = Bounds(high=number, strict_high="=" not in sign), Bounds(low=number, strict_low="=" not in sign)
    if sign in ("!=", "<>"):
        return ~_comparison(f"= {number}{found[3]}")
    return Limit((below if "<" in sign else above if ">" in sign else Bounds(number, number),), bool(found[3]))


def _comparisons_of(bounds: Bounds, unit: str) -> str:
    if bounds.low == bounds.high:
        return f"< 0{unit} or >= 0{unit}" if bounds.low is None else f"= {bounds.low}{unit}"
    ends = ((">", bounds.low, bounds.strict_low), ("<", bounds.high, bounds.strict_high))
    return " and ".join(f"{sign}{'=' * (not strict)} {end}{unit}" for sign, end, strict in ends if end is not None)


def _read_limit(given: Any) -> Limit:
    if not (limit := Limit.parse(given)).ranges:
        raise ValueError("no number meets all of these comparisons; join them with 'or', or change one")
    return limit


MustBe = Annotated[Limit, PlainValidator(_read_limit, json_schema_input_type=str)]
