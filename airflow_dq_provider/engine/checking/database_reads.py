"""Avoiding repeated reads of a database table in one run.

Spark would fetch a JDBC source again for each scan. Instead, the table is read once, before the first scan, into a copy
on the executors. If the table's rules only count rows (or, on PostgreSQL, nulls), the database does the counting, and
no row is fetched unless samples need it.
"""

import logging
import re
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from threading import Lock
from typing import Any

from pyspark.sql import DataFrame

from airflow_dq_provider.checks.base import RowCheck
from airflow_dq_provider.checks.measures.kinds import Count, Measure
from airflow_dq_provider.checks.sql.columns import Field
from airflow_dq_provider.checks.sql.computed import InOtherPartition, Lookup
from airflow_dq_provider.checks.sql.tree import TRUE, AllOf, AnyOf, IsNull, Sql, Untrue, quoted
from airflow_dq_provider.engine.checking.preparation import Prepared
from airflow_dq_provider.engine.reading.databases import postgres
from airflow_dq_provider.engine.reading.databases.jdbc import DatabaseReading, DatabaseTable
from airflow_dq_provider.engine.reading.dataset import COPY, Dataset, Reading
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.engine.runtime.copies import copy_of
from airflow_dq_provider.engine.runtime.session import is_connect
from airflow_dq_provider.engine.runtime.spark_errors import blame
from airflow_dq_provider.rules.rule import Stage, table_key

# Matches a `*` that may stand for all columns in SQL, as in `hash(*)`, but not the one in `count(*)`.
_ALL_COLUMNS = re.compile(r"(?<!count\()\*(\s|\\[nrt])*([),]|except|/\*|--)")
_log = logging.getLogger("airflow_dq_provider.progress")


class DatabaseReads:
    def __init__(self, tables: Tables, rules: Collection[Prepared]) -> None:
        self._tables, self._rules = tables, rules
        self._locks: dict[Dataset, Lock] = {}
        self._tried: set[Dataset] = set()
        self._partial: list[Dataset] = []

    def before_scans(self, dataset: Dataset, measures: Sequence[Measure]) -> dict[Measure, Any]:
        """Prepare to compute these counts and aggregates, in case they read tables of a database.

        If the database can count all of them itself, their values are returned. Otherwise the database tables that they
        read are copied into Spark, and the result is empty.
        """
        if not measures or not any(source.format == "jdbc" for source in self._tables.settings.sources.values()):
            return {}
        if counts := self._counted(dataset, measures):
            return counts
        nodes = (node for measure in measures for tree in measure.trees() for node in tree.walk())
        # Database tables in which rules look up keys are copied into Spark once. A look-up in a table's other
        # partitions (`among: table`) gets no copy, because it reads only the key columns from the database.
        lookups = (node for node in nodes if isinstance(node, Lookup) and not isinstance(node, InOtherPartition))
        for each in {dataset, *(self._tables.of(node.other) for node in lookups)}:
            self.copy(each)
        return {}

    def copy(self, dataset: Dataset) -> bool:
        """Copy a database table into Spark, so that later queries need not fetch it again. This is tried only once.

        Return whether the table now has a copy with all of its columns. It is False for a table of any other kind.
        """
        if not _is_from_a_database(dataset):
            return False
        with self._locks.setdefault(dataset, Lock()):
            if dataset not in self._tried:
                self._tried.add(dataset)
                names, wanted = dataset.reading.frame.columns, self._needed_columns(dataset)
                if (copy := _read_once(dataset, wanted)) is not None:
                    dataset.facts[COPY] = copy
                    self._partial += [] if wanted == names else [dataset]
        return COPY in dataset.facts and dataset not in self._partial

    def forget_partial_copies(self) -> None:
        """Forget the copies of database tables that lack some columns, once the checks are done.

        The DataFrames in `report.rows` then read whole rows from the database.
        """
        for dataset in self._partial:
            del dataset.facts[COPY]

    def _counted(self, dataset: Dataset, measures: Sequence[Measure]) -> dict[Measure, Any]:
        """Have the database compute these counts itself, and return their values.

        The result is empty if the database cannot compute all of them, or if the run will need the table's rows anyway.
        """
        reading = dataset.reading
        if not isinstance(reading, DatabaseReading) or reading.is_filtered or dataset in self._tried:
            return {}
        rules = self._rules_of(dataset)
        counts = [
            each for each in measures if isinstance(each, Count) and _is_about_nulls(each.where, reading.database)
        ]
        if len(counts) < len(measures) or not all(each.config.only_counts for each in rules):
            return {}
        try:
            (values,) = reading.database.select([_counting(each.where, reading.database) for each in counts]).collect()
        except Exception as error:
            blame(error)
            return {}
        found: dict[Measure, Any] = dict(zip(counts, map(int, values), strict=True))
        needs_samples = self._tables.settings.samples.enabled and any(
            each.are_unexpected and found[each] for each in counts
        )
        return {} if needs_samples else found

    def _rules_of(self, dataset: Dataset) -> list[Prepared]:
        key = self._tables.key(dataset.table.name)
        return [each for each in self._rules if self._tables.key(each.rule.table_name) == key]

    def _needed_columns(self, dataset: Dataset) -> list[str]:
        """The columns of a database table to copy into Spark: its key fields, and those named in a rule that uses it.

        All columns are copied if whole rows may be needed, as for an output or for `hash(*)` in a rule's SQL.
        """
        settings, names = self._tables.settings, dataset.reading.frame.columns
        source, own = self._tables.source(dataset.table.name), self._rules_of(dataset)
        texts = {each.rule: str([each.rule.column_name, each.rule.kwargs]).lower() for each in self._rules}
        others = [each for each in self._rules if table_key(dataset.table.name) in texts[each.rule]]
        text = " ".join([*(texts[each.rule] for each in own + others), *(source.key_fields if source else ())]).lower()
        # If a rule names no column that the table has, its samples show whole rows, so every column is needed.
        known = {name.lower() for name in names}
        row_rules = [each.rule for each in own if isinstance(each.config, RowCheck)]
        shows_whole_rows = any(known.isdisjoint(map(str.lower, rule.columns)) for rule in row_rules)
        if (
            (source and source.outputs)
            or not all(each.config.names_its_columns for each in own + others)
            or any(each.rule.stage is Stage.OUTPUT for each in own)
            or any(each.sql for each in settings.sources.values())
            or (settings.samples.enabled and shows_whole_rows)
            or _ALL_COLUMNS.search(text)
        ):
            return names
        # A rule may spell an unusual name with quotes or escapes, which the search for names would miss. So a column
        # whose name is not a plain word is always copied.
        return [name for name in names if name.lower() in text or not re.fullmatch(r"[\w ]+", name)]


def _is_from_a_database(dataset: Dataset) -> bool:
    return isinstance(dataset.reading, DatabaseReading) or any(map(_is_from_a_database, dataset.reading.parents))


def _read_once(dataset: Dataset, names: Iterable[str]) -> DataFrame | None:
    """Fetch these columns from the database into a copy that Spark holds. None if they cannot be read.

    PostgreSQL is read in parallel where all connections can share one snapshot.
    """
    reading, columns = dataset.reading, [*map(quoted, names)]
    if isinstance(reading, DatabaseReading) and reading.database.is_postgres and not is_connect(dataset.tables.spark):
        try:
            with postgres.in_one_snapshot(reading.database) as database:
                if database is not reading.database:
                    filtered = reduce(Reading.where, reading.conditions, Reading(database.frame()))
                    return copy_of(filtered.frame.select(*columns))
        except Exception as error:
            blame(error)
            _log.warning(
                "%s could not be read in parallel from one snapshot, so it is read plainly.", dataset.table.name
            )
    try:
        return copy_of(reading.frame.select(*columns))
    except Exception as error:
        blame(error)
        # Without a copy, each scan reads the database itself. An error then fails only the rules whose scan hits it.
        return None


def _is_about_nulls(where: Sql, database: DatabaseTable) -> bool:
    """Whether the database can count the rows for `where`: it is the constant TRUE, or only combines tests for null.

    Only PostgreSQL is asked about nulls. MariaDB, for one, has dates that are not null there and are null in Spark.
    """
    if isinstance(where, IsNull):
        return database.is_postgres and isinstance(column := where.args[0], Field) and len(column.path) == 1
    is_logic = isinstance(where, AllOf | AnyOf | Untrue)
    return where is TRUE or (is_logic and all(_is_about_nulls(each, database) for each in where.args))


def _counting(where: Sql, database: DatabaseTable) -> str:
    def in_postgres(node: Sql) -> str:
        if isinstance(node, IsNull) and isinstance(column := node.args[0], Field):
            # PostgreSQL's `num_nulls` is used because IS NULL would also be true of a composite value whose fields are
            # all null. Spark reads such a value as text that is not null.
            return f"(num_nulls({database.quoted(column.path[0])}) = 1)"
        return node.template.format(*map(in_postgres, node.args))

    return "COUNT(*)" if where is TRUE else f"COUNT(*) FILTER (WHERE {in_postgres(where)})"
