"""Replacing rows of a Delta, Iceberg or catalog table in one commit: all its rows, one partition's, or one run's."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from urllib.parse import unquote

from pyspark.errors import UnsupportedOperationException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StructField, StructType

from airflow_dq_provider.checks.sql.tree import Sql, literal, quoted
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.engine.reading.files.listing import plain_path
from airflow_dq_provider.engine.reading.files.nested_types import converted
from airflow_dq_provider.engine.reading.files.schema_merging import merged
from airflow_dq_provider.engine.reading.files.table_formats import table_around
from airflow_dq_provider.engine.reading.lakehouse import table_logs
from airflow_dq_provider.engine.reading.lakehouse.catalog import CatalogTable
from airflow_dq_provider.engine.reading.lakehouse.table_versions import VERSIONED_FORMATS, TableVersions
from airflow_dq_provider.engine.runtime.forbidden_settings import setting_of
from airflow_dq_provider.engine.runtime.io_arguments import lower_keys
from airflow_dq_provider.engine.runtime.sail import is_private_sail, is_sail
from airflow_dq_provider.engine.runtime.session import configured
from airflow_dq_provider.engine.storage.folders import Destination, OutputFolder
from airflow_dq_provider.engine.storage.manifests import BY_PARTS, WHOLE
from airflow_dq_provider.settings.sources import Output, Source

# The table property that marks a catalog table as an output of this package. Its value says whether a run replaces the
# whole table (WHOLE) or only its own partition (BY_PARTS).
_MARK = "dq.output"


class TableOutput:
    """One write to a Delta, Iceberg or catalog table. Call `prepared` with the rows, then `commit` with its result.

    A destination with the subfolder `day=2024-01-31` means that only the table's rows with that `day` are replaced.
    """

    def __init__(self, spark: SparkSession, output: Output, destination: Destination, folder: OutputFolder | None):
        """Look up the output's table, which may not exist yet.

        `folder` is the locked folder of an output that has a path, and None for a catalog table.
        """
        self._spark, self._output, self._name, self._folder = spark, output, destination.root, folder
        parts = (part.partition("=") for part in destination.subfolder.split("/") if part)
        self._values = {unquote(column): unquote(value) for column, _, value in parts}
        self._options = output.writer_options
        self._partition_columns = [*dict.fromkeys([*self._values, *output.partition_by])]
        self._needs_mark = True
        self.condition = "true"  # The SQL condition for the table's rows that this write replaces. `prepared` sets it.
        self._table = None if folder else CatalogTable.named(spark, self._name)
        self._old_rows = self._rows_at_path(folder) if folder else self._rows_in_catalog()
        self._mark = folder.table_mark() if folder else self._table and self._table.property(_MARK)
        if self._format == "iceberg" and self._allows("overwriteschema"):
            raise UsageError(f"Iceberg has no overwriteSchema. Remove it from the output {self._name}.")

    def require_own(self) -> None:
        """Refuse to write to a table that has rows and is not marked as an output of this package.

        Also refuse to replace a whole table that earlier runs wrote one partition at a time.
        """
        if self._old_rows is None or self._mark == WHOLE or (self._mark and self._values) or self._old_rows.isEmpty():
            return
        if self._mark:
            raise UsageError(
                f"Earlier runs wrote partitions of {self._name}, which a run with no partition never replaces: "
                "is one set in dq_tables? To replace them all, first run: dqctl adopt"
            )
        raise UsageError(
            f"The output {self._name} is a table with rows that no run wrote. Give the output a table of its own, "
            "or let runs replace those rows with: dqctl adopt"
        )

    def require_run_ids(self) -> None:
        """Refuse to use an existing table as a quarantine if it has no column `dq_run_id`.

        Any table with that column is accepted, whoever created it, because a run replaces only the rows of its own id.
        """
        if self._old_rows is not None and not self._values.keys() <= {*self._old_rows.columns}:
            raise UsageError(
                f"The table {self._name} has no column {min(self._values)}, so it is no quarantine. "
                "Give the output a table of its own."
            )
        self._needs_mark = self._old_rows is None

    def adopt(self) -> bool:
        """Mark the table as this package's output, so that runs may replace any of its rows.

        Returns False, and does nothing, if there is no table yet.
        """
        if self._old_rows is not None:
            self._set_mark(WHOLE, None)
        return self._old_rows is not None

    def may_have(self, column: str) -> bool:
        return self._old_rows is None or column in self._old_rows.columns

    def prepared(self, rows: DataFrame, in_period: str | None) -> DataFrame:
        """Convert the rows to the table's columns and types, and set `condition` to select the old rows to replace.

        A partition may be one day, say, of a timestamp column. A new table then gets an extra column `dq_...` that
        holds the day, and `condition` tests that column. An existing table may lack the column. `condition` is then
        `in_period`, which is SQL that tests the timestamp itself.
        """
        old = self._old_rows
        added = {name: value for name, value in self._values.items() if name not in rows.columns}
        if in_period and old is not None and not added.keys() <= {*old.columns}:
            self.condition = in_period
        elif self._values:
            rows = rows.withColumns({name: F.lit(value) for name, value in added.items()}) if added else rows
            kinds = dict(rows.dtypes)
            self.condition = " AND ".join(
                f"{quoted(name)} = CAST({literal(value).text} AS {kinds[name]})" + self._not_null(name)
                for name, value in self._values.items()
            )
            if in_period and added and old is not None:
                self._require_one_name_for_period(old, in_period)
        if old is not None and not (self._allows("overwriteschema") and not self._values):
            return self._fitted(rows, old.schema)
        # The IF makes each column nullable. Otherwise a column that is NOT NULL in this run's rows would be NOT NULL in
        # the new table, which would then refuse the nulls of a later run.
        return rows.select(*(F.expr(f"IF(true, {quoted(name)}, NULL)").alias(name) for name in rows.columns))

    def commit(self, run_id: str, rows: DataFrame) -> None:
        spark, mark = self._spark, BY_PARTS if self._values else WHOLE
        if self._folder:
            self._folder.require_lock()
        # The table is marked as an output before its rows are written. Otherwise, if the run were killed in between,
        # later runs would take those rows for someone else's.
        if self._needs_mark and self._mark != mark:
            self._set_mark(mark, run_id)
        settings = {"spark.sql.sources.partitionOverwriteMode": "static"}
        name, table_format = self._name, self._format
        if is_sail(spark):
            # Sail's writers need timestamps in UTC, and fail to replace a partition if a column is not nullable.
            settings["spark.sql.session.timeZone"] = "UTC"
            fields = rows.schema.toNullable()
            rows = rows.select(*(F.col(quoted(each.name)).cast(each.dataType).alias(each.name) for each in fields))
        elif self._folder and table_format == "iceberg":
            # Iceberg's Spark library can create a table, or replace some of its rows, only if the table has a name in a
            # catalog. This output has only a path, so the folder above it is registered as a catalog.
            warehouse, _, folder_name = self._folder.url.rpartition("/")
            catalog = f"dq_{digest(warehouse)}"
            settings |= _hadoop_catalog(catalog, warehouse)
            name = f"{catalog}.{quoted(folder_name)}"
        with configured(spark, settings), self._explaining_sails_limit():
            if is_sail(spark) and table_format == "delta" and self._values:
                self._add_columns_of(rows)
            if self._folder and name == self._name:
                self._write_at_path(rows, plain_path(spark, self._folder.url))
            elif self._old_rows is None:
                self._create(rows, name, mark)
            elif table_format in VERSIONED_FORMATS:
                rows.writeTo(name).options(**self._options).overwrite(F.expr(self.condition))
            else:
                self._overwrite_plain_table(rows)

    @contextmanager
    def _explaining_sails_limit(self) -> Iterator[None]:
        try:
            yield
        except UnsupportedOperationException:
            if not (is_sail(self._spark) and self._format == "iceberg" and self._values):
                raise
            raise UsageError(
                f"Sail replaces some rows of the Iceberg table {self._name} only if it is partitioned by "
                f"{' and '.join(self._values)}. Partition it so, give the output a new table, or run on Java."
            ) from None

    @property
    def _format(self) -> str | None:
        return self._table.format if self._table else self._output.format

    def _not_null(self, column: str) -> str:
        """The SQL `AND column IS NOT NULL`, for the condition that selects the partition to replace. Empty for Iceberg.

        Without it, Sail would also delete a Delta table's rows that have a null in the partition's column.
        """
        return "" if self._format == "iceberg" else f" AND {quoted(column)} IS NOT NULL"

    def _require_one_name_for_period(self, old: DataFrame, in_period: str) -> None:
        """Refuse to write a day (or other period) of a timestamp column if that would duplicate rows in the table.

        A write replaces the rows whose extra column `dq_...` names the day. Older rows of the same day may have a null
        or another date format in that column, and would then stay beside their new copies.
        """
        if not old.where(f"({in_period}) AND NOT coalesce({self.condition}, false)").isEmpty():
            raise UsageError(
                f"The table {self._name} has rows of this period that a run with no partition, or with another "
                "partition_format, wrote. This run would repeat them. Delete them, or give the output a new table."
            )

    @property
    def _can_change_columns(self) -> bool:
        """Whether a commit can change the table's columns.

        In a catalog, only Delta and Iceberg tables allow that, and on Sail only Iceberg tables.
        """
        return not self._table or self._table.format in (("iceberg",) if is_sail(self._spark) else VERSIONED_FORMATS)

    def _allows(self, option: str) -> bool:
        return self._can_change_columns and lower_keys(self._options).get(option) == "true"

    def _rows_at_path(self, folder: OutputFolder) -> DataFrame | None:
        spark, wanted = self._spark, self._output.format
        if not (found := table_logs.format_at(spark, folder.url, self._options)):
            folder.require_room_for_a_table()
            if outer := table_around(spark, folder.url, self._options):
                raise UsageError(
                    f"The output {self._name} lies inside the table {outer}, whose clean-up would delete its files. "
                    "Give the output a folder of its own."
                )
            return None
        if found != wanted:
            raise UsageError(f"The output {self._name} is a table of the format {found}, not {wanted}. Move it away.")
        names = table_logs.log_files(spark, folder.url, found, self._options)
        if found == "iceberg" and not all("/metadata/v" in name for name in names):
            raise UsageError(
                f"The Iceberg table at {self._name} belongs to a catalog, which would not see a commit to its path. "
                "Give the output its name as `table`."
            )
        on_file_system = {key: value for key, value in self._options.items() if "." in key}
        return (
            TableVersions(spark, "UTC", {})
            .read("", Source(path=folder.url, format=found, options=on_file_system))
            .frame
        )

    def _rows_in_catalog(self) -> DataFrame | None:
        table, given = self._table, self._output.format
        if table and not table.is_stored:
            raise UsageError(f"The output {self._name} is a view. Give it a table.")
        if table and given in VERSIONED_FORMATS and given != table.format:
            raise UsageError(f"The output {self._name} is not a table of the format {given}. Remove its `format`.")
        if is_sail(self._spark) and (table.format if table else given or "delta") not in VERSIONED_FORMATS:
            raise UsageError(f"Sail replaces rows only in Delta and Iceberg tables. Make {self._name} one of those.")
        if not table:
            require_lasting_catalog(self._spark, self._name, "Give the output a path")
        return self._spark.table(table.name) if table else None

    def _fitted(self, rows: DataFrame, schema: StructType) -> DataFrame:
        """The rows, with the table's columns in the table's order and types, followed by any new columns.

        New columns are refused without the option mergeSchema. A column whose values may not fit its type in the table
        is refused too, because the writers would round them.
        """
        ours = {field.name.lower(): field for field in rows.schema}
        new = [field.name for name, field in ours.items() if name not in map(str.lower, schema.names)]
        if new and not self._allows("mergeschema"):
            way_out = ", or give the output the option mergeSchema: true" if self._can_change_columns else ""
            raise UsageError(f"The table {self._name} has no column {new[0]!r}. Add it{way_out}.")
        columns = []
        for field in schema:
            kind = ours.get(field.name.lower(), field).dataType
            common, is_sound = merged([field.dataType, kind], str.lower)
            if not is_sound or common.simpleString() != field.dataType.simpleString():
                raise UsageError(
                    f"The column {field.name!r} is {field.dataType.simpleString()} in the table {self._name}, "
                    f"which cannot hold every {kind.simpleString()}. Change the table, or the source's `schema`."
                )
            given = ours.get(field.name.lower())
            columns.append((_as_type(given, field.dataType) if given else F.lit(None).cast(kind)).alias(field.name))
        return rows.select(*columns, *map(quoted, new))

    def _set_mark(self, mark: str, run_id: str | None) -> None:
        if self._folder:
            self._folder.mark_table(mark, run_id)
        elif self._table:
            self._spark.sql(f"ALTER TABLE {self._table.name} SET TBLPROPERTIES ('{_MARK}' = '{mark}')")

    def _add_columns_of(self, rows: DataFrame) -> None:
        """Add the rows' new columns to a Delta table by appending no rows.

        Sail cannot add columns in the same commit in which it replaces a partition.
        """
        if self._folder and self._old_rows is not None and len(self._old_rows.columns) < len(rows.columns):
            rows.limit(0).write.save(plain_path(self._spark, self._folder.url), "delta", "append", **self._options)
            self._old_rows = self._rows_at_path(self._folder)

    def _write_at_path(self, rows: DataFrame, url: str) -> None:
        old, table_format = self._old_rows, self._output.format
        if old is None:
            rows.write.save(url, table_format, "error", self._partition_columns or None, **self._options)
            return
        if is_sail(self._spark) and old.dtypes == rows.dtypes:
            # To replace rows, Sail makes a union of the table's remaining rows and the new ones. That fails unless
            # their array columns have the same layout in Arrow. Uniting the new rows with an empty selection of the old
            # ones gives them that layout.
            rows = old.where("false").union(rows)
        only = {"replaceWhere": self.condition} if self._values else {}
        rows.write.save(url, table_format, "overwrite", None, **self._options, **only)

    def _create(self, rows: DataFrame, name: str, mark: str) -> None:
        writer = rows.writeTo(name).options(**self._options)
        if table_format := self._output.format or ("delta" if is_sail(self._spark) else _default_format(self._spark)):
            writer = writer.using(table_format)
        if self._format == "iceberg" and self._allows("mergeschema"):
            # Without this property, Spark refuses a new column before Iceberg's jar can add it.
            writer = writer.tableProperty("write.spark.accept-any-schema", "true")
        columns = [F.col(quoted(column)) for column in self._partition_columns]
        (writer.partitionedBy(*columns) if columns else writer).tableProperty(_MARK, mark).create()

    def _overwrite_plain_table(self, rows: DataFrame) -> None:
        assert self._table
        name = self._table.name
        if not self._values:
            rows.write.insertInto(name, overwrite=True)
        else:
            # In a table that is neither Delta nor Iceberg, only INSERT OVERWRITE ... PARTITION both replaces one
            # partition and empties it when there are no new rows. The DataFrame writer would leave the old rows then.
            values = ", ".join(f"{quoted(column)} = {_text(value)}" for column, value in self._values.items())
            statement = f"INSERT OVERWRITE TABLE {name} PARTITION ({values})".replace("{", "{{").replace("}", "}}")
            self._spark.sql(f"{statement} SELECT * FROM {{rows}}", rows=rows.drop(*self._values))


def require_lasting_catalog(spark: SparkSession, table: str, remedy: str) -> None:
    """Refuse to create a table in the in-memory catalog of a Sail server that ends with this run."""
    is_in_memory = is_private_sail(spark) and "SAIL_CATALOG__LIST" not in os.environ
    if is_in_memory and table.lower().split(".")[-2:-1] in ([], ["default"]):
        raise UsageError(
            f"The table {table} would be lost with the Sail server that this run started. "
            f"{remedy}, or give Sail a catalog in SAIL_CATALOG__LIST."
        )


def adopt_table(spark: SparkSession, output: Output) -> bool:
    """Mark an output's table as this package's own, so that runs may replace any of its rows.

    Returns False if there is no table yet.
    """
    destination = Destination(output.place.rstrip("/"))
    with OutputFolder.at(spark, destination).locked() if output.path else nullcontext() as folder:
        return TableOutput(spark, output, destination, folder).adopt()


def _default_format(spark: SparkSession) -> str | None:
    """Spark's default format for new tables.

    None if a managed Spark service forbids reading that setting. The table is then created without naming a format.
    """
    return setting_of(spark, "spark.sql.sources.default", with_default=True)


def _as_type(column: StructField, wanted: DataType) -> Column:
    """Cast a column to the type `wanted`.

    A struct's fields are matched by name, where a plain cast would use position.
    """
    value = Sql(quoted(column.name))
    if column.dataType.simpleString() == wanted.simpleString():
        return F.col(value.text)
    if "struct<" in column.dataType.simpleString():
        value = converted(value, wanted, lambda plain, _: plain)
    return F.expr(value.text).cast(wanted)


def _hadoop_catalog(name: str, warehouse: str) -> Mapping[str, str]:
    key = f"spark.sql.catalog.{name}"
    settings = {f"{key}.type": "hadoop", f"{key}.warehouse": warehouse, f"{key}.cache-enabled": "false"}
    return {key: "org.apache.iceberg.spark.SparkCatalog", **settings}


def _text(value: str) -> str:
    """A string literal for a PARTITION clause, which takes no expression. Unusual characters become Unicode escapes."""
    return "'" + "".join(each if each.isalnum() or each in "-_:. +" else f"\\U{ord(each):08X}" for each in value) + "'"
