"""CSV files and workbooks as grids of text."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from airflow_dq_provider.formats.files import read_bytes, read_text
from airflow_dq_provider.model.errors import UsageError

_SEPARATORS = ",;\t|"
ROWS_TO_FIND_HEADER = 100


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
        rows.extend(records(max(_SEPARATORS, key=best_header), strict=True))
    except csv.Error:
        raise UsageError(
            f"{path}, row {len(rows) + 1}: a quoted cell does not end at a separator. "
            'Close its quote, and double each quote inside it: "{""min_value"": 0}".'
        ) from None
    return Grid(str(path), rows)


def read_workbook(path: Path) -> list[Grid]:
    from openpyxl import load_workbook

    content = read_bytes(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which are not read.
            saved, typed = (load_workbook(io.BytesIO(content), data_only=flag) for flag in (True, False))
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


def _cell_text(saved: Any, typed: Any) -> str:
    if saved.data_type == "e":
        return Unreadable(f"cell {saved.coordinate} shows {saved.value}; mend its formula")
    if typed.data_type == "f" and saved.value is None and saved.data_type == "n":
        return Unreadable(
            f"cell {saved.coordinate} is a formula with no saved result; type its value, or save the file from Excel"
        )
    text = "" if saved.value is None else str(saved.value)
    # Excel saves a carriage return as _x000D_, and openpyxl leaves it so.
    return re.sub(r"_x(00[01][0-9A-F])_", lambda found: chr(int(found[1], 16)), text)


def column_name(heading: str) -> str:
    """`Rule Level`, `rule-level` and `ruleLevel` are all `rule_level`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", heading)).strip("_").lower()
