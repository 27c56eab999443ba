"""Tests of reading the SQL and the type names that other tools' rule files have in a warehouse's dialect."""

import pytest

from airflow_dq_provider import Rule, validate
from airflow_dq_provider.importers.conversion import ImportOptions, Unsupported
from airflow_dq_provider.importers.dialects import spark_types

# Each entry has a dialect, an aggregate in that dialect's SQL, and the value that such a database gives for it on a
# column `n` that holds 0.25, 0.5 and 2.
VALUES = [
    ("postgres", "min(n::numeric)", 0.25),
    ("bigquery", "min(CAST(n AS NUMERIC))", 0.25),
    ("snowflake", "min(n::number)", 0),
    ("postgres", "percentile_cont(0.75) WITHIN GROUP (ORDER BY n::numeric)", 1.25),
    ("duckdb", "quantile_cont(n, 0.75)", 1.25),
    ("duckdb", "quantile_disc(n, 0.75)", 2),
    ("snowflake", "count_if(regexp_like(n::varchar, '0[.].'))", 1),
    ("snowflake", "count_if(n::varchar NOT RLIKE '0|2')", 3),
    ("snowflake", "hour(dateadd(day, -1, '2024-01-02 23:00:00'::timestamp))", 23),
    ("redshift", "hour(dateadd(day, 1 + 1, '2024-01-02 23:00:00'::timestamp))", 23),
    ("snowflake", "datediff('day', '2024-01-02 23:00:00'::timestamp, '2024-01-03 01:00:00'::timestamp)", 1),
    ("redshift", "datediff(month, '2024-01-31'::date, '2024-02-01'::date)", 1),
    ("duckdb", "date_diff('year', DATE '2023-12-31', DATE '2024-01-01')", 1),
    ("bigquery", "DATE_DIFF(DATE '2024-02-01', DATE '2024-01-31', MONTH)", 1),
    ("postgres", r"sum((n::varchar ~ '\.\d\d')::int)", 1),
]


@pytest.mark.spark
def test_translated_sql_has_the_value_that_its_warehouse_gives(spark):
    selected = ", ".join(ImportOptions(dialect=dialect).spark_sql(sql) for dialect, sql, _ in VALUES)
    found = spark.sql(f"SELECT {selected} FROM VALUES (0.25D), (0.5D), (2D) AS t(n)").first()
    assert [*map(float, found)] == [value for *_, value in VALUES]


@pytest.mark.parametrize(
    "sql", ['"a" = 1', r"a RLIKE '^\d+$'", "a::NUMERIC > 0", "cast(a as numeric) > 0", "datediff(day, a, b)"]
)
def test_sql_whose_meaning_depends_on_the_dialect_needs_one(sql):
    with pytest.raises(Unsupported, match="--dialect"):
        ImportOptions().require_one_meaning(sql)
    assert ImportOptions(dialect="spark").spark_sql(sql) == sql


def test_adding_a_fixed_number_of_days_runs_on_sail(sail):
    expression = ImportOptions(dialect="snowflake").spark_sql("dateadd(day, -7, d) = '2024-01-01'::date")
    rule = Rule(table_name="t", expectation_type="expect_rows_to_satisfy", kwargs={"expression": expression})
    [result] = validate([rule], {"t": sail.sql("SELECT DATE '2024-01-08' AS d")}, spark=sail).results
    assert result.status == "passed"


def test_sql_that_is_plainly_sparks_needs_no_dialect():
    sql = r"""a RLIKE '\\d' AND a RLIKE r'\d' AND a != 'it\'s "so"' AND a::numeric(9, 2) > `numeric`"""
    assert ImportOptions().require_one_meaning(sql) is None


@pytest.mark.parametrize(
    ("written", "dialect", "types"),
    [
        ("VARCHAR(40)", None, ["string"]),
        ("integer", None, ["int"]),
        ("integer", "bigquery", ["tinyint", "smallint", "int", "bigint"]),
        ("NUMBER(10,2)", "snowflake", ["decimal(10,2)"]),
        ("NUMBER(38,0)", "snowflake", ["decimal(38,0)", "tinyint", "smallint", "int", "bigint"]),
        ("float", "postgres", ["double"]),
        ("money", None, ["decimal"]),
        ("long", None, ["bigint"]),
        ("array<string>", None, ["array<string>"]),
        ("geography", None, []),
    ],
)
def test_a_warehouses_type_gives_the_types_that_spark_may_read_it_as(written, dialect, types):
    assert spark_types(written, dialect) == types
