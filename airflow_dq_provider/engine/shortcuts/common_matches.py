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

# The most texts to look for with each function. With more, running the pattern itself is quicker.
_MOST_TEXTS = {"startswith": 10, "contains": 2}
_MAY_LOOK_AROUND = re.compile(r"\$|\\(?![dDsSwWtnr])[a-zA-Z0-9]")


def probes(reached: Mapping[Sql, Sql]) -> list[Probe]:
    """A probe for each pattern on a text column, to learn from the first rows what the pattern usually finds."""
    return [
        Probe(only(_found_by(node), rows), partial(_quicker_test, node, search))
        for node, rows in reached.items()
        if isinstance(node, Pattern) and isinstance(node.args[0], Field) and is_plain_text(node.args[0])
        if (search := _search_for(node.regex))
    ]


def _search_for(regex: str) -> str | None:
    """The SQL function, startswith or contains, that can prove a match by finding a text that is known to match.

    None if the characters around such a text could undo the match.
    """
    parts = parts_of(regex)
    if shape_of(regex).loops:
        return None  # The pattern repeats a group, so probing a long value with it could overflow Java's stack.
    if not parts or any(map(_MAY_LOOK_AROUND.fullmatch, parts)):
        return None
    if any(part in "*+?}" and following == "+" for part, following in pairwise(parts)):
        # A possessive quantifier takes more of a longer text and gives none back, which can undo the match.
        return None
    return "startswith" if "^" in parts else "contains"


def _found_by(test: Pattern) -> Sql:
    """SQL for the text that the pattern finds in a cell, in hex.

    It is empty unless that text is short and matches alone.
    """
    column, regex = test.args
    found = sql("regexp_extract({}, {}, 0)", column, regex)
    return only(sql("IF({0} AND {1} RLIKE {2}, hex({1}), '')", is_short(found), found, regex), present(column))


def _quicker_test(test: Pattern, search: str, seen: Counter[str]) -> dict[Sql, Sql]:
    """A replacement for the test that looks for the commonest matches first.

    There is none unless those matches cover enough of the first rows.
    """
    found = {digits: count for digits, count in seen.most_common(_MOST_TEXTS[search]) if digits}
    if not found or sum(found.values()) < LEAST_SHARE * seen.total():
        return {}
    return {test: any_of(*(sql(f"{search}({{}}, {{}})", test.args[0], from_hex(digits)) for digits in found), test)}
