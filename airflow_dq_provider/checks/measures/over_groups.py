"""A value computed in two steps: an aggregate of each group of rows, and then an aggregate of those aggregates."""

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
    """A measure that aggregates the groups' own aggregates, such as the greatest of each customer's total.

    `summary` is a Spark SQL aggregate, such as `max(here)`, over a DataFrame with one row for each group. Its column
    `here` holds the group's aggregate in the rule's table, and `there` holds that in the other table, if there is one.
    Groups are matched by their keys, and the column of a table that lacks the group is NULL.
    """

    summary: str
    here: Groups
    there: Groups | None = None
