"""Reading from an Airflow connection where Spark runs, and finding the `spark-submit` program to use."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

from airflow.providers.apache.spark.hooks.spark_connect import SparkConnectHook
from airflow.sdk import Connection

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.hooks.connections import find_connection


def spark_connection(conn_id: str | None) -> Connection:
    if conn_id is None:
        return Connection(conn_id="local", conn_type="spark", host="local[*]")
    return find_connection(conn_id)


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


def bundled_spark_home() -> Path:
    """The home folder of the Spark that pip installed, found without importing pyspark."""
    spec = find_spec("pyspark")
    assert spec
    assert spec.origin
    return Path(spec.origin).parent


def cluster_spark_submit(name: str) -> Path:
    """Find the cluster's `spark-submit` in SPARK_HOME, or else on PATH.

    A copy that pip put on PATH is passed over, because it lacks the cluster's version and settings.
    """
    if (home := os.environ.get("SPARK_HOME")) and (found := shutil.which(name, path=Path(home, "bin"))):
        return Path(found).absolute()
    for folder in os.get_exec_path():
        found = shutil.which(name, path=folder)
        if found and not _is_from_pip(Path(found).resolve()):
            return Path(found).absolute()
    raise UsageError(
        f"Found no {name} of the cluster's own; the one that pip installs is only for local runs. "
        "Set SPARK_HOME on the worker, put the cluster's on PATH, or pass spark_binary."
    )


def _is_from_pip(program: Path) -> bool:
    return (
        program.with_name("find_spark_home.py").exists()
        or program.parent.with_name("find_spark_home.py").exists()
        or program.parent.name == "shims"  # pyenv and asdf put wrappers for pip's scripts in a `shims` folder.
    )
