"""A test project with one table `t` of the columns `id` and `v`, a SQLite store, and clean and quarantine outputs."""

import json

import pyarrow.parquet as pq
import yaml

from airflow_dq_provider.rules.rule import Level, TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store import Store
from tests.support.checking import rule
from tests.support.commands import dqctl

POSITIVE = rule(
    "column_values_to_be_between", "v", min_value=0, mostly=0.5, fields={"rule_id": "positive", "action": "drop"}
)
UNIQUE = rule("column_values_to_be_unique", "id", fields={"rule_id": "unique"})


class Warehouse:
    def __init__(self, folder):
        self.folder, self.config = folder, folder / "dq.yaml"
        self.clean, self.quarantine = folder / "out/clean", folder / "out/bad"
        self.store = Store(f"sqlite:///{folder}/dq.db")
        self.configure()

    def configure(self, source=None, **settings):
        table = {"path": "t.csv", "schema": "id INT, v INT", "clean": "out/clean", "quarantine": "out/bad"}
        table = {key: value for key, value in (table | (source or {})).items() if value is not None}
        self.config.write_text(yaml.safe_dump({"sources": {"t": table}, **settings}))

    def set_rules(self, *rules, depends_on=None, **table_options):
        levels = [Level(rule_level=level, depends_on=needed) for level, needed in (depends_on or {}).items()]
        self.store.import_rules(RuleBook(rules, levels, [TableOptions(**{"table_name": "t"} | table_options)]))

    def deliver(self, *rows, name="t.csv"):
        """Write the source CSV file, and return its path.

        Each row is a pair (id, v), or one number that is used for both.
        """
        pairs = (row if isinstance(row, tuple) else (row, row) for row in rows)
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("id,v\n" + "".join(f"{key},{value}\n" for key, value in pairs))
        return path

    def dqctl(self, *arguments, status=0):
        return dqctl(*arguments, "--config", self.config, status=status)

    def run(self, *options, status=0):
        printed = self.dqctl("run", "--format", "json", *options, status=status)
        return json.loads(printed) if status < 2 else printed

    def mute(self, *target):
        self.dqctl("mute", *target, "--until", "2999-01-01", "--reason", "known")

    def published(self, folder=None):
        folder = folder or self.clean
        return sorted(pq.read_table(folder)["id"].to_pylist()) if folder.exists() else None


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
