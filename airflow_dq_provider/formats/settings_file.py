"""Finding and reading `dq.yaml`."""

from pathlib import Path

from airflow_dq_provider.formats.exact_yaml import YamlMapping, read_yaml
from airflow_dq_provider.model.errors import UsageError
from airflow_dq_provider.model.settings import SettingsDocument

DEFAULT_SETTINGS_FILE = Path("dq.yaml")


def read_settings_document(path: Path | None) -> SettingsDocument:
    """The given file, else ./dq.yaml, else defaults."""
    if path is None and not DEFAULT_SETTINGS_FILE.exists():
        return SettingsDocument()
    path = path or DEFAULT_SETTINGS_FILE
    document = read_yaml(path)
    if not isinstance(document, YamlMapping | None):
        raise UsageError(f"{path} should be a mapping of settings, such as `fail_on: critical`.")
    # Values stay text until Settings gives them a type, so that `nullValue: -9.90` reaches Spark as typed.
    content = {key: document.as_typed(key) for key in document} if document else {}
    return SettingsDocument(content=content, folder=path.absolute().parent, origin=str(path))
