"""What checks ask for. Measures are frozen data, so equal ones are taken once and many share a scan."""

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
        """The SQL that it is made of."""
        return [part for value in vars(self).values() for part in _parts(value) if isinstance(part, Sql)]

    def rewritten(self, change: Callable[[Sql], Sql | None]) -> Self:
        trees: dict[str, Any] = {key: old.rewritten(change) for key, old in vars(self).items() if isinstance(old, Sql)}
        return self if all(new is getattr(self, key) for key, new in trees.items()) else replace(self, **trees)


def _parts(value: object) -> tuple[object, ...]:
    return value if isinstance(value, tuple) else (value,)


@dataclass(frozen=True)
class RowMeasure(Measure):
    """A number of rows, which `flag` can also pick out one by one."""

    where: Sql

    @property
    def flag(self) -> Sql:
        return self.where


@dataclass(frozen=True)
class Count(RowMeasure):
    are_unexpected: bool = field(default=False, compare=False)


ALL_ROWS = Count(TRUE)


@dataclass(frozen=True)
class Duplicates(RowMeasure):
    """The rows of `where` whose key is also on another of them."""

    keys: tuple[Sql, ...]

    @property
    def flag(self) -> Sql:
        return all_of(self.where, sql("{} > 1", Repeats(args=(sql("({}) IS TRUE", self.where), *self.keys))))


@dataclass(frozen=True)
class LaterCopies(RowMeasure):
    """The rows of `where` whose key is on an earlier one of them."""

    keys: tuple[Sql, ...]
    order: tuple[Sql, ...]
    directions: tuple[str, ...]

    @property
    def flag(self) -> Sql:
        args = (sql("({}) IS TRUE", self.where), *self.keys, *self.order, Position())
        return all_of(self.where, sql("{} > 1", CopyNumber(args=args, directions=(*self.directions, "ASC"))))


@dataclass(frozen=True)
class Orphans(RowMeasure):
    """The rows of `where` whose key another table lacks."""

    lookup: Lookup

    @property
    def flag(self) -> Sql:
        return all_of(self.where, untrue(self.lookup))


@dataclass(frozen=True)
class Aggregate(Measure):
    value: Sql


@dataclass(frozen=True)
class OpaqueAggregate(Measure):
    """An aggregate that a user wrote, over the rows of `where`."""

    value: Expression | Custom
    where: Sql


@dataclass(frozen=True)
class Grouped(Measure):
    """An aggregate over the groups of `keys`, written with those keys and `group_size`."""

    keys: tuple[Sql, ...]
    summary: Sql


def group_size(where: Sql) -> Sql:
    return GroupSize(args=(where,))


@dataclass(frozen=True)
class Frequencies(Measure):
    """(value, count, preferred) for the commonest values. Among equals the preferred come first, then the least."""

    value: Sql
    where: Sql
    limit: int
    preferred: Sql = FALSE


@dataclass(frozen=True)
class Ranked(Measure):
    """The values at these ranks, counted from 1 in ascending order."""

    value: Sql
    where: Sql
    ranks: tuple[int, ...]


@dataclass(frozen=True)
class Query(Measure):
    """The number of rows of a whole query, in which `{batch}` is the named table, or else the rule's own."""

    text: str
    batch: str | None = None


@dataclass(frozen=True)
class CommonRows(Measure):
    """The number of rows that two queries share, repeats included."""

    first: Query
    second: Query


@dataclass(frozen=True)
class Elsewhere(Measure):
    table: Table
    measure: Measure


Asking = Generator[Sequence[Measure], Sequence[Any], T]


def together(askings: Iterable[Asking[T]]) -> Asking[list[T]]:
    """The answers of several, which ask in the same rounds and so share their scans."""
    running = dict(enumerate(askings))
    answers: dict[int, T] = {}
    values: dict[int, Any] = dict.fromkeys(running)
    while True:
        asked = {}
        for place, its_values in values.items():
            try:
                asked[place] = running[place].send(its_values)
            except StopIteration as finished:
                answers[place] = finished.value
        if not asked:
            return [answers[place] for place in running]
        found = iter((yield [measure for measures in asked.values() for measure in measures]))
        values = {place: [next(found) for _ in measures] for place, measures in asked.items()}
