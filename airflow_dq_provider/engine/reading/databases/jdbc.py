"""Reading a database's table or query over JDBC."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING

from dateutil.parser import parse
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StructField, TimestampNTZType, TimestampType

from airflow_dq_provider.checks.sql.tree import Sql, quoted, sql
from airflow_dq_provider.engine.reading import queries
from airflow_dq_provider.engine.reading.dataset import Reading
from airflow_dq_provider.engine.reading.text.skipped_hours import may_skip_hours
from airflow_dq_provider.engine.runtime.io_arguments import lower_keys, without
from airflow_dq_provider.settings.sources import Source

if TYPE_CHECKING:
    from airflow_dq_provider.engine.reading.tables import Tables

# The JDBC driver class for each kind of URL. Java finds a driver from the URL alone only if its jar was on the class
# path when the JVM started, which is not so for a jar in `spark.jars`.
_DRIVERS = {"jdbc:postgresql": "org.postgresql.Driver", "jdbc:mariadb": "org.mariadb.jdbc.Driver"}
# The default number of rows fetched at a time. Without a fetch size, a JDBC driver may hold the whole table in memory.
_FETCH_SIZE = "10000"
# From this Spark version on, a database's time with no zone is read as TIMESTAMP_NTZ. Earlier versions cannot use a
# column of that type as `partitionColumn`, and Spark 3.5 wrongly gives the type to times with a zone too.
_FIRST_VERSION_FOR_NTZ = (4, 3)
SPLITTING = ("partitioncolumn", "lowerbound", "upperbound", "numpartitions")
# The JDBC options that are put in lower case: those that this package looks up, and the login. Other names keep their
# spelling, because a JDBC driver silently ignores a property such as `currentSchema` in any other letter case.
_IN_LOWER_CASE = (
    "url|driver|dbtable|query|fetchsize|prefertimestampntz|customschema|sessioninitstatement|user|password|"
    + "|".join(SPLITTING)
)
# PostgreSQL's driver knows these only in lower case. If it ignored `sslMode`, it could connect without encryption.
_TLS_OF_POSTGRES = "ssl(mode|cert|key|rootcert|password|factory)?"
# A SQL template that parses a time which was fetched as text: {0} is the column, and {1} the type. PostgreSQL's
# infinities, a TIME and MariaDB's zero date get the values that Spark's own JDBC reader gives them.
_FROM_TEXT = """CASE
    WHEN {0} IS NULL OR startswith({0}, '0000-00-00') THEN NULL
    WHEN {0} = 'infinity' THEN {1} '9999-12-31 23:59:59.999'
    WHEN {0} = '-infinity' THEN {1} '0001-01-01 00:00:00'
    WHEN substring({0}, 3, 1) = ':' THEN try_cast(concat('1970-01-01 ', {0}) AS {1})
    ELSE coalesce(try_cast({0} AS {1}), raise_error('A time is not in ISO form')) END"""


@dataclass(frozen=True)
class DatabaseTable:
    """A database's table or query, with the JDBC options needed to read it again or to run other SQL on it."""

    spark: SparkSession
    options: Mapping[str, str] = field(repr=False)  # The JDBC options. Names such as `dbtable` are in lower case.
    # The time columns that are fetched as text and parsed in Spark, each with its type. JDBC converts a time through
    # the JVM's default zone, which can shift it, but leaves text alone. The cost is that Spark cannot push a filter on
    # such a column down to the database.
    times_as_text: Mapping[str, DataType] = field(default_factory=dict)
    # WHERE conditions, in the database's own SQL, that divide the table's rows for a parallel read. Each condition gets
    # one connection. If there are none, the options decide how the table is read.
    parts: Sequence[str] = ()

    @property
    def is_postgres(self) -> bool:
        return self.options.get("url", "").startswith("jdbc:postgresql:")

    def frame(self) -> DataFrame:
        if self.parts:
            options = without(self.options, "url", "dbtable", *SPLITTING)
            url, table = self.options["url"], self.options["dbtable"]
            frame = self.spark.read.jdbc(url, table, predicates=[*self.parts], properties=options)
        else:
            frame = self.spark.read.options(**self.options).load(format="jdbc")
        parsed = {
            name: F.expr(sql(_FROM_TEXT, Sql(quoted(name)), Sql(time_type.simpleString())).text)
            for name, time_type in self.times_as_text.items()
        }
        return frame.withColumns(parsed) if parsed else frame

    def select(self, expressions: Sequence[str]) -> DataFrame:
        """Have the database evaluate `expressions`, in its own SQL, on this table.

        The frame's columns are c0, c1, ...
        """
        rows = self.options.get("dbtable") or f"({self.options['query']}) dq_rows"
        named = ", ".join(f"{expression} AS c{place}" for place, expression in enumerate(expressions))
        options = without(self.options, "query", "customschema", *SPLITTING)
        options["dbtable"] = f"(SELECT {named} FROM {rows}) dq_selected"
        return self.spark.read.options(**options).load(format="jdbc")

    def quoted(self, name: str) -> str:
        """A column's name, quoted for this database: in backticks for MySQL and the like, else in double quotes."""
        if re.match("jdbc:(mysql|mariadb|databricks):", self.options.get("url", "")):
            return quoted(name)
        return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True, kw_only=True)
class DatabaseReading(Reading):
    database: DatabaseTable


def read_jdbc(tables: "Tables", source: Source) -> Reading:
    """Open a JDBC source, so that its rows are the same whatever time zone Spark's machines are in.

    A time with no zone is a TIMESTAMP_NTZ where Spark supports that, and otherwise a TIMESTAMP in the settings' zone.
    """
    spark = tables.spark
    has_ntz = tuple(map(int, spark.version.split(".")[:2])) >= _FIRST_VERSION_FOR_NTZ
    is_postgres = DatabaseTable(spark, lower_keys(source.options)).is_postgres
    lowered = re.compile(f"{_IN_LOWER_CASE}|{_TLS_OF_POSTGRES}" if is_postgres else _IN_LOWER_CASE, re.IGNORECASE)
    given = {key.lower() if lowered.fullmatch(key) else key: value for key, value in source.options.items()}
    options = {"fetchsize": _FETCH_SIZE, "prefertimestampntz": str(has_ntz).lower()} | given
    if "query" in options or options.get("dbtable", "").lstrip().startswith("("):
        queries.require_allowed(tables)
    if driver := _DRIVERS.get(":".join(options.get("url", "").split(":")[:2])):
        options.setdefault("driver", driver)
    frame = spark.read.options(**options).load(source.path, "jdbc", source.declared_schema)
    database = DatabaseTable(spark, options)
    if shifted := _shifted_times(database, frame.schema.fields, tables.settings.time_zone, has_ntz=has_ntz):
        database = _with_times_as_text(database, frame.schema.fields, shifted)
        frame = database.frame()
    return DatabaseReading(frame, database=database)


def _shifted_times(
    database: DatabaseTable, columns: Sequence[StructField], zone: str, *, has_ntz: bool
) -> dict[str, DataType]:
    """The time columns whose values JDBC could shift by converting them through the JVM's zone, each with its type."""

    def may_have_no_zone(column: StructField) -> bool:
        is_declared = re.search(rf"(?i)(?<!\w){re.escape(column.name)}(?!\w)", database.options.get("customschema", ""))
        return column.dataType == TimestampType() and (not has_ntz or bool(is_declared))

    times = {
        each.name: each.dataType for each in columns if each.dataType == TimestampNTZType() or may_have_no_zone(each)
    }
    if not times:
        return {}
    machine_zone = _machine_zone(database.spark)
    is_shifted: dict[DataType, bool] = {
        TimestampNTZType(): may_skip_hours(machine_zone),
        TimestampType(): machine_zone.removeprefix("Etc/") != zone,
    }
    return {name: time_type for name, time_type in times.items() if is_shifted[time_type]}


def _with_times_as_text(
    database: DatabaseTable, columns: Sequence[StructField], times: Mapping[str, DataType]
) -> DatabaseTable:
    options = database.options
    types = {each.name: each.dataType.simpleString() for each in columns} if "customschema" in options else {}
    schema = ", ".join(f"{quoted(name)} {kind}" for name, kind in (types | dict.fromkeys(times, "STRING")).items())
    splitting = options.get("partitioncolumn", "").strip('"`').lower()
    # Spark cannot split a read by a `partitionColumn` that is fetched as text. If the user named one of the columns in
    # `times`, the WHERE condition for each connection is therefore built here.
    parts = next((_time_ranges(database.quoted(name), options) for name in times if name.lower() == splitting), ())
    return replace(database, options={**options, "customschema": schema}, times_as_text=times, parts=parts)


def _time_ranges(column: str, options: Mapping[str, str]) -> list[str]:
    low, high = (parse(options[key], ignoretz=True) for key in ("lowerbound", "upperbound"))
    count = max(int(options["numpartitions"]), 1)
    edges = sorted({(low + (high - low) * place / count).replace(microsecond=0) for place in range(1, count)})
    first, *others = ranges(column, [f"'{edge}'" for edge in edges])
    return [f"({first} OR {column} IS NULL)", *others]


def ranges(column: str, edges: Sequence[str]) -> list[str]:
    """Conditions that cut a column's non-null values into ranges at `edges`, which are SQL literals in rising order."""
    if not edges:
        return [f"{column} IS NOT NULL"]
    between = (f"{column} >= {low} AND {column} < {high}" for low, high in pairwise(edges))
    return [f"{column} < {edges[0]}", *between, f"{column} >= {edges[-1]}"]


def _machine_zone(spark: SparkSession) -> str:
    """The default time zone of an executor's JVM."""
    return str(spark.range(0, 1, 1, 1).selectExpr("java_method('java.time.ZoneId', 'systemDefault')").collect()[0][0])
