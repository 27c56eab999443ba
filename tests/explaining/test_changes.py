"""Tests that `dqctl explain` names what has changed in the data since a count, aggregate or trend rule last passed."""

import pandas as pd
import pytest

from tests.explaining.orders import SOURCE, orders, save
from tests.support.checking import rule

VOLUME = {"rows": rule("table_row_count_to_be_between", min_value=3900)}


def without(country, frame):
    return frame[frame.country != country]


def test_the_failed_partition_is_compared_with_the_last_good_one(on_both):
    good, today = orders("2024-01-07"), without("DE", orders())
    today.loc[today.shop == 3, "amount"] *= 100
    rules = {
        **VOLUME,
        "mean": rule("column_mean_to_be_between", "amount", max_value=60),
        "countries": rule("column_unique_value_count_to_be_between", "country", min_value=4),
    }
    on_both.set_up(SOURCE, rules, "day")
    for day, frame in {
        "2024-01-07": good,
        "2024-01-08": without("DE", orders("2024-01-08")),
        "2024-01-09": today,
    }.items():
        save(frame, day)
        on_both.run(day, status=int(frame is not good))
    germans = (good.country == "DE").sum()

    found = on_both.explain("rows")
    assert "the last good partition, 2024-01-07" in found["summary"]
    assert [each["text"] for each in found["causes"]] == [f"country = DE: 0 rows, usually {germans:,}"]
    assert on_both.causes("countries") == [("country", "DE", 0, germans)]
    (cause,) = on_both.explain("mean")["causes"]
    means = [each[each.shop == 3].amount.mean() for each in (today, without("DE", orders("2024-01-08")))]
    assert (cause["column"], cause["value"]) == ("shop", 3)
    assert [cause["observed_value"], cause["usual_value"]] == pytest.approx(means)


def fail_a_trend(project, metric, column=None):
    """Run a trend rule, whose id is `metric`, on a good day and then on a day with three changes.

    On the second day the rows of app 5.4.0 come twice, `chance` is null in the US, and all amounts double.
    """
    trend = rule("metric_to_follow_trend", column, metric=metric, window=1, tolerance=0.05)
    project.set_up(SOURCE, {metric: trend}, "day")
    yesterday, today = orders("2024-01-08"), orders()
    # Shop 0 gets far larger amounts, so its sum grows most when every shop's amounts double. As the change is the same
    # for all shops, `dqctl explain` must not name shop 0 as the cause.
    for frame in (yesterday, today):
        frame.loc[frame.shop == 0, "amount"] *= 50
    today = pd.concat([today, today[today.app == "5.4.0"]], ignore_index=True)
    today = today.assign(amount=today.amount * 2, chance=today.chance.mask(today.country == "US"))
    save(yesterday, "2024-01-08")
    save(today)
    project.run("2024-01-08", status=0)
    project.run()


def test_a_trend_of_the_row_count_names_the_rows_that_came_twice(project):
    fail_a_trend(project, "row_count")
    assert [each[:2] for each in project.causes("row_count")] == [("app", "5.4.0")]


def test_a_trend_of_the_null_share_names_where_the_nulls_are(project):
    fail_a_trend(project, "null_share", "chance")
    text = project.explain("null_share")["causes"][0]["text"]
    assert "country = US: the share of nulls in chance is 1, usually 0;" in text


def test_a_mean_that_changed_evenly_has_no_cause(project):
    fail_a_trend(project, "mean", "amount")
    found = project.explain("mean")
    assert (found["causes"], "spread evenly" in found["summary"]) == ([], True)


def test_a_rule_that_never_passed_is_compared_with_the_previous_partition(project):
    project.set_up(SOURCE, VOLUME, "day")
    for day, countries in {"2024-01-08": ["DE", "FR", "US"], "2024-01-09": ["FR", "US"]}.items():
        for country in countries:
            frame = orders(day)
            save(frame[frame.country == country].drop(columns="country"), day, f"{country}.parquet")
    project.run()
    found = project.explain("rows")
    assert "the previous partition, 2024-01-08" in found["summary"]
    assert [(each["column"], each["value"]) for each in found["causes"]] == [("dq_file", "DE.parquet")]


def test_a_dated_path_is_compared_and_a_table_that_was_overwritten_is_not(project):
    for path, causes in (("t/day=${reference_date}", ["DE"]), ("t/day=now", [])):
        project.set_up({**SOURCE, "path": path}, VOLUME)
        for day, frame, status in (("2024-01-08", orders("2024-01-08"), 0), ("2024-01-09", without("DE", orders()), 1)):
            save(frame, day if causes else "now")
            project.run(day, status)
        found = project.explain("rows")
        assert [each["value"] for each in found["causes"]] == causes
    assert "no earlier data" in found["summary"]
