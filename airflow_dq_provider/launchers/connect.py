"""Running the driver inside the Airflow task, as a client of a Spark Connect server."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from airflow.providers.apache.spark.hooks.spark_connect import SparkConnectHook
from airflow.sdk import Connection

from airflow_dq_provider.checks.registry import load_check_modules
from airflow_dq_provider.common.spark_packages import refuse_mixed_spark_packages
from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.launchers.in_process import InProcess, send_checks_by_value
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.runner.request import Request


def connect_url(connection: Connection) -> str | None:
    """The `sc://` URL of the connection's Spark Connect server, or None if the connection is for `spark-submit`.

    For the host `sail` the result is "sail". The task then starts its own server of Sail, a Spark Connect engine that
    needs no Java.
    """
    host = connection.host or ""
    if host == "sail" and not connection.port and connection.conn_type == "spark":
        return host
    if host.startswith("sc://") and "/;" in host:
        return host
    if host.startswith("sc://") or connection.conn_type in ("sc", "spark_connect"):
        return SparkConnectHook(connection.conn_id).get_connection_url()
    return None


@dataclass(frozen=True)
class Connect:
    url: str
    settings: TaskSettings
    conf: Mapping[str, str]

    def launch(self, request: Request) -> Report:
        return InProcess(self.url).launch(self.for_driver(request))

    def stop(self) -> None:
        """Stop the run by raising SystemExit.

        Airflow calls this from a signal handler, so the exception interrupts the running checks, and the Spark session
        is closed on the way out.
        """
        raise SystemExit("The task was stopped.")

    def for_driver(self, request: Request) -> Request:
        """Prepare this Airflow task to act as the Spark driver, and return the request with all of its settings.

        Until now the request held only the few settings that choose rules. The user's own checks are imported here too.
        """
        refuse_mixed_spark_packages()
        full = self.settings.in_full()
        load_check_modules(full.check_modules, self.settings.document.folder)
        send_checks_by_value(full)
        return replace(request, settings=full.model_copy(update={"spark_options": {**full.spark_options, **self.conf}}))
