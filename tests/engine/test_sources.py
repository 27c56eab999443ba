import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sqlalchemy import make_url

from airflow_dq_provider import validate
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.engine import lake
from airflow_dq_provider.engine.checking.schema_probe import live_problems
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import Settings
from tests.support.checking import PASSED, check, counting_jobs, error, frame, mismatches, rule, unexpected
from tests.support.databases import sql

CLEAN = 'id,note,zip,day\n1,"say ""hi"", then\nleave",01234,2024-01-31\n2,,99999,2024-02-01\n'
AS_SAVED = {
    "clean.csv": CLEAN,
    "windows.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons.csv": CLEAN.replace(",", ";").replace('"";', '"",'),
    "tabs.tsv": CLEAN.replace(",", "\t").replace('""\t', '"",'),
    "gaps.csv": "\n" + CLEAN.replace("\n2", "\n\n2") + "\n\n",
    "header.csv": CLEAN.replace("id,note,zip", "ID, Note ,Zip"),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": '{"id": 1, "note": "say \\"hi\\", then\\nleave", "zip": "01234", "day": "2024-01-31"}\n\n'
    '{"id": 2, "zip": "99999", "day": "2024-02-01"}\n',
    "array.json": '[\n {"id": 1, "note": "say \\"hi\\", then\\nleave",\n "zip": "01234", "day": "2024-01-31"},\n'
    '{"id": 2, "zip": "99999", "day": "2024-02-01"}\n]\n',
}


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return {name: folder / name for name in files}


def test_files_as_people_save_them_give_the_same_results(spark, tmp_path):
    rules = [
        each
        for name in AS_SAVED
        for each in (
            rule("table_row_count_to_equal", table=name, value=2),
            rule("column_sum_to_be_between", "id", name, min_value=3, max_value=3),
            rule("column_values_to_match_regex", "note", name, regex=r'^say "hi", then\r?\nleave$'),
            rule("column_value_lengths_to_equal", "zip", name, value=5),
            rule("column_min_to_be_between", "zip", name, min_value=1234, max_value=1234),
            rule("column_values_to_match_strftime_format", "day", name, strftime_format="%Y-%m-%d"),
            rule("column_values_to_be_between", "day", name, max_value="2024-02-01"),
        )
    ]
    report = validate(rules, written(tmp_path, AS_SAVED), spark=spark)
    assert [(result.rule_id, result.message) for result in report.results if not result.success] == []


def test_a_malformed_record_is_counted_and_fails_the_run(spark, tmp_path):
    files = {
        "ragged.csv": "a,b\n1,x\n2\n3,y,z\n",
        "unclosed.csv": 'a,b\n1,"x\n2,y\n3,z\n',
        "typed.csv": "a,b\n1,2\n2,two\n",
        "broken.json": '{"a": 1}\n{"a": \n{"a": 3}\n',
        "titled.csv": "Sales report\na,b\n1,2\n",
    }
    sources = {name: str(path) for name, path in written(tmp_path, files).items()}
    sources["typed.csv"] = {"path": sources["typed.csv"], "schema": "a INT, b INT"}
    rules = [rule("column_values_to_be_between", "a", name, min_value=0) for name in files]

    report = validate(rules, spark=spark, settings={"sources": sources})

    faults = {result.rule_id: result.unexpected_count for result in report.results[len(rules) :]}
    assert faults == {f"{name}:malformed": count for name, count in zip(files, [2, 1, 1, 1, 2], strict=True)}
    assert "remove any title above the header" in report.results[len(rules) - 1].message
    assert not report.success


def is_one(table):
    return rule("column_values_to_be_in_set", "a", table, value_set=[1])


def test_csv_columns_are_matched_by_name_and_not_by_position(spark, tmp_path):
    written(tmp_path, {"swapped.csv": "b,extra,a\nx,0,1\n", "mixed/1.csv": "a,b\n1,2\n", "mixed/2.csv": "b,a\n2,1\n"})
    sources = {
        "swapped": {"path": str(tmp_path / "swapped.csv"), "schema": "a INT, b STRING"},
        "renamed": {"path": str(tmp_path / "swapped.csv"), "schema": "a INT, c STRING"},
        "mixed": {"path": str(tmp_path / "mixed"), "format": "csv"},
    }
    cases = [
        (is_one("swapped"), unexpected(0)),
        (is_one("renamed"), error("the schema has c")),
        (is_one("mixed"), unexpected(0)),
    ]
    assert mismatches(spark, cases, {}, settings={"sources": sources}) == []


def test_a_corrupt_missing_or_empty_file_says_what_is_wrong(spark, tmp_path):
    written(tmp_path, {"corrupt.parquet": "PAR1 no", "empty.csv": ""})
    sources = {name: str(tmp_path / name) for name in ("corrupt.parquet", "absent.csv", "empty.csv")}
    cases = [
        (is_one("corrupt.parquet"), error("cannot be read")),
        (is_one("absent.csv"), error("PATH_NOT_FOUND")),
        (rule("column_to_exist", "a", "empty.csv"), {"status": "failed", "message": "the file is empty"}),
    ]
    assert mismatches(spark, cases, {}, settings={"sources": sources}) == []


def test_rows_come_in_the_order_of_the_file_names(spark, tmp_path):
    # The second file is larger, so Spark alone would read it first.
    for name, values in [("1", [1]), ("2", range(2, 5000))]:
        pq.write_table(pa.table({"a": list(values)}), tmp_path / f"{name}.parquet")
    sources = {"ordered": str(tmp_path)}
    cases = [
        (rule("column_values_to_be_increasing", "a", "ordered"), unexpected(0)),
    ]
    assert mismatches(spark, cases, {}, settings={"sources": sources}) == []


def test_a_catalog_table_is_found_by_its_full_name_in_any_case(spark):
    spark.range(3).write.saveAsTable("in_the_catalog")
    cases = [
        (rule("table_row_count_to_equal", table="default.In_The_Catalog", value=3), PASSED),
    ]
    try:
        assert mismatches(spark, cases, {}) == []
    finally:
        spark.sql("DROP TABLE in_the_catalog")


@pytest.mark.parametrize("name", ["t.pdf", "t.txt"])
def test_an_unknown_extension_is_refused(name):
    with pytest.raises(UsageError, match="cannot tell the format"):
        validate([], {"t": name})


def has_rows(table, count):
    return rule("table_row_count_to_equal", table=table, value=count)


@pytest.fixture
def dated_source(tmp_path):
    """Give a source with dates in its path and filter. On 31 January 2024 it has two rows, in which `a` is 1 and 2."""
    written(tmp_path, {"2024/0130.csv": "a,day\n1,2024-01-31\n2,2024-01-31\n3,2024-01-01\n"})
    return {"path": f"{tmp_path}/${{reference_date-1d:%Y/%m%d}}.csv", "filter": "day = '${reference_date}'"}


def test_a_path_and_a_filter_take_the_reference_date(spark, dated_source):
    options = {"settings": {"sources": {"dated": dated_source}}, "reference_date": "2024-01-31"}
    assert mismatches(spark, [(has_rows("dated", 2), PASSED)], {}, **options) == []


def test_a_query_joins_other_sources(spark, tmp_path, dated_source):
    spark.range(5).write.orc(str(tmp_path / "numbers"))
    sources = {
        "dated": dated_source,
        "numbers": {"path": str(tmp_path / "numbers"), "format": "orc"},
        "joined": {"sql": "SELECT a FROM dated JOIN numbers ON a = id WHERE id > 1"},
    }
    cases = [(has_rows("numbers", 5), PASSED), (has_rows("joined", 1), PASSED)]
    settings = {"sources": sources, "allow_sql_queries": True}
    assert mismatches(spark, cases, {}, settings=settings, reference_date="2024-01-31") == []


def test_a_source_reads_the_catalogs_table_although_a_source_has_that_name(spark):
    spark.range(7).createOrReplaceTempView("viewed")
    sources = {
        "viewed": {"sql": "SELECT * FROM viewed WHERE id < 4"},
        "renamed": {"table": "viewed", "filter": "id > 0"},
    }
    cases = [(has_rows("viewed", 4), PASSED), (has_rows("renamed", 6), PASSED)]
    try:
        assert mismatches(spark, cases, {}, settings={"sources": sources, "allow_sql_queries": True}) == []
    finally:
        spark.catalog.dropTempView("viewed")


def test_a_glob_that_matches_no_file_is_an_error_and_not_an_empty_table(spark, tmp_path):
    written(tmp_path, {"2024/0130.csv": "a\n1\n"})
    settings = {"sources": {"t": f"{tmp_path}/20*/none*.csv"}}
    report = validate([has_rows("t", 0)], spark=spark, settings=settings)
    assert [result.status for result in report.results] == ["error"]


def test_a_malformed_record_fails_a_query_that_reads_its_source(spark, tmp_path):
    written(tmp_path, {"ragged.csv": "a,b\n1\n"})
    sources = {"ragged": str(tmp_path / "ragged.csv"), "t": {"sql": "SELECT a FROM ragged"}}
    report = validate([has_rows("t", 1)], spark=spark, settings={"sources": sources, "allow_sql_queries": True})
    assert [result.status for result in report.results] == ["passed", "failed"]
    assert report.results[-1].message.startswith("in ragged, 1 of 1 records")


def test_a_query_as_a_source_needs_allow_sql_queries(spark):
    settings = {"sources": {"t": {"sql": "SELECT 1 AS a"}}}
    assert mismatches(spark, [(has_rows("t", 1), error("allow_sql_queries"))], {}, settings=settings) == []


def test_queries_that_read_each_other_are_an_error(spark):
    cycle = {"sources": {"a": {"sql": "SELECT * FROM t"}, "t": {"sql": "SELECT * FROM a"}}, "allow_sql_queries": True}
    assert mismatches(spark, [(rule("column_to_exist", "x"), error("in a cycle"))], {}, settings=cycle) == []


def jdbc_source(postgres_url, **options):
    url = make_url(postgres_url)
    login = {
        "url": f"jdbc:postgresql://127.0.0.1:{url.port}/{url.database}",
        "user": url.username,
        "password": url.password,
    }
    return {"format": "jdbc", "options": login | options}


@pytest.mark.slow
def test_a_jdbc_source_reads_a_table_or_a_query(spark, postgres_url):
    sql(postgres_url, "CREATE TABLE prices (amount numeric(10, 2))", "INSERT INTO prices VALUES (0.10), (0.20), (NULL)")
    sources = {
        "t": jdbc_source(postgres_url, dbtable="prices"),
        "q": jdbc_source(postgres_url, query="SELECT * FROM prices WHERE amount > 0.15"),
    }
    cases = [
        (rule("column_sum_to_be_between", "amount", min_value=0.3, max_value=0.3), PASSED),
        (has_rows("q", 1), PASSED),
    ]
    assert mismatches(spark, cases, {}, settings={"sources": sources, "allow_sql_queries": True}) == []


@pytest.mark.slow
def test_a_refused_jdbc_login_names_the_table_and_not_the_login(spark, postgres_url):
    sources = {"locked": jdbc_source(postgres_url, dbtable="prices", user="canary", password="canary")}
    (result,) = check(spark, [rule("column_to_exist", "amount", "locked")], {}, settings={"sources": sources})
    assert (result.status, result.success) == ("error", False)
    assert "table 'locked'" in result.message
    assert "canary" not in result.message


def test_rules_are_read_from_the_catalog_and_results_appended_to_it(spark):
    control = [("big", "t", "id", "expect_column_values_to_be_between", '{"min_value": 1}', None, "x")]
    ddl = "RULE_ID string, table_name string, column_name string, expectation_type string, kwargs string"
    frame(spark, f"{ddl}, rule_level int, loaded_by string", control).createOrReplaceTempView("control")

    report = validate(lake.read_rules(spark, "control"), {"t": spark.range(3)})
    for _ in range(2):
        lake.append_results(spark, "outcomes", report)

    stored = spark.table("outcomes").selectExpr("rule_id", "status", "unexpected_count", "kwargs", "attempt").collect()
    spark.sql("DROP TABLE outcomes")
    spark.catalog.dropTempView("control")
    assert list(map(tuple, stored)) == [("big", "failed", 1, '{"min_value": 1}', 1)] * 2
    with pytest.raises(UsageError, match="Cannot read the rules in control"):
        lake.read_rules(spark, "control")


def test_live_validation_finds_mistakes_and_scans_nothing(spark):
    spark.range(3).selectExpr("id", "raise_error('scanned') IS NULL AS flag").createOrReplaceTempView("t")
    rules = [
        rule("column_values_to_be_in_set", "flag", value_set=[True]),
        rule("column_values_to_not_be_null", "idd"),
        rule("column_values_to_be_between", "flag", min_value=1),
        rule("rows_to_satisfy", expression="ghost > 1"),
        rule("column_values_to_exist_in_table", "id", other_table="absent"),
    ]
    book = RuleBook({**each, "rule_id": place} for place, each in enumerate(rules))

    with counting_jobs(spark) as jobs:
        problems = live_problems(spark, book, Settings(), {})

    spark.catalog.dropTempView("t")
    assert (list(problems), jobs) == (["1", "2", "3", "4"], [])
    assert "did you mean 'id'?" in problems["1"]
