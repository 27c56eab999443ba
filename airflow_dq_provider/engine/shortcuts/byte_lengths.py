"""Testing a length on the text's size in bytes, which is stored. Characters are counted only up to a bound."""

from airflow_dq_provider.checks.bounds import Range
from airflow_dq_provider.checks.columns import Characters
from airflow_dq_provider.checks.sql import Sql, all_of, sql

_WIDEST_CHARACTER = 4
# Spark works out for every row whatever a query says twice, even behind an OR. So nothing costly is said twice.
_IS_NO_LONGER = "(octet_length({0}) <= {1} OR octet_length(left({0}, {1})) >= octet_length({0}))"
_IS_LONGER = "(octet_length({0}) > {2} OR octet_length(left({0}, {1})) < octet_length({0}))"


def measured_text(node: Sql) -> Sql | None:
    """The text whose length the node bounds, if it does."""
    return node.args[0].args[0] if isinstance(node, Range) and isinstance(node.args[0], Characters) else None


def by_bytes_first(node: Sql) -> Sql | None:
    if not isinstance(node, Range) or not (text := measured_text(node)) or node.high < 0:
        return None
    return all_of(sql(_IS_NO_LONGER, text, node.high), _is_longer(text, node.low - 1))


def _is_longer(text: Sql, characters: int) -> Sql:
    if characters <= 0:
        return sql("(octet_length({}) > {})", text, characters)
    return sql(_IS_LONGER, text, characters, characters * _WIDEST_CHARACTER)
