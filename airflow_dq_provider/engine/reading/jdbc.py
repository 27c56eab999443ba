"""Reading a database's table or query."""

from typing import TYPE_CHECKING

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import TimestampNTZType

from airflow_dq_provider.checks.sql.tree import Sql, quoted, sql
from airflow_dq_provider.engine.reading import queries
from airflow_dq_provider.engine.reading.dataset import Reading
from airflow_dq_provider.engine.reading.skipped_hours import may_skip_hours
from airflow_dq_provider.settings.sources import Source

if TYPE_CHECKING:
    from airflow_dq_provider.engine.reading.tables import Tables

# Java finds a driver by its URL only if the jar was on the class path at the start.
_DRIVERS = {"jdbc:postgresql": "org.postgresql.Driver", "jdbc:mariadb": "org.mariadb.jdbc.Driver"}
_DEFAULTS = {
    "fetchsize": "10000",  # Or a driver may hold the whole table in memory.
    "prefertimestampntz": "true",  # Or a time with no zone is taken for one in the machine's zone.
}
# The values are those that Spark gives for PostgreSQL's infinities, for a TIME, and for MariaDB's zero date.
_FROM_TEXT = """CASE
    WHEN {0} IS NULL OR startswith({0}, '0000-00-00') THEN NULL
    WHEN {0} = 'infinity' THEN TIMESTAMP_NTZ '9999-12-31 23:59:59.999'
    WHEN {0} = '-infinity' THEN TIMESTAMP_NTZ '0001-01-01 00:00:00'
    WHEN substring({0}, 3, 1) = ':' THEN try_cast(concat('1970-01-01 ', {0}) AS TIMESTAMP_NTZ)
    ELSE coalesce(try_cast({0} AS TIMESTAMP_NTZ), raise_error('A time is not in ISO form')) END"""


def read_jdbc(tables: "Tables", source: Source) -> Reading:
    options = _DEFAULTS | {name.lower(): value for name, value in source.options.items()}
    if "query" in options or options.get("dbtable", "").lstrip().startswith("("):
        queries.require_allowed(tables)
    if driver := _DRIVERS.get(":".join(options.get("url", "").split(":")[:2])):
        options.setdefault("driver", driver)
    frame = tables.spark.read.load(source.path, "jdbc", source.declared_schema, **options)
    return Reading(_with_exact_times(tables.spark, frame, options))


def _with_exact_times(spark: SparkSession, frame: DataFrame, options: dict[str, str]) -> DataFrame:
    """Java passes each time through the machine's zone, which moves one in an hour that it skips. Text is spared that.

    Spark then cannot hand a filter on such a column to the database, so it is done only where the zone calls for it.
    """
    splitting = options.get("partitioncolumn", "").strip('"`').lower()  # Spark needs its type to split the read.
    names = [
        each.name for each in frame.schema if each.dataType == TimestampNTZType() and each.name.lower() != splitting
    ]
    if not names or "customschema" in options or not may_skip_hours(_machine_zone(spark)):
        return frame
    as_text = ", ".join(f"{quoted(name)} STRING" for name in names)
    texts = spark.read.load(format="jdbc", customSchema=as_text, **options)
    return texts.withColumns({name: F.expr(sql(_FROM_TEXT, Sql(quoted(name))).text) for name in names})


def _machine_zone(spark: SparkSession) -> str:
    """That of an executor's JVM."""
    return str(spark.range(0, 1, 1, 1).selectExpr("java_method('java.time.ZoneId', 'systemDefault')").collect()[0][0])
