"""The two Spark queries that look for the cause of a failure.

The first samples the rows that are compared, such as failing and good rows. The second counts exactly the rows of the
`column = value` terms that stood out in the sample.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql.tree import Sql, listed, sql
from airflow_dq_provider.engine.explaining.attributes import Attribute
from airflow_dq_provider.engine.measuring.computed_columns import rows_of
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.runtime.slow_reader import with_either_reader

# To find the cause of a failure, each row is labelled with one of these numbers. For a row rule, FIRST marks a failing
# row, SECOND a good row, and MISSING a row that the rule skips, such as a null. When two partitions are compared, FIRST
# marks the rows of the failed partition and SECOND those of the earlier one.
FIRST, SECOND, MISSING = 0, 1, 2
NO_NUMBER = Sql("CAST(NULL AS DOUBLE)")

_SAMPLED_CELLS = 2_000_000
_FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS = 2_000, 60_000
# A pseudo-random number from 0 to 1 for each row, by which rows are sampled. Unlike rand(), it gives the same sample
# each time on the same files.
_DRAW = "pmod(xxhash64(monotonically_increasing_id()), 1099511627776) / 1099511627776D"


class Term(NamedTuple):
    attribute: Attribute
    text: str | None


@dataclass(frozen=True)
class Examined:
    """The rows of one table or partition in which the cause of a failure is searched for.

    `where` selects them, and `side` is SQL for which of the two compared sets a row is in, such as failing or good.
    """

    dataset: Dataset
    where: Sql
    side: Sql
    texts: Mapping[Attribute, Sql]
    # How many rows are in each of the two compared sets, such as failing and good rows. It sets their sampling rates.
    sizes: tuple[int, int]
    # False if the run did not count its failing and good rows, in which case `sizes` only guesses at their ratio.
    are_sizes_known: bool
    # SQL for the number whose sum or mean has changed, as a double. It is NULL if only rows are counted.
    number: Sql = NO_NUMBER

    def frame(self) -> DataFrame:
        rows = rows_of(self.dataset, self.where, [self.side])
        return rows.selectExpr("*", f"{self.side.text} AS __dq_side")

    def is_true(self, term: Term) -> Sql:
        (column,) = (text for each, text in self.texts.items() if each.column == term.attribute.column)
        return sql("{} IS NULL" if term.text is None else "{} = {}", term.attribute.text(column), term.text)


class SampledRow(NamedTuple):
    side: int
    number: float | None
    cells: list[str | None]


class Group(NamedTuple):
    """The counts and sums of the rows that are alike in which possible causes, such as `country = DE`, they match.

    Bit n of `terms` is set if the rows match the nth cause. `side` says whether they are failing or good rows, or else
    which of two compared partitions they are in.
    """

    side: int
    terms: int
    rows: int
    numbers: int
    total: float | None
    squares: float | None


def sample(parts: Sequence[Examined], attributes: Sequence[Attribute]) -> list[SampledRow]:
    """Collect a random sample with about as many failing rows as good rows, or as many from each of two partitions.

    If there are only a few failing rows, the sample has all of them.
    """
    size = min(max(_SAMPLED_CELLS // len(attributes), _FEWEST_SAMPLED_ROWS), _MOST_SAMPLED_ROWS) // len(parts)

    def drawn(part: Examined) -> DataFrame:
        first, second = (max(each, 1) for each in part.sizes)
        # The sample is the rows with the lowest `__dq_rank`: a random number, multiplied by the number of failing rows
        # for a failing row and of good rows for a good one. That makes both kinds equally common in the sample. Rows
        # that the rule skips get a null rank and are filtered out by that, because Sail can fail to filter on
        # `__dq_side`.
        scale = f"CASE __dq_side WHEN {FIRST} THEN {first} WHEN {SECOND} THEN {second} END"
        rows = part.frame().selectExpr("*", f"{_DRAW} * {scale} AS __dq_rank")
        # Rows whose random rank is too high to get into the sample are filtered out before the sort. Otherwise every
        # Spark task would send a whole sample's worth of rows to be merged.
        rows = rows.where(f"__dq_rank < {size}" if part.are_sizes_known else "__dq_rank IS NOT NULL")
        cells = f"to_json(array({listed(part.texts[each] for each in attributes).text}))"
        return (
            rows.orderBy("__dq_rank").limit(size).selectExpr("__dq_side", f"{part.number.text} AS n", f"{cells} AS c")
        )

    return [SampledRow(side, number, json.loads(cells)) for side, number, cells in _collected([*map(drawn, parts)])]


def count(parts: Sequence[Examined], terms: Sequence[Term]) -> list[Group]:
    def counted(part: Examined) -> DataFrame:
        bits = " + ".join(f"IF({part.is_true(term).text}, {1 << place}, 0)" for place, term in enumerate(terms))
        rows = part.frame().selectExpr("__dq_side", f"{bits or 0} AS terms", f"{part.number.text} AS n")
        return rows.groupBy("__dq_side", "terms").agg(*map(F.expr, ("count(1)", "count(n)", "sum(n)", "sum(n * n)")))

    return [*map(Group._make, _collected([*map(counted, parts)]))]


def _collected(frames: Sequence[DataFrame]) -> list[Row]:
    return with_either_reader(frames[0].sparkSession, lambda: reduce(lambda a, b: a.union(b), frames).collect())
