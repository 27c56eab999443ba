"""Tests that this release still opens the store files that the first release wrote, which are kept in `format_1`.

Never regenerate or edit those files, or these tests would prove nothing.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from airflow_dq_provider.store import Store
from tests.support.commands import dqctl
from tests.support.databases import sql

FILES = Path(__file__).with_name("format_1")
STORE = "sqlite:///dq.db"
STATUSES = {
    "order_has_id": "passed",
    "order_id_unique": "passed",
    "status_known": "failed",
    "total_positive": "passed",
    "country_code": "passed",
    "customer_exists": "skipped",
    "volume": "skipped",
}


@pytest.fixture(autouse=True)
def old_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("dq.yaml").write_text("encryption: {secret: the-secret-of-the-format-1-fixtures}")
    with closing(sqlite3.connect("dq.db")) as store:
        store.executescript((FILES / "store.sql").read_text())


def assert_the_run_is_whole():
    run = json.loads(dqctl("results", "first", "--errors", "--reveal", "--format", "json"))
    assert {result["rule_id"]: result["status"] for result in run["results"]} == STATUSES
    assert {stats["table_name"]: stats["input_count"] for stats in run["stats"]} == {"orders": 6, "customers": 3}
    assert [sample["row_data"]["status"] for sample in run["errors"]] == ["lost"]
    assert [result["rule_id"] for result in run["results"] if result["is_held_back"]] == ["customer_exists"]
    assert run["settings"]["spark_options"] == {"spark.example.password": "kept-in-the-settings"}


def test_the_old_rules_results_and_encrypted_values_are_read():
    book = Store(STORE).read_rules()
    assert [rule.rule_id for rule in book if not rule.unreadable] == list(STATUSES)
    assert (book.levels[-1].depends_on, book.tables[0].owner) == ((1, 2), "sales")
    assert [mute.rule_id for mute in Store(STORE).open_mutes()] == ["country_code"]
    assert_the_run_is_whole()


def test_its_history_is_a_trends_baseline(spark):
    Path("orders.csv").write_text("id\n1\n")
    run = json.loads(dqctl("run", "--rule-id", "volume", "--table", "orders=orders.csv", "--format", "json", status=1))
    assert (run["results"][0]["expected_min"], run["results"][0]["expected_max"]) == pytest.approx((4.8, 7.2))


def test_old_results_that_were_kept_in_a_file_are_recovered():
    sql(STORE, "UPDATE dq_runs SET status = 'error'", "DELETE FROM dq_results", "DELETE FROM dq_errors")
    dqctl("store", "recover", shutil.copy(FILES / "unsaved.json", "."))
    assert_the_run_is_whole()
