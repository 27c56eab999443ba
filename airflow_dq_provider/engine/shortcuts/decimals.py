"""Writing the bounds of a range of decimals so that Spark compares them with each row as longs, which is faster.

Spark holds a column's decimal of up to 18 digits in a long, but a literal in a BigDecimal, and then makes a BigDecimal
of every row to compare the two. A decimal that is cast from an interval is held in a long as well.
"""

from airflow_dq_provider.checks.sql.bounds import End, Range
from airflow_dq_provider.checks.sql.columns import Kind, Value
from airflow_dq_provider.checks.sql.literals import step_limits
from airflow_dq_provider.checks.sql.tree import Sql

_DIGITS_IN_A_LONG = 18
# The most decimal places of a bound that is passed as seconds to make_dt_interval, which takes a decimal(18,6).
_SCALE_OF_SECONDS = 6


def with_compact_ends(node: Sql) -> Sql | None:
    """Rewrite the range test `node` with its bounds cast from intervals, which Spark compares faster than literals.

    None if it is not a range on decimals of up to 18 digits, or if an interval cannot hold one of its bounds exactly.
    """
    if not isinstance(node, Range) or not isinstance(value := node.args[0], Value):
        return None
    if value.kind is not Kind.DECIMAL or value.type.precision > _DIGITS_IN_A_LONG:
        return None
    # The range's SQL leaves out a bound that is the least or greatest value of the type, so such a bound need not fit
    # in an interval.
    ends = (end for end, limit in zip((node.low, node.high), step_limits(value.type), strict=True) if end != limit)
    in_microseconds = [divmod(end * 10**_SCALE_OF_SECONDS, 10**value.type.scale) for end in ends]
    if any(rest or abs(whole) >= 10**_DIGITS_IN_A_LONG for whole, rest in in_microseconds):
        return None
    compact = (End(f"CAST(make_dt_interval(0, 0, 0, {end.text}) AS {value.type.name})") for end in node.args[1:])
    return node.made_of((value, *compact))
