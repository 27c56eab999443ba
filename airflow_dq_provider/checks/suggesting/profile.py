"""Measuring a table for suggestions: two shared scans, and a grouping for each likely key."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, TypeVar

from airflow_dq_provider.checks.base import ignoring
from airflow_dq_provider.checks.measures.kinds import ALL_ROWS, Aggregate, Asking, Count, Duplicates, Measure
from airflow_dq_provider.checks.sql.columns import DOUBLE, MOMENTS, NUMBERS, SINGLE_VALUES, TIMESTAMP, Field, Kind
from airflow_dq_provider.checks.sql.patterns import matches
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, is_null, listed, only, present, sql
from airflow_dq_provider.checks.sql.value_sets import NULL_WORDS, among
from airflow_dq_provider.checks.suggesting import names
from airflow_dq_provider.common.errors import RuleError

K = TypeVar("K")

MOST_MEMBERS = 30
MOMENT = "an ISO date or time"
# The first that fits is chosen.
PATTERNS = {
    "a UUID": r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
    "an email address": r"^[^@\s]+@[^@\s]+\.[^@\s]+$",
    "a web address": r"^https?://\S+$",
    MOMENT: r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}.*)?$",
    "digits": r"^[0-9]+$",
    "capitals": r"^[A-Z]+$",
    "letters, a dash and digits": r"^[A-Za-z]+[-_][0-9]+$",
    "capitals and digits": r"^[A-Z0-9]+$",
    "digits and separators": r"^[-+(). /]*[0-9][-+(). /0-9]*$",
}
MOST_REPEATED_SHARE = 0.01  # Of rows, for their columns to count as a key.

_NEARLY_ALL = 0.8  # The estimate of distinct values is off by about 5%.
_MOST_KEYS_TRIED = 3
_MOST_KEY_PARTS = 5


@dataclass
class ColumnProfile:
    """What was not measured, as it does not apply, keeps its default."""

    name: str
    column: Field
    nulls: int = 0
    values: int = 0
    distinct: int = 0  # An estimate.
    shortest: int = 0
    longest: int = 0
    null_words: int = 0
    numbers: int = 0  # Texts that are numbers.
    matching: dict[str, int] = field(default_factory=dict)
    members: list[Any] | None = None
    least: Any = None
    greatest: Any = None
    finite: int = 0
    mean: float | None = None
    stdev: float | None = None

    @property
    def has_null_words(self) -> bool:
        """Numbers that were read as text, because the file has a word for null."""
        return self.null_words > 0 and self.numbers > 0 and self.null_words + self.numbers == self.values

    @property
    def holds_numbers(self) -> bool:
        return self.column.kind in NUMBERS or self.has_null_words

    @property
    def holds_moments(self) -> bool:
        return self.column.kind in MOMENTS or self.matching.get(MOMENT) == self.values


@dataclass
class Profile:
    table: Table
    rows: int
    columns: list[ColumnProfile]
    keys: dict[tuple[str, ...], int]  # With the number of rows that repeat each.


def profile(table: Table) -> Asking[Profile]:
    columns = list(_columns(table, table.schema))
    rows = (yield from _filled(columns, [_first_look(each, table) for each in columns], {"rows": ALL_ROWS}))["rows"]
    if not rows:
        raise RuleError(f"table {table.name!r} has no rows to learn from; name one that has")
    for each in columns:
        each.values = rows - each.nulls
    singles = [(each.name,) for each in _likely_keys(columns, rows)]
    pairs = {
        pair: Aggregate(sql("approx_count_distinct(xxhash64({}))", listed(map(table.column, pair))))
        for pair in combinations(_key_parts(columns, singles), 2)
    }
    estimates = yield from _filled(columns, [_second_look(each, table) for each in columns], pairs)
    whole_row = tuple(each.name for each in columns if each.column.kind in SINGLE_VALUES)
    for candidates in (singles, [pair for pair in pairs if estimates[pair] >= _NEARLY_ALL * rows], [whole_row]):
        tried = {key: _repeats(table, key) for key in candidates[:_MOST_KEYS_TRIED] if key}
        repeated = yield from _filled([], [], tried)
        if keys := {key: count for key, count in repeated.items() if count <= MOST_REPEATED_SHARE * rows}:
            break
    return Profile(table, rows, columns, keys)


def _columns(table: Table, struct: Any, prefix: str = "") -> Iterator[ColumnProfile]:
    for each in struct.fields:
        yield ColumnProfile(prefix + each.name, table.column(prefix + each.name))
        if each.dataType.typeName() == "struct":
            yield from _columns(table, each.dataType, f"{prefix}{each.name}.")


def _filled(
    columns: list[ColumnProfile], wanted: list[dict[str, Measure]], others: Mapping[K, Measure]
) -> Asking[dict[K, Any]]:
    """Take all in one round. The columns' values go to their profiles, and the others' are returned."""
    values = iter((yield [*(measure for each in wanted for measure in each.values()), *others.values()]))
    for column, measures in zip(columns, wanted, strict=True):
        for name in measures:
            (column.matching if name in PATTERNS else vars(column))[name] = next(values)
    return dict(zip(others, values, strict=True))


def _first_look(each: ColumnProfile, table: Table) -> dict[str, Measure]:
    column = each.column
    wanted: dict[str, Measure] = {"nulls": Count(is_null(column))}
    if column.kind in (Kind.INTEGER, Kind.TEXT):
        wanted["distinct"] = Aggregate(sql("approx_count_distinct({})", column))
    if column.kind is Kind.TEXT:
        wanted |= {
            "shortest": Aggregate(sql("min(length({}))", column)),
            "longest": Aggregate(sql("max(length({}))", column)),
            "null_words": Count(among(column, NULL_WORDS, table.zone)),
            "numbers": Count(present(column.cast(DOUBLE))),
            **{name: Count(matches(column, regex)) for name, regex in PATTERNS.items()},
        }
    return wanted


def _second_look(each: ColumnProfile, table: Table) -> dict[str, Measure]:
    wanted: dict[str, Measure] = {}
    if not each.values or names.is_personal(each.name):
        return wanted
    if 0 < each.distinct <= 2 * MOST_MEMBERS and each.longest < 100:
        wanted["members"] = Aggregate(sql("sort_array(collect_set({}))", each.column))
    if each.holds_numbers:
        number = each.column.cast(DOUBLE)
        is_finite = sql("abs({}) < {}", number, 1e150)  # Nor NaN, nor so large that its square is not.
        finite = only(number, is_finite)
        wanted |= _extremes(finite) | {"finite": Count(is_finite)}
        wanted |= {"mean": Aggregate(sql("avg({})", finite)), "stdev": Aggregate(sql("stddev_samp({})", finite))}
    elif each.holds_moments:
        moment = each.column.cast(TIMESTAMP)
        # Python cannot hold all of Spark's dates, and those at the calendar's ends only stand for "none".
        wanted |= _extremes(only(moment, sql("year({}) BETWEEN 2 AND 9998", moment)))
    return wanted


def _extremes(value: Sql) -> dict[str, Measure]:
    return {"least": Aggregate(sql("min({})", value)), "greatest": Aggregate(sql("max({})", value))}


def _likely_keys(columns: list[ColumnProfile], rows: int) -> list[ColumnProfile]:
    """In few rows, any column may be unique by chance."""

    def is_likely(each: ColumnProfile) -> bool:
        is_code = each.column.kind is Kind.TEXT and any(count == rows for count in each.matching.values())
        is_plausible = names.is_identifier(each.name) or (rows >= 100 and (is_code or each is columns[0]))
        return is_plausible and not each.nulls and not each.holds_moments and each.distinct >= _NEARLY_ALL * rows

    return sorted(filter(is_likely, columns), key=lambda each: not names.is_identifier(each.name))


def _key_parts(columns: list[ColumnProfile], singles: list[tuple[str]]) -> list[str]:
    parts = [each for each in columns if not each.nulls and (each.name,) not in singles]
    identifiers = [each.name for each in parts if names.is_identifier(each.name) and each.distinct > 1]
    days = [each.name for each in parts if each.column.kind is Kind.DATE]
    return [*identifiers, *days[:1]][:_MOST_KEY_PARTS]


def _repeats(table: Table, key: tuple[str, ...]) -> Duplicates:
    """As the check of a unique key asks for it, which then needs no scan of its own."""
    columns = tuple(map(table.column, key))
    return Duplicates(ignoring("all_values_are_missing", columns), columns)
