# mypy: disable-error-code="import-not-found"
"""A script for dbt's own environment: it tests each project folder given, and writes a `verdicts.json` into it."""

import json
import sys
from pathlib import Path
from typing import Any

import duckdb
from dbt.cli.main import dbtRunner

_FRESHNESS_VERDICTS = {"pass": "pass", "warn": "warn", "error": "fail"}


def verdicts_of(project: Path) -> dict[str, str]:
    with duckdb.connect(project / "shop.duckdb") as database:
        for file in project.glob("*.parquet"):
            database.read_parquet(str(file)).create(file.stem)

    def run(*command: str, manifest: Any = None) -> Any:
        places = ["--project-dir", str(project), "--profiles-dir", str(project)]
        done = dbtRunner(manifest).invoke([*command, *places, "--log-level", "none", "--log-level-file", "error"])
        if done.exception:
            raise done.exception
        return done.result

    manifest = run("parse")
    verdicts = {each.node.name: str(each.status) for each in run("test", "--no-write-json", manifest=manifest)}
    for each in run("source", "freshness", "--no-write-json", manifest=manifest):
        name = f"source_freshness_{each.node.source_name}_{each.node.name}"
        verdicts[name] = _FRESHNESS_VERDICTS.get(str(each.status), "error")
    return verdicts


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        (folder / "verdicts.json").write_text(json.dumps(verdicts_of(folder)))
