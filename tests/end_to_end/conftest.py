"""Fixtures that install and start one real Airflow, shared by every test that needs a scheduler or an API server."""

import json
import shutil
from functools import partial

import pytest

from tests.support import shop
from tests.support.databases import new_database
from tests.support.deployment import deployment
from tests.support.installs import CONSTRAINTS, empty_environment, python_312, spark_home_of, uv_install
from tests.support.processes import ROOT
from tests.support.spark_servers import LOOPBACK, connect_server


@pytest.fixture(scope="package")
def airflows_environment(tmp_path_factory):
    """Install Airflow and this package into a new virtual environment, as docs/airflow.md tells users to.

    Airflow's constraints file is applied if a copy of it is present.
    """
    environment = empty_environment(tmp_path_factory.mktemp("constrained"), python_312())
    wanted = ["apache-airflow[celery,fab,postgres,redis]==3.3.1", f"{ROOT}[openlineage,postgres]", "pyspark==4.2.0"]
    limits = ["--constraint", CONSTRAINTS / "3.3.1.txt"] if CONSTRAINTS.exists() else ["pyspark-client==4.2.0"]
    uv_install(environment, *wanted, *limits)
    return environment


@pytest.fixture(scope="package")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    shutil.copytree(ROOT / "dags_examples", home / "dags")
    shutil.copy(ROOT / "tests/data/scenario_dags.py", home / "dags")
    shop.lay_out(home).write_text(shop.SETTINGS + shop.OWN_CHECKS)
    (home / "cde.yaml").write_text(shop.SETTINGS + "store: ${DQ_STORE_URL}")
    return home


@pytest.fixture(scope="package")
def airflows_connect_url(airflows_environment, home):
    """Start a Spark Connect server for Airflow's tasks, and give its URL.

    The other tests' server is not used, because these tests read the server's log and leave queries hanging on it.
    """
    with connect_server(home, spark_home_of(airflows_environment), airflows_environment / "bin/python") as url:
        yield url


@pytest.fixture(scope="package")
def airflow(airflows_environment, home, postgres_server, airflows_connect_url):
    variables = {
        **LOOPBACK,
        "DQ_CONFIG": str(home / "dq.yaml"),
        "CDE_CONFIG": str(home / "cde.yaml"),
        "AIRFLOW__OPENLINEAGE__SELECTIVE_ENABLE": "true",
        "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps({"type": "file", "log_file_path": f"{home}/lineage"}),
        "AIRFLOW__OPENLINEAGE__EXECUTION_TIMEOUT": "120",
    }
    with deployment(airflows_environment, home, new_database(postgres_server), variables) as started:
        started.add_connection("connect", conn_type="spark_connect", host=airflows_connect_url)
        yield started


@pytest.fixture
def connected(airflow, postgres_url):
    """Give a function that imports rules into this test's store, and returns an Airflow connection id for it."""
    return partial(airflow.add_store, postgres_url)
