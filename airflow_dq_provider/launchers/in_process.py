"""This process as the driver: with local Spark, under `spark-submit`, or as a client of Spark Connect."""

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
    """Runs the driver in this process, on `session` if one is given.

    Otherwise a session is started at `where`, a master, a Connect URL or "sail", and stopped at the end unless
    `keeps_session` is set.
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
    """Have the functions of the user's loaded check modules travel with each query, to executors that lack them."""
    from pyspark import cloudpickle

    for module in settings.check_modules:
        cloudpickle.register_pickle_by_value(sys.modules[module.partition(".")[0]])  # type: ignore[no-untyped-call]
