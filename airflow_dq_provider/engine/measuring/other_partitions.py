"""Finding which keys of a partition also occur in its table's other partitions.

A uniqueness rule with `among: table` needs this.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.columns import Field, Kind
from airflow_dq_provider.checks.sql.computed import InOtherPartition
from airflow_dq_provider.checks.sql.tree import Sql, all_of, any_of, is_null, sql, untrue
from airflow_dq_provider.engine.reading.dataset import Dataset

# If the checked partition has at most this many keys, they are broadcast, so that joining them with the rest of the
# table needs no shuffle.
_MOST_TO_BROADCAST = 500_000

# A function that gives a table's rows which meet a condition, in a frame on which the listed SQL can be selected.
RowsOf = Callable[[Dataset, Sql, Sequence[Sql]], DataFrame]


def keys_found(dataset: Dataset, node: InOtherPartition, rows_of: RowsOf) -> DataFrame:
    """A DataFrame of the checked partition's keys that also occur in other partitions of the table.

    If `node.first_by` gives a sort order, a key is included only if its first row in that order is in another
    partition. A semi-join first drops the table's rows that share no key with the checked partition.
    """
    ours, theirs = ([f"{side}_{place}" for place in range(len(node.args))] for side in ("ours", "theirs"))
    own = rows_of(dataset, node.where, node.args).selectExpr(*(key.text for key in node.args)).toDF(*ours)
    whole = dataset.tables.of(node.other)
    if dataset.tables.settings.shortcuts:
        own, whole = _narrowed(dataset, node, own, whole)
    cells = [*node.other_keys, untrue(node.is_checked), *(value for value, _ in node.first_by)]
    names = [*theirs, "is_other", *(f"order_{place}" for place in range(len(node.first_by)))]
    where = node.other_where if node.first_by else all_of(node.other_where, untrue(node.is_checked))
    rows = rows_of(whole, where, cells).selectExpr(*(cell.text for cell in cells)).toDF(*names)
    rows = rows.join(own, F.expr(" AND ".join(map("({} <=> {})".format, theirs, ours))), "left_semi")
    if node.first_by:
        order = ", ".join(f"order_{place} {direction}" for place, (_, direction) in enumerate(node.first_by))
        window = f"PARTITION BY {', '.join(theirs)} ORDER BY {order}{dialect.window_frame()}"
        rows = rows.selectExpr("*", f"row_number() OVER ({window}) AS copy").where("copy = 1 AND is_other")
    return rows.select(*theirs)


def _narrowed(dataset: Dataset, node: InOtherPartition, own: DataFrame, whole: Dataset) -> tuple[DataFrame, Dataset]:
    """Speed up the search for a partition's keys in the whole table, and return the two sides of that join.

    The keys are broadcast if they are few. For an integer key, the table is also filtered to the range between the
    partition's least and greatest key. If ids grow with time, Spark then skips most older files by their statistics.
    """
    numbers = {
        name: theirs
        for name, ours, theirs in zip(own.columns, node.args, node.other_keys, strict=True)
        if all(isinstance(key, Field) and key.kind is Kind.INTEGER for key in (ours, theirs))
    }
    if node not in dataset.facts:
        summaries = (f"struct(min({name}), max({name}), count({name})) AS {name}" for name in numbers)
        dataset.facts[node] = own.selectExpr("count(1)", *summaries).collect()[0]
    count, *ranges = dataset.facts[node]
    tests = []
    for column, (least, greatest, not_null) in zip(numbers.values(), ranges, strict=True):
        in_range = sql("({} BETWEEN {} AND {})", column, least or 0, greatest or 0)
        tests.append(in_range if not_null == count else any_of(in_range, is_null(column)))
    if tests:
        whole = replace(whole, reading=replace(whole.reading, frame=whole.frame.where(all_of(*tests).text)), facts={})
    return F.broadcast(own) if count <= _MOST_TO_BROADCAST else own, whole
