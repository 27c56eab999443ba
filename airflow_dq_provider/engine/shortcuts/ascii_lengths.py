"""Counting no characters where another rule's pattern has just shown that each of them is one byte."""

import re
from collections.abc import Collection

from airflow_dq_provider.checks.bounds import Range
from airflow_dq_provider.checks.patterns import Pattern
from airflow_dq_provider.checks.sql import Sql, all_of, any_of, present, sql, untrue
from airflow_dq_provider.engine.shortcuts.byte_lengths import measured_text
from airflow_dq_provider.engine.shortcuts.regex_parts import is_plain_text, parts_of

# Without groups too: one that repeats can exhaust Java's stack, and the length's rule must not fail with it.
_MAY_MATCH_OTHER_TEXT = re.compile(r"[.(|]|\[\^|\\(?![dsw])[a-zA-Z0-9]")
_SPARE_BYTES = 2  # `$` lets one line ending follow, which may take three bytes.


def quicker_tests(wheres: Collection[Sql]) -> dict[Sql, Sql]:
    """`wheres` pick out the rows that one scan counts."""
    nodes = dict.fromkeys(node for where in wheres for node in where.walk())
    proofs = {
        node.args[0]: node
        for node in nodes
        if isinstance(node, Pattern) and is_plain_text(node.args[0]) and _matches_only_ascii(node.regex)
        if _is_tried_on_every_value(node, wheres)
    }
    return {
        node: any_of(all_of(_fits_in_bytes(text, node), proofs[text]), node)
        for node in nodes
        if isinstance(node, Range) and (text := measured_text(node)) in proofs
        if node.low > 1 and node.low + _SPARE_BYTES <= node.high
    }


def _matches_only_ascii(regex: str) -> bool:
    first, *parts = parts_of(regex) or [""]
    is_whole = first == "^" and parts[-1:] == ["$"] and parts[0] not in "?*{"
    return is_whole and regex.isascii() and not any(map(_MAY_MATCH_OTHER_TEXT.match, parts))


def _is_tried_on_every_value(test: Pattern, wheres: Collection[Sql]) -> bool:
    return untrue(test) in wheres or all_of(present(test.args[0]), untrue(test)) in wheres


def _fits_in_bytes(text: Sql, length: Range) -> Sql:
    return sql("(octet_length({0}) >= {1} AND octet_length({0}) <= {2})", text, length.low + _SPARE_BYTES, length.high)
