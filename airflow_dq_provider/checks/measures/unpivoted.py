"""The measures of many columns at once, which monitors take on a sample of the rows.

Spark compiles code for each aggregate, which for hundreds of columns takes longer than reading them. These measures put
all columns' cells into one long column, so that they need only a few aggregates.
"""

from dataclasses import dataclass
from typing import NamedTuple

from airflow_dq_provider.checks.measures.kinds import Measure
from airflow_dq_provider.checks.sql.tree import Sql


@dataclass(frozen=True)
class ValueCounts(Measure):
    """A list with a `Tally` for each of `texts`."""

    texts: tuple[Sql, ...]
    most_values: int
    sampled_share: float


class Tally(NamedTuple):
    """The values of one column that are not null."""

    rows: int = 0
    distinct: int = 0
    counts: dict[str, int] | None = None  # None if there are no values, or more than `most_values`.


@dataclass(frozen=True)
class CellSums(Measure):
    """A mapping from (place in `segments`, that segment column's value, place in `numbers`) to `Sums`.

    Each of `segments` divides all sampled rows by itself. There must be at least one, which may be a constant.
    Cells that are 0 add to no sum, and so cost almost nothing. An entry whose cells are all 0 is left out.
    """

    numbers: tuple[Sql, ...]
    segments: tuple[Sql, ...]
    sampled_share: float


class Sums(NamedTuple):
    """Sums over the cells of one column. The logarithms, to base 10, are of the sizes of finite, non-zero numbers."""

    nulls: int = 0
    logs: int = 0
    sum_of_logs: float = 0.0
    sum_of_squared_logs: float = 0.0
