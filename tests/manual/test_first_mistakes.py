"""Tests that the mistakes which a new user makes while following the tutorial and the guides get a useful remedy."""

import pytest
import yaml

from airflow_dq_provider import validate
from airflow_dq_provider.common.errors import UsageError
from tests.support.commands import dqctl

CANDIDATE = {"table_name": "orders", "column_name": "total", "expectation_type": "expect_column_values_to_be_between"}


@pytest.fixture
def project(tmp_path, monkeypatch):
    dqctl("init", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def mistakes_in_rule(project, **fields):
    (project / "candidate.yaml").write_text(yaml.safe_dump([CANDIDATE | fields]))
    return dqctl("rules", "validate", "candidate.yaml", status=2)


def mistakes_in_settings(project, last_line):
    with (project / "dq.yaml").open("a") as settings:
        settings.write(f"{last_line}\n")
    return dqctl("run", status=2)


def test_a_run_outside_the_project_says_that_it_found_no_settings(project, monkeypatch):
    monkeypatch.chdir(project / "data")
    assert f"There is no dq.yaml in {project / 'data'}" in dqctl("run", status=1, both=True)


def test_a_source_that_is_not_indented_is_pointed_to_sources(project):
    assert "a table goes under sources" in mistakes_in_settings(project, "refunds: data/refunds.csv")


def test_a_misspelt_setting_is_not_taken_for_a_table(project):
    assert mistakes_in_settings(project, "timezone: UTC").endswith("did you mean 'time_zone'?\n")


def test_a_parameter_beside_kwargs_is_pointed_to_kwargs(project):
    assert "goes under kwargs" in mistakes_in_rule(project, kwargs={"max_value": 100}, mostly=0.9)


def test_a_shortened_parameter_is_offered_each_one_that_it_may_mean(project):
    assert "did you mean 'max_unexpected' or 'max_value'?" in mistakes_in_rule(project, kwargs={"max": 100})


@pytest.mark.usefixtures("project")
def test_a_table_name_with_no_path_is_pointed_to_only_table():
    assert "use --only-table" in dqctl("run", "--table", "orders", status=2)


@pytest.mark.usefixtures("project")
def test_a_second_rule_file_is_refused_and_not_ignored():
    assert "--rules takes one file" in dqctl("run", "--rules", "mine.yaml", "--rules", "rules.yaml", status=2)


@pytest.mark.usefixtures("project")
def test_a_misspelt_table_is_refused_before_the_usual_data_can_pass_in_its_place():
    assert "did you mean 'orders'?" in dqctl("run", "--table", "order=incoming.csv", status=2)


def test_validate_refuses_a_misspelt_table_too(project):
    settings = {"sources": {"orders": str(project / "data/orders.csv")}}
    with pytest.raises(UsageError, match="did you mean 'orders'"):
        validate([CANDIDATE | {"kwargs": {"min_value": 0}}], {"order": "incoming.csv"}, spark="sail", settings=settings)


def test_a_table_with_a_similar_name_is_accepted_if_a_rule_looks_values_up_in_it(project):
    lookup = {"expectation_type": "expect_column_values_to_exist_in_table", "kwargs": {"other_table": "orders2"}}
    (project / "lookup.yaml").write_text(yaml.safe_dump([CANDIDATE | lookup]))
    printed = dqctl("run", "--rules", "lookup.yaml", "--table", "orders2=data/orders.csv", "--spark", "sail")
    assert "passed: 1 passed" in printed


@pytest.mark.parametrize(
    ("output", "remedy"),
    [
        ("path: out, options: {mode: append}", "an output has no mode"),
        ("table: out, options: {Mode: append}", "an output has no mode"),
        ("path: out, options: {format: csv}", "format is a key of the output"),
    ],
)
def test_an_argument_of_sparks_writer_is_refused_as_an_outputs_option(project, output, remedy):
    assert remedy in mistakes_in_settings(project, f"  refunds: {{path: refunds.csv, clean: {{{output}}}}}")
