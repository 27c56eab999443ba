"""Starting Spark, and the session settings that results depend on."""

import logging
import os
import re
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import pyspark
from pyspark.sql import SparkSession

from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.common.errors import DQError, SparkError
from airflow_dq_provider.engine.runtime.class_archive import jars_first
from airflow_dq_provider.engine.runtime.forbidden_settings import (
    CSV_PRUNING,
    DECIMAL_PUSHDOWN,
    JAVA_CHARSETS,
    SUBSTITUTION,
    has_value,
    set_if_allowed,
    set_users_options,
    setting_of,
)
from airflow_dq_provider.engine.runtime.io_arguments import encoding_in
from airflow_dq_provider.engine.runtime.java_process import starting_java
from airflow_dq_provider.engine.runtime.jvm_options import SENT_OPTIONS, SURVIVING_OPTIONS, local_options
from airflow_dq_provider.engine.runtime.sail import (
    CONNECT_TIMEOUT_SECONDS,
    SAIL_SETTINGS,
    explaining_sail,
    is_private_sail,
    is_sail,
    kept_sail,
    start_sail,
)
from airflow_dq_provider.engine.runtime.spark_errors import first_line
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.settings.sources import Source

_ERROR_LOGGERS = ("DataFrameQueryContextLogger", "SQLQueryContextLogger")
_CALENDAR_SETTINGS = ("parquet.datetimeRebaseMode", "parquet.int96RebaseMode", "avro.datetimeRebaseMode")
_JAVA_SETTINGS = {
    SUBSTITUTION: "false",
    # With column pruning, Spark's CSV parser would not notice a record that has too few cells.
    CSV_PRUNING: "false",
    # Filters on decimals are not pushed down to Parquet, because they would skip rows by the files' statistics, which
    # some writers got wrong.
    DECIMAL_PUSHDOWN: "false",
}
_JAVAS_OWN_ENCODINGS = re.compile("iso-8859-1|us-ascii|utf-8|utf-16(be|le)?|utf-32", re.IGNORECASE)
_CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"
_one_run_at_a_time = threading.RLock()


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


def is_local(spark: SparkSession) -> bool:
    """Whether the executors run in a JVM on this machine."""
    return not is_connect(spark) and str(spark.sparkContext.master).split("[")[0] == "local"


def has_local_paths(spark: SparkSession) -> bool:
    """Whether Spark reads a path that has no scheme from this machine's disk, and not, for example, from HDFS."""
    if is_private_sail(spark):
        return True
    return is_local(spark) and not (
        "HADOOP_CONF_DIR" in os.environ or spark.conf.get("spark.hadoop.fs.defaultFS", None)
    )


def is_submitted() -> bool:
    """Whether this process was started by `spark-submit`."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


@contextmanager
def spark_session(
    where: str | None, settings: Settings, tables: Iterable[str] = (), *, keep: bool = False
) -> Iterator[SparkSession]:
    """Provide a Spark session at `where`, which is a master, a Spark Connect URL or "sail".

    If `where` is None, the session is the one that is already active, or else that of `spark-submit`, or else a new
    local one. It is stopped when the block ends, unless `keep` is set or it was the already active one.
    """
    if where is None and (running := SparkSession.getActiveSession()):
        yield running
        return
    logging.getLogger("airflow_dq_provider.progress").info("Starting Spark")
    try:
        if where == "sail":
            # On Sail, the time zone and case sensitivity are set for the whole session, and not just during the run.
            # The DataFrames in `report.rows` are planned when the user reads them, which is after the run.
            spark = (kept_sail if keep else start_sail)({**settings.spark_options, **_time_zone_and_case(settings)})
        elif where and where.startswith("sc://"):
            spark = _connect(where, settings, keep=keep)
        else:
            spark = _start(where, settings, tables)
    except DQError:
        raise
    except Exception as error:
        # Anything after a semicolon in the address is kept out of the error message, because a Spark Connect URL can
        # have a secret token there.
        place = (where or "local[*]").partition(";")[0]
        cause = first_line(error).replace(where or place, place) or "no answer"
        remedy = "spark_options" if where == "sail" else "the address, and that Java 17 or later is installed"
        raise SparkError(f"Spark did not start at {place}: {cause}. Check {remedy}.") from None
    try:
        with functions_for(spark):
            yield spark
    finally:
        with suppress(Exception):
            if not keep:
                spark.stop()


@contextmanager
def functions_for(spark: SparkSession) -> Iterator[None]:
    """Make `pyspark.sql.functions` build columns for this session's kind, Connect or classic.

    PySpark decides that for the whole process by an environment variable, but a process may have both kinds.
    """
    with ExitStack() as stack:
        if is_connect(spark) and _CONNECT_MODE not in os.environ:
            os.environ[_CONNECT_MODE] = "1"
            stack.callback(os.environ.pop, _CONNECT_MODE, None)
        elif not is_connect(spark) and _CONNECT_MODE in os.environ:
            stack.callback(os.environ.update, {_CONNECT_MODE: os.environ.pop(_CONNECT_MODE)})
        yield


def _connect(url: str, settings: Settings, *, keep: bool) -> SparkSession:
    import grpc
    from pyspark.sql.connect.client import DefaultChannelBuilder
    from pyspark.sql.connect.client.retries import DefaultPolicy

    # The server is probed first, because the Connect client would retry an unreachable one for ten minutes.
    channel = DefaultChannelBuilder(url).toChannel()
    try:
        grpc.channel_ready_future(channel).result(timeout=CONNECT_TIMEOUT_SECONDS)
    finally:
        # The channel is closed in the background, because closing waits 0.2 s for grpc's next poll.
        threading.Thread(target=channel.close, daemon=True).start()
    was_in_connect_mode = _CONNECT_MODE in os.environ
    try:
        with explaining_sail():
            spark = SparkSession.builder.remote(url).create()
    finally:
        if not keep and not was_in_connect_mode:
            # Opening a Connect session makes PySpark set SPARK_CONNECT_MODE_ENABLED, after which this process could
            # start no classic session. So the variable is removed again. It stays if the caller keeps the session,
            # because `pyspark.sql.functions` needs it to work with that session.
            os.environ.pop(_CONNECT_MODE, None)
    with ExitStack() as on_failure:
        on_failure.callback(spark.stop)
        try:
            # The answer of `is_sail` is not needed. Its request makes a server that cannot open a session fail now,
            # before the run starts.
            is_sail(spark)
        finally:
            # The Connect client repeats a failed request for ten minutes by default. The first request may need that
            # while a cluster starts. Later requests are repeated for only about 20 seconds, and a longer outage is left
            # to a retry of the run.
            spark.client.set_retry_policies([DefaultPolicy(max_retries=7, max_backoff=4000)])
        set_users_options(spark, settings.spark_options)
        on_failure.pop_all()
    return spark


def _start(master: str | None, settings: Settings, tables: Iterable[str]) -> SparkSession:
    options = {"spark.ui.showConsoleProgress": "false", **SURVIVING_OPTIONS}
    if not is_submitted():
        master = master or settings.spark_options.get("spark.master", "local[*]")
        options["spark.app.name"] = settings.application_name
    if master and master.split("[")[0] == "local":
        options |= local_options(settings, tables, may_save_archive=not is_submitted())
        if "SPARK_CONF_DIR" in os.environ:
            del options["spark.driver.memory"]  # The driver's memory is left to the user's spark-defaults.conf.
            options |= {} if is_submitted() else jars_first()
    if _has_hive_metastore(settings):
        options["spark.sql.catalogImplementation"] = "hive"
    sent = os.environ.get(SENT_OPTIONS, "").split(",")
    options |= {key: value for key, value in settings.spark_options.items() if key not in sent}
    options |= {"spark.master": master} if master else {}
    threading.Thread(target=_import_ahead, daemon=True).start()
    with starting_java():
        spark = SparkSession.builder.config(map=dict(options)).getOrCreate()
    if not spark.sparkContext.getConf().contains("spark.log.level"):
        # Spark's log is silenced, because for a failed task it quotes the cell that caused the failure.
        spark.sparkContext.setLogLevel("FATAL")
    return spark


def _import_ahead() -> None:
    """Import pandas and pyarrow while the JVM starts.

    Otherwise pyspark spends a second on importing pandas at its first call into the JVM.
    """
    # PySpark warns about the installed version of pandas. That does not matter here, because this package passes no
    # pandas data to Spark.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    with suppress(ImportError):
        import_module("pyspark.testing.utils")
        import_module("pyarrow.parquet")


def _has_hive_metastore(settings: Settings) -> bool:
    folders = [os.environ.get(name) for name in ("SPARK_CONF_DIR", "HADOOP_CONF_DIR", "HIVE_CONF_DIR")]
    folders.append(f"{os.environ.get('SPARK_HOME')}/conf")
    is_named = any(key.endswith("hive.metastore.uris") for key in settings.spark_options)
    return is_named or any(Path(folder, "hive-site.xml").exists() for folder in folders if folder)


@contextmanager
def run_settings(spark: SparkSession, settings: Settings) -> Iterator[None]:
    """Within this block, the session has the settings that a run needs, such as its time zone.

    The earlier settings are restored afterwards. Only one run at a time in a process can be inside the block.
    """
    options = _time_zone_and_case(settings)
    if not is_sail(spark):
        options |= _JAVA_SETTINGS | (taking_any_date(spark, "Read") if pyspark.__version__ < "4" else {})
        if any(map(needs_java_charsets, settings.sources.values())):
            options[JAVA_CHARSETS] = "true"
        if is_connect(spark) and spark.version.startswith(("3.", "4.0.")):
            # Before a recent Connect client uploads rows, such as a workbook's, it reads the `localRelation` settings
            # from the server. A server older than 4.1 does not have them, so they are set here.
            options |= {key: value for key, value in SAIL_SETTINGS.items() if ".localRelation" in key}
    elif not is_private_sail(spark):
        options |= SAIL_SETTINGS
    with _one_run_at_a_time, functions_for(spark), ExitStack() as stack:
        stack.enter_context(configured(spark, options))
        stack.enter_context(dialect.writing_for(settings.time_zone if is_sail(spark) else None))
        for logger in _error_loggers():
            stack.callback(setattr, logger, "disabled", logger.disabled)
            logger.disabled = True  # Silenced, as these loggers print Spark's errors with the values of cells.
        stack.enter_context(own_python(spark))
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            if is_private_sail(spark):
                # After an interrupt, Sail may still be busy with a query, and restoring the settings would wait for it.
                # So the server is stopped instead.
                spark.stop()
            raise


def needs_java_charsets(source: Source) -> bool:
    """Whether the source has an encoding, such as windows-1252, that Spark 4 accepts only with a legacy setting."""
    return not _JAVAS_OWN_ENCODINGS.fullmatch(encoding_in(source.options) or "utf-8")


def plans_under_other_settings(spark: SparkSession, settings: Settings) -> bool:
    """Whether a DataFrame that is built in a run, and used after it, would get another time zone or case sensitivity.

    That can happen over Spark Connect, where the server plans a DataFrame anew each time that it is used.
    """
    return is_connect(spark) and not all(
        has_value(spark, key, value) for key, value in _time_zone_and_case(settings).items()
    )


def _time_zone_and_case(settings: Settings) -> dict[str, str]:
    is_case_sensitive = str(settings.case_sensitive).lower()
    return {"spark.sql.session.timeZone": settings.time_zone, "spark.sql.caseSensitive": is_case_sensitive}


def taking_any_date(spark: SparkSession, direction: Literal["Read", "Write"]) -> dict[str, str]:
    """The settings that let Spark read or write very old dates, such as 0001-01-01.

    Spark 3.5 refuses such a date until it is told which calendar to use, so today's calendar is chosen. If the user has
    chosen the old one, LEGACY, that setting is left alone.
    """
    keys = (f"spark.sql.{setting}In{direction}" for setting in _CALENDAR_SETTINGS)
    return {key: "CORRECTED" for key in keys if str(setting_of(spark, key)).upper() != "LEGACY"}


@contextmanager
def own_python(spark: SparkSession) -> Iterator[None]:
    """Make local executors run this process's Python, and not whichever `python3` is first on PATH."""
    with ExitStack() as stack:
        if is_local(spark) and "PYSPARK_PYTHON" not in os.environ:
            context: Any = spark.sparkContext
            stack.callback(setattr, context, "pythonExec", context.pythonExec)
            context.pythonExec = sys.executable
        yield


def _error_loggers() -> list[logging.Logger]:
    with suppress(ImportError):  # Spark 3.5 has no pyspark.logger.
        from pyspark.logger import PySparkLogger

        return [PySparkLogger.getLogger(name) for name in _ERROR_LOGGERS]
    return []


@contextmanager
def configured(spark: SparkSession, options: Mapping[str, str]) -> Iterator[None]:
    """Set these options on the session, and afterwards restore their earlier values.

    An option that the service forbids is skipped or refused, as `set_if_allowed` decides.
    """
    before = {}
    try:
        for key, value in options.items():
            earlier = setting_of(spark, key)
            if set_if_allowed(spark, key, value):
                before[key] = earlier
        yield
    finally:
        # If Spark has died, a failure to restore the options must not hide the original error.
        with suppress(Exception):
            for key, earlier in before.items():
                if earlier is None:
                    spark.conf.unset(key)
                else:
                    spark.conf.set(key, earlier)
