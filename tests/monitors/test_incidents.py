"""Tests that monitors detect each kind of fault in a day's data, and that only one monitor reports each."""

import pandas as pd
import pytest

from tests.monitors.shop import TODAY, failures, later, orders

ROWS = orders(TODAY)
IS_DUTCH = ROWS.country == "NL"
INCIDENTS = {
    "a segment missing": (ROWS[~IS_DUTCH], "values", "country has no rows with 'NL'"),
    "a new value": (ROWS.replace({"NL": "XX"}), "values", "the new value 'XX'"),
    "nulls in a segment": (ROWS.assign(amount=ROWS.amount.mask(IS_DUTCH)), "nulls", "where country is 'NL'"),
    "renamed": (ROWS.rename(columns={"amount": "total"}), "schema", "column amount was renamed to total"),
    "retyped": (ROWS.astype({"amount": "string"}), "schema", "column amount was retyped from double to string"),
    "added": (ROWS.assign(batch=1), "schema", "column batch (bigint) was added"),
    "removed": (ROWS.drop(columns="coupon"), "schema", "column coupon (string) was removed"),
    "another unit": (ROWS.assign(amount=ROWS.amount * (1 + 99 * IS_DUTCH)), "scale", "amount where country is 'NL'"),
    "loaded twice": (pd.concat([ROWS, ROWS]), "repeats", "rows repeat the order_id of another row"),
    "ends early": (ROWS[ROWS.created_at.dt.hour < 18], "day_end", "the newest created_at is 2024-03-06 17:59"),
    "half empty": (ROWS[::2], "volume", f"{len(ROWS[::2])} rows; expected about"),
    "another mix": (ROWS.assign(channel=ROWS.channel.mask(ROWS.index % 2 == 0, "app")), "mix", "channel is"),
    "no rows": (ROWS[:0], "freshness", "the partition day=2024-03-06 has no rows"),
}


@pytest.mark.parametrize("incident", INCIDENTS)
def test_an_incident_is_one_warning_that_says_what_happened(shop, incident):
    rows, monitor, words = INCIDENTS[incident]
    found = shop.check(TODAY, rows)
    assert list(found) == [monitor], found
    assert words in found[monitor]


def test_the_first_run_judges_by_earlier_partitions_although_one_of_them_was_bad(new_shop):
    new_shop.watch()
    new_shop.load_history()
    new_shop.load(later(-7), pd.concat([orders(later(-7))] * 2))
    assert list(new_shop.check(TODAY, pd.concat([ROWS, ROWS]))) == ["repeats"]


def test_a_range_passes_quiet_weekends_and_the_days_after_an_incident(shop):
    for days in range(6):
        shop.load(later(days), ROWS[::3] if days == 0 else None)
    runs = shop.run("--from", TODAY, "--to", later(5))["runs"]
    assert [list(failures(run)) for run in runs] == [["volume"], [], [], [], [], []]
    assert {each["status"] for each in runs[-1]["results"]} == {"passed"}


def test_a_missing_partition_is_a_warning_of_freshness(shop):
    assert list(failures(shop.run("--reference-date", TODAY))) == ["freshness"]


def test_ten_days_of_history_with_quiet_weekends_show_a_half_empty_weekday(new_shop):
    new_shop.watch()
    new_shop.load_history(10)
    assert list(new_shop.check(TODAY, ROWS[::2])) == ["volume"]


def test_a_saturday_may_be_empty_if_the_only_earlier_one_was(new_shop):
    new_shop.watch()
    for day in map(later, range(-7, 3)):
        new_shop.load(day, orders(day)[: None if day.weekday() < 5 else 0])
    assert failures(new_shop.run("--reference-date", later(3))) == {}


def test_another_unit_is_blamed_on_a_segment_that_can_be_named_even_after_many_personal_columns(new_shop):
    def with_people(rows):
        return pd.concat([pd.DataFrame({f"owner_{n}": rows.agent for n in range(6)}), rows], axis=1)

    new_shop.watch()
    for day in map(later, range(-14, 0)):
        new_shop.load(day, with_people(orders(day)))
    found = new_shop.check(TODAY, with_people(INCIDENTS["another unit"][0]))
    assert found["scale"].startswith("amount where country is 'NL' is ")


def test_one_week_of_history_shows_a_segment_in_another_unit_although_weekends_differ(new_shop):
    new_shop.watch()
    for day in map(later, range(-7, 0)):
        new_shop.load(day, orders(day).assign(amount=orders(day).amount * (2 if day.weekday() > 4 else 1)))
    assert new_shop.check(TODAY, INCIDENTS["another unit"][0])["scale"].startswith("amount where country is 'NL' is ")


def test_a_table_of_a_few_rows_a_day_rarely_alarms(new_shop):
    new_shop.watch(allow_empty=True)
    for day in map(later, range(-10, 30)):
        rows = orders(day, 5)
        new_shop.load(day, rows.assign(items=rows.amount.astype(int) % 7, change=rows.amount - 33))
    runs = new_shop.run("--from", TODAY, "--to", later(29))["runs"]
    alarms = [*filter(None, map(failures, runs))]
    assert len(alarms) <= 1, alarms


def test_a_column_of_nulls_that_pandas_wrote_with_no_type_is_not_retyped(shop):
    assert list(shop.check(TODAY, ROWS.assign(coupon=None))) == ["nulls"]
    assert shop.check(later(1)) == {}


def test_a_column_that_is_retyped_after_a_day_of_nulls_is_reported(shop):
    shop.check(TODAY, ROWS.assign(coupon=None))
    found = shop.check(later(1), orders(later(1)).assign(coupon=7))
    assert "column coupon was retyped from string to bigint" in found.get("schema", ""), found


def test_a_day_of_nulls_does_not_hide_that_a_number_is_retyped_days_later(shop):
    shop.check(TODAY, ROWS.assign(amount=float("nan")))
    shop.check(later(1))
    found = shop.check(later(2), orders(later(2)).astype({"amount": "string"}))
    assert "column amount was retyped from double to string" in found.get("schema", ""), found
