"""The records of a source's CSV files, under the names of all their headers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField

from airflow_dq_provider.checks.sql.tree import FALSE, Sql, all_of, any_of, listed, quoted, sql, untrue
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading import csv_header
from airflow_dq_provider.engine.reading.file_schemas import grouped
from airflow_dq_provider.engine.reading.listing import path_of, rows_from
from airflow_dq_provider.engine.reading.text_files import MARKING, is_malformed, raw_record_has, with_mark
from airflow_dq_provider.engine.runtime.io_arguments import lower_keys
from airflow_dq_provider.settings.sources import Source

# With Spark's own defaults, `""` inside quotes and quoted line breaks are silently misread.
_DEFAULTS = {"header": "true", "inferschema": "true", "escape": '"', "multiline": "true", "columnpruning": "false"}
_TEXT = StringType()


@dataclass(frozen=True)
class Part:
    """The files that have one header."""

    urls: tuple[str, ...]
    header: list[str]  # As Spark names its cells.
    options: dict[str, str]
    line_options: dict[str, str]
    places: Sequence[int] = ()  # Of its columns among those of all parts. Empty if they are just those.


@dataclass(frozen=True)
class CsvFiles:
    spark: SparkSession
    path: str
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
    def zone(self) -> str:
        return self.options.get("timezone", "UTC")

    def line_by_line(self) -> "CsvFiles":
        return replace(
            self, parts=[replace(each, options=each.options | {"multiline": "false"}) for each in self.parts]
        )

    def ending_lines(self, fields: Sequence[StructField]) -> set[str]:
        """The columns in which a line ending can leave a carriage return. `read` removes it if they are text."""
        return {_own(fields, part)[-1].name for part in self.parts if part.options["multiline"] == "true"}

    def read(self, fields: Sequence[StructField], *, with_repeated_headers: bool = False) -> DataFrame:
        """With a field for each of `names`, or with no header for each cell. Lines of spaces alone are left out."""
        frames = [self._read_part(part, fields, with_repeated_headers=with_repeated_headers) for part in self.parts]
        return reduce(lambda a, b: a.union(b), frames)

    def _read_part(self, part: Part, fields: Sequence[StructField], *, with_repeated_headers: bool) -> DataFrame:
        own, is_multiline = _own(fields, part), part.options["multiline"] == "true"
        is_compared = self.has_header and part.options.get("enforceschema") == "false"
        names = csv_header.as_spelled(part.header, part.options) if is_compared else [field.name for field in own]
        stored = [
            StructField(name, field.dataType, metadata=field.metadata) for name, field in zip(names, own, strict=True)
        ]
        options = (part.line_options if is_multiline and not is_compared else {}) | part.options
        reader = self.spark.readStream if self.is_streaming else self.spark.read
        frame = reader.load(self.path, "csv", with_mark([*stored, *self.from_folders]), **options)
        frame = rows_from(frame, part.urls, [url for each in self.parts for url in each.urls])
        others = frame.columns[len(own) :]
        frame = frame.toDF(*(field.name for field in own), *others) if is_compared else frame
        # Only what changes gets an alias. Above a filter on many columns, each alias can double Spark's planning.
        changed = {field.name: F.lit(None).cast(field.dataType) for field in fields if field not in own}
        last = Sql(quoted(own[-1].name))
        is_no_record = [all_of(is_malformed([own[0].name]), raw_record_has(r"^\s*\z"))]
        if is_multiline and own[-1].dataType == _TEXT:
            cut = "IF(endswith({0}, {1}), nullif(nullif(left({0}, length({0}) - 1), ''), {2}), {0})"
            changed[own[-1].name] = F.expr(sql(cut, last, "\r", part.options.get("nullvalue", "")).text)
            is_no_record.append(sql("{} = {}", last, "\r") if len(own) == 1 else FALSE)
        if self.has_header and not with_repeated_headers:
            is_no_record.append(_is_the_header(own, part.header))
        columns = (
            changed[each.name].alias(each.name, metadata=each.metadata) if each.name in changed else quoted(each.name)
            for each in fields
        )
        return frame.where(untrue(any_of(*is_no_record)).text).select(*columns, *map(quoted, others))


def opened(
    spark: SparkSession, source: Source, urls: Sequence[str], from_folders: list[StructField], *, streaming: bool
) -> CsvFiles | None:
    """None if no file has so much as a header."""
    options = _DEFAULTS | lower_keys(source.options) | MARKING
    parts = _parts(spark, source, urls, options, streaming=streaming)
    if not parts:
        return None
    names = csv_header.column_names(parts[0].header)
    # With that option, the user has said to take every file's columns by their position.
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
    if repeated:  # Spark would take the cells for the next ones.
        parts = [replace(part, options=part.options | {"recursivefilelookup": "true"}) for part in parts]
    return CsvFiles(spark, str(source.path), parts, names, [] if repeated else from_folders, streaming)


def _parts(
    spark: SparkSession, source: Source, urls: Sequence[str], options: dict[str, str], *, streaming: bool
) -> list[Part]:
    lines = csv_header.first_lines(spark, source, urls, options.get("comment", ""), one_is_enough=streaming)
    line_options = {url: csv_header.line_options(line) for url, line in lines.items()}
    if streaming:  # Spark compares the header of each file that arrives with the first one's.
        options = {"enforceschema": "false"} | options
    if options["header"] != "true":
        groups = grouped({url: bool(line_options[url]) for url in lines})
    else:  # A header with a line break in quotes is more than its first line.
        groups = grouped({url: (line, url if line.count('"') % 2 else "") for url, line in lines.items()})
    parts: list[Part] = []
    for files in groups:
        choosing = {key: value for key, value in options.items() if key == "basepath"}
        of_one_file = {key: value for key, value in options.items() if key not in choosing}
        header, found = csv_header.read_header(spark, path_of(files[0]), of_one_file)
        part = Part(files, header, found | choosing, line_options[files[0]])
        if parts and options["header"] == "true":
            _require_alike(part, parts[0])
        twin = next((each for each in parts if replace(each, urls=files) == part), None)
        if twin:
            parts[parts.index(twin)] = replace(twin, urls=twin.urls + files)
        elif header:
            parts.append(part)
    return parts


def _require_alike(part: Part, first: Part) -> None:
    """Files may gain, lose and rename columns. One that shares few names has lost its header, or is a stranger."""
    names, known = ({name.lower() for name in csv_header.column_names(each.header)} for each in (part, first))
    if 2 * len(names & known) < min(len(names), len(known)) and part.options.get("enforceschema") != "true":
        raise RuleError(
            f"{unquote(part.urls[0])} cannot be read (its header is not that of the other files, such as "
            f"{unquote(first.urls[0])}); repair or remove one of them"
        )


def _places(part: Part, names: list[str]) -> list[int]:
    """Where the part's columns are in `names`, to which it adds those that are new."""
    places: list[int] = []
    for name in csv_header.column_names(part.header):
        free = [place for place, known in enumerate(names) if known.lower() == name.lower() and place not in places]
        places.append(next((place for place in free if names[place] == name), free[0] if free else len(names)))
        if not free:
            names.append(name)
    return places


def _own(fields: Sequence[StructField], part: Part) -> Sequence[StructField]:
    return [fields[place] for place in part.places] or fields


def _is_the_header(fields: Sequence[StructField], header: Sequence[str]) -> Sql:
    """Files that were joined end to end repeat it. Spark has added their places to names that repeat or are empty."""
    spellings = [(name.strip(), name.removesuffix(str(place)).strip()) for place, name in enumerate(header)]
    if typed := [field.name for field in fields if field.dataType != _TEXT]:
        names = (f"(?:{re.escape(full)}|{re.escape(bare)})" for full, bare in spellings if bare != "_c")
        return all_of(is_malformed(typed[:1]), raw_record_has(r"^\W*{}\W*\z".format(r"\W*".join(names))))
    cells = [
        (sql("coalesce({}, '_c')", Sql(quoted(field.name))), names)
        for field, names in zip(fields, spellings, strict=True)
    ]
    # A few cells are proof enough, and a filter on all of a wide table's would take Spark long to plan.
    tested = dict(cells[:3] + cells[-3:])
    return all_of(
        sql("contains({}, {})", cells[0][0], spellings[0][1]),  # Spares nearly every row the rest.
        *(sql("btrim({}, {}) IN ({})", cell, '\ufeff" \r', listed(names)) for cell, names in tested.items()),
    )
