"""One look at a table's first rows, for the shortcuts that spare its usual text a costly test.

The rows decide only what is quick. Whatever they did not show is tested in full.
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
    # NULL for a row that says nothing. Values go as hex, so that invalid UTF-8 cannot pass for other text.
    cell: Sql
    learn: Callable[[Counter[str]], dict[Sql, Sql]]  # From how often each cell came, quicker equals of tests.


def tests_in(wheres: Iterable[Sql]) -> dict[Sql, Sql]:
    """Each node, with the rows on which its rule gets as far as trying it. On others a pattern might never finish."""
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
    """Where two probes have an equal of one test, the later wins."""
    if not 0 < len(probes) <= _MOST_PROBES:
        return {}
    try:
        frame = with_computed(dataset, [probe.cell for probe in probes])
        rows = frame.selectExpr(*(f"{probe.cell.text} AS cell" for probe in probes)).take(_ROWS)
    except Exception as error:
        blame(error)
        return {}  # The scan will meet it too, and lay it on the right rule.
    quicker: dict[Sql, Sql] = {}
    for probe, cells in zip(probes, zip(*rows, strict=True), strict=False):
        quicker |= probe.learn(Counter(cell for cell in cells if cell is not None))
    return quicker
