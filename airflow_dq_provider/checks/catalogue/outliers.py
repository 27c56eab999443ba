"""Checks for values that lie far from a column's other values.

NaN and infinities are left out of the mean, the standard deviation and the quartiles. NaN is always unexpected.
"""

import math
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import Literal

from pydantic import Field

from airflow_dq_provider.checks.base import Evaluation, RowCheck
from airflow_dq_provider.checks.measures import statistics
from airflow_dq_provider.checks.measures.kinds import Asking
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql.bounds import Bounds
from airflow_dq_provider.checks.sql.columns import DOUBLE, NUMBERS, Kind, Value
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import FALSE, Sql, all_of, present, sql, untrue


class SpreadCheck(RowCheck):
    column: str

    def passes(self, value: Value, finite: Sql, table: Table) -> Asking[Sql]:
        raise NotImplementedError

    def evaluate(self, table: Table) -> Evaluation:
        column = table.column(self.column).require(*NUMBERS, Kind.TEXT, needs="numbers")
        number = yield from statistics.as_number(column, self.rows(table))
        value = number.cast(DOUBLE) if number.kind is Kind.FLOAT else number
        finite = sql("abs({}) < {}", value, math.inf) if value.kind is Kind.FLOAT else present(value)
        passes = yield from self.passes(value, finite, table)
        return (yield from self.count_rows(table, present(column), all_of(passes, untrue(value.is_nan))))

    def distance_and_spread(self, value: Value, finite: Sql, table: Table) -> Asking[tuple[Sql, float | None]]:
        spread = yield from statistics.spread_of(value, all_of(self.rows(table), finite))
        return spread.distance, spread.stdev


@register_check_config("expect_column_value_z_scores_to_be_less_than")
class ZScores(SpreadCheck):
    """Each value's z-score (by the sample standard deviation), or its size if `double_sided`, is below `threshold`."""

    threshold: float = Field(allow_inf_nan=False)
    double_sided: bool

    def passes(self, value: Value, finite: Sql, table: Table) -> Asking[Sql]:
        distance, spread = yield from self.distance_and_spread(value, finite, table)
        if not spread:
            return finite
        if self.double_sided:
            return sql("abs({} / {}) < {}", distance, spread, abs(self.threshold))
        return sql("{} / {} < {}", distance, spread, self.threshold)


@register_check_config("expect_column_values_to_not_be_outliers")
class NotOutliers(SpreadCheck):
    """Each value is within `multiplier` interquartile ranges of the quartiles, or standard deviations of the mean."""

    method: Literal["iqr", "std"] = "iqr"
    multiplier: float = Field(1.5, ge=0, allow_inf_nan=False)

    def passes(self, value: Value, finite: Sql, table: Table) -> Asking[Sql]:
        if self.method == "std":
            distance, spread = yield from self.distance_and_spread(value, finite, table)
            return sql("abs({}) < {}", distance, self.multiplier * spread) if spread else finite
        rows = all_of(self.rows(table), finite)
        first, third = yield from statistics.interpolated(value, rows, [Fraction(1, 4), Fraction(3, 4)])
        if first is None:
            return FALSE
        reach = (third - first) * Fraction(str(self.multiplier))
        return all_of(finite, Bounds(_decimal(first - reach), _decimal(third + reach)).test(value, table.zone))


def _decimal(number: Fraction | float) -> Decimal:
    with localcontext(prec=100):
        return Decimal(number) if isinstance(number, float) else Decimal(number.numerator) / number.denominator
