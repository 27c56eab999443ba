"""Tests of `dqctl run`, called inside the pytest process on the shared Spark session.

The tests that start `dqctl` as a separate process are in tests/end_to_end.
"""

import json
import logging
import signal
import sqlite3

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
    assert done.stdout.splitlines()[3].split()[:5] == ["2", "[red]small", "t", "FAILED", "(warning)"]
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
def test_a_run_that_goes_wrong_has_the_right_exit_status_and_names_the_cause(dqctl, arguments, status, cause):
    done = dqctl(*arguments)
    assert (done.exit_code, cause in done.output) == (status, True), done.output


@pytest.mark.parametrize("samples", ["{enabled: true}", "{enabled: true, path: samples}"])
def test_a_muted_rule_of_a_set_is_measured_and_its_samples_are_encrypted(dqctl, tmp_path, samples):
    (tmp_path / "t.csv").write_text("id,x\nfirst,1\nprivate,\n")
    (tmp_path / "rules.yaml").write_text(
        "rules: [{rule_id: x, table_name: '@all', column_name: x,"
        " expectation_type: expect_column_values_to_not_be_null}]\n"
        "tables: [{table_name: '${env}_*', rule_sets: all}]"
    )
    (tmp_path / "dq.yaml").write_text(
        f"samples: {samples}\nencryption: {{secret: {'s' * 32}}}\nstreaming: {{}}\nreference_date_format: dd.MM.yyyy\n"
        "sources: {test_t: {path: elsewhere.csv, key_fields: id}}"
    )
    dqctl("mute", "--only-table", "test_t", "--until", "2999-01-01", "--reason", "known")
    options = ["--table", "test_t=t.csv", "--var", "env=test", "--run-id", "a/b", "--reference-date", "31.01.2024"]
    done = dqctl("run", "--rules", "rules.yaml", *options)

    assert (done.exit_code, "failed (muted)" in done.stdout) == (0, True), done.output
    assert "Reference date 31.01.2024" in done.stderr
    kept = [tmp_path / "dq.db", *tmp_path.glob("samples/*/*.json")]
    assert [(b"dqenc:" in file.read_bytes(), b"private" in file.read_bytes()) for file in kept][-1] == (True, False)
    shown = json.loads(dqctl("results", "a/b", "--errors", "--settings", "--format", "json").stdout)
    assert [(each["rule_id"], each["row_data"]) for each in shown["errors"]] == [
        ("test_t:x", {"id": "private", "x": None})
    ]
    assert shown["settings"]["sources"]["test_t"]["path"] == str(tmp_path / "t.csv")
    assert "private" in dqctl("rows", "a/b", "test_t:x").stdout


def test_rules_from_the_lake_and_results_to_it_with_no_store(dqctl, spark, tmp_path):
    spark.sql(
        "CREATE OR REPLACE TEMP VIEW lake_rules AS SELECT 't' table_name, column_name, rule_level, "
        "'expect_column_values_to_not_be_null' expectation_type "
        "FROM VALUES ('x', 1), ('gone', 2) v(column_name, rule_level)"
    )
    (tmp_path / "dq.yaml").write_text(
        "store: null\nsources: {t: t.csv}\nlake: {rules_table: lake_rules, results_table: cli_lake_results}"
    )
    assert [dqctl("run", "--rule-level", level).exit_code for level in "19"] == [0, 1]
    assert [(row.column_name, row.status) for row in spark.table("cli_lake_results").collect()] == [("x", "passed")]
    assert not (tmp_path / "dq.db").exists()
    assert dqctl("rules", "validate").exit_code == 0
    live = dqctl("rules", "validate", "--live")
    assert (live.exit_code, "1 mistake" in live.stderr, "gone" in live.stderr) == (2, True, True), live.output
    spark.sql("DROP TABLE cli_lake_results")


def test_a_held_back_table_is_skipped_and_the_others_are_checked(dqctl, tmp_path):
    (tmp_path / "rules.yaml").write_text(RULES.replace("table_name: t", "table_name: Held", 1))
    for held, statuses in [([], ["skipped", "passed"]), (["--rule-level", "1"], ["skipped"])]:
        done = dqctl(*RUN, "--var", "most=2", "--held-back", "held", "--format", "json", *held)
        assert [result["status"] for result in json.loads(done.stdout)["results"]] == statuses
