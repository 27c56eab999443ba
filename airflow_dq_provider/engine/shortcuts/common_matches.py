"""Speeding up a regex test by first searching for the few plain texts that the regex usually matches.

For example, a value that starts with `https://` is known to match `^https?://`, so the regex need not run on it.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import TypeGuard

from airflow_dq_provider.checks.measures.kinds import Count, Measure
from airflow_dq_provider.checks.sql.columns import Field
from airflow_dq_provider.checks.sql.patterns import Pattern
from airflow_dq_provider.checks.sql.regex_depth import shape_of
from airflow_dq_provider.checks.sql.tree import AllOf, AnyOf, Sql, all_of, any_of, from_hex, only, present, sql
from airflow_dq_provider.engine.shortcuts.first_rows import NO_VALUE, FirstRows
from airflow_dq_provider.engine.shortcuts.regexes import is_plain_text, parts_of

# How many plain texts may be searched for with `startswith`, or with `contains`, before a regex is run. With more
# searches, the regex alone is quicker.
_MOST_TEXTS = {"startswith": 10, "contains": 2}
# The plain searches pay only if they settle at least this share of the sampled rows.
_LEAST_SHARE = 0.6
_LONGEST_TEXT = 200
_MAY_LOOK_AROUND = re.compile(r"\$|\\(?![dDsSwWtnr])[a-zA-Z0-9]")


def probes(measures: Iterable[Measure]) -> dict[Sql, Pattern]:
    """For each regex test that a plain search could speed up, build SQL that gives the text that the regex matches.

    That SQL is run on a sample of rows to learn the common matches. Returns a dict from the SQL to its regex test. The
    SQL skips rows that the rule excludes, as by its row_condition, because on those rows the regex might never finish.
    """
    found: dict[Pattern, Sql] = {}
    for where in (measure.where for measure in measures if isinstance(measure, Count)):
        steps = where.args if isinstance(where, AllOf) else () if isinstance(where, AnyOf) else (where,)
        for place, step in enumerate(steps):
            for node in filter(_is_searchable, step.walk()):
                found.setdefault(node, only(_found_by(node), all_of(*steps[:place])))
    return {probe: test for test, probe in found.items()}


def quicker_tests(probed: Mapping[Sql, Pattern], first_rows: FirstRows) -> dict[Sql, Sql]:
    """Map regex tests to quicker, equivalent tests that first search for the regex's usual matches as plain text.

    A regex is included only if its commonest matches cover enough of the sampled `first_rows`.
    """
    quicker: dict[Sql, Sql] = {}
    for probe, test in probed.items():
        seen, search = Counter(first_rows.get(probe, ())), str(_search_for(test.regex))
        del seen[NO_VALUE]
        found = {digits: count for digits, count in seen.most_common(_MOST_TEXTS[search]) if digits}
        if found and sum(found.values()) >= _LEAST_SHARE * seen.total():
            searches = (sql(f"{search}({{}}, {{}})", test.args[0], from_hex(digits)) for digits in found)
            quicker[test] = any_of(*searches, test)
    return quicker


def _is_searchable(node: Sql) -> TypeGuard[Pattern]:
    if not isinstance(node, Pattern) or not isinstance(node.args[0], Field):
        return False
    return is_plain_text(node.args[0]) and _search_for(node.regex) is not None


def _search_for(regex: str) -> str | None:
    """Choose the SQL function, startswith or contains, with which finding a known match proves that the regex matches.

    For example, `https://` matches `^https?://`, and so does any value that starts with it. None if the text around a
    match could undo the match, as with `$`, or if the regex is unsafe to try on a sample.
    """
    parts = parts_of(regex)
    if shape_of(regex).loops:
        return None  # The regex repeats a group, so trying it on a long value could overflow Java's stack.
    if not parts or any(map(_MAY_LOOK_AROUND.fullmatch, parts)):
        return None
    if any(part in "*+?}" and following == "+" for part, following in pairwise(parts)):
        # With a possessive quantifier, a value can contain a known match and still not match. For example,
        # `^a(?:bc)?+b` matches "ab" but not "abc".
        return None
    return "startswith" if "^" in parts else "contains"


def _found_by(test: Pattern) -> Sql:
    """SQL for the text that a regex matches in a cell.

    The result is empty if that text is long, or if the regex does not also match that text on its own. The text is
    given in hex, so that invalid UTF-8 cannot be mistaken for other text.
    """
    column, regex = test.args
    found = sql("regexp_extract({}, {}, 0)", column, regex)
    template = "IF(octet_length({0}) <= {1} AND {0} RLIKE {2}, hex({0}), '')"
    return only(sql(template, found, _LONGEST_TEXT, regex), present(column))
