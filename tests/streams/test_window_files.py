"""Tests that a fault in a file, such as a renamed column, fails the stream's windows that got rows from that file."""

from types import SimpleNamespace

import pyarrow as pa
import pytest
from pyarrow import orc, parquet

from airflow_dq_provider.rules.rulebook import RuleBook
from tests.streams.shop import Shop, at, order
from tests.support.checking import rule
from tests.support.commands import dqctl

pytestmark = pytest.mark.usefixtures("spark")


def has_columns(table, **columns):
    columns = {"id": "bigint", "at": "timestamp", **columns}
    return rule("table_schema_to_match", table=table, fields={"rule_id": table}, columns=columns)


def test_a_column_that_later_files_rename_fails_their_window(shop):
    def arrive(name, column, minute):
        row = {"id": [1], "at": [at(minute)], column: [5]}
        files = {kind: shop.folder / kind / "n=1" / f"{name}.{kind}" for kind in ("parquet", "orc", "csv")}
        for file in files.values():
            file.parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(pa.table(row), files["parquet"])
        orc.write_table(pa.table(row), files["orc"])
        files["csv"].write_text(f"id,at,{column}\n1,{at(minute).isoformat()},5\n")
        shop.arrive(order(minute, **{column: 5}), folder="in/n=1")

    declared = {"schema": "id BIGINT, at TIMESTAMP, amt BIGINT"}
    sources = {kind: {"format": kind, "path": kind, "event_time": "at"} for kind in ("parquet", "orc", "csv")}
    sources["csv"] |= declared
    shop.configure(declared, sources=sources)
    tables = ["orders", *sources]
    shop.store.import_rules(RuleBook([has_columns(name, amt="bigint", n="int") for name in tables]))
    arrive("c", "amt", 1)
    # This JSON record has no `amt`. That must not count as a missing column, because JSON writers may leave out nulls.
    shop.arrive(order(2), folder="in/n=1")
    shop.stream()
    arrive("b b", "amount", 11)
    arrive("a", "amount", 26)
    shop.stream(status=1)

    assert shop.reports()[0].success
    found = {name: shop.results(10)[name].message for name in tables}
    assert all(message.endswith("missing: amt; extra: amount") for message in found.values()), found


@pytest.fixture(scope="module")
def lost_and_glued(spark, tmp_path_factory):
    """Stream two windows. The first one's file is deleted early, and the second has two JSON records on one line."""
    shop = Shop(tmp_path_factory.mktemp("lost_and_glued"))
    shop.store.import_rules(RuleBook([has_columns("orders")]))
    gone = shop.arrive(order(1))
    shop.stream()
    gone.unlink()
    glued = shop.arrive(f'{{"id": 1, "at": "{at(11).isoformat()}"}}{{"id": -1}}')
    shop.arrive(order(12), order(26))
    printed = dqctl("stream", "--available-now", "--config", shop.config, status=1, both=True)
    return SimpleNamespace(shop=shop, glued=glued, printed=printed)


def test_a_file_that_is_gone_when_its_window_closes_is_only_a_warning(lost_and_glued):
    assert lost_and_glued.shop.reports()[0].success
    assert "files are gone" in lost_and_glued.printed


def test_two_json_records_on_one_line_fail_their_window(lost_and_glued):
    malformed = lost_and_glued.shop.results(10)["orders:malformed"]
    assert (malformed.unexpected_count, malformed.element_count) == (1, 2)
    assert f"{lost_and_glued.glued.name} has a line with more text" in malformed.message
