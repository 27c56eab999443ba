"""Tests of muting rules, syncing rules from a folder, the SQL view for dashboards, and a store in its own schema."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import make_url

from airflow_dq_provider.common.errors import SupersededError
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.store import Store
from tests.support import shop
from tests.support.commands import dqctl
from tests.support.databases import PASSWORD, sql
from tests.support.shop import rule


@pytest.fixture
def store(database_url):
    return Store(database_url)


def test_a_mute_from_dqctl_or_sql_counts_only_while_it_is_open_and_valid(store, database_url):
    def muted():
        rules = shop.rule_book()
        return [r.rule_id for r in rules if any(mute.covers(r.rule_id, r.table_name) for mute in store.open_mutes())]

    mute = ("mute", "--store", database_url, "--reason", "known", "--rule-id", "amount", "--until")
    assert dqctl(*mute, "2999-01-01") == "Muted amount until 2999-01-01T00:00:00+00:00.\n"
    insert = "INSERT INTO dq_mutes (table_name, until, reason) VALUES "
    sql(database_url, insert + "('CUSTOMERS', '2999-01-01', 'x'), ('orders', '2001-01-01 12:00:00', 'ended')")
    sql(database_url, insert + "(NULL, '2999-01-01', 'no target'), ('orders', '2999-01-01', ' ')")
    assert muted() == ["customer_id", "amount"]
    assert "not muted" in dqctl(*mute, "2001-01-01")
    assert muted() == ["customer_id"]


def test_a_mute_ends_by_the_clock(sqlite_url):
    store = Store(sqlite_url)
    store.add_mute(Mute(rule_id="a", until=datetime.now(UTC) + timedelta(seconds=0.3), reason="brief"))
    time.sleep(0.3)
    assert store.open_mutes() == []


def test_a_mute_needs_a_target_and_a_reason(sqlite_url):
    mute = ("mute", "--store", sqlite_url, "--until", "2999-01-01", "--reason")
    assert "one of --rule-id" in dqctl(*mute, "why", status=2)
    assert "'reason' is required" in dqctl(*mute, " ", "--rule-id", "a", status=2)


A, B = rule("a"), rule("b")


def enabled(store):
    return {each.rule_id: each.severity for each in store.read_rules() if each.enabled}


@pytest.fixture
def sync(database_url, tmp_path):
    """Give a function that writes rules into a folder and runs `dqctl rules import --sync` on it.

    The store starts with the synced rules `a` and `b` (owner sales) and `theirs` (owner hr), and with `by_hand`, which
    was inserted with SQL.
    """

    def synced(rules, *options, status=0):
        (folder / "team" / "rules.json").write_text(json.dumps(rules))
        return dqctl("rules", "import", "--sync", folder, "--store", database_url, *options, status=status)

    folder = tmp_path / "rules"
    (folder / "team").mkdir(parents=True)
    (folder / "tables.yaml").write_text("tables: [{table_name: orders, owner: sales}]")
    (folder / ".hidden.yaml").write_text("not: rules")
    synced([A, B, rule("theirs", table="people", owner="hr")])
    columns = "rule_id, table_name, column_name, expectation_type"
    sql(database_url, f"INSERT INTO dq_rules ({columns}) VALUES ('by_hand', 'orders', 'id', '{shop.NOT_NULL}')")
    return synced


def test_sync_refuses_a_folder_with_no_rule_file(sqlite_url, tmp_path):
    (tmp_path / "rules/team").mkdir(parents=True)
    assert "holds no rule file" in dqctl(
        "rules", "import", "--sync", tmp_path / "rules", "--store", sqlite_url, status=2
    )


def test_sync_retires_only_the_owners_imported_rules_that_are_gone(store, sync):
    assert "- b\n" in sync([A], "--owner", "Sales", "--dry-run")
    assert "b" in enabled(store)
    assert "1 retired" in sync([A], "--owner", "Sales")
    assert set(enabled(store)) == {"a", "theirs", "by_hand"}
    assert "belongs to hr" in sync([A, rule("theirs")], "--owner", "sales", status=2)


def test_sync_keeps_edits_that_were_made_in_the_store_unless_forced(store, sync, database_url):
    sync([A], "--owner", "sales")
    sql(database_url, "UPDATE dq_rules SET severity = 'info' WHERE rule_id IN ('a', 'theirs')")
    refusal = sync([A, B], status=2)
    assert ("'a' was edited" in refusal, "'theirs' was edited" in refusal, "b" in enabled(store)) == (True, True, False)
    # Once the files have the same edit as the store, the sync is no longer refused. It also brings back the rule `b`.
    sync([A | {"severity": "info"}, B], "--owner", "sales")
    sync([A, B], "--owner", "sales")
    sync([A, B], "--force")
    assert enabled(store) == {"a": "critical", "b": "critical", "by_hand": "critical"}


def test_an_import_that_breaks_the_stored_rules_stores_nothing(sqlite_url, tmp_path):
    def imported(document, *options, status=0):
        (tmp_path / "rules.json").write_text(json.dumps(document))
        return dqctl("rules", "import", tmp_path / "rules.json", "--store", sqlite_url, *options, status=status)

    imported(
        [rule("a", table="${env}.orders", action="drop"), rule("b", 2, "@late", action="drop")], "--var", "env=prod"
    )
    assert "at the levels 1, 2" in imported([rule("c", 2, "prod.orders", stage="output")], status=2)
    assert "at the levels 1, 2" in imported({"tables": [{"table_name": "prod.*", "rule_sets": "late"}]}, status=2)
    assert "has no rules" in imported({"tables": [{"table_name": "prod.*", "rule_sets": "absent"}]}, status=2)
    stored = Store(sqlite_url).read_rules()
    assert ([each.rule_id for each in Selection(tables="prod.orders").choose(stored, (), {})], stored.tables) == (
        ["a"],
        [],
    )


def test_the_view_has_the_latest_result_of_each_rule_and_date(store, database_url):
    store.import_rules(shop.rule_book())
    first, second = (datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2))
    empty = {"order_id": "passed", "amount": "passed", "orders:empty": "failed"}
    shop.record(store, empty, run_id="z", reference_date=first)
    shop.record(store, {"order_id": "passed"}, run_id="backfill", reference_date=first)
    shop.record(store, {"order_id": "failed"}, run_id="retried", reference_date=second)
    shop.record(store, empty, run_id="retried", reference_date=second)
    assert sql(database_url, "SELECT run_id, rule_id, status FROM dq_latest_results ORDER BY run_id, ordinal") == [
        ("backfill", "order_id", "passed"),
        *(("retried", *each) for each in empty.items()),
        ("z", "amount", "passed"),
    ]


def test_only_the_open_attempt_may_write(sqlite_url):
    store = Store(sqlite_url)
    first = store.begin_run(Run())
    store.require_open(first)
    store.begin_run(first)
    with pytest.raises(SupersededError):
        store.require_open(first)


@pytest.mark.slow
def test_a_schema_keeps_a_store_apart_from_the_one_in_public(postgres_url, tmp_path):
    Store(postgres_url).import_rules(shop.rule_book())
    url, config = make_url(postgres_url), tmp_path / "application.conf"
    storage = {"dbType": "postgres", "url": f"{url.host}:{url.port}/{url.database}", "schema": "Data Quality"}
    config.write_text(json.dumps({"appConfig": {"storage": {**storage, "username": "dq", "password": PASSWORD}}}))
    (tmp_path / "rules.json").write_text(json.dumps([rule("apart")]))
    assert 'SET search_path TO "Data Quality"' in dqctl("store", "upgrade", "--sql", "--config", config)
    dqctl("rules", "import", tmp_path / "rules.json", "--config", config)
    assert sql(postgres_url, 'SELECT rule_id FROM "Data Quality".dq_rules') == [("apart",)]
    assert sql(postgres_url, 'SELECT count(*) FROM "Data Quality".dq_latest_results') == [(0,)]
    assert len(Store(postgres_url).read_rules()) == 3


def test_a_sync_that_would_retire_most_rules_needs_force(sqlite_url, tmp_path):
    def sync(rules, *options, status=0):
        (tmp_path / "rules.json").write_text(json.dumps(rules))
        return dqctl(
            "rules", "import", "--sync", tmp_path / "rules.json", "--store", sqlite_url, *options, status=status
        )

    ours, theirs = ([rule(f"{owner}{n}", owner=owner) for n in range(count)] for owner, count in (("a", 4), ("b", 9)))
    sync([*ours, *theirs])
    assert "12 of the 13 imported rules would be retired" in sync(ours[:1], status=2)
    assert "3 of the 4 imported rules would be retired" in sync(ours[:1], "--owner", "a", status=2)
    assert all(each.enabled for each in Store(sqlite_url).read_rules())
    assert "2 retired" in sync(ours[:2], "--owner", "a")
    assert "10 retired" in sync(ours[:1], "--force")
