"""Converting a run's report into OpenLineage's data-quality facets.

This module is imported only when OpenLineage asks for a task's lineage.
"""

from collections import defaultdict
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import attrs
from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import InputDataset
from openlineage.client.facet_v2 import data_quality_assertions_dataset as assertions
from openlineage.client.facet_v2 import data_quality_metrics_input_dataset as metrics

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.rules.rule import Severity, table_key


@attrs.define
class _Assertion(assertions.Assertion):
    """OpenLineage's assertion, with the fields added that its client library lacks before version 1.47.

    Airflow 3.2's constraints files install version 1.46.
    """

    severity: str | None = None
    name: str | None = None
    description: str | None = None
    expected: str | None = None
    actual: str | None = None


def lineage_of(report: Report, settings: TaskSettings, catalog_namespace: str) -> "OperatorLineage[Any, Any]":
    names = {}
    # Name each dataset after its source's path or table. That fails if the settings use variables that only the cluster
    # knows, and the datasets then keep the names that the rules use.
    with suppress(UsageError):
        for name, source in settings.in_full().sources.items():
            in_catalog = catalog_namespace, source.table or name
            names[table_key(name)] = _file_name(source.path) if source.path else in_catalog
    row_counts = {table_key(stats.table_name): stats.input_count for stats in report.stats}
    checked = defaultdict(list)
    for result in report.results:
        if result.success is not None:
            checked[table_key(result.table_name)].append(_assertion(result))
    inputs = [
        InputDataset(
            *names.get(table, (catalog_namespace, table)),
            inputFacets={
                "dataQualityAssertions": assertions.DataQualityAssertionsDatasetFacet(assertions=table_assertions),
                "dataQualityMetrics": metrics.DataQualityMetricsInputDatasetFacet({}, rowCount=row_counts.get(table)),
            },
        )
        for table, table_assertions in checked.items()
    ]
    return OperatorLineage(inputs=inputs)


def _assertion(result: Result) -> assertions.Assertion:
    """A result as an OpenLineage assertion. The observed value is left out, as it may reveal a table's data."""
    return _Assertion(
        assertion=result.expectation_type,
        success=bool(result.success),
        column=result.column_name,
        severity="error" if result.severity is Severity.CRITICAL else "warn",
        name=result.rule_id,
        description=result.description,
        expected=exact_json.dumps(result.kwargs),
        actual=None if result.unexpected_count is None else f"{result.unexpected_count} unexpected",
    )


def _file_name(path: str) -> tuple[str, str]:
    """The dataset namespace and name of a path, by OpenLineage's naming conventions."""
    url = urlsplit(path)
    if url.scheme in ("", "file"):
        return "file", url.path if url.scheme else path
    host = url.netloc.rpartition("@")[2] if url.password else url.netloc
    if url.scheme in ("s3", "s3a", "s3n"):
        return f"s3://{host}", url.path.lstrip("/")
    return f"{url.scheme}://{host}", url.path.lstrip("/") if url.scheme == "gs" else url.path
