"""Tests of the checks that aggregate groups of rows, or compare the distinct rows of two tables."""

import pytest

from tests.support.checking import FAILED, PASSED, error, frame, mismatches, rule

ENGINES = ["sail", pytest.param("spark", marks=pytest.mark.spark)]
NAN = float("nan")


def tables(session):
    here = [("a", 1, 0.12344996), ("a", 1, 0.12344996), ("b", 2, NAN), (None, 3, None)]
    there = [("a", 1, 0.1235), ("b", 2, NAN), (None, 3, None), ("c", 3, 1e40), ("c", 4, None)]
    return {
        "t": frame(session, "kind STRING, n INT, x DOUBLE", here),
        "u": frame(session, "KIND STRING, n LONG, x DOUBLE", there),
        "narrow": frame(session, "n INT", [(1,), (2,), (3,)]),
    }


@pytest.mark.parametrize("engine", ENGINES)
def test_a_summary_is_taken_over_the_groups_of_one_table_or_two(request, engine):
    session = request.getfixturevalue(engine)

    def summary(text, expected, **kwargs):
        made = rule("group_summary_to_be_between", summary=text, max_value=2, **kwargs)
        return made, (PASSED if expected <= 2 else FAILED) | {"observed_value": expected}

    cases = [
        summary("count(*)", 3, keys=["kind"]),
        summary("max(here)", 3, keys=["n % 2"], row_condition="n < 9"),
        summary("count_if(here)", 1, keys=["kind"], expression="sum(n) > 2"),
        summary("sum(here)", 0, row_condition="n > 9"),
        summary("sum(abs(coalesce(here, 0) - there))", 3, keys=["kind"], other_table="u"),
        summary("count(here + there)", 2, keys="n", other_keys="n - 1", other_table="narrow"),
        summary("max(there - here)", -2, other_table="u", other_row_condition="kind = 'c'"),
        (rule("group_summary_to_be_between", summary="max(n)", max_value=1), error("summary")),
        (rule("group_summary_to_be_between", summary="max(here)", expression="sum(rand())"), error("expression")),
        (rule("group_summary_to_be_between", summary="max(here)", other_keys=["n"]), error("other_table")),
    ]
    assert mismatches(session, cases, tables(session)) == []


@pytest.mark.parametrize("engine", ENGINES)
def test_distinct_rows_are_compared_without_a_key(request, engine):
    session = request.getfixturevalue(engine)

    def compared(only_here, only_there, rows=0, **kwargs):
        found = {"only_here": only_here, "only_in_other": only_there}
        status = FAILED if only_here or only_there else PASSED
        made = rule("distinct_rows_to_match_other_table", **{"other_table": "u", **kwargs})
        return made, status | {"observed_value": found, "unexpected_count": rows}

    cases = [
        compared(1, 3, rows=2),
        compared(0, 2, exclude_columns=["X"]),
        compared(1, 3, rows=2, round_to=4),
        compared(0, 2, round_to=[6, 4]),
        compared(0, 1, column_list=["x"], round_to=2),
        compared(0, 0, column_list=["n"], other_table="narrow"),
        compared(0, 1, column_list=["n"], other_table="narrow", row_condition="n > 1"),
        (rule("distinct_rows_to_match_other_table", other_table="narrow"), error("no column 'kind'")),
    ]
    assert mismatches(session, cases, tables(session)) == []


def test_an_aggregate_that_is_null_passes_only_with_allow_null(sail):
    def mean(**kwargs):
        return rule("aggregate_to_be_between", expression="avg(x)", min_value=0, **kwargs)

    cases = [
        (mean(row_condition="n = 3"), FAILED),
        (mean(row_condition="n = 3", allow_null=True), PASSED),
        (mean(allow_null=True), FAILED),
    ]
    assert mismatches(sail, cases, tables(sail)) == []


def test_text_that_is_no_number_does_not_match_a_null_after_rounding(sail):
    both = {"t": frame(sail, "x STRING", [("1.001",), ("oops",)]), "u": frame(sail, "x DOUBLE", [(1.0,), (None,)])}
    made = rule("distinct_rows_to_match_other_table", other_table="u", round_to=2)
    assert mismatches(sail, [(made, FAILED | {"observed_value": {"only_here": 1, "only_in_other": 1}})], both) == []


def test_rounding_does_not_let_a_boolean_be_compared_with_a_number(sail):
    both = {"t": frame(sail, "x BOOLEAN", [(True,)]), "u": frame(sail, "x DOUBLE", [(1.0,)])}
    made = rule("distinct_rows_to_match_other_table", other_table="u", round_to=2)
    assert mismatches(sail, [(made, error("compare columns of one kind"))], both) == []
