"""Start real Spark Connect servers and standalone clusters on loopback, from the Spark that comes with pyspark."""

import os
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.databases import free_port
from tests.support.processes import running, wait_for_line

BUNDLED_SPARK = Path(find_spec("pyspark").origin).parent
LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1"}
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m -XX:+UseSerialGC"


@contextmanager
def connect_server(folder, spark_home=BUNDLED_SPARK, python=sys.executable):
    port = free_port()
    conf = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.extraJavaOptions": QUICK_START,
        "spark.sql.shuffle.partitions": 2,
        "spark.ui.enabled": "false",
    }
    command = [spark_home / "bin/spark-submit", "--master", "local[4]"]
    command += [part for key, value in conf.items() for part in ("--conf", f"{key}={value}")]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    env = {**os.environ, **LOOPBACK, "SPARK_HOME": str(spark_home), "PYSPARK_PYTHON": str(python)}
    with running(command, folder / "connect.log", cwd=folder, env=env):
        wait_for_line(folder / "connect.log", "Spark Connect server started")
        yield f"sc://127.0.0.1:{port}"


@pytest.fixture(scope="session")
def connect_url(tmp_path_factory):
    """Give the URL of a Spark Connect server that tests share.

    A test that leaves a query hanging must start its own.
    """
    with connect_server(tmp_path_factory.mktemp("connect")) as url:
        yield url


@contextmanager
def standalone_cluster(spark_home, folder):
    """Start a standalone Spark master and one worker, and give the master's URL.

    Of this process's environment variables they get only PATH and JAVA_HOME, as if they ran on other machines.
    """
    port = free_port()
    url = f"spark://127.0.0.1:{port}"
    env = {name: os.environ[name] for name in ("PATH", "JAVA_HOME") if name in os.environ} | LOOPBACK
    env |= {"SPARK_HOME": str(spark_home), "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_START} -Dspark.master.rest.enabled=false"}

    def daemon(name, *arguments):
        main = f"org.apache.spark.deploy.{name.lower()}.{name}"
        command = [spark_home / "bin/spark-class", main, "--host", "127.0.0.1", "--webui-port", free_port(), *arguments]
        return running(command, folder / f"{name}.log", cwd=folder, env=env)

    with daemon("Master", "--port", port):
        wait_for_line(folder / "Master.log", "elected leader")
        with daemon("Worker", "--cores", 2, "--memory", "2g", "--work-dir", folder / "work", url):
            wait_for_line(folder / "Worker.log", "Successfully registered")
            yield url
