"""Tests that follow the tutorial and each guide of the manual from top to bottom, using all of their code blocks."""

import json
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from airflow_dq_provider.common import exact_json
from tests.airflow_side.tasks import fails_for_good
from tests.lakehouse.lake import read_back, sharing
from tests.manual import dags
from tests.manual.pages import PAGES, append, commands, console, python, save, settings, shell
from tests.support.commands import dqctl
from tests.support.databases import PASSWORD, sql

STORE = "sqlite:///dq.db"
BAD_ORDER = "106,2,paid,-3.50,2024-01-31\n"


def replace(name, old, new):
    save(name, Path(name).read_text().replace(old, new))


def test_tutorial(blocks, spark, monkeypatch):
    first_steps, refunds, source, rules, importing, failing_run, passing_run, dag_file, dag_test = blocks
    init, cd, first_run = first_steps.splitlines()
    shell(init)
    monkeypatch.chdir(cd.removeprefix("cd "))
    assert "passed: 6 passed" in shell(first_run)[0]

    save("data/refunds.csv", refunds)
    append("dq.yaml", source)
    save("refund_rules.yaml", rules)
    console(importing)
    console(failing_run, statuses=[1, 0])

    replace("data/refunds.csv", "999", "102")
    _, both_runs = shell(passing_run)
    assert "Run first failed" in both_runs
    assert "passed: 2 passed" in both_runs

    assert Path("dags/dq_checks.py").read_text().endswith(dag_file)
    dag = python(dag_file)["dag"]
    assert "dq.plan" in dag.task_ids
    # tests/end_to_end/test_installs.py runs these Airflow commands for real, as `dqctl init` prints them too.
    migrate, test = (dags.get_parser().parse_args(arguments) for _, *arguments in commands(dag_test)[1:])
    assert (migrate.subcommand, test.dag_id) == ("migrate", dag.dag_id)


def test_gate_a_pipeline(blocks, spark):
    operator, assets, sensor, script = blocks
    gate = dags.built(operator).get_task("gate")
    assert (gate.upstream_task_ids, gate.downstream_task_ids) == ({"load"}, {"publish"})
    assert "orders" in gate.settings().source_names

    made = python(assets)
    assert "dq.publish" in made["checks"].task_ids
    assert made["report"].schedule[0].name == "dq.checked.orders"

    waiting = dags.built(sensor).get_task("gate")
    context = {"dag_run": SimpleNamespace(logical_date=datetime(2024, 1, 31, 7, tzinfo=UTC))}
    assert not waiting.poke(context)
    shell(script)
    assert waiting.poke(context)
    append("data/orders.csv", BAD_ORDER)
    shell(script, status=1)
    with fails_for_good("total_positive"):
        waiting.poke(context)


def test_write_audit_publish(blocks, spark):
    def ids_in(folder):
        return sorted(row.id for row in spark.read.parquet(str(Path(folder).absolute())).collect())

    outputs, drop_rule, bad_order, monday, second_bad_order, tuesday, task = blocks
    save("dq.yaml", outputs)
    save("drop.yaml", drop_rule)
    append("data/orders.csv", bad_order)
    shell(monday)
    assert ids_in("published/orders") == [101, 102, 103, 104, 105]
    assert ids_in("quarantine/orders/dq_run_id=monday") == [106]

    append("data/orders.csv", second_bad_order)
    published = set(Path("published/orders").iterdir())
    console(tuesday, statuses=[1])
    assert set(Path("published/orders").iterdir()) == published
    assert ids_in("quarantine/orders/dq_run_id=tuesday") == [106, 107]

    assert dags.built(task).get_task("audit_and_publish").upstream_task_ids == {"load"}


def test_lakehouse(blocks, sail):
    job, project, rules, audit, reading, writing = blocks
    python(job)
    save("dq.yaml", project)
    save("sales.yaml", rules)
    with sharing(sail):
        *_, bad_rows = shell(audit)
    assert "102" in bad_rows
    for table_format, folder, ids in [("delta", "published", [101, 103]), ("iceberg", "dropped", [102])]:
        assert [row["id"] for row in read_back(table_format, Path("lake", folder).absolute())[0]] == ids
    assert settings(reading).sources["staged_customers"].options == {"branch": "audit"}
    assert settings(writing).sources["orders"].clean.table == "sales.orders"


def test_try_a_rule(blocks, spark):
    candidate, dry_run, trial, other_data, as_warning, importing = blocks
    save("candidate.yaml", candidate)
    console(dry_run, statuses=[1])
    assert sql(STORE, "SELECT count(*) FROM dq_runs") == [(0,)]

    console(trial, statuses=[1, 0])
    save("incoming/orders.csv", Path("data/orders.csv").read_text())
    shell(other_data)
    assert sql(STORE, "SELECT is_trial FROM dq_runs") == [(True,), (True,)]

    append("candidate.yaml", as_warning)
    preview, imported = shell(importing)
    assert "+ total_plausible" in preview
    assert "1 added" in imported
    assert "FAILED (warning)" in dqctl("run", "--rule-id", "total_plausible")


def test_rules_in_ci(blocks, spark):
    validating, test_file, ci_settings, on_samples, on_merge = blocks
    console(validating)

    [test] = [value for name, value in python(test_file).items() if name.startswith("test_")]
    [parametrize] = test.pytestmark
    for case in parametrize.args[1]:
        test(*case)

    save("ci.yaml", ci_settings)
    shell(on_samples)
    assert Path("junit.xml").read_text().count("<testcase") == 6
    assert sql(STORE, "SELECT count(*) FROM dq_runs") == [(0,)]

    replace("rules.yaml", "rule_id: country_code", "rule_id: country_is_a_code")
    assert ["1 added, 0 changed, 5 unchanged, 1 retired" in printed for printed in shell(on_merge)] == [True, True]


def test_respond_to_a_failure(blocks, spark):
    looking, again, mute, accept = blocks
    append("data/orders.csv", BAD_ORDER)
    dqctl("run", "--run-id", "nightly", "--reference-date", "2024-01-31", status=1)
    results, rows = shell(looking)
    assert "Reference date 2024-01-31" in results
    assert "-3.5" in rows

    shell(mute)
    assert "passed: 5 passed, 1 failed (1 muted)" in shell(again)[0]

    trend = {"rule_id": "order_volume", "table_name": "orders", "expectation_type": "expect_metric_to_follow_trend"}
    save("trend.json", json.dumps([trend | {"kwargs": {"metric": "row_count"}}]))
    dqctl("rules", "import", "trend.json")
    volume_on = ("run", "--rule-id", "order_volume", "--reference-date")
    dqctl(*volume_on, "2024-02-01")
    append("data/orders.csv", BAD_ORDER * 6)
    dqctl(*volume_on, "2024-02-02", status=1)
    shell(accept)
    assert "passed: 1 passed" in dqctl(*volume_on, "2024-02-02")


@pytest.mark.slow
def test_reconcile(blocks, spark, postgres_url, monkeypatch):
    in_database, job, project, rules, both_commands = blocks
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    sql(postgres_url, in_database)
    python(job)
    save("dq.yaml", project.replace("db/shop", postgres_url.rpartition("@")[2]))
    save("reconcile.yaml", rules)
    failing_run, differences = both_commands.splitlines()

    shell(failing_run, status=1)
    [(message,)] = sql(STORE, "SELECT message FROM dq_results")
    rows = exact_json.loads(shell(f"{differences} --format json")[0])["rows"]

    page = PAGES["reconcile"].read_text()
    assert f"`{message}`" in page
    shown = [line.strip("| ").split(" | ") for line in page.splitlines() if line.startswith(("| differs", "| only_"))]
    assert [[*row.values()] for row in sorted(rows, key=lambda row: row["id"])] == [
        [difference, int(key), state, float(amount), json.loads(values)]
        for difference, key, state, amount, values in shown
    ]
