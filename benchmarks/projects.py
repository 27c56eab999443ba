"""The small and the very large project of `benchmarks.commands`, for timing what happens around Spark."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from airflow_dq_provider.results.result import Status, TableStats
from airflow_dq_provider.results.rule_results import result_of
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.rule import Rule
from benchmarks.commands import lay_out
from benchmarks.workspace import HOME, made_once

REPEATS = 3
FEW, MOST, NONE = 1, 90, 0  # Rules that fail, of each hundred.
_ROWS = 1000


@contextmanager
def project(rule_count: int, table_count: int) -> Iterator[Path]:
    """A folder with a copy of the store, as `dq.db`."""
    kept = made_once(HOME / f"project-{rule_count}-{table_count}", lambda new: lay_out(new, rule_count, table_count))
    with TemporaryDirectory() as name:
        shutil.copy(kept / "dq.db", name)
        yield Path(name)


def made_up_report(run: Run, rules: Iterable[Rule], failing: int) -> Report:
    """What a driver would find if `failing` of each hundred rules failed."""
    results = [
        result_of(run, rule, Status.FAILED if bad else Status.PASSED, element_count=_ROWS, unexpected_count=bad)
        for number, rule in enumerate(rules)
        for bad in [int(number % 100 < failing)]
    ]
    dates: dict[str, Any] = {"reference_date": run.reference_date, "execution_date": run.started_at}
    tables = dict.fromkeys(result.table_name for result in results)
    stats = [TableStats(run_id=run.run_id, table_name=name, input_count=_ROWS, **dates) for name in tables]
    return Report.judged(run, results, stats)


def medians(measure: Callable[[], Iterable[tuple[str, float]]]) -> dict[str, float]:
    """Of each figure that `measure` names."""
    figures = defaultdict(list)
    for _ in range(REPEATS):
        for name, figure in measure():
            figures[name].append(figure)
    return {name: median(taken) for name, taken in figures.items()}
