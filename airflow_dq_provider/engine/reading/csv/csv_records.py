"""Reading a source's CSV files, each by its own header, into one frame that has the columns of all headers."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField

from airflow_dq_provider.checks.sql.tree import FALSE, Sql, all_of, any_of, listed, quoted, sql, untrue
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.csv import csv_header
from airflow_dq_provider.engine.reading.dataset import FILE, RAW_RECORD, united
from airflow_dq_provider.engine.reading.files.file_schemas import grouped
from airflow_dq_provider.engine.reading.files.listing import paths_of, rows_from
from airflow_dq_provider.engine.reading.text.text_files import (
    POSITION,
    is_malformed,
    raw_record_has,
    reader_options,
    with_raw_record,
)
from airflow_dq_provider.engine.runtime.io_arguments import without
from airflow_dq_provider.engine.runtime.threads import side_by_side
from airflow_dq_provider.settings.sources import Source

# The reader options for CSV, unless the source sets its own. `escape` and `multiline` matter most: with Spark's
# defaults, a doubled quote (`""`) and a line break inside a quoted cell are silently misread.
_DEFAULTS = {"header": "true", "inferschema": "true", "escape": '"', "multiline": "true", "columnpruning": "false"}
_TEXT = StringType()


@dataclass(frozen=True)
class Part:
    """A group of files that have the same header and are read with the same options."""

    urls: tuple[str, ...]
    header: list[str]  # The header's names, with `_c0` and so on for empty cells, as in Spark.
    options: dict[str, str]
    line_options: dict[str, str]
    # For each column in these files, its position among the columns of the whole table. Empty if the two orders are the
    # same.
    places: Sequence[int] = ()
    # For each file that has a title or other lines above its header: the number of those lines, by the file's URL.
    titles: dict[str, int] = dataclasses.field(default_factory=dict, compare=False)
    # The rows of these files, set only if they were parsed in Python (workbooks, and CSV on Sail). The frame has the
    # cells as text, followed by the partition columns and hidden helper columns.
    cells: DataFrame | None = dataclasses.field(default=None, compare=False)


@dataclass(frozen=True)
class CsvFiles:
    """The CSV files of a source. `parts` groups them by header, and `names` are the columns of all the headers."""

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
        return csv_header.separator_of(self.options)

    @property
    def is_parsed_in_python(self) -> bool:
        return self.parts[0].cells is not None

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
        """The names of the columns that come last in a line, in the files that are read with multiLine.

        In that mode, a CRLF ending can leave a carriage return in the last cell.
        """
        return {_fields_in_part(fields, part)[-1].name for part in self.parts if part.options["multiline"] == "true"}

    def only_as_text(self, fields: Sequence[StructField]) -> set[str]:
        """The names of the columns that must be read as text, and converted to their types afterwards.

        If the files were parsed in Python, that is every column. Otherwise it is the last column of each line. In a
        file with CRLF endings that cell ends in a carriage return, which can be removed only from text.
        """
        return {each.name for each in fields} if self.is_parsed_in_python else self.ending_lines(fields)

    def read(self, fields: Sequence[StructField], *, with_repeated_headers: bool = False) -> DataFrame:
        """Read the records of all files into one frame.

        Lines of only white space are dropped, and by default so are repeated headers. `fields` gives the name and type
        of each column in `names`, or, if the files have no header, of each cell of a record.
        """
        if self.is_parsed_in_python:
            fields = [StructField(each.name, _TEXT) for each in fields]
        frames = [self._read_part(part, fields, with_repeated_headers=with_repeated_headers) for part in self.parts]
        return united(frames)

    def _load(self, part: Part, fields: Sequence[StructField]) -> DataFrame:
        """Load all of the source's files with the options and columns of one group of them (`part`).

        `fields` are the columns of that group's header. The caller must filter out the rows of the other groups' files.
        """
        is_compared = self.has_header and part.options.get("enforceschema") == "false" and not part.titles
        names = csv_header.as_spelled(part.header, part.options) if is_compared else [each.name for each in fields]
        stored = [
            StructField(name, each.dataType, metadata=each.metadata) for name, each in zip(names, fields, strict=True)
        ]
        options = (part.line_options if part.options["multiline"] == "true" and not is_compared else {}) | part.options
        options |= {"header": "false"} if part.titles else {}
        reader: Any = self.spark.readStream if self.is_streaming else self.spark.read
        frame: DataFrame = reader.load(self.path, "csv", with_raw_record([*stored, *self.from_folders]), **options)
        return frame.toDF(*(each.name for each in fields), *frame.columns[len(fields) :]) if is_compared else frame

    @cached_property
    def _urls(self) -> list[str]:
        return [url for part in self.parts for url in part.urls]

    @cached_property
    def _records_to_skip(self) -> dict[str, int]:
        """For each file with lines above its header, by URL: how many records Spark reads before the first data row.

        That is not simply the number of lines, because Spark makes no record of a blank line or a comment. So the
        header is searched for among the records that Spark reads.
        """

        def count(file: tuple[Part, DataFrame, str]) -> int:
            part, frame, url = file
            # In a file with no header, the only line that can stand above the data is Excel's `sep=;`, so one record is
            # skipped.
            if not self.has_header:
                return 1
            for place, record in enumerate(rows_from(frame, [url], self._urls).take(part.titles[url] + 1), 1):
                cells = [(cell or "").strip() for cell in record[: len(part.header)]]
                names = csv_header.as_spark_names([cell.strip('"') for cell in cells], part.options)
                if [*map(_letters_of, names)] == [*map(_letters_of, part.header)]:
                    return place
            raise RuleError(f"the title of {unquote(url)} opens a quote that takes in the header; close that quote")

        files = [
            (part, frame, url)
            for part in self.parts
            for frame in [self._load(part, [StructField(f"{FILE}_{n}", _TEXT) for n in range(len(part.header))])]
            for url in part.titles
        ]
        return dict(zip((url for *_, url in files), side_by_side(self.spark, count, files), strict=True))

    def _records(self, part: Part, fields: Sequence[StructField]) -> DataFrame:
        """The records of one group of files that share a header (`part`), without any lines above that header.

        The frame has the columns `fields`, then the partition columns, then hidden helper columns.
        """
        if part.cells is not None:
            cells = (f"{FILE}_cell_{place} AS {quoted(each.name)}" for place, each in enumerate(fields))
            if len(fields) != len(part.header):
                raise RuleError(f"its schema has {len(fields)} columns, and its records {len(part.header)}; correct it")
            folders = (
                f"CAST({quoted(each.name)} AS {each.dataType.simpleString()}) AS {quoted(each.name)}"
                for each in self.from_folders
            )
            url = Sql(FILE) if len(self._urls) > 1 else sql("{}", part.urls[0])
            hidden = f"CAST(NULL AS STRING) AS {RAW_RECORD}", f"{url.text} AS {FILE}"
            return part.cells.selectExpr(*cells, *folders, *hidden, POSITION.name)
        frame = self._load(part, fields)
        if not part.titles:
            return rows_from(frame, part.urls, self._urls)
        # Spark's reader cannot skip a title, so the first records of each file are filtered out by their numbers. Those
        # come from the low 33 bits of monotonically_increasing_id(), which count the rows of a task. Each file gets a
        # scan of its own, so that the count starts at 0 at the top of the file.
        is_a_row = "input_file_block_start() > 0 OR monotonically_increasing_id() % 8589934592 >= {}"
        files = [
            rows_from(frame, [url], self._urls).where(is_a_row.format(self._records_to_skip[url])) for url in part.urls
        ]
        return united(files)

    def _read_part(self, part: Part, fields: Sequence[StructField], *, with_repeated_headers: bool) -> DataFrame:
        part_fields = _fields_in_part(fields, part)
        is_multiline = part.options["multiline"] == "true" and part.cells is None
        frame = self._records(part, part_fields)
        others = frame.columns[len(part_fields) :]
        # Only the columns whose values change get an alias. On a wide table, each alias after the filter below can
        # double the time that Spark takes to plan the query.
        changed = {each.name: F.lit(None).cast(each.dataType) for each in fields if each not in part_fields}
        last = Sql(quoted(part_fields[-1].name))
        is_no_record = [all_of(is_malformed([part_fields[0].name]), raw_record_has(r"^\s*\z"))] * (part.cells is None)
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


def options_of(spark: SparkSession, source: Source) -> dict[str, str]:
    return _DEFAULTS | reader_options(spark, source)


def open_files(
    spark: SparkSession, source: Source, urls: Sequence[str], from_folders: list[StructField], *, streaming: bool
) -> CsvFiles | None:
    """Read the headers of a source's files, and group the files by them. None if no file has even a header."""
    parts = _parts(spark, source, urls, options_of(spark, source), streaming=streaming)
    files = of_parts(spark, source, parts, from_folders)
    return files and replace(files, is_streaming=streaming)


def of_parts(
    spark: SparkSession, source: Source, parts: list[Part], from_folders: list[StructField]
) -> CsvFiles | None:
    """Combine groups of files that share a header into one `CsvFiles`. None if there is no group.

    The groups' columns are aligned by name, or by position if the option enforceSchema is true.
    """
    if not parts:
        return None
    options = parts[0].options
    for part in parts[1:] if options["header"] == "true" else ():
        _require_alike(part, parts[0])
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
    # `repeated` are the columns that are both in the files' header and in `name=value` folders. Spark expects a file to
    # have no cell for a partition column, so it would put later cells into the wrong columns. With recursiveFileLookup,
    # Spark ignores the folders' names, and reads those columns from the files.
    if repeated:
        parts = [replace(part, options=part.options | {"recursivefilelookup": "true"}) for part in parts]
    return CsvFiles(spark, paths_of(source), parts, names, [] if repeated else from_folders)


def _parts(
    spark: SparkSession, source: Source, urls: Sequence[str], options: dict[str, str], *, streaming: bool
) -> list[Part]:
    lines = csv_header.first_lines(spark, source, urls, options.get("comment", ""), one_is_enough=streaming)
    line_options = {url: csv_header.line_options(line) for url, line in lines.items()}
    # The files that a stream will get later cannot be examined now. So enforceSchema is switched off, which makes Spark
    # itself compare each new file's header with the expected one.
    if streaming:
        options = {"enforceschema": "false"} | options
    titled = {
        url for url, line in lines.items() if (source.header_row or 1) > 1 or csv_header.names_its_separator(line)
    }
    if titled and (streaming or options.get("mode", "permissive").lower() != "permissive"):
        raise RuleError(
            "a stream, or a source with the option mode, needs its header in line 1; remove the lines above"
        )
    if options["header"] != "true":
        groups = grouped({url: (bool(line_options[url]), url in titled and url) for url in lines})
    else:
        # Files with the same first line are grouped, so that their header is parsed only once. A file whose first line
        # is not its whole header gets a group of its own. That is so if it has a title, or if the line has an odd
        # number of quotes and so goes on in the next line.
        groups = grouped({url: (line, (url in titled or line.count('"') % 2) and url) for url, line in lines.items()})
    base_path = {key: value for key, value in options.items() if key == "basepath"}
    of_one_file = without(options, "basepath")
    parts: list[Part] = []
    for files in groups:
        first, titles = files[0], {}
        if first in titled:
            top = csv_header.top_of(spark, source, first, options)
            start = csv_header.start_of(first, top, source.header_row, of_one_file)
            header, header_options, titles = start.header, start.options, {first: start.lines_above}
        else:
            header, header_options = csv_header.read_header(spark, first, lines[first], of_one_file)
        part = Part(files, header, header_options | base_path, line_options[first], titles=titles)
        alike = next(
            (each for each in parts if replace(each, urls=files) == part and bool(each.titles) == bool(titles)), None
        )
        if alike:
            parts[parts.index(alike)] = replace(alike, urls=alike.urls + files, titles=alike.titles | titles)
        elif header:
            parts.append(part)
    return parts


def _letters_of(name: str) -> str:
    """A column name without spaces, quotes and escapes, for comparing a header as Spark and Python parsed it.

    The two parsers may treat those characters differently.
    """
    return re.sub(r'[\s"\\\ufeff]', "", name)


def _require_alike(part: Part, first: Part) -> None:
    """Raise RuleError if two groups of CSV files have headers too different to belong to one table.

    They must share at least half of the names of the shorter header. Files may gain, lose and rename columns, but a
    file with fewer names in common has probably lost its header or belongs to another table. Nothing is refused if the
    option enforceSchema is true.
    """
    names, known = ({name.lower() for name in csv_header.column_names(each.header)} for each in (part, first))
    if 2 * len(names & known) < min(len(names), len(known)) and part.options.get("enforceschema") != "true":
        raise RuleError(
            f"{unquote(part.urls[0])} cannot be read (its header is not that of the other files, such as "
            f"{unquote(first.urls[0])}); repair or remove one of them"
        )


def _places(part: Part, names: list[str]) -> list[int]:
    """For each column in the header of a group of files (`part`), its position in `names`, the table's columns.

    A column that `names` lacks is appended to that list.
    """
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
    # Only the first three and last three cells are compared with the header, because Spark takes long to plan a filter
    # on every column of a wide table.
    tested = dict(cells[:3] + cells[-3:])
    return all_of(
        # A cheap test comes first: the first cell must contain the header's first name. That rules out nearly every row
        # before the slower comparisons.
        sql("contains({}, {})", cells[0][0], spellings[0][1]),
        *(sql("btrim({}, {}) IN ({})", cell, '\ufeff" \r', listed(names)) for cell, names in tested.items()),
    )
