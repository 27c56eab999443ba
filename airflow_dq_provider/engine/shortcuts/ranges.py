"""Rewriting tests that a text's length or a decimal is in a range, so that Spark on Java runs them faster."""

from airflow_dq_provider.checks.sql.bounds import End, Range
from airflow_dq_provider.checks.sql.columns import Characters, Kind, Value
from airflow_dq_provider.checks.sql.literals import step_limits
from airflow_dq_provider.checks.sql.tree import Sql, all_of, sql

_WIDEST_CHARACTER = 4
# Two SQL templates: that the text {0} has at most {1} characters, and that it has more. {2} is the most bytes that {1}
# characters can take. Each tests the size in bytes first, and runs the slower `left` only if that does not decide. No
# costly call may occur in both, because Spark computes a repeated subexpression for every row, even behind an OR.
_IS_NO_LONGER = "(octet_length({0}) <= {1} OR octet_length(left({0}, {1})) >= octet_length({0}))"
_IS_LONGER = "(octet_length({0}) > {2} OR octet_length(left({0}, {1})) < octet_length({0}))"
_DIGITS_IN_A_LONG = 18
# The most decimal places of a bound that is passed as seconds to make_dt_interval, which takes a decimal(18,6).
_SCALE_OF_SECONDS = 6


def by_bytes_first(node: Sql) -> Sql | None:
    """Rewrite a test of a text's length so that it counts characters only if the size in bytes does not decide.

    Spark knows a text's size in bytes, but must count its characters. A text of 5 bytes, for example, cannot have over
    5 characters. None if `node` is not a test of length.
    """
    if not isinstance(node, Range) or not isinstance(node.args[0], Characters) or node.high < 0:
        return None
    text = node.args[0].args[0]
    return all_of(sql(_IS_NO_LONGER, text, node.high), _is_longer(text, node.low - 1))


def _is_longer(text: Sql, characters: int) -> Sql:
    if characters <= 0:
        return sql("(octet_length({}) > {})", text, characters)
    return sql(_IS_LONGER, text, characters, characters * _WIDEST_CHARACTER)


def with_compact_ends(node: Sql) -> Sql | None:
    """Rewrite a test that a decimal is in a range, so that Spark compares longs and not BigDecimals.

    Spark holds a column's decimal of up to 18 digits in a long, but a literal bound in a BigDecimal, and then converts
    every row to compare the two. A decimal that is cast from an interval is held in a long, so the bounds are written
    that way. None if `node` is no such test, or if an interval cannot hold a bound exactly.
    """
    if not isinstance(node, Range) or not isinstance(value := node.args[0], Value):
        return None
    if value.kind is not Kind.DECIMAL or value.type.precision > _DIGITS_IN_A_LONG:
        return None
    # A bound that is the type's own minimum or maximum is never compared with the rows, so it need not fit in an
    # interval.
    ends = (end for end, limit in zip((node.low, node.high), step_limits(value.type), strict=True) if end != limit)
    in_microseconds = [divmod(end * 10**_SCALE_OF_SECONDS, 10**value.type.scale) for end in ends]
    if any(rest or abs(whole) >= 10**_DIGITS_IN_A_LONG for whole, rest in in_microseconds):
        return None
    compact = (End(f"CAST(make_dt_interval(0, 0, 0, {end.text}) AS {value.type.name})") for end in node.args[1:])
    return node.made_of((value, *compact))
