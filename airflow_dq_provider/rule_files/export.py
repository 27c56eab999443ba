"""Writing rules to a file that reads back as the same rules."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from airflow_dq_provider.common import exact_json, spreadsheets
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.exact_yaml import yaml_text
from airflow_dq_provider.common.limits import MAX_FILE_VALUES
from airflow_dq_provider.rule_files.loading import SECTION_COLUMNS, load_rules
from airflow_dq_provider.rule_files.review import located
from airflow_dq_provider.rules.rule import ControlRow, Rule
from airflow_dq_provider.rules.rulebook import RuleBook

Sections = dict[str, Sequence[ControlRow]]

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def exported(book: RuleBook, kind: str) -> bytes:
    """Write the rules as the bytes of a file. `kind` is yaml, json, csv, xlsx, odcs.yaml or odcs.json.

    A CSV file holds no levels or table options. Raises UsageError if a rule is invalid, or would not read back the same
    from that format.
    """
    if unreadable := [rule for rule in book if rule.unreadable]:
        lines = [line for rule in unreadable for line in located(rule, rule.unreadable.values())]
        raise UsageError("\n".join(["Nothing was exported, as these rules would change. Correct them first.", *lines]))
    sections: Sections = {
        "rules": sorted(book, key=lambda rule: (rule.rule_level, rule.table_name, rule.rule_id)),
        "levels": sorted(book.levels, key=lambda level: level.rule_level),
        "tables": sorted(book.tables, key=lambda table: table.table_name),
    }
    content = _WRITERS[kind]({name: rows for name, rows in sections.items() if rows or name == "rules"})
    # The export is read back to prove that no rule changed. That is skipped for a small YAML or JSON file: those
    # formats never change a value, and fail only if the file has more than MAX_FILE_VALUES values. Each value takes at
    # least three bytes, so a file of up to three times that many bytes is safe.
    if kind not in ("yaml", "json") or len(content) > 3 * MAX_FILE_VALUES:
        _require_same_rules(book, content, kind)
    return content


def _require_same_rules(book: RuleBook, content: bytes, kind: str) -> None:
    with TemporaryDirectory() as folder:
        copy = Path(folder, f"rules.{kind}")
        copy.write_bytes(content)
        read_back = set(load_rules(copy))
    if changed := [rule.rule_id for rule in book if rule not in read_back]:
        raise UsageError(
            f"Rule {changed[0]!r} would not read back the same from {kind}: a value is too long for the format, "
            "or holds a character that the format cannot. Export it as YAML or JSON."
        )


def _document(sections: Sections) -> Any:
    def fields(row: ControlRow, name: str) -> dict[str, Any]:
        values = {column: getattr(row, column) for column in SECTION_COLUMNS[name]}
        known = type(row).model_fields
        return {column: value for column, value in values.items() if value != known[column].default}

    document = {name: [fields(row, name) for row in rows] for name, rows in sections.items()}
    return exact_json.loads(exact_json.dumps(document))  # The round trip through JSON turns enums into plain text.


def _contract(sections: Sections) -> Any:
    from airflow_dq_provider.importers.odcs.export import contract_of

    others = _document({name: sections.get(name, []) for name in ("levels", "tables")})
    return contract_of([row for row in sections["rules"] if isinstance(row, Rule)], **others)


def _json(document: Any) -> bytes:
    return f"{exact_json.dumps(document, indent=2)}\n".encode()


def _grid(rows: Sequence[ControlRow], name: str) -> list[list[Any]]:
    columns = SECTION_COLUMNS[name]
    return [list(columns), *([_cell(getattr(row, column)) for column in columns] for row in rows)]


def _cell(value: Any) -> str | int | None:
    match value:
        case bool():
            return str(value).lower()
        case int() | None:
            return value
        case tuple() if all(str(item).replace("_", "").isalnum() for item in value):
            return ",".join(map(str, value)) or None
        case tuple() | dict():
            return exact_json.dumps(value) if value else None
    return str(value)


def _csv(sections: Sections) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(
        [spreadsheets.defused(cell) if isinstance(cell, str) else cell for cell in row]
        for row in _grid(sections["rules"], "rules")
    )
    # Excel reads a CSV file as UTF-8 only if it starts with a byte order mark. `utf-8-sig` adds that mark, which pure
    # ASCII does not need.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def _workbook(sections: Sections) -> bytes:
    from openpyxl import Workbook

    workbook = Workbook()
    workbook.remove(workbook.worksheets[0])
    for name, rows in sections.items():
        sheet = workbook.create_sheet(name)
        sheet.freeze_panes = "A2"
        for number, row in enumerate(_grid(rows, name), start=1):
            for column, value in enumerate(row, start=1):
                if isinstance(value, str):
                    cell = sheet.cell(number, column, _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", value))
                    # The format "@" keeps the cell as text even after someone edits it in Excel.
                    cell.data_type, cell.number_format = "s", "@"
                elif value is not None:
                    sheet.cell(number, column, value)
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()


_WRITERS: dict[str, Callable[[Sections], bytes]] = {
    "yaml": lambda sections: yaml_text(_document(sections)).encode(),
    "json": lambda sections: _json(_document(sections)),
    "odcs.yaml": lambda sections: yaml_text(_contract(sections)).encode(),
    "odcs.json": lambda sections: _json(_contract(sections)),
    "csv": _csv,
    "xlsx": _workbook,
}
