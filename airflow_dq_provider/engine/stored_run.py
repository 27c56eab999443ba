"""Opening the tables and rules of a finished run again, in order to show its failing rows or explain a failure."""

from collections.abc import Iterable, Mapping

from pyspark.sql import DataFrame, SparkSession

from airflow_dq_provider.checks.registry import with_limits_of_result
from airflow_dq_provider.engine.checking.preparation import Prepared, prepare
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.results.result import Result, Status, TableStats
from airflow_dq_provider.results.rule_results import TABLE_FAULTS
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.rule import RULE_COLUMNS, Action, Rule, Scope, Stage, table_key
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import Settings


class StoredRun:
    """Opens the tables of a stored run again, as that run read them.

    A Delta or Iceberg table is read at the version that the run read, and a partitioned table at the partition that the
    run recorded. No partition is recorded for a table that a rule only looked values up in. That table's partition is
    worked out from the run's reference date and the current `dq_tables` options, which are in `book`.
    """

    def __init__(
        self,
        spark: SparkSession,
        settings: Settings,
        report: Report,
        book: RuleBook,
        frames: Mapping[str, DataFrame] | None = None,
    ) -> None:
        self.report, self.book, self.frames, run = report, book, frames or {}, report.run
        self.tables = Tables(spark, settings, run.reference_date, self.frames, self.partition_of, run.table_versions)

    def open(self, result: Result) -> Dataset:
        """The table or partition that a result is about, before any rows were dropped."""
        return self.tables.open(result.table_name, whole=result.partition_value is None)

    def drops_before(self, result: Result) -> list[Result]:
        """The results of the drop rules whose failing rows were removed before this result's rule was checked.

        The list is empty unless that rule has `stage: output`.
        """
        return [
            each
            for each in self.report.results
            if result.stage is Stage.OUTPUT and each.action is Action.DROP and each.status is not Status.ERROR
            if table_key(each.table_name) == table_key(result.table_name)
        ]

    def prepared(self, results: Iterable[Result], wanted: Result) -> dict[str, Prepared]:
        """Rebuild the rules of these results, ready to run, and return them by rule id.

        Results that have no rule, such as `<table>:empty`, are left out. `wanted` is the result that the user asked
        about. If it broke only its rule's stricter `warn` limits, that rule is rebuilt with those limits, so that the
        same rows fail again. Call this method before `open`, because rules affect how their tables are read.
        """
        rules = [
            self._rule_of(each, by_warning=each is wanted and each.is_warning_only)
            for each in results
            if each.expectation_type not in TABLE_FAULTS.values()
        ]
        found = {}
        for rule_id, each in prepare(self.report.run, rules, self.tables, {}).items():
            if not isinstance(each, Prepared):
                raise each
            found[rule_id] = each
        return found

    def stats_of(self, name: str) -> TableStats | None:
        return next((each for each in self.report.stats if table_key(each.table_name) == table_key(name)), None)

    def partition_of(self, name: str) -> Partition | None:
        if (stats := self.stats_of(name)) and stats.partition_column and stats.partition_value:
            return Partition(stats.partition_column, str(stats.partition_format), stats.partition_value)
        return Partition.of(self.book.options_of(name), self.report.run.reference_date, self.tables.settings.time_zone)

    def _rule_of(self, result: Result, *, by_warning: bool) -> Rule:
        was_whole = result.partition_value is None and self.partition_of(result.table_name)
        row = {name: value for name, value in result if name in RULE_COLUMNS}
        rule = Rule.from_row(row | {"scope": Scope.TABLE if was_whole else Scope.PARTITION})
        return with_limits_of_result(rule, is_warning_only=by_warning)
