"""Checking many columns whose rules differ only in their bounds, by unpivoting them into one long column.

Spark compiles code for each aggregate, and with thousands that takes far longer than the scan. Unpivoted, fifty columns
with a range rule each need only one aggregate, which looks up each column's bounds in an array.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pyspark.sql import Column
from pyspark.sql import functions as F

from airflow_dq_provider.checks.measures.kinds import Count, Measure
from airflow_dq_provider.checks.sql.bounds import End
from airflow_dq_provider.checks.sql.columns import SINGLE_VALUES, Field, Kind
from airflow_dq_provider.checks.sql.computed import Computed
from airflow_dq_provider.checks.sql.tree import Sql, listed
from airflow_dq_provider.engine.measuring.scans import Scan
from airflow_dq_provider.engine.reading.dataset import Dataset

MIN_COLUMNS = 8
_COLUMNS_A_SCAN = 50
_VALUE, _END = Sql("dq_value"), Sql("\0")


@dataclass(frozen=True)
class _Shaped:
    """A test of one column, split into its column, its bounds (`ends`) and the rest of its SQL (`shape`).

    `a BETWEEN 1 AND 5` and `b BETWEEN 0 AND 9` have the same shape, so one aggregate can count both.
    """

    column: Field
    shape: str  # The test's SQL, with placeholders for its column and bounds.
    ends: list[End]


def unpivoted(measures: Sequence[Measure]) -> tuple[list[Scan], list[Measure]]:
    """Plan queries that each count the failures of many similar columns, by unpivoting those columns into one.

    Columns are similar if they have the same type and their tests differ only in their bounds. Returns those queries,
    and the counts and aggregates that they do not cover.
    """
    shaped = {measure: found for measure in measures if (found := _shaped(measure))}
    by_column: dict[Field, list[Measure]] = defaultdict(list)
    for measure, found in sorted(shaped.items(), key=lambda item: item[1].shape):
        by_column[found.column].append(measure)
    alike: dict[object, list[list[Measure]]] = defaultdict(list)
    for column, column_measures in by_column.items():
        alike[column.type, *(shaped[measure].shape for measure in column_measures)].append(column_measures)
    batches = [
        columns[start : start + _COLUMNS_A_SCAN]
        for columns in alike.values()
        if len(columns) >= MIN_COLUMNS
        for start in range(0, len(columns), _COLUMNS_A_SCAN)
    ]
    scans = [
        Scan(
            f"scan of {len(batch)} like columns",
            partial(_take, shaped),
            [each for column_measures in batch for each in column_measures],
        )
        for batch in batches
    ]
    taken = {measure for scan in scans for measure in scan.measures}
    return scans, [measure for measure in measures if measure not in taken]


def _shaped(measure: Measure) -> _Shaped | None:
    if not isinstance(measure, Count):
        return None
    columns, ends = set(), []
    is_plain = True

    def blank(node: Sql) -> Sql | None:
        nonlocal is_plain
        is_plain = is_plain and not isinstance(node, Computed)
        if isinstance(node, Field):
            columns.add(node)
            return _VALUE
        if isinstance(node, End):
            ends.append(node)
            return _END
        return None

    shape = measure.where.rewritten(blank).text
    if not is_plain or len(columns) != 1 or (column := columns.pop()).kind not in (*SINGLE_VALUES, Kind.BINARY):
        return None
    return _Shaped(column, shape, ends) if shape.count(_END.text) == len(ends) else None


def _take(shaped: dict[Measure, _Shaped], dataset: Dataset, measures: Sequence[Measure]) -> list[int]:
    """Compute these counts in one query that unpivots their columns into one, and return the values.

    `measures` may be any subset of the counts that were planned for the query, as happens when a failed query is split
    to find the broken rule.
    """
    columns = {column: place for place, column in enumerate(dict.fromkeys(shaped[each].column for each in measures))}
    slots: dict[tuple[str, int], dict[Field, Measure]] = defaultdict(dict)
    uses: dict[tuple[Field, str], int] = defaultdict(int)
    for measure in measures:
        found = shaped[measure]
        uses[found.column, found.shape] += 1
        slots[found.shape, uses[found.column, found.shape]][found.column] = measure
    counts: list[Column] = []
    for (shape, _), by_column in slots.items():
        filler = next(iter(by_column.values()))
        ends = zip(*(shaped[by_column.get(column, filler)].ends for column in columns), strict=True)
        first, *rest = shape.split(_END.text)
        test = first + "".join(
            f"array({listed(end).text})[dq_place]{text}" for end, text in zip(ends, rest, strict=True)
        )
        counts.append(F.expr(f"count_if({test}) AS m{len(counts)}"))
    unpivoted_rows = dataset.frame.selectExpr(f"posexplode(array({listed(columns).text})) AS (dq_place, {_VALUE.text})")
    rows = {row[0]: row[1:] for row in unpivoted_rows.groupBy("dq_place").agg(*counts).collect()}
    values = {
        measure: rows[columns[column]][slot] if rows else 0
        for slot, by_column in enumerate(slots.values())
        for column, measure in by_column.items()
    }
    return [values[measure] for measure in measures]
