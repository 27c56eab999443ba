"""Tests of the options, files and secrets that the operator gives spark-submit for YARN and Kubernetes.

No cluster runs. A fake spark-submit script records how it was called.
"""

import json
import os
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import psutil
import pytest

from airflow_dq_provider.engine.runtime import session
from airflow_dq_provider.launchers import spark_submit
from airflow_dq_provider.runner.request import JobSpec
from airflow_dq_provider.settings.settings import Settings
from tests.airflow_side.tasks import RUN_ID, Task, fails_for_good, fails_to_retry
from tests.support import shop
from tests.support.databases import PASSWORD, free_port
from tests.support.processes import PROGRAMS, is_alive, wait_until
from tests.support.spark_servers import BUNDLED_SPARK

RECORDER = """
import json, os, sys, time, zipfile
from pathlib import Path
killed = Path(sys.argv[0]).with_name("killed.json")
if "--kill" in sys.argv:
    killed.write_text(json.dumps([sys.argv[1:], Path(sys.argv[-1]).read_text()]))
    sys.exit()
files = {file.name: [oct(file.stat().st_mode)[-3:], file.read_text()] for file in Path().glob("*.[jp]*")}
code = zipfile.ZipFile("dq_code.zip").namelist()
record = {"argv": sys.argv, "files": files, "code": code, "folder": os.getcwd(), "env": dict(os.environ)}
Path(sys.argv[0]).with_name("record.json").write_text(json.dumps({**record, "pid": os.getpid()}))
print(os.environ.get("PRINT", "exit code: 0"), flush=True)
if "STAGING" in os.environ:  # Spark's YARN client deletes its staging folder once it sees that the application ended.
    while not killed.exists():
        time.sleep(0.1)
    time.sleep(0.5)
    os.rmdir(os.environ["STAGING"])
time.sleep(int(os.environ.get("SLEEP", 0)))
sys.exit(int(os.environ.get("STATUS", 0)))
"""
NO_RESULTS = "ended without storing results"


class Cluster:
    def __init__(self, folder, monkeypatch):
        self.programs = folder / "cluster/bin"
        self.programs.mkdir(parents=True)
        self.add_program("spark-submit", RECORDER)
        self._monkeypatch = monkeypatch
        monkeypatch.delenv("SPARK_HOME", raising=False)
        monkeypatch.delenv("SPARK_CONF_DIR", raising=False)
        monkeypatch.setenv("PATH", os.pathsep.join(map(str, [PROGRAMS, BUNDLED_SPARK / "bin", self.programs])))

    def add_program(self, name, code):
        (self.programs / name).write_text(f"#!{sys.executable}\n{code}")
        (self.programs / name).chmod(0o755)

    def add_defaults(self, text):
        """Turn the fake cluster's folder into a Spark home whose spark-defaults.conf holds `text`.

        Without this call, the fake spark-submit looks like a vendor's wrapper script that has no Spark home around it.
        """
        (self.programs / "spark-class").touch()
        (self.programs.parent / "conf").mkdir()
        (self.programs.parent / "conf/spark-defaults.conf").write_text(text)

    def task(self, master, mode=None, **arguments):
        connection = {"conn_type": "spark", "host": master, "extra": {"deploy-mode": mode, "namespace": "dq"}}
        self._monkeypatch.setenv("AIRFLOW_CONN_CLUSTER", json.dumps(connection))
        return Task(spark_conn_id="cluster", **arguments)

    def submitted(self, *where, **arguments):
        with fails_to_retry(NO_RESULTS):
            self.task(*where, **arguments).run()
        return self.record()

    def record(self):
        record = SimpleNamespace(**json.loads((self.programs / "record.json").read_text()))
        pairs = list(zip(record.argv[1:], record.argv[2:], strict=False))
        record.options = dict(pairs)
        record.conf = dict(value.split("=", 1) for option, value in pairs if option == "--conf")
        return record


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    return Cluster(tmp_path, monkeypatch)


@pytest.fixture
def kubernetes():
    return f"k8s://https://127.0.0.1:{free_port()}"


PASSED_ON = {"jars": "/a.jar", "principal": "dq@X", "keytab": "/k", "proxy_user": "etl", "executor_memory": "4g"}


@pytest.fixture
def on_yarn(cluster, server_store, config, monkeypatch):
    """Submit a task to YARN in cluster mode, and return the arguments and files that the fake spark-submit got."""
    config.write_text(shop.SETTINGS + "check_modules: [mine.checks]\nspark_options: {fs.key: '${LAKE_KEY}'}")
    for name in ("mine/checks.py", "mine/.env", "dq_templates/mail.html"):
        (config.parent / name).parent.mkdir(exist_ok=True)
        (config.parent / name).touch()
    monkeypatch.setenv("LAKE_KEY", PASSWORD)
    return cluster.submitted(
        "yarn",
        "cluster",
        config=config,
        rule_level=1,
        conf={"spark.files": "/hive-site.xml", "spark.speculation": True},
        dependencies="hdfs:///dq.tar.gz",
        yarn_queue="{{ ti.dag_id }}",
        **PASSED_ON,
    )


@pytest.mark.slow
def test_yarn_in_cluster_mode_gets_the_tasks_options_and_files(on_yarn):
    assert {
        f"--{name.replace('_', '-')}": value for name, value in PASSED_ON.items()
    }.items() <= on_yarn.options.items()
    assert {
        "--master": "yarn",
        "--deploy-mode": "cluster",
        "--queue": "shop",
        "--files": f"/hive-site.xml,{on_yarn.folder}/dq_spec.json,{on_yarn.folder}/dq_secrets.json",
        "--py-files": f"{on_yarn.folder}/dq_code.zip",
        "--archives": "hdfs:///dq.tar.gz#dq_dependencies",
    }.items() <= on_yarn.options.items()
    assert on_yarn.argv[-5].endswith("spark_jobs/dq_job.py")
    assert on_yarn.argv[-4:] == ["--spec", "dq_spec.json", "--secrets", "dq_secrets.json"]
    assert on_yarn.conf["spark.speculation"] == "true"
    assert on_yarn.conf["spark.yarn.appMasterEnv.PYTHONPATH"] == "dq_dependencies"
    assert "spark.pyspark.driver.python" not in on_yarn.conf


@pytest.mark.slow
def test_the_shipped_code_has_the_users_modules_and_templates_but_no_hidden_file(on_yarn):
    assert {"airflow_dq_provider/api.py", "mine/checks.py", "dq_templates/mail.html"} <= set(on_yarn.code)
    assert "mine/.env" not in on_yarn.code


@pytest.mark.slow
def test_secrets_travel_only_in_a_private_file_that_is_removed(on_yarn):
    (spec_mode, spec), (secrets_mode, secrets) = on_yarn.files["dq_spec.json"], on_yarn.files["dq_secrets.json"]
    assert (spec_mode, secrets_mode) == ("600", "600")
    assert [rule.rule_id for rule in JobSpec.from_json(spec).rules] == ["order_id"]
    assert {name: PASSWORD in value for name, value in json.loads(secrets).items()} == {
        "LAKE_KEY": True,
        "DQ_STORE_URL": True,
    }
    assert PASSWORD not in spec + str(on_yarn.argv)
    assert not os.path.lexists(on_yarn.folder)


@pytest.mark.slow
def test_kubernetes_in_cluster_mode_mounts_its_secrets(cluster, server_store, config, kubernetes):
    config.write_text(shop.SETTINGS + "spark_options: {fs.key: '${KNOWN_TO_THE_CLUSTER}'}")
    record = cluster.submitted(kubernetes, "cluster", config=config, kubernetes_secret="dq")
    assert (record.options["--master"], record.conf["spark.kubernetes.namespace"]) == (kubernetes, "dq")
    assert record.options["--files"] == f"{record.folder}/dq_spec.json"
    assert record.options["--secrets"] == record.conf["spark.kubernetes.driver.secrets.dq"]
    assert PASSWORD not in str([record.files, record.argv])


@pytest.mark.parametrize("master", ["yarn", "kubernetes", "spark://127.0.0.1:1"])
def test_in_client_mode_the_files_stay_on_the_worker(cluster, store, config, kubernetes, master):
    config.write_text("spark_options: {spark.driver.memory: 3g, fs.key: literal}")
    record = cluster.submitted(kubernetes if master == "kubernetes" else master, config=config)
    assert record.options["--deploy-mode"] == "client"
    assert record.options["--secrets"] == f"{record.folder}/dq_secrets.json"
    assert "--files" not in record.options
    assert record.conf["spark.pyspark.driver.python"] == sys.executable
    assert (record.conf["spark.driver.memory"], record.conf.get("fs.key")) == ("3g", None)


@pytest.mark.parametrize(
    ("master", "message"), [("yarn", "cannot reach a SQLite"), ("spark://127.0.0.1:1", "Use deploy mode client")]
)
def test_what_cluster_mode_cannot_do_is_refused(cluster, store, master, message):
    with fails_for_good(message):
        cluster.task(master, "cluster").run()


def test_pips_spark_submit_is_never_taken_for_a_cluster(cluster, store, monkeypatch):
    monkeypatch.setenv("PATH", str(PROGRAMS))
    with fails_for_good("Set SPARK_HOME"):
        cluster.task("yarn").run()


def test_spark_submit_is_found_in_spark_home(cluster, store, monkeypatch):
    monkeypatch.setenv("PATH", str(PROGRAMS))
    monkeypatch.setenv("SPARK_HOME", str(cluster.programs.parent))
    assert cluster.submitted("yarn").env["SPARK_HOME"] == str(cluster.programs.parent)


def test_a_named_spark_binary_is_not_given_another_sparks_home(cluster, store, monkeypatch):
    monkeypatch.setenv("SPARK_HOME", str(BUNDLED_SPARK))
    assert cluster.submitted("yarn", spark_binary=str(cluster.programs / "spark-submit")).env["SPARK_HOME"] == ""


def test_a_missing_spark_binary_is_refused(cluster, store):
    with fails_for_good("Cannot start /absent/spark-submit"):
        cluster.task("yarn", spark_binary="/absent/spark-submit").run()


@pytest.mark.parametrize(
    ("status", "fails", "message"),
    [("0", fails_to_retry, NO_RESULTS), ("1", fails_to_retry, "status 1"), ("2", fails_for_good, "its settings")],
)
def test_an_earlier_green_never_stands_in_for_results(cluster, store, status, fails, message):
    shop.record(store, {"order_id": "passed"}, run_id=RUN_ID)
    with fails(message):
        cluster.task("yarn", env_vars={"STATUS": status}).run()
    assert store.read_report(RUN_ID).status == "error"


@pytest.mark.slow
def test_a_kill_that_yarn_does_not_answer_still_ends_the_task(cluster, server_store, monkeypatch, task_log):
    asked = cluster.programs / "asked.json"
    cluster.add_program(
        "yarn",
        f"import json, os, sys, time\nopen('{asked}', 'w').write(json.dumps([os.getpid(), *sys.argv[1:]]))\n"
        "time.sleep(900)",
    )
    monkeypatch.setattr(spark_submit, "KILL_WAIT_SECONDS", 3)
    task = cluster.task("yarn", "cluster", env_vars={"PRINT": "Submitted application_17_42", "SLEEP": "900"})
    with task.in_background() as running:
        wait_until(lambda: "application id: application_17_42" in task_log())
        task.operator.on_kill()
        with fails_to_retry("was killed"):
            running.result()
    pid, *arguments = json.loads(asked.read_text())
    assert arguments == ["application", "-kill", "application_17_42"]
    assert "The cluster did not answer the request to stop application_17_42." in task_log()
    assert not any(is_alive(process) for process in psutil.process_iter() if process.pid in (pid, cluster.record().pid))


OPTIONS = """spark_options:
  spark.jars: /driver.jar
  spark.files: https://dq:${LAKE_KEY}@files/a.conf
  spark.driver.memoryOverhead: 1g
  spark.pyspark.python: /opt/${VERSION}/python
  spark.speculation: true
  spark.executor.memory: 1g
  spark.kubernetes.authenticate.submission.oauthToken: "literal \\\\ é\\nspark.x=1"
  spark.hadoop.fs.s3a.secret.key: ${LAKE_KEY}
  spark.sql.catalog.db.url: ${LAKE_KEY}
  spark.executorEnv.LOGIN: literal
"""


def properties(text):
    lines = (line.split("=", 1) for line in text.splitlines() if line)
    return {key: value.encode().decode("unicode_escape") for key, value in lines}


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["client", "cluster"])
@pytest.mark.parametrize("master", ["yarn", "kubernetes"])
def test_spark_options_reach_spark_submit_and_secrets_stay_off_its_command_line(
    cluster, server_store, config, kubernetes, monkeypatch, master, mode
):
    config.write_text(OPTIONS)
    cluster.add_defaults("spark.eventLog.dir=/events")
    monkeypatch.setenv("LAKE_KEY", PASSWORD)
    arguments = {"jars": "/task.jar", "conf": {"spark.executor.memory": "2g"}, "variables": {"VERSION": "python3.11"}}
    record = cluster.submitted(kubernetes if master == "kubernetes" else master, mode, config=config, **arguments)

    assert {
        "spark.jars": "/task.jar,/driver.jar",
        "spark.driver.memoryOverhead": "1g",
        "spark.pyspark.python": "/opt/python3.11/python",
        "spark.speculation": "true",
        "spark.executor.memory": "2g",
    }.items() <= record.conf.items()
    # The flags `--jars` and `--files` must be absent, as they would override `spark.jars` and `spark.files`.
    assert not {"--jars", "--files"} & record.options.keys()
    assert not any(secret in str(record.argv) for secret in (PASSWORD, "literal"))

    file_mode, text = record.files["spark.properties"]
    private = properties(text)
    assert (file_mode, record.options["--properties-file"]) == ("600", f"{record.folder}/spark.properties")
    *ours, theirs = private.pop("spark.files").split(",")
    assert theirs == f"https://dq:{PASSWORD}@files/a.conf"
    assert (f"{record.folder}/dq_spec.json" in ours) == (mode == "cluster")
    assert private == {
        "spark.eventLog.dir": "/events",
        "spark.kubernetes.authenticate.submission.oauthToken": "literal \\ é\nspark.x=1",
        **({} if (master, mode) == ("kubernetes", "cluster") else {"spark.hadoop.fs.s3a.secret.key": PASSWORD}),
    }
    prefix = "spark.yarn.appMasterEnv" if master == "yarn" else "spark.kubernetes.driverEnv"
    sent = record.conf[f"{prefix}.DQ_SENT_OPTIONS"] if mode == "cluster" else record.env["DQ_SENT_OPTIONS"]
    assert sent == "spark.jars,spark.files"


def test_a_driver_does_not_replace_the_files_that_were_sent_with_the_workers_paths(monkeypatch):
    monkeypatch.setenv("PYSPARK_GATEWAY_PORT", "1")
    monkeypatch.setenv("DQ_SENT_OPTIONS", "spark.jars,spark.files")
    monkeypatch.setattr(session, "SparkSession", spark := MagicMock())
    session._start(None, Settings(spark_options={"spark.files": "/on/the/worker", "spark.speculation": "true"}), ())
    assert {"spark.files", "spark.speculation"} & spark.builder.config.call_args.kwargs["map"].keys() == {
        "spark.speculation"
    }


def test_the_defaults_of_a_wrapper_are_never_dropped(cluster, store, config, tmp_path):
    config.write_text("spark_options: {spark.hadoop.fs.s3a.secret.key: a}")
    assert "--properties-file" not in cluster.submitted("yarn", config=config).options
    config.write_text("spark_options: {spark.driver.extraJavaOptions: -Dpassword}")
    with fails_for_good("Set SPARK_CONF_DIR"):
        cluster.task("yarn", config=config).run()
    (tmp_path / "mine.conf").write_text("spark.a=1")
    record = cluster.submitted("yarn", config=config, properties_file=str(tmp_path / "mine.conf"))
    assert properties(record.files["spark.properties"][1]) == {
        "spark.a": "1",
        "spark.driver.extraJavaOptions": "-Dpassword",
    }


def stopped(task, task_log, once_logged):
    with task.in_background() as running:
        wait_until(lambda: once_logged in task_log())
        task.operator.on_kill()
        with fails_to_retry("driver"):
            running.result()


@pytest.mark.slow
@pytest.mark.parametrize(
    "printed", ["Waiting for application dq with submission ID dq:dq-1a-driver to finish...", "pod name: dq-1a-driver"]
)
def test_a_pod_is_deleted_on_the_connections_master(cluster, server_store, config, kubernetes, task_log, printed):
    config.write_text(
        "spark_options: {spark.kubernetes.context: prod, spark.kubernetes.authenticate.submission.oauthToken: t}"
    )
    cluster.add_defaults("")
    task = cluster.task(kubernetes, "cluster", config=config)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PRINT", printed)
        patch.setenv("SLEEP", "900")
        stopped(task, task_log, printed)
    arguments, private = json.loads((cluster.programs / "killed.json").read_text())
    assert arguments[:4] == ["--kill", "dq:dq-1a-driver", "--master", kubernetes]
    assert "spark.kubernetes.context=prod" in arguments
    assert properties(private) == {"spark.kubernetes.authenticate.submission.oauthToken": "t"}


@pytest.mark.slow
def test_spark_submit_is_ended_even_if_stopping_the_remote_driver_crashes(cluster, store, monkeypatch, task_log):
    monkeypatch.setattr(spark_submit.DQSparkSubmitHook, "_kill_remote_driver", MagicMock(side_effect=AttributeError))
    task = cluster.task("yarn", env_vars={"PRINT": "has started", "SLEEP": "20"})
    with task.in_background() as running:
        wait_until(lambda: (cluster.programs / "record.json").exists() and "has started" in task_log())
        with pytest.raises(AttributeError):
            task.operator.on_kill()
        with fails_to_retry("was killed"):
            running.result()


@pytest.mark.slow
def test_spark_submit_lives_to_delete_the_staging_folder_of_a_killed_application(
    cluster, server_store, monkeypatch, task_log, tmp_path
):
    # The fake `yarn` ignores the first kill, as YARN does while an application's files are still being uploaded.
    cluster.add_program(
        "yarn",
        "import pathlib, sys\nasked = pathlib.Path(sys.argv[0]).with_name('asked')\n"
        "(asked.with_name('killed.json') if asked.exists() else asked).touch()",
    )
    monkeypatch.setattr(spark_submit, "_SECONDS_BETWEEN_KILLS", 0.2)
    (staging := tmp_path / "staging").mkdir()
    task = cluster.task(
        "yarn", "cluster", env_vars={"PRINT": "application_17_42", "STAGING": str(staging), "STATUS": "1"}
    )
    stopped(task, task_log, "application id: application_17_42")
    assert not staging.exists()
