"""Tests that the engine's shortcuts, such as answering a rule from Parquet footers, never change a result.

The shortcuts are forced on for small tables, and the results are compared with those of a run without them.
"""

import logging
import math
import os
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.checks.sql.columns import STRING, Value
from airflow_dq_provider.checks.sql.patterns import Pattern
from airflow_dq_provider.checks.sql.tree import Sql
from airflow_dq_provider.engine.reading.columnar.columnar_files import read_columnar
from airflow_dq_provider.engine.reading.files import layout
from airflow_dq_provider.engine.reading.files.parquet_schema import known_schema
from airflow_dq_provider.engine.shortcuts import (
    common_matches,
    distinct_values,
    footers,
    large_sets,
    plan,
    similar_columns,
)
from airflow_dq_provider.engine.shortcuts.regexes import spelled_out
from airflow_dq_provider.settings.sources import Source
from tests.support.checking import check, counting_jobs, rule

REGEXES = ["^[a-c]+$", r"^[^a-c\d]", r"[\w-]{3}", "(?i)^[a-c]+$", r"\[a-c]", "[a-z&&[^b]]", "[+-9a-b]$"]
POOLS = {
    "n": (pa.int32(), [-5, 0, 3, 9]),
    "m": (pa.int32(), [1, 2, 7, None]),
    "unsigned": (pa.uint32(), [1, 2**32 - 1]),
    "money": (pa.decimal128(20, 2), [Decimal("-1.25"), Decimal("0.00"), Decimal("8.99"), None]),
    "price": (pa.decimal128(18, 8), [Decimal("-5.00000001"), Decimal("-5"), Decimal("8.99"), Decimal("8.99000001")]),
    "real": (pa.float64(), [0.0, 1.5, math.nan, None]),
    "day": (pa.date32(), [date(2024, 1, 1), date(2024, 3, 1)]),
    "at": (pa.timestamp("us", "UTC"), [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=n) for n in (0, 60)]),
    "text": (pa.string(), ["abc"] * 12 + ["cab", "ABC", "é😀é", "a-1", "[a-c]", "", "z" * 5000, None]),
    "least": (pa.int32(), [-6, -7]),
    "nine": (pa.int32(), [9, 12, None]),
    "cents": (pa.decimal128(20, 0), [Decimal(9), Decimal(1000)]),
    "void": (pa.int64(), [None]),
}


def write(draw, path, without=(), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {name: pa.array(draw.choices(pool, k=60), kind) for name, (kind, pool) in POOLS.items()}
    table = pa.table({name: values for name, values in columns.items() if name not in without})
    pq.write_table(table, path, row_group_size=7, **options)


def tables_in(spark, folder, draw):
    for part in "ab":
        write(draw, folder / f"whole/{part}.parquet")
        write(draw, folder / f"unmeasured/{part}.parquet", write_statistics=part == "a")
        write(draw, folder / f"mixed/{part}.parquet", without=["n"] if part == "b" else [])
        # The column `n` is both in the file and in the folder's name. Spark takes the folder's value, so the file's
        # statistics for `n` are misleading.
        write(draw, folder / f"parted/n={50 + ord(part)}/0.parquet")
    whole = spark.read.parquet(str(folder / "whole"))
    return {name: folder / name for name in ("unmeasured", "mixed", "parted")} | {
        "whole": whole,
        "filtered": whole.where("m = 1"),
        "changed": whole.withColumn("n", whole.n * 100),
    }


def rules_for(table, draw):
    between = "column_values_to_be_between"
    rules = [rule("column_values_to_not_be_null", column, table) for column in POOLS]
    for column in ("n", "m", "unsigned", "money", "price", "real", "void"):
        rules.append(rule(between, column, table, min_value=-5, max_value=9))
        rules.append(rule(between, column, table, max_value=draw.choice([2, 8.99, 9]), strict_max=True))
    rules += [
        rule(between, column, table, max_value=f"2024-03-0{n}", strict_max=True)
        for column in ("day", "at")
        for n in "12"
    ]
    rules += [
        rule(f"column_values_to_{draw.choice(['', 'not_'])}match_regex", "text", table, regex=each) for each in REGEXES
    ]
    rules += [
        rule("column_value_lengths_to_be_between", "text", table, min_value=low, max_value=9) for low in (1, 3, 4)
    ]
    pairs = [("nine", "n"), ("nine", "m"), ("n", "m"), ("money", "cents"), ("cents", "money"), ("nine", "void")]
    rules += [
        rule("column_pair_values_a_to_be_greater_than_b", table=table, column_A=a, column_B=b, or_equal=or_equal)
        for a, b in pairs
        for or_equal in (False, True)
    ]
    sets = {"text": ["cab", "é😀é", "'"], "real": ["NaN", 0], "day": ["2024-03-01", "2025-01-01"], "money": [8.99, 1]}
    rules += [rule("column_values_to_be_in_set", column, table, value_set=values) for column, values in sets.items()]
    return [
        *rules,
        rule("column_values_to_be_unique", "least", table, row_condition="real > 100"),
        rule("column_values_to_not_be_null", "m", table, row_condition="real > 100"),
        rule("column_distinct_values_to_be_in_set", "m", table, value_set=[1, 2]),
    ]


def answers(spark, rules, tables, **settings):
    results = check(spark, rules, tables, settings=settings)
    assert [result.message for result in results if result.status == "error"] == []
    return [
        (str(each), r.element_count, r.missing_count, r.unexpected_count)
        for each, r in zip(rules, results, strict=True)
    ]


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(layout, "SMALL_BYTES", 0)
    monkeypatch.setattr(layout, "LEAST_BYTES_TO_SAMPLE", 0)
    monkeypatch.setattr(distinct_values, "LEAST_ROWS_A_GROUP", 1)
    monkeypatch.setattr(large_sets, "MIN_MEMBERS", 2)
    return monkeypatch


def spy(monkeypatch, module, name):
    """Wrap the function `name` of a module, and return a list that collects what each call of it returns."""
    given, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: given.append(real(*args)) or given[-1])
    return given


@pytest.fixture
def draw():
    """Give a random generator with a new seed, and print the seed. To repeat a failure, set SHORTCUTS_SEED to it."""
    seed = int(os.environ.get("SHORTCUTS_SEED") or random.randrange(10**9))
    print(f"SHORTCUTS_SEED={seed}")
    return random.Random(seed)


def test_each_shortcut_gives_the_plain_plans_results(spark, tmp_path, as_if_large, caplog, draw):
    tables = tables_in(spark, tmp_path, draw)
    rules = [each for table in tables for each in rules_for(table, draw)]
    with caplog.at_level(logging.DEBUG, "airflow_dq_provider.plan"):
        quick = answers(spark, rules, tables)
    as_if_large.setattr(similar_columns, "MIN_COLUMNS", 1)
    as_if_large.setattr(plan, "MOST_IN_A_COLUMNAR_SCAN", 20)
    whole = [each for each in rules if each["table_name"] == "whole"]
    with caplog.at_level(logging.DEBUG, "airflow_dq_provider.plan"):
        unpivoted = answers(spark, whole, tables)
    as_if_large.undo()
    small = answers(spark, whole, tables)
    plain = answers(spark, rules, tables, shortcuts=False)

    assert quick == plain
    assert unpivoted == small == [answer for each, answer in zip(rules, plain, strict=True) if each in whole]
    steps = {record.args[:2] for record in caplog.records if record.name.endswith("plan")}
    assert {name for name, title in steps if title == "file statistics"} >= {"whole", "unmeasured", "mixed", "parted"}
    assert any("like columns" in title for _, title in steps)
    assert {name for name, title in steps if "distinct values" in title} >= {"whole", "filtered", "changed"}
    in_groups, in_the_scan = plain[len(whole) - 3], plain[len(whole) - 2]
    assert in_groups[3] == in_the_scan[1] > 0, "a filter lost the NaN rows, which statistics do not show"


def test_shortcuts_for_patterns_and_lengths_give_the_plain_plans_results(spark, tmp_path, as_if_large, draw):
    endings = [b"", b"a", b"b", b"1", b" ", b"\n", b"\xff", b"\xe2\x80", *(each.encode() for each in "é😀\u2028\x85")]
    texts = [
        draw.choice([b"ab"] * 9 + [b"", b"1"]) + b"".join(draw.choices(endings, k=draw.randrange(5)))
        for _ in range(3000)
    ]
    regexes = ["^ab", "^a?b", "ab", "^1|b", r"^ab\b", "^ab$", "^ab(?!1)", "^[ab]++1?[ab]", r"^a\D{1}", r"^ab\z"]
    whole = [r"^[ab1 ]+$", r"^\w*$", "^.*$", "^[^1]*$", "^[abé]*$", r"^\S*$", "^ab|1$", "^?b*$", r"^[\w\s]*$"]
    columns = {f"c{place}": regex for place, regex in enumerate(whole)}
    values = pa.array([*texts, None], pa.binary()).view(pa.string())
    pq.write_table(pa.table(dict.fromkeys(columns, values)), tmp_path / "t.parquet")
    rules = [rule("column_values_to_match_regex", "c0", regex=regex) for regex in regexes]
    for column, regex in columns.items():
        rules.append(rule("column_values_to_match_regex", column, regex=regex))
        rules += [rule("column_value_lengths_to_be_between", column, min_value=low, max_value=8) for low in (4, 5)]
    bounds = [{"min_value": n} for n in (0, 1, 2, 3)] + [{"max_value": n} for n in (0, 3, 2**31)]
    rules += [rule("column_value_lengths_to_be_between", "c1", **each) for each in bounds]
    matched = spy(as_if_large, common_matches, "quicker_tests")

    quick = answers(spark, rules, {"t": tmp_path / "t.parquet"})

    assert quick == answers(spark, rules, {"t": tmp_path / "t.parquet"}, shortcuts=False)
    assert {test.regex for found in matched for test in found} == {"^ab", "^a?b", "ab", "^1|b", r"^a\D{1}"}


@pytest.mark.parametrize("engine", ["spark", "sail"])
def test_rows_that_the_first_rows_did_not_show_are_counted(engine, request, tmp_path, as_if_large, draw, caplog):
    """Shortcuts that are chosen from a table's first rows must still count bad rows that come only after them.

    Parquet footers are not read in this test, as on an object store, so they cannot reveal the bad rows.
    """
    session, good = request.getfixturevalue(engine), 4200
    late = {"a": [1, 99], "b": [1, None], "c": [1], "d": [1], "real": [1.0, math.nan, None], "code": ["AB", "a", None]}
    columns = {name: [pool[0]] * good + [*pool, *draw.choices(pool, k=50)][:50] for name, pool in late.items()}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet", row_group_size=1000)
    rules = [rule("column_values_to_not_be_null", column) for column in late]
    rules += [rule("column_values_to_be_between", column, min_value=0, max_value=5) for column in [*"abcd", "real"]]
    rules += [rule("column_values_to_match_regex", "code", regex="^[A-Z]+$", row_condition=c) for c in ("", "d = 1")]
    as_if_large.setattr(footers, "_MOST_CHUNKS", -1)

    def run(**settings):
        report = validate(rules, {"t": tmp_path / "t.parquet"}, spark=session, settings=settings)
        counts = [(r.status, r.element_count, r.missing_count, r.unexpected_count) for r in report.results]
        return counts, report.stats[0].error_count

    with caplog.at_level(logging.DEBUG, "airflow_dq_provider.plan"):
        quick = run()

    assert quick == run(shortcuts=False)
    assert [status for status, *_ in quick[0]].count("failed") == 7
    assert "distinct values" in caplog.text


@pytest.mark.usefixtures("as_if_large")
def test_footers_count_no_file_that_spark_only_lists(spark, tmp_path):
    table, footers = pa.table({"n": [1, 2, 3, None]}), []
    pq.write_to_dataset(table, tmp_path / "summed_up", metadata_collector=footers)
    pq.write_metadata(table.schema, tmp_path / "summed_up/_metadata", metadata_collector=footers)
    (tmp_path / "beside/d=1").mkdir(parents=True)
    for name in ("old.parquet", "d=1/a.parquet"):
        pq.write_table(table, tmp_path / "beside" / name)
    tables = {"summed_up": tmp_path / "summed_up", "beside": spark.read.parquet(str(tmp_path / "beside"))}

    found = answers(spark, [rule("column_values_to_not_be_null", "n", name) for name in tables], tables)

    assert [(rows, unexpected) for _, rows, _, unexpected in found] == [(4, 1), (4, 1)]


@pytest.mark.usefixtures("as_if_large")
def test_patterns_on_collated_text_are_left_as_they_are(spark):
    table = spark.sql("SELECT collate(col1, 'UTF8_LCASE') AS s FROM VALUES ('ABC'), ('ABCDE'), ('ıııı'), ('kırık')")
    rules = [rule("column_values_to_match_regex", "s", regex=regex) for regex in (r"^[\w]+$", "^[a-z]+$")]
    rules.append(rule("column_value_lengths_to_be_between", "s", min_value=5, max_value=20))
    word, _, length = answers(spark, rules, {"t": table})
    assert (word[3], length[3]) == (2, 2)


@pytest.mark.usefixtures("as_if_large")
def test_a_pattern_is_tried_on_no_text_that_its_rule_would_not_try(spark, tmp_path):
    """A shortcut must not try a regex on text that the rule itself would not try it on.

    This regex would backtrack for hours on a part of the first row's text, or on the row that the condition excludes.
    """
    texts = {"text": ["lorem ipsum " * 22 + ".", "lorem ipsum " * 16], "is_prose": [True, False]}
    pq.write_table(pa.table(texts), tmp_path / "t.parquet")
    rules = [rule("column_values_to_match_regex", "text", regex=r"^([a-z]+ ?){1,100}\.", row_condition="is_prose")]
    report = validate(rules, {"t": tmp_path / "t.parquet"}, spark=spark, settings={"timeout": "1m"})
    assert [(result.element_count, result.unexpected_count) for result in report.results] == [(1, 0)]


@pytest.mark.usefixtures("as_if_large")
def test_rules_that_footers_prove_start_no_job(spark, tmp_path):
    write(random.Random(0), tmp_path / "bytes.parquet")
    rows = pq.read_table(tmp_path / "bytes.parquet")
    rows = rows.drop_columns("money").append_column("money", rows["money"].cast(pa.decimal128(9, 2)))
    pq.write_table(rows, tmp_path / "t.parquet", store_decimal_as_integer=True)
    tables = {"t": spark.read.parquet(str(tmp_path / "t.parquet"))}
    rules = [rule("column_values_to_be_between", column, min_value=-5, max_value=9) for column in ("n", "money")]
    rules.append(rule("column_pair_values_a_to_be_greater_than_b", column_A="n", column_B="least"))

    with counting_jobs(spark) as jobs:
        results = check(spark, [*rules, rule("column_values_to_not_be_null", "void")], tables)

    assert ([result.unexpected_count for result in results], jobs) == ([0, 0, 0, 60], [])


@pytest.mark.parametrize(
    ("regex", "spelled"),
    [
        ("^[a-c0-2_-]+x-z$", "^[abc012_-]+x-z$"),
        (r"\[a-c]", r"\[a-c]"),
        ("[a-c-9]", None),
        ("(?x)[a-c]", None),
        ("[c-a]", None),
    ],
)
def test_only_plain_classes_are_spelled_out(regex, spelled):
    found = spelled_out(Pattern("{} RLIKE {}", (Value("a", type=STRING, label="a"), Sql("b")), regex=regex))
    assert (found and found.regex) == spelled


def test_a_schema_read_here_is_the_one_that_spark_would_infer(spark, tmp_path):
    write(random.Random(0), tmp_path / "plain/0.parquet", without=["unsigned"])
    write(random.Random(0), tmp_path / "unsigned/0.parquet")
    for name in "01":
        write(random.Random(0), tmp_path / f"two/{name}.parquet", without=["unsigned"])
    spark.sql("SELECT INTERVAL 1 YEAR AS span, array(1) AS items").write.parquet(str(tmp_path / "sparks"))

    found = {path.name: known_schema(spark, Source(path=str(path))) for path in tmp_path.iterdir()}

    assert found["unsigned"] is None
    for name in ("plain", "two", "sparks"):
        assert found[name].simpleString() == spark.read.parquet(str(tmp_path / name)).schema.simpleString()


def test_a_large_set_is_padded_for_a_char_column_as_a_small_one_is(spark):
    spark.sql("CREATE TABLE codes (code CHAR(5)) USING parquet")
    spark.sql("INSERT INTO codes VALUES ('ab')")
    sets = [["ab"], ["ab", *map(str, range(3000))]]
    rules = [rule("column_values_to_be_in_set", "code", "codes", value_set=values) for values in sets]
    assert [result.unexpected_count for result in validate(rules, spark=spark).results] == [0, 0]
    spark.sql("DROP TABLE codes")


def test_the_schema_of_a_local_partitioned_folder_takes_no_job(spark, tmp_path):
    spark.range(4).selectExpr("id", "id % 2 AS day").write.parquet(str(tmp_path / "t"), partitionBy="day")
    with counting_jobs(spark) as jobs:
        reading = read_columnar(spark, Source(path=str(tmp_path / "t")), case_sensitive=False)
    assert (reading.frame.dtypes, jobs) == ([("id", "bigint"), ("day", "int")], [])
