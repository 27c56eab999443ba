"""A measure in two steps: an aggregate of each group of rows, and then an aggregate of those aggregates."""

from dataclasses import dataclass

from airflow_dq_provider.checks.measures.kinds import Measure, OpaqueAggregate
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql


@dataclass(frozen=True)
class Groups:
    """A table's rows, grouped by `keys`, with one aggregate for each group. With no keys there is always one group."""

    table: Table
    keys: tuple[Sql, ...]
    aggregate: OpaqueAggregate


@dataclass(frozen=True)
class OverGroups(Measure):
    """The aggregate `summary`, which is Spark SQL, over a frame with a row for each group.

    The frame's column `here` has the aggregates of `here`, and its column `there` has those of `there`. Groups of the
    two tables with equal keys share a row. The column of a table that lacks a group is NULL.
    """

    summary: str
    here: Groups
    there: Groups | None = None
