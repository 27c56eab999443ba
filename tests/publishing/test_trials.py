"""Tests that dry runs and trials (runs that override the configured tables or rules) write no outputs."""

import pytest
import yaml

from airflow_dq_provider import validate
from tests.listeners.runs import HEARD, plugin
from tests.support.warehouse import POSITIVE, UNIQUE, contents


def rule_file(warehouse, *rules):
    (path := warehouse.folder / "try.yaml").write_text(yaml.safe_dump(list(rules)))
    return path


@pytest.mark.parametrize("name", ["t", "T"])
def test_other_files_for_a_configured_table_are_checked_and_not_published(published, name):
    before = contents(published.folder / "out")

    run = published.run("--table", f"{name}={published.deliver(7, 8, 9, name='sample.csv')}")

    assert (run["is_trial"], run["stats"][0]["input_count"]) == (True, 3)
    assert contents(published.folder / "out") == before
    stored = published.store.read_report(run["run_id"]).run
    assert (stored.is_trial, stored.withheld_outputs) == (True, {"t": "this is a trial"})


def test_other_rules_are_a_trial_until_publish_is_given(published):
    published.deliver(3)
    rules = rule_file(published, UNIQUE)

    assert "Trial run" in published.dqctl("run", "--rules", rules)
    assert published.published() == [1, 2]
    assert "is_trial" not in published.run("--rules", rules, "--publish")
    assert published.published() == [3]


def test_a_rule_file_is_no_trial_for_a_table_that_has_no_rules_in_the_store(warehouse):
    warehouse.set_rules(UNIQUE | {"table_name": "other"})
    warehouse.deliver(3)
    assert "is_trial" not in warehouse.run("--rules", rule_file(warehouse, POSITIVE))
    assert warehouse.published() == [3]


def test_the_rules_of_a_set_are_rules_in_the_store(warehouse):
    warehouse.set_rules(UNIQUE | {"table_name": "@keys"}, rule_sets=["keys"])
    warehouse.deliver(3)
    assert warehouse.run("--rules", rule_file(warehouse, POSITIVE))["is_trial"]


def test_a_trial_cannot_take_the_id_of_an_ordinary_run(published):
    refusal = published.run("--rules", rule_file(published, UNIQUE), "--run-id", "first", status=2)
    assert "would replace the results" in refusal
    assert published.store.read_report("first").success


def test_a_passing_trial_ends_no_incident(published):
    published.configure(listeners=[plugin(events=["failure", "recovery"])])
    HEARD.clear()
    published.deliver(1, 1)
    published.run(status=1)
    published.deliver(1)
    published.run("--rules", rule_file(published, UNIQUE))
    assert [event.name for event in HEARD] == ["failure"]
    published.run()
    assert [event.name for event in HEARD] == ["failure", "recovery"]
    HEARD.clear()


def test_a_dry_run_changes_no_file_and_tells_no_one(published):
    published.configure(listeners=[plugin(events=["start", "completion"])], samples={"enabled": True, "path": "s"})
    published.deliver(3, 4, (5, -1))
    HEARD.clear()
    before = contents(published.folder)

    run = published.run("--dry-run")

    assert (run["stats"][0]["output_count"], run["withheld_outputs"]) == (2, {"t": "this is a dry run"})
    assert (contents(published.folder), HEARD) == (before, [])


def test_a_dry_run_creates_no_store(warehouse):
    warehouse.deliver(1, 1)
    warehouse.run("--dry-run", "--rules", rule_file(warehouse, UNIQUE), status=1)
    assert sorted(contents(warehouse.folder)) == ["dq.yaml", "t.csv", "try.yaml"]


def test_a_frame_in_place_of_a_configured_source_is_a_trial(published, spark):
    settings = {"sources": {"t": {"path": str(published.folder / "t.csv"), "clean": str(published.clean)}}}
    sample = {"t": spark.range(1).selectExpr("id", "id AS v")}
    assert validate([POSITIVE], sample, settings=settings).run.is_trial
    assert published.published() == [1, 2]
    validate([POSITIVE], sample, settings=settings, publish=True)
    assert published.published() == [0]
