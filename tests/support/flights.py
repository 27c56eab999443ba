"""Compare a run of the demo's flights rules with the expected results, which were computed separately with DuckDB."""

import json

import pytest

from tests.support.processes import ROOT

RULES = ROOT / "demo/flights_rules.csv"
EXPECTED = json.loads((ROOT / "tests/data/flights_expected.json").read_text())


def assert_expected(rows, rule_ids=EXPECTED):
    found = {row["rule_id"]: row for row in rows}
    assert sorted(row["rule_id"] for row in rows) == sorted(rule_ids)
    for rule_id in rule_ids:
        expected = EXPECTED[rule_id]
        assert {name: found[rule_id][name] for name in expected} == pytest.approx(expected, rel=1e-9), rule_id
