"""Helpers for the lakehouse tests: a project that runs on Sail, and Delta and Iceberg tables to check.

The tables are written and read back by `deltalake` and `pyiceberg`, independently of the code under test.
"""

import json
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable

from airflow_dq_provider.engine.runtime import session
from tests.support.warehouse import Warehouse

MONDAY, TUESDAY = "2024-01-29", "2024-01-30"


@contextmanager
def sharing(sail):
    """Make `dqctl --spark sail` reuse the given Sail session, to save starting a server for each command."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(session, "start_sail", lambda _: sail)
        patch.setattr(type(sail), "stop", lambda _: None)
        yield


class Lake(Warehouse):
    def configure(self, source=None, **settings):
        super().configure({"path": "t", "schema": None, "clean": None, "quarantine": None} | (source or {}), **settings)

    def run(self, *options, status=0):
        return super().run("--spark", "sail", *options, status=status)

    def failing_ids(self, run_id, rule_id):
        printed = self.dqctl("rows", run_id, rule_id, "--spark", "sail", "--format", "json")
        return sorted(row["id"] for row in json.loads(printed)["rows"])


def rows(*values, day=MONDAY):
    """Return an Arrow table with a row for each value: `v` is the value, and `id` is its absolute value."""
    return pa.table({"id": [*map(abs, values)], "v": [*values], "day": [day] * len(values)})


class Delta:
    format = "delta"

    def __init__(self, folder, first):
        self.path = f"{folder}/t"
        write_deltalake(self.path, first, partition_by=["day"])

    def append(self, more):
        write_deltalake(self.path, more, mode="append")

    def delete(self, condition):
        DeltaTable(self.path).delete(condition)

    def update(self, key, value):
        DeltaTable(self.path).update(new_values={"v": value}, predicate=f"id = {key}")

    def compact(self):
        assert DeltaTable(self.path).optimize.compact()["numFilesRemoved"]

    def rename(self, old, new):
        """Rename a column by writing the commit that Delta's jar would, because `deltalake` cannot rename one."""
        log = sorted(Path(self.path).glob("_delta_log/*.json"))
        actions = [json.loads(line) for line in log[0].read_text().splitlines()]
        metadata = next(action["metaData"] for action in actions if "metaData" in action)
        schema = json.loads(metadata["schemaString"])
        for number, field in enumerate(schema["fields"], 1):
            field["metadata"] = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": field["name"]}
            field["name"] = new if field["name"] == old else field["name"]
        mapping = {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "3"}
        commit = [
            {"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}},
            {"metaData": metadata | {"schemaString": json.dumps(schema), "configuration": mapping}},
        ]
        log[0].with_stem(f"{len(log):020}").write_text("\n".join(map(json.dumps, commit)))

    @property
    def version(self):
        return DeltaTable(self.path).version()


class Iceberg:
    format = "iceberg"

    def __init__(self, folder, first):
        self.path = f"{folder}/t"
        catalog = SqlCatalog("c", uri="sqlite:///:memory:")
        catalog.create_namespace("n")
        self.table = catalog.create_table(
            "n.t", first.schema, location=self.path if "://" in self.path else f"file://{self.path}"
        )
        self.append(first)

    def append(self, more, **options):
        self.table.append(more, **options)

    def delete(self, condition):
        self.table.delete(condition)

    def update(self, key, value):
        self.table.overwrite(pa.table({"id": [key], "v": [value], "day": [MONDAY]}), f"id = {key}")

    def compact(self):
        self.table.overwrite(self.table.scan().to_arrow())

    def rename(self, old, new):
        self.table.update_schema().rename_column(old, new).commit()

    @property
    def version(self):
        return self.table.current_snapshot().snapshot_id


def read_back(table_format, path):
    """Read a table with `deltalake` or `pyiceberg`. Return its rows sorted by `id`, and how many commits wrote rows."""
    if table_format == "delta":
        table = DeltaTable(path)
        found, commits = table.to_pyarrow_table(), sum("TBLPROP" not in each["operation"] for each in table.history())
    else:
        table = StaticTable.from_metadata(str(path))
        found, commits = table.scan().to_arrow(), len(table.snapshots())
    return found.sort_by("id").to_pylist(), commits
