"""Tests that `lookback` clears a partition's failure once a change in other data has repaired it."""

import pytest

from tests.ranges.daily import POSITIVE, day, rechecked, spoil_unnoticeably
from tests.support.checking import rule


def has_parent(**fields):
    return rule("column_values_to_exist_in_table", "id", other_table="parents", fields={"rule_id": "parent", **fields})


def set_parents(daily, *ids):
    (daily.folder / "parents.csv").write_text("\n".join(map(str, ["id", *ids])))


@pytest.fixture
def daily(daily):
    daily.configure(sources={"t": {"path": "t", "clean": "out/clean"}, "parents": {"path": "parents.csv"}})
    daily.set_rules(has_parent(), lookback="3d")
    daily.first_file = daily.load(1, 1, 8, 9)
    daily.load(2, 2), daily.load(3, 3)
    set_parents(daily, 1, 2, 3)
    return daily


def test_late_parent_rows_clear_the_failure_and_publish_the_partition(daily):
    daily.run_day(1, status=1)
    set_parents(daily, 1, 2, 3, 8, 9)
    assert rechecked(daily.run_day(2)) == {day(1): "passed"}
    assert daily.published() == [1, 2, 8, 9]


def test_new_parents_that_leave_an_orphan_do_not_fail_a_later_day(daily):
    daily.run_day(1, status=1)
    set_parents(daily, 1, 2, 3, 8)
    assert rechecked(daily.run_day(2)) == {}


def test_a_partition_that_also_fails_another_rule_does_not_fail_a_later_day(daily):
    daily.set_rules(POSITIVE, has_parent(), lookback="3d")
    daily.load(1, -1, 8)
    daily.run_day(1, status=1)
    set_parents(daily, 1, 2, 8)
    assert rechecked(daily.run_day(2)) == {}


def test_a_partition_that_passed_is_not_read_when_the_parents_change(daily):
    set_parents(daily, 1, 8, 9)
    daily.run_day(1)
    spoil_unnoticeably(daily.first_file)
    set_parents(daily, 1, 2, 8, 9)
    assert rechecked(daily.run_day(2)) == {}


def test_a_dropped_row_is_published_once_its_parent_arrives(daily):
    daily.set_rules(has_parent(action="drop", severity="warning"), lookback="3d")
    daily.run_day(1)
    set_parents(daily, 1, 2, 3, 8)
    assert (rechecked(daily.run_day(2)), rechecked(daily.run_day(3))) == ({day(1): "passed"}, {})
    assert daily.published() == [1, 2, 3, 8]


def test_a_level_that_was_held_back_runs_once_the_parents_arrive(daily):
    daily.set_rules(has_parent(), POSITIVE | {"rule_level": 2}, depends_on={2: [1]}, lookback="3d")
    daily.run_day(1, status=1)
    set_parents(daily, 1, 2, 3, 8, 9)
    daily.run_day(2, "--rule-level", "1"), daily.run_day(2, "--rule-level", "2")
    assert daily.latest() == {day(1): "passed", day(2): "passed"}


def test_deleting_another_days_copy_of_a_key_clears_the_failure(daily):
    daily.set_rules(has_parent(enabled=False), rule("column_values_to_be_unique", "id", among="table"), lookback="3d")
    copy = daily.load("2023-06-01", 8)
    daily.run_day(1, status=1)
    copy.unlink()
    assert rechecked(daily.run_day(2)) == {day(1): "passed"}
