"""A table that is open."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.checks.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.sql import FALSE, Sql
from airflow_dq_provider.checks.table import Table
from airflow_dq_provider.model.errors import RuleError

if TYPE_CHECKING:
    from airflow_dq_provider.engine.tables import Tables

RAW_RECORD = f"{HIDDEN_PREFIX}malformed"
MARKED_AS_MALFORMED = Sql(f"{RAW_RECORD} IS NOT NULL")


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
    separator: str = r"[,;\t|]"  # Of the cells in `lines`, as a pattern.
    remedies: Mapping[str, Sql] = field(default_factory=dict)  # Each with the malformed records that it is for.
    is_blank: bool = False  # A file with nothing in it, not even the names of its columns.
    as_written: Mapping[str, str] = field(default_factory=dict)
    missing_column_hint: str = ""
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


def own_columns(frame: DataFrame) -> DataFrame:
    return frame.drop(*(name for name in frame.columns if name.startswith(HIDDEN_PREFIX)))
