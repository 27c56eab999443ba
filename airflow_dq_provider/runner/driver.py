"""How a Spark driver takes over a run that an Airflow task has started: from a JSON spec file, or from the store."""

import os
from dataclasses import replace
from pathlib import Path

from airflow_dq_provider.checks.registry import load_check_modules
from airflow_dq_provider.common.errors import SupersededError, UsageError
from airflow_dq_provider.results.run import Report, Run, RunStatus
from airflow_dq_provider.runner.request import STORE_URL_SECRET, JobSpec, Request
from airflow_dq_provider.runner.runner import Launcher, launch, recording_crash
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


def join_attempt(request: Request, attempt: int, launcher: Launcher) -> Report:
    """Run the checks of a run that an Airflow task has started, reading the run and its rules from the store.

    This is for ways of launching Spark, such as Cloudera's CDE, that cannot send the driver a file that describes the
    run.
    """
    run_id, store_settings = request.run.run_id, request.settings.store or StoreSettings()
    store_settings.require_server()
    store = Store.from_settings(store_settings.model_copy(update={"auto_migrate": False}))
    # Renew the run's heartbeat first. The job may have waited long for its cluster, and a silent run is taken for dead.
    store.beat(Run(run_id=run_id, attempt=attempt))
    report = store.read_report(run_id)
    if not report or (report.run.attempt, report.status) != (attempt, RunStatus.RUNNING):
        raise SupersededError(f"Attempt {attempt} of run {run_id!r} is not open. Is this the store that the task uses?")
    return launch(replace(request, run=report.run, store=store), launcher)
