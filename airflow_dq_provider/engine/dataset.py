"""A table that is open."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pyspark.sql import DataFrame

from airflow_dq_provider.checks.sql import FALSE, Sql
from airflow_dq_provider.checks.table import Table
from airflow_dq_provider.model.errors import RuleError

if TYPE_CHECKING:
    from airflow_dq_provider.engine.tables import Tables


@dataclass(frozen=True)
class Reading:
    """What a source gives. The frame may have hidden columns besides the table's own."""

    frame: DataFrame
    file_format: str | None = None  # Set if the frame is all rows of files that we opened.
    is_stored: bool = False  # Its first rows come cheaply, which those of a query may not.
    malformed: Sql = FALSE  # True for a record that did not parse.
    may_hide_records: Sql = FALSE  # True for a CSV record that an unclosed quote would have made.
    lines: DataFrame | None = None
    as_written: Mapping[str, str] = field(default_factory=dict)
    missing_column_hint: str = ""


@dataclass(frozen=True, eq=False)
class Dataset:
    table: Table
    reading: Reading
    tables: "Tables"
    # What is learnt of it during one run.
    vetted: dict[tuple[str, str], RuleError | None] = field(default_factory=dict)
    facts: dict[object, Any] = field(default_factory=dict)

    @property
    def frame(self) -> DataFrame:
        return self.reading.frame
