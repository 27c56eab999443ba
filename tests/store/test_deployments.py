"""Tests of the results store behind PgBouncer, and on MySQL proper (most store tests use MariaDB).

docs/tested.md says how to run all the store tests on these two.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_dq_provider.results.run import Run
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.newest import latest_points
from tests.store.test_runs import report
from tests.support import shop
from tests.support.databases import sql
from tests.support.results import NOW, checked
from tests.trends.series import Series, limits

pytestmark = pytest.mark.slow


def test_clients_of_a_pooler_migrate_and_write_together_and_leave_nothing_in_its_sessions(pgbouncer_url):
    def write_runs(schema):
        store = Store(f"{pgbouncer_url}?schema={schema}")
        for _ in range(3):
            store.finish_run(report(store.begin_run(Run()), *"abcdefgh"))
            store.read(latest_points)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_runs, ["a", "a", "b", "b"]))

    counts = "SELECT (SELECT count(*) FROM a.dq_results), (SELECT count(*) FROM b.dq_results)"
    assert sql(pgbouncer_url, counts) == [(48, 48)]
    left_behind = """SELECT name FROM pg_prepared_statements
        UNION ALL SELECT name FROM pg_settings WHERE source = 'session' AND name IN ('jit', 'search_path')
        UNION ALL SELECT mode FROM pg_locks JOIN pg_database d ON d.oid = database
            WHERE locktype = 'advisory' AND datname = current_database()"""
    assert sql(pgbouncer_url, left_behind) == []


def test_mysql_reads_a_trends_history(mysql_url):
    series = Series(mysql_url, window=2, tolerance=1)
    series.runs([100, 110, 120])
    assert limits(series.run(3, 140)) == (0, 230)


def test_mysql_finds_the_latest_result_of_each_source(mysql_url):
    store = Store(mysql_url)
    store.import_rules(shop.rule_book())
    for source, status in {"r=eu": "failed", "r=EU), (": "failed", "r=us": "passed"}.items():
        checked(store, {"amount": status}, NOW, source=source)
    found = {point.source_variables: point.status for point in store.read(latest_points)}
    assert found == {"r=eu": "failed", "r=EU), (": "failed", "r=us": "passed"}
