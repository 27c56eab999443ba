import json
import os
import sys
from types import SimpleNamespace

import pytest

from airflow_dq_provider.launchers import cloud as cloud_launcher
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.tables import dq_runs
from tests.airflow_side.conftest import config, server_store, store, task_log  # noqa: F401
from tests.clouds.aws_server import AwsCloud
from tests.clouds.databricks_server import DatabricksCloud
from tests.clouds.google_server import GoogleCloud
from tests.support.databases import free_port, new_database, sql
from tests.support.processes import running, wait_for_line

CLOUDS = {"databricks": DatabricksCloud, "emr": AwsCloud, "dataproc": GoogleCloud}
# This script starts a Sail server. It hides PySpark first, because Sail refuses to open a session if it finds a PySpark
# that is newer than itself.
SAIL = """
import sys, time
sys.modules["pyspark"] = None
from pysail.spark import SparkConnectServer
(server := SparkConnectServer("127.0.0.1", int(sys.argv[1]))).start()
print("listening", flush=True)
time.sleep(3600)
"""


@pytest.fixture(scope="session")
def shared_database(postgres_server):
    Store(url := new_database(postgres_server)).read_rules()
    return url


@pytest.fixture
def postgres_url(shared_database):
    """Give the URL of an empty results store.

    Emptying one shared database is much quicker than creating one per test.
    """
    sql(shared_database, *(f"DELETE FROM {table.name}" for table in reversed(dq_runs.metadata.sorted_tables)))
    return shared_database


@pytest.fixture(params=CLOUDS)
def cloud(request, tmp_path, monkeypatch, server_store, postgres_url):  # noqa: F811
    (folder := tmp_path / "cloud").mkdir()
    with CLOUDS[request.param](folder).serving() as cloud:
        cloud.secrets[cloud.secret_name] = json.dumps({"DQ_STORE_URL": postgres_url})
        for name, value in cloud.task_variables().items():
            monkeypatch.setenv(name, value)
        yield cloud


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """Make the sleeps between retries of a cloud request return at once, and give the list of their lengths."""
    waits = []
    monkeypatch.setattr(cloud_launcher, "time", SimpleNamespace(sleep=waits.append))
    return waits


@pytest.fixture(scope="session")
def sail_url(tmp_path_factory):
    log, port = tmp_path_factory.mktemp("sail") / "log", free_port()
    with running([sys.executable, "-c", SAIL, port], log, env={**os.environ, "RUST_LOG": "off"}):
        wait_for_line(log, "listening")
        yield f"sc://127.0.0.1:{port}"
