"""Tests of the task behind the rule form's "Try it" button, which passes an unsaved rule in a DAG run's conf."""

import json
from dataclasses import replace

import pytest
from airflow.sdk import DAG

from airflow_dq_provider import selection_form
from airflow_dq_provider.operators.assets import CHECKED_TABLES
from airflow_dq_provider.operators.waves import DQPlanOperator, DQVerdictOperator
from airflow_dq_provider.results.run import RunStatus
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from tests.airflow_side.tasks import RUN_ID, Task, fails_for_good
from tests.listeners import servers
from tests.support import shop


@pytest.fixture
def trial(store, config, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DQ__AD_HOC_DAG_ID", "shop")
    monkeypatch.setenv("AIRFLOW_CONN_SPARK_DEFAULT", json.dumps({"conn_type": "spark", "host": "sail"}))

    def task(rule, **arguments):
        dag, conf = DAG("shop", params=selection_form()), {"trial_rule": json.dumps(rule)}
        return Task(dag=dag, from_form=True, config=config, dag_run={"conf": conf}, **arguments)

    return task


def chosen(task):
    return [rule.rule_id for rule in task.operator.request(task.context, task.operator.settings()).choose_rules()]


def test_a_failing_trial_leaves_its_task_green_and_saves_no_rule_and_tells_nobody(trial, store, config):
    before = store.read_rules()
    with servers.smtp_server() as mails:
        config.write_text(f"{shop.SETTINGS}listeners: {json.dumps([mails.entry])}")
        summary = trial(shop.rule("amount", column="note", enabled=False), spark_conn_id="spark_default").run()
        assert (summary["status"], summary["failed_rules"]) == ("failed", ["amount"])
        with fails_for_good("No rule selected"):
            trial(shop.rule("in_no_table", table="@unused")).run()
    assert (mails.subjects, store.read_rules()) == ([], before)


def test_a_passing_trial_writes_no_output_and_sends_no_asset_event(trial, store, config):
    config.write_text("sources: {orders: {path: orders.csv, clean: clean}}")
    task = trial(shop.rule("new", 3, action="drop"), spark_conn_id="spark_default", publish_assets=True)
    task.run()
    report = store.read_report(RUN_ID)
    assert [(each.rule_id, each.status, each.is_trial) for each in report.results] == [("new", "passed", True)]
    assert not (config.parent / "clean").exists()
    assert task.context["outlet_events"][CHECKED_TABLES].asset_alias_events == []


def test_a_rule_of_a_rule_set_is_tried_on_each_table_of_the_set(trial, store):
    tables = [TableOptions(table_name=name, rule_sets=["ids"]) for name in ("orders", "customers")]
    store.import_rules(RuleBook([shop.rule("id", table="@ids"), shop.rule("other", table="@ids")], tables=tables))
    assert sorted(chosen(trial(shop.rule("id", table="@ids", column="note")))) == ["customers:id", "orders:id"]


def test_an_output_rule_is_tried_after_its_tables_drop_rules(trial, store):
    store.import_rules(RuleBook([shop.rule("has_note", column="note", action="drop")]))
    assert chosen(trial(shop.rule("left", stage="output"))) == ["has_note", "left"]


def test_a_task_group_plans_only_the_level_of_the_unsaved_rule(trial):
    plan = {"operator": DQPlanOperator, "wave_task_ids": ["w"], "run_prefix": "l", "sequential": False}
    assert [[each["level"] for each in wave] for wave in trial(shop.rule("new", 7), **plan).run()] == [[7]]


def test_no_other_dag_than_the_ad_hoc_one_takes_an_unsaved_rule(trial, monkeypatch):
    monkeypatch.delenv("AIRFLOW__DQ__AD_HOC_DAG_ID")
    with fails_for_good("Only the DAG dq_ad_hoc"):
        trial(shop.rule("new")).run()


def test_a_task_groups_verdict_stays_green_when_the_unsaved_rule_fails(trial):
    rule = shop.rule("amount", column="note")
    summary = trial(rule, spark_conn_id="spark_default").run()
    verdict = trial(rule, operator=DQVerdictOperator, plan_task_id=None, publish_task_id=None, fixed_tasks=[(1, "dq")])
    verdict.context["ti"].get_task_states = lambda **_: {"noon": {"dq": "success"}}
    verdict.context["ti"].xcom_pull = lambda **_: summary
    assert (summary["status"], verdict.run()) == ("failed", [RUN_ID])


def test_a_task_groups_verdict_fails_when_the_unsaved_rules_run_crashed(trial, store):
    rule = shop.rule("amount", column="note")
    summary = trial(rule, spark_conn_id="spark_default").run()
    report = store.read_report(RUN_ID)
    run = store.begin_run(report.run.model_copy(update={"status": RunStatus.RUNNING}))
    store.finish_run(replace(report, run=run.ended(RunStatus.ERROR, "The executor was lost.")))
    verdict = trial(rule, operator=DQVerdictOperator, plan_task_id=None, publish_task_id=None, fixed_tasks=[(1, "dq")])
    verdict.context["ti"].get_task_states = lambda **_: {"noon": {"dq": "failed"}}
    verdict.context["ti"].xcom_pull = lambda **_: summary | {"attempt": run.attempt}
    with fails_for_good("level 1 failed"):
        verdict.run()
