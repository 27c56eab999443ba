"""Driving a run with the runs that belong to it: the rest of its range, its rechecks, and that of the null partition.

Only the lead run, which has the latest date, is opened by the task or command and handed to a launcher. Its driver
opens the earlier runs, and can do so only while the lead's attempt is open. So a retry stops all of an old driver's
work, and no launcher needs to know of ranges.
"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pyspark.sql import SparkSession

from airflow_dq_provider.common.errors import DQError, SparkError, StoreError
from airflow_dq_provider.engine.reading.several_partitions import has_other_partitions
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.reports.console import summary
from airflow_dq_provider.results.run import Report, RunStatus
from airflow_dq_provider.rules.partitions import NULL_PARTITION
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.rules.selection import NothingSelectedError
from airflow_dq_provider.runner import runner
from airflow_dq_provider.runner.fingerprints import Fingerprints
from airflow_dq_provider.runner.null_rows import null_check
from airflow_dq_provider.runner.rechecks import due_rechecks
from airflow_dq_provider.runner.request import Request

_log = logging.getLogger("airflow_dq_provider.progress")


def drive_with_earlier_runs(request: Request, spark: SparkSession) -> Report:
    """Do the earlier runs, oldest first so that each is in the trends' history of the next, and then the lead run."""
    try:
        rules = request.rules_in_driver(spark)
    except NothingSelectedError:
        return runner.drive(request, spark)  # This records that no rule was selected.
    driver = _Driver(replace(request, chosen=rules), rules, spark)
    try:
        return driver.drive()
    except DQError as error:
        if driver.reports:
            crashed = error.report or Report(driver.lead.run.ended(RunStatus.ERROR, str(error)))
            error.report = replace(crashed, earlier=driver.reports)
        raise


class _Driver:
    def __init__(self, lead: Request, rules: RuleBook, spark: SparkSession) -> None:
        self.lead, self._rules, self._spark = lead, rules, spark
        self.reports: list[Report] = []  # Of the runs that have ended, apart from the lead run.
        self._fingerprints = Fingerprints(lead, rules, spark)

    def drive(self) -> Report:
        with runner.recording_crash(self.lead):
            rules, date = self._rules, self.lead.run.reference_date
            if dates := self.lead.dates_in_range(rules):
                date, last_tables = dates.popitem()
                for earlier_date, tables in dates.items():
                    self._run_earlier(earlier_date, _of_tables(rules, tables))
                rules = _of_tables(rules, last_tables)
                self.lead = self.lead.with_run(reference_date=date, started_at=datetime.now(UTC))
            else:
                for earlier_date, book in due_rechecks(self.lead, rules, self._fingerprints):
                    self._run_earlier(earlier_date, book, rechecked_for=date)
            lead = self.lead.with_run(fingerprints=self._fingerprints.of(rules, date))
        return runner.drive(replace(lead, chosen=rules, other_runs=self._finish), self._spark)

    def _run_earlier(self, date: datetime, rules: RuleBook, rechecked_for: datetime | None = None) -> None:
        request = replace(self.lead, chosen=rules, other_runs=self._after_earlier_run)
        request = request.with_run(fingerprints=self._fingerprints.of(rules, date))
        self._run(request, self.lead.id_of_earlier_run(date), date, rechecked_for)

    def _after_earlier_run(self, report: Report, tables: Tables) -> Sequence[Report]:
        """In a range, check the null rows of the sources that have `${reference_date}`, as each date has its own."""
        if not report.run.rechecked_for:
            self._check_null_rows({key for key in _read_in(report) if not has_other_partitions(tables, key)}, tables)
        return ()

    def _finish(self, report: Report, tables: Tables) -> Sequence[Report]:
        """Check the rows whose partition is null, in the tables that any of the runs could read."""
        self._check_null_rows({key for each in (*self.reports, report) for key in _read_in(each)}, tables)
        return self.reports

    def _check_null_rows(self, keys: Collection[str], tables: Tables) -> None:
        run_id = self.lead.id_of_earlier_run(tables.reference_date, f"/{NULL_PARTITION}")
        if request := null_check(self.lead, _of_tables(self._rules, keys), tables, run_id):
            self._run(request, run_id, tables.reference_date, self.lead.run.reference_date)

    def _run(self, request: Request, run_id: str, date: datetime, rechecked_for: datetime | None) -> None:
        request = request.with_run(
            run_id=run_id,
            reference_date=date,
            started_at=datetime.now(UTC),
            lead_run_id=self.lead.run.run_id,
            lead_attempt=self.lead.run.attempt,
            rechecked_for=rechecked_for,
            range_start=None,
            range_end=None,
        )
        self.reports.append(_report_of(request, self._spark))


def _read_in(report: Report) -> set[str]:
    """The keys of the tables of which the run has read a partition."""
    return {table_key(stats.table_name) for stats in report.stats if stats.partition_value}


def _of_tables(rules: RuleBook, keys: Collection[str]) -> RuleBook:
    return rules.only(lambda rule: table_key(rule.table_name) in keys)


@dataclass(frozen=True)
class _SameSession:
    """The launcher of an earlier run, which uses the lead run's Spark session."""

    spark: SparkSession

    def launch(self, request: Request) -> Report:
        return runner.drive(request, self.spark)


def _report_of(request: Request, spark: SparkSession) -> Report:
    """Do one earlier run. If it crashes, its report says so, and only a failure of the store or of Spark is raised."""
    try:
        report = runner.run(request, _SameSession(spark))
    except StoreError:
        raise
    except DQError as error:
        _require_working(spark, error)
        report = error.report or Report(request.run.ended(RunStatus.ERROR, str(error)))
    _log.info("%s", summary(report))
    return replace(report, rows={}, failing_rows=())  # The frames are let go, so that Spark can free their copies.


def _require_working(spark: SparkSession, crash: DQError) -> None:
    """Raise if the crash has left the session unusable, so that the remaining runs do not each wait for it in vain."""
    try:
        spark.range(1).collect()
    except Exception:
        raise SparkError(f"Spark no longer answers, so the remaining dates were not checked. {crash}") from None
