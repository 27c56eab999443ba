"""Sparing costly tests the few values that fill most of a text column. The first rows show what each test says."""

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

_MOST_VALUES = 10  # Spark compares up to ten in turn; more it hashes, which costs as much as a short pattern.


def probes(reached: Mapping[Sql, Sql]) -> list[Probe]:
    tests: dict[Field, list[Sql]] = defaultdict(list)
    for node in reached:
        if column := _column_tested_by(node):
            tests[column].append(node)
    return [
        Probe(only(_value_and_answers(column, its), all_of(*rows, is_short(column))), partial(_spared, column, its))
        for column, its in tests.items()
        if (rows := [reached[test] for test in its if isinstance(test, Pattern)])
    ]


def _value_and_answers(column: Field, tests: list[Sql]) -> Sql:
    return sql("concat_ws(' ', hex({}), {})", column, listed(sql("CAST({} AS STRING)", test) for test in tests))


def _spared(column: Field, tests: list[Sql], seen: Counter[str]) -> dict[Sql, Sql]:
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
