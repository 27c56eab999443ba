"""Fingerprints: digests of a rule and a partition's data, which show whether the partition must be checked again."""

import logging
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cache
from typing import TypeVar

from pyspark.sql import SparkSession

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.engine.reading.file_states import FileState, FileStates
from airflow_dq_provider.engine.reading.row_digests import RowDigest, row_digests
from airflow_dq_provider.engine.reading.several_partitions import has_other_partitions
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.engine.runtime.session import run_settings
from airflow_dq_provider.engine.runtime.threads import side_by_side
from airflow_dq_provider.engine.runtime.watchdog import Watchdog
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.ranges import partitions_in_lookback
from airflow_dq_provider.rules.rule import Rule, Scope, table_key
from airflow_dq_provider.rules.rule_sets import other_tables
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.runner.request import Request

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# The fields of a rule that can change its result. Changing another field, such as the owner, is no reason to check a
# partition again.
_DECIDING_FIELDS = {"column_name", "expectation_type", "kwargs", "severity", "action", "stage"}

_log = logging.getLogger("airflow_dq_provider.progress")


class Fingerprints:
    """Computes fingerprints, which show whether a rule or its partition has changed since the rule last ran.

    A fingerprint is two digests joined by a colon. The first covers the rule and the partition's files. The second
    covers the rule and the partition's rows, and is taken only if the files cannot tell, as when they also hold other
    partitions. A digest that was not taken is empty. If either digest is the same as last time, nothing has changed.

    A fingerprint must be taken before its rule runs, so that data which arrives during the check counts as a change.
    """

    def __init__(self, request: Request, rules: RuleBook, spark: SparkSession) -> None:
        self._request, self._book, self.spark = request, rules, spark
        self._given_frames = set(map(table_key, request.frames))
        self._file_states = FileStates(spark, request.settings)
        self._files_of = cache(self._read_files)
        self._row_digests: dict[tuple[str, Partition], RowDigest | None] = {}

    def of(self, rules: Iterable[Rule], date: datetime) -> dict[str, str] | None:
        """For each rule id, a digest of the rule and its data, to be stored so that later runs can notice changes.

        Returns None if no later run would compare the digests, as when no table has the option `lookback`.
        """
        watched = [rule for rule in rules if self._is_watched(rule)]
        if not (watched and self._request.results_store):
            return None
        keys = list({key for rule in watched for key in self._tables_read_by(rule)})
        self.for_each(lambda key: self._has_own_files(key, date) or self._rows_of(key, date, with_recent=False), keys)

        def fingerprint(rule: Rule) -> str:
            is_told_by_files = all(self._has_own_files(key, date) for key in self._tables_read_by(rule))
            by_rows = "" if is_told_by_files else self._digest(rule, date, self._files_or_rows_of)
            return f"{self._digest(rule, date, self._files_of)}:{by_rows}"

        return {rule.rule_id: fingerprint(rule) for rule in watched}

    def is_unchanged(self, rule: Rule, date: datetime, stored: str) -> bool:
        """Whether the rule and the partitions it reads are unchanged since `stored`, a digest of both, was computed."""
        by_files, _, by_rows = stored.partition(":")
        if by_files and by_files == self._digest(rule, date, self._files_of):
            return True
        return bool(by_rows) and by_rows == self._digest(rule, date, self._files_or_rows_of)

    def may_have_rows(self, key: str, date: datetime) -> bool:
        """False if the table's partition for this date is known to have no row, as on a day before the table began."""
        if (files := self._files_of(key, date)) and not files.has_files:
            return False
        if not self._has_own_files(key, date) and (rows := self._rows_of(key, date)):
            return rows.has_rows
        try:
            return bool(self._tables_at(date).open(key).frame.selectExpr("1").take(1))
        except Exception:
            # If the partition cannot be read, assume that it has rows. Checking it will then report the error.
            return True

    def for_each(self, look: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
        """Call `look` on the items in parallel, with the run's Spark settings and within its timeout.

        Callers use this to wrap their calls of this class's other methods, because those may run Spark queries.
        """
        spark, settings = self.spark, self._request.settings
        with run_settings(spark, settings):
            watchdog = Watchdog(spark, settings.timeout)
            return watchdog.watch(lambda: side_by_side(spark, look, items), lambda: "looking for late data")

    def _is_watched(self, rule: Rule) -> bool:
        has_lookback = bool(self._book.options_of(rule.table_name).lookback)
        return self._request.is_of_null_partition or (has_lookback and rule.scope is Scope.PARTITION)

    def _tables_read_by(self, rule: Rule) -> list[str]:
        """The lower-case names of the rule's own table and of each partitioned table that it is compared with."""
        others = [name for name in other_tables(rule).values() if name and self._book.options_of(name).partition_column]
        return [*map(table_key, [rule.table_name, *others])]

    def _digest(
        self, rule: Rule, date: datetime, state_of: Callable[[str, datetime], FileState | RowDigest | None]
    ) -> str:
        states = [state_of(key, date) for key in self._tables_read_by(rule)]
        if not all(states):
            return ""
        options = self._book.options_of(rule.table_name)
        parts = [rule.model_dump(include=_DECIDING_FIELDS), options.partition_column, options.allow_empty]
        return exact_json.digest([parts, [state.digest for state in states if state]], 16)

    def _has_own_files(self, key: str, date: datetime) -> bool:
        return bool((files := self._files_of(key, date)) and files.is_of_partition)

    def _files_or_rows_of(self, key: str, date: datetime) -> FileState | RowDigest | None:
        return self._files_of(key, date) if self._has_own_files(key, date) else self._rows_of(key, date)

    def _read_files(self, key: str, date: datetime) -> FileState | None:
        partition = self._partition_at(key, date)
        return self._file_states.of(key, partition, date) if partition and key not in self._given_frames else None

    def _rows_of(self, key: str, date: datetime, *, with_recent: bool = True) -> RowDigest | None:
        """The digest of a partition's rows, or None if they cannot be read.

        With `with_recent`, the same scan also takes the digests of the run's own partition and of the others within the
        table's `lookback`, as those will be asked for next.
        """
        if not (partition := self._partition_at(key, date)):
            return None
        if (key, partition) not in self._row_digests:
            tables, wanted = self._tables_at(date), {partition}
            # The original text of the CSV columns that rules use is hashed too. A rule may judge that text, so a change
            # from 1.50 to 1.5 must count as a change.
            of_table = (rule for rule in self._book if table_key(rule.table_name) == key)
            tables.keep_text_of(key, [column for rule in of_table for column in rule.columns])
            try:
                if with_recent and not partition.is_null and has_other_partitions(tables, key):
                    wanted |= {each for each in self._recent_partitions(key) if (key, each) not in self._row_digests}
                found = row_digests(tables, key, list(wanted))
            except Exception as error:
                # Without a digest of their rows, the partitions count as changed and are checked again. That check will
                # report the error in full, so it is only noted here.
                _log.info(
                    "%s: its rows cannot be compared with those of the last check (%s)", key, type(error).__name__
                )
                found = {}
            self._row_digests |= {(key, each): found.get(each) for each in wanted}
        return self._row_digests[key, partition]

    def _recent_partitions(self, key: str) -> list[Partition]:
        options, date = self._book.options_of(key), self._request.run.reference_date
        earlier = partitions_in_lookback(options, date, self._request.settings.time_zone) if options.lookback else ()
        return [*earlier, *filter(None, [self._partition_at(key, date)])]

    def _partition_at(self, name: str, date: datetime) -> Partition | None:
        options, request = self._book.options_of(name), self._request
        return Partition.of(options, date, request.settings.time_zone, is_null=request.is_of_null_partition)

    def _tables_at(self, date: datetime) -> Tables:
        request = self._request
        return Tables(self.spark, request.settings, date, request.frames, lambda name: self._partition_at(name, date))
