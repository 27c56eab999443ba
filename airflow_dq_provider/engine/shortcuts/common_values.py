"""Sparing costly tests the few values that fill most of a text column. The first rows show what each test says."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial

from airflow_dq_provider.checks.columns import STRING, Field
from airflow_dq_provider.checks.members import InSet
from airflow_dq_provider.checks.patterns import Pattern
from airflow_dq_provider.checks.sql import Sql, all_of, any_of, listed, sql, untrue
from airflow_dq_provider.engine.shortcuts.byte_lengths import measured_text
from airflow_dq_provider.engine.shortcuts.first_rows import LEAST_SHARE, LONGEST_TEXT, Probe, from_hex

_MOST_VALUES = 10  # Spark compares up to ten in turn; more it hashes, which costs as much as a short pattern.


def probes(nodes: Iterable[Sql]) -> list[Probe]:
    tests: dict[Field, list[Sql]] = defaultdict(list)
    for node in nodes:
        if column := _column_tested_by(node):
            tests[column].append(node)
    return [
        Probe(_value_and_answers(column, its), partial(_spared, column, its))
        for column, its in tests.items()
        if any(isinstance(test, Pattern) for test in its)
    ]


def _value_and_answers(column: Field, tests: list[Sql]) -> Sql:
    answers = listed(sql("CAST({} AS STRING)", test) for test in tests)
    return sql("IF(octet_length({0}) <= {1}, concat_ws(' ', hex({0}), {2}), NULL)", column, LONGEST_TEXT, answers)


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
    return tested if isinstance(tested, Field) and tested.type == STRING else None
