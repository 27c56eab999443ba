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
