"""Driving a run after the runs of earlier dates that belong to it: the rest of its range, or its rechecks.

Only the lead run, which has the latest date, is opened by the task or command and handed to a launcher. Its driver
opens the earlier runs, and can do so only while the lead's attempt is open. So a retry stops all of an old driver's
work, and no launcher needs to know of ranges.
"""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from airflow_dq_provider.common.errors import DQError, SparkError, StoreError
from airflow_dq_provider.reports.console import summary
from airflow_dq_provider.results.run import Report, RunStatus
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.rules.selection import NothingSelectedError
from airflow_dq_provider.runner import runner
from airflow_dq_provider.runner.request import Request

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_log = logging.getLogger("airflow_dq_provider.progress")


def drive_with_earlier_runs(request: Request, spark: "SparkSession") -> Report:
    """Do the earlier runs, oldest first so that each is in the trends' history of the next, and then the lead run."""
    try:
        rules = request.rules_in_driver(spark)
    except NothingSelectedError:
        return runner.drive(request, spark)  # This records that no rule was selected.
    request, reports = replace(request, chosen=rules), []
    try:
        with runner.recording_crash(request):
            if dates := request.dates_in_range(rules):
                last_date, last_tables = dates.popitem()
                for date, tables in dates.items():
                    reports.append(_report_of(_earlier(request, date, _of_tables(rules, tables)), spark))
                request = replace(request, chosen=_of_tables(rules, last_tables))
                request = request.with_run(reference_date=last_date, started_at=datetime.now(UTC))
        return runner.drive(replace(request, earlier=reports), spark)
    except DQError as error:
        if reports:
            crashed = error.report or Report(request.run.ended(RunStatus.ERROR, str(error)))
            error.report = replace(crashed, earlier=reports)
        raise


def _of_tables(rules: RuleBook, keys: Collection[str]) -> RuleBook:
    return rules.only(lambda rule: table_key(rule.table_name) in keys)


def _earlier(lead: Request, date: datetime, rules: RuleBook, **fields: Any) -> Request:
    return replace(lead, chosen=rules).with_run(
        run_id=lead.id_of_earlier_run(date),
        reference_date=date,
        started_at=datetime.now(UTC),
        lead_run_id=lead.run.run_id,
        lead_attempt=lead.run.attempt,
        range_start=None,
        range_end=None,
        **fields,
    )


@dataclass(frozen=True)
class _SameSession:
    """The launcher of an earlier run, which uses the lead run's Spark session."""

    spark: "SparkSession"

    def launch(self, request: Request) -> Report:
        return runner.drive(request, self.spark)


def _report_of(request: Request, spark: "SparkSession") -> Report:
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


def _require_working(spark: "SparkSession", crash: DQError) -> None:
    """Raise if the crash has left the session unusable, so that the remaining runs do not each wait for it in vain."""
    try:
        spark.range(1).collect()
    except Exception:
        raise SparkError(f"Spark no longer answers, so the remaining dates were not checked. {crash}") from None
