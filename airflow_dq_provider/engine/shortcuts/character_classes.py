"""Spelling out ranges such as `a-z`: Java looks listed characters up in one table, but tries ranges one by one."""

import re
import string

from airflow_dq_provider.checks.patterns import Pattern
from airflow_dq_provider.checks.sql import Sql, literal

_RANGE = r"[a-z]-[a-z]|[A-Z]-[A-Z]|[0-9]-[0-9]"
_MEMBER = rf"{_RANGE}|\\[^a-zA-Z0-9]|\\[dsw]|[^\\\[\]&-]|&(?!&)"
_CLASS = re.compile(rf"\[\^?-?(?:{_MEMBER})++-?\]")
_PART = re.compile(rf"{_CLASS.pattern}|\\[^Qc]|\(\?:|\((?!\?)|[^\\\[(]", re.DOTALL)
_SHORTHANDS = {r"\d": string.digits, r"\w": f"{string.ascii_letters}{string.digits}_"}


def spelled_out(node: Sql) -> Sql | None:
    if not isinstance(node, Pattern):
        return None
    parts = _PART.findall(node.regex)
    if "".join(parts) != node.regex or any(ends[0] > ends[2] for ends in re.findall(_RANGE, node.regex)):
        return None  # It has flags, quoting, nested classes or a backward range, which change how a class is read.
    regex = "".join(re.sub(_MEMBER, _listed, part) if _CLASS.fullmatch(part) else part for part in parts)
    return Pattern(node.template, (node.args[0], literal(regex)), regex=regex)


def _listed(member: re.Match[str]) -> str:
    text = member[0]
    if re.fullmatch(_RANGE, text):
        return "".join(map(chr, range(ord(text[0]), ord(text[2]) + 1)))
    return _SHORTHANDS.get(text, text)
