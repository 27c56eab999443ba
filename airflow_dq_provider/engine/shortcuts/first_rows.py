"""One look at a table's first rows, for the shortcuts that spare its usual text a costly test.

The rows decide only what is quick. Whatever they did not show is tested in full.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from airflow_dq_provider.checks.sql import Sql
from airflow_dq_provider.engine.dataset import Dataset
from airflow_dq_provider.engine.faults import blame

LONGEST_TEXT = 200
LEAST_SHARE = 0.6
_ROWS = 1000
_MOST_PROBES = 100


@dataclass(frozen=True)
class Probe:
    cell: Sql  # Text, or NULL for a row that says nothing.
    learn: Callable[[Counter[str]], dict[Sql, Sql]]  # From how often each cell came, quicker equals of tests.


def quicker_tests(dataset: Dataset, probes: Sequence[Probe]) -> dict[Sql, Sql]:
    """Where two probes have an equal of one test, the later wins."""
    if not 0 < len(probes) <= _MOST_PROBES:
        return {}
    try:
        rows = dataset.frame.selectExpr(*(f"{probe.cell.text} AS cell" for probe in probes)).take(_ROWS)
    except Exception as error:
        blame(error)
        return {}  # The scan will meet it too, and lay it on the right rule.
    quicker: dict[Sql, Sql] = {}
    for probe, cells in zip(probes, zip(*rows, strict=True), strict=False):
        quicker |= probe.learn(Counter(cell for cell in cells if cell is not None))
    return quicker


def from_hex(digits: str) -> Sql:
    """Text goes both ways as hex, so that bytes that are not valid UTF-8 cannot pass for other text."""
    return Sql(f"CAST(X'{digits}' AS STRING)")
