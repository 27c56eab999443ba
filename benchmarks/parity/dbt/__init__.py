"""Compare imported dbt tests with dbt itself, which runs on DuckDB, on a random project for each seed.

Even seeds import the project's manifest, and odd seeds its `schema.yml`. The tests of dbt-utils and dbt-expectations
are included if the environment variable DBT_PACKAGES names a folder that has those packages, such as the `dbt_packages`
that `dbt deps` creates.
"""

import json
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from random import Random

from airflow_dq_provider.common.exact_yaml import yaml_text
from airflow_dq_provider.rules.rule import Rule
from benchmarks import workspace
from benchmarks.parity.comparison import Case, Verdict, Verdicts
from benchmarks.parity.dbt.random_tests import columns_at, properties_file
from benchmarks.parity.tables import write_random_table

PACKAGES = ("dbt-core==1.11.17", "dbt-duckdb==1.12.0", "duckdb==2.0.1")


def write_case(seed: int, folder: Path) -> Case:
    random, now = Random(seed), datetime.now(UTC)
    sizes = {"orders": random.choice([0, 1, 2, 5, 10, 10, 20, 20]), "events": random.choice([0, 1, 5, 10, 10, 20, 20])}
    tables = {
        name: write_random_table(folder / f"{name}.parquet", random, columns_at(now), rows)
        for name, rows in sizes.items()
    }
    project = {"name": "shop", "profile": "shop", "flags": {"send_anonymous_usage_stats": False}}
    packages = []
    if installed := os.environ.get("DBT_PACKAGES"):
        (folder / "dbt_packages").symlink_to(Path(installed).resolve())
        packages = [each.name for each in Path(installed).iterdir()]
    output = {"type": "duckdb", "path": str(folder / "shop.duckdb"), "settings": {"TimeZone": "UTC"}}
    files = {
        "dbt_project.yml": project,
        "profiles.yml": {"shop": {"target": "test", "outputs": {"test": output}}},
        "models/schema.yml": properties_file(random, packages, has_empty_table=0 in sizes.values()),
    }
    (folder / "models").mkdir()
    # dbt needs a file for the model, but never runs it: the table is loaded from a Parquet file instead.
    (folder / "models" / "orders.sql").write_text("select 1")
    for name, document in files.items():
        (folder / name).write_text(yaml_text(document))
    return Case(
        seed, folder / ("models/schema.yml" if seed % 2 else "target/manifest.json"), tables, reference_date=now
    )


def their_verdicts(python: Path, cases: Sequence[Case]) -> list[Verdicts]:
    folders = [case.tables["orders"].parent for case in cases]
    workspace.run(python, "-P", Path(__file__).with_name("run_dbt.py"), *folders, folder=folders[0])
    found = (json.loads((folder / "verdicts.json").read_text()) for folder in folders)
    return [{name: Verdict(verdict) for name, verdict in each.items()} for each in found]


def check_name(rule: Rule) -> str:
    """The test's name in dbt. The id of a test that the user has named starts with its table and column."""
    return rule.rule_id.rpartition(".")[2]
