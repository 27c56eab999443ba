"""Tests of the commands `dqctl results`, `dqctl store upgrade` and `dqctl pack`."""

import json
import tomllib

import pytest
from sqlalchemy import make_url

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.launchers.archives import job_requirements
from airflow_dq_provider.rules.rule_sets import expanded
from airflow_dq_provider.store import Store
from tests.support import shop
from tests.support.commands import dqctl
from tests.support.databases import PASSWORD, sql
from tests.support.processes import ROOT


@pytest.mark.parametrize(
    "command", ["results", "results prune --dry-run", "checks", "store upgrade", "store rotate-key"]
)
def test_a_command_takes_the_variable_that_it_asks_for(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dq.yaml").write_text("store: sqlite:///${stage}.db")
    assert "pass --var stage=VALUE" in dqctl(*command.split(), status=2)
    dqctl(*command.split(), "--var", "stage=test")


def test_an_override_that_is_imported_alone_leaves_the_set_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = [{"table_name": name, "rule_sets": "audit"} for name in ("orders", "returns")]
    audit = [shop.rule("has_id", table="@audit"), shop.rule("has_day", table="@audit", column="day")]
    (tmp_path / "audit.json").write_text(json.dumps({"rules": audit, "tables": tables}))
    (tmp_path / "team.json").write_text(json.dumps([shop.rule("has_id", table="returns", column="key")]))
    dqctl("rules", "import", "audit.json")
    assert "1 added, 0 changed" in dqctl("rules", "import", "team.json")
    assert "1 unchanged" in dqctl("rules", "import", "team.json")
    run = {rule.rule_id: rule.column_name for rule in expanded(Store("sqlite:///dq.db").read_rules())}
    assert (run["orders:has_id"], run["returns:has_id"]) == ("id", "key")


def test_results_says_that_a_store_has_no_runs(sqlite_url):
    assert json.loads(dqctl("results", "--store", sqlite_url, "--format", "json")) == {"runs": []}
    assert dqctl("results", "--store", sqlite_url) == "The store has no runs yet.\n"


def test_results_refuses_an_unknown_run(sqlite_url):
    assert "no run 'three'" in dqctl("results", "three", "--store", sqlite_url, status=2)


def test_results_shows_the_latest_run_or_its_dag_run(sqlite_url):
    def shown(*arguments):
        found = json.loads(dqctl("results", *arguments, "--store", sqlite_url, "--format", "json"))
        return [run["run_id"] for run in found.get("runs", [found])]

    store = Store(sqlite_url)
    store.import_rules(shop.rule_book())
    shop.record(store, {"order_id": "passed"}, run_id="other", dag_id="other", dag_run_id="noon")
    shop.record(store, {"customer_id": "failed"}, run_id="two", dag_id="shop", dag_run_id="noon")
    shop.record(store, {"order_id": "passed"}, run_id="one", dag_id="shop", dag_run_id="noon")
    assert shown() == ["one", "two"]
    assert "FAILED (critical)" in dqctl("results", "--store", sqlite_url)
    shop.record(store, {"amount": "passed"}, run_id="by-hand")
    assert (shown(), shown("two"), shown("--last", "2")) == (["by-hand"], ["two"], ["one", "by-hand"])


def test_the_printed_sql_makes_the_store_that_may_not_migrate_itself(database_url):
    with pytest.raises(UsageError, match="dqctl store upgrade"):
        Store(database_url, auto_migrate=False).read_rules()
    script = dqctl("store", "upgrade", "--sql", "--store", database_url)
    with pytest.raises(UsageError, match="dqctl store upgrade"):
        Store(database_url, auto_migrate=False).read_rules()
    sql(database_url, *filter(str.strip, script.split(";")))
    assert len(Store(database_url, auto_migrate=False).import_rules(shop.rule_book()).added) == 3
    assert dqctl("store", "upgrade", "--sql", "--store", database_url) == "-- The store is up to date.\n"


@pytest.mark.slow
def test_an_account_with_only_row_rights_runs_on_an_upgraded_store(postgres_url, tmp_path):
    role = make_url(postgres_url).database
    config = tmp_path / "dq.yaml"
    runtime_url = postgres_url.replace("//dq:", f"//{role}:")
    config.write_text(f"store: {{url: '{runtime_url}', auto_migrate: false}}")
    sql(postgres_url, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    assert "dqctl store upgrade" in dqctl("results", "--config", str(config), status=2)
    assert dqctl("store", "upgrade", "--config", str(config), "--store", postgres_url) == "Upgraded the store.\n"
    Store(postgres_url).import_rules(shop.rule_book())
    sql(postgres_url, f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}")
    shop.record(Store(runtime_url, auto_migrate=False), {"amount": "passed"}, run_id="r")
    assert "Run r passed" in dqctl("results", "--config", str(config))


def test_the_jobs_requirements_are_the_packages_without_the_airflow_side():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    airflow_side = ("apache-airflow", "croniter", "numpy", "packaging", "psutil", "pyspark")
    assert job_requirements() == [line for line in declared if not line.startswith(airflow_side)]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("deps.zip", (), ".tar.gz"),
        ("deps.tgz", ("--with", "absent"), "not installed"),
        ("no/deps.tgz", (), "Cannot write"),
    ],
)
def test_a_pack_that_cannot_be_built_leaves_no_file(tmp_path, name, options, message):
    assert message in dqctl("pack", str(tmp_path / name), *options, status=2)
    assert list(tmp_path.iterdir()) == []
