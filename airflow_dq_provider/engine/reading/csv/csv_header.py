"""Finding a CSV file's header, to learn the file's separator, padding, line endings and column names."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField

from airflow_dq_provider.checks.sql.tree import TRUE, all_of, sql
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.files.fetched_files import decoded
from airflow_dq_provider.engine.reading.files.listing import on_this_machine, path_of
from airflow_dq_provider.engine.reading.text.text_files import ENCODING_REMEDY, UNDECODED, lines_of
from airflow_dq_provider.engine.runtime.io_arguments import encoding_in
from airflow_dq_provider.settings.file_formats import COMPRESSED
from airflow_dq_provider.settings.sources import Source

REMEDY = (
    "remove any title above the header or give the header's line as header_row, "
    "or if there is no header set the option header to false"
)
_SEPARATORS = ",;\t|"
_UNNAMED = re.compile(r"_c\d+")
_LIKE_A_VALUE = re.compile(r"[-+.]?\d|(?i:true|false)$")
_LONGEST_LINE = 2**16
_SEPARATOR_LINE = re.compile(r'"?sep=([^\r\n])"?[,;\t]*(?:\r\n?|\n|\Z)', re.IGNORECASE)
_PLAIN_HEADER = re.compile(r'(?:\w+|"\w+")(?:[,;\t|](?:\w+|"\w+"))*\r?')
_CHANGING_THE_HEADER = ("encoding", "charset", "linesep", "quote")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")


@dataclass(frozen=True)
class Start:
    """Where a CSV file's header is, below any title lines, and what the header holds."""

    # The header's names, with `_c0` and so on for empty cells, as in Spark. Empty if the file has no record.
    header: list[str]
    options: dict[str, str]  # The reader options, plus any separator and padding found in the header.
    offset: int  # How many characters of the file come before the header.
    lines_above: int


def first_lines(
    spark: SparkSession, source: Source, urls: Sequence[str], comment: str, *, one_is_enough: bool
) -> dict[str, str]:
    """Map each file's URL to its first line that is neither blank nor a comment. Only a line feed ends a line.

    A file with no such line is left out. With `one_is_enough`, only one file's line is returned.
    """
    if not any(url.lower().endswith(COMPRESSED) for url in urls) and (files := on_this_machine(spark, urls)):
        found = ((url, line) for url, file in zip(urls, files, strict=True) if (line := _first_line(file, comment)))
        return dict(islice(found, 1 if one_is_enough else None))
    has_text = all_of(sql("value RLIKE {}", r"\S"), sql("NOT startswith(value, {})", comment) if comment else TRUE)
    lines = lines_of(spark, source, linesep="\n")[0].where(has_text.text)
    file_name = F.input_file_name().alias("url")
    # The line is fetched as bytes, because Spark Connect cannot hand over text that is not UTF-8.
    start = F.substring(F.col("value").cast("binary"), 1, _LONGEST_LINE).alias("line")
    if one_is_enough or len(urls) == 1:
        firsts = lines.select(file_name, start).take(1)
    else:
        place = F.struct(F.input_file_block_start(), F.monotonically_increasing_id()).alias("place")
        firsts = lines.select(file_name, start, place).groupBy("url").agg(F.min_by("line", "place")).collect()
    return {row[0]: row[1].decode(errors="replace") for row in firsts}


def _first_line(file: Path, comment: str) -> str:
    with file.open(encoding="utf-8-sig", errors="replace", newline="\n") as stream:
        lines = iter(lambda: stream.readline(_LONGEST_LINE), "")
        found = (line for line in lines if line.strip() and not (comment and line.startswith(comment)))
        return next(found, "").removesuffix("\n")


def line_options(first_line: str) -> dict[str, str]:
    """Choose the reader option lineSep from a file's first line: a line feed, or nothing if lines end in CR alone.

    With lineSep set to a line feed, a file may mix LF and CRLF endings. By default Spark expects every line to end as
    the first does.
    """
    outside_quotes = re.sub(r'"[^"]*"', "", first_line.replace("\0", ""))
    return {} if "\r" in outside_quotes[:-1] else {"linesep": "\n"}


def names_its_separator(first_line: str) -> bool:
    """Whether a file's first line is Excel's hint about the separator, such as `sep=;`.

    The line may come from a UTF-16 file that was decoded as UTF-8, so zero bytes and undecoded bytes are ignored.
    """
    return bool(_SEPARATOR_LINE.match(first_line.replace("\0", "").lstrip(UNDECODED)))


def top_of(spark: SparkSession, source: Source, url: str, options: Mapping[str, str]) -> str:
    """The text at the start of a file: its first 100 lines, plus as many more as `header_row` says."""
    count = (source.header_row or 0) + 100
    if not url.lower().endswith(COMPRESSED) and (files := on_this_machine(spark, [url])):
        with files[0].open("rb") as stream:
            return decoded(b"".join(stream.readline(_LONGEST_LINE) for _ in range(count)), options)
    lines = lines_of(spark, source.model_copy(update={"path": path_of(url)}), linesep="\n")[0]
    found = lines.select(F.substring(F.col("value").cast("binary"), 1, _LONGEST_LINE)).take(count)
    return decoded(b"".join(bytes(line) + b"\n" for (line,) in found), options)


def start_of(url: str, text: str, header_row: int | None, options: dict[str, str]) -> Start:
    """Find the header in a file's text: at the line `header_row`, or else after any `sep=;`, blank or comment lines."""
    lines_above, comment = (header_row or 1) - 1, options.get("comment") or "\n"
    if named := _SEPARATOR_LINE.match(text):
        options, lines_above = options if "delimiter" in options else {"sep": named[1]} | options, max(lines_above, 1)
    lines = enumerate(islice(_LINE.finditer(text), lines_above, None), lines_above)
    place, line = next(
        ((n, each) for n, each in lines if each[0].strip() and not each[0].startswith(comment)), (0, None)
    )
    if (header_row or 1) > 1 and text.strip() and (not line or place > lines_above):
        raise RuleError(f"{unquote(url)} has no header at line {header_row}; correct header_row")
    if not line:
        return Start([], options, 0, 0)

    def cells(given: dict[str, str]) -> list[str]:
        separator, top = separator_of(given), text[line.start() : line.start() + 2 * _LONGEST_LINE - 1]
        is_padded = given.get("ignoreleadingwhitespace") == "true"
        quoting: dict[str, object] = {"quotechar": given["quote"] or "\0"} if "quote" in given else {}
        # Python's csv module takes only a one-character separator, and the file's may be longer. So the separator is
        # swapped for the control character \x1f while the header is parsed.
        records = io.StringIO(top.replace(separator, "\x1f"), newline="")
        found = next(csv.reader(records, delimiter="\x1f", skipinitialspace=is_padded, **quoting))  # type: ignore[arg-type]
        names = [name.replace("\x1f", separator) for name in found]
        return as_spark_names([*map(str.strip, names)] if is_padded else names, given)

    return Start(*_with_dialect(cells, options), line.start(), place)


def as_spark_names(cells: Sequence[str], options: Mapping[str, str]) -> list[str]:
    """The column names that Spark makes from the cells of a file's first line.

    A column with an empty cell, or in a file with no header, is named for its position, as in `_c0`. A name that
    repeats gets its position as a suffix, so `a,a` gives `a0` and `a1`.
    """
    counts, unnamed = Counter(map(str.lower, cells)), ("", options.get("nullvalue"))
    return [
        f"_c{place}"
        if name in unnamed or options["header"] != "true"
        else name + str(place) * (counts[name.lower()] > 1)
        for place, name in enumerate(cells)
    ]


def separator_of(options: Mapping[str, str]) -> str:
    return options.get("sep", options.get("delimiter", ",")).replace("\\t", "\t")


def read_header(
    spark: SparkSession, url: str, first_line: str, options: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Parse the header of a file that starts with it. `first_line` is that line, as `first_lines` has fetched it.

    Returns the column names, and `options` plus any separator and padding that were found in the header. A header of
    distinct plain words is parsed here, which saves a Spark job. For any other, Spark reads the file.
    """
    words = re.findall(r"\w+", first_line.lower())
    is_plain = _PLAIN_HEADER.fullmatch(first_line) and len(set(words)) == len(words)
    if is_plain and len(first_line.encode()) < _LONGEST_LINE and options.keys().isdisjoint(_CHANGING_THE_HEADER):
        start = start_of(url, first_line, None, options)
        return start.header, start.options
    # A backslash in the path escapes a glob character in the file's name. With multiLine, Spark would find that file
    # and then wrongly treat its name as a glob again, so multiLine is switched off for such a path.
    path = path_of(url)
    for_header = {"inferschema": "false"} | ({"multiline": "false"} if "\\" in path else {})
    return _with_dialect(lambda given: spark.read.load(path, "csv", **(given | for_header)).columns, options)


def _with_dialect(
    cells: Callable[[dict[str, str]], list[str]], options: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Detect a header's separator, and whether spaces pad its cells, as in `a, b, c`.

    Returns the header's names, and `options` plus the reader options for what was detected. `cells` is a function that
    splits the header by the options that it is given.
    """
    header = cells(options)
    if options["header"] != "true":
        return header, options
    line = ",".join(header)
    if "\0" in line or (UNDECODED in line and not encoding_in(options)):
        raise RuleError(f"its header is not UTF-8; {ENCODING_REMEDY}")
    if options.keys().isdisjoint({"sep", "delimiter"}) and (separator := max(_SEPARATORS, key=line.count)) != ",":
        options = options | {"sep": separator}
        header = cells(options)
    if len(header) > 1 and all(name.startswith(" ") for name in header[1:]):
        is_aligned = any(name.endswith(" ") for name in header)
        options = {"ignoreleadingwhitespace": "true", "ignoretrailingwhitespace": str(is_aligned).lower()} | options
        header = cells(options)
    return header, options


def column_names(header: list[str]) -> list[str]:
    """The header's names without surrounding spaces. As in Spark, a repeated name gets its position as a suffix."""
    names = [name.strip() or f"_c{place}" for place, name in enumerate(header)]
    counts = Counter(names)
    return [f"{name}{place}" if counts[name] > 1 else name for place, name in enumerate(names)]


def as_spelled(header: list[str], options: dict[str, str]) -> list[str]:
    """The header's names as the file spells them, with an empty name where Spark made one up, such as `_c2`.

    With enforceSchema off, Spark compares each file's header with the schema's names, so they must match exactly.
    """
    spelled = [options.get("nullvalue", "") if name == f"_c{place}" else name for place, name in enumerate(header)]
    if len(set(spelled)) < len(spelled):
        raise RuleError(
            "its header has several empty names, so its files cannot be compared; "
            "name those columns, or set the option enforceSchema if all files have the same header"
        )
    return spelled


def may_be_a_title(header: list[str]) -> bool:
    """Whether the first line looks like a title above the real header: it has one cell, or its last cell is empty.

    Spark names an empty cell for its position, as in `_c3`.
    """
    return len(header) == 1 or bool(_UNNAMED.fullmatch(header[-1]))


def in_order_of(header: list[str], declared: list[StructField], *, is_surely_a_header: bool) -> list[StructField]:
    """Put the fields of a declared schema in the order of a file's header, because Spark applies them by position.

    If the header has all the declared names, fields are matched by name, and the header's other columns become text.
    Otherwise the fields keep their declared order, and RuleError is raised if that looks wrong: if the header has
    another number of columns, or has a declared name in another position. It is also raised if the line looks like a
    title or like data, unless the user has set the option header (`is_surely_a_header`).
    """
    by_name = {field.name.lower(): field for field in declared}
    names = [name.lower() for name in header]
    if by_name.keys() <= set(names):
        return [by_name.get(name.lower(), StructField(name, StringType())) for name in header]
    is_misplaced = any(name in by_name and name != wanted for name, wanted in zip(names, by_name, strict=False))
    if is_misplaced or len(names) != len(by_name):
        absent = [field.name for key, field in by_name.items() if key not in names]
        remedy = REMEDY if may_be_a_title(header) else "correct one of them"
        raise RuleError(f"the schema has {', '.join(absent)}, and the file's header has not; {remedy}")
    if not is_surely_a_header and by_name.keys().isdisjoint(names) and len(header) > 1 and may_be_a_title(header):
        raise RuleError(f"its first line has none of the schema's names, and looks like a title; {REMEDY}")
    typed = (name for name, field in zip(header, declared, strict=True) if field.dataType != StringType())
    if not is_surely_a_header and by_name.keys().isdisjoint(names) and any(map(_LIKE_A_VALUE.match, typed)):
        raise RuleError(
            "its first line reads as a row of data, which would be lost as the header; "
            "set the option header to false, or to true if that line is the header"
        )
    return declared
