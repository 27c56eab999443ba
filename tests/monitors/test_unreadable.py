"""Tests that a monitored table which cannot be read is reported once, and fails the run."""

import shutil

import pytest
from sqlalchemy import select

from airflow_dq_provider.store.tables import dq_latest_results
from tests.monitors.shop import TODAY, failures


def corrupt(shop, start=0, end=None):
    shop.load(TODAY)
    file = shop.folder / f"t/day={TODAY}/0.parquet"
    content = bytearray(file.read_bytes())
    content[start:end] = b"\xff" * len(content[start:end])
    file.write_bytes(content)


DAMAGES = {
    "a file that is not Parquet": corrupt,
    "a column that is corrupt": lambda shop: corrupt(shop, 4, 2000),
    "no table": lambda shop: shutil.rmtree(shop.folder / "t"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_an_unreadable_table_is_one_critical_error(shop, damage):
    DAMAGES[damage](shop)
    *monitors, fault = shop.run("--reference-date", TODAY, status=1)["results"]
    assert (fault["rule_id"], fault["status"], fault["severity"]) == ("t:unreadable", "error", "critical")
    assert [(each["status"], each["message"]) for each in monitors] == 9 * [
        ("skipped", "the table cannot be read; see t:unreadable")
    ]


def test_a_muted_unreadable_table_does_not_fail_the_run(shop):
    corrupt(shop)
    shop.mute("--rule-id", "t:unreadable")
    assert list(failures(shop.run("--reference-date", TODAY))) == ["t:unreadable"]


def test_a_table_stops_counting_as_unreadable_once_it_has_been_read(shop):
    def current_failures():
        query = select(dq_latest_results.c.rule_id).where(dq_latest_results.c.status == "error")
        return shop.store.read(lambda db: db.scalars(query).all())

    corrupt(shop)
    shop.run("--reference-date", TODAY, status=1)
    assert current_failures() == ["t:unreadable"]
    shop.check(TODAY)
    assert current_failures() == []
