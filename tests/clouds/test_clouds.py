"""Tests of the cloud operators.

Each runs on the fake Databricks, EMR and Dataproc, unless `only` names some of them.
"""

import asyncio
import json
from base64 import b64decode
from io import BytesIO
from zipfile import ZipFile

import pytest
from airflow.sdk.exceptions import AirflowTaskTimeout, TaskDeferralTimeout, TaskDeferred

from airflow_dq_provider import DQDatabricksOperator
from airflow_dq_provider.launchers.archives import job_requirements
from airflow_dq_provider.operators.job import DQJobLink
from airflow_dq_provider.triggers.job import DQJobTrigger
from tests.airflow_side.tasks import RUN_ID, Task, fails_for_good, fails_to_retry
from tests.clouds.aws_server import ROLE
from tests.support import shop
from tests.support.databases import PASSWORD, free_port, sql
from tests.support.processes import wait_until


def only(*names):
    return pytest.mark.parametrize("cloud", names, indirect=True)


def task_on(cloud, **arguments):
    return Task(cloud.operator, poll_interval=0.05, **cloud.arguments() | arguments)


def end_job(cloud, state, detail=""):
    """Make the fake cloud put its job into `state` as soon as the operator polls it."""
    cloud.on_poll = lambda: vars(cloud.job).update(state=state, detail=detail)


def deferred(task):
    """Run a task until it defers, and return its trigger, serialised and rebuilt as for Airflow's triggerer."""
    with pytest.raises(TaskDeferred) as caught:
        task.run()
    return DQJobTrigger(**json.loads(json.dumps(caught.value.trigger.serialize()[1])))


def shipped(cloud):
    """Return all that the cloud was sent (request, script and its archive) as one text, to search for secrets."""
    [script] = cloud.files.values()
    with ZipFile(BytesIO(b64decode(script.partition(b"\nARCHIVE = ")[2].partition(b"\n")[0]))) as archive:
        return f"{cloud.job.request} {script} {[archive.read(name) for name in archive.namelist()]}"


def test_a_deferred_job_runs_the_shipped_script_and_the_store_gives_the_verdict(
    cloud, sail_url, config, server_store, postgres_url, monkeypatch, task_log, caplog
):
    server_store.import_rules(shop.rule_book(shop.rule("note", 1, "orders", "note")))
    config.write_text(
        "sources: {orders: '${ORDERS}', customers: customers.csv}\nspark_options: {spark.token: '${KEY}'}"
    )
    monkeypatch.setenv("KEY", PASSWORD)
    secrets = {"DQ_STORE_URL": postgres_url, "ORDERS": str(config.with_name("orders.csv")), "KEY": PASSWORD}
    cloud.secrets[cloud.secret_name], cloud.spark = json.dumps(secrets), sail_url
    task = task_on(cloud, config=config, deferrable=True)
    trigger = deferred(task)
    assert "order_id" in shipped(cloud)
    assert PASSWORD not in f"{shipped(cloud)} {trigger.serialize()} {task.xcom}"
    assert cloud.link in task.xcom[DQJobLink().xcom_key]

    event = asyncio.run(anext(trigger.run())).payload
    assert cloud.job.state == "succeeded", cloud.job.output
    resumed = task_on(cloud, config=config).operator
    with fails_for_good("The task fails on: note"):
        resumed.resume_execution("execute_complete", {"event": event}, task.context)
    results = {result.rule_id: result.unexpected_count for result in server_store.read_report(RUN_ID).results}
    assert results == {"order_id": 0, "customer_id": 0, "amount": 0, "note": 1}
    assert cloud.files == {}
    assert DQJobLink().get_link(resumed, ti_key=None) == task.xcom[DQJobLink().xcom_key]
    assert PASSWORD not in cloud.job.output + task_log() + caplog.text


@only("emr")
def test_on_the_jvm_executors_that_have_no_code_run_the_users_own_check(cloud, config, server_store):
    server_store.import_rules(shop.rule_book(shop.rule("odd", expectation_type="expect_odd", severity="warning")))
    config.write_text(shop.SETTINGS + shop.OWN_CHECKS)
    cloud.spark = "local-cluster[1,1,1024]"
    conf = {"spark.sql.catalogImplementation": "in-memory", "spark.ui.enabled": False, "spark.driver.host": "127.0.0.1"}
    task = task_on(cloud, config=config, conf=conf, tables="orders", rule_level=1)
    task.operator.poll_interval = 1
    with task.in_background() as running:
        wait_until(lambda: cloud.jobs or running.done())
        config.with_name("shop_checks.py").unlink()
        assert running.result()["status"] == "passed", cloud.job.output
    results = {result.rule_id: result.unexpected_count for result in server_store.read_report(RUN_ID).results}
    assert results == {"order_id": 0, "odd": 1}
    assert cloud.files == {}


@only("emr")
def test_a_job_that_cannot_read_its_secret_says_so_in_the_task(cloud, sail_url, server_store):
    cloud.spark = sail_url
    with fails_to_retry("Cannot read the secret eu-west-1:other"):
        task_on(cloud, secret="other").run()
    assert server_store.read_report(RUN_ID).status == "error"


@only("emr")
def test_a_job_that_starts_after_another_try_has_taken_over_changes_nothing(cloud, sail_url, config, postgres_url):
    deferred(task_on(cloud, config=config, deferrable=True))
    [late] = cloud.files.values()
    deferred(task_on(cloud, config=config, deferrable=True))
    before, cloud.spark = sql(postgres_url, "SELECT * FROM dq_runs"), sail_url
    assert "Attempt 1 of run 'shop/noon/dq' is no longer open" in cloud.run_script(late, {}).stdout
    assert sql(postgres_url, "SELECT * FROM dq_runs") == before


def test_a_job_that_succeeds_with_no_results_is_red_whatever_an_earlier_try_stored(cloud, server_store):
    shop.record(server_store, {"order_id": "passed"}, run_id=RUN_ID)
    end_job(cloud, "succeeded")
    with fails_to_retry("without storing results"):
        task_on(cloud).run()
    assert cloud.files == {}


def test_a_failed_start_gives_the_services_reason_and_the_link(cloud, server_store):
    end_job(cloud, "failed", "No capacity in this zone.")
    with fails_to_retry("ended as 'FAILED'. No capacity in this zone. See ") as caught:
        task_on(cloud).run()
    assert cloud.link in str(caught.value)
    assert "No capacity" in server_store.read_report(RUN_ID).run.error


def test_throttling_and_a_lost_answer_start_one_job(cloud, waits):
    cloud.refusals = {"upload": [429], "submit": [429, 429], "poll": [429, 503], "delete": [429]}
    cloud.lost_answers = ["submit"]
    end_job(cloud, "succeeded")
    with fails_to_retry("without storing results"):
        task_on(cloud).run()
    assert (len(cloud.jobs), cloud.files, [*filter(None, cloud.refusals.values())]) == (1, {}, [])
    assert "1, 2, 4" in str([int(wait) for wait in waits])


@pytest.mark.parametrize("deferrable", [False, True])
def test_a_token_that_expires_during_the_job_is_replaced(cloud, monkeypatch, deferrable):
    def expire():
        if cloud.calls.count("poll") == 3:
            cloud.login = "task-2"
            for name, value in cloud.task_variables().items():
                monkeypatch.setenv(name, value)
        elif cloud.login == "task-2":
            cloud.job.state = "succeeded"

    cloud.on_poll, task = expire, task_on(cloud, deferrable=deferrable)
    if deferrable:
        assert asyncio.run(anext(deferred(task).run())).payload["phase"] == "succeeded"
    else:
        with fails_to_retry("without storing results"):
            task.run()
    assert cloud.calls.count("poll") == 5


def test_a_token_that_stays_expired_fails_the_task_for_good(cloud, waits):
    cloud.login = "task-2"
    with fails_for_good(r"(?s)could not upload.*The token has expired.*Check the connection's credentials"):
        task_on(cloud).run()
    assert (cloud.jobs, waits) == ({}, [])


def test_a_service_that_stays_down_is_left_to_airflows_retries(cloud, waits):
    cloud.refusals["submit"] = [503] * 20
    with fails_to_retry("could not start the job"):
        task_on(cloud).run()
    assert (waits, cloud.files) == ([1, 2, 4, 8, 16, 32, 64, 128], {})


@only("databricks", "emr")
def test_a_service_that_does_not_answer_is_tried_nine_times(cloud, waits, monkeypatch):
    cloud.url = f"http://127.0.0.1:{free_port()}"
    for name, value in cloud.task_variables().items():
        monkeypatch.setenv(name, value)
    with fails_to_retry("could not upload"):
        task_on(cloud).run()
    assert len(waits) == 8


def test_a_refused_job_is_not_retried_and_leaves_no_script(cloud, waits):
    cloud.refusals["submit"] = [404]
    with fails_for_good(r"(?s)could not start the job.*Check the task's arguments"):
        task_on(cloud).run()
    with fails_for_good("timeout"):
        task_on(cloud, **dict(cloud.unknown_field)).run()
    assert (cloud.jobs, cloud.files, waits) == ({}, {}, [])


def test_a_killed_task_cancels_its_job_which_was_still_queued(cloud):
    task = task_on(cloud)
    with task.in_background() as running:
        wait_until(lambda: cloud.calls.count("poll") > 2 or running.done())
        task.operator.on_kill()
        assert (cloud.job.state, cloud.files) == ("cancelled", {})
        with fails_to_retry("ended as 'CANCELL?ED'"):
            running.result()


@only("emr")
def test_a_timeout_that_comes_during_an_outage_cancels_the_job(cloud, monkeypatch):
    from airflow_dq_provider.launchers.emr_serverless import EmrServerless

    def timing_out(service, job, state=EmrServerless.state):
        try:
            return state(service, job)
        finally:
            raise AirflowTaskTimeout

    monkeypatch.setattr(EmrServerless, "state", timing_out)
    cloud.refusals["poll"] = [503]
    with pytest.raises(AirflowTaskTimeout):
        task_on(cloud).run()
    assert cloud.calls == ["upload", "submit", "poll", "cancel", "delete"]


@pytest.mark.parametrize("ending", ["timeout", "user"])
def test_a_deferred_job_is_cancelled_too(cloud, server_store, ending):
    task = task_on(cloud, deferrable=True)
    trigger = deferred(task)
    if ending == "user":
        asyncio.run(trigger.on_kill())
    else:
        with pytest.raises(TaskDeferralTimeout):
            task_on(cloud).operator.resume_execution("__fail__", {"error": "Trigger timeout"}, task.context)
        assert server_store.read_report(RUN_ID).status == "error"
    assert (cloud.job.state, cloud.files) == ("cancelled", {})


def test_a_job_that_cannot_be_cancelled_is_named_in_the_log(cloud, caplog):
    trigger = deferred(task_on(cloud, deferrable=True))
    cloud.refusals["cancel"] = [403, 403]
    asyncio.run(trigger.on_kill())
    assert f"may still run. Stop it at {trigger.job['url']}" in caplog.text


def test_mistakes_are_refused_before_any_request(cloud, config):
    with fails_for_good("'other' does not exist"):
        task_on(cloud, **{cloud.conn_argument: "other"}).run()
    with fails_for_good("staging is '/tmp'. Name a folder such as"):
        task_on(cloud, staging="/tmp").run()
    for folder in ("bad", "/data/bad", "file:///data/bad"):
        config.write_text(f"sources: {{orders: {{path: 's3://lake/orders.csv', quarantine: '{folder}'}}}}")
        with fails_for_good(r"sources.orders.quarantine is a path on the job's own disk"):
            task_on(cloud, config=config).run()
    assert cloud.calls == []


@only("emr")
def test_a_sqlite_store_is_refused(cloud, store):
    with fails_for_good("cannot reach a SQLite"):
        task_on(cloud).run()


OPTIONS = """
sources: {orders: {path: 's3://lake/orders.csv', clean: 's3://lake/clean'}}
spark_options: {spark.executor.memory: 4g, spark.executor.cores: 2, spark.hadoop.fs.s3a.secret.key: '${KEY}'}
"""


def test_spark_options_go_with_the_request_unless_they_may_be_secret(cloud, config, monkeypatch):
    config.write_text(OPTIONS)
    monkeypatch.setenv("KEY", PASSWORD)
    cluster = {"new_cluster": {"num_workers": 2}} if "DATABRICKS" in str(cloud.task_variables()) else {}
    deferred(task_on(cloud, config=config, deferrable=True, conf={"spark.executor.cores": "{{ 2 * 4 }}"}, **cluster))
    cloud.job.spark_options.pop("spark.sql.catalogImplementation", None)
    assert cloud.job.spark_options == {"spark.executor.memory": "4g", "spark.executor.cores": "8"}
    assert PASSWORD not in shipped(cloud)


def test_the_options_of_a_job_are_not_saved_with_its_trigger(cloud):
    compute = {"spark_conf": {"spark.executor.memory": "4g"}, "spark_env_vars": {"KEY": PASSWORD}}
    cluster = {"new_cluster": compute} if cloud.operator is DQDatabricksOperator else {}
    trigger = deferred(task_on(cloud, deferrable=True, conf={"spark.token": PASSWORD}, **cluster))
    assert PASSWORD not in str(trigger.serialize())


@only("databricks")
def test_databricks_installs_the_jobs_packages_on_each_kind_of_compute(cloud, config):
    config.write_text("samples: {path: /Volumes/main/dq/samples}")
    for compute in ({}, {"existing_cluster_id": "1-a"}):
        options = {"requirements": "phonenumbers", "run_options": {"timeout_seconds": 60}, "deferrable": True}
        deferred(task_on(cloud, config=config, **options, **compute))
    serverless, on_cluster = (job.request for job in cloud.jobs.values())
    packages = [*job_requirements(), "psycopg[binary]", "phonenumbers"]
    assert serverless["environments"][0]["spec"] == {"environment_version": "4", "dependencies": packages}
    assert [each["pypi"]["package"] for each in on_cluster["tasks"][0]["libraries"]] == packages
    assert (on_cluster["tasks"][0]["existing_cluster_id"], on_cluster["timeout_seconds"]) == ("1-a", 60)
    with fails_for_good("SCOPE/KEY"):
        task_on(cloud, secret="dq").run()


@only("emr")
def test_emr_takes_further_options_and_a_secret_in_another_region(cloud):
    logs = {"s3MonitoringConfiguration": {"logUri": "s3://lake/logs"}}
    options = {"configurationOverrides": {"monitoringConfiguration": logs}, "clientToken": "mine"}
    secret = "arn:aws:secretsmanager:us-east-2:123456789012:secret:dq-AbCdEf"
    deferred(task_on(cloud, deferrable=True, run_options=options, secret=secret))
    assert cloud.job.request["configurationOverrides"]["monitoringConfiguration"] == logs
    assert (cloud.job.request["executionRoleArn"], "mine" in cloud.jobs) == (ROLE, False)
    assert f"aws:us-east-2:{secret}" in shipped(cloud)
    with fails_for_good("IAMRoleArn does not match its pattern"):
        task_on(cloud, execution_role_arn="the-role-of-the-data-team").run()


@only("dataproc")
def test_dataproc_takes_further_fields_of_the_batch(cloud):
    batch = {"runtime_config": {"version": "2.3"}, "pyspark_batch": {"jar_file_uris": ["gs://lake/a.jar"]}}
    deferred(task_on(cloud, deferrable=True, batch=batch, secret="projects/vault/secrets/dq"))
    sent = cloud.job.request
    assert (sent.runtime_config.version, list(sent.pyspark_batch.jar_file_uris)) == ("2.3", ["gs://lake/a.jar"])
    assert "google:projects/vault/secrets/dq/versions/latest" in shipped(cloud)


CATALOG = "spark.sql.catalogImplementation"


@only("emr", "dataproc")
def test_the_job_uses_the_hive_catalog_by_default(cloud):
    deferred(task_on(cloud, deferrable=True))
    assert cloud.job.spark_options == {CATALOG: "hive"}


@only("dataproc")
def test_a_catalog_given_in_batch_wins_over_the_default(cloud):
    deferred(task_on(cloud, deferrable=True, batch={"runtime_config": {"properties": {CATALOG: "in-memory"}}}))
    assert cloud.job.spark_options == {CATALOG: "in-memory"}


@only("emr")
def test_spark_defaults_given_in_run_options_are_merged_with_conf(cloud):
    entry = {"classification": "spark-defaults", "properties": {CATALOG: "in-memory"}}
    options = {"configurationOverrides": {"applicationConfiguration": [entry]}}
    deferred(task_on(cloud, deferrable=True, run_options=options, conf={"spark.executor.cores": 2}))
    assert cloud.job.spark_options == {CATALOG: "in-memory", "spark.executor.cores": "2"}


@only("emr")
def test_a_mistake_that_the_job_finds_in_its_settings_is_not_retried(cloud, sail_url, config):
    config.write_text(shop.SETTINGS + "case_sensitve: true")
    cloud.spark = sail_url
    with fails_for_good("unknown key 'case_sensitve'"):
        task_on(cloud, config=config).run()
