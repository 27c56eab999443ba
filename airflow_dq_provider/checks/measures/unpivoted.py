"""Statistics of many columns at once, which the automatic monitors of a table compute on a sample of its rows.

Spark compiles code for each aggregate, which for hundreds of columns takes longer than reading them. So all columns'
cells are unpivoted into one long column, which needs only a few aggregates.
"""

from dataclasses import dataclass
from typing import NamedTuple

from airflow_dq_provider.checks.measures.kinds import Aggregate, Grouped, Measure
from airflow_dq_provider.checks.sql.tree import Sql

# Numbers of this size or more, which include infinity, are left out of a column's typical size.
LARGEST_NUMBER = 1e308


@dataclass(frozen=True)
class ValueCounts(Measure):
    """A measure that counts how often each value occurs in several columns, on a sample of the rows.

    `texts` are the columns, cast to text. The result is a list with one `Tally` for each column.
    """

    texts: tuple[Sql, ...]
    most_values: int
    sampled_share: float


class Tally(NamedTuple):
    """How many non-null values one column has in the sample, how many are distinct, and how often each occurs."""

    rows: int = 0
    distinct: int = 0
    # The number of rows with each value. It is None if the column has no values, or more distinct ones than
    # `ValueCounts.most_values`.
    counts: dict[str, int] | None = None


@dataclass(frozen=True)
class CellSums(Measure):
    """A request for many columns' null counts and typical magnitudes, broken down by a few other columns.

    It works like a separate GROUP BY for each column in `segments`, such as `country` and `channel`, on a sample of the
    rows. To get totals with no breakdown, give a constant as the only segment.

    The result is a dict with a `Sums` for each group and each column in `numbers`. The key (0, "DE", 2) stands for the
    rows where `segments[0]` is "DE", and for the column `numbers[2]`. Cells that are 0 add nothing to a `Sums`, and a
    key whose cells are all 0 is left out.
    """

    numbers: tuple[Sql, ...]
    segments: tuple[Sql, ...]
    sampled_share: float


class Sums(NamedTuple):
    """One column's count of nulls, and the sums that give the mean and spread of its numbers' order of magnitude.

    `logs` is how many of the numbers are finite and not zero. `sum_of_logs` adds up log10(abs(x)) for those numbers,
    and `sum_of_squared_logs` adds up its square.
    """

    nulls: int = 0
    logs: int = 0
    sum_of_logs: float = 0.0
    sum_of_squared_logs: float = 0.0


@dataclass(frozen=True)
class LatestTime(Aggregate):
    """The aggregate `max(seconds)`, where `seconds` is a time as a whole number of seconds since 1970."""


@dataclass(frozen=True)
class RepeatedKeys(Grouped):
    """The number of rows that repeat another row's value of a single key. First copies and nulls are not counted."""


@dataclass(frozen=True)
class FromFewRows(Measure):
    """A hint that the table probably has at most `most_rows` rows, and that `measures` are about to be needed.

    The engine may then fetch the rows once, and compute those measures from them with no further query. They must be of
    the kinds in this module, with no sampling. The hint's own value is None.
    """

    measures: tuple[Measure, ...]
    most_rows: int
