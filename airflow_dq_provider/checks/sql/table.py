"""What a check may know of a table before any row is read."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from airflow_dq_provider.checks.sql.columns import STRING, ColumnType, Field, Kind
from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.common.errors import RuleError, suggest, suggest_if_alike
from airflow_dq_provider.settings.settings import Settings

if TYPE_CHECKING:
    from pyspark.sql.types import StructField, StructType

CHAR_LENGTHS = "__CHAR_VARCHAR_TYPE_STRING"  # The metadata key under which Spark keeps a column's declared type.


@dataclass(frozen=True)
class FileSchema:
    """The columns that some of a table's files have."""

    files: tuple[str, ...]  # The files' URLs.
    schema: "StructType"


class Detail(Enum):
    """How much of the files' schemas a check needs. The types in text files take a read of their rows."""

    NAMES = auto()
    TYPES = auto()  # Types are widened across files: whole numbers in one text file may count as doubles.
    TYPES_OF_EACH_ALONE = auto()  # Each text file's types are inferred from that file alone.


FileSchemas = Callable[[Detail], Sequence[FileSchema]]


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    schema: "StructType"
    settings: Settings
    reference_date: datetime
    other: Callable[[str], "Table"]  # Finds another table by name, cut to the run's partition if it has one.
    whole: Callable[[str], "Table"]  # Finds another table by name, with all of its partitions.
    # For each column whose type was guessed, the name of the column that holds its original text.
    as_written: Mapping[str, str] = field(default_factory=dict)
    missing_column_hint: str = ""  # Advice that is added to the error about a missing column.
    names_may_be_cells: bool = False  # The column names are a CSV's first line, which is data if the header was lost.
    exact_schema: "StructType | None" = None  # `schema`, with decimals for the doubles that are measured exactly.
    file_schemas: FileSchemas | None = None  # Set if the table's files may have other columns than `schema`.
    # For each column whose type differs between files, the message that says how.
    mixed_columns: Mapping[str, str] = field(default_factory=dict)
    is_blank: bool = False  # The table has no rows and no known columns, so any column name is accepted.
    identity: object = field(default_factory=object)

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.time_zone)

    @cached_property
    def column_names(self) -> list[str]:
        return self.schema.fieldNames()

    def folded(self, name: str) -> str:
        """The form in which column names are compared: lower case, unless `case_sensitive` is set."""
        return name if self.settings.case_sensitive else name.lower()

    def find(self, name: str) -> list["StructField"] | None:
        """The fields that lead to a column, or to a struct's field, or None if there is none.

        A column that is named exactly `a.b` wins over the field `b` of the struct `a`.
        """
        return self._find(name, self._by_name)

    def steps_to(self, name: str) -> list["StructField"]:
        if (steps := self.find(name)) is None:
            raise RuleError(f"table {self.name!r} has no column {name!r}{self._remedy_for(name)}")
        return steps

    def _remedy_for(self, name: str) -> str:
        near = (suggest_if_alike if self.names_may_be_cells else suggest)(name, self.column_names)
        return near or self.missing_column_hint or "; correct the name"

    def column(self, name: str) -> Field:
        if self.is_blank:
            return Field("CAST(NULL AS STRING)", type=STRING, label=f"column {name!r}", path=(name,))
        steps = self.steps_to(name)
        if disagreement := self.mixed_columns.get(steps[0].name):
            raise RuleError(f"table {self.name!r}: {disagreement}")
        steps = self._find(name, self._exact_by_name) or steps
        path = tuple(step.name for step in steps)
        column_type = ColumnType.of(steps[-1].dataType, _char_length(steps))
        return Field(".".join(map(quoted, path)), type=column_type, label=f"column {name!r}", path=path)

    def written(self, name: str) -> Field:
        """The column as its file spells it, if its type was only guessed, so that `007` stays three characters."""
        column = self.column(name)
        text_column = self.as_written.get(column.path[0])
        if text_column:
            return Field(quoted(text_column), type=STRING, label=column.label, path=(text_column,))
        is_number = (column.type.element or column.type).kind is Kind.DECIMAL
        if not is_number or (known := self.steps_to(name)[-1].dataType).simpleString() == column.type.name:
            return column
        # The column is a double that is measured as a decimal. Cast it back, as the decimal has zeros that the file
        # lacks.
        public = ColumnType.of(known)
        return Field(f"CAST({{}} AS {public.name})", (column,), type=public, label=column.label, path=column.path)

    @cached_property
    def _by_name(self) -> dict[str, list["StructField"]]:
        return self._index(self.schema.fields)

    @cached_property
    def _exact_by_name(self) -> dict[str, list["StructField"]]:
        return self._index(self.exact_schema or ())

    def _index(self, fields: Iterable["StructField"]) -> dict[str, list["StructField"]]:
        index: dict[str, list[StructField]] = {}
        for each in fields:
            index.setdefault(self.folded(each.name), []).append(each)
        return index

    def _find(self, name: str, index: dict[str, list["StructField"]]) -> list["StructField"] | None:
        if found := index.get(self.folded(name)):
            if len(found) > 1:
                raise RuleError(f"table {self.name!r} has several columns {name!r}; rename one, or set case_sensitive")
            return found
        for dot in (position for position, character in enumerate(name) if character == "."):
            for parent in index.get(self.folded(name[:dot]), ()):
                struct: Any = parent.dataType
                if struct.typeName() == "struct" and (rest := self._find(name[dot + 1 :], self._index(struct.fields))):
                    return [parent, *rest]
        return None


def _char_length(steps: Sequence["StructField"]) -> int:
    """The n of a field, or of its elements, declared as CHAR(n), and otherwise 0.

    Spark records the declared type only in the metadata of the top-level column.
    """
    if not (declared := steps[0].metadata.get(CHAR_LENGTHS)):
        return 0
    start = "^" if len(steps) == 1 else f"[<,]{re.escape(steps[-1].name)}:"
    found = re.search(rf"{start}(?:array<)?char\((\d+)\)", declared)
    return int(found[1]) if found else 0
