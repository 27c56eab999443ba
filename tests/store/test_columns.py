from datetime import UTC, datetime

from airflow_dq_provider import validate
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.columns import last_checked_date, seen_columns
from tests.support import shop


def test_neither_a_backfill_nor_a_trial_replaces_a_tables_columns(database_url):
    store = Store(database_url)

    def record(day, names, **fields):
        shop.record_columns(store, Run(reference_date=datetime(2024, 1, day, tzinfo=UTC), **fields), Orders=names)
        return store.read(lambda connection: seen_columns(connection, ["ORDERS", "other"]))

    assert record(9, ["tried"], is_trial=True) == {"orders": ["tried"]}
    assert record(2, ["new"]) == record(1, ["old"]) == record(3, ["tried"], is_trial=True) == {"orders": ["new"]}
    assert record(3, ["newer"]) == {"orders": ["newer"]}
    assert store.read(lambda connection: last_checked_date(connection, "orders")).day == 3


def test_a_run_keeps_the_column_names_unless_they_may_be_data(sail, tmp_path):
    (tmp_path / "orders.csv").write_text("id,note\n1,a\n")
    (tmp_path / "no_header.csv").write_text("1,4111-1111\n2,4222-2222\n")
    sources = {name: str(tmp_path / f"{name}.csv") for name in ("orders", "no_header")}
    rules = [shop.rule(name, table=name) for name in sources]
    assert validate(rules, spark=sail, settings={"sources": sources}).columns == {"orders": ["id", "note"]}


def test_tables_that_differ_only_by_an_accent_keep_their_own_columns(database_url):
    store, columns = Store(database_url), {"cafe": ["id"], "café": ["größe", "東京", "🚫"]}
    shop.record_columns(store, **columns)
    assert store.read(lambda connection: seen_columns(connection, ["CAFE", "CAFÉ"])) == columns
