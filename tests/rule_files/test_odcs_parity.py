"""Tests of contract import and export against the tool datacontract-cli, and the ODCS JSON schemas that it ships.

The tool is installed into an environment of its own on first use.
"""

import json

import pytest
import yaml
from jsonschema import Draft201909Validator

from airflow_dq_provider.rule_files.export import exported
from benchmarks import workspace
from benchmarks.parity import odcs
from benchmarks.parity.comparison import Verdict, compare
from tests.rule_files.test_odcs_export import BOOKS

pytestmark = pytest.mark.slow


def test_imported_contracts_get_datacontract_clis_verdicts(sail, tmp_path):
    comparison = compare(odcs, [8, 14], tmp_path, sail)
    assert comparison.differences == []
    assert all(comparison.agreed[verdict] > 5 for verdict in (Verdict.PASS, Verdict.WARN, Verdict.FAIL))


@pytest.mark.parametrize(
    "schema", ["datacontract/schemas/odcs-3.1.0.schema.json", "open_data_contract_standard/schema.json"]
)
def test_the_standards_schema_accepts_exported_contracts(schema):
    environment = workspace.python_with("parity", odcs.PACKAGES, is_compiled=False).parents[1]
    [path] = environment.glob(f"lib/*/site-packages/{schema}")
    validator = Draft201909Validator(json.loads(path.read_text()))
    contracts = (yaml.safe_load(exported(book, "odcs.yaml")) for book in BOOKS.values())
    assert [error.message for contract in contracts for error in validator.iter_errors(contract)] == []
