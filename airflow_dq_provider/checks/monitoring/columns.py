"""Which columns of a table the monitors watch, and how values that look personal are masked before being stored."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from hashlib import sha256
from typing import Any

from airflow_dq_provider.checks import names
from airflow_dq_provider.checks.sql.columns import NUMBERS, Kind, Value
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.results.profiles import Profile

LONGEST_VALUE = 60  # Values are counted by at most this many of their first characters.
# A value that looks personal is stored as this prefix and four hexadecimal digits of its hash. That is enough to tell a
# column's few values apart, and too little to identify a person.
_MASK = "***"
_PLAIN_NAME = re.compile(r"[^.\[\]`]*")
# Matches text that is far likelier to be a cell than a column's name: an email or web address, a fraction, a time of
# day, or seven digits as in a date or a phone number.
_LIKE_A_CELL = re.compile(r"\w@[\w-]+\.\w|://|^-?\d+\.\d+$|\d:\d\d:\d\d|^\W*(\d\W{0,2}){7}")
# pandas writes its row labels as such a column whenever they are not 0, 1, 2 and so on, as after a filter. So the
# column comes and goes from day to day, and says nothing about the data.
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_TIME_WORDS = frozenset(("time", "timestamp", "datetime", "ts", "at", "date"))


@dataclass(frozen=True)
class ColumnFilter:
    """The glob patterns that choose which columns monitors watch and which they ignore.

    A pattern that matches a struct also matches its fields.
    """

    columns: tuple[str, ...] = ()
    ignored_columns: tuple[str, ...] = ()

    def keeps(self, name: str) -> bool:
        return (not self.columns or _matches(name, self.columns)) and not _matches(name, self.ignored_columns)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    plain = name.replace("`", "").lower()
    globs = (pattern.replace("`", "").lower() for pattern in patterns)
    return any(plain == glob or fnmatchcase(plain, glob) or fnmatchcase(plain, f"{glob}.*") for glob in globs)


def column_types(table: Table) -> dict[str, str]:
    """The type of each column, by its path. A struct is replaced by its fields.

    The result is empty for a CSV file that lacks its header, whose names are cells of data and must not be stored.
    """
    if lacks_header(table):
        return {}
    return {name: kind for name, kind in _leaves(table.schema, "") if not _PANDAS_INDEX.fullmatch(name)}


def lacks_header(table: Table) -> bool:
    return table.names_may_be_cells and any(map(_LIKE_A_CELL.search, table.column_names))


def _leaves(struct: Any, prefix: str) -> Iterator[tuple[str, str]]:
    for field in struct.fields:
        path = prefix + (field.name if _PLAIN_NAME.fullmatch(field.name) else f"`{field.name.replace('`', '``')}`")
        inner = field.dataType.names if field.dataType.typeName() == "struct" else ()
        if inner and not any(map(_LIKE_A_CELL.search, inner)):
            yield from _leaves(field.dataType, f"{path}.")
        else:
            yield path, storable_type(field.dataType)


def storable_type(data_type: Any) -> str:
    """A Spark type as text, such as `array<int>`, or just `struct` or `array` if its field names look like data.

    An object that is keyed by data, such as email addresses, is read as a struct with those keys as its field names.
    """
    has_data = any(map(_LIKE_A_CELL.search, _names_in(data_type)))
    return str(data_type.typeName() if has_data else data_type.simpleString())


def _names_in(data_type: Any) -> Iterator[str]:
    """The names of the struct fields at any depth of an array or struct type."""
    if data_type.typeName() == "array":
        yield from _names_in(data_type.elementType)
    for field in getattr(data_type, "fields", ()):
        yield from (field.name, *_names_in(field.dataType))


def is_personal(name: str) -> bool:
    return names.is_personal(name) or names.is_about_people(name)


def is_named_as_a_time(name: str) -> bool:
    return not _TIME_WORDS.isdisjoint(names.words(name))


def holds_amounts(name: str, column: Value, *, is_guessed: bool) -> bool:
    """Whether the `scale` monitor should watch how large this column's numbers are.

    That suits amounts such as prices. It does not suit ids or months, or personal data, which must not be stored. If
    the type was guessed, as for CSV, a text column counts too, because one cell such as `NA` makes a column of numbers
    text.
    """
    is_a_label = names.is_identifier(name) or names.calendar_range(name) or names.moves_with_time(name)
    has_numbers = column.kind in NUMBERS or (is_guessed and column.kind is Kind.TEXT)
    return has_numbers and not (column.kind in (Kind.INTEGER, Kind.TEXT) and is_a_label) and not names.is_personal(name)


def is_mostly_numbers(name: str, profile: Profile) -> bool:
    """Whether most of the column's non-null values are numbers other than zero, in the data that `profile` sums up."""
    numbers, *_ = profile["sizes"].get(name, [0])
    return numbers > (profile["sampled_rows"] - profile["nulls"].get(name, 0)) / 2


def may_have_few_values(column: Value) -> bool:
    return column.kind in (Kind.TEXT, Kind.INTEGER, Kind.BOOLEAN)


def label_of(value: str, *, is_private: bool) -> str:
    """The text under which a column's value is stored in the monitors' history.

    It is a short digest if the column is private or the value looks like personal data, and otherwise the value.
    """
    if is_private or names.look_personal([value]):
        return _MASK + sha256(value.encode(errors="replace")).hexdigest()[:4]
    return value


def is_masked(label: str) -> bool:
    return label.startswith(_MASK)


def for_details(label: str) -> str:
    """A stored value as a result's details give it: `***` for a personal one, and otherwise the value."""
    return _MASK if is_masked(label) else label


def for_message(label: str) -> str:
    """A stored value as a message gives it: `***` for a personal one, and otherwise the value in quotes."""
    return _MASK if is_masked(label) else repr(label)
