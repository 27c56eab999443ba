"""Tests of tables whose files differ in columns: schema rules judge each file, and other rules see all columns."""

from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import orc, parquet

from airflow_dq_provider.checks.catalogue.schema import names_type
from airflow_dq_provider.engine.reading.files import listing
from airflow_dq_provider.engine.reading.files.folder_filters import loosened
from tests.support.checking import PASSED, check, error, mismatches, rule, unexpected


@pytest.fixture(params=["local", "remote"])
def anywhere(request, monkeypatch):
    """Run a test twice: on local files, and as if on a cluster, where only Spark can open the files."""
    if request.param == "remote":
        monkeypatch.setattr(listing, "is_connect", lambda _: True)


def sources_of(folder, tables, **more):
    """Write each table's files under `folder`, and return settings that have the tables as sources.

    `tables` maps a table's name to a mapping of file names to contents. The files' extension gives the format.
    """
    for table, files in tables.items():
        for name, content in files.items():
            (file := folder / table / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, dict):
                (orc if file.suffix == ".orc" else parquet).write_table(pa.table(content), file)
            else:
                file.write_bytes(content if isinstance(content, bytes) else content.encode())
    formats = {table: next(iter(files)).split(".")[1] for table, files in tables.items()}
    return {"sources": {t: {"path": str(folder / t), "format": formats[t], **more.get(t, {})} for t in tables}}


def fails_in(file):
    return {"status": "failed", "message": f"/{file}, "}


def types_are(table, **columns):
    return rule("table_schema_to_match", table=table, columns=columns)


def test_a_parquet_or_orc_file_whose_columns_drifted_is_named(spark, tmp_path, anywhere):
    good = {"id": [1], "amt": [5]}
    tables = {
        "same": {f"day={day}/a.parquet": good for day in range(5)},
        "dropped": {f"{place}.parquet": good for place in range(4)} | {"z.parquet": {"id": [2]}},
        "renamed": {"a.orc": good, "b.orc": {"id": [2], "amount": [-5]}},
        "retyped": {"n=1/a.parquet": good, "n=2/b b.parquet": {"id": pa.array([2], pa.int32()), "amt": ["x"]}},
        "untyped": {"a.parquet": {"id": [1], "note": pa.nulls(1)}, "b.parquet": {"id": [2], "note": ["x"]}},
        "declared": {"a.parquet": {"id": [1], "amount": [5]}},
        "cut": {"a.parquet": good, "b.parquet": b""},
    }
    settings = sources_of(tmp_path, tables, declared={"schema": "id BIGINT, amt BIGINT"})
    cases = [
        (types_are("same", id="bigint", amt="bigint", day="int"), PASSED),
        (types_are("dropped", id="bigint", amt="bigint"), fails_in("z.parquet")),
        (rule("column_to_exist", "id", "dropped"), PASSED),
        (rule("table_columns_to_match_ordered_list", table="renamed", column_list=["id", "amt"]), fails_in("b.orc")),
        (rule("column_values_to_be_between", "amount", "renamed", min_value=0), unexpected(1)),
        (rule("column_type_to_be", "id", "retyped", type_="LongType"), fails_in("b b.parquet")),
        (rule("column_sum_to_be_between", "id", "retyped", min_value=3, max_value=3), PASSED),
        (rule("column_sum_to_be_between", "n", "retyped", min_value=3, max_value=3), PASSED),
        (rule("column_values_to_be_unique", "amt", "retyped"), error("write all files with one type")),
        (types_are("untyped", id="bigint", note="string"), PASSED),
        (rule("column_values_to_not_be_null", "note", "untyped"), unexpected(1)),
        (rule("column_to_exist", "amt", "declared"), {"status": "failed"}),
        (rule("column_to_exist", "id", "cut"), error("b.parquet has no bytes")),
    ]
    assert mismatches(spark, cases, {}, settings=settings) == []


def test_an_empty_file_is_a_fault_only_if_it_is_named_as_data(spark, tmp_path, anywhere):
    good = {"id": [1]}
    tables = {
        "marked": {"a.parquet": good, "b.parquet": good, "READY": b"", "done.flag": b"", "a.parquet.done": b""},
        "part": {"a.parquet": good, "part-1": b""},
        "hive": {"000000_0": good, "000001_0": b""},
    }
    settings = sources_of(tmp_path, {name: {"a.parquet": good} | files for name, files in tables.items()})
    cases = [
        (types_are("marked", id="bigint"), PASSED),
        (rule("column_sum_to_be_between", "id", "marked", min_value=2, max_value=2), PASSED),
        (rule("column_to_exist", "id", "part"), error("part-1 has no bytes")),
        (rule("column_to_exist", "id", "hive"), error("000001_0 has no bytes")),
    ]
    assert mismatches(spark, cases, {}, settings=settings) == []


def test_a_csv_or_json_file_whose_columns_drifted_is_named(spark, tmp_path, anywhere):
    tables = {
        "renamed": {"a.csv": "id,amt\r\n1,5\r\n", "b.csv": "amount,id\n-5,2\n", "c.csv": ""},
        "retyped": {"a.csv": "id,amt\n1,5\n", "b.csv": "id,amt\n2.5,x\n"},
        "declared": {"a.csv": "id,amt\n1,5\n", "b.csv": "id,amt\n2,x\n"},
        "keys": {"a.json": '{"id": 1, "v": 1.5}', "b.json": '{"id": 2, "v": 1}', "c.json": '{"id": 3, "v": null}'},
        "lost": {"a.json": '{"id": 1, "v": "x"}', "b.json": '{"id": 2}'},
        "quoted": {"a.json": '{"id": "1"}', "b.json": '{"id": 2}'},
        "cut": {"a.json": '{"id": 1}', "b.json.gz": b""},
    }
    schemas = {"declared": {"schema": "id INT, amt INT"}, "lost": {"schema": "id INT, v STRING"}}
    cases = [
        (types_are("renamed", id="int", amt="int"), fails_in("b.csv")),
        (rule("column_values_to_be_between", "amount", "renamed", min_value=0), unexpected(1)),
        (rule("column_sum_to_be_between", "id", "renamed", min_value=3, max_value=3), PASSED),
        (types_are("retyped", id="double", amt="int"), fails_in("b.csv")),
        (types_are("retyped", id="double", amt="string"), PASSED),
        (types_are("declared", id="int", amt="int"), fails_in("b.csv")),
        (types_are("keys", id="bigint", v="double"), PASSED),
        (types_are("lost", id="int", v="string"), fails_in("b.json")),
        (types_are("quoted", id="string"), fails_in("b.json")),
        (types_are("quoted", id="bigint"), fails_in("a.json")),
        (rule("column_to_exist", "id", "cut"), error("b.json.gz has no bytes")),
    ]
    assert mismatches(spark, cases, {}, settings=sources_of(tmp_path, tables, **schemas)) == []


def test_a_filter_spares_folders_only_by_partition_columns(spark, tmp_path):
    files = {"n=1/a.parquet": {"old": [1]}, "n=2/a.parquet": {"id": [1]}}
    filters = {
        "spared": ("n = 2", PASSED),
        "both": ("id > 0 AND n BETWEEN 2 AND 3", PASSED),
        "renamed": ("id > 0", fails_in("n=1/a.parquet")),
        "either": ("n = 2 OR id > 0", fails_in("n=1/a.parquet")),
        "beside": ("n = 2 AND id > 0", fails_in("b.parquet")),
    }
    tables = dict.fromkeys(filters, files) | {"beside": files | {"n=2/b.parquet": {"old": [1]}}}
    tables["text"] = {"n=1/a.csv": "id,old\n1,1\n", "n=2/a.csv": "id,v\n1,1\n", "n=3/a.csv": "id,new\n1,1\n"}
    filters["text"] = ("n > 1 AND v = 1", fails_in("n=3/a.csv"))
    settings = sources_of(tmp_path, tables, **{name: {"filter": text} for name, (text, _) in filters.items()})
    cases = [
        (rule("column_to_exist", "v" if name == "text" else "id", name), each) for name, (_, each) in filters.items()
    ]
    assert mismatches(spark, cases, {}, settings=settings) == []


@pytest.mark.parametrize(
    ("condition", "wanted"),
    [
        ("n BETWEEN 1 AND 2 AND x = 'a AND b'", "(n BETWEEN 1 AND 2) AND (true)"),
        ("(n = 1 AND x) OR (n = 2)", "((n = 1) AND (true)) OR ((n = 2))"),
        ("NOT (n = 1 AND x)", "true"),
        ("(n = 1 AND x) = (x AND n = 2)", "true"),
        ("CASE WHEN x AND n = 1 AND x THEN false ELSE true END", "true"),
    ],
)
def test_a_loosened_filter_keeps_what_partition_columns_decide(condition, wanted):
    assert loosened(condition, lambda text: "x" not in text) == wanted


def test_a_lost_header_is_quoted_nowhere(spark, tmp_path):
    text = "7,CANARY@example.org,emily_CANARY\n8,b,c\n"
    tables = {name: {"a.csv": text} for name in ("t", "declared")}
    settings = sources_of(tmp_path, tables, declared={"schema": "id INT, email STRING, name STRING"})
    settings["sources"]["query"] = {"sql": "SELECT * FROM t"}
    rules = [
        each
        for table in settings["sources"]
        for each in (
            rule("table_columns_to_match_set", table=table, column_set=["id", "email", "name"]),
            rule("table_columns_to_match_ordered_list", table=table, column_list=["id", "email"]),
            types_are(table, email="string"),
            rule("column_values_to_not_be_null", "email", table),
            rule("rows_to_satisfy", table=table, expression="email IS NOT NULL"),
        )
    ]
    results = check(spark, rules, {}, settings=settings | {"allow_sql_queries": True})
    assert [each for each in results if each.success or "canary" in each.model_dump_json().lower()] == []


def test_char_and_varchar_match_themselves(spark):
    spark.sql("CREATE TABLE padded (s VARCHAR(30), c CHAR(3), n STRUCT<v: VARCHAR(2)>) USING parquet")
    cases = [
        (types_are("padded", s="varchar(30)", c="CHAR(3)", n="struct<v: varchar(2)>"), PASSED),
        (types_are("padded", s="string", c="char", n="struct<v:string>"), PASSED),
        (types_are("padded", s="varchar(31)"), {"status": "failed", "message": "s is varchar(30), not varchar(31)"}),
        (rule("column_type_to_be", "n.v", "padded", type_="VarcharType"), PASSED),
        (rule("column_type_to_be", "s", "padded", type_="CharType"), {"status": "failed"}),
    ]
    try:
        assert mismatches(spark, cases, {}) == []
    finally:
        spark.sql("DROP TABLE padded")


def test_every_type_matches_its_name_in_sql(spark):
    names = [
        *("BYTE", "SHORT", "INTEGER", "LONG", "REAL", "DOUBLE", "NUMERIC(5)", "DEC(9, 2)", "BOOLEAN", "BINARY", "VOID"),
        *("DATE", "TIMESTAMP_LTZ", "TIMESTAMP_NTZ", "VARIANT", "INTERVAL", "INTERVAL DAY TO SECOND", "INTERVAL YEAR"),
        *("STRING COLLATE UTF8_LCASE", "MAP<STRING, ARRAY<INTERVAL DAY>>", "STRUCT<long LONG, day INT, `a b`: DATE>"),
    ]
    table = spark.range(1).selectExpr(*(f"CAST(NULL AS {name}) AS c{place}" for place, name in enumerate(names)))
    cases = [(types_are("t", **{f"c{place}": name for place, name in enumerate(names)}), PASSED)]
    cases += [
        (rule("column_type_to_be", each.name, type_=type(each.dataType).__name__), PASSED) for each in table.schema
    ]
    assert mismatches(spark, cases, {"t": table}) == []


@pytest.mark.parametrize(
    ("name", "actual"),
    [("interval day", "interval day to second"), ("decimal(10)", "decimal(10,2)"), ("timestamp", "timestamp_ntz")],
)
def test_a_similar_type_does_not_match(name, actual):
    assert not names_type(name, actual)


@pytest.mark.parametrize("engine", ["spark", "sail"])
def test_the_statistics_of_decimals_in_bytes_are_not_trusted(engine, request, tmp_path, monkeypatch):
    spark = request.getfixturevalue(engine)
    monkeypatch.setattr("airflow_dq_provider.engine.reading.files.layout.SMALL_BYTES", 0)
    amounts = {"v": pa.array([Decimal("-7.77"), Decimal("1.00"), Decimal("9.00")], pa.decimal128(9, 2))}
    settings = sources_of(tmp_path, {name: {"a.parquet": amounts} for name in ("t", "cut")}, cut={"filter": "v < 0"})
    least, wrong = ((cents).to_bytes(4, signed=True) for cents in (-777, 100))
    for file in tmp_path.glob("*/a.parquet"):
        content = file.read_bytes()
        footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
        file.write_bytes(content[:footer] + content[footer:].replace(least, wrong))
        assert parquet.read_metadata(file).row_group(0).column(0).statistics.min == 1
    cases = [(rule("column_values_to_be_between", "v", name, min_value=0), unexpected(1)) for name in ("t", "cut")]
    assert mismatches(spark, cases, {}, settings=settings) == []
