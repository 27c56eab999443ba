"""Tests that rows with a null in the partition column get checked, although they belong to no date's partition."""

from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.engine.checking import null_partition
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from tests.lakehouse.lake import Delta, Iceberg, rows
from tests.listeners.runs import HEARD, plugin
from tests.ranges.daily import POSITIVE, day, rechecked
from tests.support.checking import rule

NULL = "__HIVE_DEFAULT_PARTITION__"


@pytest.fixture
def daily(daily):
    for number in (1, 2, 3):
        daily.load(number, number)
    return daily


def problems(printed):
    return {each["rule_id"]: each["unexpected_count"] for each in printed["results"] if not each["success"]}


def test_a_bad_row_fails_the_run_and_its_retry_and_can_be_listed(daily):
    daily.configure({"clean": "out/clean"})
    daily.load(NULL, 8, -9)
    for _ in range(2):
        printed = daily.run_day(1, "--run-id", "r", status=1)
        assert problems(printed) == {"positive:null_partition": 1, "t:null_partition": 2}
    assert daily.failing_ids(f"r/{day(1)}/null", "positive:null_partition") == [9]
    assert (daily.latest(), daily.published()) == ({day(1): "passed"}, [1])


@pytest.mark.parametrize("spelling", ["NULL", "NaT", "%5CN", ""])
def test_a_folder_with_another_tools_word_for_null_is_checked(daily, spelling):
    daily.load(spelling, 8, -9)
    assert problems(daily.run_day(1, status=1)) == {"positive:null_partition": 1, "t:null_partition": 2}


@pytest.mark.parametrize("days", [[date(2024, 1, 1)] * 2, [date(2024, 1, 1), None]], ids=["no_null", "a_null"])
def test_parquet_files_are_searched_only_if_their_footers_count_a_null(daily, monkeypatch, days):
    searches, search = [], null_partition.untrue
    monkeypatch.setattr(null_partition, "untrue", lambda test: searches.append(test) or search(test))
    daily.configure({"path": "flat.parquet"})
    pq.write_table(pa.table({"v": [1, 2], "day": days}), daily.folder / "flat.parquet")
    assert len(rechecked(daily.run_day(1))) == len(searches) == days.count(None)


@pytest.mark.parametrize("text", ["None", "unknown", "2024-13-45", "01/02/2024"])
def test_a_word_for_null_or_no_date_in_a_text_column_is_checked(daily, text):
    daily.configure({"path": "flat.parquet"})
    pq.write_table(pa.table({"v": [1, -9], "day": [day(1), text]}), daily.folder / "flat.parquet")
    assert problems(daily.run_day(1, status=1))["positive:null_partition"] == 1


@pytest.mark.parametrize("name", ["unknown", "2024-13-45", "0000-00-00", "2024-02-30"])
def test_a_folder_that_names_no_date_is_checked(daily, name):
    daily.load(name, 8, -9)
    assert problems(daily.run_day(1, status=1)) == {"positive:null_partition": 1, "t:null_partition": 2}


@pytest.mark.parametrize(
    ("spelling", "dates", "others"),
    [
        ("%Y-%m-%d", ["2024-01-01", "2024-02-29"], ["unknown", "2024-13-45", "2023-02-29", "2024-1-1", "2024-01-01 "]),
        ("%Y-%m-%dT%H", ["2024-01-01T00", "1999-12-31T23"], ["2024-01-01T24", "2024-01-01"]),
        ("%Y%m", ["202401", "202312"], ["202413"]),
        ("%d %B %Y", ["01 January 2024", "31 May 2024"], ["31 June 2024"]),
        ("%m-%d", ["01-01", "02-29"], ["02-30"]),
        ("%G-W%V", ["2024-W01", "2020-W53"], ["unknown"]),
    ],
)
def test_only_text_that_is_no_date_in_the_format_joins_the_null_rows(spark, spelling, dates, others):
    options = TableOptions(table_name="t", partition_column="day", partition_format=spelling)
    values = [1] * len(dates) + [-1] * (len(others) + 1)
    frame = spark.createDataFrame([*zip(values, [*dates, *others, None], strict=True)], "v INT, day STRING")
    report = validate(RuleBook([POSITIVE], tables=[options]), {"t": frame}, spark=spark, reference_date=day(1))
    assert set(problems(report.to_dict()).items()) == {
        (f"{name}:null_partition", len(others) + 1) for name in ("positive", "t")
    }


def test_a_day_that_its_month_lacks_is_checked_in_a_csv(daily):
    daily.configure({"path": "flat.csv", "schema": "v INT, day STRING"})
    (daily.folder / "flat.csv").write_text(f"v,day\n1,{day(1)}\n-9,2024-02-30\n")
    assert problems(daily.run_day(1, status=1))["positive:null_partition"] == 1


def test_a_folder_that_names_no_hour_is_checked_and_the_other_hours_are_not(daily):
    daily.configure({"path": "hours"})
    daily.set_rules(POSITIVE, partition_column="day,hour", partition_format="%Y-%m-%d,%H")
    for hour, value in (("00", 1), ("01", -1), ("unknown", -9)):
        (folder := daily.folder / f"hours/day={day(1)}/hour={hour}").mkdir(parents=True)
        pq.write_table(pa.table({"v": [value]}), folder / "0.parquet")
    assert problems(daily.run_day(1, status=1)) == {"positive:null_partition": 1, "t:null_partition": 1}


def test_a_table_whose_dates_all_have_another_format_fails_only_as_empty(daily):
    daily.configure({"path": "flat.parquet"})
    pq.write_table(pa.table({"v": [1, -9], "day": ["01/01/2024", "02/01/2024"]}), daily.folder / "flat.parquet")
    (result,) = (each for each in daily.run_day(1, status=1)["results"] if each["success"] is False)
    assert result["rule_id"] == "t:empty"
    assert "correct partition_format" in result["message"]


def test_allow_empty_does_not_hide_that_all_dates_have_another_format(daily):
    daily.configure({"path": "flat.parquet"})
    daily.set_rules(POSITIVE, allow_empty=True)
    pq.write_table(pa.table({"v": [1, -9], "day": ["01/01/2024", "02/01/2024"]}), daily.folder / "flat.parquet")
    assert problems(daily.run_day(1, status=1)) == {"positive:null_partition": 1, "t:null_partition": 2}


def test_good_rows_give_one_warning_and_are_checked_again_only_when_they_change(daily):
    daily.load(NULL, 8)
    assert problems(daily.run_day(1)) == {"t:null_partition": 1}
    assert rechecked(daily.run_day(2)) == {}
    daily.load(NULL, -9, name="more")
    assert rechecked(daily.run_day(3, status=1)) == {"null": "failed"}


def test_the_failure_ends_once_the_rows_are_gone(daily):
    bad = daily.load(NULL, -9)
    daily.run_day(1, status=1)
    bad.unlink()
    assert rechecked(daily.run_day(2)) == {"null": "passed"}
    assert daily.latest("positive:null_partition") == daily.latest("t:null_partition") == {"null": "passed"}
    assert rechecked(daily.run_day(3)) == {}


def test_rules_about_a_whole_day_are_left_out_and_the_partition_column_keeps_its_type(daily):
    daily.set_rules(
        rule("table_row_count_to_equal", value=1),
        rule("column_values_to_be_between", "day", min_value="2024-01-01", fields={"rule_id": "recent"}),
    )
    daily.load(NULL, 8, 9)
    results = daily.run_day(1)["results"]
    assert [(each["rule_id"], each["status"]) for each in results if each["partition_value"] == "null"] == [
        ("positive:null_partition", "passed"),
        ("recent:null_partition", "passed"),
        ("t:null_partition", "failed"),
    ]


def test_among_table_finds_a_key_that_is_also_in_a_day(daily):
    daily.set_rules(rule("column_values_to_be_unique", "id", among="table", fields={"rule_id": "unique"}))
    daily.load(NULL, 3, 9)
    assert problems(daily.run_day(1, status=1)) == {"unique:null_partition": 1, "t:null_partition": 2}


def test_a_broken_old_partition_is_not_taken_for_rows_with_no_partition(daily):
    whole = rule("column_values_to_be_unique", "id", among="table", fields={"rule_id": "unique", "severity": "warning"})
    daily.set_rules(POSITIVE, whole)
    daily.load(1, 1).write_text("not Parquet")
    assert problems(daily.run_day(2)).keys() == {"unique"}


@pytest.mark.parametrize("spelling", [NULL, "NULL"])
def test_a_filter_leaves_the_rows_out(daily, spelling):
    daily.configure({"filter": "try_cast(day AS DATE) IS NOT NULL"})
    daily.load(spelling, -9)
    assert problems(daily.run_day(1)) == {}


def test_a_mute_of_the_rule_covers_the_null_partition(daily):
    daily.load(NULL, -9)
    daily.mute("--rule-id", "positive")
    assert rechecked(daily.run_day(1)) == {"null": "passed"}


def test_a_listener_for_the_rule_hears_of_the_bad_rows_and_of_their_repair(daily):
    daily.configure(listeners=[plugin(events=["failure", "recovery"], rule_ids=["positive"])])
    bad = daily.load(NULL, -9)
    daily.run_day(1, status=1)
    daily.run_day(2)
    assert [event.name for event in HEARD] == ["failure"]
    bad.unlink()
    daily.run_day(3)
    assert [event.name for event in HEARD] == ["failure", "recovery"]


def test_levels_in_runs_of_their_own_each_check_the_rows_once(daily):
    daily.set_rules(POSITIVE, rule("column_values_to_not_be_null", "id", fields={"rule_level": 2}))
    daily.load(NULL, 9)
    found = [rechecked(daily.run_day(number, "--rule-level", level)) for number in (1, 2) for level in "12"]
    assert found == [{"null": "passed"}, {"null": "passed"}, {}, {}]


def test_a_range_checks_the_rows_once_and_lists_only_its_dates(daily):
    daily.load(NULL, -9)
    assert [*map(rechecked, daily.run_range(1, 2, status=1))] == [{}, {"null": "failed"}]


def test_a_range_checks_the_rows_of_each_dates_own_file(daily):
    daily.configure({"path": "${reference_date}.csv"})
    (daily.folder / f"{day(1)}.csv").write_text(f"v,day\n1,{day(1)}\n-9,\n")
    (daily.folder / f"{day(2)}.csv").write_text(f"v,day\n1,{day(2)}\n")
    assert problems(daily.run_range(1, 2, status=1)[-1])["positive:null_partition"] == 1


def test_a_null_in_the_second_of_two_partition_columns_counts(daily):
    daily.configure({"path": "hours"})
    daily.set_rules(POSITIVE, partition_column="day,hour", partition_format="%Y-%m-%d,%H")
    for hour, value in (("00", 1), (NULL, -9)):
        (folder := daily.folder / f"hours/day={day(1)}/hour={hour}").mkdir(parents=True)
        pq.write_table(pa.table({"v": [value]}), folder / "0.parquet")
    assert problems(daily.run_day(1, status=1))["positive:null_partition"] == 1


def test_a_csvs_malformed_record_is_not_taken_for_a_row_with_no_partition(spark, write):
    rules = RuleBook([POSITIVE], tables=[TableOptions(table_name="t", partition_column="day")])
    table = write("t.csv", f"v,day\n1,{day(1)}\n2\n")
    report = validate(rules, {"t": str(table)}, spark=spark, reference_date=day(1))
    assert problems(report.to_dict()) == {"t:malformed": 1}
    assert not report.rechecks


@pytest.mark.parametrize(
    ("kind", "value"), [(Delta, None), (Iceberg, None), (Iceberg, ""), (Delta, "unknown"), (Iceberg, "unknown")]
)
def test_a_null_or_empty_partition_of_a_lakehouse_table_is_checked(daily, kind, value):
    table = kind(daily.folder / "lake", rows(1, day=day(1)))
    table.append(rows(-9, day=value).cast(rows(1).schema))
    daily.configure({"path": table.path})
    assert problems(daily.run_day(1, status=1))["positive:null_partition"] == 1
    table.append(rows(2, day=day(2)))
    assert rechecked(daily.run_day(2)) == {}
