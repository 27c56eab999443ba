"""Tests of telling whether a rule was edited since a result, on the results of real runs."""

import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.web.edits import edited_fields
from tests.support.checking import frame, rule

VARIABLE = {"$PARAMETER": "share"}
KWARGS = {"value_set": [1, VARIABLE], "mostly": VARIABLE, "warn": {"mostly": {"$PARAMETER": "share + 0.1"}}}


def book_of(**kwargs):
    return RuleBook([rule("column_values_to_be_in_set", "x", **kwargs)])


@pytest.fixture
def edits(sail):
    table = frame(sail, "x double", [(1.0,)])
    (result,) = validate(book_of(**KWARGS), tables={"t": table}, spark=sail, variables={"share": "0.5"}).results
    assert result.status == "passed"
    return lambda **changes: edited_fields((book := book_of(**KWARGS | changes))[0], result, book)


def test_a_parameter_that_the_run_filled_in_is_no_edit(edits):
    assert edits() == []


def test_an_edit_beside_a_parameter_is_found(edits):
    assert edits(value_set=[True, VARIABLE]) == edits(value_set=[1, VARIABLE, 3]) == ["value_set"]
    assert edits(row_condition=VARIABLE) == ["row_condition"]
