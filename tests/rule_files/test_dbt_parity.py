"""Tests that imported dbt tests get the same verdicts as in dbt itself, which is installed on first use."""

import pytest

from benchmarks.parity import dbt
from benchmarks.parity.comparison import Verdict, compare

pytestmark = pytest.mark.slow


def test_a_manifest_and_a_properties_file_get_dbts_verdicts(sail, tmp_path):
    comparison = compare(dbt, [0, 1], tmp_path, sail)
    assert comparison.differences == []
    assert all(comparison.agreed[verdict] > 5 for verdict in (Verdict.PASS, Verdict.WARN, Verdict.FAIL))
