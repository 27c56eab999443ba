"""An opened table: its frame, and what was learnt about the source while reading it."""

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
from airflow_dq_provider.engine.reading.csv_quotes import Dialect

if TYPE_CHECKING:
    from airflow_dq_provider.engine.reading.tables import Tables

RAW_RECORD = f"{HIDDEN_PREFIX}malformed"
# A JDBC table may be copied into Spark once, so that later scans do not query the database again. `Dataset.facts` holds
# that copy under this key.
COPY = "copy"
MARKED_AS_MALFORMED = Sql(f"{RAW_RECORD} IS NOT NULL")
# The key in a column's metadata that holds the type which schema rules and outputs see, if checks measure the column in
# another type.
_PUBLIC_TYPE = f"{HIDDEN_PREFIX}public_type"


@dataclass(frozen=True)
class Search:
    """A search for faults that the parsed rows can hint at but not prove, such as an unclosed quote.

    A search may read the files again, so it runs only if `suspects` is true for some row, or if a filter may have
    removed such a row (see `hides_records`).
    """

    suspects: Sql
    faults: Callable[[], DataFrame]  # Runs the search, and gives a row for each fault.
    cause: str  # The part of the message that says what is wrong with the records, and how to repair them.
    # Whether a faulty record swallows later records. The search then runs for every filtered table, because the filter
    # may have removed the faulty record but should have kept the swallowed ones.
    hides_records: bool = False


@dataclass(frozen=True)
class Reading:
    """The result of reading a source. The frame may have hidden helper columns besides the table's own."""

    frame: DataFrame
    file_format: str | None = None  # Set if the frame holds the rows of files that this package opened itself.
    is_filtered: bool = field(default=False, kw_only=True)
    is_stored: bool = False  # Whether the rows come straight from storage, so that the first ones are cheap to fetch.
    malformed: Sql = FALSE  # True for a record that did not parse.
    may_hide_records: Sql = FALSE  # True for a CSV record that an unclosed quote may have produced.
    lines: DataFrame | None = None  # A CSV's raw lines, in which to search for unclosed quotes.
    dialect: Dialect = field(default_factory=Dialect)  # How the cells in `lines` are separated and quoted.
    # Advice for the user, each with the SQL that picks out the malformed records to which it applies.
    remedies: Mapping[str, Sql] = field(default_factory=dict)
    is_blank: bool = False  # Whether the file is empty, without even the names of its columns.
    # The next five fields tell checks what is known of the table's columns. `checks.sql.table.Table` gets them, and
    # describes each.
    as_written: Mapping[str, str] = field(default_factory=dict)
    missing_column_hint: str = ""
    names_may_be_cells: bool = False
    file_schemas: FileSchemas | None = None
    mixed_columns: Mapping[str, str] = field(default_factory=dict)
    location: str = ""  # The folder of a Delta, Iceberg or catalog table.
    is_versioned: bool = False  # Whether the frame reads one version of a Delta or Iceberg table, and so cannot change.
    searches: tuple[Search, ...] = ()
    parents: tuple["Dataset", ...] = ()  # For a source that is a query, the sources that the query reads.
    conditions: tuple[str, ...] = ()  # The conditions that `where` has applied.
    unfiltered: DataFrame | None = None  # The frame as it was before the first of `conditions`.
    # The source's files, if they were parsed in Python. Spark then does not know which files the frame came from.
    fetched_urls: tuple[str, ...] | None = None
    # Gives each file's URL, and a function that loads that file alone with the columns and types of the whole table.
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
    """A table that is open for one run: `table` describes it to checks, and `reading` has its rows."""

    table: Table
    reading: Reading
    tables: "Tables"
    # The user's expressions and patterns that have been tried on these columns, each with its error, or None if valid.
    vetted: dict[tuple[str, str], RuleError | None]
    # A cache of what the run has learnt about the table, such as how it is divided into files.
    facts: dict[object, Any] = field(default_factory=dict)
    grouping: Grouping | None = None  # If set, each scan gives a measure's value for every group, as a `GroupValues`.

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
        # Sail's optimiser loses the columns of a union that is inside another union, unless they are named anew.
        return tree(some[:middle]).union(tree(some[middle:])).toDF(*names) if middle else some[0]

    return tree(frames)


def known_as(name: str, measured: DataType, public: DataType) -> StructField:
    """A field that checks measure in the type `measured`, and that schema rules and outputs see as `public`.

    A text file's 0.1 is measured as a decimal, to keep it exact. That decimal's precision depends on the day's data,
    whereas an output's type must stay the same.
    """
    metadata = {} if measured == public else {_PUBLIC_TYPE: StructField(name, public).json()}
    return StructField(name, measured, metadata=metadata)


def public_field(column: StructField) -> StructField:
    """The field in the type that schema rules and outputs see. See `known_as`."""
    if _PUBLIC_TYPE not in column.metadata:
        return column
    return StructField(column.name, StructField.fromJson(json.loads(column.metadata[_PUBLIC_TYPE])).dataType)


def own_schema(frame: DataFrame) -> StructType:
    return StructType([column for column in frame.schema if not column.name.startswith(HIDDEN_PREFIX)])


def without_hidden(frame: DataFrame) -> DataFrame:
    return frame.drop(*(name for name in frame.columns if name.startswith(HIDDEN_PREFIX)))


def own_columns(frame: DataFrame) -> DataFrame:
    """The frame as users and outputs get it: without hidden columns, and in the public types of `known_as`."""
    casts = {
        column.name: F.col(quoted(column.name)).cast(public_field(column).dataType)
        for column in own_schema(frame)
        if _PUBLIC_TYPE in column.metadata
    }
    return without_hidden(frame.withColumns(casts) if casts else frame)
