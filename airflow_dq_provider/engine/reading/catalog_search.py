"""Finding the tables in Spark's catalog whose names match a glob, such as `sales.*`, from the table `dq_tables`."""

import re
from collections.abc import Iterator

from pyspark.errors import AnalysisException
from pyspark.sql import Row, SparkSession

from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.engine.runtime.spark_errors import blame, blaming, setup_fault
from airflow_dq_provider.rules.rule import TableOptions


def tables_matching(spark: SparkSession, glob: TableOptions) -> list[str]:
    """The catalog's tables and permanent views whose names match a glob such as `sales.*`.

    Only the databases that the glob could match are listed.
    """
    start = re.split(r"[*?\[]", glob.table_name, maxsplit=1)[0].lower()
    parent = start.rpartition(".")[0]
    with blaming():
        found = {name: None for name in _tables_in(spark, parent) if glob.matches(name)}
        current = "" if parent else spark.catalog.currentDatabase()
        for database in _databases_in(spark, parent):
            if f"{database}.".lower().startswith(start) and not database.lower().endswith("information_schema"):
                # If the current database is `sales` and `orders` has already matched, `sales.orders` is not added as a
                # second table.
                names = filter(glob.matches, _tables_in(spark, database))
                found |= {name: None for name in names if name.removeprefix(f"{current}.") not in found}
    return sorted(found)


def _databases_in(spark: SparkSession, parent: str) -> Iterator[str]:
    for name, *_ in _listed(spark, "SHOW DATABASES", parent):
        yield f"{parent}.{name.rpartition('.')[2]}" if parent else name


def _tables_in(spark: SparkSession, database: str) -> Iterator[str]:
    for row in _listed(spark, "SHOW TABLES", database):
        if not row["isTemporary"]:
            yield f"{database}.{row['tableName']}".removeprefix(".")


def _listed(spark: SparkSession, command: str, parent: str) -> list[Row]:
    """Run a SHOW command in the database or catalog `parent`. Returns its rows, or [] if `parent` does not exist."""
    try:
        return spark.sql(f"{command} IN {'.'.join(map(quoted, parent.split('.')))}" if parent else command).collect()
    except AnalysisException as error:
        # Spark raises AnalysisException for a missing database, but also for a metastore that is down or denies access.
        # Only a missing database may give an empty list.
        blamed = blame(error)
        if setup_fault(error) or "HiveException" in str(error):
            raise blamed from None
        return []
