"""Tests of the hook and operator for Cloudera Data Engineering (CDE), against a fake CDE server on loopback.

The fake server runs no Spark here. In tests/end_to_end, it runs the real Spark script.
"""

import asyncio
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from airflow.sdk.exceptions import TaskDeferralTimeout, TaskDeferred

from airflow_dq_provider import DQCdeOperator
from airflow_dq_provider.common.errors import SparkError, StoreError, UsageError
from airflow_dq_provider.hooks import cde
from airflow_dq_provider.hooks.cde import DQCdeHook
from airflow_dq_provider.launchers.archives import job_script
from airflow_dq_provider.triggers.job import DQJobTrigger
from tests.airflow_side.tasks import RUN_ID, Task, fails_for_good, fails_to_retry
from tests.support import shop
from tests.support.cde_server import TOKEN_PATH, serving_cde
from tests.support.databases import PASSWORD, free_port
from tests.support.processes import wait_until

CONNECTION = "AIRFLOW_CONN_DQ_CDE_DEFAULT"


@pytest.fixture
def server(monkeypatch):
    with serving_cde(lambda args: "running") as server:
        monkeypatch.setenv(CONNECTION, server.connection())
        yield server


@pytest.fixture
def waits(monkeypatch):
    """Make the CDE hook's sleeps return at once, and give the list in which their lengths are recorded."""
    waits = []
    clock = SimpleNamespace(sleep=waits.append, monotonic=lambda: sum(waits), time=cde.time.time)
    monkeypatch.setattr(cde, "time", clock)
    return waits


def submit(job_name="dq"):
    return DQCdeHook().submit(job_name, {"args": []}, "request")


def cde_task(**arguments):
    return Task(DQCdeOperator, job_name="dq", poll_interval=0.05, **arguments)


@pytest.fixture
def hook_at(monkeypatch):
    def hook(host):
        monkeypatch.setenv(CONNECTION, json.dumps({"conn_type": "dq_cde", "host": host}))
        return DQCdeHook()

    return hook


def test_the_urls_follow_from_the_host(hook_at):
    hook = hook_at("https://vc1.cde-abc.example.invalid/dex/api/v1/")
    assert hook.api_url == "https://vc1.cde-abc.example.invalid/dex/api/v1"
    assert hook.token_url == f"https://service.cde-abc.example.invalid{TOKEN_PATH}"


def test_a_host_inside_the_cluster_may_use_plain_http(hook_at):
    assert hook_at("http://dex-app.dex.svc:8080").api_url == "http://dex-app.dex.svc:8080/api/v1"


@pytest.mark.parametrize("host", ["http://vc1.example.invalid", "", "https://dq:pw@vc1.example.invalid"])
def test_a_host_without_https_or_with_a_password_is_refused(hook_at, host):
    with pytest.raises(UsageError, match="needs an https:// URL"):
        _ = hook_at(host).api_url


def test_a_token_is_kept_until_it_ends_or_is_refused(server):
    hook = DQCdeHook()
    assert [hook.test_connection(), hook.test_connection()] == [(True, "Reached test-cluster.")] * 2
    assert server.tokens == ["token-0"]
    server.tokens, server.token_seconds = ["revoked"], 30
    assert [hook.test_connection()[0], hook.test_connection()[0]] == [True, True]
    assert server.tokens == ["revoked", "token-1", "token-2"]


def test_a_submit_that_is_sent_again_starts_one_run(server, waits):
    server.faults = [(503, {}), (429, {"Retry-After": "7"}), (429, {}), (500, {})]
    assert submit() == 1
    assert (waits, len(server.submitted)) == ([1, 7, 4, 2], 1)


@pytest.mark.parametrize(("fault", "requests"), [((502, {}), 9), ((429, {"Retry-After": "3000"}), 3)])
def test_retries_stop_after_nine_tries_or_once_the_waits_grow_too_long(server, waits, fault, requests):
    server.faults = [fault] * 20
    with pytest.raises(SparkError, match=f"HTTP {fault[0]}"):
        submit()
    assert len(server.requests) == requests


def test_a_server_that_is_down_is_tried_nine_times(server, waits, monkeypatch):
    monkeypatch.setenv(CONNECTION, server.connection(host=f"http://127.0.0.1:{free_port()}"))
    with pytest.raises(SparkError, match="ConnectError"):
        submit()
    assert waits == [1, 2, 4, 8, 16, 32, 64, 128]


def test_a_refusal_is_not_retried(server, waits, monkeypatch):
    with pytest.raises(UsageError, match=r"404.*job_name"):
        submit("dq/../dq")
    monkeypatch.setenv(CONNECTION, server.connection(password="wrong"))
    with pytest.raises(UsageError, match=r"401.*workload user and password"):
        submit()
    assert waits == []


def test_a_sqlite_store_is_refused(server, store):
    with fails_for_good("cannot reach a SQLite"):
        cde_task().run()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "message"), [("succeeded", "without storing results"), ("failed", "1 ended as 'failed'"), ("?", "ended")]
)
def test_a_job_that_leaves_no_results_is_red(server, server_store, status, message):
    shop.record(server_store, {"order_id": "passed"}, run_id=RUN_ID)
    server.job = lambda args: status
    with fails_to_retry(message):
        cde_task(rule_level=[1, 3], workload_credential="dq", spark_overrides={"numExecutors": 4}).run()
    assert server.submitted[0]["overrides"]["spark"] == {
        "numExecutors": 4,
        "args": [
            *("--rule-level", "1", "--rule-level", "3", "--config", "/app/mount/dq.yaml"),
            *("--secrets", "/etc/dex/secrets/dq", "--run-id", RUN_ID, "--attempt", "2"),
        ],
    }
    assert PASSWORD not in json.dumps(server.submitted)


@pytest.mark.slow
def test_the_job_joins_the_tasks_run_and_its_results_decide_the_task(server, server_store, postgres_url, config):
    config.write_text(f"{shop.SETTINGS}store: '{postgres_url}'")
    script = [sys.executable, job_script(), "--spark", "sail"]
    server.job = lambda args: "failed" if subprocess.call([*script, *args]) else "succeeded"
    summary = cde_task(job_config=str(config), rule_level=1).run()
    assert (summary["run_id"], summary["status"], summary["counts"]["passed"]) == (RUN_ID, "passed", 1)


@pytest.mark.slow
def test_a_mistake_that_the_job_finds_in_its_settings_is_not_retried(server, server_store, postgres_url, tmp_path):
    (job_config := tmp_path / "job.yaml").write_text(f"store: '{postgres_url}'\ncase_sensitve: true")
    server.job = lambda args: "failed" if subprocess.call([sys.executable, job_script(), *args]) else "succeeded"
    with fails_for_good("unknown key 'case_sensitve'"):
        cde_task(job_config=str(job_config)).run()


@pytest.mark.slow
def test_an_unsaved_rule_is_refused_before_a_job_starts(server, server_store, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DQ__AD_HOC_DAG_ID", "shop")
    server.job = lambda args: "failed"
    with fails_for_good("cannot be sent an unsaved rule"):
        cde_task(dag_run={"conf": {"trial_rule": json.dumps(shop.rule("new"))}}).run()
    assert server.submitted == []


@pytest.mark.slow
def test_the_job_is_told_what_to_hold_back_and_which_levels_wait_for_it(server, server_store):
    server.job = lambda args: "failed"
    task = cde_task(rule_level=1, hold_back="table")
    task.operator >> DQCdeOperator(task_id="later", job_name="dq", rule_level=3, dag=task.operator.dag)
    with fails_to_retry("ended as 'failed'"):
        task.run()
    assert "--hold-back table --later-level 3" in " ".join(server.submitted[0]["overrides"]["spark"]["args"])


@pytest.mark.slow
def test_a_killed_task_kills_its_job(server, server_store):
    task = cde_task()
    with task.in_background() as running:
        wait_until(lambda: "GET /job-runs/1" in server.requests)
        task.operator.on_kill()
        with fails_to_retry("ended as 'killed'"):
            running.result()


@pytest.mark.slow
def test_a_task_that_is_killed_while_it_submits_kills_the_job_that_starts(server, server_store, monkeypatch):
    task, serve = cde_task(deferrable=True), server.api

    def killing_first(call, body):
        if call == "POST /jobs/dq/run":
            task.operator.on_kill()
        return serve(call, body)

    monkeypatch.setattr(server, "api", killing_first)
    with fails_to_retry("stopped while it started CDE job run 1"):
        task.run()
    assert server.statuses == {1: "killed"}


@pytest.mark.slow
def test_a_polling_error_kills_the_job_and_names_it_if_that_fails(server, server_store, caplog):
    task = cde_task()
    task.context["ti"].xcom_push = lambda **_: server.faults.extend([(403, {}), (503, {})])
    with fails_for_good("403"):
        task.run()
    assert server.requests[-1] == "POST /job-runs/1/kill"
    assert "cde run kill --id 1" in caplog.text


@pytest.mark.slow
def test_a_task_that_cannot_defer_kills_its_job(server, server_store, monkeypatch):
    def down_at_the_hand_over(store, run, *, is_handed_over=False):
        if is_handed_over:
            raise StoreError("The store is down.")

    monkeypatch.setattr(type(server_store), "beat", down_at_the_hand_over)
    with fails_to_retry("The store is down"):
        cde_task(deferrable=True).run()
    assert server.statuses == {1: "killed"}


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["timeout", "user"])
def test_a_deferred_job_is_killed_too(server, server_store, ending):
    task = cde_task(deferrable=True, spark_overrides={"conf": {"spark.token": PASSWORD}})
    with pytest.raises(TaskDeferred) as deferred:
        task.run()
    assert server_store.read_report(RUN_ID).status == "running"
    assert PASSWORD not in str(deferred.value.trigger.serialize())
    if ending == "user":
        asyncio.run(DQJobTrigger(**deferred.value.trigger.serialize()[1]).on_kill())
    else:
        with pytest.raises(TaskDeferralTimeout):
            cde_task().operator.resume_execution("__fail__", {"error": "Trigger timeout"}, task.context)
        assert server_store.read_report(RUN_ID).status == "error"
    assert server.statuses == {1: "killed"}
