"""The classes for an opened table: its DataFrame, and what was learnt about its source while opening it."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StructField, StructType

from airflow_dq_provider.checks.sql.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.sql.groups import Grouping
from airflow_dq_provider.checks.sql.table import FileSchemas, Table
from airflow_dq_provider.checks.sql.tree import FALSE, Sql, quoted
from airflow_dq_provider.common.errors import RuleError

if TYPE_CHECKING:
    from airflow_dq_provider.engine.reading.tables import Tables

# The hidden column with the original text of a record that did not parse. It is null for every other record.
RAW_RECORD = f"{HIDDEN_PREFIX}malformed"
FILE = f"{HIDDEN_PREFIX}file"  # The column that holds the URL of the file that a row is from.
# The key in `Dataset.facts` of a JDBC table's copy in Spark. The copy keeps later scans from querying the database
# again.
COPY = "copy"
MARKED_AS_MALFORMED = Sql(f"{RAW_RECORD} IS NOT NULL")
# Checks may compute on a column in another type than users see: a CSV's 0.1 is an exact decimal for checks, but a
# double in schema rules and outputs. The type that users see is kept under this key in the column's metadata.
_PUBLIC_TYPE = f"{HIDDEN_PREFIX}public_type"


@dataclass(frozen=True)
class Search:
    """A second read of a source's files, to confirm a fault that the parsed rows only hint at.

    For example, a cell with a line break may come from a quote that is never closed, but only the raw lines can tell.
    Reading the files again is costly. So the search runs only if the SQL `suspects` is true for some row, or if a
    filter may have removed such a row (see `hides_records`).
    """

    suspects: Sql
    faults: Callable[[], DataFrame]  # Runs the search, and returns a frame with a row for each fault found.
    cause: str  # Text for the failure message: what is wrong with the records, and how to repair them.
    # Whether the fault can swallow the records after it, as an unclosed quote does. If so, a table with a filter is
    # always searched: the filter may have removed the faulty row, and with it the only hint that other rows are
    # missing.
    hides_records: bool = False


@dataclass(frozen=True)
class Reading:
    """A source's DataFrame, with what was learnt while opening it, such as which records are malformed.

    The frame may have hidden helper columns besides the table's own.
    """

    frame: DataFrame
    # The format, such as "csv", if this package read the rows directly from CSV, JSON, Parquet or ORC files, or from
    # workbooks. None for other sources, such as a catalog table or a query.
    file_format: str | None = None
    is_filtered: bool = field(default=False, kw_only=True)
    # True for files and stored tables. False for a query, a view, a database or a user's DataFrame, whose rows may be
    # costly to compute.
    is_stored: bool = False
    malformed: Sql = FALSE  # SQL that is true for a record that did not parse.
    # Advice for the failure message about malformed records, such as "set the option locale". Each piece of advice maps
    # to SQL that is true for the records that it would fix, so that only useful advice is shown.
    remedies: Mapping[str, Sql] = field(default_factory=dict)
    is_blank: bool = False  # Whether the file is empty, without even the names of its columns.
    # `as_written` and the next four fields are copied to the fields of the same names in `checks.sql.table.Table`,
    # which describes a table's columns to checks. Each is explained there.
    as_written: Mapping[str, str] = field(default_factory=dict)
    missing_column_hint: str = ""
    names_may_be_cells: bool = False
    file_schemas: FileSchemas | None = None
    mixed_columns: Mapping[str, str] = field(default_factory=dict)
    location: str = ""  # The folder of a Delta, Iceberg or catalog table.
    is_versioned: bool = False  # Whether the frame reads one version of a Delta or Iceberg table, and so cannot change.
    searches: tuple[Search, ...] = ()
    parents: tuple["Dataset", ...] = ()  # For a source that is a query, the sources that the query reads.
    conditions: tuple[str, ...] = ()  # The SQL filters that `where` has applied to the frame.
    unfiltered: DataFrame | None = None  # The frame before `where` filtered it. None if `where` was never called.
    # The URLs of the source's files, if this package parsed them in Python, as it does workbooks. Otherwise None, and
    # `frame.inputFiles()` names the files.
    fetched_urls: tuple[str, ...] | None = None
    # Lets the table be read one file at a time. It yields each file's URL, with a function that loads just that file in
    # the whole table's columns and types. Sail has no input_file_name(), so this is how a row is traced to its file
    # there.
    each_file: Callable[[], Iterable[tuple[str, Callable[[], DataFrame]]]] | None = None

    def input_files(self) -> list[str]:
        """The URLs of the files that the rows are from."""
        return self.frame.inputFiles() if self.fetched_urls is None else [*self.fetched_urls]

    def where(self, condition: str) -> "Reading":
        """Filter the rows. Malformed records are kept, because the condition cannot be judged on them."""
        keeps = F.expr(condition) if self.malformed is FALSE else F.expr(condition) | F.expr(self.malformed.text)
        return replace(
            self,
            frame=self.frame.where(keeps),
            is_filtered=True,
            conditions=(*self.conditions, condition),
            unfiltered=self.frame if self.unfiltered is None else self.unfiltered,
        )


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table that is open for one run: `table` describes its columns to checks, and `reading` holds its DataFrame."""

    table: Table
    reading: Reading
    tables: "Tables"
    # The SQL expressions and regexes from rules that Spark has already analysed against this table's columns. Each maps
    # to the error that Spark gave, or to None if it is valid.
    validated: dict[tuple[str, str], RuleError | None]
    # A cache for whatever a run works out about these rows, such as the size of their files. A dataset that is derived
    # from this one with other rows needs an empty cache of its own.
    facts: dict[object, Any] = field(default_factory=dict)
    # The columns by which a rule such as one with `group_by` groups the rows, or None. If set, each count or aggregate
    # is computed for every group, and is returned as a `GroupValues`.
    grouping: Grouping | None = None

    @property
    def frame(self) -> DataFrame:
        frame: DataFrame = self.facts.get(COPY, self.reading.frame)
        return frame


def united(frames: Sequence[DataFrame]) -> DataFrame:
    """The union of the frames, as a balanced tree, because Spark Connect limits how deeply a plan may nest."""
    if len(frames) == 1:
        return frames[0]
    names = frames[0].columns

    def tree(some: Sequence[DataFrame]) -> DataFrame:
        middle = len(some) // 2
        # `toDF` gives the columns their names again. Without it, Sail's optimiser loses the columns of a nested union.
        return tree(some[:middle]).union(tree(some[middle:])).toDF(*names) if middle else some[0]

    return tree(frames)


def with_public_type(name: str, measured: DataType, public: DataType) -> StructField:
    """Make a field with two types: checks compute in `measured`, and schema rules and outputs see `public`.

    For example, checks read a CSV's 0.1 as a decimal, to keep it exact. But that decimal's precision depends on the
    day's data, and an output's type must stay the same, so outputs get a double.
    """
    metadata = {} if measured == public else {_PUBLIC_TYPE: StructField(name, public).json()}
    return StructField(name, measured, metadata=metadata)


def public_field(column: StructField) -> StructField:
    """The field with the type that schema rules and written outputs see.

    That is the field's own type, unless `with_public_type` recorded another, such as DOUBLE for a decimal.
    """
    if _PUBLIC_TYPE not in column.metadata:
        return column
    return StructField(column.name, StructField.fromJson(json.loads(column.metadata[_PUBLIC_TYPE])).dataType)


def own_schema(frame: DataFrame) -> StructType:
    return StructType([column for column in frame.schema if not column.name.startswith(HIDDEN_PREFIX)])


def without_hidden(frame: DataFrame) -> DataFrame:
    return frame.drop(*(name for name in frame.columns if name.startswith(HIDDEN_PREFIX)))


def own_columns(frame: DataFrame) -> DataFrame:
    """The frame as users and outputs get it: without hidden helper columns, and in the types that users see.

    For example, a CSV's fractions, which checks read as exact decimals, are cast to doubles (see `with_public_type`).
    """
    casts = {
        column.name: F.col(quoted(column.name)).cast(public_field(column).dataType)
        for column in own_schema(frame)
        if _PUBLIC_TYPE in column.metadata
    }
    return without_hidden(frame.withColumns(casts) if casts else frame)
