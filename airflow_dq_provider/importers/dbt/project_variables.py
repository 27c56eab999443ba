"""Reading the `vars` of `dbt_project.yml`. dbt's manifest keeps the `var()` calls, but not their values."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from airflow_dq_provider.common.exact_yaml import YamlMapping, read_yaml


class ProjectVariables:
    """The variables of the dbt project in whose folder an imported file lies. A file outside a project has none."""

    def __init__(self, imported_file: Path) -> None:
        self._imported_file = imported_file

    def of(self, package: str | None) -> Mapping[str, Any]:
        """The variables that a test of an installed dbt package sees, or with None, a test of the project itself.

        Under `vars`, a mapping with the name of the project or a package holds values that apply to that one only.
        """
        shared = self._settings.get("vars")
        if not isinstance(shared, Mapping):
            return {}
        scoped = shared.get(package or str(self._settings.get("name")))
        return {**shared, **scoped} if isinstance(scoped, Mapping) else shared

    @cached_property
    def _settings(self) -> Mapping[str, Any]:
        candidates = (folder / "dbt_project.yml" for folder in self._imported_file.resolve().parents)
        document = next((read_yaml(path) for path in candidates if path.is_file()), None)
        return document.as_yaml_1_1() if isinstance(document, YamlMapping) else {}
