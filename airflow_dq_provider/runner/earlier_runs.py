"""Running a Spark job's extra runs: a range's earlier dates, rechecks of late data, and null partitions.

A task or command starts only one run, called the lead run, which has the latest date. Its Spark driver starts the extra
runs itself, and can do so only until the lead run ends or is retried. So a retry stops all of an old driver's work, and
the code that launches Spark need not know about ranges of dates.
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
    """Check any earlier dates that the request needs, and then the request's own date.

    The dates go oldest first, so that each one's values are in the trend history of the next.
    """
    try:
        rules = request.rules_in_driver(spark)
    except NothingSelectedError:
        # With no rule selected there are no earlier dates to check. The ordinary runner records that as the run's
        # outcome.
        return runner.drive(request, spark)
    driver = _Driver(replace(request, chosen=rules), rules, spark)
    try:
        return driver.drive()
    except DQError as error:
        if driver.reports:
            crashed = error.report or Report(driver.lead.run.ended(RunStatus.ERROR, str(error)))
            error.report = replace(crashed, earlier=driver.reports)
        raise


class _Driver:
    """Runs the lead run, which is the one that the task or command started, and the extra runs around it."""

    def __init__(self, lead: Request, rules: RuleBook, spark: SparkSession) -> None:
        self.lead, self._rules, self._spark = lead, rules, spark
        # The reports of the extra runs that have ended so far. The report of the task's own run is not among them.
        self.reports: list[Report] = []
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
        """After one date of a range, check the rows whose partition is null in sources that use `${reference_date}`.

        Such a source reads different data for each date, so one check at the end would miss the other dates' null rows.
        Returns no reports, because the extra run's report is added to `self.reports`.
        """
        if not report.run.rechecked_for:
            dated = {key for key in _read_in(report) if not has_other_partitions(tables, key)}
            self._check_null_rows(dated, report, tables)
        return ()

    def _finish(self, report: Report, tables: Tables) -> Sequence[Report]:
        """After the task's own run, check the rows whose partition is null in every table that was read.

        Returns the reports of all the extra runs.
        """
        self._check_null_rows({key for each in (*self.reports, report) for key in _read_in(each)}, report, tables)
        return self.reports

    def _check_null_rows(self, keys: Collection[str], report: Report, tables: Tables) -> None:
        run_id = self.lead.id_of_earlier_run(tables.reference_date, f"/{NULL_PARTITION}")
        if request := null_check(self.lead, _of_tables(self._rules, keys), tables, run_id, report):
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
    """The lower-case names of the partitioned tables that the run has read."""
    return {table_key(stats.table_name) for stats in report.stats if stats.partition_value}


def _of_tables(rules: RuleBook, keys: Collection[str]) -> RuleBook:
    return rules.only(lambda rule: table_key(rule.table_name) in keys)


@dataclass(frozen=True)
class _SameSession:
    """A launcher that starts no new Spark job, and runs an earlier date's checks in the current session."""

    spark: SparkSession

    def launch(self, request: Request) -> Report:
        return runner.drive(request, self.spark)


def _report_of(request: Request, spark: SparkSession) -> Report:
    """Run the checks of one extra date, and return the report.

    If that run crashes with a DQError, the report says so and the other dates go on. The error is raised only if the
    store has failed or Spark no longer answers.
    """
    try:
        report = runner.run(request, _SameSession(spark))
    except StoreError:
        raise
    except DQError as error:
        _require_working(spark, error)
        report = error.report or Report(request.run.ended(RunStatus.ERROR, str(error)))
    _log.info("%s", summary(report))
    # The report's DataFrames are dropped, so that Spark can free any copies of rows behind them before the next date.
    return replace(report, rows={}, failing_rows=())


def _require_working(spark: SparkSession, crash: DQError) -> None:
    """Raise if the crash has left the session unusable, so that the remaining runs do not each wait for it in vain."""
    try:
        spark.range(1).collect()
    except Exception:
        raise SparkError(f"Spark no longer answers, so the remaining dates were not checked. {crash}") from None
