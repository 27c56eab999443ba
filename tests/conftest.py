import logging
import os
import signal
import sys
import time

import pytest

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
# The JVMs that tests start use only Java's quick compiler, as they end before the optimising compiler would pay off.
os.environ["SPARK_SUBMIT_OPTS"] = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m"
# Many Docker images set PYTHONDONTWRITEBYTECODE. It is removed, or each process that a test starts would compile all
# its imports again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# A pytest that was started in the background ignores SIGINT, and its children would inherit that. The default handler
# is restored because some tests send Ctrl-C to a child.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = [
    "tests.support.databases",
    "tests.support.installs",
    "tests.support.sail",
    "tests.support.spark_servers",
]

# The tests' Python and JVM both run in this unusual time zone, to expose any code that assumes a machine in UTC.
MACHINE_ZONE = "Asia/Kathmandu"
# Each of these fixtures sets up a whole Airflow, so all the tests that use one are sent to the same xdist worker.
COSTLY_FIXTURES = ("airflow", "api")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.spark)
        # With `--dist loadgroup`, one worker runs all the tests of a group, so their shared fixtures are built once.
        shared = [name for name in COSTLY_FIXTURES if name in item.fixturenames]
        item.add_marker(pytest.mark.xdist_group(shared[0] if shared else f"{item.path.parent.name}.{item.path.stem}"))


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    from airflow_dq_provider.engine.runtime.java_process import starting_java
    from airflow_dq_provider.engine.runtime.jvm_options import PAGE_SIZE

    os.environ["TZ"] = MACHINE_ZONE
    time.tzset()
    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.driver.defaultJavaOptions": "-XX:+UseParallelGC -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m",
        "spark.driver.extraClassPath": "/usr/share/java/postgresql.jar",
        "spark.buffer.pageSize": PAGE_SIZE,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "FATAL",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch, starting_java():
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = SparkSession.builder.master("local[2]").config(map=options).getOrCreate()
    yield session
    session.stop()
    # py4j logs that its connection is closing after pytest has closed the log's streams, so it is silenced here.
    logging.getLogger("py4j").setLevel(logging.ERROR)


@pytest.fixture(params=["true", "false"], ids=["ansi", "not_ansi"])
def ansi(spark, request):
    spark.conf.set("spark.sql.ansi.enabled", request.param)
    yield
    spark.conf.unset("spark.sql.ansi.enabled")


@pytest.fixture
def write(tmp_path):
    def written(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return written
