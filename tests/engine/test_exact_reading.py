"""Tests that records, numbers and times are read from files and databases exactly as they were written."""

import gzip
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from sqlalchemy import make_url

from airflow_dq_provider import validate
from airflow_dq_provider.engine.reading.databases import jdbc
from tests.engine.test_file_schemas import sources_of, types_are
from tests.engine.test_text_files import faults, rows, run
from tests.support.checking import PASSED, error, mismatches, rule, unexpected
from tests.support.databases import sql


def test_a_quote_that_hides_records_fails_the_run(spark, tmp_path):
    hiding = {
        "lone.csv": 'id,v\n1,"\n2,ok\n',
        "inches.csv": 'id,v\n1,5"\n2,"oops\n3,ok\n',
        "closed.csv": 'id,v\n1,"oops\n2,ok\n3,5"\n',
        "two_columns.csv": 'sku,desc\nA1,"Pipe\nA2,Bolt\nA3,Nut\nA4,Nail 5"\n',
        "named.csv": 'name,desc\nAnn,"Pipe\nBob,Bolt\nEve,Nail 5"\n',
        "next_code.csv": 'sku,desc,n\nA9,"Pipe,1\nB10,Nail 5",2\n',
        "next_number.csv": 'id,v\n9,"Pipe\n10,Nail 5"\n',
        "next_day.csv": 'day,v\n2024-01-31,"Pipe\n2024-02-05,Nail 5"\n',
        "padded.csv": 'id, v\n1, "Pipe\n2, Nail 5"\n',
        "reopened.csv": 'id,v\n1,"oops\n2,"fine"\n',
        "filtered.csv": 'id,v\n1,ok\n2,"oops\n3,ok\n',
        "undeclared.csv": 'id,v\n1,"oops\n2,ok\n',
        "wide.csv": "id,v\n1,'oops\n2,ok\n".encode("utf-16"),
    }
    sound = {"sound.csv": 'id,v\n1,"\n"\n2,5"\n3,"a\n""b"", c\n4,d"\n5,"Ann\n12 Main St, Springfield 62704"\n'}
    sound |= {
        "address.csv": 'id,name,address\n11,a,"Acme Ltd\n12, MG Road, Pune 411001"\n',
        "unspaced.csv": 'id,name,address\n1,b,"Acme\n\n12,MG Road,Pune 411001"\n',
        "sizes.csv": 'id,desc\nA1,"Sizes\nS,10\nM,12"\nA2,"Acme\nMG Road, Pune\nB2, 411001"\n',
    }
    sources = {
        "filtered": {"filter": "id != 2"},
        "undeclared": {"schema": "id INT"},
        "wide": {"options": {"quote": "'", "encoding": "UTF-16"}},
    }
    found = faults(run(spark, tmp_path, hiding | sound, sources))
    assert {f"{name}.csv": "quote" in text for name, text in found.items()} == dict.fromkeys(hiding, True)


def test_joined_files_give_their_records_and_no_more(spark, tmp_path):
    text = 'id,v\r\n1,5\r\n\ufeff"id",v\n2,\n\r\n3,7\r\n'
    files = {"guessed.csv": text, "declared.csv": text, "lone.csv": "id\r\n1\n\r\nid\n2\r\n", "mac.csv": "id,v\r1,5\r"}

    report = run(
        spark, tmp_path, files | {"swapped.csv": "id,v\n1,a\nv,id\nb,2\n"}, {"declared": {"schema": "id INT, v INT"}}
    )

    assert {name: "header that is repeated" in text for name, text in faults(report).items()} == {"swapped": True}
    assert rows(report, "guessed") == rows(report, "declared") == [(1, 5), (2, None), (3, 7)]
    assert (rows(report, "lone"), rows(report, "mac")) == ([(1,), (2,)], [(1, 5)])


def test_numbers_in_text_files_keep_their_digits(spark, tmp_path):
    tables = {
        "csv": {"a.csv": "a,b,c\n0.7,0.2,0.1\n0.1,0.2,0.7\n"},
        "json": {"a.json": '{"a": 0.7, "b": 0.2, "c": 0.1}\n{"a": 0.1, "b": 0.2, "c": 0.7}'},
        "long": {"a.json": '{"x": {"y": 9007199254740993}}\n{"x": {"y": 9007199254740992}}\n{"x": {"y": 1.5}}'},
        "float": {"a.csv": "x\n9007199254740993\n9007199254740992\n1e-3\n"},
    }
    cases = [
        (each, PASSED)
        for name in ("csv", "json")
        for each in (
            rule("multicolumn_sum_to_equal", table=name, column_list=["a", "b", "c"], sum_total=1),
            rule("column_sum_to_be_between", "a", name, min_value=0.8, max_value=0.8),
            rule("rows_to_satisfy", table=name, expression="a + b + c = 1"),
            types_are(name, a="double", b="double", c="double"),
        )
    ]
    cases.append((rule("column_value_lengths_to_equal", "a", "csv", value=3), PASSED))
    cases.append((rule("column_value_lengths_to_equal", "a", "json", value=3), error("is double")))
    for name, column in (("long", "x.y"), ("float", "x")):
        cases.append((rule("column_values_to_be_unique", column, name), PASSED))
        cases.append((rule("column_values_to_be_between", column, name, max_value=2**53), unexpected(1)))
    assert mismatches(spark, cases, {}, settings=sources_of(tmp_path, tables)) == []


def test_a_sources_query_sees_fractions_as_doubles(spark, tmp_path):
    tables = {"csv": {"a.csv": "price,qty\n0.1,3\n"}, "json": {"a.json": '{"price": 0.1, "qty": 3}'}}
    settings = sources_of(tmp_path, tables) | {"allow_sql_queries": True}
    settings["sources"] |= {f"of_{name}": {"sql": f"SELECT price, price * qty AS total FROM {name}"} for name in tables}
    cases = [(types_are(f"of_{name}", price="double", total="double"), PASSED) for name in tables]
    assert mismatches(spark, cases, {}, settings=settings) == []


def test_long_fractions_in_a_compressed_array_are_refused(spark, tmp_path):
    numbers = {"long": "12345678901234567.89", "usual": "48.053808600000004"}
    text = '[\n{{"x": {}}}, {{"x": 1e-30}}, {{"x": 100}}, {{"x": 0}}\n]'
    tables = {name: {"a.json.gz": gzip.compress(text.format(number).encode())} for name, number in numbers.items()}
    cases = [
        (rule("column_values_to_be_unique", "x", "long"), error("a double would round")),
        (rule("column_values_to_be_unique", "x", "usual"), PASSED),
    ]
    assert mismatches(spark, cases, {}, settings=sources_of(tmp_path, tables)) == []


def test_a_wide_file_of_fractions_is_handed_out_as_doubles(spark, tmp_path):
    names = [f"c{place}" for place in range(30)]
    drops = [rule("column_values_to_be_between", name, fields={"action": "drop"}, min_value=0) for name in names]
    text = "\n".join(map(",".join, (names, ["0.1"] * 30, ["-1"] * 30)))
    assert rows(run(spark, tmp_path, {"t.csv": text}, rules=drops), "t") == [(0.1,) * 30]


def test_a_comma_is_malformed_beside_a_date_in_words(spark, tmp_path):
    files = {"t.json": '{"id": 1.5, "day": "01 Sep 2024"}\n{"id": "1,5", "day": "01 Dec 2024"}'}
    source = {"schema": "id DECIMAL(9,2), day DATE", "options": {"dateFormat": "dd MMM yyyy"}}
    report = run(spark, tmp_path, files, {"t": source})
    assert [(number, day.month) for number, day in rows(report, "t")] == [(Decimal("1.5"), 9)]
    assert "locale" in faults(report)["t"]


def test_lenient_json_is_searched_for_hidden_values(spark, tmp_path):
    files = {"glued.json": "{id: 1}{id: null}\n", "sound.json": "{id: 1, more: {a: [1]}}\n"}
    lenient = {"options": {"allowUnquotedFieldNames": "true"}}
    found = faults(run(spark, tmp_path, files, {"glued": lenient, "sound": lenient}))
    assert {name: "more text after" in text for name, text in found.items()} == {"glued": True}


def test_json_in_utf_16_is_searched_for_hidden_values(spark, tmp_path):
    texts = {
        "glued": '{"id": 1}\n{"id": 2}{"id": null}\n',
        "lines": '{"id": 1, "v": {"w": "\u2222"}}\n{"id": 2}\n',
        "arrays": '[\n{"id": 1}\n]\n[\n{"id": null}\n]\n',
        "array": '[{"id": 1},\r\n{"id": 2, "v": "\u2222"}]\r\n',
    }
    by_line = {"options": {"encoding": "UTF-16LE", "lineSep": "\n"}}
    whole = {"options": {"encoding": "UTF-16", "multiLine": "true"}}
    sources = {"glued": by_line, "lines": by_line, "arrays": whole, "array": whole}
    files = {f"{name}.json": text.encode(sources[name]["options"]["encoding"]) for name, text in texts.items()}
    found = faults(run(spark, tmp_path, files, sources))
    assert {name: "JSON value" in text for name, text in found.items()} == {"glued": True, "arrays": True}


def test_a_time_in_a_skipped_hour_is_not_moved(spark, tmp_path):
    text = "id,at\n1,2026-03-29 02:30:00\n2,2026-03-29 03:30:00\n"
    clocks = [datetime.fromisoformat(line[2:]) for line in text.splitlines()[1:]]
    instants = pa.array([each.replace(tzinfo=UTC) for each in clocks])
    tables = {
        "guessed": {"a.csv": text},
        "orc": {"a.orc": {"at": clocks, "instant": instants}},
        "declared": {"a.csv": text},
        "json": {"a.json": '{"at": ["2026-03-29T02:30:00"]}'},
        "sound": {"a.csv": "id,at\n1,2026-03-29T01:30:00Z\n2,2026-03-29 03:30:00\n"},
    }
    schemas = {name: {"schema": "id INT, at TIMESTAMP"} for name in ("declared", "sound")}
    settings = sources_of(tmp_path, tables, json={"schema": "at ARRAY<TIMESTAMP>"}, **schemas)
    rules = [
        rule("rows_to_satisfy", table=name, expression="minute(at) = 30 AND hour(at) IN (2, 3)")
        for name in ("guessed", "orc")
    ]
    rules += [rule("column_values_to_be_unique", "at", name) for name in ("guessed", "orc")]
    rules += [
        rule("column_min_to_be_between", "instant", "orc", min_value="2026-03-29T02:30Z", max_value="2026-03-29T02:30Z")
    ]
    rules += [rule("column_to_exist", "at", name) for name in ("declared", "json", "sound")]

    found = faults(validate(rules, spark=spark, settings=settings | {"time_zone": "Europe/Berlin"}))

    assert {name: "skipped; declare" in text for name, text in found.items()} == {"declared": True, "json": True}


@pytest.mark.slow
@pytest.mark.parametrize("machine_zone", [None, "UTC"])
def test_a_databases_time_with_no_zone_is_read_as_stored(spark, postgres_url, monkeypatch, machine_zone):
    # The tests' JVM runs in Kathmandu's time zone, where 00:05 on 1 January 1986 did not exist. Reading that time must
    # not shift it.
    clock = "2026-12-14 10:00:00" if machine_zone else "1986-01-01 00:05:00"
    if machine_zone:
        monkeypatch.setattr(jdbc, "_machine_zone", lambda _: machine_zone)
    sql(postgres_url, f"CREATE TABLE times AS SELECT timestamp '{clock}' AS at, timestamptz '{clock}Z' AS instant")
    url = make_url(postgres_url)
    login = {"url": f"jdbc:postgresql://127.0.0.1:{url.port}/{url.database}", "user": url.username}
    source = {"format": "jdbc", "options": login | {"password": url.password, "dbtable": "times"}}
    cases = [(rule("rows_to_satisfy", expression=f"string({name}) = '{clock}'"), PASSED) for name in ("at", "instant")]
    assert mismatches(spark, cases, {}, settings={"sources": {"t": source}}) == []
