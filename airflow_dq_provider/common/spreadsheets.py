"""Reading CSV files and workbooks as grids of text, and escaping cells that a spreadsheet would run as formulas."""

import csv
import io
import math
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.limits import MAX_FILE_ROWS, MAX_FILE_VALUES, MAX_UNPACKED_BYTES
from airflow_dq_provider.common.user_files import read_bytes, read_text, too_large

_SEPARATORS = ",;\t|"
ROWS_TO_FIND_HEADER = 100
# Finds the merged and hyperlinked ranges in a workbook's XML, so that their size can be checked before loading.
# openpyxl creates every cell of such a range, so a huge one would exhaust memory.
_FILLED_RANGE = re.compile(rb"""<(?:\w+:)?(?:mergeCell|hyperlink)\s[^<>]*?\bref\s*=\s*["']([^"']+)""")
# Excel saves a control character as an escape, such as _x000D_ for a carriage return, which openpyxl does not decode.
# This regex finds those escapes.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F])_")
# Matches text that a spreadsheet would run as a formula, such as `=1+2`. It also matches `'=1+2`, which therefore gets
# a second apostrophe when it is written, and still has its own one when it is read back.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


class Unreadable(str):
    """Stands in for a workbook cell whose value cannot be read. Its text gives the reason and the remedy."""


@dataclass(frozen=True)
class Grid:
    origin: str
    rows: list[list[str]]


def read_csv(path: Path, header_score: Callable[[list[str]], int]) -> Grid:
    """Read a CSV file, and guess its separator.

    Each possible separator is tried on the first rows, which `header_score` rates by how much they look like a header.
    The separator of the best-rated row wins. This also works for a file that starts with Excel's `sep=;` line.
    """
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))

    def records(separator: str, strict: bool = False) -> Iterable[list[str]]:
        return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)

    def best_header(separator: str) -> int:
        return max(map(header_score, islice(records(separator), ROWS_TO_FIND_HEADER)), default=0)

    rows: list[list[str]] = []
    try:
        # Without `strict`, a quote that is never closed would silently swallow all the rows after it.
        rows.extend(islice(records(max(_SEPARATORS, key=best_header), strict=True), MAX_FILE_ROWS + 1))
    except csv.Error:
        raise UsageError(
            f"{path}, row {len(rows) + 1}: a quoted cell does not end at a separator. "
            'Close its quote, and double each quote inside it: "{""min_value"": 0}".'
        ) from None
    if len(rows) > MAX_FILE_ROWS:
        raise too_large(path, f"has more than {MAX_FILE_ROWS:,} rows")
    return Grid(str(path), rows)


def read_workbook(path: Path) -> list[Grid]:
    from openpyxl import load_workbook

    content = read_bytes(path)
    try:
        _require_archive_within_limits(content, path)
        # openpyxl warns of styles and extensions that it cannot read. Only the cells' values matter here.
        with warnings.catch_warnings(action="ignore"):
            with_formulas = load_workbook(io.BytesIO(content))
            _require_few_enough_cells(sum(sheet.max_row * sheet.max_column for sheet in with_formulas.worksheets), path)
            has_formulas = any(
                cell.data_type == "f" for sheet in with_formulas.worksheets for row in sheet for cell in row
            )
            with_values = load_workbook(io.BytesIO(content), data_only=True) if has_formulas else with_formulas
    except UsageError:
        raise
    except Exception:  # openpyxl has no one error for a broken file: its zip and XML readers raise many kinds.
        raise UsageError(f"{path} is not an xlsx workbook. Save it again as .xlsx, without a password.") from None
    grids = []
    for sheet, formulas in zip(with_values.worksheets, with_formulas.worksheets, strict=True):
        rows = [list(map(_cell_text, *pair)) for pair in zip(sheet.iter_rows(), formulas.iter_rows(), strict=True)]
        # A cell that is merged over several rows has its value in the first row only, so copy the value to the other
        # rows.
        for merged in sheet.merged_cells.ranges:
            for row in rows[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
        grids.append(Grid(f"{path}, sheet {sheet.title!r}", rows))
    return grids


def _require_archive_within_limits(content: bytes, path: Path) -> None:
    from openpyxl.worksheet.cell_range import CellRange

    with ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise too_large(path, f"unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")
        spans = [span for member in archive.infolist() for span in _FILLED_RANGE.findall(archive.read(member))]
    _require_few_enough_cells(sum(math.prod(CellRange(span.decode()).size.values()) for span in spans), path)


def _require_few_enough_cells(count: int, path: Path) -> None:
    if count > MAX_FILE_VALUES:
        remedy = "Delete the empty rows and columns after the rules, or save it as CSV"
        raise too_large(path, f"spans more than {MAX_FILE_VALUES:,} cells", remedy)


def _cell_text(saved: Any, as_written: Any) -> str:
    """The text of one workbook cell, or an `Unreadable` if it shows an error or is an uncomputed formula.

    `saved` is the cell as loaded with its last computed value, and `as_written` the same cell with its formula, if any.
    """
    if saved.data_type == "e":
        return Unreadable(f"cell {saved.coordinate} shows {saved.value}; mend its formula")
    if lacks_its_result(saved, as_written):
        return Unreadable(
            f"cell {saved.coordinate} is a formula with no saved result; type its value, or save the file from Excel"
        )
    return "" if saved.value is None else unescaped(str(saved.value))


def lacks_its_result(saved: Any, as_written: Any) -> bool:
    """Whether a cell is a formula that was never computed, as in a workbook that a program wrote."""
    return bool(as_written.data_type == "f" and saved.value is None and saved.data_type == "n")


def unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)


def column_name(heading: str) -> str:
    """Normalise a heading: `Rule Level`, `rule-level` and `ruleLevel` all become `rule_level`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", heading)).strip("_").lower()


def defused(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula, even after leading whitespace."""
    return f"'{text}" if _FORMULA.match(text) else text


def restored(text: str) -> str:
    """Remove the apostrophe that `defused` put before a formula in a CSV cell: `'=1+2` becomes `=1+2` again."""
    return text.removeprefix("'") if _FORMULA.match(text) else text
