"""Give other benchmarks copies of the small and the very large project that `benchmarks.commands` builds."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import lay_out
from benchmarks.workspace import HOME, made_once

FEW, MOST, NONE = 1, 90, 0  # Each of these is a number of failing rules per hundred, for made-up runs.


@contextmanager
def project(rule_count: int, table_count: int) -> Iterator[Path]:
    """Give a temporary folder whose `dq.db` is a copy of a store with this many rules and tables, built only once."""
    kept = made_once(HOME / f"project-{rule_count}-{table_count}", lambda new: lay_out(new, rule_count, table_count))
    with TemporaryDirectory() as name:
        shutil.copy(kept / "dq.db", name)
        yield Path(name)
