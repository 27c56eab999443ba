"""Tests that a trend rule builds its history from the table's earlier partitions when it runs for the first time."""

import shutil
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest
from pyarrow import parquet

from airflow_dq_provider import validate
from airflow_dq_provider.launchers.in_process import InProcess
from airflow_dq_provider.rules.partitions import earlier_partitions
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.runner import runner
from airflow_dq_provider.runner.request import Mode, Request, new_run
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.store import Store
from tests.support.commands import dqctl
from tests.support.databases import sql
from tests.trends.series import limits, trend

FIRST = date(2024, 1, 1)


def named(rule_id, column=None, fields=None, **kwargs):
    return trend(column, {"rule_id": rule_id, **(fields or {})}, **{"tolerance": 0, **kwargs})


class Days:
    """A test table with a folder for each day.

    Day number n has 10 + n rows: two of the shop `b`, and the rest of `a`.
    """

    def __init__(self, session, folder, url, days):
        self.session, self.folder, self.url = session, folder, url
        for day in days:
            self.write(day)

    def file(self, day):
        return self.folder / f"day={FIRST + timedelta(day)}" / "part-0.parquet"

    def write(self, day, **columns):
        self.file(day).parent.mkdir(parents=True, exist_ok=True)
        rows = {"shop": ["b", "b"] + ["a"] * (8 + day), "amount": [day] * (10 + day)}
        parquet.write_table(pa.table(rows | columns), self.file(day))

    def run(self, day, *rules, source=None, mode=Mode.RECORDED, **run_fields):
        settings = Settings(sources={"t": {"path": str(self.folder), **(source or {})}})
        run = new_run(settings, FIRST + timedelta(day), **run_fields)
        book = RuleBook(rules, tables=[TableOptions(table_name="t", partition_column="day")])
        request = Request(run, settings, Store(self.url), written=book, mode=mode)
        return runner.run(request, InProcess(session=self.session, keeps_session=True)).results

    def expected(self, day, *rules, **options):
        return [result.expected_min for result in self.run(day, *rules, **options)]

    def stored(self, table="dq_earlier_values"):
        return sql(self.url, f"SELECT count(*) FROM {table}")[0][0]


@pytest.fixture
def days(sail, tmp_path, sqlite_url):
    return lambda numbers: Days(sail, tmp_path / "t", sqlite_url, numbers)


def test_every_method_is_judged_on_the_first_run_after_one_scan_of_the_partitions_it_needs(days, caplog):
    table = days(range(17))
    table.file(0).write_text("broken, and beyond every window")
    with caplog.at_level("DEBUG", "airflow_dq_provider"):
        results = table.run(
            15,
            named("average"),
            named("median", method="median", window="3d", offset="2d"),
            named("previous", method="previous", offset=1),
            named("zscore", method="zscore", window=5, sigmas=1),
            named("linear", method="linear", window=5),
            named("seasonal", method="seasonal", window=2, tolerance=0.4),
            named("condition", "amount", metric="sum", method="previous", row_condition="shop = 'b'"),
        )
    assert [sum(limits(each)) / 2 for each in results] == pytest.approx([21, 21, 23, 22, 25, 14.5, 28])
    assert [each.status for each in results] == ["failed"] * 4 + ["passed"] + ["failed"] * 2
    assert len([line for line in caplog.messages if "scan by day" in line]) == 1
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_later_runs_and_reruns_read_the_history_from_the_store(sail, tmp_path, database_url):
    table, rule = Days(sail, tmp_path / "t", database_url, range(16)), named("r", method="seasonal", window=2)
    rule["kwargs"]["tolerance_above"] = 2
    assert table.expected(14, rule, run_id="first") == [13.5]
    for day in range(14):
        shutil.rmtree(table.file(day).parent)
    assert table.expected(14, rule, run_id="first") == [13.5]
    assert table.expected(15, rule) == [14.5]
    assert [*map(table.stored, ("dq_runs", "dq_results", "dq_earlier_values"))] == [2, 2, 14]


def test_a_metric_that_takes_several_rounds_is_measured_as_a_run_would(days):
    table = days([2])
    table.write(0, amount=[1, 1, 2, 3, 4, 5, 6, 7, 8, 100])
    table.write(1, amount=[*range(11)])
    rules = [named(name, "amount", metric=name, tolerance=10) for name in ("median", "distinct_count", "max", "mean")]
    results = table.run(2, *rules, named("e", metric=None, expression="sum(amount)", tolerance=10))
    assert [sum(limits(each)) / 2 for each in results] == pytest.approx([4.75, 10, 55, 9.35, 96])


def test_a_partition_that_was_loaded_ten_times_does_not_fail_the_first_run(days):
    table = days(range(8))
    table.write(3, shop=["a"] * 130, amount=[3] * 130)
    assert limits(table.run(7, named("r", tolerance=0.5))[0]) == (6.5, 19.5)


def test_a_window_of_runs_reaches_past_gaps(days):
    assert days([0, 1, 5, 9, 10]).expected(10, named("runs", window=3), named("days", window="3d")) == [15, 19]


def test_broken_partitions_are_left_out_and_fail_nothing(days, caplog):
    table = days(range(7))
    table.file(4).write_text("not Parquet")
    table.write(3, amount=[[1]] * 13)
    rows, amounts = table.expected(6, named("rows", window="4d"), named("max", "amount", metric="max", window=1))
    assert (rows, amounts) == (pytest.approx((12 + 13 + 15) / 3), 5)
    assert "the partition 2024-01-05 is left out of the history" in caplog.text


def test_the_partitions_from_before_a_column_was_added_are_no_history_of_it(days):
    table, rule = days([0, 1]), named("r", "note", metric="null_share", min_history=2)
    for day in (2, 3, 4):
        table.write(day, note=["x"] * (10 + day))
    assert [table.run(day, rule)[0].status for day in (3, 3, 4)] == ["skipped", "skipped", "passed"]


def test_each_group_has_its_history_and_one_that_vanished_fails_on_the_first_run(days):
    table, rule = days(range(3)), named("r", group_by=["shop"], window=3, tolerance=0.5)
    table.write(1, shop=["a"] * 11)
    for day in (3, 4):
        table.write(day, shop=["a"] * (9 + day) + [None])

    def groups(day):
        return {each["key"]["shop"]: (each["status"], each["expected_max"]) for each in table.run(day, rule)[0].groups}

    assert groups(3) == {"a": ("passed", 14.5), "b": ("failed", 3), None: ("skipped", None)}
    assert groups(4) == {"a": ("passed", 16.5), "b": ("failed", 3), None: ("passed", 1.5)}


def test_a_runs_own_result_takes_the_place_of_an_earlier_value(days):
    table, rule = days(range(4)), named("r", window=1, tolerance=5)
    table.run(3, rule)
    table.write(2, shop=["a"] * 20, amount=[1] * 20)
    table.run(2, rule)
    assert limits(table.run(3, rule)[0]) == (-80, 120)


def test_a_pause_in_the_runs_is_not_filled_in(days):
    table, rule = days(range(6)), named("r", window=1, tolerance=0.5)
    table.run(1, rule)
    assert table.expected(5, rule) == [5.5]


def test_trials_and_dry_runs_are_judged_and_store_no_history(days):
    table = days(range(2))
    assert table.expected(1, named("r"), is_trial=True) == table.expected(1, named("r"), mode=Mode.DRY) == [10]
    assert table.stored() == 0


def test_what_depends_on_the_day_of_the_run_gets_no_history(days):
    table = days(range(3))
    rules = [
        named("clock", row_condition="day < current_date()"),
        named("output", fields={"stage": "output"}),
        named("whole", fields={"scope": "table"}),
    ]
    dated = table.run(2, named("filter"), source={"filter": "day >= '${reference_date-1d}'"})
    assert [each.status for each in (*table.run(2, *rules), *dated)] == ["skipped"] * 4


def test_a_first_failure_can_be_accepted_and_pruning_keeps_the_history_until_it_is_not_needed(days):
    table, rule = days(range(9)), named("r", window=2, tolerance=0.2)
    for day in range(3, 9):
        table.write(day, shop=["a"] * 100, amount=[1] * 100)
    assert table.run(3, rule)[0].status == "failed"
    dqctl("results", "prune", "--store", table.url, "--older-than", "1d")
    dqctl("accept", "r", "--store", table.url, "--reason", "a new shop")
    assert [table.run(day, rule)[0].status for day in range(3, 9)] == ["passed"] * 6
    dqctl("results", "prune", "--store", table.url, "--older-than", "1d")
    assert table.stored() == 0


@pytest.mark.parametrize("engine", ["sail", pytest.param("spark", marks=pytest.mark.spark)])
def test_each_kind_of_partition_gives_history_with_no_store(request, engine, tmp_path):
    # The nth day has n rows, dated just after local midnight. The days span 31 March 2024, when Paris's clocks went
    # forward, so an error in the time zone would put rows into the wrong day.
    rows = ["id,ts,dt,n,text,year,month,day"]
    for place in range(1, 7):
        day = date(2024, 3, 27) + timedelta(place)
        line = f"1,{day} 00:30:00,{day},{day:%Y%m%d},{day:%d/%m/%Y},{day.year},{day.month},{day.day}"
        rows += [line] * place
        folder = tmp_path / f"folders/region=e,u/year={day.year}/month={day.month}/day={day.day}"
        folder.mkdir(parents=True)
        (folder / "a.csv").write_text("id\n" + "1\n" * place)
    (tmp_path / "t.csv").write_text("\n".join(rows))
    formats = {
        "ts": ("ts", "%Y-%m-%d", 3.5),
        "hours": ("ts", "%Y-%m-%d %H", 3.5),
        "dt": ("dt", "%Y%m%d", 3.5),
        "months": ("dt", "%Y-%m", 10),
        "n": ("n", "%Y%m%d", 3.5),
        "text": ("text", "%d/%m/%Y", 3.5),
        "parts": ("year, month, day", "%Y,%m,%d", 3.5),
        "folders": ("year,month,day", "%Y,%m,%d", 3.5),
    }
    options = [
        TableOptions(table_name=name, partition_column=column, partition_format=spelling, partition_offset="-1d")
        for name, (column, spelling, _) in formats.items()
    ]
    report = validate(
        RuleBook([{**named(name, window=4), "table_name": name} for name in formats], tables=options),
        {name: tmp_path / ("folders" if name == "folders" else "t.csv") for name in formats},
        spark=request.getfixturevalue(engine),
        settings={"time_zone": "Europe/Paris"},
        reference_date=datetime(2024, 4, 2, 22, 45, tzinfo=UTC),
    )
    assert {each.rule_id: each.expected_min for each in report.results} == {k: v[2] for k, v in formats.items()}


@pytest.mark.parametrize(
    ("spelling", "offset", "values"),
    [
        ("%Y-%m", "+1d", ["2024-02", "2024-01"]),
        ("%G-W%V", None, ["2024-W12", "2024-W11"]),
        ("%Y", None, ["2023", "2022"]),
        ("%m-%d", None, []),
    ],
)
def test_earlier_partitions_step_back_by_the_formats_period(spelling, offset, values):
    options = TableOptions(table_name="t", partition_column="p", partition_format=spelling, partition_offset=offset)
    found = earlier_partitions(options, datetime(2024, 3, 30, tzinfo=UTC), "UTC")
    assert [each.partition.value for each in found[:2]] == values
