"""Spelling out ranges such as `a-z`: Java looks listed characters up in one table, but tries ranges one by one."""

import re
import string

from airflow_dq_provider.checks.patterns import Pattern
from airflow_dq_provider.checks.sql import Sql, literal
from airflow_dq_provider.engine.shortcuts.regex_parts import CLASS, MEMBER, RANGE, is_plain_text, parts_of

_SHORTHANDS = {r"\d": string.digits, r"\w": f"{string.ascii_letters}{string.digits}_"}


def spelled_out(node: Sql) -> Sql | None:
    if not isinstance(node, Pattern) or not is_plain_text(node.args[0]) or not (parts := parts_of(node.regex)):
        return None
    if any(first > last for first, _, last in re.findall(RANGE, node.regex)):
        return None  # Java refuses a backward range, and would not refuse an empty list.
    regex = "".join(re.sub(MEMBER, _listed, part) if CLASS.fullmatch(part) else part for part in parts)
    return Pattern(node.template, (node.args[0], literal(regex), *node.args[2:]), regex=regex)


def _listed(member: re.Match[str]) -> str:
    text = member[0]
    if re.fullmatch(RANGE, text):
        return "".join(map(chr, range(ord(text[0]), ord(text[2]) + 1)))
    return _SHORTHANDS.get(text, text)
