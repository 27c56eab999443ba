"""Measuring a table for `dqctl suggest`: two rounds of measures on all columns, then tests of likely keys."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, TypeVar

from airflow_dq_provider.checks.base import ignoring
from airflow_dq_provider.checks.measures.kinds import ALL_ROWS, Aggregate, Asking, Count, Duplicates, Measure
from airflow_dq_provider.checks.sql.columns import DOUBLE, MOMENTS, NUMBERS, SINGLE_VALUES, TIMESTAMP, Kind, Value
from airflow_dq_provider.checks.sql.patterns import matches
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, is_null, listed, only, present, sql
from airflow_dq_provider.checks.sql.value_sets import NULL_WORDS, among
from airflow_dq_provider.checks.suggesting import names
from airflow_dq_provider.common.errors import RuleError

K = TypeVar("K")

MOST_MEMBERS = 30
MOMENT = "an ISO date or time"
# The text formats that can be suggested. Among formats that match equally many values, the first is chosen.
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
MOST_REPEATED_SHARE = 0.01  # Columns count as a key if at most this share of rows has a repeated key.

# A column or pair is tried as a key if its estimated distinct values are at least this share of the rows. The share is
# well below 1 because Spark's estimate is typically off by 5%.
_NEARLY_ALL = 0.8
_MOST_KEYS_TRIED = 3
_MOST_KEY_PARTS = 5


@dataclass
class ColumnProfile:
    """What was measured of one column. A field that does not apply to the column's type keeps its default."""

    name: str
    column: Value
    nulls: int = 0
    values: int = 0
    distinct: int = 0  # An estimate of the number of distinct values.
    shortest: int = 0
    longest: int = 0
    null_words: int = 0
    numbers: int = 0  # How many of a text column's values parse as numbers.
    matching: dict[str, int] = field(default_factory=dict)
    members: list[Any] | None = None
    least: Any = None
    greatest: Any = None
    finite: int = 0
    mean: float | None = None
    stdev: float | None = None

    @property
    def has_null_words(self) -> bool:
        """Whether the column holds numbers that were read as text, because the file has a word for null, such as NA."""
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
    keys: dict[tuple[str, ...], int]  # The columns of each key, and the number of rows whose key is repeated.


def profile(table: Table) -> Asking[Profile]:
    columns = list(_columns(table, table.schema))
    first_scan = [_first_scan_measures(column, table) for column in columns]
    rows = (yield from _measure_into_profiles(columns, first_scan, {"rows": ALL_ROWS}))["rows"]
    if not rows:
        raise RuleError(f"table {table.name!r} has no rows to learn from; name one that has")
    for column in columns:
        column.values = rows - column.nulls
    singles = [(each.name,) for each in _likely_keys(columns, rows)]
    pairs = {
        pair: Aggregate(sql("approx_count_distinct(xxhash64({}))", listed(map(table.column, pair))))
        for pair in combinations(_key_parts(columns, singles), 2)
    }
    second_scan = [_second_scan_measures(column, table) for column in columns]
    estimates = yield from _measure_into_profiles(columns, second_scan, pairs)
    whole_row = tuple(each.name for each in columns if each.column.kind in SINGLE_VALUES)
    for candidates in (singles, [pair for pair in pairs if estimates[pair] >= _NEARLY_ALL * rows], [whole_row]):
        tried = {key: _repeats(table, key) for key in candidates[:_MOST_KEYS_TRIED] if key}
        repeated = yield from _measure_into_profiles([], [], tried)
        if keys := {key: count for key, count in repeated.items() if count <= MOST_REPEATED_SHARE * rows}:
            break
    return Profile(table, rows, columns, keys)


def _columns(table: Table, struct: Any, prefix: str = "") -> Iterator[ColumnProfile]:
    for struct_field in struct.fields:
        if not prefix and struct_field.name not in table.readable_names:
            continue
        yield ColumnProfile(prefix + struct_field.name, table.column(prefix + struct_field.name))
        if struct_field.dataType.typeName() == "struct":
            yield from _columns(table, struct_field.dataType, f"{prefix}{struct_field.name}.")


def _measure_into_profiles(
    columns: list[ColumnProfile], wanted: list[dict[str, Measure]], others: Mapping[K, Measure]
) -> Asking[dict[K, Any]]:
    """Take all measures in one round. Store the values of `wanted` in the columns' profiles, and return the others."""
    values = iter((yield [*(measure for each in wanted for measure in each.values()), *others.values()]))
    for column, measures in zip(columns, wanted, strict=True):
        for name in measures:
            (column.matching if name in PATTERNS else vars(column))[name] = next(values)
    return dict(zip(others, values, strict=True))


def _first_scan_measures(profiled: ColumnProfile, table: Table) -> dict[str, Measure]:
    column = profiled.column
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


def _second_scan_measures(profiled: ColumnProfile, table: Table) -> dict[str, Measure]:
    wanted: dict[str, Measure] = {}
    if not profiled.values or names.is_personal(profiled.name):
        return wanted
    if 0 < profiled.distinct <= 2 * MOST_MEMBERS and profiled.longest < 100:
        wanted["members"] = Aggregate(sql("sort_array(collect_set({}))", profiled.column))
    if profiled.holds_numbers:
        number = profiled.column.cast(DOUBLE)
        # The statistics leave out NaN, infinities, and values whose square could overflow.
        is_finite = sql("abs({}) < {}", number, 1e150)
        finite = only(number, is_finite)
        wanted |= _extremes(finite) | {"finite": Count(is_finite)}
        wanted |= {"mean": Aggregate(sql("avg({})", finite)), "stdev": Aggregate(sql("stddev_samp({})", finite))}
    elif profiled.holds_moments:
        moment = profiled.column.cast(TIMESTAMP)
        # Python cannot hold all of Spark's dates, and dates in the years 1 and 9999 are usually placeholders.
        wanted |= _extremes(only(moment, sql("year({}) BETWEEN 2 AND 9998", moment)))
    return wanted


def _extremes(value: Sql) -> dict[str, Measure]:
    return {"least": Aggregate(sql("min({})", value)), "greatest": Aggregate(sql("max({})", value))}


def _likely_keys(columns: list[ColumnProfile], rows: int) -> list[ColumnProfile]:
    """The columns that could be a key by themselves, with those named like identifiers first.

    In a table of under 100 rows any column may be unique by chance, so only columns with names such as `order_id` are
    considered.
    """

    def is_likely(candidate: ColumnProfile) -> bool:
        is_code = candidate.column.kind is Kind.TEXT and any(count == rows for count in candidate.matching.values())
        is_plausible = names.is_identifier(candidate.name) or (rows >= 100 and (is_code or candidate is columns[0]))
        return (
            is_plausible
            and not candidate.nulls
            and not candidate.holds_moments
            and candidate.distinct >= _NEARLY_ALL * rows
        )

    return sorted(filter(is_likely, columns), key=lambda candidate: not names.is_identifier(candidate.name))


def _key_parts(columns: list[ColumnProfile], singles: list[tuple[str]]) -> list[str]:
    parts = [each for each in columns if not each.nulls and (each.name,) not in singles]
    identifiers = [each.name for each in parts if names.is_identifier(each.name) and each.distinct > 1]
    days = [each.name for each in parts if each.column.kind is Kind.DATE]
    return [*identifiers, *days[:1]][:_MOST_KEY_PARTS]


def _repeats(table: Table, key: tuple[str, ...]) -> Duplicates:
    """The measure that counts the rows whose key is repeated.

    It is built like the measure of the uniqueness checks, so that trying the suggested rule can reuse its value.
    """
    columns = tuple(map(table.column, key))
    return Duplicates(ignoring("all_values_are_missing", columns), columns)
