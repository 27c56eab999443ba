"""Reading a source's CSV files, each by its own header, into one frame that has the columns of all headers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField

from airflow_dq_provider.checks.sql.tree import FALSE, Sql, all_of, any_of, listed, quoted, sql, untrue
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading import csv_header
from airflow_dq_provider.engine.reading.file_schemas import grouped
from airflow_dq_provider.engine.reading.listing import path_of, paths_of, rows_from
from airflow_dq_provider.engine.reading.text_files import MARKING, is_malformed, raw_record_has, with_mark
from airflow_dq_provider.engine.runtime.io_arguments import lower_keys
from airflow_dq_provider.settings.sources import Source

# With Spark's own defaults, `""` inside quotes and quoted line breaks are silently misread.
_DEFAULTS = {"header": "true", "inferschema": "true", "escape": '"', "multiline": "true", "columnpruning": "false"}
_TEXT = StringType()


@dataclass(frozen=True)
class Part:
    """A group of files that have the same header and are read with the same options."""

    urls: tuple[str, ...]
    header: list[str]  # The header's cells, as Spark names them.
    options: dict[str, str]
    line_options: dict[str, str]
    # The position of each of this part's columns in `CsvFiles.names`. Empty if columns are taken in file order.
    places: Sequence[int] = ()


@dataclass(frozen=True)
class CsvFiles:
    """The CSV files of a source, grouped into parts. `names` are the columns of all their headers."""

    spark: SparkSession
    path: str | list[str] | None
    parts: list[Part]
    names: list[str]
    from_folders: list[StructField]
    is_streaming: bool = False

    @property
    def options(self) -> dict[str, str]:
        return self.parts[0].options

    @property
    def has_header(self) -> bool:
        return self.options["header"] == "true"

    @property
    def separator(self) -> str:
        return self.options.get("sep", self.options.get("delimiter", ",")).replace("\\t", "\t")

    @property
    def is_padded(self) -> bool:
        return self.options.get("ignoreleadingwhitespace") == "true"

    @property
    def zone(self) -> str:
        return self.options.get("timezone", "UTC")

    def line_by_line(self) -> "CsvFiles":
        """The same files with multiLine switched off, which lets Spark split a file among tasks."""
        return replace(
            self, parts=[replace(each, options=each.options | {"multiline": "false"}) for each in self.parts]
        )

    def ending_lines(self, fields: Sequence[StructField]) -> set[str]:
        """The names of the columns that end a line, in whose cells a CRLF ending can leave a carriage return.

        `read` removes that character only from a column that is read as text.
        """
        return {_fields_in_part(fields, part)[-1].name for part in self.parts if part.options["multiline"] == "true"}

    def read(self, fields: Sequence[StructField], *, with_repeated_headers: bool = False) -> DataFrame:
        """The records of all parts, without the lines that hold only spaces.

        `fields` has one field for each of `names`, or, if the files have no header, for each cell of a record.
        """
        frames = [self._read_part(part, fields, with_repeated_headers=with_repeated_headers) for part in self.parts]
        return reduce(lambda a, b: a.union(b), frames)

    def _read_part(self, part: Part, fields: Sequence[StructField], *, with_repeated_headers: bool) -> DataFrame:
        part_fields, is_multiline = _fields_in_part(fields, part), part.options["multiline"] == "true"
        is_compared = self.has_header and part.options.get("enforceschema") == "false"
        names = (
            csv_header.as_spelled(part.header, part.options) if is_compared else [field.name for field in part_fields]
        )
        stored = [
            StructField(name, field.dataType, metadata=field.metadata)
            for name, field in zip(names, part_fields, strict=True)
        ]
        options = (part.line_options if is_multiline and not is_compared else {}) | part.options
        reader: Any = self.spark.readStream if self.is_streaming else self.spark.read
        frame = reader.load(self.path, "csv", with_mark([*stored, *self.from_folders]), **options)
        frame = rows_from(frame, part.urls, [url for each in self.parts for url in each.urls])
        others = frame.columns[len(part_fields) :]
        frame = frame.toDF(*(field.name for field in part_fields), *others) if is_compared else frame
        # Only the columns that change get an alias, because each alias above a filter on many columns can double the
        # time that Spark takes to plan.
        changed = {field.name: F.lit(None).cast(field.dataType) for field in fields if field not in part_fields}
        last = Sql(quoted(part_fields[-1].name))
        is_no_record = [all_of(is_malformed([part_fields[0].name]), raw_record_has(r"^\s*\z"))]
        if is_multiline and part_fields[-1].dataType == _TEXT:
            without_return = "IF(endswith({0}, {1}), nullif(nullif(left({0}, length({0}) - 1), ''), {2}), {0})"
            changed[part_fields[-1].name] = F.expr(
                sql(without_return, last, "\r", part.options.get("nullvalue", "")).text
            )
            is_no_record.append(sql("{} = {}", last, "\r") if len(part_fields) == 1 else FALSE)
        if self.has_header and not with_repeated_headers:
            is_no_record.append(_is_the_header(part_fields, part.header))
        columns = (
            changed[each.name].alias(each.name, metadata=each.metadata) if each.name in changed else quoted(each.name)
            for each in fields
        )
        return frame.where(untrue(any_of(*is_no_record)).text).select(*columns, *map(quoted, others))


def opened(
    spark: SparkSession, source: Source, urls: Sequence[str], from_folders: list[StructField], *, streaming: bool
) -> CsvFiles | None:
    """Read the headers of a source's files, and group the files by them. None if no file has even a header."""
    options = _DEFAULTS | lower_keys(source.options) | MARKING
    parts = _parts(spark, source, urls, options, streaming=streaming)
    if not parts:
        return None
    names = csv_header.column_names(parts[0].header)
    # By setting enforceSchema, the user asks for every file's columns to be taken by position, not by name.
    if options.get("enforceschema") != "true":
        parts = [parts[0], *(replace(part, places=_places(part, names)) for part in parts[1:])]
        if len(parts) > 1:
            parts[0] = replace(parts[0], places=range(len(parts[0].header)))
    repeated = [field.name for field in from_folders if field.name.lower() in map(str.lower, names)]
    if 0 < len(repeated) < len(from_folders):
        raise RuleError(
            f"{repeated[0]!r} is in both its header and its folders' names; "
            "remove it from the files, or set the option recursiveFileLookup to pass over the folders' names"
        )
    # Spark expects no cell for a partition column, and would shift the later cells. A recursive lookup makes it ignore
    # the folders' names.
    if repeated:
        parts = [replace(part, options=part.options | {"recursivefilelookup": "true"}) for part in parts]
    return CsvFiles(spark, paths_of(source), parts, names, [] if repeated else from_folders, streaming)


def _parts(
    spark: SparkSession, source: Source, urls: Sequence[str], options: dict[str, str], *, streaming: bool
) -> list[Part]:
    lines = csv_header.first_lines(spark, source, urls, options.get("comment", ""), one_is_enough=streaming)
    line_options = {url: csv_header.line_options(line) for url, line in lines.items()}
    if streaming:  # With enforceSchema off, Spark checks the header of each new file against that of the first file.
        options = {"enforceschema": "false"} | options
    if options["header"] != "true":
        groups = grouped({url: bool(line_options[url]) for url in lines})
    else:  # A header with an odd number of quotes goes on past its first line, so its file gets a group of its own.
        groups = grouped({url: (line, url if line.count('"') % 2 else "") for url, line in lines.items()})
    parts: list[Part] = []
    for files in groups:
        base_path = {key: value for key, value in options.items() if key == "basepath"}
        of_one_file = {key: value for key, value in options.items() if key not in base_path}
        header, header_options = csv_header.read_header(spark, path_of(files[0]), of_one_file)
        part = Part(files, header, header_options | base_path, line_options[files[0]])
        if parts and options["header"] == "true":
            _require_alike(part, parts[0])
        same_header = next((each for each in parts if replace(each, urls=files) == part), None)
        if same_header:
            parts[parts.index(same_header)] = replace(same_header, urls=same_header.urls + files)
        elif header:
            parts.append(part)
    return parts


def _require_alike(part: Part, first: Part) -> None:
    """Refuse a part that shares under half of its column names with the first part.

    Files may gain, lose and rename columns, but such a file has lost its header or belongs to another table.
    """
    names, known = ({name.lower() for name in csv_header.column_names(each.header)} for each in (part, first))
    if 2 * len(names & known) < min(len(names), len(known)) and part.options.get("enforceschema") != "true":
        raise RuleError(
            f"{unquote(part.urls[0])} cannot be read (its header is not that of the other files, such as "
            f"{unquote(first.urls[0])}); repair or remove one of them"
        )


def _places(part: Part, names: list[str]) -> list[int]:
    """The position of each of the part's columns in `names`. Columns that `names` lacks are appended to it."""
    places: list[int] = []
    for name in csv_header.column_names(part.header):
        free = [place for place, known in enumerate(names) if known.lower() == name.lower() and place not in places]
        places.append(next((place for place in free if names[place] == name), free[0] if free else len(names)))
        if not free:
            names.append(name)
    return places


def _fields_in_part(fields: Sequence[StructField], part: Part) -> Sequence[StructField]:
    return [fields[place] for place in part.places] or fields


def _is_the_header(fields: Sequence[StructField], header: Sequence[str]) -> Sql:
    """SQL that is true for a record that repeats the header, as happens in files that were concatenated.

    Spark appends the position to a name that repeats or is empty, so each name is also tried without that suffix.
    """
    spellings = [(name.strip(), name.removesuffix(str(place)).strip()) for place, name in enumerate(header)]
    if typed := [field.name for field in fields if field.dataType != _TEXT]:
        names = (f"(?:{re.escape(full)}|{re.escape(bare)})" for full, bare in spellings if bare != "_c")
        return all_of(is_malformed(typed[:1]), raw_record_has(r"^\W*{}\W*\z".format(r"\W*".join(names))))
    cells = [
        (sql("coalesce({}, '_c')", Sql(quoted(field.name))), names)
        for field, names in zip(fields, spellings, strict=True)
    ]
    # Only the first and last three cells are compared, because a filter on every column of a wide table takes Spark
    # long to plan.
    tested = dict(cells[:3] + cells[-3:])
    return all_of(
        # This cheap test spares nearly every row the comparisons after it.
        sql("contains({}, {})", cells[0][0], spellings[0][1]),
        *(sql("btrim({}, {}) IN ({})", cell, '\ufeff" \r', listed(names)) for cell, names in tested.items()),
    )
