"""Tests that Sail reads a CSV or JSON file with the same types and rows as Spark, or gives an error with a remedy."""

import gzip

import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.engine.reading.files import fetched_files
from airflow_dq_provider.engine.runtime import copies
from airflow_dq_provider.engine.runtime.session import functions_for
from tests.engine.test_file_schemas import fails_in, sources_of, types_are
from tests.support.checking import PASSED, error, mismatches, rule, unexpected

GUESSED = {
    "id": ("1", "-2"),
    "big": ("1", "9007199254740993"),
    "ratio": ("0.10000000000000001", "-48.053808600000004"),
    "tiny": ("1.5e-07", "NaN"),
    "amount": ("12345678901234567.89", "1.1"),
    "kept": ("1234567890123.456", ".5"),
    "flag": ("TRUE", "false"),
    "day": ("2024-1-31", ""),
    "moment": ("2024-01-31T10:00:00+02:00", "2024-01-31"),
    "no_seconds": ("2024-01-31T10:00+02:00", ""),
    "twice": ("2024-10-27 02:30", "2099-12-31 23:59:59.5"),
    "skipped": ("2024-03-31 02:30:00", "2024-03-31"),
    "spaced": (" 5", "6 "),
    "zip": ("01234", "1234"),
    "arabic": ("1\u0662", "3"),
    "no_day": ("2024-02-30", "2024-02-01"),
    "nothing": ("", '""'),
}
TYPES = "id INT, n DECIMAL(9,2), x DOUBLE, ok BOOLEAN, day DATE, at TIMESTAMP, v STRING"
FORMATS = {"dateFormat": "dd/MM/yyyy", "timestampFormat": "dd/MM/yyyy HH:mm"}
DATED = "day,at,n,v,iso,isot\n31/01/2024,27/10/2024 02:30,1,2024,2024-01-31,2024-01-31 10:00\n,,2,x,,\n"
# Spark and Sail must read these tables alike. Each entry holds the content of one file (or a mapping of file names to
# contents), and the further settings of the table's source.
ALIKE = {
    "guessed.csv": ("\n".join(map(",".join, (GUESSED, *zip(*GUESSED.values(), strict=True)))), {}),
    "quotes.csv": ('\ufeffid,"v,w"\r\n1,"a ""b""\r\nc"\r\n\r\n2,""\n  \n3,5" x\n,\nid,"v,w"\n4, z ', {}),
    "null.csv": ('id,v,w\n1,NA,a\nNA,"",BANANA\n3,,"NA"\n', {"options": {"nullValue": "NA"}}),
    "padded.csv": ('id, v, V\n1, "a, b", 9\n', {}),
    "lone.csv": ("v\na\n\n  \nb\n", {}),
    "mac.csv": ("id;v\r1;a,b\r", {}),
    "bare.csv": ("1|a\n2|b\n", {"options": {"header": False, "sep": "|"}}),
    "escaped.csv": ('#x\nid,v\n1,"a\\"b\\\\"\n#"\n2,c\\d\n', {"options": {"escape": "\\", "comment": "#"}}),
    "western.csv": ("id,Größe €\n1,“Müller” €\n".encode("cp1252"), {"options": {"encoding": "windows-1252"}}),
    "wide.csv": ("id\tv\r\n1\té\r\n".encode("utf-16"), {"options": {"encoding": "UTF-16"}}),
    "packed.csv.gz": (gzip.compress(b"id\n1\n"), {}),
    "titled.csv.gz": (gzip.compress(b'"Acme" sales,,\r\n\r\n,,\r\nid,v,\r\n,,\r\n1,a,\r\n'), {"header_row": 4}),
    "excel.csv": ("sep=;\r\nid;a,b,c\r\n1;x\r\n", {}),
    "dated.csv": (DATED, {"options": FORMATS}),
    "days.csv": (DATED, {"options": {"dateFormat": "dd/MM/yyyy"}}),
    "declared.csv": (
        "v,id,n,x,ok,day,at\na,+1,1e2,-Inf,True,2024-01-31,2024-01-31T10:00:00Z\n,,1.555,1e3,,,2024-01-31\n",
        {"schema": TYPES},
    ),
    "exponent.csv": ("n\n1.234567890123456789e3\n-5E-2\n", {"schema": "n DECIMAL(30,18)"}),
    "formats.csv": (DATED, {"schema": "day DATE, at TIMESTAMP", "options": FORMATS}),
    "parted.csv": (
        {"n=007/d=2024-01-31/k=a%3Ab/a.csv": "id,v\n1,a\n", "n=8/d=2024-02-01/k=1/a.csv": "w,id\nb,2\n"},
        {},
    ),
    "lines.json": (
        '{"id": 1, "b": 1.50, "m": 1, "n": null, "e": {}, "s": {"z": 1, "y": [1, 2.5]}, "t": "2024-01-31"}\n\n'
        '{"id": 2, "b": 12345678901234567.89, "m": "x", "h": 99999999999999999999, "f": 1e-3, "t": "", "o": true}',
        {},
    ),
    "array.json": ('[\n{"id": 1, "a": [{"x": 0.1}, null]},\n{"id": 2, "a": []}\n]', {}),
    "typed.json": (
        {"day=1/a.json": '{"id": 1, "n": "1.5", "x": 2, "ok": true, "at": "2024-01-31T10:00:00", "v": 1.50}'},
        {"schema": "id INT, n DECIMAL(9,2), x DOUBLE, ok BOOLEAN, at TIMESTAMP, v STRING, no DATE"},
    ),
    "nested.json": (
        '{"m": {"a": 1}, "d": ["31/01/2024"]}',
        {"schema": "m MAP<STRING,INT>, d ARRAY<DATE>", "options": FORMATS},
    ),
}


def settings_of(folder, tables):
    files = {
        name.partition(".")[0]: given if isinstance(given, dict) else {name: given}
        for name, (given, _) in tables.items()
    }
    more = {name.partition(".")[0]: source for name, (_, source) in tables.items()}
    return sources_of(folder, files, **more) | {"time_zone": "Europe/Berlin"}


def checked(spark, settings):
    rules = [rule("table_row_count_to_be_between", table=name, min_value=1) for name in settings["sources"]]
    report = validate(rules, spark=spark, settings=settings)
    return report, {result.table_name: result.message for result in report.results if not result.success}


def test_well_formed_files_give_the_same_types_and_rows(spark, sail, tmp_path):
    settings = settings_of(tmp_path, ALIKE)

    def tables_on(engine):
        report, faults = checked(engine, settings)
        assert faults == {}
        with functions_for(engine):
            frames = {name: report.rows[name].passed for name in settings["sources"]}
            return {name: (frame.dtypes, sorted(map(repr, frame.collect()))) for name, frame in frames.items()}

    on_sail = tables_on(sail)
    assert on_sail == tables_on(spark)
    assert on_sail["western"][1] == ["Row(id=1, Größe €='“Müller” €')"]
    assert on_sail["titled"][1] == ["Row(id=1, v='a', _c2=None)", "Row(id=None, v=None, _c2=None)"]
    assert on_sail["excel"][1] == ["Row(id=1, a,b,c='x')"]


def test_no_malformed_file_passes_on_sail(sail, tmp_path):
    cases = {
        "short.csv": ("id,v\n1,a\n2\n", {}, "too few or too many cells, first record 2"),
        "title.csv": ("Sales\nid,v\n1,a\n", {}, "header_row"),
        "open.csv": ('id,v\n1,"oops\n2,ok\n', {}, "never close"),
        "after.csv": ('id,v\n1,"a"b\n', {}, "text after a cell's closing quote"),
        "closed.csv": ('id,v\n1,"oops\n2,ok\n3,5"\n', {}, "close the quote that takes in whole records"),
        "by_line.csv": ('id,v\n1,"a\nb"\n', {"options": {"multiLine": False}}, "Spark with Java"),
        "returns.csv": ("id,v\n1,a\r2,b\n", {}, "do not end alike"),
        "latin.csv": ("id,v\n1,Müller\n".encode("cp1252"), {}, "encoding"),
        "wrong.csv": ("id\n1\n1.5\n 2\n", {"schema": "id INT"}, "2 of 3 records"),
        "comma.csv": ("id;n\n1;1,5\n", {"schema": "id INT, n DECIMAL(9,2)"}, "1 of 1 records"),
        "skipped.csv": ("at\n2024-03-31 02:30:00\n", {"schema": "at TIMESTAMP"}, "skipped; declare"),
        "locale.csv": ("id\n1\n", {"options": {"locale": "de-DE"}}, "option locale; remove it, or run it on Spark"),
        "cut.csv.gz": (gzip.compress(b"id\n1\n")[:-9], {}, "not whole gzip"),
        "glued.json": ('{"id": 1}\n{"id": 2}{"id": null}\n', {}, "malformed at line 2"),
        "null.json": ('[{"id": 1}, null]', {}, "malformed at line 1"),
        "empty.json": ('{"n": 1}\n{"n": ""}\n', {}, "1 of 2 records"),
        "quoted.json": ('{"n": ["1"]}\n{"n": [1.5]}\n{"n": [1]}', {"schema": "n ARRAY<INT>"}, "2 of 3 records"),
        "shapes.json": ('{"n": 1}\n{"n": {"a": 1}}\n', {}, "Spark with Java"),
    }
    _, faults = checked(sail, settings_of(tmp_path, {name: case[:2] for name, case in cases.items()}))
    wanted = {name.partition(".")[0]: cause for name, (_, _, cause) in cases.items()}
    assert {name: faults.get(name) for name, cause in wanted.items() if cause not in faults.get(name, "")} == {}


def test_rows_keep_their_stored_order_on_sail(sail, tmp_path):
    tables = {
        "csv": {"a.csv": "id,v\n1,a\n2,a\n", "b.csv": "v,id\na,3\n", "c.csv": "id,v\n4,a\n0,a\n"},
        "json": {"a.json": '{"id": 1}\n{"id": 2}', "b.json": '{"id": 3}\n{"id": 0}'},
    }
    cases = [(rule("column_values_to_be_increasing", "id", name), unexpected(1)) for name in tables]
    assert mismatches(sail, cases, {}, settings=sources_of(tmp_path, tables)) == []


def test_schema_rules_judge_each_file_on_sail(sail, tmp_path):
    csv = {"day=1/a.csv": "id\n1\n", "day=2/b.csv": "id\nx\n"}
    tables = {"csv": csv, "chosen": csv, "json": {"a.json": '{"id": 1}', "b.json": '{"id": "1"}'}}
    declared = {"schema": "id INT"}
    settings = sources_of(tmp_path, tables, csv=declared, chosen=declared | {"filter": "day = 1"}, json=declared)
    cases = [
        (types_are("csv", id="int", day="int"), fails_in("b.csv")),
        (types_are("chosen", id="int", day="int"), PASSED),
        (types_are("json", id="int"), fails_in("b.json")),
    ]
    assert mismatches(sail, cases, {}, settings=settings) == []


@pytest.mark.parametrize(("limit", "wanted"), [(2**20, PASSED), (2**10, error("convert it to Parquet"))])
def test_a_file_is_sent_in_pieces_up_to_a_limit(sail, tmp_path, monkeypatch, limit, wanted):
    monkeypatch.setattr(fetched_files, "MOST_BYTES", limit)
    monkeypatch.setattr(copies, "_MESSAGE_BYTES", 2**15)
    monkeypatch.setattr(fetched_files, "on_this_machine", lambda *_: ())
    settings = sources_of(tmp_path, {"t": {"a.csv": "\n".join(["id", *map(str, range(20_000))])}})
    total = sum(range(20_000))
    cases = [(rule("column_sum_to_be_between", "id", min_value=total, max_value=total), wanted)]
    assert mismatches(sail, cases, {}, settings=settings) == []
