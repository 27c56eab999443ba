"""Starting the Spark driver with `spark-submit`, through the hook of Airflow's Spark provider."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from types import SimpleNamespace
from typing import Any
from uuid import uuid4

import psutil
from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook
from airflow.providers.common.compat.sdk import AirflowException
from airflow.sdk import Connection

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.background import waited_for
from airflow_dq_provider.common.errors import SparkError, UsageError
from airflow_dq_provider.engine.runtime.jvm_options import SENT_OPTIONS, local_options
from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.launchers.archives import job_script, write_code_archive
from airflow_dq_provider.launchers.remote import CLUSTER_DEFAULTS, naming_the_drivers_error, stored_report
from airflow_dq_provider.launchers.spark_home import (
    bundled_spark_home,
    cluster_spark_submit,
    defaults_file,
    write_properties,
)
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.runner.request import STORE_URL_SECRET, JobSpec, Request
from airflow_dq_provider.settings.listeners import CODE_ARCHIVE
from airflow_dq_provider.settings.settings import Settings, StoreSettings

KILL_WAIT_SECONDS = 20

_DEPENDENCIES = "dq_dependencies"
_MOUNTED_SECRETS = "/etc/dq-secrets"
# Matches the Spark options that `spark-submit` itself needs, before the driver starts. A secret option that matches is
# passed in a private properties file. Any other secret option is set later, by the driver.
_READ_AT_LAUNCH = re.compile(r"spark\.(jars|files|archives|submit|driver|pyspark|yarn|kubernetes|kerberos)\b")
# Each Spark option that holds a list, with the field of SparkSubmitHook that holds the same list: `spark.jars` and
# `--jars`, for example. `spark-submit` ignores the option if it also gets the argument, so `_add_lists` merges the two.
_LIST_OPTIONS = {
    "spark.jars": "_jars",
    "spark.jars.packages": "_packages",
    "spark.files": "_files",
    "spark.archives": "_archives",
    "spark.submit.pyFiles": "_py_files",
}

_MARKER_VARIABLE = "DQ_SUBMISSION"
# The seconds between SIGTERM and SIGKILL, in which a JVM can tell its cluster that it is leaving. The wait is short
# because Airflow gives a stopped task five seconds in all.
_GRACE_SECONDS = 2
_SECONDS_BETWEEN_KILLS = 3


class SparkSubmit:
    """Runs the driver with `spark-submit`. `options` are the keyword arguments of DQSparkSubmitHook."""

    def __init__(self, connection: Connection, settings: TaskSettings, **options: Any) -> None:
        self._connection = connection
        self._settings = settings
        self._options = options
        self._hook: DQSparkSubmitHook | None = None

    def launch(self, request: Request) -> Report:
        self.submit(request)
        return stored_report(self._settings.store, request.run)

    def stop(self) -> None:
        if self._hook:
            self._hook.on_kill()

    def submit(self, request: Request, command: Sequence[str] = ()) -> None:
        """Run the script `dq_job.py` with `spark-submit`, and wait until it ends.

        `command` holds the script's first arguments: `["stream"]` to check streams, and none for an ordinary run.
        """
        settings = self._settings
        name, from_settings = f"dq {request.run.run_id}", settings.spark_options()
        hook = self._hook = DQSparkSubmitHook(self._connection, *from_settings, name=name, **self._options)
        known = settings.in_full() if hook.ships_secrets else settings.code_only()
        with naming_the_drivers_error(settings.store, request.run):
            hook.run_spec(request.to_spec(settings.document), settings.secrets(), known, command)


class DQSparkSubmitHook(SparkSubmitHook):
    """SparkSubmitHook, extended to send the Spark driver a run's rules, settings, secrets and code.

    The settings' `spark_options` come in two parts: `secret` has those that may hold a secret, and `plain` has the
    others. `options` are SparkSubmitHook's arguments. This class uses that hook's private fields, as
    SparkSubmitOperator does.
    """

    def __init__(
        self,
        connection: Connection,
        plain: Mapping[str, str],
        secret: Mapping[str, str],
        *,
        conf: Mapping[str, str],
        dependencies: str | None = None,
        kubernetes_secret: str | None = None,
        **options: Any,
    ) -> None:
        if "k8s" in f"{connection.conn_type}{connection.host}" and not find_spec("kubernetes"):
            raise UsageError("Kubernetes needs its provider. Install airflow-dq-provider[kubernetes].")
        self._given_connection = connection
        self._dependencies = dependencies
        self._kubernetes_secret = kubernetes_secret
        self._processes = ProcessTree()
        self._stopping = RLock()
        self._submission_id: str | None = None
        self._lists = {key: value for key, value in {**plain, **secret}.items() if key in _LIST_OPTIONS}
        self._secret = {key: value for key, value in secret.items() if key in _LIST_OPTIONS or key not in conf}
        plain = {key: value for key, value in plain.items() if key not in _LIST_OPTIONS}
        try:
            super().__init__(conn_id=connection.conn_id, conf={**plain, **conf}, **options)
        except ValueError as error:
            raise UsageError(f"Connection {connection.conn_id!r}: {error}") from None
        self._is_local = self._connection["master"].partition("[")[0] == "local"
        # The deploy mode is always passed explicitly. Otherwise spark-defaults.conf could switch to cluster mode, where
        # the driver would not find the files that were written for it on this machine.
        mode = {**self._secret, **self._conf}.get("spark.submit.deployMode")
        self._connection["deploy_mode"] = self._connection["deploy_mode"] or mode or "client"
        self._driver_is_remote = self._connection["deploy_mode"] == "cluster"
        self._driver_is_a_pod = self._driver_is_remote and self._is_kubernetes
        if self._driver_is_remote and not (self._is_yarn or self._is_kubernetes):
            raise UsageError("Spark runs Python in cluster mode only on YARN and Kubernetes. Use deploy mode client.")
        self._binary = self._find_binary(options.get("spark_binary"))

    def get_connection(self, conn_id: str) -> Connection:  # type: ignore[override]
        """Return the connection that was already looked up.

        The Spark provider's own lookup would fall back to YARN if the connection were missing.
        """
        return self._given_connection

    @property
    def ships_secrets(self) -> bool:
        """Whether the Airflow task sends the Spark driver a file of secrets.

        In cluster mode on Kubernetes it does not, because the file would stay behind in the bucket to which Spark
        uploads.
        """
        return not self._driver_is_a_pod

    def run_spec(
        self, spec: JobSpec, secrets: Mapping[str, str], settings: Settings, command: Sequence[str] = ()
    ) -> None:
        """Run `spark-submit` for `spec`, which holds the run's rules and settings, and wait for the driver to end.

        No local process or temporary file is left behind.
        """
        if self._driver_is_remote:
            StoreSettings(url=secrets[STORE_URL_SECRET]).require_server()
        defaults = self._default_conf(spec, settings)
        self._conf = {key: value for key, value in defaults.items() if key not in self._secret} | self._conf
        with TemporaryDirectory(prefix="dq-") as private:
            folder = Path(private)
            self._application_args = [
                *command,
                "--spec",
                self._file_for_driver(folder / "dq_spec.json", spec.to_json()),
            ]
            if self.ships_secrets:
                secrets_file = self._file_for_driver(folder / "dq_secrets.json", exact_json.dumps(secrets))
                self._application_args += ["--secrets", secrets_file]
            elif self._kubernetes_secret:
                self._conf[f"spark.kubernetes.driver.secrets.{self._kubernetes_secret}"] = _MOUNTED_SECRETS
                self._application_args += ["--secrets", _MOUNTED_SECRETS]
            code = folder / CODE_ARCHIVE
            write_code_archive(code, settings, spec.settings.folder, with_package=not self._is_local)
            self._py_files = self._joined(self._py_files, "spark.submit.pyFiles", code)
            if self._dependencies:
                self._archives = self._joined(self._archives, "spark.archives", f"{self._dependencies}#{_DEPENDENCIES}")
            self._add_lists()
            self._add_secret_options(folder / "spark.properties")
            self._submit_from(folder)

    def _add_lists(self) -> None:
        """Merge the jars, packages, files and archives from the settings' `spark_options` with the task's own."""
        for key, listed in self._lists.items():
            joined = self._joined(getattr(self, _LIST_OPTIONS[key]), key, listed)
            self._conf.pop(key, None)
            setattr(self, _LIST_OPTIONS[key], None)
            (self._secret if key in self._secret else self._conf)[key] = ",".join(dict.fromkeys(joined.split(",")))

    def _add_secret_options(self, path: Path) -> None:
        """Write the secret options that `spark-submit` needs into a properties file that only this user can read.

        They are kept off the command line, which any user of the machine can read.
        """
        defaults = defaults_file(self._binary, {**os.environ, **(self._env_vars or {})})
        needed = {key: value for key, value in self._secret.items() if _READ_AT_LAUNCH.match(key)}
        if not (defaults or self._properties_file):
            if needed:
                raise UsageError(
                    f"spark_options: {min(needed)} may hold a secret, so it must go in a copy of spark-defaults.conf, "
                    f"which was not found for {self._binary}. Set SPARK_CONF_DIR, or pass properties_file."
                )
            return
        # Add the `spark.hadoop.` options, which `spark-submit` needs as credentials to fetch and upload files. They are
        # left out in cluster mode on Kubernetes, where Spark would copy them into a ConfigMap.
        if self.ships_secrets:
            needed |= {key: value for key, value in self._secret.items() if key.startswith("spark.hadoop.")}
        if needed:
            existing = defaults if defaults and defaults.exists() else None
            write_properties(path, Path(self._properties_file) if self._properties_file else existing, needed)
            self._properties_file = str(path)

    def on_kill(self) -> None:
        # `on_kill` can run twice at once: when Airflow kills the task, and when `spark-submit` ends. The lock makes the
        # second call wait, so that it cannot cut short the first call's request to stop the remote driver.
        with self._stopping:
            try:
                if self._submit_sp and self._submit_sp.poll() is None:
                    self._kill_remote_driver()
            finally:
                self._processes.end()

    def _submit_from(self, folder: Path) -> None:
        """Run `spark-submit` in `folder`, because tasks that shared a folder would contend for Spark's metastore_db."""
        try:
            self.submit(str(job_script()), cwd=folder, errors="replace")
        except AirflowException as error:
            raise self._failure(error) from None
        except OSError as error:
            raise UsageError(f"Cannot start {self._binary}: {error.strerror}. Check spark_binary.") from None
        finally:
            self.on_kill()

    def _failure(self, error: AirflowException) -> UsageError | SparkError:
        if self._submit_sp is None:
            return UsageError(str(error))
        status = self._submit_sp.returncode or self._spark_exit_code
        if status == UsageError.exit_status:
            return UsageError("The Spark driver refused its settings; see its output in the task's log.")
        ending = f"exited with status {status}"
        for stop in (signal.SIGKILL, signal.SIGTERM):
            if status in (-stop, 128 + stop):
                ending = f"was killed by {stop.name} (a stopped task, or a lack of memory)"
        return SparkError(f"The Spark driver {ending}; see its output in the task's log.")

    def _process_spark_submit_log(self, itr: Iterator[Any]) -> None:
        super()._process_spark_submit_log(map(self._noting_submission, itr))

    def _noting_submission(self, line: str) -> str:
        """Return a line of `spark-submit`'s log unchanged, saving the driver's `namespace:pod` id if the line has it.

        The id is needed to kill the driver on Kubernetes. Airflow's SparkSubmitHook reads these lines too, but it
        finds the id only if the namespace is called `spark`, and it keeps the pod's name in a private field that
        differs between releases.
        """
        if not self._driver_is_a_pod:
            return line
        if found := re.search(r"submission ID ([a-z0-9-]+:[a-z0-9.-]*[a-z0-9])", line):
            self._submission_id = found[1]
        elif not self._submission_id and (found := re.search(r"pod name: ([a-z0-9.-]*[a-z0-9])", line)):
            namespace = self._connection["namespace"] or self._secret.get("spark.kubernetes.namespace", "default")
            self._submission_id = f"{namespace}:{found[1]}"
        return line

    def _kill_remote_driver(self) -> None:
        application = self._yarn_application_id or self._submission_id
        if not application:
            return
        self.log.warning("Stopping %s. If it is still running afterwards, stop it on the cluster.", application)
        kill = self._kill_on_yarn if self._is_yarn else lambda: self._kill_on_kubernetes(application)
        killing = waited_for(kill, KILL_WAIT_SECONDS)
        if not killing.done():
            self.log.error("The cluster did not answer the request to stop %s.", application)
        elif error := killing.exception():
            self.log.error("The request to stop %s failed.", application, exc_info=error)
        else:
            return
        if self._is_yarn:
            self.log.error("If the folder .sparkStaging/%s is left, delete it: it holds secrets.", application)

    def _kill_on_yarn(self) -> None:
        """Ask YARN to kill the application, again and again, until `spark-submit` notices and exits.

        `spark-submit` is not killed, because while the application is still queued, nothing else would delete the
        staging folder, which holds the file of secrets. The request is repeated because YARN does not yet know an
        application whose files are still being uploaded.
        """
        assert self._submit_sp
        # `SparkSubmitHook.on_kill` asks YARN to kill the application, but first kills the `spark-submit` process, which
        # must stay alive here. So it is called on a copy of this hook that has a dummy in place of the process.
        asking = copy(self)
        asking._submit_sp = SimpleNamespace(poll=lambda: None, kill=lambda: None)
        while self._submit_sp.poll() is None:
            SparkSubmitHook.on_kill(asking)
            with suppress(subprocess.TimeoutExpired):
                self._submit_sp.wait(_SECONDS_BETWEEN_KILLS)

    def _kill_on_kubernetes(self, submission_id: str) -> None:
        """Delete the driver's pod with `spark-submit --kill`, which uses the master and login that created it."""
        command = [str(self._binary), "--kill", submission_id, "--master", self._connection["master"]]
        command += [part for key, value in self._conf.items() for part in ("--conf", f"{key}={value}")]
        command += ["--properties-file", self._properties_file] if self._properties_file else []
        # `start_new_session` lets the request finish even if Airflow kills the task's process group meanwhile.
        environment = {**os.environ, **(self._env or {})}
        if status := subprocess.call(command, env=environment, start_new_session=True):
            raise SparkError(f"spark-submit --kill exited with status {status}.")

    def _find_binary(self, named: str | None) -> Path:
        if named and os.sep in named:
            return Path(named).absolute()
        if self._is_local and not named:
            return bundled_spark_home() / "bin/spark-submit"
        return cluster_spark_submit(self._connection["spark_binary"])

    def _get_spark_binary_path(self) -> list[str]:
        return [str(self._binary)]

    def _build_spark_submit_command(self, application: str) -> list[str]:
        command = super()._build_spark_submit_command(application)
        self._env = {**self._processes.environment, SENT_OPTIONS: ",".join(self._lists), **(self._env or {})}
        # `spark-submit` must run the Spark installation that it is part of. So SPARK_HOME is cleared if it points
        # elsewhere, and the program's folder goes first on PATH, where it would otherwise find another Python's
        # pyspark.
        if not self._binary.is_relative_to(os.environ.get("SPARK_HOME", "")):
            self._env.setdefault("SPARK_HOME", "")
        self._env.setdefault("PATH", os.pathsep.join([str(self._binary.parent), *os.get_exec_path()]))
        return command

    def _default_conf(self, spec: JobSpec, settings: Settings) -> dict[str, str]:
        conf = {}
        if not self._driver_is_remote:
            conf["spark.pyspark.driver.python"] = sys.executable
        if self._is_local:
            at_launch = settings.model_copy(update={"spark_options": {**self._secret, **self._conf}})
            conf |= local_options(at_launch, (rule.table_name for rule in spec.rules or ()))
            conf["spark.pyspark.python"] = sys.executable
        else:
            conf |= CLUSTER_DEFAULTS
        if self._dependencies:
            conf["spark.executorEnv.PYTHONPATH"] = _DEPENDENCIES
        if self._driver_is_remote and self._is_yarn:
            conf["spark.yarn.submit.waitAppCompletion"] = "true"
            conf["spark.yarn.maxAppAttempts"] = "1"  # YARN must not restart a failed driver. Retries are Airflow's job.
            # YARN must delete its staging folder when the job ends, because the file of secrets is in it.
            conf["spark.yarn.preserve.staging.files"] = "false"
        if self._driver_is_a_pod:
            conf["spark.kubernetes.submission.waitAppCompletion"] = "true"
        prefix = "spark.yarn.appMasterEnv" if self._is_yarn else "spark.kubernetes.driverEnv"
        if self._driver_is_remote and self._dependencies:
            conf[f"{prefix}.PYTHONPATH"] = _DEPENDENCIES
        if self._driver_is_remote and self._lists:
            conf[f"{prefix}.{SENT_OPTIONS}"] = ",".join(self._lists)
        return conf

    def _file_for_driver(self, path: Path, text: str) -> str:
        """Write `text` to a file that only this user can read, and return the path by which the Spark driver finds it.

        In cluster mode the file is shipped with `--files`, so that path is just the file's name.
        """
        path.touch(mode=0o600)
        path.write_text(text, encoding="utf-8")
        if not self._driver_is_remote:
            return str(path)
        self._files = self._joined(self._files, "spark.files", path)
        return path.name

    def _joined(self, option: str | None, conf_key: str, addition: object) -> str:
        """Append `addition` to the comma-separated value `option` of a `spark-submit` argument, such as `--files`.

        If the argument has no value yet, the list starts with the Spark option `conf_key`, such as `spark.files`,
        because `spark-submit` ignores that option once it gets the argument.
        """
        return ",".join(filter(None, (option or self._conf.get(conf_key), str(addition))))


class ProcessTree:
    """Ends a `spark-submit` process and all of its descendants.

    The process must be started with `environment`, which holds a unique variable that its descendants inherit. They are
    found by that variable, because an orphan can no longer be found through its parent.
    """

    def __init__(self) -> None:
        self.environment = {_MARKER_VARIABLE: uuid4().hex}

    def end(self) -> None:
        for process in self._members():
            with suppress(psutil.Error):
                process.terminate()
        deadline = time.monotonic() + _GRACE_SECONDS
        while (members := self._members()) and time.monotonic() < deadline:
            time.sleep(0.1)
        for process in members:
            with suppress(psutil.Error):
                process.kill()

    def _members(self) -> list[psutil.Process]:
        processes = psutil.process_iter(["environ"], ad_value={})
        return [
            process
            for process in processes
            if process.info["environ"].get(_MARKER_VARIABLE) == self.environment[_MARKER_VARIABLE]
        ]
