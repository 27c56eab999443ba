"""Parsing the thresholds of Soda's checks.

A threshold on the check's own line, as in `row_count > 0`, says what passes. One under `fail` or `warn`, as in `fail:
when = 0`, says what does not.
"""

import operator
import re
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from functools import reduce
from typing import NamedTuple

from airflow_dq_provider.checks.must_be import Limit
from airflow_dq_provider.checks.sql.bounds import Bounds
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.soda.check import ALERTS, SodaCheck

_NUMBER = r"([-+]?(?:\d{1,40}\.?\d{0,40}|\.\d{1,40})) ?%?"
_COMPARISON = re.compile(rf"(<=|>=|!=|<>|=|<|>) ?{_NUMBER}")
_BETWEEN = re.compile(rf"(not )?between ([(\[]?){_NUMBER} and {_NUMBER}([)\]]?)")
_HUNDREDTH = Decimal("0.01")


class Thresholds(NamedTuple):
    """A Soda check's thresholds, as the ranges of its metric in which it does not fail and does not warn."""

    fails_unless: Limit | None
    warns_unless: Limit | None

    def changed_by(self, change: Callable[[Limit], Limit]) -> "Thresholds":
        return Thresholds(*(limit and change(limit) for limit in self))


def alert_conditions(check: SodaCheck, inline: str | None) -> dict[str, list[str]]:
    """A Soda check's `fail` and `warn` conditions, such as `{"warn": ["> 10"]}` for `warn: when > 10`.

    The result is empty if the check's own line has a threshold (`inline`), because Soda then ignores both keys.
    """
    given = {key: check.config[key] for key in ALERTS if key in check.config}
    if inline and given:
        check.note("as in Soda, the threshold on the check's line takes the place of `warn` and `fail`")
    if inline:
        return {}
    if not given:
        raise Unsupported("it has no threshold; add one, such as `> 0`")
    conditions = {}
    for key, text in given.items():
        before, *conditions[key] = re.split(r"\bwhen\b", " ".join(check.filled(str(text)).split()))
        if before or not conditions[key]:
            raise Unsupported(f"{key} should be a condition, such as `when > 10`")
    return conditions


def thresholds_of(check: SodaCheck, inline: str | None) -> Thresholds:
    alerts = {key: ~reduce(operator.or_, map(_limit, each)) for key, each in alert_conditions(check, inline).items()}
    return Thresholds(_limit(check.filled(inline)) if inline else alerts.get("fail"), alerts.get("warn"))


def _limit(written: str) -> Limit:
    """Parse a Soda threshold, such as `< 5` or `between 1 and 5`, into the numbers that meet it.

    A `%` is ignored, as it is in Soda: the metric alone decides whether the number is a count or a percentage.
    """
    text = " ".join(written.split())
    if found := _COMPARISON.fullmatch(text):
        return Limit.parse(f"{found[1]} {found[2]}")
    if not (found := _BETWEEN.fullmatch(text)):
        raise Unsupported(f"{text!r} is not a threshold; write one such as `< 5` or `between 1 and 5`")
    is_negated, opening, low, high, closing = found.groups()
    if Decimal(low) > Decimal(high):
        raise Unsupported(f"{text!r} has the greater number first; swap the two")
    limit = Limit.parse(f"{'>' if opening == '(' else '>='} {low} and {'<' if closing == ')' else '<='} {high}")
    return ~limit if is_negated else limit


def before_rounding(limit: Limit) -> Limit:
    """Adjust a Soda threshold on a percentage, so that a rule gives Soda's verdict without rounding.

    Soda rounds a percentage to two decimals before it compares, and rules do not. So `< 5` becomes `< 4.995%`.
    """
    ranges = []
    for each in limit.ranges:
        low, strict_low = _unrounded(each.low, each.strict_low, side=1)
        high, strict_high = _unrounded(each.high, each.strict_high, side=-1)
        if low is None or high is None or low < high:
            ranges.append(
                Bounds(low, high, strict_low, strict_high)
                if low and low > 0
                else Bounds(None, high, False, strict_high)
            )
    return reduce(operator.or_, (Limit((each,), is_percent=True) for each in ranges), Limit((), is_percent=True))


def _unrounded(end: object, is_strict: bool, side: int) -> tuple[Decimal | None, bool]:
    """Move one end of a Soda threshold to allow for Soda's rounding of percentages to two decimals.

    For example, the maximum in `<= 5` becomes 5.005, since anything below that rounds to 5.00 or less. Returns the new
    end, and whether that end is itself excluded. `side` is 1 for a minimum and -1 for a maximum.
    """
    if not isinstance(end, Decimal):
        return None, False
    last_inside = (end * 100).to_integral_value(ROUND_CEILING if side > 0 else ROUND_FLOOR) * _HUNDREDTH
    last_inside += side * _HUNDREDTH * (is_strict and last_inside == end)
    halfway = last_inside - side * _HUNDREDTH / 2
    # A percentage such as 4.995 lies exactly between two rounded values. Soda rounds it as a float, which may be stored
    # a little above or below, so the same rounding is tried here to see whether that percentage passes.
    return halfway, round(float(halfway), 2) != float(last_inside)


def limit_as_sql(limit: Limit, value: str) -> str:
    """An SQL condition that is true if `value` meets the limit, such as `total > 1 and total < 5`."""
    return re.sub(r"[<>!=]+", lambda sign: f"{value} {sign[0]}", str(limit))
