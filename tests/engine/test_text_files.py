"""Tests of untidy files that Spark alone would silently misread.

Each must give the results of a tidy file, or an error that names the cause.
"""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_dq_provider import load_rules, validate
from airflow_dq_provider.engine.runtime.session import configured
from tests.support.checking import rule


def run(spark, folder, files, sources=None, rules=None, tables=(), **options):
    """Write `files` under `folder`, validate them, and return the report.

    Each top-level file or folder becomes a table. Without `rules`, each table gets a rule that `id` is not null.
    """
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), folder / name)
        else:
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    found = {
        top.partition(".")[0]: {"path": str(folder / top), "format": name.rpartition(".")[2]}
        for name in files
        for top in [name.partition("/")[0]]
    }
    sources = {name: source | (sources or {}).get(name, {}) for name, source in found.items()}
    rules = rules or [rule("column_values_to_not_be_null", "id", name) for name in sources]
    (folder / "rules").mkdir()
    (folder / "rules/r.json").write_text(json.dumps({"rules": rules, "tables": list(tables)}))
    return validate(load_rules(folder / "rules/r.json"), spark=spark, settings={"sources": sources}, **options)


def rows(report, table):
    return sorted(map(tuple, report.rows[table].passed.collect()), key=repr)


def faults(report):
    return {result.table_name: result.message for result in report.results if not result.success}


def test_a_type_is_guessed_only_where_it_loses_nothing(spark, tmp_path):
    columns = {
        "id": ("1", "-2", "int"),
        "big": ("1", "9007199254740993", "bigint"),
        "ratio": ("0.10000000000000001", "-48.053808600000004", "double"),
        "tiny": ("1.5e-07", "NaN", "double"),
        "amount": ("12345678901234567.89", "1.1", "decimal(19,2)"),
        "flag": ("TRUE", "false", "boolean"),
        "day": ("2024-01-31", "", "date"),
        "moment": ("2024-01-31T10:00:00.123+02:00", "2024-01-31", "timestamp"),
        "spaced": (" 5", "6 ", "int"),
        "zip": ("01234", "1234", "string"),
        "phone": ("+4912345", "1", "string"),
        "seat": ("12F", "12D", "string"),
        "clock": ("08:30", "09:15", "string"),
        "month": ("2024-01", "2024-02", "string"),
        "year": ("2024-01-05", "2024", "string"),
        "no_day": ("2024-02-30", "2024-02-01", "string"),
    }
    first, second, types = zip(*columns.values(), strict=True)
    files = {"t.csv": "\n".join(map(",".join, (columns, first, second))), "own.csv": "id,zip\n31/01/2024,007\n"}

    report = run(spark, tmp_path, files, {"own": {"options": {"dateFormat": "dd/MM/yyyy"}}})

    passed = report.rows["t"].passed
    assert passed.dtypes == list(zip(columns, types, strict=True))
    assert tuple(map(str, passed.select("amount", "spaced", "zip").head())) == ("12345678901234567.89", "5", "01234")
    assert report.rows["own"].passed.dtypes == [("id", "date"), ("zip", "string")]


def test_untidy_files_give_the_rows_of_tidy_ones(spark, tmp_path):
    cases = {
        "endings": ({".csv": "id,v\n1,a\r\n2,\r\n"}, [(1, "a"), (2, None)]),
        "numbers": ({".csv": "id,v\n1,5\r\n2,\r\n"}, [(1, 5), (2, None)]),
        "padded": ({".csv": 'id, v, v\n1, "a, b", 9007199254740993\n  \n'}, [(1, "a, b", 9007199254740993)]),
        "inches": ({".csv": 'id,v\n1,5" pipe\n2,"two,\n"\n'}, [(1, '5" pipe'), (2, "two,\n")]),
        "unnamed": ({"/a.csv": ",id\n0,1\n", "/b.csv": ",id\n0,2\n"}, [(0, 1), (0, 2)]),
        "parted": ({"/n=1/a.csv": "id;v\n1;a\n", "/_logs/a.csv": "x"}, [(1, "a", 1)]),
        "declared": ({"/n=1/a.csv": "v,id\na,1\n"}, [(1, "a", 1)]),
        "twice": ({"/n=7/a.csv": "n,id\n7,1\n"}, [(7, 1)]),
        "data [1]": ({".csv": "id\n1\n"}, [(1,)]),
    }
    files = {name + rest: content for name, (parts, _) in cases.items() for rest, content in parts.items()}
    (tmp_path / "data 1.csv").write_text("other\n2\n")

    report = run(spark, tmp_path, files, {"declared": {"schema": "id INT, v STRING"}})

    assert faults(report) == {}
    assert {name: rows(report, name) for name in cases} == {name: wanted for name, (_, wanted) in cases.items()}


def test_what_cannot_be_read_as_meant_names_its_cause(spark, tmp_path):
    cases = {
        "comma": ({".csv": "id;amount\n1;1,5\n"}, "locale"),
        "latin": ({".csv": "id,v\n1,Müller\n".encode("cp1252")}, "encoding"),
        "wide": ({".csv": "id,v\n1,a\n".encode("utf-16")}, "encoding"),
        "returns": ({".csv": "id,v\n1,a\r2,b\n"}, "end all lines alike"),
        "quotes": ({".csv": 'id,v,w\n1,"oops,x\n,b,x\n4,"again,x\n'}, "never close"),
        "parted": ({"/n=1/a.csv": 'id,v\n1,"oops\n,b\n'}, "never close"),
        "stranger": ({"/a.csv": "ID,Lo,Hi\n1,1,9\n", "/b.csv": "2,1,9\n3,1,9\n"}, "its header is not that of"),
        "headless": ({".csv": "ann@example.com,4111111111111111\nbob@example.com,42\n"}, "header to false"),
        "nested": ({"/a.csv": "id\n1\n", "/late/b.csv": "id\n2\n"}, "late/b.csv; move that file, or set the option"),
        "lines": ({"/a.text": "1\n", "/late/b.text": "2\n"}, "late/b.text; move that file"),
        "unlike": ({"/m=1/a.csv": "id\n1\n", "/n=1/b.csv": "id\n2\n"}, "folders name different columns"),
        "beside": ({"/a.parquet": {"id": [1]}, "/n=1/b.parquet": {"id": [2]}}, "beside/a.parquet"),
        "null": ({".json": '[{"id": 1}, null]'}, "1 of 1 records"),
        "no_number": ({".json": '{"id": 1, "n": 1}\n{"id": 2, "n": ""}\n'}, "1 of 2 records"),
        "latin_json": ({".json": '{"id": "a"}\n{"id": "Müller"}\n'.encode("cp1252")}, "encoding"),
        "glued": ({".json": '{"id": 1}\n{"id": 2}{"id": null}\n'}, "more text after its JSON value"),
        "arrays": ({".json": '[\n{"id": 1}\n]\n[\n{"id": null}\n]\n'}, "not one whole JSON value"),
        "mixed": ({"/a.json": '[\n{"id": 1, "more": "text"}\n]', "/b.json": '{"id": 3}\n{}'}, "mixed/b.json"),
    }
    files = {name + rest: content for name, (parts, _) in cases.items() for rest, content in parts.items()}
    schemas = {"comma": {"schema": "id INT, amount DECIMAL(9,2)"}}

    found = faults(run(spark, tmp_path, files, schemas))

    assert {name: found.get(name) for name, (_, cause) in cases.items() if cause not in found.get(name, "")} == {}
    assert "example.com" not in found["headless"]


def test_files_that_may_be_empty_pass(spark, tmp_path):
    files = {"zero.csv": "", "header.csv": "id\n", "none.json": "[]", "parted/n=1/a.csv": "", "strict.csv": ""}
    names = ["zero", "header", "none", "parted", "strict"]
    rules = [rule("column_values_to_be_increasing", "id", name) for name in names]
    tables = [{"table_name": name, "allow_empty": True} for name in names[:-1]]

    report = run(spark, tmp_path, files, rules=rules, tables=tables)

    assert [result.rule_id for result in report.results if not result.success] == ["strict:empty"]


def test_outputs_have_the_columns_of_every_parquet_file(spark, tmp_path):
    files = {"t/a.parquet": {"id": [1]}, "t/b.parquet": {"id": [2], "email": ["x"]}}
    run(spark, tmp_path, files, {"t": {"clean": str(tmp_path / "clean")}})
    assert pq.read_table(tmp_path / "clean").sort_by("id").to_pydict() == {"id": [1, 2], "email": [None, "x"]}


def test_rows_are_read_in_the_zone_in_which_they_were_judged(spark, tmp_path):
    files = {"t.csv": "id,at\n1,2024-01-01 22:00:00\n2,2023-12-31 22:00:00\n"}
    drop = rule("column_values_to_be_between", "at", fields={"action": "drop"}, min_value="2024-01-01")
    with configured(spark, {"spark.sql.session.timeZone": "America/New_York"}):
        assert [row.id for row in run(spark, tmp_path, files, rules=[drop]).rows["t"].passed.collect()] == [1]


def test_a_rare_encoding_leaves_the_session_as_it_was_and_its_rows_readable(spark, write):
    source = {"path": str(write("t.csv", "id\n€\n".encode("cp1252"))), "options": {"encoding": "windows-1252"}}
    report = validate([rule("column_values_to_be_unique", "id")], settings={"sources": {"t": source}}, spark=spark)
    assert [row.id for row in report.rows["t"].passed.collect()] == ["€"]
    assert spark.conf.get("spark.sql.legacy.javaCharsets", None) is None
