import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from airflow_dq_provider import Rule
from airflow_dq_provider.checks.descriptions import descriptions, markdown
from airflow_dq_provider.checks.parameters import Parameters
from airflow_dq_provider.checks.registry import problems_of
from airflow_dq_provider.common.errors import RuleError
from tests.support.checking import built_in_checks, rule

BETWEEN = "column_values_to_be_between"


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        (rule(BETWEEN, "x", min=1), "unknown key 'min'; did you mean 'min_value' or 'min_group_size'?"),
        (rule(BETWEEN, "x"), "give min_value, max_value or both"),
        (rule(BETWEEN, None, min_value=1), "column_name is required"),
        (rule(BETWEEN, "x", min_value="31/01/2024"), "min_value: should be a number, or a date"),
        (rule(BETWEEN, "x", min_value=1, max_value="2024-01-01"), "make them alike"),
        (rule(BETWEEN, "x", min_value=1, mostly=95), "mostly: should be less than or equal to 1"),
        (rule(BETWEEN, "x", min_value={"$PARAMETER": "2 ** 9"}), "cannot be worked out"),
        (rule("column_values_to_be_betwen", "x"), f"did you mean 'expect_{BETWEEN}'?"),
        (rule("column_values_to_match_regex", "x", regex="(a"), "regex: is not a regular expression"),
        (rule("column_values_to_match_regex", "x", regex="a{3,1}"), "regex: is not a regular expression"),
        (rule("column_to_be_fresh", "x", max_age="soon"), "max_age: should be a length of time"),
        (rule("column_to_exist", "x", fields={"action": "drop"}), "only a row check"),
        (rule("column_values_to_be_null", "x", row_condition='col("a") > 1 ^ 2'), "cannot be read from character 1"),
        (rule("column_values_to_be_of_type", "x", type_="int"), "such as IntegerType"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(row, problem):
    (found,) = problems_of(Rule.from_row(row))
    assert problem in found


@pytest.mark.parametrize(
    "row",
    [
        rule(BETWEEN, "x", min_value={"$PARAMETER": "later"}, strict_min=None, meta={}, result_format="BASIC"),
        rule("column_values_to_match_regex", "x", regex=r"[\w-.]"),
        rule("column_values_to_be_null", "x", row_condition="`it\u2019s` = 'it\u2019s' -- it\u2019s, and"),
        rule("column_values_to_match_regex", "x", regex=r"^\p{Lu}\Q(\E(?<name>a)\h$"),
    ],
)
def test_an_unusual_but_valid_rule_has_no_problems(row):
    assert problems_of(Rule.from_row(row)) == []


@pytest.mark.parametrize(
    "text", ["__import__('os')", "now().year", "'a' * 9", "[1][0]", "1 / 0", "datetime(1)", "(" * 400]
)
def test_a_parameter_is_never_run_as_python(text):
    with pytest.raises(RuleError, match="cannot be worked out"):
        Parameters({}, datetime.now(UTC)).filled({"$PARAMETER": text})


def test_the_docs_table_is_the_registrys():
    built_in = [each for each in descriptions() if each.name in built_in_checks()]
    assert all(each.meaning for each in built_in)
    assert (Path(__file__).parents[2] / "docs/checks.md").read_text().endswith(markdown(built_in)), "run `make docs`"


def test_listing_checks_imports_no_pyspark():
    code = "import sys, airflow_dq_provider.checks.descriptions as d; d.descriptions(); print('pyspark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "False\n"
