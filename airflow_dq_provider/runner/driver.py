"""How a Spark driver takes over a run that an Airflow task has started: from a JSON spec file, or from the store."""

import os
from collections.abc import Mapping
from pathlib import Path

from airflow_dq_provider.checks.registry import load_check_modules
from airflow_dq_provider.common.errors import SupersededError, UsageError
from airflow_dq_provider.results.run import Run, RunStatus
from airflow_dq_provider.runner.request import STORE_URL_SECRET, JobSpec, Request
from airflow_dq_provider.runner.runner import recording_crash
from airflow_dq_provider.settings.files import read_settings_document
from airflow_dq_provider.settings.settings import Settings, StoreSettings
from airflow_dq_provider.store import Store


def request_in_spec(path: Path) -> Request:
    try:
        spec = JobSpec.from_json(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the spec {path} ({type(error).__name__}). The operator writes it.") from None
    if STORE_URL_SECRET not in os.environ:
        raise UsageError(f"The driver has no {STORE_URL_SECRET}. Set it in its environment, or pass --secrets.")
    store = Store(os.environ[STORE_URL_SECRET], auto_migrate=False)
    with recording_crash(Request(spec.run, Settings(), store)):
        settings = spec.settings.replacing(store=None).resolve(spec.variables, os.environ)
        load_check_modules(settings.check_modules, spec.settings.folder)
    return Request.of_spec(spec, settings, store)


def started_attempt(config: Path | None, variables: Mapping[str, str], run_id: str, attempt: int) -> Request:
    """Find in the store the run that an Airflow task has started, and return a request with just that run and store.

    This is for services, such as Cloudera's CDE, that cannot send the driver a file that describes the run. Only the
    `store` section of the settings is validated, so that a mistake in the others can be stored as the run's error.
    """
    document = read_settings_document(config, {*os.environ, *variables}).only("store")
    store_settings = document.resolve(variables, os.environ).store or StoreSettings()
    store_settings.require_server()
    store = Store.from_settings(store_settings.model_copy(update={"auto_migrate": False}))
    # Renew the run's heartbeat first. The job may have waited long for its cluster, and a silent run is taken for dead.
    store.beat(Run(run_id=run_id, attempt=attempt))
    report = store.read_report(run_id)
    if not report or (report.run.attempt, report.status) != (attempt, RunStatus.RUNNING):
        raise SupersededError(f"Attempt {attempt} of run {run_id!r} is not open. Is this the store that the task uses?")
    return Request(report.run, Settings(), store)
