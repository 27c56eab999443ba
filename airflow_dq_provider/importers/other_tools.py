"""Recognising the rule files of tools that have no importer, so that the error message can name the tool."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.user_files import read_text

_REWRITE = "Write its rules in this package's format; `dqctl checks` lists the checks"
_DQDL = "an AWS Glue Data Quality (DQDL) ruleset"
_SODA_CONTRACT = "a Soda 4 contract, or a contract of Soda 3"

# The kinds of file that are recognised but cannot be imported. Each entry has the top-level keys that identify such a
# file, what to call the file in the error, and the advice to give the user.
_TOOLS = [
    ({"dataset", "columns"}, _SODA_CONTRACT, "Import the SodaCL 3 files, or an ODCS contract, of the same table"),
    ({"dataset", "checks"}, _SODA_CONTRACT, "Import the SodaCL 3 files, or an ODCS contract, of the same table"),
    (
        {"dataContractSpecification"},
        "a contract of the Data Contract Specification",
        "Convert it to ODCS with datacontract-cli, and import that",
    ),
    ({"montecarlo"}, "a file of Monte Carlo monitors", _REWRITE),
    ({"schema_type", "columns"}, "a pandera schema", _REWRITE),
    ({"Ruleset"}, _DQDL, _REWRITE),
    ({"jobConfig"}, "a Checkita job", _REWRITE),
    ({"apiVersion", "kind", "spec"}, "a DQOps file, or a Kubernetes manifest", _REWRITE),
    ({"testCases"}, "an OpenMetadata test suite", _REWRITE),
    ({"version", "assertions"}, "a file of DataHub assertions", _REWRITE),
    ({"config-version"}, "dbt's project file", "Run `dbt parse`, and import target/manifest.json"),
    ({"name", "profile"}, "dbt's project file", "Run `dbt parse`, and import target/manifest.json"),
    ({"metadata", "results", "elapsed_time"}, "dbt's record of a run", "Import target/manifest.json"),
    ({"metadata", "nodes", "errors"}, "dbt's catalog", "Import target/manifest.json"),
]
# Files that are neither YAML nor JSON are known by their extension, together with a word that each such file has.
_TOOLS_OF_TEXT = [
    ((".dqdl", ".txt", ".rules"), re.compile(r"(?m)^\s*Rules\s*=\s*\["), _DQDL),
    ((".conf", ".hocon"), re.compile(r"(?m)^\s*jobConfig\b"), "a Checkita job"),
]


def refuse_other_tools(document: Mapping[Any, Any], origin: str) -> None:
    for keys, what, remedy in _TOOLS:
        if keys <= document.keys():
            _refuse(origin, what, remedy)


def refuse_text_of_other_tools(path: Path) -> None:
    for extensions, mark, what in _TOOLS_OF_TEXT:
        if path.suffix.lower() in extensions and mark.search(read_text(path)):
            _refuse(str(path), what, _REWRITE)


def _refuse(origin: str, what: str, remedy: str) -> NoReturn:
    raise UsageError(f"{origin} looks like {what}, which cannot be imported. {remedy}.")
