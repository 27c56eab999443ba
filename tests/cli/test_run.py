"""`dqctl run` in this process, on the shared session. Whole processes are in tests/end_to_end."""

import json
import logging
import re
import signal
import sqlite3
from pathlib import Path

import pytest
from typer.testing import CliRunner

from airflow_dq_provider.cli.app import app

RULES = """
- {rule_id: present, table_name: t, column_name: x, expectation_type: expect_column_values_to_not_be_null, tags: core}
- {rule_id: "[red]small", rule_level: 2, table_name: t, column_name: x, severity: warning,
   expectation_type: expect_column_max_to_be_between, kwargs: {max_value: {$PARAMETER: most}}}
"""
RUN = ["run", "--rules", "rules.yaml", "--table", "t=t.csv", "--var", "most=1"]


@pytest.fixture
def dqctl(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    (tmp_path / "rules.yaml").write_text(RULES)
    (tmp_path / "t.csv").write_text("x\n1\n2\n")
    yield lambda *arguments: CliRunner().invoke(app, list(arguments), catch_exceptions=False)
    for name in ("progress", "plan"):
        logging.getLogger(f"airflow_dq_provider.{name}").handlers.clear()


def test_json_stands_alone_and_a_rerun_replaces_its_rows(dqctl):
    options = ["--format", "json", "--run-id", "one", "--reference-date", "2024-01-31", "--explain"]
    passed, failed = dqctl(*RUN, *options), dqctl(*RUN, *options, "--fail-on", "ANY")

    assert (passed.exit_code, failed.exit_code) == (0, 1)
    report = json.loads(failed.stdout)
    assert (report["run_id"], report["status"], report["stats"][0]["input_count"]) == ("one", "failed", 2)
    small = report["results"][1]
    assert (small["observed_value"], small["kwargs"]) == (2, {"max_value": 1})
    assert small["reference_date"] == "2024-01-31T00:00:00+00:00"
    assert "t: shared scan" in failed.stderr
    with sqlite3.connect("dq.db") as store:
        assert store.execute(
            "SELECT count(*), max(attempt) FROM dq_results JOIN dq_runs USING (run_id)"
        ).fetchone() == (2, 2)


def test_the_table_says_what_failed(dqctl):
    done = dqctl(*RUN, "--rule-level", "2", "--explain")

    assert done.exit_code == 0
    assert done.stdout.splitlines()[0].startswith("t: shared scan")
    assert done.stdout.splitlines()[-2].split()[:5] == ["2", "[red]small", "t", "FAILED", "(warning)"]
    assert "observed 2; expected at most 1" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["run"], 1, "there are no rules"),
        ([*RUN, "--rule-level", "9", "--fail-on", "never"], 1, "no enabled rule has rule_level 9"),
        ([*RUN, "--tag", "core", "--table", "t=gone.csv"], 1, "PATH_NOT_FOUND"),
        (["run", "--rules", "gone.yaml"], 2, "gone.yaml"),
        ([*RUN, "--reference-date", "31/01/2024"], 2, "not an ISO date"),
        ([*RUN, "--fail-on", "sometimes"], 2, "fail_on"),
        ([*RUN, "--store", "sqlite:///no/folder/dq.db"], 3, "Cannot use the store"),
    ],
)
def test_exit_status_and_cause(dqctl, arguments, status, cause):
    done = dqctl(*arguments)
    assert (done.exit_code, cause in done.output) == (status, True), done.output


def test_the_readmes_example(dqctl, tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (Path(__file__).parents[2] / "README.md").read_text(), re.S))
    (tmp_path / "orders.csv").write_text(blocks["csv"])
    (tmp_path / "rules.yaml").write_text(blocks["yaml"])
    command, _, output = blocks["console"].partition("\n")

    assert dqctl(*command.split()[2:]).stdout == output
