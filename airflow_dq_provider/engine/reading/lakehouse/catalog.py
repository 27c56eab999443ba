"""Looking up a table in Spark's catalog, to learn its full name, format, location and properties."""

from dataclasses import dataclass
from typing import Self

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.engine.runtime.spark_errors import blame, setup_fault

_STORED = ("MANAGED", "EXTERNAL")


@dataclass(frozen=True)
class CatalogTable:
    name: str  # The full name, quoted for use in SQL.
    # True for a table, and False for a view. A view has no format, location or properties.
    is_stored: bool = False
    format: str = ""
    location: str = ""
    properties: str = ""  # The table's properties, as Spark's DESCRIBE prints them: `[a=1, b=2]`.

    @classmethod
    def named(cls, spark: SparkSession, name: str) -> Self | None:
        """The table or view of this name, or None if the catalog has none."""
        try:
            # `getTable` is used because it looks only in the catalog. With `spark.table`, a rule could read any file by
            # giving a table name such as parquet.`/secret`.
            found = spark.catalog.getTable(name)
        except AnalysisException as error:
            # A missing table gives None, but a metastore that is down or denies access must raise. Spark uses the same
            # exception class for all of these, so the error's details are examined to tell them apart.
            blamed = blame(error)
            if setup_fault(error) or "HiveException" in str(error):
                raise blamed from None
            return None
        full_name = ".".join(quoted(part) for part in (found.catalog, *(found.namespace or ()), found.name) if part)
        if found.tableType not in _STORED:
            return cls(full_name)
        rows = [(row[0], row[1]) for row in spark.sql(f"DESCRIBE TABLE EXTENDED {full_name}").collect()]
        # DESCRIBE lists the table's columns first and its details after this heading. Only the details are kept, so
        # that a column named Location is not taken for the table's location.
        start = next((place for place, row in enumerate(rows) if row[0] == "# Detailed Table Information"), len(rows))
        details = dict(rows[start:])
        provider, location, properties = (
            details.get(key) or "" for key in ("Provider", "Location", "Table Properties")
        )
        return cls(full_name, True, provider.lower(), location, properties)

    def property(self, key: str) -> str | None:
        pairs = (pair.strip().partition("=") for pair in self.properties.strip("[]").split(","))
        return next((value for name, _, value in pairs if name == key), None)
