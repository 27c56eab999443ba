"""Tests of the Airflow notifiers, and of alerts that the task must send because no Spark driver can.

Examples are a driver that was killed, a selection with no rules, and a results store that is down.
"""

import json
from contextlib import suppress
from types import SimpleNamespace

import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowException

from airflow_dq_provider.common.errors import DQError
from airflow_dq_provider.notifications.notifiers import DQEmailNotifier, DQNotifier
from airflow_dq_provider.operators.waves import DQPlanOperator
from tests.airflow_side.tasks import RUN_ID, TASK_URL, Task, fails_for_good, fails_to_retry
from tests.airflow_side.test_submit_command import Cluster
from tests.listeners import servers
from tests.support import shop
from tests.support.databases import free_port

CRASHED = "Failed: shop/dq left no results"
THIS_TRY = {"run_id": RUN_ID, "dag_id": "shop", "dag_run_id": "noon", "task_id": "dq", "map_index": -1, "try_number": 1}


@pytest.fixture
def inbox(config):
    with servers.smtp_server() as mails:
        config.write_text(f"{shop.SETTINGS}listeners: {json.dumps([mails.entry])}")
        yield mails


def test_a_killed_driver_is_told_once_over_its_retries(config, store, inbox, tmp_path, monkeypatch):
    monkeypatch.setenv("STATUS", "137")
    task = Cluster(tmp_path, monkeypatch).task("yarn", config=config)
    for task.context["ti"].try_number in (1, 2):
        with fails_to_retry("SIGKILL"):
            task.run()
    assert inbox.subjects == [CRASHED]
    assert ("killed by SIGKILL" in inbox[0].text, TASK_URL in inbox[0].html) == (True, True)


def test_no_rule_selected_is_told_by_a_task_and_by_a_groups_plan_but_not_in_a_backfill(config, store, inbox):
    plan = {"operator": DQPlanOperator, "wave_task_ids": ["w"], "run_prefix": "l", "sequential": False}
    for place, options in enumerate([{}, plan, {"dag_run": {"run_type": "backfill"}}]):
        task = Task(config=config, rule_level=9, **options)
        task.context["ti"].run_id = f"run {place}"
        with fails_for_good("No rule selected"):
            task.run()
    assert (inbox.subjects, ["rule_level 9" in mail.text for mail in inbox]) == ([CRASHED] * 2, [True] * 2)


def test_a_store_that_is_down_is_told_by_the_last_try(config, inbox, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DQ_DEFAULT", f"postgres://dq:hunter2@127.0.0.1:{free_port()}/dq")
    task, counts = Task(config=config), []
    task.context["ti"].max_tries = 1
    for task.context["ti"].try_number in (1, 2):
        with fails_to_retry("Cannot use the store"):
            task.run()
        counts.append(len(inbox))
    assert (counts, "Cannot use the store" in inbox[0].text, "hunter2" in inbox[0].text) == ([0, 1], True, False)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_smtp_connection_serves_worker_and_driver_and_stays_out_of_the_spec(config, store, tmp_path, monkeypatch):
    cluster = Cluster(tmp_path, monkeypatch)
    with servers.smtp_server("starttls", tmp_path) as inbox:
        server = {key: inbox.entry[key] for key in ("host", "port", "password")}
        extra = {"disable_ssl": True, "from_email": "airflow@example.com"}
        monkeypatch.setenv(
            "AIRFLOW_CONN_MAIL", json.dumps({"conn_type": "smtp", "login": "dq", **server, "extra": extra})
        )
        entry = {"type": "email", "conn_id": "mail", "to": "team@example.com", "ca_file": "ca.pem"}
        config.write_text(f"{shop.SETTINGS}listeners: {json.dumps([entry])}")
        files = cluster.submitted("yarn", config=config).files
    assert [mail["From"] for mail in inbox] == ["airflow@example.com"]
    assert [servers.PASSWORD in files[name][1] for name in ("dq_spec.json", "dq_secrets.json")] == [False, True]


def test_a_secret_that_only_the_cluster_has_costs_no_other_listener(config, store, inbox):
    config.write_text(f"listeners: {json.dumps([{'type': 'slack', 'to': '${ONLY_THERE}'}, inbox.entry])}")
    with suppress(AirflowException):
        Task(config=config, rule_level=9).run()
    assert inbox.subjects == [CRASHED]


def callback_context(state):
    context = Task().context
    context["ti"].state = state
    return {**context, "dag": DAG("shop"), "run_id": "noon"}


def test_notifiers_tell_of_a_task_or_of_a_dag_run(store, inbox):
    notifier = DQEmailNotifier(**{key: value for key, value in inbox.entry.items() if key != "type"})
    shop.record(store, {"order_id": "failed"}, **THIS_TRY)
    shop.record(store, {"customer_id": "failed"}, **THIS_TRY | {"run_id": "other", "task_id": "other"})
    notifier(callback_context("failed"))
    notifier({"dag": DAG("shop"), "run_id": "noon", "reason": "task_failure"})
    shop.record(store, {"order_id": "passed"}, **THIS_TRY)
    notifier(callback_context("success"))
    notifier({"dag": DAG("other"), "run_id": "noon", "reason": "timed_out"})
    assert inbox.subjects == [
        "Failed: order_id on orders",
        "Failed: 2 rules on orders, customers",
        "Run passed: 1 of 1 rule passed on orders",
        "Failed: other left no results",
    ]


def test_a_dag_run_that_only_tried_a_rule_ends_no_incident(store, inbox):
    notifier = DQEmailNotifier(**{key: value for key, value in inbox.entry.items() if key != "type"})
    dag_run = {"dag": DAG("shop"), "run_id": "noon"}
    shop.record(store, {"order_id": "failed"}, **THIS_TRY)
    notifier({**dag_run, "reason": "task_failure"})
    shop.record(store, {"order_id": "passed"}, **THIS_TRY, is_trial=True)
    notifier({**dag_run, "reason": "success"})
    assert inbox.subjects == ["Failed: order_id on orders", "[Trial] Run passed: 1 of 1 rule passed on orders"]


def test_the_files_listeners_hear_once_of_a_worker_that_died(config, store, inbox):
    context = callback_context(None) | {"dag": SimpleNamespace(fileloc=config.with_name("dag.py"))}
    for _ in range(2):
        DQNotifier()(context)
    assert inbox.subjects == [CRASHED]
    with pytest.raises(DQError, match="Check host"):
        DQNotifier(listeners=[inbox.entry | {"port": free_port()}]).notify(context)
