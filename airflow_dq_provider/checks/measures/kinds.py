"""Measures, and the generators through which checks ask the engine for them.

A measure describes a value to compute from a table, such as a count of rows. Measures are frozen dataclasses, so the
engine can recognise equal ones and compute them once.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from airflow_dq_provider.checks.sql.computed import CopyNumber, Custom, Expression, GroupSize, Lookup, Position, Repeats
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import FALSE, TRUE, Sql, all_of, sql, untrue

T = TypeVar("T")


@dataclass(frozen=True)
class Measure:
    def trees(self) -> list[Sql]:
        """The SQL expressions in this measure's fields."""
        return [part for value in vars(self).values() for part in _parts(value) if isinstance(part, Sql)]

    def rewritten(self, change: Callable[[Sql], Sql | None]) -> Self:
        trees: dict[str, Any] = {key: old.rewritten(change) for key, old in vars(self).items() if isinstance(old, Sql)}
        return self if all(new is getattr(self, key) for key, new in trees.items()) else replace(self, **trees)


def _parts(value: object) -> tuple[object, ...]:
    return value if isinstance(value, tuple) else (value,)


@dataclass(frozen=True)
class RowMeasure(Measure):
    """A count of rows. `flag` is the SQL test that picks out the counted rows, for samples and outputs."""

    where: Sql

    @property
    def flag(self) -> Sql:
        return self.where


@dataclass(frozen=True)
class Count(RowMeasure):
    """The number of rows for which `where` is true."""

    # True if these are the rows that fail a rule. The engine then includes them in the table's total of failed rows.
    are_unexpected: bool = field(default=False, compare=False)


ALL_ROWS = Count(TRUE)


@dataclass(frozen=True)
class Duplicates(RowMeasure):
    """The number of rows, among those that match `where`, whose key is also on another such row."""

    keys: tuple[Sql, ...]

    @property
    def flag(self) -> Sql:
        return all_of(self.where, sql("{} > 1", Repeats(args=(sql("({}) IS TRUE", self.where), *self.keys))))


@dataclass(frozen=True)
class LaterCopies(RowMeasure):
    """The number of rows, among those that match `where`, whose key is also on an earlier such row."""

    keys: tuple[Sql, ...]
    order: tuple[Sql, ...]
    directions: tuple[str, ...]

    @property
    def flag(self) -> Sql:
        args = (sql("({}) IS TRUE", self.where), *self.keys, *self.order, Position())
        return all_of(self.where, sql("{} > 1", CopyNumber(args=args, directions=(*self.directions, "ASC"))))


@dataclass(frozen=True)
class Orphans(RowMeasure):
    """The number of rows that match `where` and whose key is missing from another table."""

    lookup: Lookup

    @property
    def flag(self) -> Sql:
        return all_of(self.where, untrue(self.lookup))


@dataclass(frozen=True)
class Aggregate(Measure):
    value: Sql


@dataclass(frozen=True)
class OpaqueAggregate(Measure):
    """An aggregate, `value`, that a user wrote in SQL or pyspark, computed over the rows for which `where` is true."""

    value: Expression | Custom
    where: Sql


@dataclass(frozen=True)
class Grouped(Measure):
    """A request to group the table by `keys`, and then to compute one aggregate, `summary`, over all the groups.

    `summary` can refer only to the keys and to `group_size(...)`, which counts the table's rows in a group. For
    example, the `max` of `group_size(TRUE)` is the size of the largest group.
    """

    keys: tuple[Sql, ...]
    summary: Sql


def group_size(where: Sql) -> Sql:
    return GroupSize(args=(where,))


@dataclass(frozen=True)
class Groups:
    """A GROUP BY of `table` by `keys` that computes `aggregate` for each group. With no keys it gives one row."""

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


@dataclass(frozen=True)
class Frequencies(Measure):
    """A request for a column's commonest values, at most `limit` of them, each as (value, count, is it preferred).

    `preferred` is a SQL test of a value. Among values with equal counts, those that pass it come first, and then the
    smaller ones.
    """

    value: Sql
    where: Sql
    limit: int
    preferred: Sql = FALSE


@dataclass(frozen=True)
class Ranked(Measure):
    """The values at the given ranks of a column sorted in ascending order. Ranks count from 1."""

    value: Sql
    where: Sql
    ranks: tuple[int, ...]


@dataclass(frozen=True)
class Query(Measure):
    """The number of rows that a query gives.

    `{batch}` in the text stands for the table that `batch` names, or for the rule's table if `batch` is None.
    """

    text: str
    batch: str | None = None


@dataclass(frozen=True)
class QueryValue(Query):
    """A request for the single value that a query gives. The result is None if the query gives no row."""


@dataclass(frozen=True)
class CommonRows(Measure):
    """The number of rows that two queries share. A row that is twice in both results counts twice."""

    first: Query
    second: Query


@dataclass(frozen=True)
class Elsewhere(Measure):
    """A request to compute `measure`, such as a row count, on `table` and not on the rule's own table."""

    table: Table
    measure: Measure


# The type of a generator through which a check gets numbers from Spark. It yields a list of measures, such as counts of
# rows, is sent a list of their values, may ask again, and finally returns a T.
Asking = Generator[Sequence[Measure], Sequence[Any], T]


def together(askings: Iterable[Asking[T]]) -> Asking[list[T]]:
    """Combine several generators that ask the engine for values into one, which returns a list of their results.

    Each round yields the requests of all of them at once, so that the engine can answer them in shared scans.
    """
    running = dict(enumerate(askings))
    answers: dict[int, T] = {}
    values: dict[int, Any] = dict.fromkeys(running)
    while True:
        asked = {}
        for place, measured in values.items():
            try:
                asked[place] = running[place].send(measured)
            except StopIteration as finished:
                answers[place] = finished.value
        if not asked:
            return [answers[place] for place in running]
        found = iter((yield [measure for measures in asked.values() for measure in measures]))
        values = {place: [next(found) for _ in measures] for place, measures in asked.items()}


class Restartable(Generator[Sequence[Measure], Sequence[Any], T]):
    """A check's generator that can be started again from the beginning, by calling `start`.

    A rule with `group_by` runs its check once for each group. Restarting it saves building the same SQL each time.
    """

    def __init__(self, start: Callable[[], Asking[T]]) -> None:
        self.start = start
        self._running = start()

    def send(self, values: Sequence[Any]) -> Sequence[Measure]:
        return self._running.send(values)

    def throw(self, *error: Any) -> Sequence[Measure]:
        return self._running.throw(*error)
