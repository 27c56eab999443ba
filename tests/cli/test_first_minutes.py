"""Tests of a new user's first commands: `dqctl init`, which creates a project, and `dqctl doctor`, which checks it."""

import sys

import pytest
from typer.testing import CliRunner

from airflow_dq_provider.cli.app import app
from tests.support.commands import dqctl
from tests.support.databases import PASSWORD, free_port, sql
from tests.support.processes import PROGRAMS, run


@pytest.fixture
def project(tmp_path, monkeypatch):
    dqctl("init", tmp_path / "my project")
    monkeypatch.chdir(tmp_path / "my project")
    monkeypatch.delenv("SPARK_HOME", raising=False)
    return tmp_path / "my project"


def problems(*arguments, status):
    done = CliRunner().invoke(app, ["doctor", *arguments], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return dict(line[9:].split(": ", 1) for line in done.stdout.splitlines() if line.startswith("PROBLEM"))


def test_a_bare_run_passes_in_a_new_project_and_fails_on_a_bad_row(project, spark):
    assert "passed: 6 passed" in dqctl("run")
    with (project / "data/orders.csv").open("a") as orders:
        orders.write("106,9,paid,1.00,2024-01-31\n")
    assert "customer_exists" in dqctl("run", status=1).splitlines()[-1]


def test_init_overwrites_nothing(project):
    (project / "rules.yaml").write_text("mine")
    assert "already has" in dqctl("init", project, status=2)
    assert (project / "rules.yaml").read_text() == "mine"


def test_init_leaves_a_store_with_rules_alone(project, tmp_path):
    assert "already has rules" in dqctl("init", tmp_path / "other", "--store", "sqlite:///dq.db", status=2)
    assert not (tmp_path / "other").exists()


def test_init_puts_the_rules_into_the_store_that_it_is_given(project, tmp_path):
    dqctl("init", tmp_path / "other", "--store", "sqlite:///other.db")
    assert "No mistake in 6 rules" in dqctl("rules", "validate", "--config", tmp_path / "other/dq.yaml")
    assert sql(f"sqlite:///{project}/other.db", "SELECT count(*) FROM dq_rules") == [(6,)]


def test_doctor_finds_nothing_wrong_and_creates_nothing(project):
    assert problems(status=0) == {}
    (project / "dq.db").unlink()
    assert problems(status=0) == {}
    assert not (project / "dq.db").exists()


def test_doctor_names_every_problem_at_once(project, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(project))
    monkeypatch.setenv("SPARK_HOME", str(project))
    (project / "data/orders.csv").unlink()
    found = problems("--store", f"postgresql://dq:{PASSWORD}@127.0.0.1:{free_port()}/dq", status=3)
    assert list(found) == ["Java", "Spark packages", "Store", "Source orders"]
    assert "Install Java 17" in found["Java"]
    assert "Unset it for local runs" in found["Spark packages"]
    assert PASSWORD not in found["Store"]


def test_doctor_finds_an_invalid_stored_rule(project):
    sql("sqlite:///dq.db", "UPDATE dq_rules SET kwargs = '{\"min\": 0}' WHERE rule_id = 'total_positive'")
    assert list(problems(status=2)) == ["Rules"]


def test_doctor_finds_an_old_java(project, monkeypatch):
    (project / "bin").mkdir()
    (project / "bin/java").write_text("#!/bin/sh\necho 'openjdk version \"1.8.0_392\"' >&2")
    (project / "bin/java").chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(project))
    assert "version 8 is too old" in problems(status=3)["Java"]


def test_doctor_finds_a_misspelt_setting(project):
    (project / "dq.yaml").write_text("failon: any")
    assert "did you mean 'fail_on'" in problems(status=2)["Settings"]


@pytest.mark.slow
def test_doctor_tries_spark_and_the_rules(project):
    (project / "data/customers.csv").write_text("id,land\n1,FR\n")
    shown = run(PROGRAMS / "dqctl", "doctor", "--spark", "local[1]", status=2).stdout
    assert "PROBLEM  Spark: 1 mistake" in shown
    assert "rule 'country_code'" in shown


def test_help_imports_nothing_heavy():
    code = "import sys; from airflow_dq_provider.cli.app import app; print(*sys.modules)"
    assert {"pyspark", "airflow", "sqlalchemy", "jinja2"}.isdisjoint(run(sys.executable, "-c", code).stdout.split())
