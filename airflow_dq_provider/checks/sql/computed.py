"""Nodes that cannot be SQL text in a larger query. The engine adds each to the table as a column."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import TRUE, Sql

if TYPE_CHECKING:
    from pyspark.sql import Column

HIDDEN_PREFIX = "__dq_"


@dataclass(frozen=True)
class Computed(Sql):
    template: str = ""

    @cached_property
    def text(self) -> str:
        """The column's name."""
        identity = repr([type(self), *(getattr(self, each.name) for each in fields(self) if each.compare)])
        return HIDDEN_PREFIX + blake2b(identity.encode(errors="replace"), digest_size=10).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Expression(Computed):
    """A rule's own SQL, parsed alone: pasted into a query it could change the query. `args` are where it applies."""

    source: str
    key: str = field(compare=False)  # The kwarg that it came from.


@dataclass(frozen=True, kw_only=True)
class Custom(Computed):
    """The column of a user's own check. `args` are where it applies."""

    identity: str
    build: Callable[[], "Column"] = field(compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class PythonTest(Computed):
    """A test of `args[0]` that runs in Python on the executors."""

    identity: str
    function: Callable[[Any], bool] = field(compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class Lookup(Computed):
    """True where the key in `args` is among another table's, else NULL."""

    other: Table
    other_keys: tuple[Sql, ...]
    other_where: Sql = TRUE
    nulls_match: bool = False


@dataclass(frozen=True)
class Repeats(Computed):
    """How many rows have the same `args`."""


@dataclass(frozen=True, kw_only=True)
class CopyNumber(Computed):
    """The row's place, from 1, among those with the same first `args`. The last `args` order them."""

    directions: tuple[str, ...]


@dataclass(frozen=True)
class Position(Computed):
    """Sorts the rows as they are stored."""


@dataclass(frozen=True, kw_only=True)
class Previous(Computed):
    """The value on the row before. `args` are the value, the rows that take part, and the order."""

    descending_ties: bool


@dataclass(frozen=True)
class GroupSize(Computed):
    """In a summary of groups: how many of the group's rows `args[0]` is true for."""
