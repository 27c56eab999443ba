"""Doing without the session settings that a Spark Connect service forbids, as Databricks' serverless compute does."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from weakref import WeakKeyDictionary

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import SparkSession

from airflow_dq_provider.common.errors import UsageError

# A managed Spark service may forbid changing these four settings. Only some tables and rules need them, so the run goes
# on. Code that needs one of them calls `lacks` to learn whether it was forbidden, and then finds another way or raises
# an error.
SUBSTITUTION = "spark.sql.variable.substitute"
CSV_PRUNING = "spark.sql.csv.parser.columnPruning.enabled"
DECIMAL_PUSHDOWN = "spark.sql.parquet.filterPushdown.decimal"
JAVA_CHARSETS = "spark.sql.legacy.javaCharsets"

# Matches the Spark settings that cannot change a check's result. If a managed service forbids one of them, the run goes
# on without it. At worst the run is slower, or Spark raises an error of its own.
_CHANGES_NO_ANSWER = re.compile(
    r"spark\.sql\.(shuffle\.|adaptive\.|files\.(max|min|open)|streaming\.(minBatches|fileSource\.log)|\w*[bB]roadcast"
    r"|maxConcurrentOutputFileWriters|\w+\.\w+RebaseModeIn|parquet\.(enableVectorizedReader|outputTimestampType)"
    r"|legacy\.parquet\.nanosAsLong|session\.localRelation)"
    r"|spark\.(app|driver|executor|dynamicAllocation|log|ui)\.|mapreduce\.fileoutputcommitter\."
)
# Spark's defaults, which are taken to hold where a service does not even let a client read the setting.
_DEFAULTS = {"spark.sql.caseSensitive": "false", "spark.sql.sources.partitionOverwriteMode": "static"}
_REFUSAL = re.compile(r"PERMISSION_DENIED|SecurityException|(?i:not (allowed|available|permitted|supported)|forbidden)")
# Matches the refusal that every Spark gives for a setting which only applies while it starts, such as spark.jars.
_ONLY_AT_THE_START = re.compile(r"CANNOT_MODIFY_(STATIC_)?CONFIG|Cannot modify the value of")
_REMEDIES = {
    "spark.sql.session.timeZone": "Set `time_zone` in the settings to the server's zone",
    "spark.sql.caseSensitive": "Change `case_sensitive` in the settings",
}

_lacking: "WeakKeyDictionary[SparkSession, set[str]]" = WeakKeyDictionary()
_log = logging.getLogger("airflow_dq_provider.progress")


def setting_of(spark: SparkSession, key: str, *, with_default: bool = False) -> str | None:
    """The session's value of a setting, or None if the service forbids reading it.

    A setting that is not set has the server's default if `with_default` is given, and is otherwise None.
    """
    try:
        return spark.conf.get(key) if with_default else spark.conf.get(key, None)
    except PySparkException as error:
        if not _is_a_refusal(error):
            raise
        return None


def set_if_allowed(spark: SparkSession, key: str, value: str, *, is_users: bool = False) -> bool:
    """Set a Spark setting, and return whether that was allowed. A managed Spark service may forbid some settings.

    A forbidden setting raises UsageError if results may depend on it, unless the session already has the value. The
    exception is a setting that only some tables or rules need, which is recorded so that `lacks` can report it.
    `is_users` is true if the setting comes from the user's `spark_options`.
    """
    try:
        spark.conf.set(key, value)
    except PySparkException as error:
        if not _is_a_refusal(error):
            raise
        if has_value(spark, key, value):
            return False
        # Settings such as datetimeRebaseModeInRead choose the calendar for very old dates. Only their value LEGACY
        # changes results, because it gives other dates before 1582.
        changes_no_answer = _CHANGES_NO_ANSWER.match(key) and _plain(value) != "legacy"
        if is_users and (changes_no_answer or _ONLY_AT_THE_START.search(str(error))):
            _log.warning("spark_options: the running Spark does not let a session set %s. It is skipped.", key)
        elif not is_users and key in (SUBSTITUTION, CSV_PRUNING, DECIMAL_PUSHDOWN, JAVA_CHARSETS):
            _lacking.setdefault(spark, set()).add(key)
        elif not changes_no_answer:
            remedy = "Remove it from spark_options" if is_users else _REMEDIES.get(key, "Have the server allow it")
            raise UsageError(
                f"The Spark service forbids setting {key}, on which the results may depend. {remedy}, "
                "or run on a Spark that allows it."
            ) from None
        return False
    return True


def set_users_options(spark: SparkSession, options: Mapping[str, str]) -> None:
    """Set the user's `spark_options` on a Spark that was started without them."""
    for key, value in options.items():
        if key not in ("spark.master", "spark.remote"):
            set_if_allowed(spark, key, value, is_users=True)


def lacks(spark: SparkSession, key: str) -> bool:
    """Whether a managed Spark service forbade this setting when the run tried to set it.

    Only SUBSTITUTION, CSV_PRUNING, DECIMAL_PUSHDOWN and JAVA_CHARSETS are recorded. The caller must then do without the
    setting, or raise an error.
    """
    return key in _lacking.get(spark, ())


def has_value(spark: SparkSession, key: str, value: str) -> bool:
    """Whether the session already has this value of a setting. Letter case and a time zone's `Etc/` are ignored."""
    return _plain(_value_in_force(spark, key)) == _plain(value)


def _value_in_force(spark: SparkSession, key: str) -> str:
    with suppress(PySparkException):  # The service may forbid reading the setting too, or Spark may not know it.
        return str(spark.conf.get(key))
    return _DEFAULTS.get(key, "")


def _is_a_refusal(error: PySparkException) -> bool:
    """Whether the service answered that it forbids a setting, as opposed to being down or finding a value invalid."""
    text = str(error)
    return "UNAVAILABLE" not in text and (isinstance(error, AnalysisException) or bool(_REFUSAL.search(text)))


def _plain(value: str) -> str:
    return value.lower().removeprefix("etc/")
