"""Testing that two numbers, or two times, are at most a given amount apart."""

import math
from decimal import Decimal

from airflow_dq_provider.checks.sql.columns import (
    BIGINT,
    DOUBLE,
    FLOAT,
    MOMENTS,
    MOST_DIGITS,
    NUMBERS,
    TIMESTAMP,
    ColumnType,
    Kind,
    Value,
)
from airflow_dq_provider.checks.sql.comparisons import can_compare, key_of
from airflow_dq_provider.checks.sql.tree import Sql, all_of, any_of, is_null, only, sql
from airflow_dq_provider.common.errors import RuleError

MOST_PLACES = 18
_MICROSECONDS = 10**6
_FOR_TEXT = ColumnType.decimal(MOST_DIGITS, MOST_PLACES)


class Distance:
    """Builds the SQL that tests how far apart the values of two columns are. For times, the unit is seconds."""

    def __init__(self, a: Value, b: Value) -> None:
        kinds = {a.kind, b.kind}
        if not can_compare(a, b) or not kinds <= {*NUMBERS, *MOMENTS, Kind.TEXT}:
            types = f"{a.type.name} here and {b.type.name} there"
            raise RuleError(f"tolerance: {a.label} is {types}; give a tolerance only to numbers and times")
        self._columns = a, b
        self._are_times = not kinds.isdisjoint(MOMENTS)
        self._are_floats = Kind.FLOAT in kinds

    @property
    def numbers(self) -> tuple[Sql, Sql]:
        """The SQL for the two columns as numbers of one type, with times as microseconds.

        A value that does not parse or does not fit becomes NULL.
        """
        a, b = map(self._number, self._columns)
        return a, b

    @property
    def other_values(self) -> tuple[Sql, Sql]:
        """The SQL for the two columns as text on the rows where they do not convert to a number, and NULL elsewhere.

        A tolerance cannot apply to a value such as "n/a", so such values are compared exactly, as text.
        """
        a, b = (only(each.as_text(), is_null(self._number(each))) for each in self._columns)
        return a, b

    def is_within(self, tolerance: Decimal, a: Sql, b: Sql) -> Sql:
        """The SQL test that `a` and `b` are at most `tolerance` apart.

        `a` and `b` must be the two columns' values after the conversion that `self.numbers` makes.
        """
        if self._are_floats:
            # In floating point, 1.01 - 1.00 is a little over 0.01. So the tolerance is widened by the largest rounding
            # error that each of the two numbers can have.
            rounding = 2.0**-24 if any(each.type == FLOAT for each in self._columns) else 2.0**-53
            apart, most = sql("abs({} - {})", a, b), math.nextafter(float(tolerance), math.inf)
            allowed = sql("{0} + abs({1}) * {3} + abs({2}) * {3}", most, a, b, rounding)
            return all_of(sql("{} < {}", apart, math.inf), sql("{} <= {}", apart, allowed))
        exact = tolerance * _MICROSECONDS if self._are_times else tolerance
        # The tolerance is truncated to as many decimal places as the columns have. Spark might otherwise round it up,
        # as from 0.5 to 1 for whole numbers, and accept too large a difference.
        whole, _, places = f"{exact:f}".partition(".")
        places = places[: self._exact_type.scale].rstrip("0")
        digits = f"DECIMAL({len(whole + places)}, {len(places)})"
        ends = [Sql(f"CAST('{sign}{whole}.{places}0' AS {digits})") for sign in ("-", "")]

        def is_small(number: Sql) -> Sql:
            # Whether the number is within the tolerance of zero. `abs` is avoided, because Spark's rounds a decimal to
            # 34 digits.
            return sql("({0} >= {1} AND {0} <= {2})", number, *ends)

        # Subtracting two large numbers of opposite signs could overflow. Numbers of opposite signs can be near each
        # other only if both are near zero, so any other such pair is not subtracted, and fails.
        may_be_near = any_of(sql("(({} < 0) = ({} < 0))", a, b), all_of(is_small(a), is_small(b)))
        return is_small(sql("({} - {})", only(a, may_be_near), only(b, may_be_near)))

    def _number(self, value: Value) -> Sql:
        if self._are_floats:
            return key_of(value.cast(DOUBLE))
        number = value.cast(TIMESTAMP).derived(BIGINT, "unix_micros({})") if self._are_times else value
        return number.cast(self._exact_type)

    @property
    def _exact_type(self) -> ColumnType:
        types = [_FOR_TEXT if each.kind is Kind.TEXT else each.type for each in self._columns]
        types = [BIGINT] if self._are_times else types
        scale, digits = max(each.scale for each in types), max(each.precision - each.scale for each in types)
        return ColumnType.decimal(min(digits + scale, MOST_DIGITS), scale)
