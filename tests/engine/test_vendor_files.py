"""Tests of reading files as vendors send them: Excel workbooks, CSV files with title lines, and whole folders."""

import io
import re
from datetime import date, datetime
from zipfile import ZipFile

import pytest
from openpyxl import Workbook

from airflow_dq_provider import validate
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.engine.reading.csv import workbooks
from airflow_dq_provider.engine.reading.files import fetched_files
from airflow_dq_provider.settings.reader_options import KNOWN
from airflow_dq_provider.settings.sources import Source
from tests.engine.test_file_schemas import fails_in, sources_of
from tests.engine.test_sail_files import checked
from tests.engine.test_text_files import rows
from tests.support.checking import error, mismatches, rule, unexpected

TABLE = [["id", "v"], [1, "a"], [2, None]]
ROWS = [(1, "a"), (2, None)]


def workbook(formats=None, **sheets):
    book = Workbook()
    book.remove(book.active)
    for title, records in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for record in records:
            sheet.append(record)
    for cell, number_format in (formats or {}).items():
        sheet[cell].number_format = number_format
    book.save(content := io.BytesIO())
    return content.getvalue()


def edited(content, pattern, replacement):
    """Return a workbook's bytes after a regex replacement in its XML, to get content that openpyxl cannot write."""
    with ZipFile(io.BytesIO(content)) as old, ZipFile(result := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(pattern, replacement, old.read(name)))
    return result.getvalue()


def test_workbooks_and_titled_files_give_the_rows_of_a_plain_csv(engine, tmp_path):
    typed = [
        ["zip", "n", "ok", "day", "at", "v"],
        [1234, 0.1, True, date(2024, 1, 31), datetime.fromisoformat("2024-01-31"), "a_x000D_\nb"],
        [],
        ["09876", 2, False, None, None, "#N/A"],
    ]
    tables = {
        "typed": {"a.xlsx": workbook({"A2": "00000"}, s=typed)},
        "first": {
            "a.xlsx": workbook(hidden=[["x"]], empty=[], s=[[], *([None, *row] for row in TABLE)], notes=[["x"]])
        },
        "named": {"a.xlsx": workbook(cover=[["x"]], Data=[["Sales"], [], *TABLE]), "~$a.xlsx": b"lock"},
        "small": {"a.xlsx": edited(workbook(s=TABLE), rb'dimension ref="[^"]*"', b'dimension ref="A1"')},
        "saved": {"a.xlsx": edited(workbook(s=[*TABLE[:2], ["=1+1"]]), rb"</f><v ?(/|></v)>", b"</f><v>2</v>")},
        "days": {"n=1/a.xlsx": workbook(s=TABLE[:2]), "n=2/a.xlsx": workbook(s=[["v", "id"], [None, 2]])},
        "titles": {"n=1/a.csv": "Monday\n\nid;v\n1;a\n", "n=2/a.csv": "Tuesday;\n;\nid;v\n2;\n"},
    }
    more = {"named": {"sheet": "data", "header_row": 3}, "titles": {"header_row": 3}}

    report, faults = checked(engine, sources_of(tmp_path, tables, **more))

    assert faults == {}
    assert {name: rows(report, name) for name in ("first", "named", "small", "saved")} == dict.fromkeys(
        ("first", "named", "small", "saved"), ROWS
    )
    assert rows(report, "days") == rows(report, "titles") == [(1, "a", 1), (2, None, 2)]
    passed = report.rows["typed"].passed
    assert [kind for _, kind in passed.dtypes] == ["string", "double", "boolean", "date", "timestamp", "string"]
    assert [*map(tuple, passed.drop("at").collect())] == [
        ("01234", 0.1, True, date(2024, 1, 31), "a\r\nb"),
        ("09876", 2.0, False, None, "#N/A"),
    ]


def test_what_cannot_be_read_names_its_cause(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MOST_CELLS", 100)
    monkeypatch.setattr(fetched_files, "MOST_BYTES", 2**16)
    cases = {
        "title": ({"a.xlsx": workbook(s=[["Sales"], *TABLE])}, {}, "header_row"),
        "months": ({"a.xlsx": workbook(Jan=TABLE, Feb=TABLE)}, {}, "choose it with `sheet`"),
        "misspelt": ({"a.xlsx": workbook(Sales=TABLE)}, {"sheet": "Slaes"}, "did you mean 'Sales'"),
        "formula": ({"a.xlsx": workbook(s=[["id"], ["=1+1"]])}, {}, "A2 is a formula with no saved result"),
        "renamed": ({"a.xlsx": "id\n1\n"}, {}, "is no xlsx workbook"),
        "long": ({"a.xlsx": workbook(s=[[1]] * 101)}, {}, "more than 100 cells"),
        "packed": ({"a.xlsx": workbook(s=[["x" * 30_000 + str(n)] for n in range(3)])}, {}, "size unzipped"),
        "wrong": ({"a.xlsx": workbook(s=[["id"], [1], ["x"]])}, {"schema": "id INT"}, "1 of 2 records"),
        "csv": ({"a.csv": "Sales\nid,v\n1,a\n"}, {}, "header_row"),
        "declared": ({"a.csv": "Sales,\nid,v\n1,a\n"}, {"schema": "id STRING, v STRING"}, "header_row"),
        "past": ({"a.csv": "id\n1\n"}, {"header_row": 3}, "no header at line 3"),
    }
    tables, more = ({name: case[part] for name, case in cases.items()} for part in (0, 1))
    _, faults = checked(engine, sources_of(tmp_path, tables, **more))
    assert {name: faults.get(name) for name, case in cases.items() if case[2] not in faults.get(name, "")} == {}


def test_a_folder_has_the_format_of_its_files(engine, tmp_path):
    tables = {
        "csv": {"day=1/a.csv": "id\n1\n1\n", "_logs/a.json": "{}"},
        "json": {"a.jsonl": '{"id": 1}\n{"id": 1}'},
        "books": {"a.xlsx": workbook(s=[["id", "v"], [1]]), "b.xlsx": workbook(s=[["id"], [1]])},
        "both": {"a.csv": "id\n1\n", "a.json": "{}"},
    }
    sources_of(tmp_path, tables)
    cases = [(rule("column_values_to_be_unique", "id", name), unexpected(2)) for name in ("csv", "json", "books")]
    cases.append((rule("column_values_to_be_unique", "id", "both"), error("has csv and json files")))
    cases.append((rule("column_to_exist", "v", "books"), fails_in("b.xlsx")))
    assert mismatches(engine, cases, {name: str(tmp_path / name) for name in tables}) == []


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ({"path": "a.csv", "options": {"skipRows": 2}}, "no option 'skipRows'; give the header's line as header_row"),
        ({"path": "a.csv", "options": {"delimeter": ";"}}, "did you mean 'delimiter'"),
        ({"path": "a.xlsx", "options": {"sheetName": "a"}}, "as `sheet`"),
        ({"path": "a.json", "header_row": 2}, "is for CSV files and workbooks"),
        ({"path": "a.csv", "sheet": 2}, "is for workbooks"),
        ({"path": "a.xls"}, "save it as .xlsx"),
        ({"path": "a.csv", "clean": "b.xlsx"}, "cannot be a workbook"),
    ],
)
def test_settings_that_would_do_nothing_are_refused(source, advice):
    with pytest.raises(UsageError, match=re.escape(advice)):
        validate([rule("column_to_exist", "id")], settings={"sources": {"t": source}})


def test_another_folder_of_the_same_format_is_read_alike(tmp_path):
    (tmp_path / "a.csv").touch()
    source = Source.model_validate({"path": "old/*.csv", "header_row": 2})
    assert source.moved_to(Source.model_validate(str(tmp_path))).header_row == 2
    assert source.moved_to(Source.model_validate("new.parquet")).header_row is None


def test_every_option_of_sparks_readers_is_known(spark):
    names = ("catalyst.csv.CSVOptions", "catalyst.json.JSONOptions", "execution.datasources.FileIndexOptions")
    lists = [getattr(spark._jvm, f"org.apache.spark.sql.{name}").getAllOptions().mkString(" ") for name in names]
    assert set(" ".join(lists).lower().split()) - set(map(str.lower, KNOWN)) == set()
