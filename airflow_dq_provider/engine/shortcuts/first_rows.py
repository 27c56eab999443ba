"""Sampling a table's first rows once, for the shortcuts that skip a costly test on a column's usual values.

The sample affects only speed, never a result: a value that it did not show is tested in full.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from airflow_dq_provider.checks.sql.tree import AllOf, Sql, all_of, sql
from airflow_dq_provider.engine.measuring.computed_columns import with_computed
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.runtime.spark_errors import blame

LEAST_SHARE = 0.6
_LONGEST_TEXT = 200
_ROWS = 1000
_MOST_PROBES = 100


@dataclass(frozen=True)
class Probe:
    """What a shortcut wants to know about the first rows, and how it turns the answers into quicker tests."""

    # SQL that is evaluated on each sampled row, and is NULL if the row tells nothing. Values are returned in hex, so
    # that invalid UTF-8 cannot be mistaken for other text.
    cell: Sql
    # Takes the count of each value of `cell`, and maps tests to quicker tests that give the same answers.
    learn: Callable[[Counter[str]], dict[Sql, Sql]]


def tests_in(wheres: Iterable[Sql]) -> dict[Sql, Sql]:
    """Each node of these conditions, with SQL for the rows on which its rule gets as far as evaluating it.

    A probe must keep to those rows, because on others a pattern might never finish.
    """
    reached: dict[Sql, Sql] = {}
    for where in wheres:
        steps = where.args if isinstance(where, AllOf) else (where,)
        for place, step in enumerate(steps):
            for node in step.walk():
                reached.setdefault(node, all_of(*steps[:place]))
    return reached


def is_short(text: Sql) -> Sql:
    return sql("(octet_length({}) <= {})", text, _LONGEST_TEXT)


def quicker_tests(dataset: Dataset, probes: Sequence[Probe]) -> dict[Sql, Sql]:
    """Run the probes on the first rows, and map tests to quicker ones.

    If two probes replace one test, the later wins.
    """
    if not 0 < len(probes) <= _MOST_PROBES:
        return {}
    try:
        frame = with_computed(dataset, [probe.cell for probe in probes])
        rows = frame.selectExpr(*(f"{probe.cell.text} AS cell" for probe in probes)).take(_ROWS)
    except Exception as error:
        blame(error)
        return {}  # The real scan will hit the same error, and will report it for the rule that caused it.
    quicker: dict[Sql, Sql] = {}
    for probe, cells in zip(probes, zip(*rows, strict=True), strict=False):
        quicker |= probe.learn(Counter(cell for cell in cells if cell is not None))
    return quicker
