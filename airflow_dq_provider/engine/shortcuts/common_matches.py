"""Looking for the few texts that a pattern usually finds, such as `https://` for `^https?://`, before running it."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import pairwise

from airflow_dq_provider.checks.columns import STRING, Field
from airflow_dq_provider.checks.patterns import Pattern
from airflow_dq_provider.checks.sql import Sql, any_of, sql
from airflow_dq_provider.engine.shortcuts.first_rows import LEAST_SHARE, LONGEST_TEXT, Probe, from_hex
from airflow_dq_provider.engine.shortcuts.regex_parts import parts_of

_MOST_TEXTS = {"startswith": 10, "contains": 2}  # Beyond these, the pattern itself is quicker.
_MAY_LOOK_AROUND = re.compile(r"\$|\\(?![dDsSwWtnr])[a-zA-Z0-9]")


def probes(nodes: Iterable[Sql]) -> list[Probe]:
    return [
        Probe(_found_by(node), partial(_spared, node, search))
        for node in nodes
        if isinstance(node, Pattern) and isinstance(node.args[0], Field) and node.args[0].type == STRING
        if (search := search_for(node.regex))
    ]


def search_for(regex: str) -> str | None:
    """The function that finds, in longer text, a match that is still one there. None if what follows may undo it."""
    parts = parts_of(regex)
    if not parts or any(map(_MAY_LOOK_AROUND.fullmatch, parts)):
        return None
    if any(part in "*+?}" and following == "+" for part, following in pairwise(parts)):
        return None  # Possessive: it takes more of a longer text, and gives none back.
    return "startswith" if "^" in parts else "contains"


def _found_by(test: Pattern) -> Sql:
    """Empty unless the text that is found is a match on its own."""
    column, regex = test.args
    found = sql("regexp_extract(left({}, {}), {}, 0)", column, LONGEST_TEXT, regex)
    return sql("IF({0} IS NULL, NULL, IF({1} RLIKE {2}, hex({1}), ''))", column, found, regex)


def _spared(test: Pattern, search: str, seen: Counter[str]) -> dict[Sql, Sql]:
    found = {digits: count for digits, count in seen.most_common(_MOST_TEXTS[search]) if digits}
    if not found or sum(found.values()) < LEAST_SHARE * seen.total():
        return {}
    return {test: any_of(*(sql(f"{search}({{}}, {{}})", test.args[0], from_hex(digits)) for digits in found), test)}
