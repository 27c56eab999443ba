"""CSV files and workbooks as grids of text, and the apostrophe that keeps a cell from running as a formula."""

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
# While it loads a sheet, openpyxl makes every cell of these ranges.
_FILLED_RANGE = re.compile(rb"""<(?:\w+:)?(?:mergeCell|hyperlink)\s[^<>]*?\bref\s*=\s*["']([^"']+)""")
# Excel saves a carriage return as _x000D_, and openpyxl leaves it so.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F])_")


class Unreadable(str):
    """In place of a cell that has no value: the reason and the remedy."""


@dataclass(frozen=True)
class Grid:
    origin: str
    rows: list[list[str]]


def read_csv(path: Path, header_score: Callable[[list[str]], int]) -> Grid:
    """The separator is the one that gives the best header, which also settles Excel's `sep=;` line."""
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))

    def records(separator: str, strict: bool = False) -> Iterable[list[str]]:
        return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)

    def best_header(separator: str) -> int:
        return max(map(header_score, islice(records(separator), ROWS_TO_FIND_HEADER)), default=0)

    rows: list[list[str]] = []
    try:
        # Strict, or a quote that is never closed would swallow the rules after it.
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
        _require_modest_archive(content, path)
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which are not read.
            typed = load_workbook(io.BytesIO(content))
            _require_few_enough_cells(sum(sheet.max_row * sheet.max_column for sheet in typed.worksheets), path)
            has_formulas = any(cell.data_type == "f" for sheet in typed.worksheets for row in sheet for cell in row)
            saved = load_workbook(io.BytesIO(content), data_only=True) if has_formulas else typed
    except UsageError:
        raise
    except Exception:  # openpyxl lets through whatever its zip and XML readers raise.
        raise UsageError(f"{path} is not an xlsx workbook. Save it again as .xlsx, without a password.") from None
    grids = []
    for sheet, formulas in zip(saved.worksheets, typed.worksheets, strict=True):
        rows = [list(map(_cell_text, *pair)) for pair in zip(sheet.iter_rows(), formulas.iter_rows(), strict=True)]
        for merged in sheet.merged_cells.ranges:  # A cell merged down several rows speaks for each of them.
            for row in rows[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
        grids.append(Grid(f"{path}, sheet {sheet.title!r}", rows))
    return grids


def _require_modest_archive(content: bytes, path: Path) -> None:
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


def _cell_text(saved: Any, typed: Any) -> str:
    if saved.data_type == "e":
        return Unreadable(f"cell {saved.coordinate} shows {saved.value}; mend its formula")
    if typed.data_type == "f" and saved.value is None and saved.data_type == "n":
        return Unreadable(
            f"cell {saved.coordinate} is a formula with no saved result; type its value, or save the file from Excel"
        )
    return "" if saved.value is None else _ESCAPE.sub(lambda found: chr(int(found[1], 16)), str(saved.value))


def column_name(heading: str) -> str:
    """`Rule Level`, `rule-level` and `ruleLevel` are all `rule_level`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", heading)).strip("_").lower()


def defused(text: str) -> str:
    """A spreadsheet skips the padding before a formula."""
    return f"'{text}" if re.match(r"(?:'*|\s*)[=+\-@]", text) else text


def restored(text: str) -> str:
    return text[1:] if re.match(r"'+[=+\-@]", text) else text
