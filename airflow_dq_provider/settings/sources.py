"""Where a table's rows come from, and where its clean and quarantined rows go."""

import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from airflow_dq_provider.common.durations import shifted
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.rules.rule import AnyCase, Listed, split_at_commas
from airflow_dq_provider.settings.file_formats import (
    FORMAT_OF_EXTENSION,
    GRIDS,
    TEXT_FORMATS,
    WORKBOOKS,
    extension_of,
    format_named_by,
)
from airflow_dq_provider.settings.reader_options import require_known
from airflow_dq_provider.settings.section import Section, SparkOption, anchored

_UNSAFE_IN_A_FOLDER = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")
_LAST_HEADER_ROW = 10_000
# The output formats in which each folder that a run writes is a table with its own commit log, so that the folder's
# files must not be moved. Delta and Iceberg are not listed, because there the whole output is a single table.
TABLE_FORMATS = ("hudi",)
# The reader options, in lower case, by which a source chooses a version of a Delta or Iceberg table.
VERSION_OPTIONS = ("versionasof", "timestampasof", "branch", "tag", "snapshot-id", "as-of-timestamp")
KAFKA_TOPICS = ("subscribe", "subscribepattern", "assign")
WINDOW_FOLDER = "dq_window"  # A stream's clean output has a `dq_window=...` folder for each window.

Columns = dict[str, Any]  # A source's schema: each column's name, with its type in Spark's JSON form.

REFERENCE_DATE = "reference_date"

_PLACEHOLDER = re.compile(rf"\$\{{{REFERENCE_DATE}\s*(?P<offset>[-+][^:}}]*)?(?::(?P<format>[^}}]+))?\}}")


class _FileSettings(Section):
    options: dict[str, SparkOption] = Field(default={}, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _format_from_extension(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = {"path": given}
        if not isinstance(given, Mapping) or "format" in given or not given.get("path"):
            return given
        path = str(given["path"])
        if extension_of(path) and not format_named_by(path) and "=" not in PurePosixPath(path).name:
            if extension_of(path) in (".xls", ".xlsb", ".ods"):
                raise ValueError(f"a {extension_of(path)} workbook cannot be read; save it as .xlsx")
            raise ValueError(
                f"cannot tell the format of a {extension_of(path)} file; name it as a source with a `format`"
            )
        named = format_named_by(path)
        is_open = {"format_is_assumed": True} if not named and "format_is_assumed" in cls.model_fields else {}
        return {**given, "format": named or "parquet", **is_open}


class Output(_FileSettings):
    """The folder or the catalog table to which Spark writes a table's clean or quarantined rows."""

    path: str = ""
    table: str = ""
    # The format to write, such as `parquet`. For an output that is a catalog `table`, the format is used only to create
    # a missing table. It is empty if the user named none, and is then chosen when the table is created.
    format: Annotated[str, AnyCase] = Field(default_factory=lambda given: "" if given.get("table") else "parquet")

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if bool(self.path) == bool(self.table):
            raise ValueError("give either path or table")
        return self

    @model_validator(mode="after")
    def _has_only_writer_options(self) -> Self:
        given = {name.lower() for name in self.options}
        if "mode" in given:
            raise ValueError("an output has no mode, as a run always replaces the table or its partition; remove it")
        if self.path and (misplaced := given & {"format", "path"}):
            raise ValueError(f"{min(misplaced)} is a key of the output, and not one of its options; move it")
        return self

    @property
    def partition_by(self) -> list[str]:
        """The columns that the option `partitionBy` lists, with commas between them."""
        return split_at_commas(",".join(value for name, value in self.options.items() if name.lower() == "partitionby"))

    @property
    def writer_options(self) -> dict[str, str]:
        """The options without `partitionBy`, which Spark's writers take as an argument of its own."""
        return {name: value for name, value in self.options.items() if name.lower() != "partitionby"}

    @property
    def place(self) -> str:
        return self.path or self.table

    @property
    def is_one_table(self) -> bool:
        """Whether the output is a catalog, Delta or Iceberg table, in which a run replaces rows rather than folders."""
        return bool(self.table) or self.format in ("delta", "iceberg")

    @property
    def has_own_commits(self) -> bool:
        """Whether each folder of the output is a table with its own commit log, as in Hudi.

        Moving such a folder's files would break the log.
        """
        return self.format in TABLE_FORMATS

    def starting_at(self, folder: Path) -> Self:
        return self.model_copy(update={"path": self.path and anchored(self.path, folder)})


class Source(_FileSettings):
    """Where a table is read from: files, a catalog table, SQL over other sources, or a Spark format with options."""

    path: str | None = Field(default=None, min_length=1)
    format: Annotated[str, AnyCase] | None = None
    # True if neither the settings nor the path name a format, so that `format` is Parquet only as a guess. The real
    # format is then taken from the files' extensions when the source is opened.
    format_is_assumed: bool = Field(default=False, repr=False)
    header_row: int | None = Field(default=None, ge=1, le=_LAST_HEADER_ROW)
    sheet: str | None = Field(default=None, min_length=1)
    table: str | None = None
    sql: str | None = None
    declared_schema: str | None = Field(default=None, alias="schema")
    filter: str | None = None
    # For a stream: the column or SQL expression that gives each row's event time.
    event_time: str | None = Field(default=None, min_length=1)
    key_fields: Annotated[tuple[str, ...], Listed] = ()
    clean: Output | None = None
    quarantine: Output | None = None

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if sum(map(bool, (self.format, self.table, self.sql))) > 1:
            raise ValueError("give only one of path (or format), table and sql")
        allowed = () if self.sql else VERSION_OPTIONS
        if not self.format and (self.declared_schema or any(name.lower() not in allowed for name in self.options)):
            raise ValueError("options and schema need a path or a format")
        if self.format in FORMAT_OF_EXTENSION.values() and not self.path:
            raise ValueError("'path' is required; add it")
        return self

    @model_validator(mode="after")
    def _fits_its_format(self) -> Self:
        if self.header_row and not (self.format in GRIDS or self.format_is_assumed):
            raise ValueError("header_row is for CSV files and workbooks; remove it")
        if self.header_row and ("header", "false") in ((k.lower(), v.lower()) for k, v in self.options.items()):
            raise ValueError("header_row names a header, and the option header denies one; remove one of them")
        if self.sheet and not (self.format in WORKBOOKS or self.format_is_assumed):
            raise ValueError("sheet is for workbooks; remove it")
        # Check the options' names only if the format is certain. A folder with no `format` may turn out to be a Delta
        # or Iceberg table, whose readers have other options.
        if self.format in FORMAT_OF_EXTENSION.values() and not self.format_is_assumed:
            require_known(str(self.format), self.options)
        if any(output.format in WORKBOOKS for output in self.outputs):
            raise ValueError("an output cannot be a workbook; write it as csv or parquet")
        return self

    @model_validator(mode="after")
    def _names_a_broker_and_topics(self) -> Self:
        given = {name.lower() for name in self.options}
        is_named = "kafka.bootstrap.servers" in given and len(given.intersection(KAFKA_TOPICS)) == 1
        if self.format == "kafka" and not is_named:
            raise ValueError("options needs kafka.bootstrap.servers, and one of subscribe, subscribePattern and assign")
        return self

    @property
    def outputs(self) -> list[Output]:
        return [output for output in (self.clean, self.quarantine) if output]

    def starting_at(self, folder: Path) -> Self:
        places = {
            "path": self.path and anchored(self.path, folder),
            "clean": self.clean and self.clean.starting_at(folder),
            "quarantine": self.quarantine and self.quarantine.starting_at(folder),
        }
        return self.model_copy(update=places)

    def moved_to(self, given: "Source") -> Self:
        """A copy of this source that reads the files of `given`.

        If the format stays the same, so do the options, schema, header row and sheet. Otherwise they are reset.
        """
        place = {"path": given.path, "table": None, "sql": None}
        if given.format_is_assumed and self.format in TEXT_FORMATS:
            files = (file for file in Path(str(given.path)).rglob("[!._]*") if file.is_file())
            if format_named_by(str(next(files, ""))) == self.format:
                return self.model_copy(update=place)
        reset: dict[str, Any] = {"options": {}, "declared_schema": None, "header_row": None, "sheet": None}
        form = {"format": given.format, "format_is_assumed": given.format_is_assumed}
        return self.model_copy(update=place | form | ({} if given.format == self.format else reset))


class SourceInWindow(Source):
    """A stream's source, narrowed to one window for that window's run. `start` and `end` are seconds since 1970."""

    start: int
    end: int
    # The folder in the stream's checkpoint that holds the window's rows. It is None when the rows of a past window are
    # read again, as by `dqctl rows`, and they then come from the source itself.
    spool: Path | None = None
    columns: Columns = Field(default={})
    clean_folder: str = ""  # The subfolder of the clean output to which this window's valid rows are written.


def partition_folder(column: str, value: str) -> str:
    """The folder name `column=value`, escaped as Spark and Hive do, so a value cannot act as a path or a glob."""
    return "=".join(_UNSAFE_IN_A_FOLDER.sub(lambda found: f"%{ord(found[0]):02X}", part) for part in (column, value))


def dated(text: str, reference_date: datetime, default_format: str) -> str:
    """Fill in each `${reference_date}` placeholder. `reference_date` must already be in the configured time zone."""

    def filled(found: re.Match[str]) -> str:
        try:
            return shifted(reference_date, found["offset"]).strftime(found["format"] or default_format)
        except ValueError as error:
            raise UsageError(f"{found[0]}: the offset {error}.") from None

    return _PLACEHOLDER.sub(filled, text)
