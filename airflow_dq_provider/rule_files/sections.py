"""Which rows of a CSV file or workbook are rules, levels and tables."""

from collections import defaultdict

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.spreadsheets import ROWS_TO_FIND_HEADER, Grid, column_name
from airflow_dq_provider.importers import spark_expectations
from airflow_dq_provider.importers.entries import FileEntry, entries_under
from airflow_dq_provider.rules.rule import RULE_COLUMNS, Level, TableOptions

Sections = dict[str, list[FileEntry]]

SECTION_COLUMNS = {
    "rules": RULE_COLUMNS,
    "levels": tuple(Level.model_fields),
    "tables": tuple(TableOptions.model_fields),
}
_HEADERS = [*SECTION_COLUMNS.items(), ("rules", tuple(spark_expectations.COLUMNS))]
_HEADER_REMEDY = "Put a row above the rules that names their columns, among them table_name and expectation_type."


def header_score(row: list[str]) -> int:
    return _as_header(row)[0]


def _as_header(row: list[str]) -> tuple[int, str]:
    """How many columns of one section the row names, and which section that is."""
    names = {column_name(cell) for cell in row if len(cell) < 100}
    return max(((len(names.intersection(columns)), name) for name, columns in _HEADERS), key=lambda pair: pair[0])


def grid_sections(grids: list[Grid], origin: str) -> Sections:
    """Find each grid's header, and sort the rows below the header into rules, levels or tables.

    Rows above a header, and sheets with no header, are skipped as notes. A skipped row that looks like a rule is an
    error.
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
