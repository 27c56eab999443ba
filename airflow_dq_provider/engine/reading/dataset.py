"""A table that is open."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StructField, StructType

from airflow_dq_provider.checks.sql.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.sql.table import FileSchemas, Table
from airflow_dq_provider.checks.sql.tree import FALSE, Sql, quoted
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.csv_quotes import Dialect

if TYPE_CHECKING:
    from airflow_dq_provider.engine.reading.tables import Tables

RAW_RECORD = f"{HIDDEN_PREFIX}malformed"
MARKED_AS_MALFORMED = Sql(f"{RAW_RECORD} IS NOT NULL")
_PUBLIC_TYPE = f"{HIDDEN_PREFIX}public_type"  # A key of a column's metadata.


@dataclass(frozen=True)
class Search:
    """A look for faults that the parsed rows only hint at. It reads the files again, so it waits for a hint."""

    suspects: Sql
    faults: Callable[[], DataFrame]  # A row for each.
    cause: str  # What such records do, and the remedy.
    hides_records: bool = False


@dataclass(frozen=True)
class Reading:
    """What a source gives. The frame may have hidden columns besides the table's own."""

    frame: DataFrame
    file_format: str | None = None  # Set if the frame is rows of files that we opened.
    is_filtered: bool = field(default=False, kw_only=True)
    is_stored: bool = False  # Its first rows come cheaply, which those of a query may not.
    malformed: Sql = FALSE  # True for a record that did not parse.
    may_hide_records: Sql = FALSE  # True for a CSV record that an unclosed quote would have made.
    lines: DataFrame | None = None
    dialect: Dialect = field(default_factory=Dialect)  # Of `lines`.
    remedies: Mapping[str, Sql] = field(default_factory=dict)  # Each with the malformed records that it is for.
    is_blank: bool = False  # A file with nothing in it, not even the names of its columns.
    as_written: Mapping[str, str] = field(default_factory=dict)
    missing_column_hint: str = ""
    names_may_be_cells: bool = False
    file_schemas: FileSchemas | None = None
    mixed_columns: Mapping[str, str] = field(default_factory=dict)
    searches: tuple[Search, ...] = ()
    parents: tuple["Dataset", ...] = ()  # The sources that a query reads.

    def where(self, condition: str) -> "Reading":
        """A record that did not parse stays, as nothing can be said of it."""
        keeps = F.expr(condition) if self.malformed is FALSE else F.expr(condition) | F.expr(self.malformed.text)
        return replace(self, frame=self.frame.where(keeps), is_filtered=True)


@dataclass(frozen=True, eq=False)
class Dataset:
    table: Table
    reading: Reading
    tables: "Tables"
    # What is learnt of it during one run.
    vetted: dict[tuple[str, str], RuleError | None]
    facts: dict[object, Any] = field(default_factory=dict)

    @property
    def frame(self) -> DataFrame:
        return self.reading.frame


def known_as(name: str, measured: DataType, public: DataType) -> StructField:
    """A column that checks measure in one type, and that schema rules and outputs see as another.

    A text file's 0.1 is measured as a decimal. Its digits differ from day to day, and an output's type must not.
    """
    metadata = {} if measured == public else {_PUBLIC_TYPE: StructField(name, public).json()}
    return StructField(name, measured, metadata=metadata)


def public_field(column: StructField) -> StructField:
    if _PUBLIC_TYPE not in column.metadata:
        return column
    return StructField(column.name, StructField.fromJson(json.loads(column.metadata[_PUBLIC_TYPE])).dataType)


def own_schema(frame: DataFrame) -> StructType:
    return StructType([column for column in frame.schema if not column.name.startswith(HIDDEN_PREFIX)])


def without_hidden(frame: DataFrame) -> DataFrame:
    return frame.drop(*(name for name in frame.columns if name.startswith(HIDDEN_PREFIX)))


def own_columns(frame: DataFrame) -> DataFrame:
    """The rows as they are handed out: with no hidden column, and in their public types."""
    casts = {
        column.name: F.col(quoted(column.name)).cast(public_field(column).dataType)
        for column in own_schema(frame)
        if _PUBLIC_TYPE in column.metadata
    }
    return without_hidden(frame.withColumns(casts) if casts else frame)
