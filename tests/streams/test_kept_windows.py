"""Tests that a stream keeps the rows of a window that it could not publish, and that a trial run consumes no rows."""

import shutil
import time

import pyarrow.parquet as pq
import pytest
import yaml

from airflow_dq_provider.rules.rulebook import RuleBook
from tests.streams.shop import at, order
from tests.support.commands import dqctl
from tests.support.shop import rule

pytestmark = pytest.mark.usefixtures("spark")


def set_column(shop, column):
    shop.store.import_rules(RuleBook([rule("id", column=column, action="drop")]))


def published(shop):
    folder = shop.folder / "clean"
    return sorted(pq.read_table(folder)["id"].to_pylist()) if folder.exists() else None


@pytest.fixture
def broken(shop):
    """Give a stream that could not publish the windows of minutes 0 and 10, as its rule names a missing column."""
    shop.configure({"clean": "clean"})
    set_column(shop, "misspelt")
    shop.arrive(order(1, 1), order(11, 2), order(26, 3))
    assert shop.stream(status=1)["kept_windows"] == [at(0).isoformat(), at(10).isoformat()]
    return shop


def test_a_kept_window_that_fails_as_before_is_not_reported_again(broken):
    assert (broken.stream()["runs"], published(broken)) == ([], None)


def test_kept_windows_are_published_once_their_rule_is_repaired(broken):
    set_column(broken, "id")

    assert broken.stream()["kept_windows"] == []

    assert published(broken) == [1, 2]
    assert [(each.status, each.run.attempt) for each in broken.reports().values()] == [("passed", 2)] * 2
    assert len([*broken.folder.glob("state/sources/0/spool/*")]) == 1


def test_a_kept_window_whose_rows_were_deleted_is_given_up(broken):
    shutil.rmtree(broken.folder / f"state/sources/0/spool/{at(0).timestamp():.0f}")
    set_column(broken, "id")
    assert (broken.stream()["kept_windows"], published(broken)) == ([], [2])


def test_the_oldest_kept_window_is_given_up_when_there_are_too_many(broken):
    broken.configure({"clean": "clean"}, {"kept_windows": 2})
    broken.arrive(order(36, 4))
    assert broken.stream(status=1)["kept_windows"] == [at(10).isoformat(), at(20).isoformat()]


def test_a_row_with_no_time_withholds_the_window_that_records_it_until_that_is_muted(shop):
    shop.configure({"clean": "clean"})
    shop.arrive(order(1, 1), {"id": 2}, order(16, 3))
    shop.stream(status=1)
    assert published(shop) is None

    dqctl(
        "mute", "--rule-id", "orders:no_event_time", "--until", "2999-01-01", "--reason", "x", "--config", shop.config
    )
    shop.stream()

    assert published(shop) == [1]
    assert shop.results(0)["orders:no_event_time"].muted


def test_a_window_that_lost_every_row_to_a_wrong_rule_is_kept(shop):
    shop.configure({"clean": "clean"})
    wrong = {"expectation_type": "expect_column_values_to_be_null", "severity": "warning"}
    shop.store.import_rules(RuleBook([rule("id", action="drop", **wrong)]))
    shop.arrive(order(1, 1), order(16, 2))
    assert (shop.stream()["kept_windows"], shop.stream()["runs"]) == ([at(0).isoformat()], [])
    set_column(shop, "id")
    shop.stream()
    assert published(shop) == [1]


def test_a_trial_takes_no_rows_from_the_stream(shop):
    shop.configure({"clean": "clean"})
    shop.arrive(order(1, 1), order(16, 2))
    (rules := shop.folder / "try.yaml").write_text(yaml.safe_dump([rule("other")]))

    (trial,) = shop.stream("--rules", rules)["runs"]

    assert (trial["is_trial"], published(shop), shop.stream("--rules", rules)["runs"]) == (True, None, [])
    shop.stream()
    assert published(shop) == [1]


def test_a_stuck_writer_fails_a_window_also_where_empty_ones_are_allowed(shop):
    shop.configure(streaming={"allow_empty_windows": True, "idle_timeout": "1ms", "window": "1s", "watermark": "0s"})
    shop.arrive(order(0))
    shop.stream()
    time.sleep(1)
    shop.stream()
    shop.arrive(order(0))
    time.sleep(1)
    (failure,) = (each for each in shop.stream(status=1)["runs"][0]["results"] if each["status"] == "failed")
    assert "times are stuck" in failure["message"]
