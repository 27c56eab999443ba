"""Taking a Java regular expression apart, if it is a plain one."""

import re

from airflow_dq_provider.checks.columns import STRING, Value
from airflow_dq_provider.checks.sql import Sql

RANGE = r"[a-z]-[a-z]|[A-Z]-[A-Z]|[0-9]-[0-9]"
MEMBER = rf"{RANGE}|\\[^a-zA-Z0-9]|\\[dsw]|[^\\\[\]&-]|&(?!&)"
CLASS = re.compile(rf"\[\^?-?(?:{MEMBER})++-?\]")
_PART = re.compile(rf"{CLASS.pattern}|\\[^Qc]|\(\?:|\((?!\?)|[^\\\[(]", re.DOTALL)


def parts_of(regex: str) -> list[str] | None:
    """Its classes, escapes and single characters. None if it has flags, quoting, look-arounds or nested classes."""
    parts = _PART.findall(regex)
    return parts if "".join(parts) == regex else None


def is_plain_text(value: Sql) -> bool:
    """Under a collation Spark matches without regard to case, and CHAR is padded."""
    return isinstance(value, Value) and value.type == STRING
