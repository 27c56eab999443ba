"""Tests of reading rule files in this package's own format, in the many ways that people save and type them."""

import csv
import io
import json
from decimal import Decimal

import pytest
from openpyxl import Workbook

from airflow_dq_provider import Rule, load_rules
from airflow_dq_provider.common.errors import UsageError

NOT_NULL, BETWEEN = "expect_column_values_to_not_be_null", "expect_column_values_to_be_between"
HEADER = ["rule_id", "rule_level", "table_name", "column_name", "expectation_type", "kwargs", "enabled"]
ROWS = [
    ["id", 1, "orders", "id", NOT_NULL, None, True],
    ["qty", 2, "orders", "qté", BETWEEN, '{"min_value": 0.5, "max_value": 9}', False],
]
RULES = [Rule(**dict(zip(HEADER, row, strict=True))) for row in ROWS]
GRIDS = {
    "clean": [HEADER, *ROWS],
    "title": [["Rules for orders, 2024"], [], ["Owner", "sales"], HEADER, *ROWS],
    "empty rows": [HEADER, [], ROWS[0], [None] * 7, ROWS[1], []],
    "headings": [
        ["Rule ID", " Rule Level", "table-name", "columnName", "EXPECTATION_TYPE", "Kwargs", "Enabled"],
        *ROWS,
    ],
    "repeated header": [HEADER, ROWS[0], HEADER, ROWS[1]],
    "margin": [[None, *row, None] for row in (HEADER, *ROWS)],
    "remarks": [[*HEADER, "Notes"], [*ROWS[0], "ask sales"], ROWS[1], [*[None] * 7, "more to come"]],
    "dump of dq_rules": [["id", *HEADER], [1, *ROWS[0]], [2, *ROWS[1]]],
    "typed cells": [HEADER, [" id ", "1.0", "orders", "id", NOT_NULL.upper(), " ", "TRUE"], [*ROWS[1][:6], "no"]],
}


def as_csv(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def as_workbook(merge=None, **sheets):
    workbook = Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_a_grid_gives_the_same_rules_however_it_is_saved(write, grid):
    assert load_rules(write("r.xlsx", as_workbook(rules=grid))) == RULES
    for separator in ",;\t|":
        assert load_rules(write("r.csv", as_csv(grid, separator))) == RULES
    assert load_rules(write("R.CSV", "\ufeffsep=;\n" + as_csv(grid, ";"))) == RULES


def test_documents_give_the_same_rules(write):
    listed = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    for name in ("r.json", "r.yml"):
        assert load_rules(write(name, json.dumps(listed))) == RULES
        assert load_rules(str(write(name, "\ufeff" + json.dumps({"rules": listed})))) == RULES


def test_a_workbook_holds_levels_and_tables_beside_notes(write):
    content = as_workbook(
        about=[["Kept by sales"]],
        first=[HEADER, ROWS[0]],
        second=[HEADER, ROWS[1]],
        order=[["Rule Level", "Name", "Depends On"], [2, "business", 1]],
        options=[["table_name", "allow_empty"], ["orders", True]],
    )
    book = load_rules(write("r.xlsx", content))
    assert book == RULES
    assert [(level.rule_level, level.depends_on) for level in book.levels] == [(2, (1,))]
    assert book.options_of("orders").allow_empty


def test_a_merged_cell_counts_for_each_of_its_rows(write):
    assert load_rules(write("r.xlsx", as_workbook(merge="C2:C3", rules=[HEADER, *ROWS]))) == RULES


def test_a_formula_without_a_result_is_not_taken_for_a_blank(write):
    [rule] = load_rules(write("r.xlsx", as_workbook(rules=[HEADER, ["id", "=1+1", *ROWS[0][2:]]])))
    assert "cell B2 is a formula with no saved result" in rule.unreadable["rule_level"]


def test_yaml_keeps_what_was_typed(write):
    text = """
    - &first
      rule_id: 1.10
      table_name: no
      column_name: 007
      expectation_type: expect_column_values_to_be_in_set
      kwargs: {value_set: [NO, on, 007, 12:30, 2024-01-02, 1e3, 0.1, 0.10000000000000000001, 9007199254740993, null]}
    - {<<: *first, rule_id: second}
    """
    first, second = load_rules(write("r.yaml", text))
    assert (first.rule_id, first.table_name, first.column_name) == ("1.10", "no", "007")
    numbers = [1000.0, 0.1, Decimal("0.10000000000000000001"), 9007199254740993]
    assert first.kwargs["value_set"] == ["NO", "on", "007", "12:30", "2024-01-02", *numbers, None]
    assert second.to_row() == {**first.to_row(), "rule_id": "second"}


def test_the_given_table_is_only_for_rules_that_name_none(write):
    path = write("r.csv", f"table_name,expectation_type\n,{NOT_NULL}\nitems,{NOT_NULL}\n")
    assert [rule.table_name for rule in load_rules(path, table="orders")] == ["orders", "items"]


def test_an_invalid_rule_comes_back_with_its_place_and_mistakes(write):
    rows = [
        [*HEADER, "severty"],
        ["a", "two", *ROWS[0][2:], "info"],
        ["b", *ROWS[1][1:5], "{min: 1}"],
        [*ROWS[0], "", "x"],
    ]
    path = write("r.csv", as_csv([*rows, ROWS[1]]))
    book = load_rules(path)
    assert [rule.origin for rule in book] == [f"{path}, row {number}" for number in (2, 3, 4, 5)]
    assert [set(rule.unreadable) for rule in book] == [{"rule_level", "severty"}, {"kwargs"}, {"row"}, set()]
    assert "did you mean 'severity'?" in book[0].unreadable["severty"]


UNREADABLE = [
    (
        "r.yaml",
        "- table_name: a\n  table_name: b\n",
        "line 2, column 3.*'table_name' is given twice.*under both into one",
    ),
    ("r.yaml", "tables: [{table_name: A, owner: x}, {table_name: a}]", "table_name 'a' is given twice"),
    ("r.yaml", "- {}\n---\n- {}\n", "2 YAML documents"),
    ("r.yaml", "- !!python/object/apply:os.getcwd []", "starts with !"),
    ("r.yaml", "rule:\n- {}", "did you mean 'rules'"),
    ("r.yaml", "rules: {table_name: a}", "should be a list"),
    ("r.yaml", "levels: [{rule_level: 1, depends_on: x}]", "line 1: depends_on"),
    ("r.json", '[{"kwargs": {"a": 1, "a": 2}}]', "'a' is given twice"),
    ("r.json", "[{},]", "not valid JSON.*line 1"),
    ("r.csv", as_csv([HEADER, *ROWS]).encode("cp1252"), "line 3: this is not UTF-8"),
    ("r.csv", as_csv(ROWS), "row 1: this rule is under no header"),
    ("r.csv", as_csv([ROWS[0], HEADER, ROWS[1]]), "row 1: this rule is under no header"),
    ("r.csv", as_csv([[*HEADER, "Rule Level"]]), "two columns are named 'rule_level'"),
    ("r.csv", f'table_name,expectation_type\n"a,{NOT_NULL}\nb,{NOT_NULL}\n', "row 2: a quoted cell does not end"),
    ("r.csv", "", "has no header"),
    ("r.xlsx", "a,b", "not an xlsx workbook"),
    ("r.xls", "", "Cannot tell the format"),
]


@pytest.mark.parametrize(("name", "content", "cause"), UNREADABLE, ids=[cause for *_, cause in UNREADABLE])
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(write, name, content, cause):
    with pytest.raises(UsageError, match=f"{name}.*{cause}|{cause}.*{name}"):
        load_rules(write(name, content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"Cannot read .*absent\.yaml"):
        load_rules(tmp_path / "absent.yaml")
