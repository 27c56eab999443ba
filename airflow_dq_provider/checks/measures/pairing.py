"""Counting the differences between the rows of two tables.

Rows that are equal in the key and in all compared values cancel out, one against one. The rows that are left of each
key are then paired in the order of their values. A *pair* is two such rows, or one row for which the other table has
none left. A test of pairs is written with the columns below, and with `value_here` and `value_there`.
"""

from dataclasses import dataclass

from airflow_dq_provider.checks.measures.kinds import RowMeasure
from airflow_dq_provider.checks.sql.computed import Lookup
from airflow_dq_provider.checks.sql.tree import Sql, all_of, present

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
    """True on each row that, when paired with its counterpart in the other table, meets `test`. Otherwise NULL.

    A row with no counterpart is a pair on its own. `args` and `other_keys` are each table's key, followed by
    `value_count` compared values. To tell equal rows apart, `args` may end with one more item: a row's number among
    them.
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
