"""Checking rule levels with `spark-submit`, or on a Spark Connect server."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from airflow.sdk import Connection, Context

from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.model.errors import UsageError
from airflow_dq_provider.model.run import Report
from airflow_dq_provider.model.settings import Settings
from airflow_dq_provider.model.spec import JobSpec
from airflow_dq_provider.operators.checking import DQCheckOperator
from airflow_dq_provider.runner.request import Request


class DQRuleLevelOperator(DQCheckOperator):
    """Checks the selected rules in one Spark application. From `conf` on, the arguments are SparkSubmitOperator's."""

    template_fields: Sequence[str] = (*DQCheckOperator.template_fields, "spark_conn_id", "conf", "submit_options")

    def __init__(
        self,
        *,
        spark_conn_id: str | None = None,
        dependencies: str | None = None,
        kubernetes_secret: str | None = None,
        conf: Mapping[str, Any] | None = None,
        spark_binary: str | None = None,
        deploy_mode: str | None = None,
        jars: str | None = None,
        packages: str | None = None,
        exclude_packages: str | None = None,
        repositories: str | None = None,
        driver_class_path: str | None = None,
        files: str | None = None,
        py_files: str | None = None,
        archives: str | None = None,
        properties_file: str | None = None,
        env_vars: Mapping[str, str] | None = None,
        driver_memory: str | None = None,
        executor_memory: str | None = None,
        executor_cores: int | None = None,
        num_executors: int | None = None,
        total_executor_cores: int | None = None,
        yarn_queue: str | None = None,
        principal: str | None = None,
        keytab: str | None = None,
        use_krb5ccache: bool | None = None,
        proxy_user: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.spark_conn_id = spark_conn_id
        self.conf = conf
        options = {
            "dependencies": dependencies,
            "kubernetes_secret": kubernetes_secret,
            "spark_binary": spark_binary,
            "deploy_mode": deploy_mode,
            "jars": jars,
            "packages": packages,
            "exclude_packages": exclude_packages,
            "repositories": repositories,
            "driver_class_path": driver_class_path,
            "files": files,
            "py_files": py_files,
            "archives": archives,
            "properties_file": properties_file,
            "env_vars": env_vars,
            "driver_memory": driver_memory,
            "executor_memory": executor_memory,
            "executor_cores": executor_cores,
            "num_executors": num_executors,
            "total_executor_cores": total_executor_cores,
            "yarn_queue": yarn_queue,
            "principal": principal,
            "keytab": keytab,
            "use_krb5ccache": use_krb5ccache,
            "proxy_user": proxy_user,
        }
        self.submit_options: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        self._stop: Callable[[], None] | None = None

    def drive(self, context: Context, settings: TaskSettings, request: Request) -> Report:
        from airflow_dq_provider.hooks.spark_target import connect_url, spark_connection
        from airflow_dq_provider.launchers.in_process import InProcess

        connection = spark_connection(self.spark_conn_id)
        try:
            if url := connect_url(connection):
                return InProcess(url).launch(replace(request, settings=self.settings_over_connect(settings)))
            self.submit_spec(connection, settings, request.to_spec(settings.document))
            return self.stored_report(settings.store, request.run)
        finally:
            self._stop = None

    def on_kill(self) -> None:
        if self._stop:
            self._stop()

    def submit_spec(
        self, connection: Connection, settings: TaskSettings, spec: JobSpec, command: Sequence[str] = ()
    ) -> None:
        from airflow_dq_provider.hooks.spark_submit import DQSparkSubmitHook

        hook = DQSparkSubmitHook(connection, name=f"dq {spec.run.run_id}", conf=self._conf(), **self.submit_options)
        known = settings.in_full() if hook.ships_secrets else settings.code_only()
        self._stop = hook.on_kill
        with self.naming_the_drivers_error(settings.store, spec.run):
            hook.run_spec(spec, settings.secrets(), known, command)

    def settings_over_connect(self, settings: TaskSettings) -> Settings:
        """Makes this process ready to be the driver."""
        from pyspark import cloudpickle

        from airflow_dq_provider.checks.registry import load_check_modules

        if self.submit_options:
            raise UsageError(
                f"A Spark Connect server is already running, so {', '.join(self.submit_options)} cannot apply. "
                "Set it on the server."
            )
        full = settings.in_full()
        load_check_modules(full.check_modules, settings.document.folder)
        for module in full.check_modules:  # The server cannot import them, so their functions travel whole.
            package = sys.modules[module.partition(".")[0]]
            cloudpickle.register_pickle_by_value(package)  # type: ignore[no-untyped-call]
        self._stop = _leave
        return full.model_copy(update={"spark_options": full.spark_options | self._conf()})

    def _conf(self) -> dict[str, str]:
        conf = self.conf or {}
        return {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in conf.items()}


def _leave() -> None:
    """Airflow calls on_kill from a signal handler, so this unwinds the driver, which closes its session."""
    raise SystemExit("The task was stopped.")
