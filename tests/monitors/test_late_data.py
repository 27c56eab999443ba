"""Tests of monitors on a table whose recent partitions are checked again (`lookback`), or that has null partitions."""

import pandas as pd

from tests.monitors.shop import TODAY, failures, later, orders
from tests.ranges.daily import rechecked


def test_a_day_that_is_loaded_twice_after_its_check_is_found_by_the_next_run(shop):
    shop.watch(lookback="1d")
    assert shop.check(TODAY) == {}
    shop.load(TODAY, pd.concat([orders(TODAY)] * 2))
    shop.load(later(1))

    printed = shop.run("--reference-date", later(1))

    found = [(each["partition_value"], each["rule_id"]) for each in printed["results"] if each["success"] is False]
    assert found == [(str(TODAY), "t:monitor:repeats")]
    assert rechecked(shop.run("--reference-date", later(1))) == {}


def test_a_table_with_only_monitors_warns_of_rows_whose_partition_is_null(shop):
    shop.load(TODAY, partition="day=__HIVE_DEFAULT_PARTITION__")
    shop.load(TODAY)
    assert [*failures(shop.run("--reference-date", TODAY))] == ["t:null_partition"]


def test_accepting_a_change_lets_the_rechecks_of_its_earlier_days_pass(shop):
    shop.watch(lookback="1d", monitor_severity="critical")
    shop.load(later(-1), orders(later(-1), 1800).assign(gift=True))
    assert {*shop.check(TODAY, orders(TODAY, 1800).assign(gift=True), status=1)} == {"schema", "volume"}
    for monitor in ("schema", "volume"):
        shop.dqctl("accept", f"t:monitor:{monitor}", "--reason", "a new market")

    printed = shop.run("--reference-date", TODAY)

    assert (failures(printed), len(printed["rechecks"])) == ({}, 1)


def test_an_earlier_day_that_failed_at_another_level_still_fails_after_an_acceptance(shop):
    shop.watch(lookback="1d", monitor_severity="critical")
    shop.load(later(-1), orders(later(-1), 200))
    shop.check(TODAY, orders(TODAY, 1800), status=1)
    shop.dqctl("accept", "t:monitor:volume", "--reason", "a new market")

    printed = shop.run("--reference-date", TODAY, status=1)

    found = [(each["partition_value"], each["rule_id"]) for each in printed["results"] if each["success"] is False]
    assert found == [(str(later(-1)), "t:monitor:volume")]


def test_accepting_is_not_suggested_for_an_earlier_day_if_the_latest_has_passed(shop):
    shop.watch(lookback="1d")
    shop.load(later(-1), orders(later(-1), 200))
    shop.load(TODAY)
    printed = shop.dqctl("run", "--spark", "sail", "--reference-date", TODAY)
    assert "FAILED" in printed
    assert "dqctl accept" not in printed
