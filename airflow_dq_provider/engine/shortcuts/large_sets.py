"""Testing whether values are in a large set by a broadcast join.

As an IN list, the set would take longer to plan than the table takes to scan.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from pyspark.sql import DataFrame

from airflow_dq_provider.checks.sql.columns import Field
from airflow_dq_provider.checks.sql.tree import Sql, sql
from airflow_dq_provider.checks.sql.value_sets import InPairs, InSet, Member
from airflow_dq_provider.engine.measuring.computed_columns import Broadcast
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.runtime.local_rows import rows_in_json

MIN_MEMBERS = 2000


@dataclass(frozen=True, kw_only=True)
class _Listed(Broadcast):
    """A large set of values from a rule, as the small side of a broadcast join that replaces an IN list.

    The values are passed to Spark as one JSON text.
    """

    element: str  # The Spark type of one element of the JSON list `members_json`.
    # For each column to join on, the SQL that gets its value from one element of the list. The SQL calls the element
    # `col`.
    spellings: tuple[str, ...]
    members_json: str

    def keys(self, dataset: Dataset) -> DataFrame:
        return rows_in_json(dataset.tables.spark, self.members_json, self.element).selectExpr(*self.spellings)


def as_join(dataset: Dataset, node: Sql) -> Sql | None:
    if not isinstance(node, InSet | InPairs) or not all(isinstance(arg, Field) for arg in node.args):
        return None
    if len(node.members if isinstance(node, InSet) else node.pairs) < MIN_MEMBERS:
        return None
    return sql("({} IS NOT NULL)", _listed_members(node) if isinstance(node, InSet) else _listed_pairs(node))


def _listed_members(node: InSet) -> _Listed:
    element, spelling = _json_type(node.members), node.template.format("col")
    return _Listed(args=node.args, element=element, spellings=(spelling,), members_json=json.dumps(node.members))


def _listed_pairs(node: InPairs) -> _Listed:
    return _Listed(
        args=node.args,
        nulls_match=True,
        element="struct<a: {}, b: {}>".format(*map(_json_type, zip(*node.pairs, strict=True))),
        spellings=tuple(map(str.format, node.spellings, ("col.a", "col.b"))),
        members_json=json.dumps([{"a": a, "b": b} for a, b in node.pairs]),
    )


def _json_type(members: Iterable[Member | None]) -> str:
    first = next((member for member in members if member is not None), 0)
    return "string" if isinstance(first, str) else "boolean" if isinstance(first, bool) else "bigint"
