"""What `dqctl suggest` measures of a column, or of a nested value such as a struct's field."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from airflow_dq_provider.checks import names
from airflow_dq_provider.checks.measures.kinds import ALL_ROWS, Aggregate, Asking, Count, Frequencies, Measure
from airflow_dq_provider.checks.sql.columns import DOUBLE, MOMENTS, NUMBERS, STRING, TIMESTAMP, ColumnType, Kind, Value
from airflow_dq_provider.checks.sql.elements import element_of, elements_in, is_element, on_any_element
from airflow_dq_provider.checks.sql.patterns import matches
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, all_of, is_null, only, present, quoted, sql, untrue
from airflow_dq_provider.checks.sql.value_sets import NULL_WORDS, among

MOST_MEMBERS = 30  # The most values that a suggested set of allowed values may have.
MOMENT = "an ISO date or time"  # The name in `PATTERNS` of the format by which a text column counts as holding times.
# The text formats for which a regex rule can be suggested. Of those that match equally many values, the first wins.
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
_MOST_MAP_KEYS = 10
_TEXTS = ColumnType("array<string>", Kind.ARRAY, element=STRING)


@dataclass
class ColumnProfile:
    """What was measured of one column. A field that does not apply to the column's type keeps its default.

    Counts are of rows. For a value in an array, a row counts if any of its elements does, as in a rule's result.
    """

    name: str
    column: Value
    # The same measurements for each partition, oldest first, starting with the first partition in which the column has
    # a value. A table with no partitions has one item here.
    parts: list["ColumnProfile"] = field(default_factory=list, repr=False)
    rows: int = 0
    nulls: int = 0
    values: int = 0
    distinct: int = 0  # An estimate of the number of distinct values.
    shortest: int = 0
    longest: int = 0
    null_words: int = 0
    not_numbers: int = 0  # How many of a text column's values do not parse as numbers.
    # For each text format in `PATTERNS`, the number of rows whose value does not match it.
    unmatched: dict[str, int] = field(default_factory=dict)
    members: list[Any] | None = None
    least: Any = None
    greatest: Any = None
    finite: int = 0
    not_finite: int = 0
    mean: float | None = None
    stdev: float | None = None

    @property
    def has_null_words(self) -> bool:
        """Whether the column holds numbers that were read as text, because the file has a word for null, such as NA."""
        return 0 < self.null_words == self.not_numbers < self.values

    @property
    def holds_numbers(self) -> bool:
        return self.column.kind in NUMBERS or self.has_null_words

    @property
    def holds_moments(self) -> bool:
        return self.column.kind in MOMENTS or self.unmatched.get(MOMENT) == 0

    @property
    def is_in_array(self) -> bool:
        return bool(elements_in(self.column))

    def record(self, name: str, value: Any) -> None:
        """Store a measured value in the field `name`, such as `nulls`, or in `unmatched` if `name` is a text format."""
        if value is not None:
            (self.unmatched if name in PATTERNS else vars(self))[name] = value


def columns_of(table: Table, top_level: list[str]) -> Asking[list[ColumnProfile]]:
    """An empty `ColumnProfile`, to be filled with statistics, for each of these columns and each value nested in them.

    Nested values are the fields of structs, the elements of arrays, and the map keys that most rows have.
    """
    paths = [path for name in top_level for path in _paths(name, table.column(name).type)]
    maps = [path for path in paths if not table.is_in_array(path) and _has_text_keys(table.column(path))]
    keys = [element_of(table.column(path).derived(_TEXTS, "map_keys({})")) for path in maps]
    if maps:
        rows, *commonest = yield ALL_ROWS, *(Frequencies(key, present(key), _MOST_MAP_KEYS) for key in keys)
        # Only the map keys that most rows have are profiled. A rarer key may itself be data, such as a user's name,
        # which must not end up in a suggested rule.
        usual = (
            (path, key) for path, found in zip(maps, commonest, strict=True) for key, n, _ in found if 2 * n > rows
        )
        for path, key in [each for each in usual if re.fullmatch(r"[A-Za-z_][\w.-]*", each[1])]:
            paths += _paths(f"{path}['{key}']", table.column(f"{path}['{key}']").type)
    return [ColumnProfile(path, table.column(path)) for path in paths]


def _has_text_keys(column: Value) -> bool:
    return column.kind is Kind.MAP and column.type.name.startswith("map<string,")


def _paths(path: str, column_type: ColumnType) -> Iterator[str]:
    yield path
    if column_type.kind is Kind.STRUCT:
        for name, field_type in column_type.fields:
            yield from _paths(f"{path}.{quoted(name) if re.search('[.[`]', name) else name}", field_type)
    elif column_type.kind is Kind.ARRAY and column_type.element:
        yield from _paths(f"{path}[]", column_type.element)


def _rows_with(column: Value, *tests: Sql) -> Count:
    return Count(on_any_element(all_of(is_element(elements_in(column)), *tests)))


def first_measures(profiled: ColumnProfile, table: Table) -> dict[str, Measure]:
    """The counts and aggregates to compute in the first scan of a column, which are chosen by its type alone.

    Each is keyed by the name under which `ColumnProfile.record` stores its value.
    """
    column, has_value = profiled.column, present(profiled.column)
    wanted: dict[str, Measure] = {
        "rows": ALL_ROWS,
        "nulls": _rows_with(column, is_null(column)),
        "values": _rows_with(column, has_value),
    }
    if column.kind in (Kind.INTEGER, Kind.TEXT):
        wanted["distinct"] = Aggregate(sql("approx_count_distinct({})", column))
    if column.kind is Kind.TEXT:
        wanted |= {
            "shortest": Aggregate(sql("min(length({}))", column)),
            "longest": Aggregate(sql("max(length({}))", column)),
            "null_words": _rows_with(column, among(column, NULL_WORDS, table.zone)),
            "not_numbers": _rows_with(column, has_value, is_null(column.cast(DOUBLE))),
            **{name: _rows_with(column, has_value, untrue(matches(column, regex))) for name, regex in PATTERNS.items()},
        }
    return wanted


def second_measures(profiled: ColumnProfile) -> dict[str, Measure]:
    """The counts and aggregates to compute in the second scan of a column, chosen by what the first scan found.

    For example, a column's values are listed only if the first scan found few distinct ones.
    """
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
        wanted |= _extremes(finite) | {"finite": _rows_with(number, is_finite)}
        wanted |= {"not_finite": _rows_with(number, present(number), untrue(is_finite))}
        wanted |= {"mean": Aggregate(sql("avg({})", finite)), "stdev": Aggregate(sql("stddev_samp({})", finite))}
    elif profiled.holds_moments:
        moment = profiled.column.cast(TIMESTAMP)
        # The earliest and latest values are taken from the years 2 to 9998 only. Python cannot hold all of Spark's
        # dates, and dates in the years 1 and 9999 are usually placeholders.
        wanted |= _extremes(only(moment, sql("year({}) BETWEEN 2 AND 9998", moment)))
    return wanted


def _extremes(value: Sql) -> dict[str, Measure]:
    return {"least": Aggregate(sql("min({})", value)), "greatest": Aggregate(sql("max({})", value))}
