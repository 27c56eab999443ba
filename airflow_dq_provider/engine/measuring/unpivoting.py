"""Spark queries that profile many columns at once for the monitors, by unpivoting them into one row for each cell.

One query counts how often each value occurs in each column (`ValueCounts`). The other counts each column's nulls, and
sums the logarithms of its numbers, which show their order of magnitude (`CellSums`).
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.checks.measures.by_group import GroupValues
from airflow_dq_provider.checks.measures.unpivoted import LARGEST_NUMBER, CellSums, Sums, Tally, ValueCounts
from airflow_dq_provider.checks.sql.dialect import on_sail
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, listed
from airflow_dq_provider.engine.measuring.computed_columns import rows_of
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.files.layout import layout_of

_SEED = 1  # The seed for sampling rows. It is fixed so that every read of the same files gives the same sample.
# When a wide Parquet or ORC table is sampled, it is read in several queries of at most this many columns. Above 100
# columns, Spark copies every row before the sampling can discard it, which is many times slower.
_MOST_COLUMNS_IN_A_READ = 85
# The SQL for the logarithm of a finite, non-zero number. Spark sorts NaN above infinity, so the upper bound leaves out
# both.
_LOGARITHM = f"CASE WHEN abs(cell) > 0 AND abs(cell) < {LARGEST_NUMBER}D THEN log10(abs(cell)) END"
_SUMS = ("count(1) - count(cell) AS a", "count(log) AS b", "sum(log) AS c", "sum(log * log) AS d")


def count_values(dataset: Dataset, measures: Sequence[ValueCounts]) -> list[Any]:
    (measure,) = measures
    cells = _cells(dataset, measure.texts, (), measure.sampled_share).where("cell IS NOT NULL")
    counted = cells.groupBy("part", "place", "cell").agg(F.expr("count(1) AS n"))
    pairs = f"slice(collect_list(named_struct('cell', cell, 'n', n)), 1, {measure.most_values})"
    columns = counted.groupBy("part", "place").agg(*map(F.expr, ("sum(n) AS a", "count(1) AS b", f"{pairs} AS c")))

    def tallies(rows: Iterable[Sequence[Any]]) -> list[Tally]:
        found = [Tally()] * len(measure.texts)
        for place, count, distinct, values in rows:
            found[place] = Tally(count, distinct, dict(sorted(values)) if distinct <= measure.most_values else None)
        return found

    return [_collected(dataset, columns, tallies)]


def sum_cells(dataset: Dataset, measures: Sequence[CellSums]) -> list[Any]:
    (measure,) = measures
    segments = [f"segment_{place}" for place in range(len(measure.segments))]
    cells = _cells(dataset, measure.numbers, measure.segments, measure.sampled_share)
    cells = cells.where("cell IS NULL OR cell != 0").selectExpr("*", f"{_LOGARITHM} AS log")
    by_segment = f"posexplode(array({', '.join(segments)})) AS (which, segment)"
    apart = cells.selectExpr("part", "place", "cell", "log", by_segment)
    summed = apart.groupBy("part", "which", "segment", "place").agg(*map(F.expr, _SUMS))
    return [_collected(dataset, summed, lambda rows: {row[:3]: Sums(*(n or 0 for n in row[3:])) for row in rows})]


def _cells(dataset: Dataset, columns: Sequence[Sql], segments: Sequence[Sql], share: float) -> DataFrame:
    """Sample the table's rows, and unpivot `columns` into one row for each cell.

    Each row has the value (`cell`), the index of its column (`place`), and the values of `segments`, which are columns
    to break the totals down by, such as the country. If the dataset is measured by group, `part` is the id of the row's
    group, and otherwise it is 0.
    """
    layout = layout_of(dataset)
    is_split = share < 1 and layout.is_columnar and not on_sail()
    most = _MOST_COLUMNS_IN_A_READ if is_split else len(columns)
    part = dataset.grouping.id.text if dataset.grouping else "0"
    names = ["part", *(f"segment_{place}" for place in range(len(segments)))]
    named = [f"{text} AS {name}" for text, name in zip([part, *(each.text for each in segments)], names, strict=True)]

    def from_column(start: int) -> DataFrame:
        some = columns[start : start + most]
        rows = rows_of(dataset, TRUE, [*some, *segments])
        rows = rows.where(f"rand({_SEED}) < {share!r}D") if share < 1 else rows
        # The `segments` expressions are computed before the row is exploded into cells. Otherwise Spark would compute
        # them again for each cell.
        rows = rows.selectExpr(*named, f"array({listed(some).text}) AS cells")
        cells = rows.selectExpr(*names, "posexplode(cells) AS (place, cell)")
        return cells.selectExpr(*names, f"place + {start} AS place", "cell") if start else cells

    return reduce(lambda cells, more: cells.union(more), map(from_column, range(0, len(columns), most)))


def _collected(dataset: Dataset, frame: DataFrame, value_of: Callable[[list[tuple[Any, ...]]], Any]) -> Any:
    """Run the query `frame`, and turn its rows into a result by calling `value_of`.

    The frame's first column is the id of a group, such as a partition, and is not passed to `value_of`. If the dataset
    is measured by group, `value_of` is called for each group, and the results are returned as a `GroupValues`.
    """
    by_part = defaultdict(list)
    for row in frame.collect():
        by_part[row[0]].append(row[1:])
    if not dataset.grouping:
        return value_of(by_part[0])
    return GroupValues({part: place for place, part in enumerate(by_part)}, [*map(value_of, by_part.values())])
