# mypy: disable-error-code="import-not-found"
"""A script for Soda's own environment: it runs the scans that a JSON file lists, and prints each check's verdict."""

import json
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
from ruamel.yaml import YAML
from soda.scan import Scan

_BEST_FIRST = ["pass", "warn", "fail", "error"]


def one_check_each(document: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Split a SodaCL document into one document for each check, and yield each with the check's name.

    Checks must be scanned separately. Within one scan, Soda gives two checks the same measured value if they differ
    only in their `invalid` keys, and one failing query leaves other checks without a verdict.
    """
    shared = {header: content for header, content in document.items() if not header.startswith(("checks", "for each"))}
    for header, content in document.items():
        if header in shared:
            continue
        for item in content if isinstance(content, list) else content["checks"]:
            (config,) = item.values()
            alone = [item] if isinstance(content, list) else content | {"checks": [item]}
            yield config["name"], shared | {header: alone}


def verdict_of(connection: Any, document: dict[str, Any], variables: dict[str, str]) -> dict[str, Any]:
    scan = Scan()
    scan.add_duckdb_connection(connection)
    scan.set_data_source_name("duckdb")
    scan.disable_telemetry()
    scan.add_variables(variables)
    scan.add_sodacl_yaml_str(json.dumps(document, ensure_ascii=False))
    scan.execute()
    # Soda logs an error when the query of a user-defined metric (named `mine` here) gives NULL. That error is ignored,
    # so that the check is treated like any other whose metric is null.
    errors = [log for log in scan.get_error_logs() if not log.message.startswith("Metrics '\"mine")]
    verdicts, lacks_value = ["error"] * bool(errors), False
    for check in scan._checks:
        value = getattr(check, "check_value", None)
        if check.outcome is None or value != value:
            lacks_value = True
            verdicts.append("fail" if getattr(check.check_cfg, "fail_threshold_cfg", True) else "warn")
        else:
            verdicts.append(check.outcome.value)
    return {"verdict": max(verdicts, key=_BEST_FIRST.index), "lacks_value": lacks_value}


def verdicts_of(file: str, tables: dict[str, str], variables: dict[str, str]) -> dict[str, Any]:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    for name, path in tables.items():
        connection.read_parquet(path).create(name)
    document = YAML(typ="safe").load(Path(file))
    return {name: verdict_of(connection, alone, variables) for name, alone in one_check_each(document)}


if __name__ == "__main__":
    logging.disable()
    print(json.dumps([verdicts_of(**scan) for scan in json.loads(Path(sys.argv[1]).read_text())]))
