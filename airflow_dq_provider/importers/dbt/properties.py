"""Reading one of dbt's properties files, such as `schema.yml`, without the project around it."""
# ruff: noqa: RUF012 (pydantic copies the default of a field)

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Self

from pydantic import Field, model_validator

from airflow_dq_provider.common.exact_yaml import YamlMapping
from airflow_dq_provider.importers.dbt.project import (
    Config,
    DbtTest,
    Group,
    Labelled,
    Labels,
    Project,
    Resource,
    Section,
    freshness_test,
    start_of_generated_name,
)

_SECTIONS = {"models", "seeds", "snapshots", "sources", "groups", "unit_tests", "data_tests", "analyses", "macros"}
_SECTIONS |= {"exposures", "metrics", "semantic_models", "saved_queries", "functions"}
_CONFIG_KEYS = ("severity", "enabled", "where", "limit", "warn_if", "error_if", "fail_calc")
# These keys of a dbt test are settings that do not affect whether it passes. They are listed so that they are not
# mistaken for arguments of the test's macro.
_OTHER_TEST_KEYS = ("tags", "meta", "store_failures", "store_failures_as", "database", "schema", "alias")
_FRESHNESS_KEYS = ("loaded_at_field", "loaded_at_query")
# The keys of a dbt properties file that lead to tests. A near miss such as `colums` is an error, because ignoring it
# would silently drop the tests under it.
_KEYS_THAT_HOLD_TESTS = (
    *("models", "seeds", "snapshots", "sources", "tables", "columns", "versions"),
    *("tests", "data_tests", "config", "freshness", "loaded_at_field"),
)


@lru_cache(maxsize=1000)
def _misspelling(key: str, known: tuple[str, ...]) -> str | None:
    """An error message if `key` looks like a misspelling of one of the `known` keys, and otherwise None.

    Other unknown keys are allowed, because dbt's files have many keys that the importer does not read.
    """
    if key in (*known, "version", "unit_tests", "loaded_at_query"):
        return None
    near = get_close_matches(key.lower().replace("-", "_"), known, 1, cutoff=0.8)
    return f"unknown key {key!r}; did you mean {near[0]!r}?" if near else None


class _SpellChecked(Section):
    """A mapping in which a misspelling of a key that leads to tests, such as `colums`, is an error."""

    @model_validator(mode="before")
    @classmethod
    def _has_no_misspelled_key(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if mistake := _misspelling(str(key), _KEYS_THAT_HOLD_TESTS):
                raise ValueError(mistake)
        return given


class _TableConfig(Config, _SpellChecked):
    enabled: Any = True
    alias: str | None = None


class _Tested(Labelled, _SpellChecked):
    """Anything in a dbt properties file that can list tests: a table, a column or a version of a model.

    dbt accepts the list under `data_tests`, or under its older name `tests`.
    """

    name: str
    tests: list[Any] = []
    data_tests: list[Any] = []
    constraints: list[Any] = []
    config: _TableConfig = _TableConfig()


class _Column(_Tested):
    quote: bool = False  # Whether dbt quotes the column's name in SQL. An unquoted name may be any SQL expression.


class _VersionColumn(_Column):
    """An item of `columns` in one version of a dbt model.

    It is either a column, or an `include`/`exclude` entry that says which of the model's columns the version inherits.
    """

    name: str = ""
    include: str | list[str] | None = None
    exclude: list[str] = []


class _Version(_Tested):
    name: str = ""
    v: str
    columns: list[_VersionColumn] = []


class _Model(_Tested):
    columns: list[_Column] = []
    versions: list[_Version] = []
    latest_version: str | None = None

    def in_version(self, version: _Version) -> Self:
        """A copy of this dbt model that has the columns, tests and config of one of its versions."""
        choice = next((each for each in version.columns if each.include is not None), _VersionColumn(include="all"))
        own = {each.name: each for each in version.columns if each.name}
        columns = [
            each
            for each in self.columns
            if (isinstance(choice.include, str) or each.name in (choice.include or ()))
            and each.name not in (*choice.exclude, *own)
        ]
        has_tests = version.model_fields_set & {"tests", "data_tests"}
        tests = {"tests": version.tests, "data_tests": version.data_tests} if has_tests else {}
        config = self.config.model_copy(update=version.config.model_dump(exclude_unset=True))
        return self.model_copy(update={"columns": [*columns, *own.values()], "config": config, **tests})


class _SourceTable(_Model):
    identifier: str | None = None


class _Source(_Tested):
    database: str | None = None
    schema_name: str | None = Field(None, alias="schema")
    tables: list[_SourceTable] = []


class _File(_SpellChecked):
    models: list[_Model] = []
    seeds: list[_Model] = []
    snapshots: list[_Model] = []
    sources: list[_Source] = []
    groups: list[Group] = []
    unit_tests: list[Any] = []


class _TestEntry(Labelled):
    name: str | None = None
    description: str | None = None
    arguments: dict[str, Any] = {}


def recognises(document: Mapping[Any, Any]) -> bool:
    if document.get("version") == 2 and document.keys() <= {"version", *_SECTIONS}:
        return True
    is_another_tools = "apiVersion" in document or "rules" in document
    return not is_another_tools and any(isinstance(document.get(key), list) for key in _SECTIONS)


def read_project(document: Mapping[Any, Any], origin: str) -> Project:
    file = _File.model_validate(document)
    reader = _Reader(origin, {group.name: group.owner for group in file.groups})
    for model in (*file.models, *file.seeds, *file.snapshots):
        reader.add_model(model)
    # Freshness is read from the raw YAML. In dbt, `freshness: null` turns off the freshness that a table would inherit,
    # and the validated models cannot tell a null from an absent key.
    for source, written in zip(file.sources, document.get("sources") or (), strict=True):
        for table, table_written in zip(source.tables, written.get("tables") or (), strict=True):
            reader.add_source_table(source, table, _freshness(written, table_written))
    reader.project.unit_tests = len(file.unit_tests)
    return reader.project


class _Reader:
    def __init__(self, origin: str, group_owners: Mapping[str, Any]) -> None:
        self.project = Project()
        self._origin, self._group_owners = origin, group_owners

    def add_model(self, model: _Model) -> None:
        if not model.versions:
            self._add(Resource(model.name, alias=model.config.alias), model, Labels(), model.config.enabled)
        latest = model.latest_version or max((each.v for each in model.versions), key=lambda v: (len(v), v), default="")
        for version in model.versions:
            versioned = model.in_version(version)
            resource = Resource(model.name, None, None, version.v, version.v == latest, versioned.config.alias)
            self._add(resource, versioned, Labels(), versioned.config.enabled)

    def add_source_table(self, source: _Source, table: _SourceTable, freshness: Mapping[str, Any]) -> None:
        schema = source.schema_name or source.name
        resource = Resource(table.name, source.name, alias=table.identifier, schema=schema, database=source.database)
        enabled = (table if "enabled" in table.config.model_fields_set else source).config.enabled
        labels = self._add(resource, table, source.labels({}), enabled)
        tests = freshness_test(resource, self._origin, freshness, labels)
        self.project.tests += [replace(each, config={"enabled": enabled}) for each in tests]

    def _add(self, resource: Resource, table: _Model, outer: Labels, enabled: Any) -> Labels:
        """Add a table and its tests to the project, and return the table's tags and owner."""
        labels = table.labels(self._group_owners).within(outer)
        self.project.resources.append(resource)
        for holder in (table, *table.columns):
            self.project.constraints += len(holder.constraints)
            column = {}
            if isinstance(holder, _Column):
                column["column_name"] = f'"{holder.name}"' if holder.quote else holder.name
            for entry in (*holder.tests, *holder.data_tests):
                test = self._test(entry, resource, column)
                # dbt runs no test on a disabled table. If the table's `enabled` is Jinja, its value is not known yet,
                # so it is copied into the test's config, which is evaluated later.
                config = test.config if enabled is True else {"enabled": enabled, **test.config}
                config = {"enabled": False} if enabled is False else config
                inherited = holder.labels({}).within(labels) if column else labels
                self.project.tests.append(replace(test, config=config, labels=test.labels.within(inherited)))
        return labels

    def _test(self, entry: Any, resource: Resource, column: Mapping[str, str]) -> DbtTest:
        origin = self._origin
        if isinstance(entry, YamlMapping):
            origin, entry = f"{origin}, line {entry.line}", entry.as_yaml_1_1()
        macro, body = _macro_and_body(entry)
        if not isinstance(body, dict):
            name = "_".join([resource.versioned_name, *column.values()])
            shape = "a test should be a name, or one name with its arguments indented under it"
            return DbtTest(name, origin, macro, resource, mistake=shape)
        written = _TestEntry.model_validate(body)
        # Arguments are taken from the raw YAML, which still has those that are null. dbt's generated name for a test
        # includes them, and the rule's id must equal that name.
        beside = {key: value for key, value in body.items() if key not in _TestEntry.model_fields}
        arguments = {**beside, **column, **written.arguments}
        config = {key: arguments.pop(key) for key in (*_CONFIG_KEYS, *_OTHER_TEST_KEYS) if key in arguments}
        config |= written.config.model_extra or {}
        mistake = next(filter(None, (_misspelling(key, _CONFIG_KEYS) for key in config)), None)
        name = written.name or _default_name(macro, resource, arguments)
        labels = written.labels(self._group_owners)
        return DbtTest(name, origin, macro, resource, arguments, config, labels, written.description, mistake)


def _macro_and_body(entry: Any) -> tuple[str, Any]:
    """Split an item of dbt's `data_tests` into the name of the test's macro and the mapping of its other keys.

    For a malformed item, the second value is not a mapping.
    """
    if isinstance(entry, str):
        return entry, {}
    if isinstance(entry, dict) and "test_name" in entry:
        return str(entry["test_name"]), {key: value for key, value in entry.items() if key != "test_name"}
    if isinstance(entry, dict) and len(entry) == 1:
        [(macro, body)] = entry.items()
        return macro, body or {}
    return "?", None


def _default_name(macro: str, resource: Resource, arguments: Mapping[str, Any]) -> str:
    """The name that dbt generates for a test that has none, such as `not_null_orders_id`.

    The name becomes the rule's id, so the id is the same whether `schema.yml` or the manifest is imported.
    """
    values = (re.sub(r"[^0-9a-zA-Z_]+", "_", str(each)) for key in sorted(arguments) for each in _items(arguments[key]))
    return start_of_generated_name(macro, resource) + "__".join(values)


def _items(value: Any) -> Iterator[Any]:
    yield from value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]


def _freshness(source: Mapping[str, Any], table: Mapping[str, Any]) -> dict[str, Any]:
    """The freshness settings of a dbt source's table: those of the source, overridden by the table's own.

    `freshness: null` removes the limits that the table would inherit.
    """
    limits: dict[str, Any] = {}
    column: dict[str, Any] = {}
    for layer in (source, source.get("config") or {}, table, table.get("config") or {}):
        given = layer.get("freshness", {})
        limits = limits | given if isinstance(given, dict) else {"error_after": given}
        column = {key: layer[key] for key in _FRESHNESS_KEYS if key in layer} or column
    return limits | column
