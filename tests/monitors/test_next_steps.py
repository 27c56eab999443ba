"""Tests of what the person on call can do about a monitor's finding: see its rows and causes, and accept it."""

import json
import shlex

import pandas as pd
import pytest

from tests.monitors.shop import TODAY, later, orders
from tests.monitors.test_incidents import INCIDENTS, IS_DUTCH, ROWS


def asked(shop, command, rows, monitor, status=0):
    """Check a day with these rows, and return what `dqctl <command>` prints for the monitor."""
    shop.load(TODAY, rows)
    ids = shop.run("--reference-date", TODAY)["run_id"], f"t:monitor:{monitor}"
    printed = shop.dqctl(command, *ids, "--spark", "sail", "--format", "json", status=status)
    return printed if status else json.loads(printed)


@pytest.mark.parametrize(
    ("incident", "cause"),
    [
        ("nulls in a segment", ("country", "NL")),
        ("another unit", ("country", "NL")),
    ],
)
def test_explain_names_the_planted_cause(shop, incident, cause):
    rows, monitor, _ = INCIDENTS[incident]
    causes = asked(shop, "explain", rows, monitor)["causes"]
    assert cause in [(each["column"], each["value"]) for each in causes[:2]]


def test_explain_finds_where_a_value_has_gained_its_rows(shop):
    rows = ROWS.assign(channel=ROWS.channel.mask(ROWS.country == "DE", "app"))
    (cause, *_) = asked(shop, "explain", rows, "mix")["causes"]
    assert (cause["column"], cause["value"]) == ("country", "DE")


def test_explain_counts_the_earlier_rows_of_a_lost_value_whose_text_is_not_plain(new_shop):
    def renamed(rows):
        return rows.replace({"GB": "côte d'azur\\"}).rename(columns={"country": "sold.in here"})

    new_shop.watch()
    for back in range(1, 15):
        new_shop.load(later(-back), renamed(orders(later(-back))))
    summary = asked(new_shop, "explain", renamed(ROWS[ROWS.country != "GB"]), "values")["summary"]
    assert f"0 rows, usually {sum(orders(later(-1)).country == 'GB')}." in summary


def test_explain_finds_new_nulls_in_a_column_that_is_mostly_null_anyway(shop):
    (cause, *_) = asked(shop, "explain", ROWS.assign(coupon=ROWS.coupon.mask(ROWS.channel == "web")), "nulls")["causes"]
    assert (cause["column"], cause["value"]) == ("channel", "web")


@pytest.mark.parametrize("incident", ["nulls in a segment", "a new value"])
def test_rows_lists_the_planted_rows(shop, incident):
    found = asked(shop, "rows", *INCIDENTS[incident][:2])["rows"]
    assert sorted(each["order_id"] for each in found) == [*ROWS.order_id[IS_DUTCH]]


def test_rows_lists_both_copies_of_a_repeated_key(shop):
    found = asked(shop, "rows", pd.concat([ROWS, ROWS[:1]]), "repeats")["rows"]
    assert [each["order_id"] for each in found] == 2 * [ROWS.order_id[0]]


def test_rows_lists_repeated_rows_of_a_table_with_no_key(new_shop):
    new_shop.watch()
    for back in range(1, 5):
        new_shop.load(later(-back), orders(later(-back)).drop(columns="order_id"))
    found = asked(new_shop, "rows", pd.concat([ROWS, ROWS[:1]]).drop(columns="order_id"), "repeats")["rows"]
    assert [each["amount"] for each in found] == 2 * [ROWS.amount[0]]


def test_rows_points_to_explain_when_rows_are_missing(shop):
    assert "use `dqctl explain`" in asked(shop, "rows", ROWS[::2], "volume", status=2)


@pytest.mark.parametrize("incident", ["renamed", "loaded twice", "ends early", "no rows"])
def test_every_suggested_command_works_even_after_a_later_day_was_checked(shop, incident):
    shop.check(later(1))
    shop.load(TODAY, INCIDENTS[incident][0])
    printed = shop.dqctl("run", "--spark", "sail", "--reference-date", TODAY)
    commands = [shlex.split(line.partition(": dqctl ")[2]) for line in printed.splitlines() if ": dqctl " in line]
    assert [each[0] for each in commands] == ["explain", "accept"][incident == "renamed" :]
    for command in commands:
        shop.dqctl(*command, *(["--spark", "sail"] if command[0] == "explain" else []))
    assert shop.check(TODAY, INCIDENTS[incident][0]) == {}


def test_a_run_stores_no_causes_of_a_monitor_as_they_could_be_personal(shop):
    shop.configure(explain_failures=True)
    shop.load(TODAY, ROWS[ROWS.agent != "Alan Turing"])
    assert "Turing" not in json.dumps(shop.run("--reference-date", TODAY))
