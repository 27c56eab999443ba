"""Values that cannot be written as SQL text inside a larger expression, such as a window function or a join.

The engine adds each one to the DataFrame as a hidden column, and the larger expression refers to it by name.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from airflow_dq_provider.checks.sql.tree import TRUE, Sql

if TYPE_CHECKING:
    from pyspark.sql import Column

    from airflow_dq_provider.checks.sql.table import Table

HIDDEN_PREFIX = "__dq_"


@dataclass(frozen=True)
class Computed(Sql):
    template: str = ""

    @cached_property
    def text(self) -> str:
        """The name of the hidden column that holds this node's value. Equal nodes get the same name."""
        identity = repr([type(self), *(getattr(self, each.name) for each in fields(self) if each.compare)])
        return HIDDEN_PREFIX + blake2b(identity.encode(errors="replace"), digest_size=10).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Expression(Computed):
    """A SQL expression, `source`, that a user wrote in a rule. `args` may hold a test for the rows to evaluate it on.

    The user's SQL is parsed on its own and never pasted into a larger query, whose meaning it could change.
    """

    source: str
    key: str = field(compare=False)  # The name of the kwarg that holds the SQL, for error messages.


@dataclass(frozen=True, kw_only=True)
class Term(Expression):
    """A user's SQL expression that gives a value of any type, such as a sort key, and not a true-or-false test."""


@dataclass(frozen=True, kw_only=True)
class Custom(Computed):
    """A Spark column built by a user's own check. `args` may hold a SQL test for the rows to evaluate it on."""

    identity: str
    build: Callable[[], "Column"] = field(compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class PythonTest(Computed):
    """A test that calls the Python `function` on each row's value of `args[0]`, on Spark's executors."""

    identity: str
    function: Callable[[Any], bool] = field(compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class Lookup(Computed):
    """A join that is true on a row if its key, `args`, is among the `other_keys` of the table `other`, else NULL."""

    other: "Table"
    other_keys: tuple[Sql, ...]
    other_where: Sql = TRUE
    nulls_match: bool = False


@dataclass(frozen=True, kw_only=True)
class InOtherPartition(Lookup):
    """SQL that is true on the rows of the checked partition whose key also occurs in another partition, else NULL.

    `other` is the whole table. `first_by` is set for a rule that keeps the first copy of each key. The SQL is then true
    only if that first copy, in the order of `first_by`, is in another partition.
    """

    where: Sql  # The SQL test for the rows of the checked partition whose keys are looked up.
    is_checked: Sql  # The SQL test for the rows of the whole table that are in the checked partition.
    # The sort order that decides which row of a key is the first: SQL on the whole table, each with ASC or DESC.
    first_by: tuple[tuple[Sql, str], ...] = ()
    nulls_match: bool = True


@dataclass(frozen=True)
class Repeats(Computed):
    """The window function `count(*) OVER (PARTITION BY args)`: how many rows have the same key as the current row."""


@dataclass(frozen=True, kw_only=True)
class CopyNumber(Computed):
    """A row's number, from 1, among the rows with the same key, as `row_number()` gives it.

    `args` are the key's columns followed by the columns to sort by. `directions` has ASC or DESC for each of the
    latter.
    """

    directions: tuple[str, ...]


@dataclass(frozen=True)
class Position(Computed):
    """A value that sorts the rows in the order in which they are stored."""


@dataclass(frozen=True, kw_only=True)
class SortKey(Computed):
    """The value of `args[0]`, computed as a column of its own before a window sorts by it.

    Sail fails to plan a window whose ORDER BY holds an intricate expression, such as text parsed in a time zone.
    """


@dataclass(frozen=True, kw_only=True)
class Previous(Computed):
    """The value of `args[0]` on the previous row, as SQL's `lag` gives it.

    `args[1]` is the window's PARTITION BY, and the remaining `args` are its ORDER BY.
    """

    # Rows that tie in the ORDER BY are sorted by `args[0]`: downwards if this is true, and otherwise upwards.
    descending_ties: bool


@dataclass(frozen=True)
class GroupSize(Computed):
    """The number of rows in one group of a GROUP BY for which `args[0]` is true.

    It is used in `Grouped.summary`, which aggregates over all groups, as in finding the size of the largest.
    """
