"""Exploding arrays so that rules can test their elements, and collapsing the elements back into the table's rows."""

from collections.abc import Callable, Iterable

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.sql.elements import AnyElement, Element, RowNumber, elements_in
from airflow_dq_provider.checks.sql.tree import Sql, quoted

_IS_FIRST = f"{HIDDEN_PREFIX}is_first"


def exploded(frame: DataFrame, trees: Iterable[Sql]) -> DataFrame:
    """Explode each array whose elements the SQL expressions `trees` use, giving a row for each element.

    A row whose array is empty or null is kept, with NULL as its element and index.
    """
    for element in dict.fromkeys(node for tree in trees for node in tree.walk() if isinstance(node, Element)):
        frame = with_element(frame, element)
    return frame


def with_element(frame: DataFrame, element: Element) -> DataFrame:
    return frame.selectExpr("*", f"posexplode_outer({element.array.text}) AS ({element.index.text}, {element.text})")


def with_any_element(frame: DataFrame, node: AnyElement, prepare: Callable[[DataFrame], DataFrame]) -> DataFrame:
    """Add a column that says for each row whether any element of its array meets the test in `node`.

    The array is exploded into a row for each element, `prepare` adds the hidden columns that the test needs, and a
    window collapses the elements into one row again. A join back to `frame` would read it twice, and the two reads
    could number the rows differently. To keep the shuffle small, only the first element of a row carries the row's
    other columns.
    """
    fields, elements = frame.schema.fields, elements_in(node.test)
    is_first = " AND ".join(f"coalesce({element.index.text}, 0) = 0" for element in elements)
    cells = [f"{HIDDEN_PREFIX}cell_{place}" for place in range(len(fields))]
    copies = (f"IF({is_first}, {quoted(each.name)}, NULL) AS {cell}" for each, cell in zip(fields, cells, strict=True))
    rows = prepare(exploded(frame, elements).selectExpr("*", f"{is_first} AS {_IS_FIRST}", *copies))
    row_number = RowNumber().text
    rows = rows.selectExpr(*cells, _IS_FIRST, row_number, f"IF({node.test.text}, 1, 0) AS {node.text}")
    rows = rows.withColumn(node.text, F.expr(f"max({node.text}) OVER (PARTITION BY {row_number}) = 1"))
    restored = (F.col(cell).alias(each.name, metadata=each.metadata) for each, cell in zip(fields, cells, strict=True))
    return rows.where(_IS_FIRST).select(*restored, node.text)
