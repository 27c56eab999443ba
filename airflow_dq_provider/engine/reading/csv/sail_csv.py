"""Parsing CSV files with pyarrow when the engine is Sail.

Sail's own CSV reader ignores most options, and does not report an unclosed quote.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from pyspark.sql import SparkSession

from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.csv import csv_header
from airflow_dq_provider.engine.reading.csv.csv_quotes import NEVER_CLOSED
from airflow_dq_provider.engine.reading.csv.parsed_csv import Sheet
from airflow_dq_provider.engine.reading.files import fetched_files
from airflow_dq_provider.engine.reading.text.sail_cells import USE_JAVA
from airflow_dq_provider.engine.reading.text.text_files import require_known_to_sail
from airflow_dq_provider.settings.sources import Source

_OPTIONS = (
    "header|inferschema|enforceschema|sep|delimiter|quote|escape|comment|nullvalue|columnpruning|maxcolumns"
    "|ignore(leading|trailing)whitespace"
)


def sheets_of(spark: SparkSession, source: Source, urls: Sequence[str], options: dict[str, str]) -> Iterator[Sheet]:
    """Parse each CSV file into its header and text cells.

    A file without even a header is skipped. A file that is not well-formed raises RuleError.
    """
    require_known_to_sail(options, _OPTIONS)
    for url, content in fetched_files.contents(spark, source, urls, f"convert it to Parquet, or {USE_JAVA}"):
        text = fetched_files.decoded(content, options)
        start = csv_header.start_of(url, text, source.header_row, options)
        if start.header:
            yield _sheet(url, text[start.offset :], start)


def _sheet(url: str, text: str, start: csv_header.Start) -> Sheet:
    import pyarrow
    from pyarrow import compute, csv

    options, width = start.options, len(start.header)
    separator, quote = csv_header.separator_of(options), options.get("quote", '"')
    if len(separator.encode()) > 1 or len(quote.encode()) > 1:
        raise RuleError(f"on Sail, sep and quote must each be one ASCII character; {USE_JAVA}")
    content = _in_plain_form(text, separator, quote or "\0", options).encode() + b"\n" * (text[-1] not in "\r\n")

    def is_made_of_records(*, with_line_breaks: bool) -> bool:
        pattern = _records_pattern(separator, quote, is_by_cr=b"\n" not in content, with_line_breaks=with_line_breaks)
        return bool(compute.match_substring_regex(pyarrow.scalar(content), pattern).as_py())

    is_multiline = not is_made_of_records(with_line_breaks=False)
    if is_multiline and not (options["multiline"] == "true" and is_made_of_records(with_line_breaks=True)):
        raise RuleError(
            f"{unquote(url)} has text after a cell's closing quote, lines that do not end alike, or records that "
            f"{NEVER_CLOSED}, or to find the records {USE_JAVA}"
        )
    ragged: list[int] = []

    def note(row: Any) -> str:
        if row.text.strip():
            ragged.append(row.number)
        return "skip"

    names = [str(place) for place in range(width)]
    table = csv.read_csv(
        pyarrow.BufferReader(content),
        csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
        csv.ParseOptions(
            delimiter=separator, quote_char=quote or False, newlines_in_values=True, invalid_row_handler=note
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pyarrow.string()),
            null_values=[""],
            strings_can_be_null=True,
            # As in Spark, an empty cell in quotes is null, unless the option nullValue is set to some other text.
            quoted_strings_can_be_null=not options.get("nullvalue"),
        ),
    )
    has_header = options["header"] == "true"
    if ragged:
        remedy = csv_header.REMEDY if has_header and csv_header.may_be_a_title(start.header) else "repair the file"
        raise RuleError(
            f"{len(ragged):,} records of {unquote(url)} have too few or too many cells, first record "
            f"{ragged[0] - has_header:,}; {remedy}, or to check the other records {USE_JAVA}"
        )
    columns = table.slice(int(has_header)).columns
    if null := options.get("nullvalue"):
        columns = [compute.if_else(compute.equal(column, null), None, column) for column in columns]
    return Sheet(url, start.header, options, columns, is_multiline)


def _records_pattern(separator: str, quote: str, *, is_by_cr: bool, with_line_breaks: bool) -> str:
    """A regular expression that matches a whole CSV text only if its quotes and line endings are well-formed.

    A cell that opens with a quote must end with one, and may hold line breaks only if `with_line_breaks` is set. Lines
    must end in CR if `is_by_cr` is set, and otherwise in LF or CRLF.
    """
    between, mark = (rf"\x{ord(each):02x}" for each in (separator, quote or "\0"))
    breaks = "" if with_line_breaks else r"\r\n"
    cell = rf"(?:{mark}(?:[^{mark}{breaks}]|{mark}{mark})*{mark}|[^{mark}{between}\r\n][^{between}\r\n]*)?"
    ending = r"\r" if is_by_cr else r"\r?\n"
    return rf"\A(?:{cell}(?:{between}|{ending}))*\z"


def _in_plain_form(text: str, separator: str, quote: str, options: Mapping[str, str]) -> str:
    """Rewrite CSV text so that pyarrow can parse it without the options for comments, white space and escapes.

    Where `options` ask for it, comment lines and spaces around cells are removed, and each escaped quote is written as
    two quotes.
    """
    if "\n" not in text:
        text = text.removesuffix("\r") + "\r"
    between, mark, escape = map(re.escape, (separator, quote, options["escape"] or quote))
    comment = re.escape(options.get("comment", ""))
    before, after = (
        rf"(?:(?!{between})[ \t])*+" if options.get(f"ignore{side}whitespace") == "true" else ""
        for side in ("leading", "trailing")
    )
    if not (comment or before or after or escape != mark):
        return text

    def plain(found: re.Match[str]) -> str:
        if found["end"] is None:
            return ""
        if found["quoted"] is None:
            return (found["bare"].rstrip(" \t") if after else found["bare"]) + found["end"]
        inside = re.sub(f"{escape}({mark}|{escape})", r"\1", found["quoted"]).replace(quote, quote * 2)
        return quote + inside + quote + found["end"]

    comment_line = rf"(?<![^\r\n]){comment}[^\r\n]*|" if comment else ""
    in_quotes = rf"{mark}(?P<quoted>(?:{escape}[{mark}{escape}]|[^{mark}])*+){mark} *"
    cell = rf"{before}(?:{in_quotes}|(?P<bare>[^{between}\r\n]*))(?P<end>[{between}\r\n]|\Z)"
    return re.sub(comment_line + cell, plain, text)
