"""Tests of how often, and through how many connections, a run reads a PostgreSQL table.

The number of rows read comes from PostgreSQL's own statistics.
"""

import time
from contextlib import contextmanager

import pyarrow.parquet as pq
import pytest
from sqlalchemy import make_url

from airflow_dq_provider import validate
from airflow_dq_provider.engine.reading.databases import postgres
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from tests.support.checking import PASSED, error, mismatches, rule, unexpected
from tests.support.databases import sql

pytestmark = pytest.mark.slow

ROWS = 30_000
# In this table, `id` is skewed and is null in every thousandth row, which makes it hard to split a read by. `code` has
# one duplicate, in the first and the last row.
ORDERS = f"""CREATE TABLE orders WITH (autovacuum_enabled = false) AS
    SELECT CASE WHEN n % 1000 > 0 THEN n::bigint * n * n END AS id, n AS place, n % {ROWS - 1} AS code,
        nullif(n % 100, 0) AS "Qty", repeat('x', 50) AS filler, 'NaN'::numeric(9, 2) AS unreadable
    FROM generate_series(1, {ROWS}) n"""
UNIQUE = rule("column_values_to_be_unique", "code")
BY_KEY = {"partitionColumn": "id", "lowerBound": 0, "upperBound": 10**6, "numPartitions": 3}


@pytest.fixture
def orders(postgres_url):
    sql(postgres_url, ORDERS)
    return postgres_url


def source(url, table="orders", **options):
    url = make_url(url)
    login = {"url": f"jdbc:postgresql://127.0.0.1:{url.port}/{url.database}", "user": url.username}
    return {"format": "jdbc", "options": login | {"password": url.password, "dbtable": table} | options}


@contextmanager
def reads_of(url):
    """Measure how many times PostgreSQL reads the table `orders` during the `with` block.

    The yielded list gets one number when the block ends: the rows that were read, divided by the table's size.
    """

    def rows_read():
        others = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
        deadline = time.monotonic() + 10
        # PostgreSQL may not count a connection's reads until it closes, so this waits for all other connections to end.
        while sql(url, others) != [(0,)]:
            assert time.monotonic() < deadline, "a connection was left open"
        return sql(url, "SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'orders'")[0][0]

    before, times = rows_read(), []
    yield times
    times.append((rows_read() - before) / ROWS)


def test_keys_statistics_samples_and_outputs_share_one_read(spark, orders, tmp_path):
    sql(orders, "ALTER TABLE orders DROP unreadable")
    rules = [
        {**UNIQUE, "action": "drop", "severity": "info"},
        rule("column_median_to_be_between", "place", fields={"rule_level": 2}),
        rule("column_values_to_be_increasing", "place", strictly=True),
        rule("column_values_to_exist_in_table", "Qty", other_table="t", other_column="code"),
    ]
    outputs = {name: str(tmp_path / name) for name in ("clean", "quarantine")}
    settings = {"sources": {"t": source(orders) | outputs}, "samples": {"enabled": True}}

    with reads_of(orders) as times:
        report = validate(rules, settings=settings, spark=spark)

    assert times == [1]
    assert [each.unexpected_count for each in report.results] == [2, None, 0, 0]
    assert report.results[1].observed_value == (ROWS + 1) / 2
    assert [each.row_data for each in report.samples] == [{"code": 1}] * 2
    assert [pq.read_table(path).num_rows for path in outputs.values()] == [ROWS - 2, 2]


@pytest.mark.parametrize(("options", "parts"), [({}, 2), (BY_KEY, 3)], ids=["by_pages", "by_key"])
def test_rows_that_move_during_a_parallel_read_are_read_once(spark, orders, monkeypatch, options, parts):
    in_one_snapshot, seen = postgres.in_one_snapshot, []

    @contextmanager
    def with_a_writer(database):
        with in_one_snapshot(database) as parallel:
            sql(
                orders, "UPDATE orders SET id = -id, code = 0 WHERE place < 500", "DELETE FROM orders WHERE place > 900"
            )
            seen.append(parallel.frame().rdd.getNumPartitions())
            yield parallel

    monkeypatch.setattr(postgres, "in_one_snapshot", with_a_writer)
    cases = [
        (UNIQUE, {**unexpected(2), "element_count": ROWS}),
        (rule("column_values_to_not_be_null", "id"), unexpected(ROWS // 1000)),
    ]
    assert mismatches(spark, cases, {}, settings={"sources": {"t": source(orders, **options)}}) == []
    assert seen == [parts]


def test_a_table_is_read_plainly_if_no_snapshot_can_be_shared(spark, orders, caplog):
    # The `SELECT 1` stops the connections from sharing a snapshot, because PostgreSQL lets a transaction adopt one only
    # before its first query.
    sources = {"t": source(orders, sessionInitStatement="SELECT 1")}
    with reads_of(orders) as times:
        assert mismatches(spark, [(UNIQUE, unexpected(2))], {}, settings={"sources": sources}) == []
    assert times == [1]
    assert "could not be read in parallel" in caplog.text


def test_the_database_counts_rows_and_nulls(spark, orders):
    rules = [
        rule("table_row_count_to_equal", value=ROWS),
        rule("column_values_to_not_be_null", "qty"),
        rule("column_values_to_not_be_null", "id"),
        # Spark cannot read this column's NaN, so the rule passes only if no row is fetched.
        rule("column_proportion_of_non_null_values_to_be_between", "unreadable", min_value=1),
    ]
    with reads_of(orders) as times:
        report = validate(rules, settings={"sources": {"t": source(orders)}}, spark=spark)

    assert times == [1]
    found = [(each.status, each.unexpected_count) for each in report.results]
    assert found == [("passed", None), ("failed", 300), ("failed", 30), ("passed", None)]
    assert report.stats[0].error_count == 300


def test_only_named_columns_are_fetched_and_a_bad_one_costs_only_its_rules(spark, orders):
    settings = {"sources": {"t": source(orders) | {"filter": "place > 1"}}, "samples": {"enabled": True}}
    with reads_of(orders) as times:
        report = validate([UNIQUE, rule("column_values_to_not_be_null", "Qty")], settings=settings, spark=spark)
    assert (times, [each.unexpected_count for each in report.results]) == ([1], [0, 300])
    assert "filler" in report.rows["t"].passed.columns

    cases = [(UNIQUE, unexpected(0)), (rule("column_sum_to_be_between", "unreadable"), error("rule 'r1'"))]
    assert mismatches(spark, cases, {}, settings=settings) == []
    assert mismatches(spark, [(rule("table_row_count_to_equal", value=ROWS - 1), PASSED)], {}, settings=settings) == []


def test_a_skipped_time_is_kept_under_a_partition_column_or_a_custom_schema(spark, postgres_url):
    # The tests' JVM runs in Kathmandu's time zone, where 00:05 on 1 January 1986 did not exist. Reading that time must
    # not shift it.
    times = "('1986-01-01 00:05'::timestamp, 1.5), ('1985-01-01', 1.5), ('1999-01-01', 1.5), (NULL, 1.5)"
    sql(postgres_url, f"CREATE TABLE times AS SELECT * FROM (VALUES {times}) v(at, amount)")
    bounds = {"lowerBound": "1985-12-01 00:00:00", "upperBound": "1986-02-01 00:00:00"}
    options = {
        "split": {"partitionColumn": "at", "numPartitions": 3, **bounds},
        "other_column": {"customSchema": "amount DOUBLE"},
        "zoned": {"customSchema": "at TIMESTAMP"},
    }
    sources = {name: source(postgres_url, "times", **each) for name, each in options.items()}
    is_kept = "count_if(string(at) = '1986-01-01 00:05:00') = 1 AND count(*) = 4"
    cases = [(rule("aggregate_to_satisfy", table=name, expression=is_kept), PASSED) for name in sources]
    cases.append((rule("column_type_to_be", "amount", "other_column", type_="DoubleType"), PASSED))
    cases.append((rule("column_type_to_be", "at", "zoned", type_="TimestampType"), PASSED))
    assert mismatches(spark, cases, {}, settings={"sources": sources}) == []


def test_among_table_finds_a_key_of_another_partition(spark, orders):
    sql(orders, "ALTER TABLE orders ADD day int DEFAULT 20240101")
    sql(orders, "UPDATE orders SET day = 20240102 WHERE place <= 10")
    options = TableOptions(table_name="t", partition_column="day", partition_format="%Y%m%d")
    book = RuleBook([rule("column_values_to_be_unique", "code", among="table")], tables=[options])
    settings = {"sources": {"t": source(orders)}}
    (result,) = validate(book, spark=spark, settings=settings, reference_date="2024-01-02").results
    assert (result.element_count, result.unexpected_count) == (10, 1)


def test_an_option_of_the_driver_keeps_its_letter_case(spark, postgres_url):
    tables = ["CREATE TABLE orders AS SELECT 1 AS id", "CREATE TABLE sales.orders AS SELECT NULL::int AS id"]
    sql(postgres_url, "CREATE SCHEMA sales", *tables)
    sources = {"t": source(postgres_url, currentSchema="sales")}
    cases = [(rule("column_values_to_not_be_null", "id"), unexpected(1))]
    assert mismatches(spark, cases, {}, settings={"sources": sources}) == []


def test_an_option_of_the_driver_may_be_named_schema(spark, orders):
    cases = [(UNIQUE, unexpected(2))]
    assert mismatches(spark, cases, {}, settings={"sources": {"t": source(orders, schema="public")}}) == []


def test_a_summary_of_groups_works_on_the_copy_of_a_table(spark, orders):
    summary = rule("group_summary_to_be_between", keys=["code"], summary="max(here)", max_value=1)
    cases = [(summary, {"status": "failed", "observed_value": 2})]
    assert mismatches(spark, cases, {}, settings={"sources": {"t": source(orders)}}) == []


def test_postgres_gets_its_ssl_mode_in_any_letter_case(spark, orders):
    # The test server has no certificate, so a connection that requires one must fail.
    sources = {"t": source(orders, sslMode="require")}
    assert mismatches(spark, [(UNIQUE, error("does not support SSL"))], {}, settings={"sources": sources}) == []
