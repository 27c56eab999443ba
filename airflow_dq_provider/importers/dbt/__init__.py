"""Importing dbt's tests and source freshness, from `manifest.json` or from a properties file such as `schema.yml`."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from airflow_dq_provider.common.errors import UsageError, explain
from airflow_dq_provider.importers.conversion import Conversion, ImportOptions
from airflow_dq_provider.importers.dbt import manifest, properties
from airflow_dq_provider.importers.dbt.rules import converted


def recognises(document: Mapping[Any, Any]) -> bool:
    return manifest.recognises(document) or properties.recognises(document)


def convert(document: Mapping[Any, Any], origin: str, options: ImportOptions) -> Conversion:
    reader = manifest if manifest.recognises(document) else properties
    try:
        project = reader.read_project(document, origin)
    except ValidationError as error:
        mistakes = explain(error)[:20]
        raise UsageError("\n  ".join([f"{origin} is not as dbt expects it. Mend these:", *mistakes])) from None
    return converted(project, origin, options)
