"""The driver's side of a run that an operator has opened."""

import os
from pathlib import Path

from airflow_dq_provider import job
from airflow_dq_provider.checks.registry import load_check_modules
from airflow_dq_provider.model import exact_json
from airflow_dq_provider.model.errors import UsageError
from airflow_dq_provider.model.rulebook import RuleBook
from airflow_dq_provider.model.run import Report
from airflow_dq_provider.model.settings import StoreSettings
from airflow_dq_provider.model.spec import STORE_URL_SECRET, JobSpec
from airflow_dq_provider.store import Store


def read_secrets(path: Path) -> dict[str, str]:
    """A JSON object, or a folder with a file for each name, as Kubernetes mounts a Secret."""
    try:
        if path.is_dir():
            return {file.name: file.read_text().rstrip("\n") for file in path.iterdir() if file.is_file()}
        return dict(exact_json.loads(path.read_text()))
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"Cannot read the secrets in {path} ({type(error).__name__}).") from None


def run_spec(path: Path, where: str | None) -> Report:
    try:
        spec = JobSpec.from_json(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the spec {path} ({type(error).__name__}). The operator writes it.") from None
    if STORE_URL_SECRET not in os.environ:
        raise UsageError(f"The driver has no {STORE_URL_SECRET}. Set it in its environment, or pass --secrets.")
    store = Store.from_settings(StoreSettings(url=os.environ[STORE_URL_SECRET]))
    settings = spec.settings.replacing(store=None).resolve({**os.environ, **spec.variables})
    load_check_modules(settings.check_modules, spec.settings.folder)
    return job.drive(spec.run, RuleBook(spec.rules, spec.levels, spec.tables), settings, store, spec.variables, where)
