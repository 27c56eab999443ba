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
from tests.streams.shop import ORDERS, at, order
from tests.support.checking import rule as check
from tests.support.commands import dqctl
from tests.support.shop import rule

pytestmark = pytest.mark.usefixtures("spark")


def set_clock(monkeypatch, seconds):
    monkeypatch.setattr("airflow_dq_provider.streams.stream.time", SimpleNamespace(time=lambda: seconds))


def test_windows_close_over_several_starts_and_no_row_is_lost(shop, spark):
    shop.store.import_rules(
        RuleBook([rule("id", action="drop")], tables=[TableOptions(table_name="*", partition_column="day")])
    )
    shop.configure({"clean": "clean", "quarantine": "bad"})
    shop.arrive(order(1, 1), order(9.99, 2), order(10, 3), order(16, 4), order(100 * 365 * 24 * 60, 5))
    first = shop.stream()
    assert (first["future_count"], first["open_windows"]) == (1, [at(10).isoformat()])
    assert [(run["reference_date"], run["status"]) for run in first["runs"]] == [(at(0).isoformat(), "passed")]
    assert shop.results(0)["orders:future"].severity == "warning"

    old = shop.arrive(order(2, 6), order(11, 7), order(21, None), order(26, 8))
    os.utime(old, (0, 0))
    assert shop.stream()["late_count"] == 1
    shop.arrive({"id": 9}, "not JSON", order(22, "nine"), order(45, 10))
    assert shop.stream(status=1)["failed_runs"] == [shop.reports()[minute].run_id for minute in (20, 30)]

    assert shop.counts() == {0: 2, 10: 3, 20: 3, 30: 0}
    assert [report.stats[0].late_count for report in shop.reports().values()] == [0, 1, 0, 0]
    failed = {name: result.unexpected_count for name, result in shop.results(20).items() if not result.success}
    assert failed == {"id": 2, "orders:malformed": 2, "orders:no_event_time": 1}
    assert "the window has no rows" in shop.results(30)["orders:empty"].message
    clean = spark.read.parquet(str(shop.folder / "clean")).collect()
    assert {row.id: row.dq_window[9:13] for row in clean} == {1: "1000", 2: "1000", 3: "1010", 4: "1010", 7: "1010"}
    bad = spark.read.option("mergeSchema", True).parquet(str(shop.folder / "bad")).collect()
    assert sorted((row.dq_rule_ids, row.id or 0) for row in bad) == [
        (["id"], 0),
        (["id", "orders:malformed"], 0),
        (["orders:future"], 5),
        (["orders:late"], 6),
        (["orders:malformed"], 0),
        (["orders:no_event_time"], 9),
    ]
    kept_and_open = {f"{at(minute).timestamp():.0f}" for minute in (20, 40)}
    assert {folder.name for folder in shop.folder.glob("state/sources/0/*/[0-9]*")} == kept_and_open

    shop.store.import_rules(RuleBook(tables=[TableOptions(table_name="*")]))
    assert "would overwrite dq_window=" in dqctl("run", "--config", shop.config, "--fail-on", "never", status=2)
    shop.arrive(order(31, None))
    again = dqctl("rows", shop.reports()[20].run_id, "id", "--config", shop.config, "--format", "json")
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


def test_a_running_stream_ends_without_a_crash_on_ctrl_c_and_when_no_rule_is_left(shop, monkeypatch):
    def between_passes(action):
        monkeypatch.setattr(
            "airflow_dq_provider.cli.stream.time", SimpleNamespace(monotonic=time.monotonic, sleep=action)
        )

    def disable(_):
        shop.store.import_rules(RuleBook([rule("id", enabled=False)]))
        shop.arrive(order(1), order(16))

    between_passes(Mock(side_effect=KeyboardInterrupt))
    assert dqctl("stream", "--config", shop.config) == ""
    between_passes(disable)
    dqctl("stream", "--config", shop.config, status=1)
    shop.store.import_rules(RuleBook([rule("id", enabled=True)]))
    shop.stream()
    assert shop.counts() == {0: 1}


class Killed(BaseException):
    pass


# These are the points at which a test kills a stream's pass. Each gives a function's owner and name, which call of it
# is fatal, and whether that call still takes effect.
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


def test_a_checkpoint_of_format_2_goes_on_under_changes_that_it_can_follow(started_shop):
    started_shop.configure({"schema": "id STRING, at TIMESTAMP"})
    assert "the column 'id' of orders has another type" in started_shop.stream(status=2)
    started_shop.configure({"schema": "id BIGINT, at TIMESTAMP, note STRING"}, {"watermark": "1m"})
    started_shop.store.import_rules(RuleBook([rule("note", column="note", severity="info")]))
    started_shop.arrive(order(22, note="new"), order(31))
    assert started_shop.stream()["read_count"] == 2
    assert started_shop.counts() == {10: 2, 20: 2}
    assert started_shop.reports()[10].stats[0].late_count == 1
    assert started_shop.results(20)["note"].unexpected_count == 1


def test_an_idle_source_is_skipped_where_allowed_and_keys_are_found_in_any_window(shop, spark):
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
    assert {minute: [each.status for each in report.results] for minute, report in shop.reports().items()} == {
        0: ["passed", "skipped"],
        10: ["passed", "passed"],
        20: ["skipped", "skipped"],
    }
    assert "nor have the 52,557 after it" in shop.results(20)["id"].message


def test_csv_by_processing_time_in_an_awkward_folder(shop, monkeypatch):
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
