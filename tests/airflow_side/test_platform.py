"""Tests of three features of the operator: `hold_back="table"`, rules kept in a catalog table, and secrets.

No spark-submit is started: the Spark driver's code runs inside the pytest process.
"""

import json

import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowSkipException

from airflow_dq_provider import DQRuleLevelOperator, DQTaskGroup, DQVerdictSensor
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.launchers import spark_submit
from airflow_dq_provider.operators.waves import DQPlanOperator
from airflow_dq_provider.runner.request import JobSpec
from tests.airflow_side.tasks import NOON, RUN_ID, Task, fails_for_good
from tests.support import shop
from tests.support.commands import dqctl

PLAN = {"wave_task_ids": ["a", "b", "c"], "run_prefix": "", "sequential": True}


@pytest.fixture
def here(spark, monkeypatch, tmp_path):
    """Replace spark-submit with a call of `dqctl run` in this process, which reuses the tests' Spark session."""

    def run_spec(_, spec: JobSpec, secrets, settings, command):
        (tmp_path / "spec.json").write_text(spec.to_json())
        with monkeypatch.context() as patch:
            for name, value in secrets.items():
                patch.setenv(name, value)
            dqctl("run", "--spec", tmp_path / "spec.json")

    monkeypatch.setattr(spark_submit.DQSparkSubmitHook, "run_spec", run_spec)


def last_stage(config, states, run_id=None):
    """Build the level 3 task of a task group, as Airflow would run it after levels 1 and 2 ended in `states`.

    `run_id` is the id of the stored run that the earlier tasks report through XCom. With None, they report none.
    """
    with DAG("group") as dag:
        DQTaskGroup(stages=[1, 2, 3], hold_back="table")
    assert (dag.task_dict["dq.level_3"].trigger_rule, [task.task_id for task in dag.leaves]) == (
        "all_done",
        ["dq.verdict"],
    )
    task = Task(config=config, hold_back="table", planned=dag.task_dict["dq.level_3"].planned)
    ti = task.context["ti"]
    ti.get_task_states = lambda **_: {"noon": dict(zip(["dq.level_1", "dq.level_2"], states, strict=True))}
    ti.xcom_pull = lambda **_: run_id and {"run_id": run_id, "attempt": 1}
    return task


@pytest.mark.parametrize(
    ("is_downstream", "tables"), [(True, None), (True, "Orders"), (True, "customers"), (False, None)]
)
def test_a_failure_withholds_an_output_unless_its_task_waits_for_the_writer(here, store, config, is_downstream, tables):
    config.write_text("sources: {orders: {path: orders.csv, clean: clean}}")
    store.import_rules(shop.rule_book(shop.rule("drops", action="drop")))
    shop.record(store, {"amount": "failed"}, reference_date=NOON)
    task = Task(config=config, rule_level=1)
    other = DQRuleLevelOperator(task_id="other", rule_level=3, tables=tables, dag=task.operator.dag)
    if is_downstream:
        task.operator >> other
    task.run()
    assert (config.parent / "clean").exists() == (is_downstream and tables != "customers")


def test_only_the_table_that_failed_is_held_back(here, store, config):
    store.import_rules(shop.rule_book(shop.rule("theirs", 3, "customers")))
    shop.record(store, {"order_id": "failed"}, run_id="first")
    brief = last_stage(config, ["failed", "skipped"], "first").run()
    results = store.read_report(brief["run_id"]).results
    assert {result.rule_id: result.status for result in results} == {"amount": "skipped", "theirs": "passed"}
    with fails_for_good(r"amount \(held back\)"):
        Task(DQVerdictSensor, rule_level=3, deferrable=False, timeout=0).run()


@pytest.mark.parametrize(
    ("states", "run_id", "message"),
    [
        (["failed", "skipped"], "first", "level 1 failed"),
        (["failed", "skipped"], None, "level 1 left no results"),
        (["upstream_failed", "skipped"], None, "did not run"),
    ],
)
def test_a_level_with_nothing_left_to_check_is_skipped(store, config, states, run_id, message):
    shop.record(store, {"order_id": "failed"}, run_id="first")
    with pytest.raises(AirflowSkipException, match=message):
        last_stage(config, states, run_id).run()


def test_a_planned_level_waits_for_all_before_it(store):
    [last] = Task(DQPlanOperator, **PLAN).run()[-1]
    assert [task["level"] for task in last["waits_for"]] == [1, 2]


def test_the_driver_reads_the_lake_and_a_failure_ends_with_what_to_do(here, spark, store, config):
    spark.sql(
        "CREATE OR REPLACE TEMP VIEW task_rules AS SELECT 'from lake' rule_id, '$' || '{side}s' table_name, "
        f"'note' column_name, '{shop.NOT_NULL}' expectation_type, 'https://wiki/note' runbook_url"
    )
    config.write_text(shop.SETTINGS + "lake: {rules_table: task_rules}")
    with fails_for_good(f"\ndqctl rows {RUN_ID} 'from lake'\nRunbook of from lake: https://wiki/note$"):
        Task(config=config, tables="orders", variables={"side": "order"}).run()


def test_a_task_with_no_driver_says_that_it_cannot_read_the_lake(store, config):
    config.write_text("lake: {rules_table: task_rules}")
    with fails_for_good("Only a Spark driver can read"):
        Task(DQPlanOperator, config=config, **PLAN).run()


def test_a_run_that_lacks_a_drop_rule_writes_no_output(here, store, config):
    store.import_rules(shop.rule_book(shop.rule("drop", 3, column="note", action="drop", severity="info")))
    config.write_text("sources: {orders: {path: orders.csv, clean: clean}}")
    Task(config=config, rule_level=1).run()
    assert not config.with_name("clean").exists()
    Task(config=config, rule_level=3).run()
    assert config.with_name("clean").exists()


def test_secrets_come_from_connections_and_stay_out_of_the_document(config, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps({"conn_type": "generic", "password": "p@ss word"}))
    config.write_text(
        "store: {url: 'postgresql://db/x', username: dq, password: '${conn.lake.password}', schema: quality}\n"
        "spark_options: {fs.key: '${conn.lake.password}'}"
    )
    settings = TaskSettings.read(config, None, {})
    secrets = settings.secrets()
    assert settings.in_full().spark_options == {"fs.key": secrets["conn.lake.password"]} == {"fs.key": "p@ss word"}
    assert ("dq:p%40ss" in secrets["DQ_STORE_URL"], "schema=quality" in secrets["DQ_STORE_URL"]) == (True, True)
    assert "p@ss" not in repr(settings) + settings.document.model_dump_json()


def test_a_field_that_the_connection_lacks_is_refused(config, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps({"conn_type": "generic", "password": "p@ss word"}))
    config.write_text("spark_options: {fs.key: '${conn.lake.login}'}")
    with pytest.raises(UsageError, match="'lake' has no login"):
        TaskSettings.read(config, None, {})
