"""Sail, a Spark Connect server that needs no Java: recognising it, and starting a private one."""

import os
import re
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from airflow_dq_provider.common.errors import SparkError, UsageError
from airflow_dq_provider.engine.runtime import sail_server

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_NEVER = 2**31 - 1
CONNECT_TIMEOUT_SECONDS = 15
# The environment of a Sail server that this package starts. Its log is off, because the log can quote cells. Its
# sessions never time out, because a caller may use `report.rows` long after the run.
_SERVER_ENVIRONMENT = {
    "RUST_LOG": "off",
    "SAIL_MODE": "local",
    "SAIL_SPARK__SESSION_TIMEOUT_SECS": str(_NEVER),
    # Statistics are off, because Sail would answer min and max from Parquet's footers, which leave NaN out. The caches
    # of footers are off too, because Sail would not notice that a file was replaced by another of the same size and
    # modification time.
    "SAIL_EXECUTION__COLLECT_STATISTICS": "false",
    "SAIL_PARQUET__FILE_STATISTICS_CACHE__TYPE": "none",
    "SAIL_PARQUET__FILE_METADATA_CACHE__TYPE": "none",
}
# The settings of every session on Sail. ANSI mode is on, because the SQL that this package writes for Sail is meant to
# give the results of Spark in ANSI mode.
SAIL_SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    # PySpark 4.3's client reads the settings below from the server. Sail has defaults for them only if it can import a
    # recent PySpark, so they are set here.
    "spark.sql.session.localRelationCacheThreshold": str(_NEVER),
    "spark.sql.session.localRelationSizeLimit": str(_NEVER),
    "spark.sql.session.localRelationChunkSizeRows": str(_NEVER),
    "spark.sql.session.localRelationChunkSizeBytes": str(_NEVER),
    "spark.sql.session.localRelationBatchOfChunksSizeBytes": str(_NEVER),
    "spark.sql.execution.pandas.inferPandasDictAsMap": "false",
    "spark.sql.pyspark.legacy.inferMapTypeFromFirstPair.enabled": "false",
    "spark.connect.session.planCompression.threshold": "-1",
    "spark.connect.session.planCompression.defaultAlgorithm": "NONE",
}
_UNKNOWN_PYSPARK = (
    "The Sail server opens no session, as happens if its own Python has PySpark 4.3 or later. Run the server where "
    "PySpark is 4.2 or older, or is not installed; this client's version does not matter. Or use `--spark sail`."
)
_kept: "dict[object, SparkSession]" = {}
_versions: "WeakKeyDictionary[SparkSession, str | None]" = WeakKeyDictionary()


def is_sail(spark: "SparkSession") -> bool:
    """Whether the session's server is Sail."""
    return sail_version(spark) is not None


def sail_version(spark: "SparkSession") -> str | None:
    """The version of the session's Sail, or None if it is on Spark. A Connect server is asked once."""
    if not type(spark).__module__.startswith("pyspark.sql.connect"):
        return None
    if spark not in _versions:
        with explaining_sail():
            answer = spark.sql("SELECT version()").collect()[0][0]
        # Spark reports its version followed by a commit's hash, and Sail reports only a version. That tells them apart.
        _versions[spark] = None if " " in answer else answer
    return _versions[spark]


@contextmanager
def explaining_sail() -> Iterator[None]:
    """Give a clear error if a Sail server opens no session because the PySpark installed beside it is too new."""
    try:
        yield
    except Exception as error:
        # Sail reports the unsupported version only to a session's first request. Later requests are told only that the
        # session is not running, so both messages are recognised.
        if re.search(r"unsupported PySpark version|session \S+ is not running", str(error)):
            raise SparkError(_UNKNOWN_PYSPARK) from None
        raise


def is_private_sail(spark: "SparkSession") -> bool:
    """Whether `start_sail` started the session's server, which then sees the same files as this process."""
    return type(spark).__name__ == "PrivateSession"


def installed_sail() -> str:
    try:
        return version("pysail")
    except PackageNotFoundError:
        raise UsageError("Sail is not installed. Run: pip install 'airflow-dq-provider[sail]'") from None


def kept_sail(options: Mapping[str, str]) -> "SparkSession":
    """A session on a Sail server of this process's own, which is left running for later calls.

    A later call gets the same session if the process, the working directory and the options are the same, and the
    session is still open. Otherwise it starts another server.
    """
    key = os.getpid(), Path.cwd(), frozenset(options.items())
    if key not in _kept or _kept[key].client.is_closed:
        _kept[key] = start_sail(options)
    return _kept[key]


def start_sail(options: Mapping[str, str]) -> "SparkSession":
    """A session on a new Sail server, which ends when the session is stopped or this process ends.

    The session does not become PySpark's active one, so no later run takes it without asking for Sail.
    """
    installed = installed_sail()
    # Sail writes `localCheckpoint` copies into this folder. Whichever of the two processes, this one or the server,
    # outlives the other removes the folder.
    checkpoints = tempfile.TemporaryDirectory(prefix="dq-sail-", ignore_cleanup_errors=True)
    server = subprocess.Popen(
        [sys.executable, "-P", sail_server.__file__, checkpoints.name],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env={"SAIL_EXECUTION__CHECKPOINT__PATH": checkpoints.name, **os.environ, **_SERVER_ENVIRONMENT},
        # Keep the terminal's Ctrl-C from reaching Sail, which would stop and leave the client waiting.
        start_new_session=True,
    )
    try:
        spark = _only_client_of(server, checkpoints.cleanup)
        _versions[spark] = installed
        for key, value in {**options, **SAIL_SETTINGS}.items():
            spark.conf.set(key, value)
    except BaseException:
        _end(server)
        raise
    return spark


def _only_client_of(server: "subprocess.Popen[str]", after_its_end: Callable[[], None]) -> "SparkSession":
    # PySpark warns about the installed version of pandas. That does not matter here, because this package passes no
    # pandas data to Spark.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    import grpc
    from pyspark.sql.connect.client import DefaultChannelBuilder
    from pyspark.sql.connect.session import SparkSession

    class PrivateSession(SparkSession):
        # This package recognises a Spark Connect session by its class's module, so the subclass takes its parent's.
        __module__ = SparkSession.__module__

        def stop(self) -> None:
            _end(server)
            super().stop()

    # For safety, the Sail server stops listening once this client has connected, so the client could never reconnect.
    # These options keep gRPC from dropping a connection that is idle or slow.
    channel_options = [
        ("grpc.client_idle_timeout_ms", _NEVER),
        ("grpc.keepalive_time_ms", _NEVER),
        ("grpc.enable_http_proxy", 0),
    ]
    spark: Any = PrivateSession(DefaultChannelBuilder(f"sc://127.0.0.1:{_next_step(server)}", channel_options))
    spark.release_session_on_close = False
    spark.client.set_retry_policies([])
    spark.client.disable_reattachable_execute()
    grpc.channel_ready_future(spark.client._channel).result(timeout=CONNECT_TIMEOUT_SECONDS)
    _next_step(server)

    def close_after_server() -> None:
        # Close the client as soon as the server ends, so that it cannot connect to whichever program takes the port
        # next.
        server.wait()
        spark.client.close()
        after_its_end()

    threading.Thread(target=close_after_server, daemon=True).start()
    return spark  # type: ignore[no-any-return]


def _next_step(server: "subprocess.Popen[str]") -> str:
    """Let the Sail server's process take the next step of its start-up, and return the line that it prints then.

    After the first call the server is listening, and the line is its port. After the second it has stopped accepting
    new connections.
    """
    assert server.stdin
    assert server.stdout
    with suppress(BrokenPipeError):
        print(file=server.stdin, flush=True)
    if answer := server.stdout.readline().strip():
        return str(answer)
    raise ConnectionError("its process ended, as it does on a bad SAIL_ variable or if another program connects to it")


def _end(server: "subprocess.Popen[str]") -> None:
    server.kill()
    with suppress(BrokenPipeError), server:
        pass  # Leaving the block closes the pipes and waits for the process.
