import json
from pathlib import Path

import pytest
import yaml

from airflow_dq_provider import load_rules, validate
from airflow_dq_provider.importers.sparkdq import AGGREGATE_CHECKS, ROW_CHECKS

CONFIG = Path(__file__).parent / "samples" / "sparkdq.yaml"

# These are the numbers of failing rows, by check id, that the tool SparkDQ 0.11.3 itself reports for the test's config
# on the orders in conftest.py.
FAILING_ROWS = {
    "null_one": 1, "null_two": 3, "not_null_one": 4, "not_null_two": 5, "exactly_one": 3, "in_one": 2, "not_in_one": 1,
    "min": 2, "min_inclusive": 1, "max": 2, "max_two": 3, "between": 3, "between_two": 3, "date_min": 3,
    "date_max_of_time": 2, "date_between": 2, "time_min": 2, "time_min_of_date": 3, "time_max": 2, "time_between": 2,
    "min_length": 1, "max_length": 2, "length": 2, "regex": 1, "regex_or_null": 4, "less": 4, "greater": 4,
}  # fmt: skip
PASSING = {
    "count_min", "count_exact", "count_between", "present", "schema_loose", "mostly_complete", "unique_rows",
    "unique_pair", "distinct_ratio", "fresh",
}  # fmt: skip
# SparkDQ finds no failing row for these two checks, although its documentation says that a row fails if any column
# does. The import follows the documentation.
AS_DOCUMENTED = {"in_two": 3, "not_in_two": 2}


@pytest.fixture
def convert(write):
    return lambda **check: load_rules(write("checks.json", json.dumps({"checks": [check]})), table="orders")


def test_the_sample_uses_every_check():
    assert {check["check"] for check in yaml.safe_load(CONFIG.read_text())} == {*ROW_CHECKS, *AGGREGATE_CHECKS}


@pytest.mark.spark
def test_converted_checks_answer_as_sparkdq_does(shop, spark):
    results = validate(load_rules(CONFIG, table="orders"), shop, spark=spark).results
    assert {r.rule_id: r.message for r in results if r.status == "error"} == {}
    counts = FAILING_ROWS | AS_DOCUMENTED | {"customer.not_null": 1}
    assert {r.rule_id: r.unexpected_count for r in results if r.rule_id in counts} == counts
    assert {r.rule_id for r in results if r.success} == PASSING | {"customer"}


def test_only_a_critical_row_check_drops_rows():
    rules = {rule.rule_id: (rule.severity, rule.action) for rule in load_rules(CONFIG, table="orders")}
    assert [rules[name] for name in ("null_one", "null_two", "complete")] == [
        ("critical", "drop"),
        ("warning", "report"),
        ("critical", "report"),
    ]


@pytest.mark.spark
def test_names_and_values_stay_text(convert, spark):
    odd = r"\' OR true --${spark.app.name}"
    table = spark.createDataFrame([(odd, 1), ("other", 1)], "`a``b c` string, n int")
    rules = convert(check="is-contained-in-check", allowed_values={"a`b c": [odd], "n": [1]})
    [result] = validate(rules, {"orders": table}, spark=spark).results
    assert result.unexpected_count == 1, result.message


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ({"check": "nul-check"}, "did you mean 'null-check'"),
        ({"check": "null-check", "column": "a"}, "did you mean 'columns'"),
        ({"check": "date-min-check", "columns": ["a"], "min-value": "1/2/2024"}, "min_value: should be a valid date"),
        ({"check": "column-less-than-check", "column": "a", "limit": "1) OR (true"}, "brackets"),
    ],
)
def test_a_check_that_cannot_be_carried_over_says_why(convert, check, cause):
    [rule] = convert(**check)
    assert cause in " ".join(rule.unreadable.values())
