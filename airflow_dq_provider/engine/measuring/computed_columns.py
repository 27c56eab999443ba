"""Adding computed nodes to a frame as hidden columns, so that any tree can then be used as SQL text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql.computed import (
    Computed,
    CopyNumber,
    Custom,
    Expression,
    Lookup,
    Position,
    Previous,
    PythonTest,
    Repeats,
)
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, all_of, listed
from airflow_dq_provider.engine.measuring.expression_validation import column_of, require_sound
from airflow_dq_provider.engine.reading.dataset import Dataset


@dataclass(frozen=True, kw_only=True)
class Broadcast(Computed):
    """True where `args` are among a few distinct keys, else NULL."""

    nulls_match: bool = False

    def keys(self, dataset: Dataset) -> DataFrame:
        raise NotImplementedError


def with_computed(dataset: Dataset, trees: Iterable[Sql], frame: DataFrame | None = None) -> DataFrame:
    frame = dataset.frame if frame is None else frame
    nodes = {node.text: node for tree in trees for node in tree.walk() if isinstance(node, Computed)}
    if Position().text in nodes and Position().text in frame.columns:  # Taken before rows were dropped.
        del nodes[Position().text]
    require_sound(dataset, nodes.values())
    for _, layer in groupby(sorted(nodes.values(), key=_depth), _depth):
        joins, columns = [], []
        for node in layer:
            if isinstance(node, Lookup | Broadcast):
                joins.append(node)
            else:
                columns.append(_column(dataset, node).alias(node.text))
        if columns:
            frame = frame.select("*", *columns)
        for join in joins:
            keys = _keys_of(dataset, join)
            found = keys.distinct() if isinstance(join, Lookup) else F.broadcast(keys)
            frame = frame.join(found.withColumn(join.text, F.lit(True)), _matching(join), "left")
    return frame


def rows_of(dataset: Dataset, where: Sql, trees: Iterable[Sql] = ()) -> DataFrame:
    """The rows of `where`, ready for `trees`."""
    frame = with_computed(dataset, [where, *trees])
    # Hidden from the file reader, which would skip rows by statistics that leave NaN out.
    return frame if where is TRUE else frame.where(f"coalesce({where.text}, false)")


def without_match(dataset: Dataset, frame: DataFrame, lookup: Lookup) -> DataFrame:
    return frame.join(_keys_of(dataset, lookup), _matching(lookup), "left_anti")


def _keys_of(dataset: Dataset, node: Lookup | Broadcast) -> DataFrame:
    if isinstance(node, Broadcast):
        return node.keys(dataset).toDF(*_key_names(node))
    other = rows_of(dataset.tables.of(node.other), node.other_where, node.other_keys)
    return other.selectExpr(*(key.text for key in node.other_keys)).toDF(*_key_names(node))


def _key_names(node: Computed) -> Sequence[str]:
    return [f"{node.text}_{place}" for place in range(len(node.args))]


def _matching(node: Lookup | Broadcast) -> Column:
    equals = "<=>" if node.nulls_match else "="
    pairs = zip(node.args, _key_names(node), strict=True)
    return F.expr(" AND ".join(f"({key.text}) {equals} {name}" for key, name in pairs))


def _depth(node: Sql) -> int:
    """How many computed columns must be added, one after another, to have this node."""
    return max(map(_depth, node.args), default=0) + isinstance(node, Computed)


def _column(dataset: Dataset, node: Computed) -> Column:
    match node:
        case Expression() | Custom():
            where = all_of(*node.args)
            # Rows that the rule leaves out must not be able to break it.
            return column_of(node) if where is TRUE else F.when(F.expr(where.text), column_of(node))
        case PythonTest():
            function: Any = F.udf(node.function, "boolean", useArrow=False)
            return function(F.expr(node.args[0].text))  # type: ignore[no-any-return]
        case Repeats():
            return F.expr(f"count(1) OVER (PARTITION BY {listed(node.args).text})")
        case CopyNumber(args=args, directions=directions):
            keys, ordering = args[: -len(directions)], zip(args[-len(directions) :], directions, strict=True)
            sorted_by = ", ".join(f"{value.text} {direction}" for value, direction in ordering)
            return F.expr(f"row_number() OVER (PARTITION BY {listed(keys).text} ORDER BY {sorted_by})")
        case Position():
            # Spark hands out the largest files first, so its own numbering alone is not the stored order.
            place = "input_file_name(), input_file_block_start(), " if dataset.reading.file_format else ""
            return F.expr(f"struct({place}monotonically_increasing_id())")
        case Previous(args=(value, takes_part, *order)):
            ties = f"{value.text} {'DESC' if node.descending_ties else 'ASC'}"
            window = f"PARTITION BY {takes_part.text} ORDER BY {listed(order).text}, {ties}"
            return F.expr(f"lag({value.text}) OVER ({window})")
    raise TypeError(f"{type(node).__name__} is not a column")
