"""Testing whether numbers are multiples of a step, such as 5 or 0.01."""

import math
from decimal import Decimal
from fractions import Fraction

from airflow_dq_provider.checks.sql.columns import DOUBLE, MOST_DIGITS, NUMBERS, ColumnType, Kind, Value
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, all_of, sql


def is_multiple(value: Value, step: Decimal) -> Sql:
    """The SQL test that a number is a multiple of `step`. A float passes if it is the float nearest to a multiple."""
    if value.require(*NUMBERS, needs="numbers").kind is Kind.FLOAT:
        # In floating point, 0.3 % 0.1 is not 0, so the remainder cannot be used. The nearest multiple of the step is
        # computed from whole numbers, with a single rounding, and compared with the value.
        above, below = map(float, step.as_integer_ratio())
        number = value.cast(DOUBLE)
        nearest = number.derived(DOUBLE, "(rint({0} * {2} / {1}) * {1} / {2})", above, below).cast(value.type)
        return all_of(sql("abs({}) < {}", number, math.inf), sql("{} = {}", nearest, value))
    # The step is replaced by its least multiple that the column's decimal places can hold, which keeps the remainder
    # exact. For example, a value with two decimal places is a multiple of 0.025 exactly if it is a multiple of 0.05.
    scale = value.type.scale
    units = (Fraction(step) * 10**scale).numerator
    if units == 1:
        return TRUE
    if units >= 10**MOST_DIGITS:
        return sql("({} = 0)", value)
    exact = ColumnType.decimal(MOST_DIGITS, scale)
    return sql(f"({{}} % CAST({{}} AS {exact.name}) = 0)", value.cast(exact), f"{Decimal(f'{units}e-{scale}'):f}")
