"""Reading a database's table or query."""

from typing import TYPE_CHECKING

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, TimestampNTZType, TimestampType

from airflow_dq_provider.checks.sql.tree import Sql, quoted, sql
from airflow_dq_provider.engine.reading import queries
from airflow_dq_provider.engine.reading.dataset import Reading
from airflow_dq_provider.engine.reading.skipped_hours import may_skip_hours
from airflow_dq_provider.engine.runtime.io_arguments import lower_keys
from airflow_dq_provider.settings.sources import Source

if TYPE_CHECKING:
    from airflow_dq_provider.engine.reading.tables import Tables

# Java finds a driver by its URL only if the jar was on the class path at the start.
_DRIVERS = {"jdbc:postgresql": "org.postgresql.Driver", "jdbc:mariadb": "org.mariadb.jdbc.Driver"}
_FETCH_SIZE = "10000"  # Without a fetch size, a JDBC driver may hold the whole table in memory.
# Earlier versions cannot split a read by a TIMESTAMP_NTZ column, and 3.5 also gives that type to zoned columns.
_FIRST_VERSION_FOR_NTZ = (4, 3)
# Parses a time that was fetched as text. PostgreSQL's infinities, a TIME and MariaDB's zero date get the values that
# Spark's own JDBC reader gives them.
_FROM_TEXT = """CASE
    WHEN {0} IS NULL OR startswith({0}, '0000-00-00') THEN NULL
    WHEN {0} = 'infinity' THEN {1} '9999-12-31 23:59:59.999'
    WHEN {0} = '-infinity' THEN {1} '0001-01-01 00:00:00'
    WHEN substring({0}, 3, 1) = ':' THEN try_cast(concat('1970-01-01 ', {0}) AS {1})
    ELSE coalesce(try_cast({0} AS {1}), raise_error('A time is not in ISO form')) END"""


def read_jdbc(tables: "Tables", source: Source) -> Reading:
    """By default Spark takes a time with no zone to be in the machine's zone, so the same rows would differ by machine.

    Such a time is a TIMESTAMP_NTZ where Spark supports that, and otherwise a TIMESTAMP in the settings' zone.
    """
    spark, zone = tables.spark, tables.settings.time_zone
    has_ntz = tuple(map(int, spark.version.split(".")[:2])) >= _FIRST_VERSION_FOR_NTZ
    options = {"fetchsize": _FETCH_SIZE, "prefertimestampntz": str(has_ntz).lower()} | lower_keys(source.options)
    if "query" in options or options.get("dbtable", "").lstrip().startswith("("):
        queries.require_allowed(tables)
    if driver := _DRIVERS.get(":".join(options.get("url", "").split(":")[:2])):
        options.setdefault("driver", driver)
    frame = spark.read.load(source.path, "jdbc", source.declared_schema, **options)
    time_type = TimestampNTZType() if has_ntz else TimestampType()
    # The partitionColumn keeps its type, which Spark needs to split the read.
    splitting = options.get("partitioncolumn", "").strip('"`').lower()
    times = [each.name for each in frame.schema if each.dataType == time_type and each.name.lower() != splitting]
    if not times or "customschema" in options:
        return Reading(frame)
    machine_zone = _machine_zone(spark)
    is_shifted = may_skip_hours(machine_zone) if has_ntz else machine_zone.removeprefix("Etc/") != zone
    return Reading(_with_times_from_text(spark, times, time_type, options) if is_shifted else frame)


def _with_times_from_text(
    spark: SparkSession, names: list[str], time_type: DataType, options: dict[str, str]
) -> DataFrame:
    """Fetch these columns as text and parse them in Spark.

    Java passes each time through the machine's zone, but leaves text alone. The cost is that Spark cannot push a
    filter on such a column down to the database.
    """
    as_text = ", ".join(f"{quoted(name)} STRING" for name in names)
    texts = spark.read.load(format="jdbc", customSchema=as_text, **options)
    type_name = Sql(time_type.simpleString())
    return texts.withColumns({name: F.expr(sql(_FROM_TEXT, Sql(quoted(name)), type_name).text) for name in names})


def _machine_zone(spark: SparkSession) -> str:
    """The default time zone of an executor's JVM."""
    return str(spark.range(0, 1, 1, 1).selectExpr("java_method('java.time.ZoneId', 'systemDefault')").collect()[0][0])
