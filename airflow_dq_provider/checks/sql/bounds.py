"""Ranges of numbers or dates, which can test each row in SQL or judge one measured value in Python."""

import math
import sys
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import PlainValidator

from airflow_dq_provider.checks.sql.columns import DOUBLE, MOMENTS, NUMBERS, STRING, TIMESTAMP, ColumnType, Kind, Value
from airflow_dq_provider.checks.sql.extreme_dates import Moment
from airflow_dq_provider.checks.sql.literals import (
    literal_of_steps,
    literal_template,
    microseconds,
    nearest_float,
    read_moment,
    read_number,
    step_limits,
    steps,
)
from airflow_dq_provider.checks.sql.numeric_text import exact_key
from airflow_dq_provider.checks.sql.tree import FALSE, Sql, all_of, any_of, literal, present, sql, untrue
from airflow_dq_provider.common.errors import RuleError

_UTC = ZoneInfo("UTC")


def read_bound(given: Any) -> Decimal | date:
    number = read_number(given)
    bound = read_moment(given) if number is None or number.is_nan() else number
    if bound is None:
        raise ValueError("should be a number, or a date or time such as 2024-01-31 or 2024-01-31T08:30:00")
    return bound


def _read_number(given: Any) -> Decimal:
    number = read_number(given)
    if number is None or number.is_nan():
        raise ValueError("should be a number")
    return number


Bound = Annotated[Decimal | date, PlainValidator(read_bound)]
Number = Annotated[Decimal, PlainValidator(_read_number)]


class End(Sql):
    """The SQL constant for a range's lower or upper bound, in the type of the tested value.

    It has its own class so that the optimisations in `engine/shortcuts` can find the bounds inside a SQL test.
    """


@dataclass(frozen=True, kw_only=True)
class Range(Sql):
    """The SQL test that the value `args[0]` lies between `low` and `high`, both included.

    `low` and `high` are in the smallest unit of the value's type, such as cents for decimal(9,2), or days since 1970
    for a date.
    """

    low: int
    high: int


@dataclass(frozen=True)
class Bounds:
    low: Decimal | date | None = None
    high: Decimal | date | None = None
    strict_low: bool = False
    strict_high: bool = False

    @classmethod
    def exactly(cls, count: int) -> Self:
        return cls(Decimal(count), Decimal(count))

    def require_sense(self, *, in_order: bool = True) -> None:
        if self.low is None or self.high is None:
            return
        if isinstance(self.low, date) != isinstance(self.high, date):
            raise ValueError("one bound is a number and the other a date; make them alike")
        is_comparable = bool(getattr(self.low, "tzinfo", None)) == bool(getattr(self.high, "tzinfo", None))
        if in_order and is_comparable and _order(self.low, self.high, DOUBLE, _UTC) > 0:
            raise ValueError("min_value is above max_value; swap them")

    @property
    def are_dates(self) -> bool:
        return isinstance(self.low, date) or isinstance(self.high, date)

    def __str__(self) -> str:
        if self.low is not None and self.low == self.high and not (self.strict_low or self.strict_high):
            return f"exactly {self.low}"
        words = {(1, False): "at least", (1, True): "above", (-1, False): "at most", (-1, True): "below"}
        return " and ".join(f"{words[side, strict]} {bound}" for bound, side, strict in self._ends()) or "any value"

    def test(self, value: Value, zone: ZoneInfo) -> Sql:
        """The SQL test that a value lies within these bounds. NaN, and text that does not parse, meet no bound."""
        if value.kind is Kind.TEXT:
            return self.test(value.cast(TIMESTAMP), zone) if self.are_dates else self._test_text(value)
        self.require_fit(value)
        return self._test_float(value) if value.kind is Kind.FLOAT else self._test_steps(value, zone)

    def require_fit(self, value: Value) -> None:
        if self.are_dates:
            value.require(*MOMENTS, needs="dates or timestamps, as its bounds are dates")
        elif self._ends():
            value.require(*NUMBERS, needs="numbers, as its bounds are numbers")

    def contain(self, observed: Any, zone: ZoneInfo, precision: ColumnType = DOUBLE) -> bool:
        if observed is None or observed != observed:
            return False
        is_number = isinstance(observed, int | float | Decimal | Fraction)
        if self._ends() and not (isinstance(observed, Moment) if self.are_dates else is_number):
            raise RuleError(f"the value is {type(observed).__name__}, which cannot be {self}; change the bounds")
        return all(_order(observed, bound, precision, zone) * side >= strict for bound, side, strict in self._ends())

    def _ends(self) -> list[tuple[Any, int, bool]]:
        """Each bound that is set, as (bound, side, is it strict). The side is 1 for `low` and -1 for `high`."""
        ends = [(self.low, 1, self.strict_low), (self.high, -1, self.strict_high)]
        return [end for end in ends if end[0] is not None]

    def _test_steps(self, value: Value, zone: ZoneInfo) -> Sql:
        low, high = least, most = step_limits(value.type)
        if self.low is not None:
            exact = steps(self.low, value.type, zone)
            low = max(low, math.floor(exact) + 1 if self.strict_low else math.ceil(exact))
        if self.high is not None:
            exact = steps(self.high, value.type, zone)
            high = min(high, math.ceil(exact) - 1 if self.strict_high else math.floor(exact))
        if low > high:
            return FALSE
        ends = [(operator, end) for operator, end, limit in ((">=", low, least), ("<=", high, most)) if end != limit]
        if not ends:
            return present(value)
        template = " AND ".join(f"{{0}} {operator} {{{place}}}" for place, (operator, _) in enumerate(ends, 1))
        literals = (End(sql(literal_template(value.type), literal_of_steps(end, value.type)).text) for _, end in ends)
        return Range(f"({template})", (value, *literals), low=low, high=high)

    def _test_float(self, value: Value) -> Sql:
        # NaN must be outside every range. In SQL it compares as above every number (on Sail, a negative NaN is below
        # every number). So a range with two bounds excludes it already, and an open-ended range needs an explicit test.
        tests = [untrue(value.is_nan)] if self.high is None or self.low is None else []
        for bound, side, strict in self._ends():
            nearest = End(literal(_float_bound(bound, value.type)).text)
            tests.append(sql(f"{{}} {_operator(side, strict)} {{}}", value, nearest))
        return all_of(*tests)

    def _test_text(self, value: Value) -> Sql:
        rough = value.cast(DOUBLE)
        tests = []
        for bound, side, strict in self._ends():
            beyond = sql(f"{{}} {_operator(side, strict=True)} {{}}", rough, float(bound))
            is_tied = sql("{} = {}", rough, float(bound))
            tests.append(any_of(beyond, all_of(is_tied, _test_by_digits(value, bound, side, strict))))
        return all_of(*tests)


def _test_by_digits(text: Value, bound: Decimal, side: int, strict: bool) -> Sql:
    """The SQL test that a number in text meets a bound, for rows where the two round to the same double.

    Doubles cannot decide such a row, so the digits are compared. `side` is 1 for a lower bound and -1 for an upper.
    """
    if not bound.is_finite():
        return literal((bound > 0) != (side > 0))
    # Comparing digit by digit is slow, and short text does not need it. Two different numbers of at most 15 digits
    # never round to the same double. So if the text has at most 15 characters and no exponent, it must be the number
    # that `float(bound)` prints as, and Python can compare that number with the bound once for all rows.
    is_short = sql("(octet_length({0}) <= 15 AND NOT contains(lower({0}), 'e'))", text.as_text())
    if_short = _order(Decimal(repr(float(bound))), bound, DOUBLE, _UTC) * side >= strict
    written = Value(literal(str(bound)).text, type=STRING, label=text.label)
    by_digits = sql(f"({{}} {_operator(side, strict)} {{}})", exact_key(text), exact_key(written))
    return sql("IF({}, {}, {})", is_short, if_short, by_digits)


def _operator(side: int, strict: bool) -> str:
    return (">" if side > 0 else "<") + ("" if strict else "=")


def _float_bound(bound: Decimal, precision: ColumnType) -> float:
    nearest = nearest_float(bound, precision)
    if nearest is not None:
        return nearest
    return math.copysign(min(max(abs(float(bound)), math.ulp(0)), sys.float_info.max), bound)


def _order(value: Any, bound: Any, precision: ColumnType, zone: ZoneInfo) -> int:
    """-1 if the value is below the bound, 0 if it is equal, and 1 if it is above."""
    if isinstance(value, Moment):
        value, bound = microseconds(value, zone), microseconds(bound, zone)
    elif isinstance(value, float):
        value, bound = nearest_float(value, precision) or value, _float_bound(bound, precision)
    elif isinstance(value, Fraction) and 10**40 % value.denominator and bound != bound.to_integral_value():
        # The measured value is a fraction with endless digits, such as a mean of 1/3, which no bound in a rule can
        # equal exactly. The two are compared as doubles, so that the bound 0.3333333333333333 counts as equal.
        value, bound = float(value), float(bound)
    return int(value > bound) - int(value < bound)
