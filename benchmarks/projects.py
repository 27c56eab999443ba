"""The small and the very large project of `benchmarks.commands`, for timing what happens around Spark."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.commands import lay_out
from benchmarks.workspace import HOME, made_once

REPEATS = 3
FEW, MOST, NONE = 1, 90, 0  # Rules that fail, of each hundred.


@contextmanager
def project(rule_count: int, table_count: int) -> Iterator[Path]:
    """A folder with a copy of the store, as `dq.db`."""
    kept = made_once(HOME / f"project-{rule_count}-{table_count}", lambda new: lay_out(new, rule_count, table_count))
    with TemporaryDirectory() as name:
        shutil.copy(kept / "dq.db", name)
        yield Path(name)


def medians(measure: Callable[[], Iterable[tuple[str, float]]]) -> dict[str, float]:
    """Of each figure that `measure` names."""
    figures = defaultdict(list)
    for _ in range(REPEATS):
        for name, figure in measure():
            figures[name].append(figure)
    return {name: median(taken) for name, taken in figures.items()}
