"""Measuring a table for `dqctl suggest`: two rounds of statistics on all columns, then tests of likely keys."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import combinations, dropwhile
from typing import Any, NamedTuple

from airflow_dq_provider.checks import names
from airflow_dq_provider.checks.base import ignoring
from airflow_dq_provider.checks.measures.by_group import ByGroup
from airflow_dq_provider.checks.measures.kinds import (
    ALL_ROWS,
    Aggregate,
    Asking,
    Duplicates,
    Measure,
    RowMeasure,
    together,
)
from airflow_dq_provider.checks.sql.columns import SINGLE_VALUES, Field, Kind
from airflow_dq_provider.checks.sql.groups import GroupId, Grouping
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import listed, sql
from airflow_dq_provider.checks.suggesting.columns import ColumnProfile, columns_of, first_measures, second_measures
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.rules.rule import TableOptions

MOST_REPEATED_SHARE = 0.01  # Columns count as a key if at most this share of rows has a repeated key.

# A column or pair is tried as a key if its estimated distinct values are at least this share of the rows. The share is
# well below 1 because Spark's estimate is typically off by 5%.
NEARLY_ALL = 0.8
_MOST_KEYS_TRIED = 3
_MOST_KEY_PARTS = 5  # Keys of two columns are sought among at most this many columns.
# The fields of `ColumnProfile` that are measured only over all rows, and not for each partition too.
_NOT_NEEDED_BY_PARTITION = ("members", "shortest", "longest", "least")


@dataclass(frozen=True)
class Partitions:
    """The partitions of a table from which `dqctl suggest` learns its rules."""

    options: TableOptions
    grouping: Grouping
    # For each partition, oldest first, the reference date of the run that would check it.
    dates: dict[GroupId, datetime]
    period: timedelta


@dataclass
class Key:
    """Columns whose values are unique, or nearly so, within each partition."""

    columns: tuple[str, ...]
    repeated: list[int]  # For each partition, the number of rows whose key is repeated within it.
    holds_across_partitions: bool


class Reference(NamedTuple):
    """A foreign key: nearly all values of `column` are in the column `target` of the table `table_name`."""

    column: ColumnProfile
    table_name: str
    target: ColumnProfile
    # For each partition since the column first had a value, the number of rows whose value the other table lacks.
    orphans: list[int]


@dataclass
class Profile:
    """Everything that `dqctl suggest` has measured of one table."""

    table: Table  # The table with all the rows that are measured, which may span several partitions.
    # The table's newest partition, which decides which columns get rules. It is the same as `table` if there are no
    # partitions.
    newest: Table
    partitions: Partitions | None
    sizes: list[int] = field(default_factory=list)  # The number of rows in each partition, oldest first.
    columns: list[ColumnProfile] = field(default_factory=list)
    keys: list[Key] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return sum(self.sizes)

    def in_each_part(self, measures: Sequence[Measure]) -> Asking[list[list[Any]]]:
        """Compute each count or aggregate in `measures` by partition, and return a list of values for each of them.

        A table with no partitions is treated as one partition.
        """
        if not self.partitions:
            return [[value] for value in (yield measures)]
        found = yield [ByGroup(self.partitions.grouping, measure) for measure in measures]
        return [
            values.of(self.partitions.dates, 0 if isinstance(measure, RowMeasure) else None)
            for measure, values in zip(measures, found, strict=True)
        ]


def profile(table: Table, newest: Table, partitions: Partitions | None) -> Asking[Profile]:
    found = Profile(table, newest, partitions)
    by_partition = {table.folded(name) for name in partitions.grouping.names} if partitions else ()
    usable = [name for name in newest.readable_names if table.find(name) and name not in table.mixed_columns]
    found.columns = yield from columns_of(table, [name for name in usable if table.folded(name) not in by_partition])
    for column in found.columns:
        column.parts = [ColumnProfile(column.name, column.column) for _ in partitions.dates] if partitions else [column]
    (found.sizes,) = yield from _measure_columns(found, lambda each: first_measures(each, table), [ALL_ROWS])
    if not found.rows:
        raise RuleError(f"table {table.name!r} has no rows to learn from; name one that has")
    singles = [(each.name,) for each in _likely_keys(found)]
    pairs = [*combinations(_key_parts(found.columns, singles), 2)]
    hashes = [Aggregate(sql("approx_count_distinct(xxhash64({}))", listed(map(table.column, pair)))) for pair in pairs]
    estimates = yield from _measure_columns(found, second_measures, hashes)
    likely_pairs = [pair for pair, each in zip(pairs, estimates, strict=True) if sum(each) >= NEARLY_ALL * found.rows]
    whole_row = tuple(each.name for each in found.columns if _may_be_in_a_key(each))
    for candidates in (singles, likely_pairs, [whole_row]):
        tried = yield from together(_tried_as_key(found, key) for key in candidates[:_MOST_KEYS_TRIED] if key)
        found.keys = [key for key in tried if sum(key.repeated) <= MOST_REPEATED_SHARE * found.rows]
        if found.keys:
            break
    for column in found.columns:
        # A column that was added to the table later is all null in the older partitions. Those partitions are dropped
        # from the column's statistics, so that their nulls do not loosen the suggested rules.
        column.parts = [*dropwhile(lambda part: not part.values, column.parts)]
    return found


def _measure_columns(
    found: Profile, measures_of: Callable[[ColumnProfile], dict[str, Measure]], others: Sequence[Measure]
) -> Asking[list[list[Any]]]:
    """Compute each column's statistics, over all rows and in each partition, and store them in its `ColumnProfile`.

    `measures_of` says which statistics a column needs. The counts and aggregates in `others` are computed at the same
    time, and their values in each partition are returned.
    """
    wanted = [(column, name, measure) for column in found.columns for name, measure in measures_of(column).items()]
    by_part = [each for each in wanted if each[1] not in _NOT_NEEDED_BY_PARTITION]
    in_all, in_parts = yield from together(
        [_values([each[2] for each in wanted]), found.in_each_part([*(each[2] for each in by_part), *others])]
    )
    for (column, name, _), value in zip(wanted, in_all, strict=True):
        column.record(name, value)
    for (column, name, _), values in zip(by_part, in_parts, strict=False):
        for part, value in zip(column.parts, values, strict=True):
            part.record(name, value)
    return in_parts[len(by_part) :]


def _values(measures: Sequence[Measure]) -> Asking[list[Any]]:
    return [*(yield measures)]


def _may_be_in_a_key(candidate: ColumnProfile) -> bool:
    return isinstance(candidate.column, Field) and candidate.column.kind in SINGLE_VALUES


def _likely_keys(found: Profile) -> list[ColumnProfile]:
    """The columns that could be a key by themselves in each partition, with those named like identifiers first.

    With under 100 rows in the average partition, any column may be unique by chance, so only columns with names such as
    `order_id` are considered then.
    """

    def is_likely(candidate: ColumnProfile) -> bool:
        is_code = 0 in candidate.unmatched.values()
        has_many_rows = found.rows >= 100 * len(found.sizes)
        return (
            _may_be_in_a_key(candidate)
            and (names.is_identifier(candidate.name) or (has_many_rows and (is_code or candidate is found.columns[0])))
            and not candidate.nulls
            and not candidate.holds_moments
            and sum(part.distinct for part in candidate.parts) >= NEARLY_ALL * found.rows
        )

    return sorted(filter(is_likely, found.columns), key=lambda candidate: not names.is_identifier(candidate.name))


def _key_parts(columns: list[ColumnProfile], singles: Collection[tuple[str]]) -> list[str]:
    parts = [each for each in columns if _may_be_in_a_key(each) and not each.nulls and (each.name,) not in singles]
    identifiers = [each.name for each in parts if names.is_identifier(each.name) and each.distinct > 1]
    days = [each.name for each in parts if each.column.kind is Kind.DATE]
    return [*identifiers, *days[:1]][:_MOST_KEY_PARTS]


def _tried_as_key(found: Profile, key: tuple[str, ...]) -> Asking[Key]:
    # Duplicates are counted exactly as the uniqueness checks count them, so that the trial run of the suggested rule
    # can reuse this count.
    columns = tuple(map(found.table.column, key))
    repeats = Duplicates(ignoring("all_values_are_missing", columns), columns)
    (repeated,) = yield from found.in_each_part([repeats])
    may_hold_across = len(repeated) > 1 and len(key) <= 2 and any(map(names.is_identifier, key))
    in_all = (yield [repeats])[0] if may_hold_across else None
    return Key(key, repeated, holds_across_partitions=in_all == sum(repeated))
