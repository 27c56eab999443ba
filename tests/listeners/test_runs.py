"""Tests of listeners in runs that really check data on Spark, and not on results that a test has made up."""

import json

import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.common.errors import DQError
from airflow_dq_provider.results.gate import Gate
from airflow_dq_provider.results.run import FailOn
from airflow_dq_provider.rules.rule import Level
from airflow_dq_provider.rules.rulebook import RuleBook
from tests.listeners.runs import HEARD, plugin
from tests.support import shop
from tests.support.checking import counting_jobs, frame
from tests.support.commands import dqctl
from tests.support.processes import wait_until

EVERY_EVENT = ["start", "checkpoint", "completion", "failure", "warning", "drop_threshold", "recovery"]


def test_a_table_is_done_after_its_last_level_and_listening_costs_no_spark_job(spark):
    rules = [shop.rule("a"), shop.rule("b", 2, column="note", action="drop"), shop.rule("c", table="customers")]
    rules += [shop.rule("d", column="amount", severity="warning"), shop.rule("e", 3, table="returns")]
    book = RuleBook(rules, [Level(rule_level=2, depends_on=1), Level(rule_level=3, depends_on=2)])
    table = frame(spark, "id INT, amount INT, note STRING", [(1, None, "a"), (2, 2, None)])
    tables, jobs = dict.fromkeys(["orders", "customers", "returns"], table), []
    for listeners in ([], [plugin(events=EVERY_EVENT)]):
        with counting_jobs(spark) as started:
            validate(book, tables, settings={"listeners": listeners, "drop_threshold": 50})
        jobs.append(len(started))
    assert jobs[0] == jobs[1]
    assert [(event.name, *event.tables) for event in HEARD] == [
        ("start", "orders", "customers", "returns"),
        *(("checkpoint", name) for name in ("customers", "orders", "returns")),
        *((name, "orders") for name in ("failure", "warning", "drop_threshold")),
        ("completion", "orders", "customers", "returns"),
    ]
    assert HEARD[2].report.stats == HEARD[-1].report.stats[:1]


def test_a_sender_that_hangs_is_timed_out_and_its_spark_job_cancelled(spark):
    tables = {"orders": frame(spark, "id INT", [(None,)])}
    report = validate([shop.rule("a")], tables, settings={"listeners": plugin("SlowSender", timeout=2)})
    assert ("timed out after 2 s" in report.run.listener_errors[0], report.results[0].unexpected_count) == (True, 1)
    wait_until(lambda: not spark.sparkContext.statusTracker().getActiveJobsIds(), 30)


def test_a_checkita_file_alerts_from_the_command_line_after_the_results_are_stored(spark, inbox, tmp_path):
    shop.lay_out(tmp_path)
    (tmp_path / "rules.json").write_text(json.dumps([shop.rule("note", column="note"), shop.rule("id")]))
    listeners = [{"type": "email", "to": "team@example.com"}, plugin("RowKeeper"), plugin("Thrower", key="hunter2")]
    (tmp_path / "application.conf").write_text(f"""
        appConfig.email {{ host: "127.0.0.1", port: {inbox.entry["port"]} }}
        appConfig.email {{ address: "dq@example.com", tlsEnabled: false }}
        store: "sqlite:///dq.db"
        sources.orders: "orders.csv"
        listeners: {json.dumps(listeners)}
    """)
    common = ["--config", tmp_path / "application.conf", "--format", "json"]
    printed = json.loads(dqctl("run", "--rules", tmp_path / "rules.json", "--run-id", "r", *common, status=1))
    assert inbox.subjects == ["Failed: note on orders (1 row)", "A listener failed in dq"]
    assert (HEARD, len(printed["results"]), len(printed["listener_errors"])) == ([("orders", [(2, ["note"])])], 2, 1)
    assert "dqctl rows r note" in inbox[0].text
    assert '"amount": 20' in dqctl("rows", "r", "note", *common)


def test_a_run_that_cannot_write_its_outputs_still_alerts_and_shuts_the_gate(spark, tmp_path):
    shop.lay_out(tmp_path)
    (tmp_path / "file").touch()
    source = {"path": str(tmp_path / "orders.csv"), "quarantine": str(tmp_path / "file/bad")}
    settings = {"sources": {"orders": source}, "listeners": [plugin(events="failure")]}
    rules = [shop.rule("note", column="note", action="drop"), shop.rule("id")]
    earlier = validate(rules, {"orders": frame(spark, "id INT, note STRING", [(1, "a")])})

    with pytest.raises(DQError) as failure:
        validate(rules, spark=spark, settings=settings)

    assert [[result.rule_id for result in event.results] for event in HEARD] == [["note"]]
    assert Gate([earlier, failure.value.report], FailOn.CRITICAL).failed(["note", "id"]) == ["note"]
