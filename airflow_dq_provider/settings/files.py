"""Finding and reading the settings file."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.exact_yaml import YamlMapping, read_yaml
from airflow_dq_provider.settings.settings import SettingsDocument

DEFAULT_SETTINGS_FILE = Path("dq.yaml")


def read_settings_document(path: Path | None, variables: Collection[str] = ()) -> SettingsDocument:
    """Read the settings file at `path`, or else ./dq.yaml. If there is neither, return the default settings.

    `variables` are the names of the variables that are set. A file in the HOCON format needs them to resolve an
    optional `${?NAME}`.
    """
    if path is None and not DEFAULT_SETTINGS_FILE.exists():
        return SettingsDocument()
    path = path or DEFAULT_SETTINGS_FILE
    if path.suffix.lower() in (".conf", ".hocon"):
        from airflow_dq_provider.settings.checkita import read_hocon_settings

        content = read_hocon_settings(path, variables)
    else:
        content = _read_yaml_settings(path)
    return SettingsDocument(content=content, folder=path.absolute().parent, origin=str(path))


def _read_yaml_settings(path: Path) -> dict[str, Any]:
    document = read_yaml(path)
    if not isinstance(document, YamlMapping | None):
        raise UsageError(f"{path} should be a mapping of settings, such as `fail_on: critical`.")
    # Keep each value as the text that the user typed, until `Settings` gives it a type. YAML would read `nullValue:
    # -9.90` as a number, and Spark would get `-9.9`.
    return {key: document.as_typed(key) for key in document} if document else {}
