import json

import pytest
import yaml
from pyspark.sql import SparkSession

from tests.support.commands import dqctl


class Project:
    """A temporary project with settings and rules, in which a test calls `dqctl run` and then `dqctl explain`."""

    def __init__(self, folder):
        self.folder = folder

    def set_up(self, source, rules, partition_column=None, **settings):
        rows = [{"rule_id": rule_id, **rule} for rule_id, rule in rules.items()]
        tables = [{"table_name": "t", "partition_column": partition_column}] if partition_column else []
        (self.folder / "rules.yaml").write_text(yaml.safe_dump({"rules": rows, "tables": tables}))
        (self.folder / "dq.yaml").write_text(yaml.safe_dump({"sources": {"t": source}, **settings}))

    def run(self, day="2024-01-09", status=1):
        options = ["--rules", "rules.yaml", "--reference-date", day, "--run-id", day, "--format", "json"]
        return json.loads(dqctl("run", *options, status=status))

    def explain(self, rule_id, day="2024-01-09"):
        return json.loads(dqctl("explain", day, rule_id, "--format", "json"))

    def causes(self, rule_id):
        fields = ("column", "value", "element_count", "unexpected_count")
        return [tuple(map(cause.get, fields)) for cause in self.explain(rule_id)["causes"]]


def _project_on(session, tmp_path, monkeypatch):
    monkeypatch.setattr(SparkSession, "getActiveSession", lambda: session)
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def project(sail, tmp_path, monkeypatch):
    return _project_on(sail, tmp_path, monkeypatch)


@pytest.fixture(params=[pytest.param("spark", marks=pytest.mark.spark), "sail"])
def on_both(request, tmp_path, monkeypatch):
    return _project_on(request.getfixturevalue(request.param), tmp_path, monkeypatch)
