"""Writing another tool's limits for failing and for warning as the plainest kwargs that give the same verdicts."""

import math
from decimal import Decimal
from typing import Any

from airflow_dq_provider.checks.must_be import Limit
from airflow_dq_provider.checks.sql.bounds import Bounds
from airflow_dq_provider.rules.rule import Severity

ANY_NUMBER = Limit((Bounds(),))
_NO_COUNT = Limit.parse("< 0")

Limits = tuple[Severity, dict[str, Any]]


def count_limits(*, fails_unless: Limit | None = None, warns_unless: Limit | None = None) -> Limits:
    """The severity and kwargs of a check that counts unexpected rows. Each limit holds the counts that pass."""
    own, warning = (_for_counts(each or ANY_NUMBER) for each in (fails_unless, warns_unless))
    if own == ANY_NUMBER:
        return Severity.WARNING if warns_unless else Severity.CRITICAL, _allowance(warning)
    is_no_stricter = warning.is_percent == own.is_percent and (own & warning).ranges == own.ranges
    if warning == ANY_NUMBER or is_no_stricter or not own.ranges:
        return Severity.CRITICAL, _allowance(own)
    if (kwargs := _allowance(own)) == {}:
        # The rule already fails on any unexpected row, so the warning matters only if it is given for a count of 0.
        return Severity.CRITICAL, {} if warning.allows(0) else {"warn": _allowance(warning)}
    return Severity.CRITICAL, kwargs | {"warn": _allowance(warning) or {"max_unexpected": 0}}


def value_limits(*, fails_unless: Limit | None = None, warns_unless: Limit | None = None) -> Limits:
    """The severity and kwargs of a check that measures one number. Each limit holds the numbers that pass."""
    if not fails_unless:
        return Severity.WARNING if warns_unless else Severity.CRITICAL, _range(warns_unless or ANY_NUMBER)
    kwargs, both = _range(fails_unless), fails_unless & (warns_unless or ANY_NUMBER)
    if both.ranges == fails_unless.ranges:
        return Severity.CRITICAL, kwargs
    is_plain = (kwargs | _range(both)).keys() <= {"min_value", "max_value"}
    return Severity.CRITICAL, kwargs | {"warn": _range(both) if is_plain else {"must_be": str(warns_unless)}}


def is_upper_limit(kwargs: dict[str, Any]) -> bool:
    """Whether kwargs from `count_limits` only cap the count, which shows that the counted rows are bad ones."""
    return "must_be" not in kwargs | kwargs.get("warn", {})


def _for_counts(limit: Limit) -> Limit:
    """A limit on a count of rows, in one standard spelling: `= 0`, `< 1` and `<= 0%` all become `<= 0`."""
    first, *others = (limit | _NO_COUNT).ranges
    if others or not isinstance(first.high, Decimal):
        return limit if others else ANY_NUMBER
    most = math.ceil(first.high) - 1 if first.strict_high else math.floor(first.high)
    is_a_count = most >= 0 and (not limit.is_percent or first.high == 0)
    return Limit((Bounds(high=Decimal(most)),)) if is_a_count else limit


def _allowance(limit: Limit) -> dict[str, Any]:
    match limit:
        case Limit(()):  # Validation refuses a limit that no number meets, but accepts one that no count meets.
            return {"must_be": str(_NO_COUNT)}
        case Limit((Bounds(None, Decimal() as most, strict_high=False),), is_percent=False) if most >= 0:
            return {"max_unexpected": int(most)} if most else {}
    return {"must_be": ">= 0" if limit == ANY_NUMBER else str(limit)}


def _range(limit: Limit) -> dict[str, Any]:
    if len(limit.ranges) != 1 or limit.is_percent:
        return {"must_be": str(limit)}
    (only,) = limit.ranges
    ends = {
        "min_value": only.low,
        "max_value": only.high,
        "strict_min": only.strict_low,
        "strict_max": only.strict_high,
    }
    return {key: value for key, value in ends.items() if value is not None and value is not False}
