"""Reading a rule file."""

from collections import defaultdict
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from airflow_dq_provider.formats.entries import Entry, entries_under, listed_entries
from airflow_dq_provider.formats.exact_yaml import read_yaml
from airflow_dq_provider.formats.files import read_text
from airflow_dq_provider.formats.grids import Grid, column_name, read_csv, read_workbook
from airflow_dq_provider.model import exact_json
from airflow_dq_provider.model.errors import UsageError, explain, suggest
from airflow_dq_provider.model.rule import RULE_COLUMNS, Level, TableOptions
from airflow_dq_provider.model.rulebook import RuleBook

Row = TypeVar("Row", Level, TableOptions)
Sections = dict[str, list[Entry]]

_COLUMNS = {"rules": set(RULE_COLUMNS), "levels": set(Level.model_fields), "tables": set(TableOptions.model_fields)}


def load_rules(path: str | PathLike[str]) -> RuleBook:
    """Refuses only a file that cannot be read. An invalid rule comes back with its mistakes in `unreadable`."""
    sections = _read_sections(Path(path))
    mistakes: list[str] = []
    levels = _control_rows(Level, sections["levels"], mistakes)
    tables = _control_rows(TableOptions, sections["tables"], mistakes)
    if mistakes:
        raise UsageError("\n".join(mistakes))
    return RuleBook([entry.rule(entry.as_typed(but=["kwargs"])) for entry in sections["rules"]], levels, tables)


def _read_sections(path: Path) -> Sections:
    match path.suffix.lower():
        case ".yaml" | ".yml":
            return _document_sections(read_yaml(path), str(path))
        case ".json":
            return _document_sections(_read_json(path), str(path))
        case ".csv" | ".tsv" | ".txt":
            return _grid_sections([read_csv(path, _header_score)], path)
        case ".xlsx" | ".xlsm":
            return _grid_sections(read_workbook(path), path)
    raise UsageError(f"Cannot tell the format of {path}. Save it as .yaml, .json, .csv, .tsv or .xlsx.")


def _read_json(path: Path) -> Any:
    try:
        return exact_json.loads(read_text(path))
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise UsageError(f"{path}: not valid JSON: {error}. Mend it there.") from None


def _document_sections(document: Any, origin: str) -> Sections:
    if not isinstance(document, Mapping):
        document = {"rules": document}
    if unknown := [key for key in document if key not in _COLUMNS]:
        raise UsageError(
            f"{origin} should be a list of rules, or a mapping with rules, levels and tables. "
            f"It has the key {unknown[0]!r}{suggest(unknown[0], _COLUMNS)}"
        )
    return {name: listed_entries(document.get(name), origin, name.removesuffix("s")) for name in _COLUMNS}


def _header_score(row: list[str]) -> int:
    names = set(map(column_name, row))
    return max(len(names & columns) for columns in _COLUMNS.values())


def _grid_sections(grids: list[Grid], path: Path) -> Sections:
    sections: Sections = defaultdict(list)
    for grid in grids:
        scores = [_header_score(row) for row in grid.rows[:100]]
        if max(scores, default=0) >= 2:
            index = scores.index(max(scores))
            names = set(map(column_name, grid.rows[index]))
            sections[max(_COLUMNS, key=lambda name: len(names & _COLUMNS[name]))] += entries_under(grid, index)
    if not sections:
        raise UsageError(f"{path} has no header. Add a row that names the columns table_name and expectation_type.")
    return sections


def _control_rows(model: type[Row], entries: list[Entry], mistakes: list[str]) -> list[Row]:
    rows = []
    for entry in entries:
        problems = list(entry.faults.values())
        try:
            rows.append(model.model_validate(entry.as_typed()))
        except ValidationError as error:
            problems += explain(error, model.model_fields)
        mistakes += [f"{entry.origin}: {problem}" for problem in problems]
    return rows
