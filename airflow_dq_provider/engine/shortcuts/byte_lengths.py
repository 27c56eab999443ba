"""Passing a length on the text's size in bytes, which is stored, where that is enough. Characters must be counted."""

from airflow_dq_provider.checks.bounds import Range
from airflow_dq_provider.checks.columns import Characters
from airflow_dq_provider.checks.sql import Sql, any_of, sql

_WIDEST_CHARACTER = 4


def by_bytes_first(node: Sql) -> Sql | None:
    if not isinstance(node, Range) or not isinstance(node.args[0], Characters):
        return None
    enough = (node.low - 1) * _WIDEST_CHARACTER + 1
    if enough > node.high:
        return None
    return any_of(
        sql("(octet_length({0}) >= {1} AND octet_length({0}) <= {2})", *node.args[0].args, enough, node.high), node
    )
