"""Checking rule levels with `spark-submit`, or on a Spark Connect server."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import Connection, Context

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.hooks.bundles import require_outside_bundles
from airflow_dq_provider.hooks.connections import find_connection
from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.operators.check import DQCheckOperator

if TYPE_CHECKING:
    from airflow_dq_provider.launchers.connect import Connect
    from airflow_dq_provider.launchers.spark_submit import SparkSubmit


class DQRuleLevelOperator(DQCheckOperator):
    """Checks the selected rules in one Spark application.

    The arguments from `conf` onwards mean what they mean for SparkSubmitOperator.
    """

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

    def launcher(self, context: Context, settings: TaskSettings) -> "Connect | SparkSubmit":
        from airflow_dq_provider.launchers.connect import Connect, connect_url

        for setting, path in settings.output_paths().items():
            require_outside_bundles(setting, path)
        local = Connection(conn_id="local", conn_type="spark", host="local[*]")
        connection = local if self.spark_conn_id is None else find_connection(self.spark_conn_id)
        given = (self.conf or {}).items()
        conf = {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in given}
        if not (url := connect_url(connection)):
            from airflow_dq_provider.launchers.spark_submit import SparkSubmit

            return SparkSubmit(connection, settings, conf=conf, **self.submit_options)
        if self.submit_options:
            raise UsageError(
                f"Sail runs with no Java, so {', '.join(self.submit_options)} cannot apply. Leave it out."
                if url == "sail"
                else f"A Spark Connect server is already running, so {', '.join(self.submit_options)} cannot apply. "
                "Set it on the server."
            )
        return Connect(url, settings, conf)
