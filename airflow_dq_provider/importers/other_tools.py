"""Recognising the rule files of tools that have no importer, so that the error message can name the tool."""

from collections.abc import Mapping
from typing import Any

from airflow_dq_provider.common.errors import UsageError

_REWRITE = "Write its rules in this package's format; `dqctl checks` lists the checks"

# The kinds of file that are recognised but cannot be imported. Each entry has the top-level keys that identify such a
# file, what to call the file in the error, and the advice to give the user.
_TOOLS = [
    ({"dataset", "columns"}, "a Soda 4 contract", "Import the SodaCL 3 files, or an ODCS contract, of the same table"),
    ({"dataset", "checks"}, "a Soda 4 contract", "Import the SodaCL 3 files, or an ODCS contract, of the same table"),
    (
        {"dataContractSpecification"},
        "a contract of the Data Contract Specification",
        "Convert it to ODCS with datacontract-cli, and import that",
    ),
    ({"montecarlo"}, "a file of Monte Carlo monitors", _REWRITE),
    ({"schema_type", "columns"}, "a pandera schema", _REWRITE),
    ({"Ruleset"}, "an AWS Glue Data Quality (DQDL) ruleset", _REWRITE),
    ({"apiVersion", "kind", "spec"}, "a DQOps file, or a Kubernetes manifest", _REWRITE),
    ({"testCases"}, "an OpenMetadata test suite", _REWRITE),
    ({"version", "assertions"}, "a file of DataHub assertions", _REWRITE),
    ({"config-version"}, "dbt's project file", "Run `dbt parse`, and import target/manifest.json"),
    ({"name", "profile"}, "dbt's project file", "Run `dbt parse`, and import target/manifest.json"),
    ({"metadata", "results", "elapsed_time"}, "dbt's record of a run", "Import target/manifest.json"),
]


def refuse_other_tools(document: Mapping[Any, Any], origin: str) -> None:
    for keys, what, remedy in _TOOLS:
        if keys <= document.keys():
            raise UsageError(f"{origin} looks like {what}, which cannot be imported. {remedy}.")
