"""Sparing costly tests the few values that fill most of a text column.

The first rows show which values those are, and what each test says of them. Every other value is tested in full.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from airflow_dq_provider.checks.bounds import Range
from airflow_dq_provider.checks.columns import STRING, Characters, Field
from airflow_dq_provider.checks.measures import Count, Measure
from airflow_dq_provider.checks.members import InSet
from airflow_dq_provider.checks.patterns import Pattern
from airflow_dq_provider.checks.sql import Sql, all_of, any_of, listed, sql, untrue
from airflow_dq_provider.engine.dataset import Dataset
from airflow_dq_provider.engine.faults import blame

_SAMPLE_ROWS = 1000
_MOST_VALUES = 10  # Spark compares up to ten in turn; more it hashes, which costs as much as a short pattern.
_LONGEST_VALUE = 200
_LEAST_SHARE = 0.6
_MOST_COLUMNS = 50


def with_known_answers(dataset: Dataset, measures: Iterable[Measure]) -> dict[Sql, Sql]:
    """A quicker equal of each test that has one."""
    tests: dict[Field, dict[Sql, None]] = defaultdict(dict)
    for node in (node for each in measures if isinstance(each, Count) for node in each.where.walk()):
        if column := _column_tested_by(node):
            tests[column][node] = None
    costly = {column: list(nodes) for column, nodes in tests.items() if any(isinstance(n, Pattern) for n in nodes)}
    if not 0 < len(costly) <= _MOST_COLUMNS:
        return {}
    # A value goes as hex, so that text that is not valid UTF-8 cannot pass for other text.
    cells = [
        sql("IF(octet_length({0}) <= {1}, concat_ws(' ', hex({0}), {2}), NULL)", column, _LONGEST_VALUE, answers)
        for column, nodes in costly.items()
        for answers in [listed(sql("CAST({} AS STRING)", node) for node in nodes)]
    ]
    try:
        rows = dataset.frame.selectExpr(*(cell.text for cell in cells)).take(_SAMPLE_ROWS)
    except Exception as error:
        blame(error)
        return {}  # The scan will meet it too, and lay it on the right rule.
    quicker: dict[Sql, Sql] = {}
    for place, (column, nodes) in enumerate(costly.items()):
        quicker |= _spared(column, nodes, Counter(row[place] for row in rows if row[place] is not None))
    return quicker


def _spared(column: Field, tests: list[Sql], seen: Counter[str]) -> dict[Sql, Sql]:
    commonest = [(cell.split(" "), count) for cell, count in seen.most_common(_MOST_VALUES)]
    usual = commonest[0][0][1:] if commonest else []
    values = {digits: count for (digits, *answers), count in commonest if answers == usual}
    if not values or sum(values.values()) < _LEAST_SHARE * seen.total():
        return {}
    is_common = sql("({} IN ({}))", column, listed(Sql(f"CAST(X'{digits}' AS STRING)") for digits in values))
    return {
        test: any_of(is_common, test) if answer == "true" else all_of(untrue(is_common), test)
        for test, answer in zip(tests, usual, strict=True)
    }


def _column_tested_by(node: Sql) -> Field | None:
    if isinstance(node, Range) and isinstance(node.args[0], Characters):
        tested = node.args[0].args[0]
    elif isinstance(node, Pattern | InSet):
        tested = node.args[0]
    else:
        return None
    return tested if isinstance(tested, Field) and tested.type == STRING else None
