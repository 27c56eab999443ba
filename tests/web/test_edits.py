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
def result(sail):
    table = frame(sail, "x double", [(1.0,)])
    (result,) = validate(book_of(**KWARGS), tables={"t": table}, spark=sail, variables={"share": "0.5"}).results
    assert result.status == "passed"
    return result


@pytest.fixture
def edits(result):
    return lambda **changes: edited_fields((book := book_of(**KWARGS | changes))[0], result, book)


def test_a_parameter_that_the_run_filled_in_is_no_edit(edits):
    assert edits() == []


def test_an_edit_beside_a_parameter_is_found(edits):
    assert edits(value_set=[True, VARIABLE]) == edits(value_set=[1, VARIABLE, 3]) == ["value_set"]
    assert edits(row_condition=VARIABLE) == ["row_condition"]


def test_an_edit_inside_a_parameter_is_found(edits):
    assert edits(mostly={"$PARAMETER": "share / 2"}) == ["mostly"]
    assert edits(warn={"mostly": {"$PARAMETER": "share + 0.2"}}) == ["warn"]


def test_a_parameter_that_is_replaced_by_its_last_value_is_an_edit(edits):
    assert edits(mostly=0.5) == ["mostly"]


def test_a_result_from_before_parameters_were_recorded_shows_no_edit_of_them(result):
    book = book_of(**KWARGS)
    assert edited_fields(book[0], result.model_copy(update={"unfilled_kwargs": None}), book) == []
