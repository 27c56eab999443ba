"""The tables of one run, each opened once, by the name that rules know it by."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from airflow_dq_provider.checks.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.table import Table
from airflow_dq_provider.engine.dataset import Dataset, Reading
from airflow_dq_provider.engine.faults import blame
from airflow_dq_provider.engine.sources import read_source
from airflow_dq_provider.model.errors import RuleError, suggest
from airflow_dq_provider.model.settings import Settings

_STORED = ("MANAGED", "EXTERNAL")


class Tables:
    def __init__(
        self, spark: SparkSession, settings: Settings, reference_date: datetime, frames: Mapping[str, DataFrame]
    ) -> None:
        self.spark = spark
        self.settings = settings
        self.source_names = [*frames, *settings.sources]
        self._reference_date = reference_date
        self._frames = frames
        self._text_columns: dict[str, set[str]] = defaultdict(set)
        self._by_name: dict[str, Dataset | RuleError] = {}
        self._by_table: dict[Table, Dataset] = {}
        self._locks: dict[str, threading.RLock] = {}

    def key(self, name: str) -> str:
        """One name for all spellings of a table."""
        if name in self._frames or name in self.settings.sources:
            return name
        return next((known for known in self.source_names if known.lower() == name.lower()), name.lower())

    def keep_text_of(self, name: str, columns: Iterable[str]) -> None:
        """Say, before the table is opened, which columns are needed as their file spells them."""
        self._text_columns[self.key(name)].update(column.lower() for column in columns)

    def open(self, name: str) -> Dataset:
        key = self.key(name)
        with self._locks.setdefault(key, threading.RLock()):
            if key not in self._by_name:
                try:
                    self._by_name[key] = self.register(name, self._read(key, name))
                except Exception as error:
                    self._by_name[key] = RuleError(f"table {name!r}: {blame(error)}")
        if isinstance(opened := self._by_name[key], RuleError):
            raise opened
        return opened

    def register(self, name: str, reading: Reading) -> Dataset:
        schema = StructType([field for field in reading.frame.schema if not field.name.startswith(HIDDEN_PREFIX)])
        table = Table(
            name,
            schema,
            self.settings,
            self._reference_date,
            other=lambda other_name: self.open(other_name).table,
            as_written=reading.as_written,
            missing_column_hint=reading.missing_column_hint,
        )
        self._by_table[table] = Dataset(table, reading, self)
        return self._by_table[table]

    def of(self, table: Table) -> Dataset:
        return self._by_table[table]

    def _read(self, key: str, name: str) -> Reading:
        if key in self._frames:
            return Reading(self._frames[key])
        if key in self.settings.sources:
            return read_source(self.spark, self.settings.sources[key], self._text_columns[key])
        if not self._is_in_catalog(name):
            remedy = suggest(name, self.source_names) or "; name it under `sources`, or with --table NAME=PATH"
            raise RuleError(f"it is neither a source nor in the Spark catalog{remedy}")
        return Reading(self.spark.table(name), is_stored=self.spark.catalog.getTable(name).tableType in _STORED)

    def _is_in_catalog(self, name: str) -> bool:
        """Asked first, because `spark.table` would also read a path such as parquet.`/secret`."""
        try:
            return self.spark.catalog.tableExists(name)
        except AnalysisException:
            return False
