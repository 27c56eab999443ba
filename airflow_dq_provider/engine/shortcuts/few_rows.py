"""Summarising a tiny table for its monitors on the driver, from one fetch of its rows.

On a few thousand rows, planning and scheduling are nearly all that a Spark query costs. One query that only fetches the
rows is then several times cheaper than the four that would aggregate them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from operator import mul
from typing import Any

from airflow_dq_provider.checks.measures.kinds import ALL_ROWS, Measure
from airflow_dq_provider.checks.measures.unpivoted import (
    LARGEST_NUMBER,
    CellSums,
    FromFewRows,
    LatestTime,
    RepeatedKeys,
    Sums,
    Tally,
    ValueCounts,
)
from airflow_dq_provider.checks.sql.tree import Sql, sql
from airflow_dq_provider.engine.measuring.computed_columns import with_computed
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.runtime.spark_errors import blame


def values_from_rows(dataset: Dataset, request: FromFewRows) -> dict[Measure, Any]:
    """Compute the row count and the request's measures from the fetched rows, and return them by measure.

    The result is empty if the table has more rows than the request allows, or if shortcuts are turned off.
    """
    if not dataset.tables.settings.shortcuts:
        return {}
    fetched = [*dict.fromkeys(each for measure in request.measures for each in _operands(measure))]
    try:
        frame = with_computed(dataset, fetched).selectExpr(*(f"{e.text} AS m{n}" for n, e in enumerate(fetched)))
        rows = frame.take(request.most_rows + 1)
    except Exception as error:
        blame(error)
        # The ordinary queries run next. They can try another Parquet reader, and they report the error if it stays.
        return {}
    if len(rows) > request.most_rows:
        return {}
    cells = defaultdict(tuple, zip(fetched, zip(*rows, strict=True), strict=False))
    return {ALL_ROWS: len(rows)} | {measure: _value_of(measure, cells) for measure in request.measures}


def _operands(measure: Measure) -> Sequence[Sql]:
    """The SQL expressions whose values in each row are needed to compute this measure."""
    if isinstance(measure, RepeatedKeys):
        # Keys are fetched as text, because Python has no value for some of Spark's, such as a date in the year 10000.
        return [sql("CAST({} AS STRING)", *measure.keys)]
    return measure.value.args if isinstance(measure, LatestTime) else measure.trees()


def _value_of(measure: Measure, cells: Mapping[Sql, Sequence[Any]]) -> Any:
    if isinstance(measure, CellSums):
        return _cell_sums([cells[each] for each in measure.numbers], [cells[each] for each in measure.segments])
    columns = [[cell for cell in cells[each] if cell is not None] for each in _operands(measure)]
    if isinstance(measure, ValueCounts):
        return [_tally(column, measure.most_values) for column in columns]
    (column,) = columns
    return max(column, default=None) if isinstance(measure, LatestTime) else len(column) - len(set(column))


def _tally(texts: Sequence[str], most_values: int) -> Tally:
    counts = Counter(texts)
    return Tally(len(texts), len(counts), dict(sorted(counts.items())) if 0 < len(counts) <= most_values else None)


def _cell_sums(
    numbers: Sequence[Sequence[float | None]], segments: Sequence[Sequence[str | None]]
) -> dict[tuple[int, str | None, int], Sums]:
    rows_of_segment = defaultdict(list)
    for which, values in enumerate(segments):
        for row, value in enumerate(values):
            rows_of_segment[which, value].append(row)
    found = {}
    for place, column in enumerate(numbers):
        if column.count(0) == len(column):
            continue
        # A cell that is zero or not finite has no logarithm, and is marked by False. A null stays None.
        logs = [None if cell is None else 0 < abs(cell) < LARGEST_NUMBER and math.log10(abs(cell)) for cell in column]
        for (which, value), rows in rows_of_segment.items():
            some = [*map(logs.__getitem__, rows)]
            known = [log for log in some if log is not None and log is not False]
            if (nulls := some.count(None)) or known:
                found[which, value, place] = Sums(nulls, len(known), sum(known), sum(map(mul, known, known)))
    return found
