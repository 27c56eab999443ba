from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.results.health import EVERYONE, Audience
from airflow_dq_provider.results.result import TableStats
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.columns import last_checked_date, record_columns, seen_columns
from airflow_dq_provider.store.table_points import recent_schema_changes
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
    assert validate(rules, spark=sail, settings={"sources": sources}).columns == {"orders": {"id": None, "note": None}}


def test_tables_that_differ_only_by_an_accent_keep_their_own_columns(database_url):
    store, columns = Store(database_url), {"cafe": ["id"], "café": ["größe", "東京", "🚫"]}
    shop.record_columns(store, **columns)
    assert store.read(lambda connection: seen_columns(connection, ["CAFE", "CAFÉ"])) == columns


def read_on(store, day, columns, *, rows=1, is_of_partition=True, **run_fields):
    """Store a run that found these columns in the table `Orders`, on `day` of January 2024."""
    run = store.begin_run(Run(reference_date=datetime(2024, 1, day, tzinfo=UTC), **run_fields))
    place = {"partition_value": str(day) if is_of_partition else None, "reference_date": run.reference_date}
    stats = TableStats(run_id=run.run_id, table_name="Orders", input_count=rows, execution_date=run.started_at, **place)
    store.finish_run(replace(Report.judged(run, []), stats=[stats], columns={"Orders": columns}))


def changes_in(store, audience=EVERYONE):
    found = store.read(lambda connection: recent_schema_changes(connection, "ORDERS", audience, 10))
    return [(each.partition_value, each.column_name, each.change_kind, each.old_type, each.new_type) for each in found]


def test_each_change_of_a_tables_columns_is_recorded_once(database_url):
    store = Store(database_url)
    read_on(store, 1, {"id": "int", "gone": "date", "guessed": None}, dag_id="sales")
    for day in (2, 3):
        read_on(store, day, {"guessed": "string", "id": "bigint", "größe": "int"}, dag_id="sales")
    assert changes_in(store) == [
        ("2", "größe", "added", None, "int"),
        ("2", "gone", "removed", "date", None),
        ("2", "id", "retyped", "int", "bigint"),
    ]
    assert changes_in(store, Audience(frozenset({"hr"}))) == []


@pytest.mark.parametrize(
    "other_read",
    [
        {"day": 1},
        {"day": 3, "is_trial": True},
        {"day": 3, "rows": 0},
        {"day": 3, "is_of_partition": False},
        {"day": 3, "source_variables": {"orders": "region=eu"}},
    ],
    ids=["backfill", "trial", "empty partition", "whole table", "other source"],
)
def test_other_columns_in_other_data_are_no_change(sqlite_url, other_read):
    store = Store(sqlite_url)
    read_on(store, 2, {"id": "int"})
    read_on(store, columns={"old": "int"}, **other_read)
    read_on(store, 4, {"id": "int"})
    assert changes_in(store) == []


@pytest.mark.slow
def test_two_runs_that_end_together_record_a_change_once(postgres_url):
    store = Store(postgres_url)
    shop.record_columns(store, orders=["id"])
    first, second = (Report(store.begin_run(Run()), columns={"orders": {"id": None, "new": None}}) for _ in range(2))
    second = replace(second, run=second.run.model_copy(update={"reference_date": first.run.reference_date}))

    with ThreadPoolExecutor() as pool:

        def record_while_the_other_starts(connection):
            record_columns(connection, first)
            other = pool.submit(store.write, partial(record_columns, report=second))
            assert not wait([other], timeout=1).done
            return other

        store.write(record_while_the_other_starts).result()
    assert changes_in(store) == [(None, "new", "added", None, None)]
