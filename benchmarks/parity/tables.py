"""Write small random tables for the comparisons with other tools. The same seed gives the same table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import pyarrow
from pyarrow import parquet


@dataclass(frozen=True)
class Column:
    """A column of a random table: its pyarrow type, and the values from which its cells are drawn."""

    type: Any
    values: Sequence[object]


def random_cells(random: Random, values: Sequence[object], rows: int) -> list[object]:
    """Return a column's cells, drawn from a random subset of `values`, with no nulls, some nulls or only nulls.

    Drawing from all the values every time would break nearly every rule, and passing verdicts would go untested.
    """
    chosen = random.sample(values, min(len(values), random.choice([1, 2, 3, 5, len(values), len(values)])))
    null_share = random.choice([0, 0, 0, 0, 0.1, 0.1, 0.1, 0.3, 0.3, 0.6, 0.6, 1])
    return [None if random.random() < null_share else random.choice(chosen) for _ in range(rows)]


def write_random_table(path: Path, random: Random, columns: Mapping[str, Column], rows: int) -> Path:
    """Write a random table as one Parquet file, so that both compared tools read it with the same types."""
    cells = {
        name: pyarrow.array(random_cells(random, column.values, rows), column.type) for name, column in columns.items()
    }
    parquet.write_table(pyarrow.table(cells), path)
    return path
