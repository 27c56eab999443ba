"""Tests of `dqctl stream` on real Spark, called inside the pytest process."""

import json
import os
import random
import shutil
import time
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store import Store
from airflow_dq_provider.streams.checkpoint import Checkpoint
from airflow_dq_provider.streams.stream import RunningStream
from tests.streams.shop import ORDERS, Shop, at, order
from tests.support.checking import rule as check
from tests.support.commands import dqctl
from tests.support.shop import rule

pytestmark = pytest.mark.usefixtures("spark")


def set_clock(monkeypatch, seconds):
    monkeypatch.setattr("airflow_dq_provider.streams.stream.time", SimpleNamespace(time=lambda: seconds))


@pytest.fixture(scope="module")
def three_starts(spark, tmp_path_factory):
    """Start a stream with outputs three times, and give its project and what each start printed.

    The table's `partition_column` names no real column, because a stream must ignore it.
    """
    shop = Shop(tmp_path_factory.mktemp("three_starts"))
    shop.store.import_rules(
        RuleBook([rule("id", action="drop")], tables=[TableOptions(table_name="*", partition_column="day")])
    )
    shop.configure({"clean": "clean", "quarantine": "bad"})
    shop.arrive(order(1, 1), order(9.99, 2), order(10, 3), order(16, 4), order(100 * 365 * 24 * 60, 5))
    first = shop.stream()
    # This file is dated 1970, which must not keep the stream from reading it. Its first order is late.
    os.utime(shop.arrive(order(2, 6), order(11, 7), order(21, None), order(26, 8)), (0, 0))
    second = shop.stream()
    shop.arrive({"id": 9}, "not JSON", order(22, "nine"), order(45, 10))
    return SimpleNamespace(shop=shop, first=first, second=second, third=shop.stream(status=1))


@pytest.fixture
def streamed(three_starts):
    return three_starts.shop


def test_a_start_judges_the_closed_windows_and_leaves_the_others_open(three_starts):
    first = three_starts.first
    assert [(run["reference_date"], run["status"]) for run in first["runs"]] == [(at(0).isoformat(), "passed")]
    assert first["open_windows"] == [at(10).isoformat()]


def test_a_window_gathers_its_rows_over_several_starts(streamed):
    assert streamed.counts() == {0: 2, 10: 3, 20: 3, 30: 0}


def test_a_row_from_the_future_is_only_a_warning(three_starts, streamed):
    assert (three_starts.first["future_count"], streamed.results(0)["orders:future"].severity) == (1, "warning")


def test_a_late_row_is_counted_in_the_next_window_that_closes(three_starts, streamed):
    assert three_starts.second["late_count"] == 1
    assert [report.stats[0].late_count for report in streamed.reports().values()] == [0, 1, 0, 0]


def test_a_start_names_the_runs_of_its_failed_windows(three_starts, streamed):
    assert three_starts.third["failed_runs"] == [streamed.reports()[minute].run_id for minute in (20, 30)]


def test_malformed_rows_and_rows_with_no_time_fail_a_window(streamed):
    failed = {name: result.unexpected_count for name, result in streamed.results(20).items() if not result.success}
    assert failed == {"id": 2, "orders:malformed": 2, "orders:no_event_time": 1}


def test_an_empty_window_fails(streamed):
    assert "the window has no rows" in streamed.results(30)["orders:empty"].message


def test_the_clean_output_has_a_folder_for_each_window_that_passed(streamed, spark):
    clean = spark.read.parquet(str(streamed.folder / "clean")).collect()
    assert {row.id: row.dq_window[9:13] for row in clean} == {1: "1000", 2: "1000", 3: "1010", 4: "1010", 7: "1010"}


def test_the_quarantine_has_each_dropped_or_unchecked_row_with_its_reason(streamed, spark):
    bad = spark.read.option("mergeSchema", True).parquet(str(streamed.folder / "bad")).collect()
    assert sorted((row.dq_rule_ids, row.id or 0) for row in bad) == [
        (["id"], 0),
        (["id", "orders:malformed"], 0),
        (["orders:future"], 5),
        (["orders:late"], 6),
        (["orders:malformed"], 0),
        (["orders:no_event_time"], 9),
    ]


def test_the_checkpoint_keeps_only_the_rows_of_open_and_unpublished_windows(streamed):
    kept_and_open = {f"{at(minute).timestamp():.0f}" for minute in (20, 40)}
    assert {folder.name for folder in streamed.folder.glob("state/sources/0/*/[0-9]*")} == kept_and_open


@pytest.fixture
def copied(streamed, tmp_path):
    """Give a copy of the project whose stream has run three times, for a test that changes it."""
    shutil.copytree(streamed.folder, tmp_path, dirs_exist_ok=True)
    return Shop(tmp_path)


def test_a_batch_run_does_not_overwrite_a_streams_clean_output(copied):
    copied.configure({"clean": "clean"})
    copied.store.import_rules(RuleBook([rule("id", action="drop")], tables=[TableOptions(table_name="*")]))
    assert "would overwrite dq_window=" in dqctl("run", "--config", copied.config, "--fail-on", "never", status=2)


def test_dqctl_rows_finds_only_the_failing_rows_of_one_window(copied):
    copied.arrive(order(31, None))
    again = dqctl("rows", copied.reports()[20].run_id, "id", "--config", copied.config, "--format", "json")
    assert sorted(row["at"][11:16] for row in json.loads(again)["rows"]) == ["10:21", "10:22"]


RULES = [
    check("column_values_to_not_be_null", "amount", "orders", mostly=0.9),
    check("column_values_to_be_between", "amount", "orders", min_value=5, max_value=90.5),
    check("column_values_to_match_regex", "ship.code", "orders", regex="^[ab]+$"),
    check("column_values_to_be_unique", "id", "orders"),
    check("column_values_to_be_increasing", "id", "orders", order_by="at"),
    check("column_median_to_be_between", "amount", "orders", min_value=50),
    check("column_sum_to_be_between", "amount", "orders", max_value=1500),
    check("column_max_to_be_between", "at", "orders", max_value="2024-01-01T10:15:00"),
    check("column_values_to_exist_in_table", "id", "orders", other_table="known", other_column="id"),
    check("table_columns_to_match_ordered_list", None, "orders", column_list=["id", "at", "amount", "ship"]),
    check("table_row_count_to_be_between", None, "orders", min_value=30),
]


@pytest.mark.parametrize("seed", [1, 2])
def test_a_windows_results_are_those_of_a_batch_run_on_its_rows(shop, spark, seed):
    draw = random.Random(seed)
    rows = [
        order(
            minute := draw.uniform(0, 30),
            draw.randrange(150),
            amount=draw.choice([None, *(round(draw.uniform(0, 100), 2) for _ in range(9))]),
            ship={"code": "".join(draw.choices("abé ", k=2))},
        )
        | {"minute": minute}
        for _ in range(90)
    ]
    orders = ORDERS | {"schema": "id BIGINT, at TIMESTAMP, amount DECIMAL(5,2), ship STRUCT<code: STRING>"}
    known = {
        "format": "json",
        "schema": "id BIGINT",
        "path": str(shop.arrive(*({"id": n} for n in range(120)), folder="known")),
    }
    shop.configure(orders | {"options": {"maxFilesPerTrigger": 1}}, sources={"known": known}, fail_on="never")
    (shop.folder / "rules.json").write_text(json.dumps(RULES))

    def written(row):
        return {key: value for key, value in row.items() if key != "minute"}

    # The rows arrive out of order, but by no more than the watermark's five minutes, so none of them is late.
    rows.sort(key=lambda row: row["minute"] + draw.uniform(0, 5))
    for part in (rows[:50], [*rows[50:], order(35)]):
        draw.shuffle(part)
        shop.arrive(*map(written, part[:15]))
        shop.arrive(*map(written, part[15:]))
        shop.stream("--rules", shop.folder / "rules.json", "--publish")

    def findings(report):
        rows = [result.model_dump(exclude={"run_id", "execution_date"}) for result in report.results]
        return json.loads(exact_json.dumps(rows))

    assert list(shop.reports()) == [0, 10, 20]
    for minute, report in shop.reports().items():
        own = shop.arrive(*(written(row) for row in rows if minute <= row["minute"] < minute + 10), folder="batch")
        settings = {"sources": {"orders": orders | {"path": str(own)}, "known": known}}
        batch = validate(RULES, spark=spark, settings=settings, reference_date=at(minute))
        assert findings(report) == findings(batch)
        assert {result.status for result in report.results} == {"passed", "failed"}


def test_rows_in_no_window_fail_a_pass_that_closes_none(shop):
    shop.arrive("not JSON", {"id": 1})
    done = shop.stream(status=1)
    assert (done["status"], done["runs"]) == ("failed", [])
    assert [line.split()[0] for line in done["waiting_failures"]] == ["orders:malformed:", "orders:no_event_time:"]


def between_reads(monkeypatch, action):
    """Make a running stream call `action` where it would sleep between two reads of its sources."""
    monkeypatch.setattr("airflow_dq_provider.cli.stream.time", SimpleNamespace(monotonic=time.monotonic, sleep=action))


def test_ctrl_c_ends_a_running_stream_without_a_crash(shop, monkeypatch):
    between_reads(monkeypatch, Mock(side_effect=KeyboardInterrupt))
    assert dqctl("stream", "--config", shop.config) == ""


def test_a_stream_with_no_rule_left_stops_and_keeps_the_closed_window(shop, monkeypatch):
    def disable(_):
        shop.store.import_rules(RuleBook([rule("id", enabled=False)]))
        shop.arrive(order(1), order(16))

    between_reads(monkeypatch, disable)
    dqctl("stream", "--config", shop.config, status=1)
    shop.store.import_rules(RuleBook([rule("id", enabled=True)]))
    shop.stream()
    assert shop.counts() == {0: 1}


class Killed(BaseException):
    pass


# The points at which a test kills a stream. Each row has the class or module and the name of a function, the number of
# the call that is fatal, and whether that call does its work before the kill.
KILLS = [
    (Checkpoint, "landed", 2, False),  # Killed after Spark has written the micro-batch.
    (Checkpoint, "save", 2, False),
    # Killed after the batch is recorded in the checkpoint's state, but before its files are moved to their windows'
    # folders.
    (Checkpoint, "save", 2, True),
    (shutil, "rmtree", 2, False),
    (Checkpoint, "save", 3, True),  # Killed after the checkpoint has recorded that windows closed.
    (Store, "begin_run", 1, True),
    # Killed after a window's results are stored, but before the checkpoint records that.
    (Store, "finish_run", 1, True),
    # Killed after the checkpoint records the window as judged, but before its rows are deleted.
    (Checkpoint, "tidy", 4, False),
    (RunningStream, "acknowledge", 1, False),
]


def test_a_kill_at_each_step_neither_loses_nor_doubles_anything(shop):
    shop.arrive(order(1), order(16))
    shop.stream()
    for number, (owner, name, call, takes_effect) in enumerate(KILLS, 2):
        shop.arrive(order(10 * number + 6, None), order(10 * number + 7), order(0))
        calls, real = iter(range(1, 99)), getattr(owner, name)

        def dying(*arguments, calls=calls, real=real, call=call, takes_effect=takes_effect, **options):
            if next(calls) < call:
                return real(*arguments, **options)
            if takes_effect:
                real(*arguments, **options)
            raise Killed

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(owner, name, dying)
            with pytest.raises(Killed):
                shop.stream()
        # Deleting Spark's commit file simulates that Spark also died, before it recorded the micro-batch as done.
        if name == "landed":
            for file in shop.folder.glob("state/sources/0/progress/commits/*1*"):
                file.unlink()

    last = shop.stream(status=1)
    assert (last["runs"], len(last["failed_runs"])) == ([], len(KILLS) - 1)
    assert shop.counts() == {0: 1, 10: 1} | {10 * number: 2 for number in range(2, len(KILLS) + 1)}
    assert sum(report.stats[0].late_count for report in shop.reports().values()) == len(KILLS)
    assert shop.stream()["failed_runs"] == []


def test_a_checkpoint_of_format_2_refuses_a_column_with_a_new_type(started_shop):
    started_shop.configure({"schema": "id STRING, at TIMESTAMP"})
    assert "the column 'id' of orders has another type" in started_shop.stream(status=2)


def test_a_checkpoint_of_format_2_goes_on_with_a_new_column_rule_and_watermark(started_shop):
    started_shop.configure({"schema": "id BIGINT, at TIMESTAMP, note STRING"}, {"watermark": "1m"})
    started_shop.store.import_rules(RuleBook([rule("note", column="note", severity="info")]))
    started_shop.arrive(order(22, note="new"), order(31))
    assert started_shop.stream()["read_count"] == 2
    assert started_shop.counts() == {10: 2, 20: 2}
    assert started_shop.reports()[10].stats[0].late_count == 1
    assert started_shop.results(20)["note"].unexpected_count == 1


@pytest.fixture(scope="module")
def two_sources(spark, tmp_path_factory):
    """Give a project that has streamed orders and returns, with empty windows allowed.

    Order 7 is in the 10:00 window, and its return is in the 10:10 window. Nothing then arrives for a year.
    """
    shop = Shop(tmp_path_factory.mktemp("two_sources"))
    returns = {"path": "returns", "event_time": "timestamp_seconds(second)"}
    known = {"expectation_type": "expect_column_values_to_exist_in_table", "kwargs": {"other_table": "orders"}}
    shop.store.import_rules(RuleBook([rule("returned", table="returns", **known)]))
    shop.configure(streaming={"allow_empty_windows": True, "idle_timeout": "1ms"}, sources={"returns": returns})
    (shop.folder / "returns").mkdir()
    shop.arrive(order(1, 7), order(16))
    shop.stream()
    second = int(at(12).timestamp())
    spark.sql(f"SELECT 7 AS id, {second} AS second").write.parquet(str(shop.folder / "returns"), mode="append")
    shop.stream()
    shop.arrive(order(365 * 24 * 60 + 6), order(365 * 24 * 60 + 7))
    shop.stream()
    return shop


def statuses(shop, minute):
    return {rule_id: result.status for rule_id, result in shop.results(minute).items()}


def test_the_rules_of_a_source_with_no_rows_are_skipped_if_empty_windows_are_allowed(two_sources):
    assert statuses(two_sources, 0) == {"id": "passed", "returned": "skipped"}


def test_a_foreign_key_is_found_in_an_earlier_window_of_the_other_source(two_sources):
    assert statuses(two_sources, 10) == {"id": "passed", "returned": "passed"}


def test_a_year_of_empty_windows_shares_one_run(two_sources):
    assert list(two_sources.reports()) == [0, 10, 20]
    assert statuses(two_sources, 20) == {"id": "skipped", "returned": "skipped"}
    assert "nor have the 52,557 after it" in two_sources.results(20)["id"].message


def test_csv_files_with_no_event_time_are_judged_when_the_clock_closes_their_window(shop, monkeypatch):
    """The checkpoint's folder has characters that Spark could take for a glob, an escape or a partition."""
    orders = {"format": "csv", "schema": "id BIGINT, note STRING", "event_time": None}
    shop.configure(orders, {"checkpoint_dir": "a [b] 50%/x=1"})
    assert shop.stream()["read_count"] == 0
    shop.arrive("ID;note", "1;fine", ';"two', 'lines"')
    shop.arrive("ID;note", '3;"never closed', "4;hidden")
    shop.stream()
    set_clock(monkeypatch, time.time() + 600)
    (*_, run) = shop.stream(status=1)["runs"]
    found = {result["rule_id"]: (result["unexpected_count"], result["element_count"]) for result in run["results"]}
    assert found == {"id": (1, 3), "orders:malformed": (1, 3)}


def test_a_writer_whose_times_are_stuck_fails_the_stream(shop, monkeypatch):
    for minute, status in [(1, 0), (76, 1), (86, 1)]:
        set_clock(monkeypatch, at(minute).timestamp())
        shop.arrive(order(1))
        shop.stream(status=status)
    assert shop.counts() == {0: 2, 10: 0, 20: 0, 30: 0, 40: 0, 50: 0}
    assert "1 came late, so check whether the writer's times are stuck" in shop.results(50)["orders:empty"].message


def test_a_file_in_a_subfolder_stops_the_stream_until_it_is_read_too(shop):
    shop.arrive(order(1))
    shop.stream()
    deep = shop.arrive(order(2), order(16), folder="in/later")
    assert f"Spark would leave out {deep}" in shop.stream(status=2)
    shop.configure({"options": {"recursiveFileLookup": True}})
    shop.stream()
    assert shop.counts() == {0: 2}


@pytest.mark.parametrize("folder", ["in", "in [1]"])
def test_partition_folders_give_a_column(shop, folder):
    shop.store.import_rules(RuleBook([rule("shop", column="shop")]))
    shop.configure({"path": folder})
    (shop.folder / folder).mkdir(exist_ok=True)
    shop.arrive(order(1), folder=f"{folder}/shop=a")
    shop.arrive(order(2), order(16), folder=f"{folder}/shop=b")
    shop.stream()
    assert (shop.counts(), shop.results(0)["shop"].status) == ({0: 2}, "passed")


@pytest.mark.parametrize(
    ("orders", "message"),
    [
        ({"event_time": "att"}, "no column 'att'; did you mean 'at'?"),
        ({"event_time": "id"}, "timestamp_millis(id)"),
        ({"path": "nowhere"}, "nowhere"),
        (
            {"format": "kafka", "path": None, "options": {"kafka.bootstrap.servers": "127.0.0.1:1", "subscribe": "t"}},
            "Spark's Kafka connector",
        ),
    ],
)
def test_a_source_that_does_not_open_leaves_nothing_to_undo(shop, orders, message):
    shop.configure(orders)
    assert message in shop.stream(status=2)
    shop.configure()
    assert shop.stream()["status"] == "passed"
