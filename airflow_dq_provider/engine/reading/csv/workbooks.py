"""Reading one sheet of each Excel workbook as text cells. Their types are then guessed as for a CSV file."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from itertools import compress, islice, zip_longest
from typing import Any
from urllib.parse import unquote
from zipfile import ZipFile

from pyspark.sql import SparkSession

from airflow_dq_provider.common.errors import RuleError, suggest
from airflow_dq_provider.common.spreadsheets import ROWS_TO_FIND_HEADER, lacks_its_result, unescaped
from airflow_dq_provider.engine.reading.csv import csv_header
from airflow_dq_provider.engine.reading.csv.parsed_csv import Sheet
from airflow_dq_provider.engine.reading.files import fetched_files
from airflow_dq_provider.settings.sources import Source

MOST_CELLS = 10_000_000  # The most cells that a sheet may have. Empty cells between the used ones count too.
_TOO_LARGE = "save it as CSV"
_FORMULA_WITHOUT_VALUE = re.compile(rb"(?:f>|f [^<>]*/>)(?:<(?:\w+:)?v ?(?:/>|></(?:\w+:)?v>))?</(?:\w+:)?c>")

Row = list[str | None]


def sheets_of(spark: SparkSession, source: Source, urls: Sequence[str], options: dict[str, str]) -> Iterator[Sheet]:
    """Parse one sheet of each workbook into its header and text cells.

    The sheet is the one that the source asks for, or else the first visible one with data. Empty sheets and Excel's
    lock files, named `~$...`, are skipped.
    """
    room = fetched_files.MOST_BYTES
    workbooks = [url for url in urls if not unquote(url).rpartition("/")[2].startswith("~$")]
    for url, content in fetched_files.contents(spark, source, workbooks, _TOO_LARGE):
        try:
            with ZipFile(io.BytesIO(content)) as archive:
                if (room := room - sum(member.file_size for member in archive.infolist())) < 0:
                    raise fetched_files.too_large(f"that is its size unzipped, so {_TOO_LARGE}")
                texts = (archive.read(name) for name in archive.namelist() if "sheet" in name)
                has_bare_formulas = any(b"f>" in text and _FORMULA_WITHOUT_VALUE.search(text) for text in texts)
            # openpyxl's warnings are silenced: they are about styles and extensions that it skips.
            with warnings.catch_warnings(action="ignore"):
                rows = _rows_of(content, source, has_bare_formulas=has_bare_formulas)
            if rows:
                yield _sheet(url, rows, source, options)
        except RuleError as error:
            raise RuleError(f"{unquote(url)}: {error}") from None
        except Exception:
            # Any exception is caught, because for a broken file openpyxl passes on whatever its zip and XML readers
            # raise.
            raise RuleError(f"{unquote(url)} is no xlsx workbook; save it again as .xlsx, with no password") from None


def _rows_of(content: bytes, source: Source, *, has_bare_formulas: bool) -> list[Row]:
    """The rows of the workbook's chosen sheet as text, from the header on, without the empty rows."""
    from openpyxl import load_workbook

    sheet = _chosen(load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets, source)
    if has_bare_formulas:
        formulas = load_workbook(io.BytesIO(content), read_only=True)[sheet.title]
        for pair in zip(_cells(sheet, source), _cells(formulas, source), strict=True):
            if bare := next(
                (cell for cell, written in zip(*pair, strict=True) if lacks_its_result(cell, written)), None
            ):
                raise RuleError(f"cell {bare.coordinate} is a formula with no saved result; save the file from Excel")
    rows = ([*map(_text, cells)] for cells in _cells(sheet, source))
    if not source.header_row:
        return [*filter(any, rows)]
    if not any(header := next(rows, [])):
        raise RuleError(f"row {source.header_row} of sheet {sheet.title!r} is empty; correct header_row")
    return [header, *filter(any, rows)]


def _cells(sheet: Any, source: Source) -> Iterator[Sequence[Any]]:
    # Ignore the size that the file states for the sheet. Some programs state too small a size, which would lose rows.
    sheet.reset_dimensions()
    count = 0
    for cells in sheet.iter_rows(min_row=source.header_row):
        if (count := count + max(len(cells), 1)) > MOST_CELLS:
            raise RuleError(f"its sheet spans more than {MOST_CELLS:,} cells, which is the limit; {_TOO_LARGE}")
        yield cells


def _chosen(sheets: Sequence[Any], source: Source) -> Any:
    """The sheet that the source names or numbers, or else the first visible sheet that is not empty."""
    if source.sheet is not None:
        by_name = {str(place): sheet for place, sheet in enumerate(sheets, 1)}
        by_name |= {sheet.title.strip().lower(): sheet for sheet in sheets}
        if (wanted := str(source.sheet)).strip().lower() not in by_name:
            raise RuleError(f"it has no sheet {wanted!r}{suggest(wanted, (sheet.title for sheet in sheets))}")
        return by_name[wanted.strip().lower()]

    def header_of(sheet: Any) -> list[str]:
        rows = ([*filter(None, map(_text, cells))] for cells in islice(_cells(sheet, source), ROWS_TO_FIND_HEADER))
        return next(filter(None, rows), [])

    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or [*sheets]
    used = [(sheet, header) for sheet in visible if (header := header_of(sheet))] if len(visible) > 1 else []
    if alike := [sheet for sheet, header in used[1:] if header == used[0][1]]:
        raise RuleError(
            f"the sheets {used[0][0].title!r} and {alike[0].title!r} start alike, and only one would be checked; "
            "choose it with `sheet`"
        )
    return used[0][0] if used else visible[0]


def _text(cell: Any) -> str | None:
    """A cell's value as a CSV file would spell it. A cell with an error gives the error's text, such as `#N/A`."""
    value = cell.value
    if value is None or isinstance(value, str):
        return unescaped(value) if value and "_x" in value else value or None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        return value.date().isoformat()
    if isinstance(value, date | time):
        return str(value)
    # A whole number with a cell format such as 00000 is padded with zeros, as Excel shows it. That is how a workbook
    # keeps the leading zeros of a postcode.
    is_padded = isinstance(value, int) and cell.has_style and not cell.number_format.strip("0")
    return str(value).zfill(len(cell.number_format) if is_padded else 0)


def _sheet(url: str, rows: list[Row], source: Source, options: dict[str, str]) -> Sheet:
    columns = [*zip_longest(*rows)]
    # A table need not start in column A, so columns that are entirely empty are left out.
    columns = [*compress(columns, map(any, columns))]
    names = [column[0] or "" for column in columns]
    has_header = options["header"] == "true"
    if has_header and not source.header_row and not names[-1] and 2 * sum(map(bool, names)) <= len(names):
        raise RuleError(f"its first row names few of its columns, as a title does; {csv_header.REMEDY}")
    null = options.get("nullvalue")
    records = [[None if cell == null else cell for cell in column[has_header:]] for column in columns]
    return Sheet(url, csv_header.as_spark_names(names, options), options, records)
