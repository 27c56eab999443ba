"""The code that runs in the Spark driver of a Databricks, EMR Serverless or Dataproc job.

The job's uploaded script, which is made from `script_template.py`, calls `run_archive`. That function never calls
`sys.exit`, because Databricks may take any exit for a failure. It raises on a crash, and the cloud then shows the
exception's text as the reason why the job failed.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from zipfile import ZipFile

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from airflow_dq_provider.cli.options import OutputFormat
from airflow_dq_provider.cli.run import print_report, show_progress
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.engine.runtime.forbidden_settings import set_users_options
from airflow_dq_provider.launchers.archives import SPEC_FILE
from airflow_dq_provider.launchers.in_process import InProcess, send_checks_by_value
from airflow_dq_provider.runner import driver, runner
from airflow_dq_provider.runner.secret_sources import read_secrets


def run_archive(archive: Path, secret_source: str) -> None:
    show_progress()
    os.environ.update(read_secrets(secret_source))
    with ZipFile(archive) as files:
        request = driver.request_in_spec(Path(files.extract(SPEC_FILE, archive.parent)))
    assert request.store
    # The job may have waited long for its cluster, and another try of the task may have taken over meanwhile. So record
    # a heartbeat in the store, and raise if this attempt of the run is no longer the current one.
    request.store.beat(request.run)
    request.store.require_open(request.run)
    with runner.recording_crash(request):
        send_checks_by_value(request.settings)
        if session := _session_of_platform():
            _set_options(session, request.settings.spark_options)
    print_report(runner.launch(request, InProcess(session=session)), OutputFormat.TABLE)


def _session_of_platform() -> SparkSession | None:
    """The Spark session that the cloud service started before this script, or None if it started none.

    The session belongs to the service, so the job must not stop it.
    """
    if "DATABRICKS_RUNTIME_VERSION" in os.environ:
        return SparkSession.builder.getOrCreate()
    return SparkSession.getActiveSession()


def _set_options(session: SparkSession, options: Mapping[str, str]) -> None:
    for key, value in options.items():
        try:
            set_users_options(session, {key: value})
        except PySparkException:  # Spark's message is left out, as it may quote the value, which may be a secret.
            raise UsageError(f"The job's running Spark refuses the value of {key}. Correct it.") from None
