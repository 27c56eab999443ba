"""Tests of `lookback`, which makes a run check recent partitions again if their data has changed."""

import shutil

import pytest
from pydantic import ValidationError

from airflow_dq_provider.rules.rule import TableOptions
from tests.listeners.runs import HEARD, plugin
from tests.ranges.daily import POSITIVE, day, rechecked, spoil_unnoticeably
from tests.support.checking import rule

UNIQUE = rule("column_values_to_be_unique", "id", fields={"rule_id": "unique", "rule_level": 2})


@pytest.fixture
def checked(daily):
    """Give a project with a lookback of three days and data for days 1 to 5, of which days 1 to 3 have been checked."""
    daily.set_rules(POSITIVE, lookback="3d")
    daily.configure({"clean": "out/clean"})
    daily.files = {number: daily.load(number, number) for number in range(1, 6)}
    assert rechecked(daily.run_day(3)) == {day(1): "passed", day(2): "passed"}
    return daily


def test_only_the_changed_partition_is_read_and_published_again(checked):
    spoil_unnoticeably(checked.files[1])
    checked.load(2, 20, name="late")

    printed = checked.run_day(4)

    assert [(each["partition_value"], each["input_count"]) for each in printed["stats"]] == [(day(2), 2), (day(4), 1)]
    assert checked.published() == [1, 2, 3, 4, 20]


def test_bad_late_data_fails_the_run_and_each_retry_until_it_is_repaired(checked):
    late = checked.load(2, -20, name="late")
    for run_id in ("first", "first", "second"):
        assert rechecked(checked.run_day(4, "--run-id", run_id, status=1)) == {day(2): "failed"}
    assert checked.latest() == {day(1): "passed", day(2): "failed", day(3): "passed", day(4): "passed"}
    assert checked.published() == [1, 2, 3, 4]

    late.unlink()

    assert rechecked(checked.run_day(4, "--run-id", "first")) == {day(2): "passed"}
    assert checked.latest()[day(2)] == "passed"


def test_the_next_day_does_not_fail_again_on_the_same_late_data(checked):
    checked.load(2, -20, name="late")
    checked.run_day(4, status=1)
    assert rechecked(checked.run_day(5)) == {}
    assert checked.latest()[day(2)] == "failed"


def test_the_text_and_one_alert_name_the_late_partition_and_its_rows_can_be_listed(checked):
    checked.configure(listeners=[plugin(events=["failure"])])
    checked.load(2, -20, name="late")

    text = checked.dqctl("run", "--spark", "sail", "--reference-date", day(4), "--run-id", "r", status=1)

    assert text.startswith(f"Checked again: t {day(2)}\n")
    assert text.endswith(f"other partitions did not pass: {day(2)}\ndqctl rows r/{day(2)} positive\n")
    assert [event.results[0].message.rpartition(", in ")[2] for event in HEARD] == [day(2)]
    assert checked.failing_ids(f"r/{day(2)}", "positive") == [20]


def test_a_change_before_the_lookback_is_not_checked(checked):
    checked.load(1, -10, name="late")
    assert rechecked(checked.run_day(5)) == {day(4): "passed"}


def test_a_deleted_partition_fails_as_empty(checked):
    shutil.rmtree(checked.files[2].parent)
    assert "t:empty" in [each["rule_id"] for each in checked.run_day(4, status=1)["results"]]


def test_a_partition_that_could_not_be_read_is_tried_again_on_the_next_day(checked):
    checked.files[2].write_text("not Parquet")
    checked.run_day(4, status=1)
    assert rechecked(checked.run_day(5, status=1)) == {day(2): "failed"}


def test_days_before_the_table_began_are_not_missed_after_a_run_that_could_not_open_it(daily):
    daily.set_rules(POSITIVE, lookback="3d")
    daily.load(1, 1)
    daily.configure({"path": None, "sql": "SELECT * FROM misspelt"})
    daily.run_day(1, status=1)
    daily.configure()
    assert rechecked(daily.run_day(1)) == {}


def test_a_changed_limit_checks_the_recent_partitions_again_and_a_new_description_does_not(checked):
    checked.set_rules(POSITIVE | {"description": "new"}, lookback="3d")
    assert rechecked(checked.run_day(4)) == {}
    checked.set_rules(POSITIVE | {"kwargs": {"min_value": 2}}, lookback="3d")
    assert rechecked(checked.run_day(4, status=1)) == {day(1): "failed", day(2): "passed", day(3): "passed"}


def test_a_dry_run_does_not_use_up_a_change(checked):
    checked.load(3, -30, name="late")
    checked.run_day(4, "--dry-run", status=1)
    assert rechecked(checked.run_day(5, status=1)) == {day(3): "failed", day(4): "passed"}


def test_each_level_in_a_run_of_its_own_sees_the_change(daily):
    daily.set_rules(POSITIVE, UNIQUE, depends_on={2: [1]}, lookback="1d")
    daily.load(1, 1), daily.load(2, 2)
    daily.run_day(1)
    daily.load(1, 1, name="again")
    assert rechecked(daily.run_day(2, "--rule-level", "1")) == {day(1): "passed"}
    assert rechecked(daily.run_day(2, "--rule-level", "2", status=1)) == {day(1): "failed"}
    assert rechecked(daily.run_day(2, "--rule-level", "1")) == {}


def test_a_later_level_stays_held_back_on_a_partition_until_its_earlier_level_passes(daily):
    daily.set_rules(POSITIVE, UNIQUE, depends_on={2: [1]}, lookback="2d")
    daily.load(1, -1), daily.load(2, 2)
    daily.run_day(1, status=1)
    assert rechecked(daily.run_day(2)) == rechecked(daily.run_day(2, "--rule-level", "2")) == {}
    daily.load(1, 1)
    daily.run_day(2)
    assert daily.latest("unique") == {day(1): "passed", day(2): "passed"}


COUNT = "SELECT count(*) FROM {batch}"


@pytest.mark.parametrize(
    "same_count",
    [
        rule("table_row_count_to_equal_other_table", other_table_name="u"),
        rule(
            "query_results_to_match_comparison",
            base_query=COUNT,
            comparison_query=COUNT,
            comparison_data_source_name="u",
        ),
    ],
    ids=["row_counts", "queries"],
)
def test_a_change_in_the_table_that_a_rule_compares_with_checks_the_partition_again(daily, same_count):
    daily.config.write_text("sources: {t: {path: t}, u: {path: u}}\nallow_sql_queries: true")
    daily.set_rules(same_count, table_name="u")
    daily.set_rules(same_count, lookback="1d")
    for table in "tu":
        daily.load(1, 1, table=table), daily.load(2, 2, table=table)
    daily.run_day(1)
    daily.load(1, 10, name="late", table="u")
    assert rechecked(daily.run_day(2, status=1)) == {day(1): "failed"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lookback": "3d", "partition_column": None}, "needs a partition_column"),
        ({"lookback": "42d", "partition_format": "%Y%m%d%H"}, "more than 1,000 partitions"),
        ({"lookback": "3"}, "length of time"),
        ({"lookback": "-3d"}, "length of time"),
    ],
)
def test_a_lookback_that_cannot_work_is_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        TableOptions(**{"table_name": "t", "partition_column": "day"} | options)
