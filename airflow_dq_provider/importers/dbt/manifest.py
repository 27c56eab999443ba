"""Reading `target/manifest.json`, in which dbt has already applied the project's configuration to each test."""
# ruff: noqa: RUF012 (pydantic copies the default of a field)

import re
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from airflow_dq_provider.importers.dbt.project import (
    SINGULAR,
    DbtTest,
    Group,
    Labelled,
    Labels,
    Project,
    Resource,
    Section,
    freshness_test,
)

_TABLES = ("model", "seed", "snapshot", "source")


class _Metadata(Section):
    adapter_type: str | None = None
    project_name: str | None = None


class _TestMetadata(Section):
    name: str
    namespace: str | None = None
    kwargs: dict[str, Any] = {}


class _Dependencies(Section):
    nodes: list[str] = []
    macros: list[str] = []


class _Constrained(Labelled):
    """A column or a table in dbt's manifest.

    Its `constraints` are not imported. They are read only so that a note can tell the user how many were skipped.
    """

    constraints: list[Any] = []


class _Node(_Constrained):
    name: str
    resource_type: str
    package_name: str | None = None
    original_file_path: str = ""
    description: str = ""

    alias: str | None = None
    identifier: str | None = None
    schema_name: str | None = Field(None, alias="schema")
    database: str | None = None
    version: str | None = None
    latest_version: str | None = None
    columns: dict[str, _Constrained] = {}

    source_name: str | None = None
    source_meta: dict[str, Any] = {}
    freshness: dict[str, Any] = {}
    loaded_at_field: str | None = None
    loaded_at_query: str | None = None

    test_metadata: _TestMetadata | None = None
    attached_node: str | None = None
    column_name: str | None = None
    depends_on: _Dependencies = _Dependencies()
    raw_code: str = ""
    raw_sql: str = ""  # Manifests from before dbt 1.3 have the SQL under this key, and not under `raw_code`.


class _Manifest(Section):
    metadata: _Metadata
    nodes: dict[str, _Node]
    sources: dict[str, _Node] = {}
    groups: dict[str, Group] = {}
    disabled: dict[str, Any] = {}
    unit_tests: dict[str, Any] = {}


def recognises(document: Mapping[Any, Any]) -> bool:
    metadata = document.get("metadata")
    version = str(metadata.get("dbt_schema_version", "/manifest/")) if isinstance(metadata, Mapping) else ""
    return "nodes" in document and "/manifest/" in version


def read_project(document: Mapping[Any, Any], origin: str) -> Project:
    return _Reader(_Manifest.model_validate(document), origin).project()


class _Reader:
    def __init__(self, manifest: _Manifest, origin: str) -> None:
        self._manifest, self._origin = manifest, origin
        self._group_owners = {group.name: group.owner for group in manifest.groups.values()}
        nodes = manifest.nodes | manifest.sources
        self._tables = {key: node for key, node in nodes.items() if node.resource_type in _TABLES}
        self._resources = {key: self._resource(node) for key, node in self._tables.items()}

    def project(self) -> Project:
        manifest = self._manifest
        tests = [self._test(node) for node in manifest.nodes.values() if node.resource_type == "test"]
        for key, node in manifest.sources.items():
            settings = node.freshness | node.model_dump(include={"loaded_at_field", "loaded_at_query"})
            if key in self._resources:
                tests += freshness_test(self._resources[key], self._origin_of(node), settings, self._table_labels(node))
        return Project(
            [*self._resources.values()],
            tests,
            manifest.metadata.adapter_type,
            disabled_tests=sum(key.startswith("test.") for key in manifest.disabled),
            unit_tests=len(manifest.unit_tests),
            constraints=sum(
                len(each.constraints) for node in self._tables.values() for each in (node, *node.columns.values())
            ),
        )

    def _resource(self, node: _Node) -> Resource:
        is_own = self._manifest.metadata.project_name in (None, node.package_name)
        return Resource(
            node.name,
            node.source_name,
            None if is_own else node.package_name,
            node.version,
            node.version == node.latest_version,
            node.alias or node.identifier,
            node.schema_name,
            node.database,
        )

    def _test(self, node: _Node) -> DbtTest:
        key = self._tested_table(node)
        labels = node.labels({})
        if table := self._tables.get(key):
            if column := table.columns.get((node.column_name or "").strip('"`')):
                labels = labels.within(column.labels({}))
            labels = labels.within(self._table_labels(table))
        labels = labels.within(node.labels(self._group_owners))
        macro, arguments, mistake = SINGULAR, {"query": node.raw_code or node.raw_sql}, None
        if generic := node.test_metadata:
            macro = ".".join(filter(None, (generic.namespace, generic.name)))
            arguments = {name: value for name, value in generic.kwargs.items() if name != "model"}
            mistake = _mistake_if_overridden(generic, node.depends_on.macros)
        config = node.config.model_extra or {}
        resource = self._resources.get(key)
        return DbtTest(
            node.name, self._origin_of(node), macro, resource, arguments, config, labels, node.description, mistake
        )

    def _tested_table(self, node: _Node) -> str:
        """The manifest's id for the table that a dbt test checks, or "" if that cannot be told.

        A singular test, which is a file of SQL, is taken to check the first table that it depends on.
        """
        if node.attached_node:
            return node.attached_node
        tables = [key for key in node.depends_on.nodes if key in self._tables]
        # The manifest has no `attached_node` for a test on a source, nor for any test before dbt 1.5. The table is then
        # read from the test's argument `model`, which holds a call such as `source('shop', 'orders')`.
        model = str(node.test_metadata.kwargs.get("model")) if node.test_metadata else ""
        named = re.findall(r"""['"]([^'"]+)['"]""", model)
        for key in tables:
            if named == [*filter(None, (self._tables[key].source_name, self._tables[key].name))]:
                return key
        return tables[0] if tables and not named else ""

    def _table_labels(self, node: _Node) -> Labels:
        return node.labels(self._group_owners).within(Labelled(meta=node.source_meta).labels({}))

    def _origin_of(self, node: _Node) -> str:
        return f"{self._origin} ({node.original_file_path})" if node.original_file_path else self._origin


def _mistake_if_overridden(test: _TestMetadata, macro_ids: list[str]) -> str | None:
    """An error message if the dbt project overrides this test's macro with its own, and otherwise None.

    The importer cannot run macros, so it cannot know what the project's version of the test checks.
    """
    for macro_id in macro_ids:
        if macro_id.endswith(f".test_{test.name}") and macro_id != f"macro.{test.namespace or 'dbt'}.test_{test.name}":
            return f"the project's own {macro_id} defines this test, and macros are not run; write it as a rule"
    return None
