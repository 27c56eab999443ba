"""The Spark queries that compute measures, which are the counts and aggregates that checks ask for.

Each query function is given measures that can be computed together, and returns their values in the same order. If the
dataset is measured by group, as for `group_by`, each value is a `GroupValues`, with an entry for each group.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from airflow_dq_provider.checks.measures.by_group import GroupValues, RankedInGroups
from airflow_dq_provider.checks.measures.kinds import (
    Aggregate,
    Count,
    Frequencies,
    Grouped,
    Measure,
    OpaqueAggregate,
    Orphans,
    QueryValue,
    Ranked,
)
from airflow_dq_provider.checks.measures.pairing import Pairs
from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.computed import HIDDEN_PREFIX, GroupSize
from airflow_dq_provider.checks.sql.extreme_dates import from_spark_text
from airflow_dq_provider.checks.sql.groups import Grouping
from airflow_dq_provider.checks.sql.literals import moment_at
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, any_of, literal, sql
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.measuring import pairing
from airflow_dq_provider.engine.measuring.computed_columns import both_sides, rows_of, with_computed, without_match
from airflow_dq_provider.engine.measuring.expression_validation import column_of
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.queries import query_frame


@dataclass(frozen=True)
class Scan:
    """One Spark query: the counts or aggregates that it computes, and the function `take` that runs it for them."""

    title: str  # The scan's name in the output of `--explain`.
    take: Callable[[Dataset, Sequence[Any]], Sequence[Any]]
    measures: list[Measure]


def aggregate(dataset: Dataset, measures: Sequence[Count | Aggregate | OpaqueAggregate]) -> list[Any]:
    """Compute counts and aggregates in one pass over the rows, and return their values.

    All the aggregates that users wrote (`OpaqueAggregate`) must have the same `where`, because it is applied as a
    filter.
    """
    where = next((measure.where for measure in measures if isinstance(measure, OpaqueAggregate)), TRUE)
    trees = [tree for measure in measures if not isinstance(measure, OpaqueAggregate) for tree in measure.trees()]
    rows = rows_of(dataset, where, trees)
    counts = [counting(measure.where) for measure in measures if isinstance(measure, Count)]
    if len(counts) == len(measures):
        return counts_in(dataset, rows, counts)
    return one_row(dataset, rows, [*map(_aggregate_column, measures)])


def _aggregate_column(measure: Count | Aggregate | OpaqueAggregate) -> Sql | Column:
    if isinstance(measure, Count):
        return counting(measure.where)
    return measure.value if isinstance(measure, Aggregate) else column_of(measure.value)


def counting(where: Sql) -> Sql:
    """The aggregate that counts the rows for which `where` is true.

    `count_if` would be equally fast on Spark. But in a query with no GROUP BY, it makes Sail copy every column of the
    matching rows.
    """
    return Sql("count(1)") if where is TRUE else sql("count(nullif({}, false))", where)


def group(dataset: Dataset, measures: Sequence[Grouped]) -> list[Any]:
    """Compute aggregates over the table's rows grouped by one key, such as how many keys repeat, in one shuffle."""
    groups, summaries = groups_for(dataset, measures)
    return one_row(dataset, with_computed(dataset, summaries, groups), summaries)


def groups_for(dataset: Dataset, measures: Sequence[Grouped]) -> tuple[DataFrame, list[Sql]]:
    """Group the rows by the key that these aggregates share, as the first step of computing them.

    Returns a DataFrame with a row for each value of the key and its counts of rows. Also returns, for each of
    `measures`, the SQL that computes it from that DataFrame.
    """
    keys = {key: Sql(f"{HIDDEN_PREFIX}key_{place}") for place, key in enumerate(dict.fromkeys(measures[0].keys))}
    nodes = (node for measure in measures for node in measure.summary.walk())
    sizes = {node: Sql(node.text) for node in nodes if isinstance(node, GroupSize)}
    wheres = [size.args[0] for size in sizes]
    counts = (sql("count_if({})", where) if len(wheres) > 1 else counting(TRUE) for where in wheres)
    groups = (
        rows_of(dataset, any_of(*wheres), [*keys, *wheres])
        .groupBy(*_group_columns(dataset), *(F.expr(key.text).alias(name.text) for key, name in keys.items()))
        .agg(*(F.expr(count.text).alias(size.text) for count, size in zip(counts, sizes, strict=True)))
    )
    renamed: dict[Sql, Sql] = dict([*keys.items(), *sizes.items()])
    return groups, [measure.summary.rewritten(renamed.get) for measure in measures]


def anti_join(dataset: Dataset, measures: Sequence[Orphans]) -> list[Any]:
    """For each measure, count the rows whose key is missing from another table. All the counts share one anti-join."""
    lookup, wheres = measures[0].lookup, [measure.where for measure in measures]
    orphans = without_match(dataset, rows_of(dataset, any_of(*wheres), [*wheres, *lookup.args]), lookup)
    return counts_in(dataset, orphans, [counting(where if len(wheres) > 1 else TRUE) for where in wheres])


def pair(dataset: Dataset, measures: Sequence[Pairs]) -> list[Any]:
    """Match the rows of two tables once, and for each measure count the pairs of rows with its kind of difference."""
    rows = measures[0].rows
    paired = pairing.pairs(*both_sides(dataset, rows), rows)
    return counts_of(paired, [counting(measure.rows.test) for measure in measures])


def rank(dataset: Dataset, measures: Sequence[Ranked | RankedInGroups]) -> list[Any]:
    """Find the values at given positions in a column's sorted order, as for a median or a quantile.

    Each distinct value is counted, and a running total of the counts shows which value is at each position.
    """
    asked = [each.ranks.args if isinstance(each.ranks, Sql) else [*map(literal, each.ranks)] for each in measures]
    ranks = [*dict.fromkeys(rank for each in asked for rank in each)]
    running = f"sum(count) OVER ({_in_each_group(dataset)}ORDER BY value ROWS UNBOUNDED PRECEDING) AS last_rank"
    ranked = _frequencies(dataset, measures[0]).selectExpr("*", running)
    picks = [sql("min(IF(last_rank >= {}, value, NULL))", _after_grouping(dataset, rank)) for rank in ranks]
    values = one_row(dataset, with_computed(dataset, picks, ranked), picks)
    found = [[values[ranks.index(rank)] for rank in each] for each in asked]
    if not dataset.grouping:
        return found
    return [GroupValues(each[0].places, [*map(list, zip(*(one.cells for one in each), strict=True))]) for each in found]


def commonest(dataset: Dataset, measures: Sequence[Frequencies]) -> list[Any]:
    """Find a column's most frequent values with their counts.

    Among equally frequent values, those that meet the condition `measure.preferred` come first.
    """
    (measure,) = measures
    preferred = measure.preferred.rewritten({measure.value: Sql("value")}.get)
    counted = with_computed(dataset, [preferred], _frequencies(dataset, measure))
    columns, zone = _group_columns(dataset), dataset.table.zone
    counted = counted.selectExpr(*columns, "value", "count", f"({preferred.text}) IS TRUE AS preferred")
    if not dataset.grouping:
        return [collect(counted.orderBy(F.desc("count"), F.desc("preferred"), "value").limit(measure.limit), zone)]
    window = f"{_in_each_group(dataset)}ORDER BY count DESC, preferred DESC, value{dialect.window_frame()}"
    placed = counted.selectExpr("*", f"row_number() OVER ({window}) AS place").where(f"place <= {measure.limit}")
    group_id = _after_grouping(dataset, dataset.grouping.id).text
    rows = collect(placed.selectExpr(f"{group_id} AS id", "place", "value", "count", "preferred"), zone)
    by_group = defaultdict(list)
    for group, _, *frequency in sorted(rows, key=lambda row: row[1]):
        by_group[group].append(frequency)
    return [GroupValues({group: place for place, group in enumerate(by_group)}, [*by_group.values()])]


def query_value(dataset: Dataset, measures: Sequence[QueryValue]) -> list[Any]:
    """Run a user's query that should give one value. At most two rows are fetched, however many it gives."""
    (measure,) = measures
    frame = query_frame(dataset, measure)
    if (width := len(frame.columns)) != 1:
        raise RuleError(f"query: should give one value, but gives {width} columns; select one")
    rows = collect(frame.limit(2), dataset.table.zone)
    if len(rows) > 1:
        raise RuleError("query: should give one value, but gives several rows; aggregate them")
    return [rows[0][0] if rows else None]


def _frequencies(dataset: Dataset, measure: Ranked | RankedInGroups | Frequencies) -> DataFrame:
    rows, columns = rows_of(dataset, measure.where, [measure.value]), _group_columns(dataset)
    return rows.selectExpr(*columns, f"{measure.value.text} AS value").groupBy(*columns, "value").count()


def _group_columns(dataset: Dataset) -> list[str]:
    return [name.text for name in dataset.grouping.columns.values()] if dataset.grouping else []


def _in_each_group(dataset: Dataset) -> str:
    return f"PARTITION BY {', '.join(_group_columns(dataset))} " if dataset.grouping else ""


def _after_grouping(dataset: Dataset, tree: Sql) -> Sql:
    """Rewrite a SQL expression so that it works after a GROUP BY of a rule's `group_by` columns.

    The table's own columns are gone by then, so each key is replaced by the hidden column that holds its value.
    """
    return tree.rewritten(dataset.grouping.columns.get) if dataset.grouping else tree


def counts_in(dataset: Dataset, frame: DataFrame, counts: Sequence[Sql]) -> list[Any]:
    return one_row(dataset, frame, counts) if dataset.grouping else counts_of(frame, counts)


def counts_of(frame: DataFrame, counts: Sequence[Sql]) -> list[int]:
    """Compute counts over the frame in one query, and return them.

    Counts need no conversion, so this saves the call to Spark by which `one_row` learns the result's types.
    """
    return [*frame.selectExpr(*(f"{count.text} AS m{place}" for place, count in enumerate(counts))).collect()[0]]


def one_row(dataset: Dataset, frame: DataFrame, aggregates: Sequence[Sql | Column]) -> list[Any]:
    """Compute each aggregate over the frame, and return the values.

    If the dataset is measured by group, each value is a `GroupValues`, with an entry for each group.
    """
    # Each aggregate gets a short alias, or Spark would use its whole expression as the column's name.
    named = [
        f"{each.text} AS m{place}" if isinstance(each, Sql) else each.alias(f"m{place}")
        for place, each in enumerate(aggregates)
    ]
    if dataset.grouping:
        return _by_group(dataset, dataset.grouping, frame, named)
    texts = [each for each in named if isinstance(each, str)]
    if len(texts) == len(named):
        # selectExpr takes one call into the JVM, where `agg` takes one for each column.
        summary = frame.selectExpr(*texts)
    else:
        summary = frame.agg(*(F.expr(each) if isinstance(each, str) else each for each in named))
    return collect(summary, dataset.table.zone)[0]


def _by_group(dataset: Dataset, grouping: Grouping, frame: DataFrame, named: Sequence[str | Column]) -> list[Any]:
    aggregates = (F.expr(each) if isinstance(each, str) else each for each in named)
    summary = frame.groupBy(*_group_columns(dataset)).agg(*aggregates)
    cells = [f"{_after_grouping(dataset, grouping.id).text} AS id", *(f"m{place}" for place in range(len(named)))]
    if not (rows := collect(summary.selectExpr(*cells), dataset.table.zone)):
        return [GroupValues()] * len(named)
    ids, *columns = zip(*rows, strict=True)
    places = {group: place for place, group in enumerate(ids)}
    return [GroupValues(places, column) for column in columns]


def collect(frame: DataFrame, zone: ZoneInfo) -> list[list[Any]]:
    """The frame's rows as lists, with timestamps in `zone`.

    Spark's own `collect` would give them in the machine's zone, and would fail on a year such as 10000.
    """
    ways: dict[str, tuple[str, Callable[[Any], Any]]] = {
        "timestamp": ("unix_micros({})", partial(moment_at, zone=zone)),
        "timestamp_ntz": ("CAST({} AS STRING)", from_spark_text),
        "date": ("CAST({} AS STRING)", from_spark_text),
    }
    types = [field.dataType.typeName() for field in frame.schema]
    exports, readers = zip(*(ways.get(name, ("{}", _plain)) for name in types), strict=True)
    if not ways.keys().isdisjoint(types):
        names = [f"c{place}" for place in range(len(types))]
        frame = frame.toDF(*names).selectExpr(*map(str.format, exports, names))
    return [
        [None if cell is None else read(cell) for cell, read in zip(row, readers, strict=True)]
        for row in frame.collect()
    ]


def _plain(cell: Any) -> Any:
    return cell.asDict(recursive=True) if isinstance(cell, Row) else cell
