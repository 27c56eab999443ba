"""Tests of upgrading a store that has schema version 1 and already holds results, on each kind of database."""

import pytest
from sqlalchemy import NullPool, create_engine

from airflow_dq_provider.store import Store, schema
from airflow_dq_provider.store.newest import latest_points
from tests.support.commands import dqctl
from tests.support.databases import sql

RESULT = """INSERT INTO dq_results (run_id, rule_id, rule_level, table_name, expectation_type, severity, status, kwargs,
    unexpected_percent, partition_value, reference_date, execution_date)
VALUES ('{}', 'a', 1, 'orders', 'expect_x', 'critical', '{}', '{{}}', 0, '31', '2024-01-31 {}', '2024-02-01 {}')"""
FAILED_THEN_REPAIRED = (
    RESULT.format("failed", "failed", "12:31:00.000000", "01:00:00.000000"),
    RESULT.format("repaired", "passed", "12:00:00.000000", "02:00:00.000000"),
)


@pytest.fixture
def old_url(database_url):
    with create_engine(database_url, poolclass=NullPool).begin() as connection:
        schema._run_alembic(connection, "1")
    sql(database_url, *FAILED_THEN_REPAIRED)
    return database_url


def test_each_partition_of_an_upgraded_store_gets_one_verdict(old_url):
    assert [point.run_id for point in Store(old_url).read(latest_points)] == ["repaired"]
    assert sql(old_url, "SELECT run_id FROM dq_latest_results") == [("repaired",)]


def test_the_printed_statements_upgrade_the_store(old_url):
    statements = dqctl("store", "upgrade", "--sql", "--store", old_url)
    sql(old_url, *filter(str.strip, statements.split(";\n")))
    assert Store(old_url, auto_migrate=False).recent_runs(1) == []
    assert sql(old_url, "SELECT run_id FROM dq_latest_results") == [("repaired",)]
