"""Adding hidden columns to a DataFrame for the parts of a rule's SQL that need a join, a window or a user's code.

In the SQL tree such a part is a `Computed` node, such as "the previous row's value". Once its column has been added,
the rest of the SQL refers to the column by name, and runs as a plain expression.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.checks.measures.pairing import InPair
from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.computed import (
    Computed,
    CopyNumber,
    Custom,
    Expression,
    InOtherPartition,
    Lookup,
    Position,
    Previous,
    PythonTest,
    Repeats,
    SortKey,
    Term,
)
from airflow_dq_provider.checks.sql.elements import AnyElement, Element, RowNumber, elements_in
from airflow_dq_provider.checks.sql.groups import GroupConstants
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, all_of, listed
from airflow_dq_provider.engine.measuring import on_sail, other_partitions, pairing
from airflow_dq_provider.engine.measuring.exploding import with_any_element, with_element
from airflow_dq_provider.engine.measuring.expression_validation import column_of, require_sound
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.runtime.local_rows import rows_in_json


@dataclass(frozen=True, kw_only=True)
class Broadcast(Computed):
    """A hidden column that says whether a row's values are in a small set, found by a broadcast join.

    It is true if the values of the expressions `args` form a row of the DataFrame from `keys`, and otherwise NULL.
    """

    nulls_match: bool = False

    def keys(self, dataset: Dataset) -> DataFrame:
        raise NotImplementedError


_Joined = Lookup | Broadcast | Element | AnyElement | GroupConstants


def with_computed(
    dataset: Dataset, trees: Iterable[Sql], frame: DataFrame | None = None, done: Sequence[Sql] = ()
) -> DataFrame:
    """Add the hidden columns that the SQL expressions `trees` refer to, such as the result of a join or a window.

    The columns are added to `frame`, or by default to the dataset's rows. `done` lists the `Computed` nodes whose
    columns `frame` already has. If the expressions use an array's elements, the result has a row for each element.
    """
    frame = dataset.frame if frame is None else frame
    nodes = {node.text: node for tree in trees for node in tree.walk() if isinstance(node, Computed)}
    for node in done:
        nodes.pop(node.text, None)
    # If the rows were already numbered in their stored order, as happens before rules drop bad rows, those numbers are
    # kept. Numbering the remaining rows again would give a row another number.
    if Position().text in nodes and Position().text in frame.columns:
        del nodes[Position().text]
    require_sound(dataset, nodes.values())
    for _, layer in groupby(sorted(nodes.values(), key=_depth), _depth):
        joins, columns, python_tests = [], [], []
        for node in layer:
            if isinstance(node, _Joined):
                joins.append(node)
            elif isinstance(node, PythonTest) and dialect.on_sail():
                python_tests.append(node)
            else:
                columns.append(_column(dataset, node).alias(node.text))
        if columns:
            frame = frame.select("*", *columns)
        for test in python_tests:
            frame = on_sail.with_python_test(dataset, frame, test)
        for join in joins:
            frame = _joined(dataset, frame, join)
    return frame


def _joined(dataset: Dataset, frame: DataFrame, node: _Joined) -> DataFrame:
    if isinstance(node, Element):
        return with_element(frame, node)
    if isinstance(node, AnyElement):
        done = [*node.args, *elements_in(node.test)]
        return with_any_element(frame, node, partial(with_computed, dataset, [node.test], done=done))
    if isinstance(node, GroupConstants):
        constants = rows_in_json(frame.sparkSession, node.rows_json, "array<string>").toDF(node.text)
        return frame.join(F.broadcast(constants), F.expr(f"{node.args[0].text} = {node.text}[0]"), "left")
    keys = _keys_of(dataset, node)
    found = keys.distinct() if isinstance(node, Lookup) else F.broadcast(keys)
    return frame.join(found.withColumn(node.text, F.lit(True)), _matching(node), "left")


def rows_of(dataset: Dataset, where: Sql, trees: Iterable[Sql] = ()) -> DataFrame:
    """The dataset's rows for which `where` is true, with the hidden columns that the expressions `trees` refer to.

    If the dataset is measured by group, the grouping keys are added as hidden columns too.
    """
    frame = with_computed(dataset, [where, *trees])
    if dataset.grouping:
        frame = frame.selectExpr("*", *(f"{key.text} AS {name.text}" for key, name in dataset.grouping.columns.items()))
    # `above_the_scan` keeps the filter from being pushed down to the Parquet reader. The reader would skip blocks of
    # rows by their minimum and maximum, which ignore NaN, and so could lose rows with NaN.
    return frame if where is TRUE else frame.where(dialect.above_the_scan(where.text))


def without_match(dataset: Dataset, frame: DataFrame, lookup: Lookup) -> DataFrame:
    return frame.join(_keys_of(dataset, lookup), _matching(lookup), "left_anti")


def both_sides(dataset: Dataset, rows: InPair) -> tuple[DataFrame, DataFrame]:
    """The two DataFrames that a comparison of two tables reads: the rule's own rows, and the other table's.

    Each is filtered by the rule's condition for that table.
    """
    return rows_of(dataset, rows.where), rows_of(dataset.tables.of(rows.other), rows.other_where)


def _keys_of(dataset: Dataset, node: Lookup | Broadcast) -> DataFrame:
    if isinstance(node, Broadcast):
        return node.keys(dataset).toDF(*_key_names(node))
    if isinstance(node, InPair):
        return pairing.keys_in_pairs(pairing.pairs(*both_sides(dataset, node), node), node).toDF(*_key_names(node))
    if isinstance(node, InOtherPartition):
        return other_partitions.keys_found(dataset, node, rows_of).toDF(*_key_names(node))
    other = rows_of(dataset.tables.of(node.other), node.other_where, node.other_keys)
    return other.selectExpr(*(key.text for key in node.other_keys)).toDF(*_key_names(node))


def _key_names(node: Computed) -> Sequence[str]:
    return [f"{node.text}_{place}" for place in range(len(node.args))]


def _matching(node: Lookup | Broadcast) -> Column:
    equals = "<=>" if node.nulls_match else "="
    pairs = zip(node.args, _key_names(node), strict=True)
    return F.expr(" AND ".join(f"({key.text}) {equals} {name}" for key, name in pairs))


def _depth(node: Sql) -> int:
    """How deeply `Computed` nodes are nested in this expression, counting the expression itself.

    Each such node becomes a hidden column, and the inner ones must be added to the DataFrame first.
    """
    return max(map(_depth, node.args), default=0) + isinstance(node, Computed)


def _column(dataset: Dataset, node: Computed) -> Column:
    match node:
        case Expression() | Custom():
            where = all_of(*node.args)
            # The user's SQL or code runs only on the rows that the rule covers, so that other rows cannot make it fail.
            # `when` normally ensures that. But Sail evaluates a boolean branch of `when` on every row, so there the
            # branch is cast to an integer and back.
            if where is not TRUE and dialect.on_sail() and not isinstance(node, Term):
                return F.when(F.expr(where.text), column_of(node).cast("int")).cast("boolean")
            return column_of(node) if where is TRUE else F.when(F.expr(where.text), column_of(node))
        case PythonTest():
            function: Any = F.udf(node.function, "boolean", useArrow=False)
            return function(F.expr(node.args[0].text))  # type: ignore[no-any-return]
        case SortKey():
            return F.expr(node.args[0].text)
        case Repeats():
            return F.expr(f"count(1) OVER (PARTITION BY {listed(node.args).text})")
        case CopyNumber(args=args, directions=directions):
            keys, ordering = args[: -len(directions)], zip(args[-len(directions) :], directions, strict=True)
            sorted_by = ", ".join(f"{value.text} {direction}" for value, direction in ordering)
            return F.expr(
                f"row_number() OVER (PARTITION BY {listed(keys).text} ORDER BY {sorted_by}{dialect.window_frame()})"
            )
        case RowNumber():
            return F.monotonically_increasing_id()
        case Position() if dialect.on_sail():
            on_sail.require_stored_order(dataset)
            return F.monotonically_increasing_id()
        case Position():
            # A value that sorts the rows in the order in which they are stored. Spark reads the largest files first, so
            # its row id alone is not enough: the file's name and the block's offset come before it.
            place = "input_file_name(), input_file_block_start(), " if dataset.reading.file_format else ""
            return F.expr(f"struct({place}monotonically_increasing_id())")
        case Previous(args=(value, series, *order)):
            ties = f"{value.text} {'DESC' if node.descending_ties else 'ASC'}"
            window = f"PARTITION BY {series.text} ORDER BY {listed(order).text}, {ties}"
            return F.expr(f"lag({value.text}) OVER ({window}{dialect.window_frame()})")
    raise TypeError(f"{type(node).__name__} is not a column")
