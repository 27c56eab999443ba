"""Looking for the few texts that a pattern usually finds, such as `https://` for `^https?://`, before running it."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from itertools import pairwise

from airflow_dq_provider.checks.sql.columns import Field
from airflow_dq_provider.checks.sql.patterns import Pattern
from airflow_dq_provider.checks.sql.regex_depth import shape_of
from airflow_dq_provider.checks.sql.tree import Sql, any_of, from_hex, only, present, sql
from airflow_dq_provider.engine.shortcuts.first_rows import LEAST_SHARE, Probe, is_short
from airflow_dq_provider.engine.shortcuts.regexes import is_plain_text, parts_of

_MOST_TEXTS = {"startswith": 10, "contains": 2}  # Beyond these, the pattern itself is quicker.
_MAY_LOOK_AROUND = re.compile(r"\$|\\(?![dDsSwWtnr])[a-zA-Z0-9]")


def probes(reached: Mapping[Sql, Sql]) -> list[Probe]:
    return [
        Probe(only(_found_by(node), rows), partial(_spared, node, search))
        for node, rows in reached.items()
        if isinstance(node, Pattern) and isinstance(node.args[0], Field) and is_plain_text(node.args[0])
        if (search := _search_for(node.regex))
    ]


def _search_for(regex: str) -> str | None:
    """The function that finds, in longer text, a match that is still one there. None if what follows may undo it."""
    parts = parts_of(regex)
    if shape_of(regex).loops:
        return None  # Looking for its match in a long value could overflow Java's stack.
    if not parts or any(map(_MAY_LOOK_AROUND.fullmatch, parts)):
        return None
    if any(part in "*+?}" and following == "+" for part, following in pairwise(parts)):
        return None  # Possessive: it takes more of a longer text, and gives none back.
    return "startswith" if "^" in parts else "contains"


def _found_by(test: Pattern) -> Sql:
    """Empty unless the text that is found is a match on its own."""
    column, regex = test.args
    found = sql("regexp_extract({}, {}, 0)", column, regex)
    return only(sql("IF({0} AND {1} RLIKE {2}, hex({1}), '')", is_short(found), found, regex), present(column))


def _spared(test: Pattern, search: str, seen: Counter[str]) -> dict[Sql, Sql]:
    found = {digits: count for digits, count in seen.most_common(_MOST_TEXTS[search]) if digits}
    if not found or sum(found.values()) < LEAST_SHARE * seen.total():
        return {}
    return {test: any_of(*(sql(f"{search}({{}}, {{}})", test.args[0], from_hex(digits)) for digits in found), test)}
