"""Skipping costly tests for the few values that fill most of a text column.

The tests' answers for those values are learnt from the table's first rows.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import partial

from airflow_dq_provider.checks.sql.columns import Field
from airflow_dq_provider.checks.sql.patterns import Pattern
from airflow_dq_provider.checks.sql.tree import Sql, all_of, any_of, from_hex, listed, only, sql, untrue
from airflow_dq_provider.checks.sql.value_sets import InSet
from airflow_dq_provider.engine.shortcuts.first_rows import LEAST_SHARE, Probe, is_short
from airflow_dq_provider.engine.shortcuts.lengths import measured_text
from airflow_dq_provider.engine.shortcuts.regexes import is_plain_text

# Spark compares up to ten values of an IN one by one. It hashes more, which costs as much as a short pattern.
_MOST_VALUES = 10


def probes(reached: Mapping[Sql, Sql]) -> list[Probe]:
    """A probe for each text column that has a pattern, to learn its commonest values and the tests' answers."""
    tests: dict[Field, list[Sql]] = defaultdict(list)
    for node in reached:
        if column := _column_tested_by(node):
            tests[column].append(node)
    return [
        Probe(
            only(_value_and_answers(column, column_tests), all_of(*rows, is_short(column))),
            partial(_quicker_tests, column, column_tests),
        )
        for column, column_tests in tests.items()
        if (rows := [reached[test] for test in column_tests if isinstance(test, Pattern)])
    ]


def _value_and_answers(column: Field, tests: list[Sql]) -> Sql:
    return sql("concat_ws(' ', hex({}), {})", column, listed(sql("CAST({} AS STRING)", test) for test in tests))


def _quicker_tests(column: Field, tests: list[Sql], seen: Counter[str]) -> dict[Sql, Sql]:
    """Replacements for the tests that answer at once for the column's commonest values.

    There are none unless those values fill enough of the first rows.
    """
    commonest = [(cell.split(" "), count) for cell, count in seen.most_common(_MOST_VALUES)]
    usual = commonest[0][0][1:] if commonest else []
    values = {digits: count for (digits, *answers), count in commonest if answers == usual}
    if not values or sum(values.values()) < LEAST_SHARE * seen.total():
        return {}
    is_common = sql("({} IN ({}))", column, listed(map(from_hex, values)))
    return {
        test: any_of(is_common, test) if answer == "true" else all_of(untrue(is_common), test)
        for test, answer in zip(tests, usual, strict=True)
    }


def _column_tested_by(node: Sql) -> Field | None:
    tested = node.args[0] if isinstance(node, Pattern | InSet) else measured_text(node)
    return tested if isinstance(tested, Field) and is_plain_text(tested) else None
