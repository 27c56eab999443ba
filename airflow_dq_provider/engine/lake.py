"""Reading rules from a table in Spark's catalog, and appending a run's results to another such table."""

import operator
from typing import Any
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType
from tenacity import Retrying, retry_if_result, stop_after_attempt, wait_random_exponential

from airflow_dq_provider.checks.sql.literals import microseconds
from airflow_dq_provider.checks.sql.tree import quoted, sql
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import SparkError, UsageError
from airflow_dq_provider.engine.runtime.forbidden_settings import setting_of
from airflow_dq_provider.engine.runtime.local_rows import frame_of_rows
from airflow_dq_provider.engine.runtime.sail import is_sail
from airflow_dq_provider.engine.runtime.session import configured, functions_for
from airflow_dq_provider.engine.runtime.spark_errors import blame, blaming, cause_of, first_line, setup_fault
from airflow_dq_provider.engine.writing.table_outputs import require_lasting_catalog
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.rule import RULE_COLUMNS, Rule
from airflow_dq_provider.rules.rulebook import RuleBook

_TYPES = {
    "INT": ["rule_level", "attempt"],
    "BIGINT": ["element_count", "unexpected_count", "missing_count"],
    "DOUBLE": ["unexpected_percent", "metric_value", "expected_min", "expected_max"],
    "BOOLEAN": ["success", "muted", "is_trial", "is_held_back", "is_warning_only"],
    "TIMESTAMP": ["reference_date", "execution_date"],
    "ARRAY<STRING>": ["tags"],
}
_TYPE_OF = {column: sql_type for sql_type, columns in _TYPES.items() for column in columns}
# Settings that let several runs append to one plain (not Delta or Iceberg) table at the same time. Spark stages all
# writes to such a table in its one folder `_temporary`. By default, a write that ends moves in all the files that it
# finds there and deletes that folder, with the files of other writes. With these settings, a write moves in and deletes
# only its own files.
_SHARING_A_FOLDER = {
    "mapreduce.fileoutputcommitter.algorithm.version": "2",
    "mapreduce.fileoutputcommitter.cleanup.skipped": "true",
    "mapreduce.fileoutputcommitter.task.cleanup.enabled": "true",
    "mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
}
_TRIES = 6


def read_rules(spark: SparkSession, table: str) -> RuleBook:
    """Read the rules in a catalog table, one rule from each row. Columns that are not fields of a rule are ignored."""
    try:
        rows = [row.asDict(recursive=True) for row in spark.table(table).collect()]
    except Exception as error:
        blame(error)
        raise UsageError(f"Cannot read the rules in {table}: {first_line(error)}") from None
    cells = [{key.lower(): value for key, value in row.items() if key.lower() in RULE_COLUMNS} for row in rows]
    return RuleBook(
        Rule.from_row(row, table) for row in sorted(cells, key=lambda row: str(row.get("rule_id")) + repr(row))
    )


def append_results(spark: SparkSession, table: str, report: Report) -> None:
    """Append a run's results to a catalog table. A retry appends its results again, with a higher `attempt`.

    Other runs may be creating the table or appending to it at the same moment, which can fail this write or lose its
    rows. So after each try the table is read back, and the write is repeated only if the rows are missing.
    """
    types = {name: _TYPE_OF.get(name, "STRING") for name in [*Result.model_fields, "attempt"]}
    rows = [
        [*(_cell(name, value) for name, value in result.to_row().items()), report.run.attempt]
        for result in report.results
    ]
    causes = ["another writer removed them"]

    def appended(frame: DataFrame) -> bool:
        if failure := _try_to_append(frame, table):
            causes.append(setup_fault(failure) or cause_of(failure))
        return not rows or _has_results_of(spark, table, report.run, is_likely=not failure)

    retrying = Retrying(
        retry=retry_if_result(operator.not_),
        stop=stop_after_attempt(_TRIES),
        wait=wait_random_exponential(0.5, max=2),
        retry_error_callback=lambda _: False,
    )
    try:
        with blaming(), functions_for(spark), configured(spark, _SHARING_A_FOLDER):
            if retrying(appended, frame_of_rows(spark, types, rows)):
                return
    except SparkError as error:
        raise SparkError(f"Cannot append the results to {table}: {str(error).rstrip('.')}.") from None
    raise SparkError(f"Cannot append the results to {table} ({causes[-1]}). Check the table.")


def _try_to_append(frame: DataFrame, table: str) -> Exception | None:
    spark = frame.sparkSession
    try:
        if not spark.catalog.tableExists(table):
            require_lasting_catalog(spark, table, "Remove lake.results_table")
            _create(spark, table, frame.schema)
        frame.select(*map(quoted, spark.table(table).columns)).write.insertInto(table)
    except UsageError:
        raise
    except Exception as error:
        blame(error)
        return error
    return None


def _create(spark: SparkSession, table: str, schema: StructType) -> None:
    """Create the results table, with no rows.

    `saveAsTable` is avoided on Spark, because it would empty the new table's folder, where another run may just have
    put its first rows.
    """
    if is_sail(spark):  # Sail has no `catalog.createTable`, so there the table is created by appending no rows.
        spark.createDataFrame([], schema).write.saveAsTable(table, mode="append")
        return
    try:
        spark.catalog.createTable(table, schema=schema)
    except PySparkException as error:
        # With no metastore, each Spark session has its own catalog in memory. If another session made the table, Spark
        # then complains that its folder already exists. In that case the table is registered on that folder.
        has_no_metastore = setting_of(spark, "spark.sql.catalogImplementation", with_default=True) == "in-memory"
        if not (has_no_metastore and "LOCATION_ALREADY_EXISTS" in str(error)):
            raise
        *database, name = table.replace("`", "").lower().split(".")
        folder = spark.catalog.getDatabase(".".join(database) or spark.catalog.currentDatabase()).locationUri
        spark.catalog.createTable(table, f"{unquote(folder)}/{name}", schema=schema)


def _has_results_of(spark: SparkSession, table: str, run: Run, *, is_likely: bool) -> bool:
    """Whether the results table already has the rows of this attempt of the run.

    Finding one row is enough, because all are written in one file. The rows are recognised by `run_id` and the
    timestamp `execution_date`. A table that the user created may lack those columns, so that nothing can be verified.
    The answer is then `is_likely`, which says whether the write ended without an error.
    """
    if not spark.catalog.tableExists(table):
        return False
    # Spark caches a table's list of files, and must be told to refresh it. Sail lists them for each query.
    if not is_sail(spark):
        spark.catalog.refreshTable(table)
    rows = spark.table(table)
    types = {name.lower(): sql_type for name, sql_type in rows.dtypes}
    if "run_id" not in types or types.get("execution_date") != "timestamp":
        return is_likely
    started = microseconds(run.started_at, ZoneInfo("UTC"))
    # Look for rows with this run's id and start time. The times may differ by less than a second, because formats such
    # as JSON do not keep microseconds.
    of_the_attempt = sql("run_id = {} AND abs(unix_micros(execution_date) - {}) < 1000000", run.run_id, started)
    return not rows.where(of_the_attempt.text).isEmpty()


def _cell(name: str, value: Any) -> Any:
    if value is None or name in _TYPE_OF:
        return value
    is_json = name in ("observed_value", "kwargs", "groups", "causes", "unfilled_kwargs")
    return exact_json.dumps(value) if is_json else str(value)
