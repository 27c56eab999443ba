import json

import pytest

from airflow_dq_provider import load_rules, validate

BETWEEN = "expect_column_values_to_be_between"
OLD_SUITE = {
    "expectation_suite_name": "orders",
    "ge_cloud_id": None,
    "data_asset_type": None,
    "evaluation_parameters": {"most": 5},
    "meta": {"great_expectations_version": "0.18.22"},
    "expectations": [
        {
            "expectation_type": BETWEEN,
            "kwargs": {"column": "qty", "max_value": {"$PARAMETER": "most"}, "parse_strings_as_datetimes": False},
            "meta": {"ticket": 12},
        },
        {
            "expectation_type": BETWEEN,
            "kwargs": {
                "column": "price",
                "max_value": {"$PARAMETER": "most * 2"},
                "row_condition": 'col("state")=="new"',
                "condition_parser": "great_expectations__experimental__",
                "result_format": "BASIC",
            },
            "meta": {},
        },
    ],
}
NEW_SUITE = {
    "name": "orders",
    "id": "5d1c",
    "notes": None,
    "meta": {"great_expectations_version": "1.25.0"},
    "expectations": [
        {
            "type": BETWEEN,
            "id": "77e0",
            "kwargs": {"column": "qty", "min_value": 0.0, "mostly": 0.8},
            "meta": {},
            "severity": "warning",
            "description": "No returns",
        },
        {
            "type": "expect_column_values_to_be_unique",
            "kwargs": {
                "column": "id",
                "row_condition": {"type": "comparison", "column": {"name": "qty"}, "operator": ">", "parameter": 1},
            },
        },
    ],
}


@pytest.mark.spark
def test_suites_of_both_versions_keep_their_meaning(write, shop, spark):
    rules = [rule for suite in (OLD_SUITE, NEW_SUITE) for rule in load_rules(write("suite.json", json.dumps(suite)))]
    rules = [rule.model_copy(update={"rule_id": str(number)}) for number, rule in enumerate(rules)]
    results = sorted(validate(rules, shop, spark=spark).results, key=lambda result: result.rule_id)
    assert [(r.status, r.element_count, r.unexpected_count, r.severity) for r in results] == [
        ("failed", 6, 1, "critical"),
        ("failed", 2, 1, "critical"),
        ("passed", 6, 1, "warning"),
        ("failed", 2, 2, "critical"),
    ]


def test_the_given_table_replaces_the_suites_name(write):
    assert load_rules(write("old.json", json.dumps(OLD_SUITE)), table="sales")[0].table_name == "sales"


def test_an_expectations_meta_and_description_are_kept(write):
    old = load_rules(write("old.json", json.dumps(OLD_SUITE)))[0]
    assert (old.column_name, old.kwargs) == ("qty", {"max_value": 5, "meta": {"ticket": 12}})
    assert load_rules(write("new.json", json.dumps(NEW_SUITE)))[0].description == "No returns"


def test_a_parameter_that_the_suite_lacks_is_left_for_the_run(write):
    rule = load_rules(write("suite.json", json.dumps({**OLD_SUITE, "evaluation_parameters": None})))[0]
    assert rule.kwargs["max_value"] == {"$PARAMETER": "most"}


@pytest.mark.parametrize(
    "kwargs",
    [{"auto": True}, {"parse_strings_as_datetimes": True}, {"row_condition": "b != 1", "condition_parser": "pandas"}],
)
def test_what_would_change_its_meaning_is_a_mistake(write, kwargs):
    expectation = {"expectation_type": "expect_column_values_to_be_increasing", "kwargs": {"column": "a", **kwargs}}
    [rule] = load_rules(write("suite.json", json.dumps({**OLD_SUITE, "expectations": [expectation]})))
    assert list(rule.unreadable) == list(kwargs)[:1]
