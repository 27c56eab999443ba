"""Speeding up tests of a text's length, by looking at its size in bytes first.

Spark knows the size, but must count the characters. A text of 5 bytes, for example, cannot have over 5 characters.
"""

from airflow_dq_provider.checks.sql.bounds import Range
from airflow_dq_provider.checks.sql.columns import Characters
from airflow_dq_provider.checks.sql.tree import Sql, all_of, sql

_WIDEST_CHARACTER = 4
# SQL for whether the text {0} has at most, or more than, {1} characters. {2} is the most bytes that {1} characters can
# take. The size is tested first, and `left` runs only if the size does not decide. The two tests must share no costly
# part, because Spark evaluates a repeated subexpression for every row, even behind an OR.
_IS_NO_LONGER = "(octet_length({0}) <= {1} OR octet_length(left({0}, {1})) >= octet_length({0}))"
_IS_LONGER = "(octet_length({0}) > {2} OR octet_length(left({0}, {1})) < octet_length({0}))"


def by_bytes_first(node: Sql) -> Sql | None:
    """Rewrite a test of a text's length so that it counts characters only if the size in bytes does not decide.

    None if `node` is not such a test.
    """
    if not isinstance(node, Range) or not isinstance(node.args[0], Characters) or node.high < 0:
        return None
    text = node.args[0].args[0]
    return all_of(sql(_IS_NO_LONGER, text, node.high), _is_longer(text, node.low - 1))


def _is_longer(text: Sql, characters: int) -> Sql:
    if characters <= 0:
        return sql("(octet_length({}) > {})", text, characters)
    return sql(_IS_LONGER, text, characters, characters * _WIDEST_CHARACTER)
