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
    "fetchsize": "10000",  # Without a fetch size, a JDBC driver may hold the whole table in memory.
    "prefertimestampntz": "true",  # By default, Spark takes a time with no zone to be in the machine's zone.
}
# Parses a time that was fetched as text. PostgreSQL's infinities, a TIME and MariaDB's zero date get the values that
# Spark's own JDBC reader gives them.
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
    """Fetch TIMESTAMP_NTZ columns as text and parse them in Spark, if the machine's zone ever skips an hour.

    Java passes each time through the machine's zone, which shifts a time in a skipped hour, but leaves text alone. The
    cost is that Spark cannot push a filter on such a column down to the database.
    """
    # The partitionColumn keeps its type, which Spark needs to split the read.
    splitting = options.get("partitioncolumn", "").strip('"`').lower()
    names = [
        each.name for each in frame.schema if each.dataType == TimestampNTZType() and each.name.lower() != splitting
    ]
    if not names or "customschema" in options or not may_skip_hours(_machine_zone(spark)):
        return frame
    as_text = ", ".join(f"{quoted(name)} STRING" for name in names)
    texts = spark.read.load(format="jdbc", customSchema=as_text, **options)
    return texts.withColumns({name: F.expr(sql(_FROM_TEXT, Sql(quoted(name))).text) for name in names})


def _machine_zone(spark: SparkSession) -> str:
    """The default time zone of an executor's JVM."""
    return str(spark.range(0, 1, 1, 1).selectExpr("java_method('java.time.ZoneId', 'systemDefault')").collect()[0][0])
