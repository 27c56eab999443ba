"""Importing dbt's tests and source freshness, from `manifest.json` or from a properties file such as `schema.yml`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from airflow_dq_provider.common.errors import UsageError, explain
from airflow_dq_provider.importers.conversion import Conversion, ImportOptions
from airflow_dq_provider.importers.dbt import manifest, properties
from airflow_dq_provider.importers.dbt.project import Project
from airflow_dq_provider.importers.dbt.rules import convert_project
from airflow_dq_provider.importers.dbt.table_names import TableNames


def recognises(document: Mapping[Any, Any]) -> bool:
    return manifest.recognises(document) or properties.recognises(document)


def convert(document: Mapping[Any, Any], origin: str, options: ImportOptions) -> Conversion:
    projects, tables = options.gathered(_properties_files)
    if origin in projects:
        return convert_project(projects[origin], tables, origin, options)
    reader = manifest if manifest.recognises(document) else properties
    try:
        project = reader.read_project(document, origin)
    except ValidationError as error:
        mistakes = explain(error)[:20]
        raise UsageError("\n  ".join([f"{origin} is not as dbt expects it. Mend these:", *mistakes])) from None
    return convert_project(project, TableNames(project.resources, options.table), origin, options)


def _properties_files(options: ImportOptions) -> tuple[dict[str, Project], TableNames]:
    """Read all the dbt properties files (such as `schema.yml`) of one import, and choose names for their tables.

    The names are chosen for all files at once, because two tables of the same name, such as the model `orders` and a
    source's table `orders`, are usually declared in different files. A file that is invalid is skipped here, and is
    reported when it is converted.
    """
    projects = {}
    for origin, document in options.documents.items():
        if properties.recognises(document) and not manifest.recognises(document):
            with suppress(ValidationError):
                projects[origin] = properties.read_project(document, origin)
    return projects, TableNames((each for project in projects.values() for each in project.resources), options.table)
