"""Turning another tool's thresholds for failing and for warning into the simplest kwargs with the same verdicts."""

import math
from decimal import Decimal
from typing import Any

from airflow_dq_provider.checks.must_be import Limit
from airflow_dq_provider.checks.sql.bounds import Bounds
from airflow_dq_provider.importers.ranges import Range
from airflow_dq_provider.rules.rule import Severity

ANY_NUMBER = Limit((Bounds(),))
_NO_COUNT = Limit.parse("< 0")

Limits = tuple[Severity, dict[str, Any]]


def count_limits(*, fails_unless: Limit | None = None, warns_unless: Limit | None = None) -> Limits:
    """Turn another tool's thresholds into the severity and kwargs of a rule that counts unexpected rows.

    `fails_unless` holds the counts that do not fail, and `warns_unless` the counts that do not warn. For example,
    `fails_unless` of `<= 10` gives a critical rule with `max_unexpected: 10`.
    """
    own, warning = (_for_counts(each or ANY_NUMBER) for each in (fails_unless, warns_unless))
    if own == ANY_NUMBER:
        return Severity.WARNING if warns_unless else Severity.CRITICAL, _allowance(warning)
    is_no_stricter = warning.is_percent == own.is_percent and (own & warning).ranges == own.ranges
    if warning == ANY_NUMBER or is_no_stricter or not own.ranges:
        return Severity.CRITICAL, _allowance(own)
    if (kwargs := _allowance(own)) == {}:
        # Empty kwargs mean that the rule fails as soon as one row is unexpected. A warning threshold then adds nothing,
        # so it is kept only if it would warn when no row is unexpected.
        return Severity.CRITICAL, {} if warning.allows(0) else {"warn": _allowance(warning)}
    return Severity.CRITICAL, kwargs | {"warn": _allowance(warning) or {"max_unexpected": 0}}


def value_limits(*, fails_unless: Limit | None = None, warns_unless: Limit | None = None) -> Limits:
    """Turn another tool's thresholds into the severity and kwargs of a rule that measures a value, such as a mean.

    `fails_unless` holds the values that do not fail, and `warns_unless` the values that do not warn.
    """
    if not fails_unless:
        return Severity.WARNING if warns_unless else Severity.CRITICAL, _range(warns_unless or ANY_NUMBER)
    kwargs, both = _range(fails_unless), fails_unless & (warns_unless or ANY_NUMBER)
    if both.ranges == fails_unless.ranges:
        return Severity.CRITICAL, kwargs
    is_plain = (kwargs | _range(both)).keys() <= {"min_value", "max_value"}
    return Severity.CRITICAL, kwargs | {"warn": _range(both) if is_plain else {"must_be": str(warns_unless)}}


def is_upper_limit(kwargs: dict[str, Any]) -> bool:
    """Whether the kwargs that `count_limits` returned set only a maximum for a count of rows.

    With only a maximum, the counted rows are bad rows, which a rule can show as samples. With a minimum they may be
    good rows.
    """
    return "must_be" not in kwargs | kwargs.get("warn", {})


def kind_of_limit(limit: Limit) -> str:
    """A word for a rule's id that tells apart two checks of one metric, such as `row_count > 0` and `row_count < 99`.

    The word stays the same when the limit's numbers are edited. It is empty for a maximum, the most common kind, and
    for `= 0`, which is a count's lowest maximum.
    """
    match limit.ranges:
        case [Bounds(low=None)] | [Bounds(low=0, high=0)]:
            return ""
        case [Bounds(high=None)]:
            return "at_least"
        case [only]:
            return "exactly" if only.low == only.high else "between"
    return "outside"


def _for_counts(limit: Limit) -> Limit:
    """Normalise a limit on a count of rows, so that equal limits compare equal: `= 0` and `< 1` become `<= 0`."""
    first, *others = (limit | _NO_COUNT).ranges
    if others or not isinstance(first.high, Decimal):
        return limit if others else ANY_NUMBER
    most = math.ceil(first.high) - 1 if first.strict_high else math.floor(first.high)
    is_a_count = most >= 0 and (not limit.is_percent or first.high == 0)
    return Limit((Bounds(high=Decimal(most)),)) if is_a_count else limit


def _allowance(limit: Limit) -> dict[str, Any]:
    match limit:
        # No count at all meets the imported threshold, so the rule must always fail. An empty range is not a valid
        # `must_be`, so it is written as `< 0`, which is valid and which no count meets.
        case Limit(()):
            return {"must_be": str(_NO_COUNT)}
        case Limit((Bounds(None, Decimal() as most, strict_high=False),), is_percent=False) if most >= 0:
            return {"max_unexpected": int(most)} if most else {}
    return {"must_be": ">= 0" if limit == ANY_NUMBER else str(limit)}


def _range(limit: Limit) -> dict[str, Any]:
    if len(limit.ranges) != 1 or limit.is_percent:
        return {"must_be": str(limit)}
    (only,) = limit.ranges
    return Range(only.low, only.high, only.strict_low, only.strict_high).kwargs
