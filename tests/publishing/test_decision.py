"""Tests of when a run may replace a table's clean output, and when it must leave the earlier rows in place."""

import pytest
import yaml

from airflow_dq_provider.listeners import Listener
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.store import Store
from tests.support.checking import rule
from tests.support.warehouse import POSITIVE, UNIQUE, contents

AT_2 = {"rule_level": 2}
DAY = ("--reference-date", "2024-01-31")


def test_a_run_that_leaves_out_a_rule_of_the_writing_level_writes_nothing(published):
    before = contents(published.folder / "out")
    published.deliver(3, 3, (4, -1))
    run = published.run("--rule-id", "positive")
    assert "leaves out unique" in run["withheld_outputs"]["t"]
    assert contents(published.folder / "out") == before


@pytest.mark.parametrize("date", [(), DAY], ids=["now", "dated"])
def test_a_failure_at_a_parallel_level_withholds_until_it_passes(warehouse, date):
    warehouse.set_rules(UNIQUE, POSITIVE | AT_2)
    warehouse.deliver(3, 3)
    failed = warehouse.run("--rule-level", 1, *date, status=1)

    why = warehouse.run("--rule-level", 2, *date)["withheld_outputs"]["t"]

    assert f"unique did not pass on this data in the run {failed['run_id']}" in why
    assert not (warehouse.folder / "out").exists()
    warehouse.deliver(3)
    warehouse.run("--rule-level", 1, *date)
    warehouse.run("--rule-level", 2, *date)
    assert warehouse.published() == [3]


@pytest.mark.parametrize("way_out", ["another day", "muted", "disabled", "a warning", "waits", "sequential"])
def test_a_failure_that_does_not_stand_in_the_way(warehouse, way_out):
    warehouse.set_rules(POSITIVE, UNIQUE | AT_2)
    warehouse.deliver(3, 3)
    warehouse.run("--rule-level", 2, *DAY, status=1)
    changes = {"disabled": {"enabled": False}, "a warning": {"severity": "warning"}}.get(way_out, {})
    warehouse.set_rules(POSITIVE, UNIQUE | AT_2 | changes, depends_on={2: [1]} if way_out == "waits" else {})
    if way_out == "muted":
        warehouse.mute("--rule-id", "unique")
    options = {"another day": ("--reference-date", "2024-02-01"), "sequential": (*DAY, "--sequential")}

    warehouse.run("--rule-level", 1, *options.get(way_out, DAY))

    assert warehouse.published() == [3, 3]


@pytest.mark.parametrize("excuse", ["mute", "never"])
def test_an_empty_delivery_that_does_not_fail_replaces_nothing(published, excuse):
    published.deliver()
    if excuse == "mute":
        published.mute("--only-table", "t")
    run = published.run(*(["--fail-on", "never"] if excuse == "never" else []))
    assert "allow_empty is not set" in run["withheld_outputs"]["t"]
    assert published.published() == [1, 2]


def test_a_source_that_is_there_and_may_be_empty_replaces_rows_with_none(published):
    published.set_rules(allow_empty=True)
    published.deliver()
    published.run()
    assert published.published() == []


def test_a_missing_partition_replaces_nothing_and_an_empty_one_does(warehouse):
    warehouse.configure({"path": "days", "format": "csv", "filter": "id > 0"})
    warehouse.set_rules(POSITIVE, partition_column="day", allow_empty=True)
    warehouse.deliver(9, name="days/day=2024-02-01/rows.csv")
    file = warehouse.deliver(1, (2, -1), name="days/day=2024-01-31/rows.csv")
    warehouse.run("--run-id", "day", *DAY)

    for expire in (file.unlink, file.parent.rmdir):
        expire()
        assert "partition is missing" in warehouse.run("--run-id", "day", *DAY)["withheld_outputs"]["t"]
        assert (warehouse.published(), warehouse.published(warehouse.quarantine)) == ([1], [2])

    warehouse.deliver(name="days/day=2024-01-31/rows.csv")
    warehouse.run(*DAY)
    assert warehouse.published() == []


def test_a_query_over_a_folder_with_no_files_replaces_nothing(published):
    (published.folder / "in").mkdir()
    raw = {"path": "in", "format": "csv", "schema": "id INT, v INT"}
    sources = {"raw": raw, "t": {"sql": "SELECT * FROM raw", "clean": "out/clean"}}
    published.config.write_text(yaml.safe_dump({"sources": sources, "allow_sql_queries": True}))
    published.set_rules(allow_empty=True)
    assert "data is missing" in published.run()["withheld_outputs"]["t"]
    assert published.published() == [1, 2]


def test_a_level_whose_rules_all_read_the_whole_table_publishes_the_partition(warehouse):
    warehouse.configure({"path": "days", "format": "csv"})
    warehouse.set_rules(UNIQUE | {"scope": "table"}, partition_column="day")
    warehouse.deliver(9, name="days/day=2024-02-01/rows.csv")
    warehouse.deliver(1, name="days/day=2024-01-31/rows.csv")
    warehouse.run(*DAY)
    assert warehouse.published() == [1]


def test_dropping_every_row_fills_the_quarantine_and_leaves_the_clean_output(published):
    published.deliver((3, -1))
    assert "every row was dropped" in published.run("--fail-on", "never")["withheld_outputs"]["t"]
    assert (published.published(), published.published(published.quarantine)) == ([1, 2], [3])


@pytest.mark.parametrize(("excuse", "status"), [("warning", 1), ("mute", 1), ("never", 0)])
def test_a_drop_rule_that_errs_publishes_nothing(published, excuse, status):
    before = contents(published.folder / "out")
    published.set_rules(
        POSITIVE | {"column_name": "gone", "severity": "warning" if excuse == "warning" else "critical"}
    )
    if excuse == "mute":
        published.mute("--rule-id", "positive")
    published.deliver(3, (4, -1))

    run = published.run("--fail-on", "never" if excuse == "never" else "critical", status=status)

    assert "positive could not pick out the rows to drop" in run["withheld_outputs"]["t"]
    assert contents(published.folder / "out") == before


def test_fail_on_never_does_not_publish_rows_that_a_critical_rule_refused(published):
    published.deliver(3, 3)
    assert published.run("--fail-on", "never")["withheld_outputs"] == {"t": "unique did not pass"}
    assert published.published() == [1, 2]


def test_a_dependency_holds_through_a_level_that_the_table_has_no_rule_at(warehouse):
    between = rule("column_values_to_not_be_null", "id", "other", fields=AT_2)
    warehouse.set_rules(UNIQUE, between, POSITIVE | {"rule_level": 3}, depends_on={2: [1], 3: [2]})
    warehouse.deliver(3, 3)
    run = warehouse.run("--only-table", "t", status=1)
    assert {each["rule_id"]: each["status"] for each in run["results"]} == {"unique": "failed", "positive": "skipped"}


class Retry(Listener):
    def notify(self, event):
        Store.from_settings(self.settings.store).begin_run(Run(run_id=event.run.run_id))


def test_a_driver_that_a_retry_has_superseded_writes_nothing(published):
    published.configure(listeners=[{"type": f"{__name__}.Retry", "events": ["checkpoint"]}])
    published.deliver(3)
    assert "no longer open" in published.run(status=3)
    assert published.published() == [1, 2]
