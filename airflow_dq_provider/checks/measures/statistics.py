"""Exact statistics of a column, for checks to ask for with `yield from`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from airflow_dq_provider.checks.measures.kinds import Aggregate, Asking, Count, Ranked
from airflow_dq_provider.checks.sql import numeric_text
from airflow_dq_provider.checks.sql.columns import BIGINT, DOUBLE, MOST_DIGITS, ColumnType, Kind, Value
from airflow_dq_provider.checks.sql.tree import Sql, all_of, is_null, literal, only, present, sql, untrue
from airflow_dq_provider.common.errors import RuleError

_DOUBLE_DIGITS = 17  # The most significant digits that a double is printed with.
# A standard deviation squares the values, which overflows a double above about 1e154. Such values are first multiplied
# by this factor, which is small enough to give every finite double a finite square.
_SHRINKING = 2.0**-600
# If a column's standard deviation is less than its mean times this factor, rounding the values to doubles has spoiled
# about half of the result's digits. It is then computed again, with the column's minimum subtracted from each value.
_NARROW = 1e-7


@dataclass(frozen=True)
class Spread:
    """A column's standard deviation, and the SQL for each value's distance from the mean."""

    distance: Sql  # The SQL for a row's value minus the mean, multiplied by `unit`.
    stdev: float | None  # The sample standard deviation, multiplied by `unit`. None for fewer than two values.
    unit: float  # The factor by which `distance` and `stdev` were scaled to avoid overflow. It is usually 1.


def as_number(column: Value, rows: Sql) -> Asking[Value]:
    """The column as numbers. Text is parsed into a bigint or decimal that holds every value exactly.

    If no decimal is wide enough, text is parsed into doubles. RuleError is then raised if a value has more than 17
    significant digits, which a double would round.
    """
    if column.kind is not Kind.TEXT:
        return column
    column = column.as_text()
    is_number = all_of(rows, present(column.cast(DOUBLE)))
    not_long, whole, places = yield (
        Count(all_of(is_number, is_null(column.cast(BIGINT)))),
        Aggregate(sql("max({})", only(numeric_text.whole_digits(column), is_number))),
        Aggregate(sql("max({})", only(numeric_text.decimal_places(column), is_number))),
    )
    if not not_long:
        return column.cast(BIGINT)
    whole, places = max(whole, 1), max(places, 0)
    if whole + places > MOST_DIGITS:
        is_beyond = sql(
            "({} + {} > {})", numeric_text.whole_digits(column), numeric_text.decimal_places(column), _DOUBLE_DIGITS
        )
        (rounded,) = yield (Count(all_of(is_number, is_beyond)),)
        if rounded:
            raise RuleError(
                f"{column.label} is text with numbers that neither a decimal of {MOST_DIGITS} digits nor a double "
                "holds; to have them rounded, give the source a schema in which it is a double"
            )
        return column.cast(DOUBLE)
    return column.cast(ColumnType.decimal(int(whole + places), int(places)))


def count_and_sum(value: Value, rows: Sql) -> Asking[tuple[int, Any]]:
    """The count and the sum of the non-null values.

    The sum is exact for integers and decimals, however large, and None if there are no values.
    """
    counted = only(value, rows)
    elements, missing, total = yield (
        Count(rows),
        Count(all_of(rows, is_null(value))),
        Aggregate(sql("try_sum({})", counted)),
    )
    count = elements - missing
    if count and total is None:
        # `try_sum` gave NULL, so the sum overflowed its type. Each value is split into its high digits (the top 18 of
        # its type) and its low digits. Spark sums the two parts separately, and Python adds the sums exactly.
        unit = Decimal(10) ** (value.type.precision - value.type.scale - 18)
        divisor = Sql(f"{unit:f}BD")
        # The SQL that counts how many whole `unit`s a value holds, such as 12 for 12,345 and a unit of 1,000. If `unit`
        # is above 1, it multiplies by 1/`unit`, because Sail cannot divide a decimal of 38 digits.
        whole_units = f"({{0}} - {{0}} % {{1}}) * {1 / unit:f}BD" if unit > 1 else "{0} div {1}"
        leading, rest = yield (
            Aggregate(sql(f"sum(CAST({whole_units} AS DECIMAL(20, 0)))", counted, divisor)),
            Aggregate(sql("sum({} % {})", counted, divisor)),
        )
        steps = int((Fraction(leading) * Fraction(unit) + Fraction(rest)) * 10**value.type.scale)
        total = steps if value.kind is Kind.INTEGER else Decimal(f"{steps}e-{value.type.scale}")
    return count, total


def spread_of(value: Value, rows: Sql) -> Asking[Spread]:
    number, unit = value.cast(DOUBLE), 1.0
    mean, stdev = yield from _mean_and_stdev(number, rows)
    # If the standard deviation is not finite, the squares of the values have overflowed a double. The values are then
    # scaled down and measured again.
    if stdev is not None and not math.isfinite(mean + stdev):
        number, unit = number.derived(DOUBLE, "({} * {})", _SHRINKING), _SHRINKING
        mean, stdev = yield from _mean_and_stdev(number, rows)
    elif stdev is not None and stdev < _NARROW * abs(mean) and (stdev or abs(mean) * 10**value.type.scale >= 2**53):
        # Large values that lie close together, such as times in nanoseconds, lose their differences as doubles.
        # Subtracting the least value first keeps those differences.
        exact = value.cast(ColumnType.decimal(20, 0)) if value.kind is Kind.INTEGER else value
        (least,) = yield (Aggregate(sql("CAST(min({}) AS STRING)", only(exact, rows))),)
        difference = f"({{}} - CAST({{}} AS {exact.type.name}))"
        number = Value(difference, (only(exact, rows), literal(least)), type=exact.type, label=value.label).cast(DOUBLE)
        mean, stdev = yield from _mean_and_stdev(number, rows)
    return Spread(sql("({} - {})", number, mean), stdev, unit)


def _mean_and_stdev(number: Value, rows: Sql) -> Asking[Sequence[Any]]:
    return (yield [Aggregate(sql(f"{name}({{}})", only(number, rows))) for name in ("avg", "stddev_samp")])


def count_comparable(value: Value, rows: Sql) -> Asking[tuple[int, Sql]]:
    """The number of rows whose value is neither null nor NaN, and the SQL test that picks those rows."""
    where = all_of(rows, present(value), untrue(value.is_nan))
    (count,) = yield (Count(where),)
    return count, where


def interpolated(value: Value, rows: Sql, shares: Sequence[Fraction]) -> Asking[list[Any]]:
    """The quantiles at `shares`, such as 1/2 for the median, each interpolated between the two nearest values.

    All are None if there are no values.
    """
    count, where = yield from count_comparable(value, rows)
    if not count:
        return [None] * len(shares)
    places = [divmod(share * (count - 1), 1) for share in shares]
    ranks = tuple(rank for whole, part in places for rank in (whole + 1, whole + 1 + bool(part)))
    (found,) = yield (Ranked(value, where, ranks),)
    exact = [each if isinstance(each, float) else Fraction(each) for each in found]
    return [
        below if below == above else below * (1 - part) + above * part
        for below, above, (_, part) in zip(exact[::2], exact[1::2], places, strict=True)
    ]
