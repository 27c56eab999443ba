"""Running the checks in this Python process: with local Spark, under `spark-submit`, or over Spark Connect."""

import logging
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from airflow_dq_provider.checks.registry import load_check_modules
from airflow_dq_provider.reports.console import dates
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.runner.request import Request
from airflow_dq_provider.runner.runner import recording_crash
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.settings.source_labels import source_labels

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_log = logging.getLogger("airflow_dq_provider.progress")


@dataclass(frozen=True)
class InProcess:
    """Runs the checks in this process, on the Spark `session` if one is given.

    Otherwise a session is opened at `where`, which is a master URL, a Spark Connect URL or "sail". A session that is
    started here is stopped at the end, unless `keeps_session` is set.
    """

    where: str | None = None
    session: "SparkSession | None" = None
    keeps_session: bool = False

    def launch(self, request: Request) -> Report:
        from airflow_dq_provider.engine.runtime.session import functions_for, spark_session
        from airflow_dq_provider.runner.earlier_runs import drive_with_earlier_runs

        settings = request.settings
        if request.results_store:
            from airflow_dq_provider.store.secrets import saved_settings

            request = request.with_run(settings=saved_settings(settings), source_variables=source_labels(settings))
        if not request.run.range_start:
            _log.info("%s", dates(request.run, settings))
        tables = [] if self.keeps_session else [rule.table_name for rule in request.chosen or ()]
        with recording_crash(request):
            load_check_modules(settings.check_modules)
            started = spark_session(self.where, settings, tables, keep=self.keeps_session)
            with nullcontext(self.session) if self.session else started as spark, functions_for(spark):
                return drive_with_earlier_runs(request, spark)


def send_checks_by_value(settings: Settings) -> None:
    """Make PySpark pickle the code of the user's check modules, and not just the names of their functions.

    Their UDFs then work on executors where those modules are not installed. The modules must already be imported.
    """
    from pyspark import cloudpickle

    for module in settings.check_modules:
        cloudpickle.register_pickle_by_value(sys.modules[module.partition(".")[0]])  # type: ignore[no-untyped-call]
