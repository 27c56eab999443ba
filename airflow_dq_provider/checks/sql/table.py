"""What a check may know of a table before any row is read."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple
from zoneinfo import ZoneInfo

from airflow_dq_provider.checks.sql.columns import STRING, ColumnType, Field, Kind, Value
from airflow_dq_provider.checks.sql.paths import Move, Names, Step, value_at
from airflow_dq_provider.checks.sql.tree import Sql, quoted
from airflow_dq_provider.common.errors import RuleError, suggest, suggest_if_alike
from airflow_dq_provider.settings.settings import Settings

if TYPE_CHECKING:
    from pyspark.sql.types import StructType

_LIKE_A_NAME = re.compile(r"[^\W\d][\w ]*")


@dataclass(frozen=True)
class FileSchema:
    """A group of a table's files, and the schema that those files share."""

    files: tuple[str, ...]  # The files' URLs.
    schema: "StructType"


class Detail(Enum):
    """How much a check needs to know of each file's schema: only the column names, or the types too.

    Types cost more, because finding those of a CSV or JSON file means reading its rows.
    """

    NAMES = auto()
    # Names and types. The types of CSV and JSON files are guessed together, so one file's integers may count as doubles
    # if another file has doubles in that column.
    TYPES = auto()
    TYPES_OF_EACH_ALONE = auto()  # Names and types, with each CSV or JSON file's types inferred from it alone.


FileSchemas = Callable[[Detail], Sequence[FileSchema]]


class AllPartitions(NamedTuple):
    """A table with all its partitions, for a rule that compares the checked partition with the others."""

    table: "Table"
    is_checked: Sql  # True for the rows of the partition that the run checks.
    # The SQL test for the rows of partitions before the checked one. It is None if the partition values do not sort by
    # time, as with `31-01-2024`.
    is_earlier: Sql | None


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    schema: "StructType"
    settings: Settings
    reference_date: datetime
    # Finds another table by name. If the run checks one partition of that table, only that partition is read.
    other: Callable[[str], "Table"]
    whole: Callable[[str], "Table"]  # Finds another table by name, with all of its partitions.
    # A function that opens this table with all its partitions. It returns None if the rule already reads the whole
    # table.
    all_partitions: Callable[[], AllPartitions | None] = lambda: None
    # A CSV cell `007` is read as the integer 7, but a regex must see the original text. This maps the name of such a
    # column to the name of a hidden column that keeps its text.
    as_written: Mapping[str, str] = field(default_factory=dict)
    types_are_guessed: bool = False  # The rows are from CSV or JSON files, which declare no types.
    missing_column_hint: str = ""  # Advice that is added to the error about a missing column.
    # True if the column names come from a CSV file's first line. That line is data if the header was lost, so messages
    # must take care not to quote the names.
    names_may_be_cells: bool = False
    # The schema with which the rows are really read, if that is not `schema`. A file's column of fractions may be
    # reported to users as a double but be read as a decimal, so that checks see the file's exact digits.
    exact_schema: "StructType | None" = None
    # A function that lists the schemas of the table's individual files, for checks that must hold in every file. It is
    # None if no file's schema can differ from the table's.
    file_schemas: FileSchemas | None = None
    # Maps the name of each unusable column to the error that a rule on it gets. A column is unusable if its type
    # differs between files, or is one that Spark does not support.
    mixed_columns: Mapping[str, str] = field(default_factory=dict)
    is_blank: bool = False  # The table has no rows and no known columns, so any column name is accepted.
    # The key under which the engine finds this table's DataFrame. A copy made with `replace` keeps the same key.
    identity: object = field(default_factory=object)

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.time_zone)

    @cached_property
    def column_names(self) -> list[str]:
        return self.schema.fieldNames()

    @cached_property
    def readable_names(self) -> list[str]:
        """The names of the columns, without those of a type that Spark lacks."""
        void = {each.name for each in self.schema if each.dataType.typeName() == "void"}
        return [name for name in self.column_names if name not in void or name not in self.mixed_columns]

    def folded(self, name: str) -> str:
        """The form in which column names are compared: lower case, unless `case_sensitive` is set."""
        return name if self.settings.case_sensitive else name.lower()

    def has_header(self, expected: Collection[str]) -> bool:
        """Whether a CSV file's first line is a header and not data, judged by the column names that are expected.

        At least half of those names must be in the line. A single match can be chance, as when a cell holds the word
        "email", so in that case every cell of the line must also look like a column name.
        """
        wanted = set(map(self.folded, expected))
        found = len(wanted.intersection(map(self.folded, self.column_names)))
        return 2 * found >= len(wanted) and (found > 1 or all(map(_LIKE_A_NAME.fullmatch, self.column_names)))

    def find(self, name: str) -> list[Step] | None:
        """Resolve a column's name, or a path such as `items[].price`, into a `Step` for each field, index or key.

        Returns None if the table has no such path.
        """
        return self._names.find(name)

    def steps_to(self, name: str) -> list[Step]:
        if (steps := self.find(name)) is None:
            raise RuleError(f"table {self.name!r} has no column {name!r}{self._remedy_for(name)}")
        return steps

    def _remedy_for(self, name: str) -> str:
        starts = (name[:end] for end in reversed(range(1, len(name))) if name[end] in ".[")
        if inside := next(((start, steps) for start in starts if (steps := self.find(start))), None):
            # The start of the path exists, so the mistake is in a nested field. The message does not list the fields,
            # because a JSON object's keys can be data. It suggests a field only if the rule nearly spells it.
            start, found = inside[0], inside[1][-1].data_type
            while found.typeName() == "array":
                found = found.elementType  # type: ignore[attr-defined]
            fields = found.fieldNames() if hasattr(found, "fieldNames") else []
            near = suggest_if_alike(name[len(start) :].strip(".[]'\"`"), fields)
            return near or f"; correct what follows {start!r}, whose type is {inside[1][-1].data_type.typeName()}"
        near = (suggest_if_alike if self.names_may_be_cells else suggest)(name, self.column_names)
        return near or self.missing_column_hint or "; correct the name"

    def column(self, name: str) -> Value:
        """The SQL value of the column or path `name`. Raises RuleError if it is missing or cannot be used.

        For a path through an array, such as `items[].price`, it stands for the value in each element.
        """
        if self.is_blank:
            return Field("CAST(NULL AS STRING)", type=STRING, label=f"column {name!r}", path=(name,))
        steps = self.steps_to(name)
        if disagreement := self.mixed_columns.get(steps[0].name):
            raise RuleError(f"table {self.name!r}: {disagreement}")
        return value_at(self._exact_names.find(name) or steps, f"column {name!r}")

    def plain_column(self, name: str) -> Field:
        """Like `column`, but only for a column or a struct's field. A path into an array or a map raises RuleError."""
        if not isinstance(column := self.column(name), Field):
            raise RuleError(f"{column.label} is inside an array or a map; name a column, or a field of a struct")
        return column

    def parent_of(self, name: str) -> Value | None:
        """The struct, array or map that holds the value at a path, or None for a column of the table.

        For a field of an array's elements, such as `items[].sku`, this is the array and not the element.
        """
        steps = self._exact_names.find(name) or self.find(name) or ()
        is_of_an_element = [step.move for step in steps[-2:]] == [Move.EVERY, Move.FIELD]
        return value_at(steps[: -2 if is_of_an_element else -1], f"column {name!r}") if len(steps) > 1 else None

    def is_in_array(self, name: str) -> bool:
        """Whether a path stands for any number of values in each row, as `items[].price` does."""
        return any(step.move is Move.EVERY for step in self.find(name) or ())

    def written(self, name: str) -> Value:
        """The column's original text if its type was guessed from a file, so that `007` stays three characters.

        Any other column is returned in the type that `schema` gives it.
        """
        column = self.column(name)
        if isinstance(column, Field) and (text_column := self.as_written.get(column.path[0])):
            return Field(quoted(text_column), type=STRING, label=column.label, path=(text_column,))
        is_number = (column.type.element or column.type).kind is Kind.DECIMAL
        if not is_number or (known := self.steps_to(name)[-1].data_type).simpleString() == column.type.name:
            return column
        # The column is reported as a double but read as a decimal (see `exact_schema`). Cast it to a double, because
        # the decimal would print trailing zeros that the file does not have.
        public = ColumnType.of(known)
        return replace(column, template=f"CAST({{}} AS {public.name})", args=(column,), type=public)

    @cached_property
    def _names(self) -> Names:
        return Names(self.schema.fields, self.folded, self.name)

    @cached_property
    def _exact_names(self) -> Names:
        return Names(self.exact_schema or (), self.folded, self.name)
