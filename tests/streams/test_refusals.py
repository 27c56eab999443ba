"""Tests of the rules, settings and checkpoints that `dqctl stream` refuses before it starts Spark."""

import json
import shutil
from pathlib import Path

import pytest

from airflow_dq_provider.rules.rulebook import RuleBook
from tests.streams.shop import ORDERS
from tests.support.shop import rule


@pytest.fixture(autouse=True)
def _no_spark(monkeypatch):
    monkeypatch.setattr(
        "airflow_dq_provider.engine.runtime.session.spark_session", lambda *_: pytest.fail("Spark started")
    )


def test_each_rule_that_cannot_run_is_named(shop):
    rising = {"expectation_type": "expect_column_values_to_be_increasing"}
    rules = [
        rule("whole", scope="table"),
        rule("among", expectation_type="expect_column_values_to_be_unique", kwargs={"among": "table"}),
        rule("rising", **rising),
        rule("rising_by_time", **rising, kwargs={"order_by": "at"}),
        rule("typo", kwargs={"min": 1}),
        rule("unset", kwargs={"mostly": {"$PARAMETER": "other"}}),
        rule("set", kwargs={"mostly": {"$PARAMETER": "share"}}),
        *(rule(table, table=table) for table in ("hive", "joined", "dated", "lone")),
    ]
    shop.store.import_rules(RuleBook(rules))
    sources = {"joined": {"sql": "SELECT 1"}, "dated": "in/${reference_date}", "lone": ORDERS | {"path": "dq.yaml"}}
    shop.configure(sources=sources)
    refusal = shop.stream("--var", "share=0.5", status=2)
    named = [line.split("'")[1] for line in refusal.splitlines() if line.startswith("rule ")]
    assert sorted(named) == ["among", "dated", "hive", "joined", "lone", "rising", "typo", "unset", "whole"]
    assert not (shop.folder / "state").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"streaming": {"checkpoint_dir": None}}, "Set streaming.checkpoint_dir"),
        ({"streaming": {"checkpoint_dir": "hdfs://lake/state"}}, "cannot be on hdfs"),
        ({"streaming": {"checkpoint_dir": "in/state"}}, "lies in the source"),
        ({"streaming": {"checkpoint_dir": "dq.yaml"}}, "Cannot use"),
        ({"streaming": {"checkpoint_dir": "."}}, "not empty, and has no stream.json"),
        ({"streaming": {"window": "500ms"}}, "whole seconds"),
        ({"streaming": {"window": "1.5s"}}, "whole seconds"),
        ({"streaming": {"watermark": "999999999w"}}, "at most a thousand years"),
        ({"streaming": {"idle_timeout": "0s"}}, "idle_timeout"),
        ({"orders": {"schema": None}}, "needs a `schema`"),
        ({"orders": {"format": "kafka", "path": None}}, "kafka.bootstrap.servers"),
    ],
)
def test_settings_that_cannot_work_are_refused(shop, settings, message):
    shop.configure(**settings)
    assert message in shop.stream(status=2)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"streaming": {"window": "5m"}}, [], "streaming.window changed from 600s to 300s"),
        ({"time_zone": "Europe/Paris"}, [], "time_zone changed"),
        ({"orders": {"path": "other/"}}, [], "sources.orders.path changed"),
        ({"orders": {"event_time": None}}, [], "sources.orders.event_time changed from at to none"),
        ({}, ["--rule-level", 1], "the selection of rules changed"),
    ],
)
def test_a_change_that_the_checkpoint_cannot_follow(started_shop, settings, options, message):
    started_shop.configure(**settings)
    assert message in started_shop.stream(*options, status=2)


def test_a_new_source_cannot_join(started_shop):
    started_shop.configure(sources={"returns": ORDERS})
    started_shop.store.import_rules(RuleBook([rule("return_id", table="returns")]))
    assert "the sources that have rules changed" in started_shop.stream(status=2)


def with_keys(**keys):
    return lambda path: path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def cut(path):
    path.write_bytes(path.read_bytes()[:40])


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("stream.json", cut, "stream.json is damaged"),
        ("stream.json", lambda path: path.write_bytes(b"\xff\x00junk"), "stream.json is damaged"),
        ("stream.json", with_keys(sources=[]), "stream.json is damaged"),
        ("stream.json", with_keys(format_version=999), "a later release"),
        ("stream.json", Path.unlink, "has no stream.json"),
        ("sources/0/progress", shutil.rmtree, "Spark's record"),
        ("sources/0/progress/sources", shutil.rmtree, "Spark's record"),
        ("sources/0/progress/commits/0", lambda path: path.rename(path.with_name("7")), "Spark's record"),
        ("sources/0/spool", shutil.rmtree, "are not those it left there"),
        ("sources/0/spool/late/*.parquet", cut, "are not those it left there"),
    ],
)
def test_a_damaged_checkpoint_never_starts_afresh(started_shop, pattern, damage, message):
    damage(next((started_shop.folder / "state").glob(pattern)))
    assert message in started_shop.stream(status=2)
    assert message in started_shop.stream(status=2)
