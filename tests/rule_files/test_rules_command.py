import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from airflow_dq_provider.cli.app import app
from airflow_dq_provider.store import Store
from tests.support import shop

RULES = """\
- {rule_id: id, table_name: orders, column_name: id, expectation_type: expect_column_values_to_not_be_null}
- {rule_level: 2, table_name: orders, column_name: qty, expectation_type: expect_column_values_to_be_between,
   kwargs: {min_value: 0}}
"""
MISTAKES = """\
rule_id,table_name,column_name,expectation_type,kwargs,severity
good,orders,id,expect_column_values_to_be_unique,,
name,orders,id,expect_column_values_to_be_uniqe,,
key,orders,qty,expect_column_values_to_be_between,"{""min"": 1}",high
good,orders,qty,expect_column_values_to_be_unique,,
"""


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    write("rules.yaml", RULES)


def dqctl(arguments, status=0):
    result = CliRunner().invoke(app, ["rules", *arguments.split()], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def stored(name="dq.db"):
    return Store(f"sqlite:///{name}").read_rules()


def test_importing_again_changes_nothing():
    assert dqctl("import rules.yaml").stdout == "Imported 2 rules: 2 added, 0 changed, 0 unchanged.\n"
    assert dqctl("import rules.yaml").stdout == "Imported 2 rules: 0 added, 0 changed, 2 unchanged.\n"
    assert dqctl("validate").stdout == "No mistake in 2 rules.\n"


def test_an_import_points_out_unknown_columns_and_pasted_values(write):
    shop.record_columns(Store("sqlite:///dq.db"), Orders=["ID", "quantity"])
    values = ["EWR,", "'JFK'", "LGA;SWF", "A, B", "O'Hare", "Washington, DC", "-1"]
    in_set = {"table_name": "orders", "column_name": "id.code", "kwargs": {"value_set": values}}
    write(
        "set.json", json.dumps([in_set | {"rule_id": "set", "expectation_type": "expect_column_values_to_be_in_set"}])
    )
    column, pasted = dqctl("import rules.yaml set.json").stderr.splitlines()
    assert "the last run of orders found no column 'qty'" in column
    assert """in "EWR,", "'JFK'", "LGA;SWF", "A, B" are taken literally""" in pasted
    assert len(stored()) == 3


def test_a_dry_run_shows_the_difference_and_stores_nothing(write):
    dqctl("import rules.yaml")
    before = stored()
    write("rules.yaml", RULES.replace("min_value: 0", "min_value: 1").replace("rule_id: id", "rule_id: key"))
    result = dqctl("import rules.yaml --dry-run")
    assert result.stdout.splitlines() == [
        "+ key",
        '    table_name: "orders"',
        '    column_name: "id"',
        '    expectation_type: "expect_column_values_to_not_be_null"',
        "~ orders.qty.column_values_to_be_between",
        '    kwargs: {"min_value": 0} -> {"min_value": 1}',
        "Dry run, nothing stored: 1 added, 1 changed, 0 unchanged.",
    ]
    assert result.stderr.endswith("and kept: id\n")
    assert stored() == before


@pytest.mark.parametrize("command", ["import", "validate"])
def test_every_mistake_is_reported_at_once_and_nothing_is_stored(write, tmp_path, command):
    write("bad.csv", MISTAKES)
    write("empty.yaml", "")
    lines = dqctl(f"{command} rules.yaml bad.csv absent.json empty.yaml", status=2).stderr.splitlines()
    for place, remedy in [
        ("bad.csv, row 3: rule 'name'", "did you mean 'expect_column_values_to_be_unique'?"),
        ("bad.csv, row 4: rule 'key'", "did you mean 'min_value'"),
        ("bad.csv, row 4: rule 'key'", "should be 'critical', 'warning' or 'info'"),
        ("bad.csv, row 5", "also used by bad.csv, row 2"),
        ("absent.json", "Check the path"),
        ("empty.yaml", "holds no rule"),
    ]:
        assert sum(place in line and remedy in line for line in lines) == 1, (place, lines)
    assert not (tmp_path / "dq.db").exists()


def test_levels_are_checked_together_with_the_stored_ones(write):
    write("levels.yaml", "levels: [{rule_level: 2, depends_on: 1}]")
    write("cycle.yaml", "levels: [{rule_level: 1, depends_on: 2}]")
    dqctl("import rules.yaml")
    assert "level 2 added" in dqctl("import levels.yaml").stdout
    assert "cycle" in dqctl("import cycle.yaml", status=2).stderr
    assert [level.rule_level for level in stored().levels] == [2]


def test_a_foreign_id_does_not_overwrite_another_tables_rule(write):
    write("checks.yaml", "- {check: null-check, check-id: present, columns: [id]}")
    assert "--table NAME" in dqctl("import checks.yaml", status=2).stderr
    for table in ("orders", "items", "items", "orders"):
        dqctl(f"import checks.yaml --table {table}")
    assert [(rule.rule_id, rule.table_name) for rule in stored()] == [("present", "orders"), ("items.present", "items")]


def test_two_suites_for_one_table_keep_both_their_rules(write):
    for name, most in [("warning", 5), ("failure", 9)]:
        expectation = {"type": "expect_table_row_count_to_be_between", "kwargs": {"max_value": most}}
        write(f"{name}.json", json.dumps({"name": name, "expectations": [expectation]}))
    for files in ("warning.json", "failure.json", "failure.json warning.json"):
        dqctl(f"import {files} --table orders")
    assert {rule.rule_id: rule.kwargs["max_value"] for rule in stored()} == {
        "orders.table_row_count_to_be_between": 5,
        "failure.orders.table_row_count_to_be_between": 9,
    }


def test_a_query_that_the_settings_forbid_is_pointed_out(write):
    write("q.yaml", "- {table_name: t, rule_type: query_dq, rule: q, expectation: (select count(*) from t) > 0}")
    assert "allow_sql_queries: true" in dqctl("import q.yaml").stderr
    write("dq.yaml", "allow_sql_queries: true")
    assert dqctl("import q.yaml").stderr == ""


@pytest.mark.parametrize("kind", ["yml", "json", "csv", "xlsx"])
def test_an_export_imports_into_another_store_as_the_same(kind):
    dqctl("import rules.yaml")
    dqctl(f"export out.{kind}")
    dqctl(f"import out.{kind} --store sqlite:///copy.db")
    assert stored("copy.db") == stored()


def test_an_empty_store_is_not_exported_over_a_file(tmp_path):
    assert "holds no rule" in dqctl("export rules.yaml --force", status=2).stderr
    assert (tmp_path / "rules.yaml").read_text() == RULES


def test_a_csv_export_warns_that_it_leaves_out_levels(write):
    write("levels.yaml", "levels: [{rule_level: 2, depends_on: 1}]")
    dqctl("import rules.yaml levels.yaml")
    assert "holds only rules" in dqctl("export --format csv").stderr


def test_an_export_replaces_a_file_only_with_force(tmp_path):
    dqctl("import rules.yaml")
    assert "--force" in dqctl("export rules.yaml", status=2).stderr
    assert (tmp_path / "rules.yaml").read_text() == RULES
    dqctl("export rules.yaml --force")
    assert (tmp_path / "rules.yaml").read_text() == dqctl("export").stdout


@pytest.mark.slow
def test_validating_imports_neither_pyspark_nor_airflow():
    script = "from airflow_dq_provider.cli.app import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", script, "rules", "validate", "rules.yaml"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.stdout == "No mistake in 2 rules.\n"
    assert imported & {"pyspark", "airflow", "yaml"} == {"yaml"}


def test_a_name_that_the_terminal_cannot_show_is_printed_escaped(write, tmp_path):
    rules = write("checks.yml", "checks for größe: [row_count > 0]")
    command = [sys.executable, "-c", "from airflow_dq_provider.cli.app import main; main()", "rules", "import"]
    arguments = [rules, "--dry-run", "--store", f"sqlite:///{tmp_path}/dq.db"]
    printed = subprocess.check_output([*command, *arguments], env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"+ gr\xf6\xdfe.row_count" in printed
