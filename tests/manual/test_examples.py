"""Tests that try the code blocks of the manual's reference pages, with one test for each page.

Each test unpacks its page's blocks into variables, so adding a block fails the test until that block is tried too.
"""

import csv
import json
import os
import re
import sys
import tomllib
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from unittest.mock import patch

import httpx
import openpyxl
import pytest
import yaml
from sqlalchemy import make_url

from airflow_dq_provider import load_rules, validate
from airflow_dq_provider.checks import registry
from airflow_dq_provider.checks.registry import registered_checks
from airflow_dq_provider.checks.sql.sail.functions import AGGREGATES, FUNCTIONS, WINDOW_FUNCTIONS
from airflow_dq_provider.common.errors import OutageError, StoreError
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.runner.secret_sources import read_secrets
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.unsaved_results import keeping
from tests.airflow_side.tasks import Task, fails_to_retry
from tests.listeners.runs import finding, report_of
from tests.listeners.servers import smtp_server
from tests.manual import dags, test_guides
from tests.manual.pages import (
    PAGES,
    append,
    blocks_of,
    commands,
    console,
    dqctl_options,
    foreign,
    python,
    save,
    settings,
    shell,
)
from tests.support import shop
from tests.support.commands import dqctl
from tests.support.databases import PASSWORD, free_port, sql
from tests.support.processes import PROGRAMS, ROOT, run

STORE = "sqlite:///dq.db"
BAD_ORDER = "106,2,paid,-3.50,2024-01-31\n"
ALL_PASSED = "passed: 6 passed"


def results(*options, status=0):
    report = json.loads(dqctl("run", *options, "--format", "json", status=status))
    return {result["rule_id"]: result for result in report["results"]}


def rule(table, check="expect_column_values_to_not_be_null", column="id", **fields):
    return {"rule_id": table, "table_name": table, "column_name": column, "expectation_type": check, **fields}


def without_scheme(url):
    """Return the `host:port/database` part of a database URL, without its scheme and login."""
    return url.rpartition("@")[2]


def test_each_page_with_a_code_block_has_a_test():
    tests = {*globals(), *vars(test_guides)}
    assert [name for name in PAGES if blocks_of(name) and f"test_{name}" not in tests] == []


def test_readme(blocks, spark, monkeypatch):
    make, first_steps, one_rule, bad_order, failing_run, tasks = blocks
    foreign(make)
    install, init, cd, first_run = first_steps.splitlines()
    foreign(install)
    shell(init)
    monkeypatch.chdir(cd.removeprefix("cd "))
    assert ALL_PASSED in shell(first_run)[0]
    assert yaml.safe_load(one_rule)[0] in yaml.safe_load(Path("rules.yaml").read_text())["rules"]
    append("data/orders.csv", bad_order)
    console(failing_run, statuses=[1, 0])
    dag = dags.built(tasks)
    assert dag.get_task("dq.level_3").upstream_task_ids == {"dq.level_1", "dq.level_2"}
    assert dag.get_task("gate").settings().source_names == ["customers", "orders"]


def test_airflow(blocks, spark, monkeypatch):
    first, install, gate, by_table, connection, xcom, of_range, new_level, schedules, factory, asset, sensor = blocks
    foreign(install)
    assert {"all", "fixed.level_3", "dq.plan"} <= set(python(first)["dag"].task_ids)
    assert dags.built(gate).get_task("gate").downstream_task_ids == {"publish"}
    assert "dq.publish" in dags.built(by_table).task_ids
    assert {"from_date", "to_date"} <= set(dags.built(of_range).get_task("last_week").template_fields)
    with monkeypatch.context() as environment:
        url = dags.store_url(dags.added_connection(connection, environment))
    assert (url.username, url.password, url.host, url.port, url.database) == ("dq", PASSWORD, "db", 5432, "dq")

    shown = json.loads(xcom)
    append("data/orders.csv", BAD_ORDER)
    results("--run-id", shown["run_id"], "--reference-date", shown["reference_date"], status=1)
    assert dags.xcom_of(Store(STORE).read_report(shown["run_id"])) == shown
    sql(STORE, new_level)
    assert Store(STORE).read_rules().levels[-1].depends_on == (2, 3)

    save("schedules.yaml", schedules)
    made = python(factory, __file__=Path("dags.py").absolute())
    assert (made["dq_noon"].schedule, made["dq_noon"].get_task("dq.level_3").pool) == ("0 12 * * *", "spark")
    assert "dq.plan" in made["dq_after_load"].task_ids
    assert python(asset, DAG=dags.DAG)["dag"].schedule[0].name == "dq.checked.sales.orders"
    assert dags.built(sensor).get_task("gate").deferrable


def test_alerts(blocks, spark, monkeypatch):
    listeners, template, checkita, notifier, plugins = blocks
    monkeypatch.setenv("MATTERMOST_TOKEN", "token")
    monkeypatch.setenv("PAGERDUTY_URL", "pagerduty://key@api")
    assert [each.type for each in settings(listeners).listeners] == ["email", "mattermost", "pagerduty"]
    servers = """appConfig {
      email {host: "smtp.example.com", port: 587, address: "dq@example.com", name: DQ}
      mattermost {host: "https://chat.example.com", token: token}
    }
    """
    mail, chat = settings(servers + checkita, "application.conf").listeners
    assert (mail.host, chat.to) == ("smtp.example.com", ("#data-quality",))
    assert python(notifier, DAG=dags.DAG)["dag"].has_on_failure_callback

    save("dq_templates/mine.html", template)
    save("tickets.py", f"{plugins}\nfiled = []\n\ndef file_ticket(*ticket):\n    filed.append(ticket)\n")
    append("data/orders.csv", BAD_ORDER)
    spark.sql("CREATE DATABASE audit")
    with smtp_server() as inbox:
        written = yaml.safe_load(listeners)
        written["listeners"] = [
            written["listeners"][0] | inbox.entry | {"template": "mine.html"},
            yaml.safe_load(plugins.partition("\n")[0].partition(" for ")[2]),
            {"type": "tickets.Archive"},
        ]
        append("dq.yaml", yaml.safe_dump(written))
        results(status=1)
    assert inbox[0]["Subject"].startswith("[shop prod] ")
    assert "<p>total_positive: unexpected in 1 of 6 rows" in inbox[0].html
    assert sys.modules.pop("tickets").filed == [("data", "failure", ["total_positive"])]
    assert [row.id for row in spark.table("audit.orders").collect()] == [106]
    spark.sql("DROP DATABASE audit CASCADE")


def test_architecture(blocks, spark):
    _, new_check = blocks
    paths = re.findall(r"`(\w+/[\w/.]+)`", PAGES["architecture"].read_text())
    assert [
        path for path in paths if not ((ROOT / path).exists() or (ROOT / "airflow_dq_provider" / path).exists())
    ] == []
    registered_checks()
    with patch.dict(registry._configs):
        python(new_check, __name__="example")
        evens = rule("t", "expect_column_values_to_be_multiples", kwargs={"of": 2})
        assert validate([evens], {"t": spark.range(5)}).results[0].unexpected_count == 2


def test_cde(blocks, monkeypatch):
    create, job_settings, connection, tasks = blocks
    foreign(create)
    monkeypatch.setenv("DQ_STORE_URL", "postgresql://db/dq")
    assert settings(job_settings).store.url == "postgresql://db/dq"
    monkeypatch.setenv("JOBS_API_URL", "https://vc1.cde.example.com/dex/api/v1")
    conn_id = dags.added_connection(connection, monkeypatch)
    task = dags.built(tasks).get_task("level_1")
    assert task.cde_conn_id == conn_id
    assert f"job create --name {task.job_name} " in create
    assert f"credential create --name {task.workload_credential} " in create


@pytest.mark.slow
def test_clouds(blocks, monkeypatch, postgres_url):
    install, secret, databricks, emr, emr_image, dataproc, dataproc_image, launcher = blocks
    foreign(install + emr_image + dataproc_image)
    save("secret.json", secret)
    assert read_secrets("secret.json")["DQ_STORE_URL"].startswith("postgresql://")
    assert dags.built(databricks).get_task("dq.wave_1").operator_name == "DQDatabricksOperator"
    assert [dags.built(text).get_task("dq").service_fields["secret"] for text in (emr, dataproc)] == ["prod/dq", "dq"]

    answers, calls = [(201, {}), (200, {"page": "https://acme.invalid/1"}), (200, {"state": "failed"}), (200, {})], []

    def answer(request):
        calls.append(f"{request.method} {request.url.path.split('/')[1]}")
        status, body = answers.pop(0)
        return httpx.Response(status, json=body)

    monkeypatch.setattr(httpx, "Client", partial(httpx.Client, transport=httpx.MockTransport(answer)))
    connection = {"conn_type": "http", "host": "https://acme.invalid", "login": "dq", "password": PASSWORD}
    monkeypatch.setenv("AIRFLOW_CONN_ACME", json.dumps(connection))
    monkeypatch.setenv("AIRFLOW_CONN_DQ_DEFAULT", postgres_url.replace("+psycopg", ""))
    Store(postgres_url).import_rules(shop.rule_book())
    with fails_to_retry("ended as 'failed'. See https://acme.invalid/1"):
        Task(python(launcher, __name__=__name__)["AcmeOperator"], staging="/files/dq", secret="dq").run()
    assert calls == ["PUT files", "PUT jobs", "GET jobs", "DELETE files"]


def test_checks(blocks, spark):
    two_limits, kwargs, in_text = blocks
    save("people.csv", "id,email\n0,\n" + "1,a@example.com\n" * 19)
    present = rule("people", "expect_column_values_to_not_be_null", "email", **yaml.safe_load(two_limits))
    [result] = validate([present], {"people": "people.csv"}, spark=spark).results
    assert (result.status, result.severity) == ("failed", "warning")
    recent = rule("orders", "expect_column_values_to_be_between", "ordered_on", **yaml.safe_load(kwargs))
    [result] = validate([recent], {"orders": "data/orders.csv"}, spark=spark, reference_date="2024-02-06").results
    assert (result.status, result.unexpected_count) == ("failed", 1)
    save("shops.csv", "region,email\neu,\nus,\nus,\n")
    of_region = rule("shops", "expect_column_values_to_not_be_null", "email", **yaml.safe_load(in_text))
    [result] = validate([of_region], {"shops": "shops.csv"}, spark=spark, variables={"region": "us"}).results
    assert result.unexpected_count == 2


def test_clusters(blocks, spark):
    group, pack, secret, submit = blocks
    task = dags.built(group).get_task("dq.wave_1")
    assert task.partial_kwargs["dependencies"].endswith(str(dqctl_options(pack)["output"]))
    foreign(secret + submit)
    [[_, _, *options]] = commands(submit)
    assert sorted(results(*options)) == ["order_has_id", "order_id_unique"]


def test_custom_checks(blocks, spark):
    module, check_modules, entry_point = blocks
    save("my_checks.py", module)
    [(group, points)] = tomllib.loads(entry_point)["project"]["entry-points"].items()
    save("mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    save("mine-1.dist-info/entry_points.txt", "\n".join([f"[{group}]", *map(" = ".join, points.items())]))
    assert "positive-value" in run(PROGRAMS / "dqctl", "checks", env={**os.environ, "PYTHONPATH": "."}).stdout

    append("dq.yaml", check_modules)
    append("data/orders.csv", BAD_ORDER)
    balanced = rule("customers", "balanced", None, kwargs={"debit": "id", "credit": "id"})
    save("mine.json", json.dumps([rule("orders", "positive-value", "total"), balanced]))
    others = {name: config for name, config in registered_checks().items() if f'"{name}"' not in module}
    # Other tests may have registered custom checks with the names that the page uses, so those are hidden meanwhile.
    with patch.dict(registered_checks(), others, clear=True):
        found = results("--rules", "mine.json", status=1)
    del sys.modules["my_checks"]
    assert (found["orders"]["unexpected_count"], found["customers"]["status"]) == (1, "passed")


def test_docker(blocks):
    [start] = blocks
    foreign(start)


def test_explain(blocks, spark):
    [explaining] = blocks
    rows = (f"{n},1,{'new' if n % 10 == 0 else 'paid'},{0 if n % 20 == 0 else 9.5},2024-01-31\n" for n in range(1000))
    save("data/orders.csv", "id,customer_id,status,total,ordered_on\n" + "".join(rows))
    results("--run-id", "nightly", status=1)
    console(explaining)


def test_faults(blocks, spark, monkeypatch):
    outage, recover = blocks
    stopped = {"format": "jdbc", "options": {"url": f"jdbc:postgresql://127.0.0.1:{free_port()}/x", "dbtable": "t"}}
    with pytest.raises(OutageError) as raised:
        validate(load_rules("rules.yaml"), spark=spark, settings={"sources": {"orders": stopped}})
    assert outage == f"Error: {raised.value}\n"

    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    report = report_of(Store(STORE).begin_run(Run(run_id="night")), [finding("a", "passed")])
    with pytest.raises(StoreError, match="dqctl store recover"), keeping(report):
        raise StoreError("The store is down.")
    named = Path(commands(recover)[0][-1])
    [kept] = named.parent.iterdir()
    kept.rename(named)
    assert shell(recover) == ["Stored. Run night passed: 1 passed\n"]


def test_kafka(blocks, monkeypatch):
    listeners, build_the_client = blocks
    monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
    topics = [each.topic for each in settings(listeners).listeners]
    assert topics == ["dq.control", None, "dq.errors"]
    foreign(build_the_client)


def test_sail(blocks):
    install, first_run = blocks
    foreign(install)
    assert ALL_PASSED in shell(first_run)[1]
    listed = set(re.findall(r"`(\w+)`", PAGES["sail"].read_text()))
    assert {*FUNCTIONS, *AGGREGATES, *WINDOW_FUNCTIONS} - listed == {"[]"}


def test_dbt(blocks):
    """The manual's dbt example works. A properties file stands in for the manifest, so dbt need not run.

    tests/rule_files/test_dbt_parity.py imports a real manifest that dbt writes.
    """
    steps, column, becomes = blocks
    parse, imports, _ = steps.splitlines()
    foreign(parse)
    save("target/manifest.json", json.dumps({"models": [{"name": "orders", "columns": yaml.safe_load(column)}]}))
    # `--sync` is also given rules.yaml, because the manual says that it needs all the project's rule files.
    assert ": 1 added, 0 changed" in shell(imports.replace("--sync", "rules.yaml --sync"))[0]
    [imported] = load_rules("target/manifest.json")
    assert imported.to_row() == imported.to_row() | yaml.safe_load(becomes)


def test_limits(blocks):
    [timeout] = blocks
    assert settings(timeout).timeout == timedelta(minutes=30)


def test_monitors(blocks):
    tables, _, one_rule = blocks
    save("monitors.yaml", tables + one_rule)
    chosen = Selection(tables=["sales.orders"]).choose(load_rules("monitors.yaml"), ["sales.scratch"], {})
    assert [each.rule_id for each in chosen if each.severity == "critical"] == ["sales.orders:monitor:schema"]
    assert len(chosen) == 9


def test_moving(blocks):
    """Try the import commands of docs/moving.md. Its table of checks is tested in tests/rule_files/test_docs.py."""
    [imports] = blocks
    expectation = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "status"}}
    save("suite.json", json.dumps({"name": "nightly", "expectations": [expectation]}))
    save("checks.yaml", "- {check: null-check, check-id: has_total, columns: [total]}")
    save("dq_rules.csv", "product_id,table_name,rule_type,rule,expectation\nshop,{env}.orders,row_dq,paid,total > 0\n")
    assert [printed.startswith("Imported 1 rule: 1 added") for printed in shell(imports)] == [True] * 3
    assert sql(STORE, "SELECT table_name FROM dq_rules WHERE rule_id = 'paid'") == [("prod.orders",)]


def test_outputs(blocks, spark, capsys):
    outputs, frames, samples, rows = blocks
    save("dq.yaml", outputs + samples)
    append("data/orders.csv", BAD_ORDER)
    positive = {"kwargs": {"min_value": 0, "mostly": 0.8}, "action": "drop"}
    rules = [rule("orders", "expect_column_values_to_be_between", "total", **positive) | {"rule_id": "RULE_ID"}]
    save("drop.json", json.dumps(rules))
    results("--rules", "drop.json", "--run-id", "RUN_ID", "--publish")
    assert [spark.read.parquet(str(folder)).count() for folder in sorted(Path.cwd().glob("out/*"))] == [5, 1]
    assert '"total": -3.5' in dqctl("results", "--errors")
    assert [row["id"] for row in json.loads(shell(rows)[0])["rows"]] == [106]
    assert Path("bad_rows.csv").read_text().splitlines()[1:] == ["106,2,paid,-3.5,2024-01-31"]

    capsys.readouterr()
    python(frames, validate=validate, rules=rules, frame=spark.createDataFrame([(7,), (-7,)], "total int").coalesce(1))
    assert [line.strip("| ")[:2] for line in capsys.readouterr().out.splitlines() if "7|" in line] == ["7", "-7"]


def test_publishing(blocks, spark):
    [adopt] = blocks
    sources = yaml.safe_load(Path("dq.yaml").read_text())["sources"]
    save(
        "dq.yaml", yaml.safe_dump({"sources": sources | {"orders": {"path": "data/orders.csv", "clean": "out/orders"}}})
    )
    spark.range(1).write.parquet(str(Path("out/orders").resolve()))
    assert "dqctl adopt" in dqctl("run", status=2)
    assert [printed.split()[-1] for printed in shell(adopt)] == ["1", "0"]
    assert ALL_PASSED in dqctl("run")


def test_partitions(blocks, spark):
    tables, among, lookback, _null_partition_report = blocks
    save("orders.csv", "id,day\n1,2024-01-29\n1,2024-01-30\n,2024-01-31\n")
    save("ledger.csv", "id,year,month\n1,2024,1\n,2023,1\n")
    save("daily.yaml", tables + yaml.safe_dump({"rules": [rule("sales.orders"), rule("sales.ledger")]}))
    paths = {"sales.orders": "orders.csv", "sales.ledger": "ledger.csv"}
    report = validate(load_rules("daily.yaml"), paths, spark=spark, reference_date="2024-01-31")
    assert [(result.status, result.element_count) for result in report.results] == [("passed", 1)] * 2
    save("keys.yaml", f"{tables}rules:\n{among}")
    [repeated] = validate(load_rules("keys.yaml"), paths, spark=spark, reference_date="2024-01-31").results
    assert (repeated.element_count, repeated.unexpected_count) == (1, 1)
    save("late.yaml", lookback + yaml.safe_dump({"rules": [rule("orders")]}))
    late = validate(load_rules("late.yaml"), {"orders": "orders.csv"}, spark=spark, reference_date="2024-01-31")
    assert [each.results[0].partition_value for each in late.rechecks] == ["2024-01-29", "2024-01-30"]


def test_platform(blocks, spark):
    selecting, rule_sets, mute, mute_by_sql, through_git, dashboard = blocks
    assert "passed: 4 passed" in shell(selecting)[0]
    save("rules/sales/audit.yaml", rule_sets)
    save("data/returns.csv", "return_id,note\n,lost\n")
    append("dq.yaml", "  sales.orders: data/orders.csv\n  sales.returns: data/returns.csv\n")
    assert "0 retired" in shell(through_git)[1]
    columns = {name: result["column_name"] for name, result in results("--owner", "sales", status=1).items()}
    assert columns == {"sales.orders:has_id": "id", "sales.returns:has_id": "return_id"}
    assert [row[1:] for row in sql(STORE, dashboard)] == [("sales", 1)]
    shell(mute)
    sql(STORE, mute_by_sql)
    assert sql(STORE, "SELECT count(*) FROM dq_mutes") == [(3,)]


def test_reports(blocks, spark, monkeypatch):
    reports, in_ci = blocks
    append("data/orders.csv", BAD_ORDER)
    monkeypatch.setenv("BUILD_ID", "RUN_ID")
    shell(in_ci)
    assert Path("junit.xml").read_text().count("<failure") == 1
    shell(reports)
    assert "total_positive" in Path("report.html").read_text()
    [score] = csv.DictReader(Path("scores.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (score["passed"], score["failed"]) == ("5", "1")


def test_rules(blocks):
    rule_file, in_and_out, second_import = blocks
    save("more_rules.yaml", rule_file)
    assert "Imported 2 rules: 2 added" in shell(in_and_out)[2]
    assert openpyxl.load_workbook("rules.xlsx").worksheets[0].max_row == 1 + 6 + 2
    save("more_rules.yaml", rule_file.replace("warning", "critical"))
    console(second_import)


def test_running(blocks, spark):
    runs, of_range, in_python = blocks
    endings = [printed.splitlines()[-1].partition(": ")[2] for printed in shell(runs)]
    assert endings == ["6 passed", "6 passed", "4 passed"]
    assert shell(of_range)[0].count("passed: 6 passed") == 3
    append("data/orders.csv", BAD_ORDER)
    assert python(in_python, spark=spark)["failed"] == ["total_positive"]


@pytest.mark.slow
def test_settings(blocks, spark, postgres_url, monkeypatch):
    as_yaml, as_hocon = blocks
    monkeypatch.setenv("DQ_SECRET", "s" * 32)
    save("dq.yaml", as_yaml.replace("db/lake", without_scheme(postgres_url)))
    save("application.conf", as_hocon.replace("db:5432/lake", without_scheme(postgres_url)))
    dqctl("rules", "import", "rules.yaml")
    assert ALL_PASSED in dqctl("run")
    assert ALL_PASSED in dqctl("run", "--config", "application.conf")
    assert sql(postgres_url, "SELECT count(*) FROM quality.dq_results") == [(12,)]


@pytest.mark.slow
def test_soda(blocks, spark):
    checks, imports, parity = blocks
    save("checks.yml", checks)
    assert "Imported 5 rules" in shell(imports)[0]
    append("data/orders.csv", BAD_ORDER)
    found = results("--tag", "suite:checks", status=1)
    assert [name for name, result in found.items() if result["status"] == "failed"] == ["orders.failed_rows.no_refunds"]
    foreign(parity)


def test_sources(blocks, spark, postgres_url, monkeypatch):
    sources, message, lake = blocks
    save("drifted/a.csv", "id,amt\n1,1\n")
    save("drifted/b.csv", "id,amount\n2,2\n")
    columns = rule("t", "expect_table_columns_to_match_set", None, kwargs={"column_set": ["id", "amt"]})
    drifted = {"sources": {"t": {"path": "drifted", "format": "csv"}}}
    found = validate([columns], spark=spark, settings=drifted).results[0].message
    assert found.endswith("b.csv" + message.strip().partition("b.parquet")[2])
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    save("dq.yaml", sources.replace("db/shop", without_scheme(postgres_url)) + lake)
    sql(postgres_url, "CREATE TABLE prices AS SELECT 1 AS id, 'a' AS sku, 2.5 AS price")
    save("landing/2024/01/30/a.csv", "id,amount,at\n1,NA,2024-01-30 10:00:00\n")
    spark.sql("SELECT 1 AS id, 'a' AS sku").write.parquet(str(Path("data/orders.parquet").absolute()))
    names = list(yaml.safe_load(sources)["sources"])
    spark.sql("CREATE DATABASE crm")
    spark.sql("CREATE VIEW crm.customers AS SELECT * FROM VALUES (1, NULL), (2, 'today') AS t(id, closed_on)")
    spark.sql("CREATE DATABASE governance")
    spark.createDataFrame(map(rule, names)).coalesce(1).write.saveAsTable("governance.dq_rules")
    found = results("--reference-date", "2024-01-31")
    assert {name: result["element_count"] for name, result in found.items()} == dict.fromkeys(names, 1)
    assert spark.table("governance.dq_results").count() == len(names)
    for database in ("crm", "governance"):
        spark.sql(f"DROP DATABASE {database} CASCADE")


@pytest.mark.slow
def test_store(blocks, spark, postgres_url, monkeypatch):
    new_rule, failures, migrate = blocks
    monkeypatch.setenv("ADMIN_PASSWORD", PASSWORD)
    save("dq.yaml", f"store: {{url: '{postgres_url}', auto_migrate: false}}\nsources: {{orders: data/orders.csv}}")
    upgrade, as_sql = migrate.splitlines()
    assert "CREATE TABLE dq_rules" in shell(as_sql.partition(" > ")[0])[0]
    login = upgrade.replace("admin:", f"{make_url(postgres_url).username}:")
    assert shell(login.replace("db/dq", without_scheme(postgres_url))) == ["Upgraded the store.\n"]
    sql(postgres_url, new_rule)
    append("data/orders.csv", "106,0,paid,1.00,2024-01-31\n")
    results(status=1)
    assert [row[1:] for row in sql(postgres_url, failures)] == [(1, "unexpected in 1 of 6 rows (16.7%)")]


def test_streams(blocks, spark):
    streaming, stream, task, kafka = blocks
    save("dq.yaml", streaming + "store: sqlite:///stream.db")
    save("in/first.json", '{"id": 1, "at": "2024-01-01T10:01:00"}\n{"id": 2, "at": "2024-01-01T10:16:00"}\n')
    save("ids.json", json.dumps([rule("orders")]))
    dqctl("rules", "import", "ids.json")
    for_ever, available_now = stream.splitlines()
    assert not dqctl_options(for_ever)["available_now"]
    shell(available_now)
    [result] = json.loads(dqctl("results", "--format", "json"))["runs"][0]["results"]
    assert datetime.fromisoformat(result["reference_date"]) == datetime(2024, 1, 1, 10, tzinfo=UTC)
    assert dags.built(task).get_task("dq").checkpoint_dir == "/mnt/dq/orders"
    [package] = settings(kafka).spark_options.values()
    assert package.endswith(f":{spark.version}")


def test_trends(blocks, spark):
    trend_rules, accept, suggest, prune = blocks
    save("trends.yaml", trend_rules)
    days = [
        results("--rules", "trends.yaml", "--publish", "--reference-date", f"2024-01-{day}") for day in (17, 24, 31)
    ]
    ranges = [(each["status"], each["expected_min"], each["expected_max"]) for each in days[-1].values()]
    assert ranges == [("passed", 4, 6), ("passed", None, 0.01)]
    assert "table_name: customers" in shell(suggest)[1]
    assert "No mistake" in dqctl("rules", "validate", "orders.yaml")
    assert [printed.count("kept for trend rules, without their samples: 3") for printed in shell(prune)] == [1, 1]
    doubled = rule("orders", "expect_metric_to_follow_trend", None, rule_id="volume", kwargs={"metric": "row_count"})
    Path("doubled.json").write_text(json.dumps([doubled]))
    append("data/orders.csv", BAD_ORDER * 5)
    assert results("--rules", "doubled.json", "--publish", status=1)["volume"]["status"] == "failed"
    assert "Accepted 10 as the new normal of volume" in shell(accept)[0]


def test_contracts(blocks, spark):
    contract, lines, rule_fields = blocks
    save("orders.odcs.yaml", contract + rule_fields)
    tried, imported, _ = shell(lines)
    assert "passed: 8 passed" in tried
    assert "Imported 8 rules: 8 added" in imported
    rules = {each.rule_id: each for each in load_rules("all.odcs.yaml")}
    assert (rules["orders.total.range"].action, rules["orders.total.few_totals_missing"].rule_level) == ("drop", 2)
