import csv
import io
from decimal import Decimal

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook

from airflow_dq_provider import Rule, load_rules
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.exact_json import dumps
from airflow_dq_provider.common.spreadsheets import defused, restored
from airflow_dq_provider.common.user_files import writing
from airflow_dq_provider.reports.sheets import csv_line
from airflow_dq_provider.rule_files.export import exported
from airflow_dq_provider.rules.rule import Level, TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook

FORMULAS = ["=1+1", "+1", "-1", "@audit", "'=1", '=HYPERLINK("x")']
TEXTS = [
    *FORMULAS,
    "'a",
    "007",
    "1.10",
    "1e3",
    "no",
    "null",
    "true",
    "2024-01-02",
    "#N/A",
    "é 日本",
    'a,"b";\nc',
    "a\r\nb",
    "a\x1bb",
    "_x0041_",
    "`a.b`[].c['d']",
]
VALUES = [
    *TEXTS,
    " a ",
    "",
    1,
    1.0,
    True,
    None,
    1e22,
    1e-7,
    2**70,
    Decimal("0.10000000000000000001"),
    Decimal("1E+400"),
]


def rule(rule_id, **fields):
    return Rule(rule_id=rule_id, **{"table_name": "t", "expectation_type": "expect_x", **fields})


BOOK = RuleBook(
    [
        *(rule(text, table_name=text, column_name=text, description=text, owner=text, tags=[text]) for text in TEXTS),
        rule("values", kwargs={"value_set": VALUES, "nested": {"1": {}, "<<": []}}, tags=["a", "b"]),
        rule("flags", rule_level=-2, severity="info", action="drop", stage="output", scope="table", enabled=False),
    ],
    [Level(rule_level=1, name="=first", depends_on=[-2, 3])],
    [TableOptions(table_name="*", allow_empty=True)],
)


@pytest.mark.parametrize("kind", ["yaml", "json", "csv", "xlsx"])
def test_an_export_reads_back_as_the_same(write, kind):
    book = load_rules(write(f"r.{kind}", exported(BOOK, kind)))
    assert set(book) == set(BOOK)
    assert {dumps(rule.kwargs) for rule in book} == {dumps(rule.kwargs) for rule in BOOK}
    assert (book.levels, book.tables) == (([], []) if kind == "csv" else (BOOK.levels, BOOK.tables))


ANY_TEXT = st.text() | st.text("-+.01e~<:#&*!'\"\n\r\t\x85\u2028\ufeff ") | st.sampled_from(TEXTS)
ANY_VALUE = st.recursive(
    ANY_TEXT | st.none() | st.booleans() | st.integers() | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(ANY_TEXT, inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize("kind", ["yaml", "json"])
@settings(derandomize=True, deadline=None)
@given(text=ANY_TEXT, value=ANY_VALUE)
def test_yaml_and_json_hold_any_value(tmp_path_factory, kind, text, value):
    book, path = (
        RuleBook([rule("a", description=text, tags=[text], kwargs={text: value})]),
        tmp_path_factory.getbasetemp(),
    )
    (path / f"any.{kind}").write_bytes(exported(book, kind))
    assert [dumps(each.to_row()) for each in load_rules(path / f"any.{kind}")] == [dumps(book[0].to_row())]


def test_padding_hides_no_formula_and_stays():
    assert csv_line(["\t=1", " @a", " a"]) == b"'\t=1,' @a, a\r\n"


def test_a_file_that_was_not_finished_is_removed(tmp_path):
    with pytest.raises(UsageError, match="No space left"), writing(tmp_path / "rules.yaml", replace=True):
        raise OSError(28, "No space left on device")
    assert list(tmp_path.iterdir()) == []


def test_an_ordinary_yaml_reader_sees_the_same_text():
    assert {row.get("description") for row in yaml.safe_load(exported(BOOK, "yaml"))["rules"]} == {*TEXTS, None}


def test_no_csv_cell_starts_a_formula():
    text = exported(BOOK, "csv").decode()
    assert text.startswith("\ufeff")
    cells = {cell for row in csv.reader(io.StringIO(text)) for cell in row}
    assert {cell for cell in cells if cell.startswith(("=", "+", "-", "@"))} == {"-2"}


def test_no_workbook_cell_is_a_formula():
    cells = [cell for sheet in load_workbook(io.BytesIO(exported(BOOK, "xlsx"))) for row in sheet for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n"}
    assert {cell.value for cell in cells} >= set(FORMULAS)


@pytest.mark.parametrize("fields", [{"kwargs": {"value_set": list(range(9000))}}, {"description": "a\uffffb"}])
def test_a_rule_that_a_workbook_would_change_is_refused(fields):
    with pytest.raises(UsageError, match="Rule 'odd' would not read back"):
        exported(RuleBook([rule("odd", **fields)]), "xlsx")


def test_a_file_too_large_to_import_is_not_exported():
    kwargs = {"value_set": [f"{number:x>90000}" for number in range(400)]}
    rule = Rule(table_name="t", column_name="c", expectation_type="expect_column_values_to_be_in_set", kwargs=kwargs)
    with pytest.raises(UsageError, match="larger than 32 MiB"):
        exported(RuleBook([rule]), "json")


def test_an_unreadable_field_is_not_exported_as_its_default():
    with pytest.raises(UsageError, match="rule 'a': severity: should be"):
        exported(RuleBook([{**rule("a").to_row(), "severity": "high"}]), "yaml")


def test_a_failed_write_keeps_the_file_that_it_was_to_replace(tmp_path):
    (path := tmp_path / "rules.csv").write_text("earlier")

    def write_half():
        with writing(path, replace=True) as file:
            file.write(b"half")
            raise OSError(28, "No space left on device")

    with pytest.raises(UsageError, match="No space left"):
        write_half()
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"rules.csv": "earlier"}


@pytest.mark.parametrize("text", [*FORMULAS, " =1", "\t@a", "' =1", "'' -1", " '=1", "'a", "'"])
def test_a_csv_cell_that_was_escaped_for_spreadsheets_reads_back_as_it_was(text):
    assert restored(defused(text)) == text
