"""Tests, through `dqctl` on real files, of how rechecked partitions, table faults and trial runs are reported.

A trial is a run that overrides the configured tables or rules.
"""

import json
from pathlib import Path

import pytest

from tests.support.commands import dqctl
from tests.support.databases import sql

STORE = "sqlite:///dq.db"
RULES = """
rules:
  - {rule_id: volume, table_name: orders, expectation_type: expect_metric_to_follow_trend, kwargs: {metric: row_count}}
  - {rule_id: has_id, table_name: orders, column_name: id, expectation_type: expect_column_values_to_not_be_null}
tables:
  - {table_name: orders, partition_column: day, owner: sales}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("dq.yaml").write_text('sources: {orders: "${region}.csv"}')
    Path("rules.yaml").write_text(RULES)
    Path("eu.csv").write_text("id,day\n1,2024-01-01\n2,2024-01-02\n3,2024-01-02\n")
    Path("us.csv").write_text("id,day\n1,2024-01-02\n")
    dqctl("rules", "import", "rules.yaml", "--var", "region=eu")


def run(region, moment, *options, status=0):
    arguments = ["--var", f"region={region}", "--reference-date", moment, "--format", "json", *options]
    return json.loads(dqctl("run", *arguments, status=status))


def test_an_accepted_failure_passes_when_its_partition_is_checked_again(spark):
    failures = "SELECT rule_id, source_variables, partition_value FROM dq_latest_results WHERE NOT success"
    run("eu", "2024-01-01")
    run("eu", "2024-01-02T12:31", status=1)
    run("us", "2024-01-02T13:00")
    assert sql(STORE, failures) == [("volume", "region=eu", "2024-01-02")]
    dqctl("accept", "volume", "--reason", "A second shop", "--var", "region=eu")
    run("eu", "2024-01-02T12:00")
    assert sql(STORE, failures) == []


def test_a_tables_fault_has_the_tables_owner(spark):
    run("eu", "2024-01-03", status=1)
    assert sql(STORE, "SELECT owner FROM dq_results WHERE rule_id = 'orders:empty'") == [("sales",)]


def test_whatever_shows_a_trial_says_that_it_is_one(spark):
    Path("sample.csv").write_text("id,day\n,2024-01-01\n")
    run("eu", "2024-01-01", "--table", "orders=sample.csv", "--run-id", "r", status=1)
    for command in ("results", "rows r has_id --format json", "report --format html", "report --format junit"):
        assert "trial" in dqctl(*command.split(), "--var", "region=eu").lower()
    assert sql(STORE, "SELECT count(*), (SELECT count(*) FROM dq_latest_results) FROM dq_results WHERE is_trial") == [
        (2, 0)
    ]
