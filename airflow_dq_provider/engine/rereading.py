"""Reading again the rows that failed a rule of a stored run."""

from collections.abc import Iterator
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from airflow_dq_provider.checks.measures.kinds import CommonRows
from airflow_dq_provider.checks.sql.tree import Sql, quoted, untrue
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.checking.failing_rows import RAW_RECORD_SHOWN, as_json, flags_of
from airflow_dq_provider.engine.checking.query_rows import FailingQuery, RowsApart
from airflow_dq_provider.engine.checking.table_run import TableRun
from airflow_dq_provider.engine.measuring.computed_columns import rows_of
from airflow_dq_provider.engine.reading.dataset import RAW_RECORD
from airflow_dq_provider.engine.runtime.session import configured, run_settings
from airflow_dq_provider.engine.runtime.slow_reader import SLOW_READER, with_either_reader
from airflow_dq_provider.engine.runtime.spark_errors import blaming
from airflow_dq_provider.engine.stored_run import StoredRun
from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.results.rule_results import TABLE_FAULTS
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.rules.rule import Stage
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import Settings


class Rereading:
    """Finds the rows that fail one rule of a stored run, by reading the source again."""

    def __init__(self, spark: SparkSession, settings: Settings, report: Report, result: Result, book: RuleBook) -> None:
        # `unexpected_count` is how many rows fail the rule now, and `count` is how many rows there are to show. They
        # differ only for a rule that compares two queries, which shows a changed row once for each query. Both numbers
        # stay 0 until the caller starts to iterate over `rows()`.
        self.unexpected_count = self.count = 0
        self._run, self._result = StoredRun(spark, settings, report, book), result
        self._tables = self._run.tables

    def rows(self, limit: int | None) -> Iterator[dict[str, Any]]:
        with blaming(), run_settings(self._tables.spark, self._tables.settings):
            table_run = self._checked()
            apart = next(
                (each for each in table_run.failing_queries if each.rule.rule_id == self._result.rule_id), None
            )
            if (frame := self._rows_apart(apart) if apart else self._table_rows(table_run)) is None:
                return
            spark = frame.sparkSession
            # Without a limit, rows are yielded as they arrive, so a failed read cannot be repeated with another reader.
            # Spark's slow Parquet reader, which accepts more files, is therefore used from the start.
            with configured(spark, SLOW_READER if limit is None else {}):
                for (text,) in (
                    frame.toLocalIterator() if limit is None else with_either_reader(spark, frame.take, limit)
                ):
                    yield apart.row(text) if apart else exact_json.loads(text)

    def _rows_apart(self, apart: RowsApart) -> DataFrame:
        frame = apart.json_rows()
        self.unexpected_count = self.count = apart.count
        if isinstance(apart, FailingQuery) and isinstance(apart.query, CommonRows):
            self.count = with_either_reader(frame.sparkSession, frame.count)
        return frame

    def _table_rows(self, table_run: TableRun) -> DataFrame | None:
        """A DataFrame of the table's rows that fail the rule, each as one JSON text. None if no row fails it now."""
        is_output = self._result.stage is Stage.OUTPUT
        dataset = table_run.output if is_output else table_run.dataset
        everything = table_run.failing_in_output if is_output else table_run.failing
        if not (failing := [each for each in everything if each.rule.rule_id == self._result.rule_id]):
            return None
        self.unexpected_count = self.count = failing[0].count
        columns: list[tuple[str, Sql]] = [(name, Sql(quoted(name))) for name in dataset.table.readable_names]
        if self._result.expectation_type == TABLE_FAULTS["malformed"]:
            columns.append((RAW_RECORD_SHOWN, Sql(RAW_RECORD)))
        (flag,), cells = flags_of(dataset, failing), as_json(dataset.frame, columns).text
        if not (worst := failing[0].in_failed_groups):
            return rows_of(dataset, flag).selectExpr(cells)
        (is_worst,) = flags_of(dataset, [worst])
        rows = rows_of(dataset, flag, [is_worst]).selectExpr(f"{cells} AS row", f"{untrue(is_worst).text} AS later")
        return rows.orderBy("later").select("row")

    def _checked(self) -> TableRun:
        wanted = self._result
        prepared = self._run.prepared([*self._run.drops_before(wanted), wanted], wanted)
        dataset = self._run.open(wanted)
        table_run = TableRun(self._run.report.run, dataset, None, may_be_empty=True)
        if broken := [result for result in table_run.check([*prepared.values()]) if result.status is Status.ERROR]:
            raise next(iter(self._tables.outages.values()), RuleError(broken[0].message))
        return table_run
