"""Tests of what `dqctl rules import` does with other tools' rules and files that it cannot convert."""

import json

import pytest

from airflow_dq_provider import load_rules
from airflow_dq_provider.checks.registry import problems_of
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.importers.conversion import ImportOptions, Unsupported
from airflow_dq_provider.store import Store
from tests.support.commands import dqctl

SUITE = {
    "name": "orders",
    "expectations": [
        {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "id"}},
        {"type": "expect_column_values_to_be_lucky", "kwargs": {"column": "id"}},
    ],
}


def imported(tmp_path, document, *options, status=0):
    (tmp_path / "rules.json").write_text(json.dumps(document))
    url = f"sqlite:///{tmp_path}/dq.db"
    printed = dqctl("rules", "import", tmp_path / "rules.json", "--store", url, *options, status=status, both=True)
    return printed, [rule.expectation_type for rule in Store(url).read_rules()]


def test_one_unknown_check_stops_the_import_and_names_the_way_out(tmp_path):
    printed, stored = imported(tmp_path, SUITE, status=2)
    assert stored == []
    assert "to_be_lucky" in printed
    assert "--skip-unsupported" in printed


def test_skipping_imports_the_rest_and_lists_what_it_left_out(tmp_path):
    printed, stored = imported(tmp_path, SUITE, "--skip-unsupported")
    assert stored == ["expect_column_values_to_not_be_null"]
    assert "unknown expectation_type 'expect_column_values_to_be_lucky'" in printed
    assert "1 left out" in printed


def test_a_run_of_a_file_names_the_import_that_can_skip_a_rule(write):
    path = write("checks.yml", "checks for orders: [distribution_difference(id) < 1]")
    [rule] = load_rules(path)
    assert "only `dqctl rules import` takes --skip-unsupported and --dialect" in problems_of(rule)[-1]


def test_only_the_first_import_of_a_table_says_that_an_empty_table_fails(tmp_path):
    first, second = (imported(tmp_path, SUITE, "--skip-unsupported")[0] for _ in range(2))
    assert ("allow_empty: true" in first, "allow_empty" in second) == (True, False)


def test_a_mistake_in_a_file_of_our_own_format_is_never_skipped(tmp_path):
    rules = [{"table_name": "t", "expectation_type": "expect_luck"}]
    assert imported(tmp_path, rules, "--skip-unsupported", status=2)[1] == []


@pytest.mark.parametrize(
    ("text", "tool"),
    [
        ("dataset: db/shop/orders\ncolumns:\n- name: id\n  checks: [missing: ]", "Soda 4"),
        ("dataset: db/shop/orders\nchecks: [row_count: ]", "Soda 4"),
        ("dataContractSpecification: 1.1.0\nid: x\nmodels: {orders: {fields: {}}}", "Data Contract Specification"),
        ("montecarlo: {field_health: []}", "Monte Carlo"),
        ("name: shop\nprofile: shop\nmodels: {shop: {+materialized: view}}", "dbt parse"),
        ("{metadata: {}, nodes: {}, sources: {}, errors: null}", "dbt's catalog"),
    ],
)
def test_the_file_of_a_tool_with_no_importer_is_named(tmp_path, text, tool):
    (tmp_path / "file.yml").write_text(text)
    with pytest.raises(UsageError, match=tool):
        load_rules(tmp_path / "file.yml")


@pytest.mark.parametrize(
    ("name", "text", "tool"),
    [("orders.dqdl", 'Rules = [\n IsComplete "id"\n]', "DQDL"), ("job.conf", "jobConfig: {jobId: x}", "Checkita")],
)
def test_a_file_in_another_tools_own_language_is_named(tmp_path, name, text, tool):
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=tool):
        load_rules(tmp_path / name)


def test_sql_is_translated_only_from_a_named_dialect():
    assert ImportOptions().spark_sql('"a b"::int > 0') == '"a b"::int > 0'
    assert ImportOptions(dialect="postgres").spark_sql('"a b"::int > 0') == "CAST(`a b` AS INT) > 0"
    with pytest.raises(Unsupported, match="cannot be translated from postgres"):
        ImportOptions(dialect="postgres").spark_sql("a > > 0 )")
    with pytest.raises(UsageError, match="snowflake"):
        ImportOptions(dialect="snowflak")
