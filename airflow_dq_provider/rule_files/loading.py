"""Reading a rule file, in this project's format or in another tool's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from airflow_dq_provider.common import exact_json, spreadsheets
from airflow_dq_provider.common.errors import UsageError, explain, suggest
from airflow_dq_provider.common.exact_yaml import read_yaml
from airflow_dq_provider.common.limits import MAX_NESTING
from airflow_dq_provider.common.spreadsheets import ROWS_TO_FIND_HEADER, Grid, column_name, read_csv, read_workbook
from airflow_dq_provider.common.user_files import format_of, read_text, too_large
from airflow_dq_provider.importers import great_expectations, spark_expectations, sparkdq
from airflow_dq_provider.importers.conversion import UNCONVERTED, Conversion, ImportOptions
from airflow_dq_provider.importers.entries import FileEntry, entries_under, listed_entries
from airflow_dq_provider.importers.other_tools import refuse_other_tools, refuse_text_of_other_tools
from airflow_dq_provider.rules.rule import RULE_COLUMNS, Level, Rule, TableOptions, filled_cells, table_key
from airflow_dq_provider.rules.rule_sets import rule_with, table_with
from airflow_dq_provider.rules.rulebook import RuleBook

Row = TypeVar("Row", Level, TableOptions)

Sections = dict[str, list[FileEntry]]

SECTION_COLUMNS = {
    "rules": RULE_COLUMNS,
    "levels": tuple(Level.model_fields),
    "tables": tuple(TableOptions.model_fields),
}
# The packages in `importers` that are asked, in this order, whether a YAML or JSON file is in their tool's format. Each
# has the functions `recognises` and `convert`.
_IMPORTERS = ("odcs", "soda", "dbt")
_HEADERS = [*SECTION_COLUMNS.items(), ("rules", tuple(spark_expectations.COLUMNS))]
_IMPORT_REMEDY = (
    "only `dqctl rules import` takes --skip-unsupported and --dialect, so to use those, import the file and run the "
    "stored rules"
)
_HEADER_REMEDY = "Put a row above the rules that names their columns, among them table_name and expectation_type."


@dataclass(frozen=True)
class RuleFile:
    book: RuleBook
    # Error messages about the file as a whole, or about its sections `levels` and `tables`. Errors in a rule are not
    # here, but in that rule's `unreadable`.
    mistakes: list[str] = field(default_factory=list)
    foreign: bool = False  # Whether the file is in another tool's format.
    # Remarks for the user that do not stop the import, such as which of another tool's checks were left out.
    notes: list[str] = field(default_factory=list)
    left_out: int = 0  # How many rules of the file `--skip-unsupported` left out as invalid.


def load_rules(
    path: str | PathLike[str], table: str | None = None, variables: Mapping[str, str] | None = None
) -> RuleBook:
    """Read the rules in a file. An invalid rule raises no error, but comes back with its errors in `Rule.unreadable`.

    A file that cannot be read, or that has an invalid entry under `levels` or `tables`, raises UsageError. `table` is
    the table for rules that name none. `variables` fill `${name}` in table names, and Spark Expectations' `{name}`.
    """
    file = read_rule_file(Path(path), ImportOptions(table, variables or {}))
    if file.mistakes:
        raise UsageError("\n".join(file.mistakes))
    if not file.foreign:
        return file.book
    refused = {"origin": _IMPORT_REMEDY}
    rules = (rule.with_mistakes(refused) if rule.expectation_type == UNCONVERTED else rule for rule in file.book)
    return RuleBook(rules, file.book.levels, file.book.tables)


def read_rule_file(path: Path, options: ImportOptions) -> RuleFile:
    return _rule_file(path, _content_of(path), options)


def read_rule_files(paths: Iterable[Path], options: ImportOptions) -> Iterator[RuleFile]:
    """Read rule files that are imported together, so that an importer can look things up in the other files.

    A file that cannot be read raises no error. It comes back with no rules, and with the reason in `mistakes`.
    """
    contents = []
    for path in paths:
        try:
            contents.append((path, _content_of(path)))
        except UsageError as error:
            yield RuleFile(RuleBook(), [str(error)])
    options = replace(options, documents={str(path): each for path, each in contents if isinstance(each, Mapping)})
    for path, content in contents:
        try:
            file = _rule_file(path, content, options)
        except UsageError as error:
            file = RuleFile(RuleBook(), [str(error)])
        if not (file.book or file.book.levels or file.book.tables or file.mistakes or file.notes):
            file = replace(file, mistakes=[f"{path} holds no rule. Add one, or name another file."])
        yield file


def _content_of(path: Path) -> Any:
    """Parse a file. A CSV or Excel file gives a list of sheets of cells, and YAML or JSON gives its document."""
    refuse_text_of_other_tools(path)
    if (kind := format_of(path)) in ("csv", "xlsx"):
        return [read_csv(path, header_score)] if kind == "csv" else read_workbook(path)
    return read_yaml(path) if kind == "yaml" else _read_json(path)


def _rule_file(path: Path, document: Any, options: ImportOptions) -> RuleFile:
    origin, kind, table, variables = str(path), format_of(path), options.table, options.variables
    if kind in ("csv", "xlsx"):
        sections = grid_sections(document, origin)
    else:
        if isinstance(document, Mapping) and "expectations" in document:
            return RuleFile(RuleBook(great_expectations.suite_rules(document, origin, table)), foreign=True)
        if isinstance(document, Mapping) and (converted := _converted(document, origin, options)):
            return converted
        sections = _document_sections(document, origin, variables)

    entries = sections["rules"]
    is_ours = not entries or any("expectation_type" in entry.fields for entry in entries)
    if not is_ours and any("check" in entry.fields for entry in entries):
        rules = sparkdq.config_rules(entries, origin, table)
    elif not is_ours and any("rule_type" in entry.fields for entry in entries):
        rules = spark_expectations.table_rules(entries, table, variables)
    else:
        is_ours, rules = True, [_our_rule(entry, table, kind) for entry in entries]
    return _assembled(Conversion(rules, sections["levels"], sections["tables"]), variables, foreign=not is_ours)


def _assembled(found: Conversion, variables: Mapping[str, str], *, foreign: bool) -> RuleFile:
    """Validate a file's levels and tables, and fill in the `${variables}` of its table names."""
    mistakes: list[str] = []
    levels = _control_rows(Level, "rule_level", found.levels, mistakes)
    tables = [table_with(variables, row) for row in _control_rows(TableOptions, "table_name", found.tables, mistakes)]
    rules = [rule_with(variables, rule) for rule in found.rules]
    return RuleFile(RuleBook(rules, levels, tables), mistakes, foreign, found.notes)


def _converted(document: Mapping[Any, Any], origin: str, options: ImportOptions) -> RuleFile | None:
    """Convert an ODCS contract, a Soda file or a dbt file to rules. Returns None for any other document."""
    if document.keys() <= SECTION_COLUMNS.keys():
        # The file has this package's own format. Returning here saves the time of loading the other tools' importers.
        return None
    refuse_other_tools(document, origin)
    for name in _IMPORTERS:
        importer = import_module(f"airflow_dq_provider.importers.{name}")
        if importer.recognises(document):
            return _assembled(importer.convert(document, origin, options), options.variables, foreign=True)
    return None


def _read_json(path: Path) -> Any:
    try:
        return exact_json.loads(read_text(path))
    except RecursionError:
        raise too_large(path, f"is nested more than {MAX_NESTING} deep", "Flatten it") from None
    except (ValueError, ArithmeticError) as error:
        raise UsageError(f"{path}: not valid JSON: {error}. Mend it there.") from None


def _document_sections(document: Any, origin: str, variables: Mapping[str, str]) -> Sections:
    if not isinstance(document, Mapping):
        document = {"rules": document}
    elif "product_id" in document:
        return defaultdict(list, rules=spark_expectations.document_entries(document, origin, variables))
    elif document.keys() == {"checks"}:
        document = {"rules": document["checks"]}
    if unknown := [key for key in document if key not in SECTION_COLUMNS]:
        raise UsageError(
            f"{origin} should be a list of rules, or a mapping with rules, levels and tables. "
            f"It has the key {unknown[0]!r}{suggest(unknown[0], SECTION_COLUMNS)}"
        )
    return {name: listed_entries(document.get(name), origin, name.removesuffix("s")) for name in SECTION_COLUMNS}


def _our_rule(entry: FileEntry, table: str | None, kind: str) -> Rule:
    cells = filled_cells(entry.as_typed(but=["kwargs"]))
    if kind == "csv":
        cells = {key: spreadsheets.restored(cell) for key, cell in cells.items()}
    return entry.rule({"table_name": table, **cells})


def _control_rows(model: type[Row], key: str, entries: list[FileEntry], mistakes: list[str]) -> list[Row]:
    rows: dict[object, Row] = {}
    for entry in entries:
        problems = list(entry.faults.values())
        try:
            row = model.model_validate(entry.as_typed())
            identity = table_key(row.table_name) if isinstance(row, TableOptions) else getattr(row, key)
            if rows.setdefault(identity, row) != row:
                problems.append(f"{key} {getattr(row, key)!r} is given twice; keep one")
        except ValidationError as error:
            problems += explain(error, model.model_fields)
        mistakes += [f"{entry.origin}: {problem}" for problem in problems]
    return list(rows.values())


def header_score(row: list[str]) -> int:
    return _as_header(row)[0]


def _as_header(row: list[str]) -> tuple[int, str]:
    """Judge how well a spreadsheet row would do as a header, and for which section of a rule file.

    Returns (the number of known column names in the row, the section). The section is "rules", "levels" or "tables":
    whichever has the most of its columns named in the row.
    """
    names = {column_name(cell) for cell in row if len(cell) < 100}
    return max(((len(names.intersection(columns)), name) for name, columns in _HEADERS), key=lambda pair: pair[0])


def grid_sections(grids: list[Grid], origin: str) -> Sections:
    """Find the header of a CSV file or of each Excel sheet, and return the rows below it by section.

    The header's column names decide the section: "rules", "levels" or "tables". Rows above a header, and sheets with no
    header, are taken for the author's notes and skipped. A skipped row that looks like a rule is an error.
    """
    sections: Sections = defaultdict(list)
    for grid in grids:
        scores = [header_score(row) for row in grid.rows[:ROWS_TO_FIND_HEADER]]
        header = scores.index(max(scores)) if max(scores, default=0) >= 2 else None
        for number, row in enumerate(grid.rows[:header], start=1):
            if _resembles_rule(row):
                raise UsageError(f"{grid.origin}, row {number}: this rule is under no header. {_HEADER_REMEDY}")
        if header is not None:
            sections[_as_header(grid.rows[header])[1]] += entries_under(grid, header)
    if not sections:
        raise UsageError(f"{origin} has no header. {_HEADER_REMEDY}")
    return sections


def _resembles_rule(row: list[str]) -> bool:
    cells = [cell.strip().lower() for cell in row if cell.strip()]
    marks = ("expect_", "unexpected_rows_", "row_dq", "agg_dq", "query_dq")
    return len(cells) > 1 and any(cell.startswith(marks) for cell in cells)
