"""Tests of the table in docs/moving.md that maps other tools' checks to ours. tests/manual tests the code blocks."""

from pathlib import Path

import pytest
import yaml

from airflow_dq_provider import Rule, validate
from airflow_dq_provider.checks.registry import problems_of
from airflow_dq_provider.importers.sparkdq import AGGREGATE_CHECKS, ROW_CHECKS

DOCS = Path(__file__).parents[2] / "docs"
TABLE = (DOCS / "moving.md").read_text().rpartition("|---|\n")[2]
ROWS = [[cell.strip(" `") for cell in line.strip("|").split("|")] for line in TABLE.splitlines()]
EXAMPLES = [
    Rule(rule_id=name, table_name="orders", expectation_type=check, kwargs=yaml.safe_load(kwargs), tags=[tool])
    for tool, name, check, kwargs in ROWS
]
# These are the values that Checkita's metrics should have on the orders in conftest.py, worked out from each metric's
# definition. Checkita is another data-quality tool, whose rules can be imported.
METRICS = {
    "rowCount": 6, "distinctValues": 3, "approximateDistinctValues": 3, "duplicateValues": 1, "nullValues": 2,
    "emptyValues": 1, "completeness": 4 / 6, "emptiness": 2 / 6, "sequenceCompleteness": 5 / 12,
    "approximateSequenceCompleteness": 5 / 12, "minString": 0, "maxString": 4, "avgString": 2.2, "stringLength": 3,
    "stringInDomain": 3, "stringOutDomain": 2, "stringValues": 2, "regexMatch": 3, "regexMismatch": 2,
    "formattedDate": 5, "formattedNumber": 3, "castedNumber": 0, "minNumber": -1, "maxNumber": 10, "sumNumber": 15,
    "avgNumber": 3, "stdNumber": 16.4**0.5, "numberInDomain": 2, "numberOutDomain": 3, "numberValues": 1,
    "numberLessThan": 1, "numberGreaterThan": 2, "numberBetween": 2, "numberNotBetween": 2, "medianValue": 1,
    "firstQuantile": 0, "thirdQuantile": 5, "getQuantile": 8, "getPercentile": 0.8, "columnEq": 1, "dayDistance": 5,
    "levenshteinDistance": 3, "coMoment": -100.625, "covariance": -100.625 / 4, "covarianceBessel": -100.625 / 3,
}  # fmt: skip


def test_every_example_is_a_valid_rule():
    assert {rule.rule_id: problems for rule in EXAMPLES if (problems := problems_of(rule))} == {}


def test_the_table_has_all_of_sparkdqs_checks():
    listed = [name for tool, name, *_ in ROWS if tool == "SparkDQ"]
    assert sorted(listed) == sorted(ROW_CHECKS | AGGREGATE_CHECKS)
    assert len(listed) == 33


@pytest.mark.spark
def test_every_example_runs_and_checkitas_metrics_have_their_values(shop, spark):
    results = validate(EXAMPLES, shop, spark=spark, settings={"allow_sql_queries": True}).results
    assert {result.rule_id: result.message for result in results if result.status == "error"} == {}
    assert {r.rule_id: float(r.observed_value) for r in results if r.rule_id in METRICS} == pytest.approx(METRICS)
