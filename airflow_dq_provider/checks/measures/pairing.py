"""Counting the differences between the rows of two tables, where "here" is the rule's table and "there" the other.

Rows that are equal in the key and in all compared values cancel out, one against one. The remaining rows of each key
are sorted by their values, and the n-th row here forms a *pair* with the n-th row there. A row with no partner is a
pair by itself. The engine builds a DataFrame with one row for each pair, and this module names its columns.
"""

from dataclasses import dataclass

from airflow_dq_provider.checks.measures.kinds import RowMeasure
from airflow_dq_provider.checks.sql.computed import Lookup
from airflow_dq_provider.checks.sql.tree import Sql, all_of, present

# Columns of the DataFrame that pairs two tables' rows. They say whether a pair has a row from the rule's own table, and
# whether it has one from the other table.
HAS_HERE, HAS_THERE = Sql("has_here"), Sql("has_there")
# A column of the DataFrame that pairs two tables' rows. It is true if the rule's own table has this row more than once.
HAS_COPIES = Sql("has_copies")


def value_here(place: int) -> Sql:
    """The SQL for one compared value of the row from the rule's own table, when rows of two tables are paired.

    `place` is the value's index among the compared values.
    """
    return Sql(f"value_{place}")


def value_there(place: int) -> Sql:
    return Sql(f"their_value_{place}")


@dataclass(frozen=True, kw_only=True)
class InPair(Lookup):
    """SQL that marks the rows of the rule's table which differ in a given way from their partner in another table.

    It is true on a row if `test` is true of the row and its partner, or of the row alone if it has none. Otherwise it
    is NULL. `args` are this table's key columns followed by `value_count` compared values, and `other_keys` are the
    same for the other table. `args` may end with the row's copy number, which tells equal rows apart.
    """

    where: Sql
    value_count: int
    test: Sql
    nulls_match: bool = True

    @property
    def key_count(self) -> int:
        return len(self.other_keys) - self.value_count


@dataclass(frozen=True)
class Pairs(RowMeasure):
    """A measure that pairs the rows of two tables by key, and counts the pairs for which `rows.test` is true.

    A row that has no partner counts as a pair too, even if it is in the other table.
    """

    rows: InPair

    @property
    def flag(self) -> Sql:
        return all_of(self.where, present(self.rows))


@dataclass(frozen=True)
class Differences:
    """The columns and tests with which samples and `dqctl rows` show how the rows of two tables differ."""

    rows: InPair
    keys: tuple[tuple[str, str], ...]  # Each key column's name in the rule's table, and its name in the other table.
    # Each compared column's name in the rule's table, its name in the other table, and the SQL test that a pair of rows
    # differs in it.
    columns: tuple[tuple[str, str, Sql], ...]
