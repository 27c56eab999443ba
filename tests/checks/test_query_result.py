"""Tests of `expect_query_result_to_be_between`, which judges the single value that a SQL query returns."""

import pytest

from tests.support.checking import FAILED, PASSED, error, frame, mismatches, rule


@pytest.mark.parametrize("engine", ["sail", pytest.param("spark", marks=pytest.mark.spark)])
def test_the_one_value_of_a_query_is_judged(request, engine):
    session = request.getfixturevalue(engine)
    tables = {"t": frame(session, "n INT, secret STRING", [(1, "a"), (2, "b"), (4, "c")])}

    def query(text, **bounds):
        return rule("query_result_to_be_between", query=text, **bounds)

    cases = [
        (query("SELECT sum(n) FROM {batch}", max_value=7), PASSED | {"observed_value": 7}),
        (query("SELECT sum(n) FROM {batch}", max_value=7, strict_max=True), FAILED),
        (query("SELECT count(*) > 2 FROM t", min_value=1), PASSED | {"observed_value": 1}),
        (query("SELECT DATE '2024-01-31'", min_value="2024-02-01"), FAILED),
        (query("SELECT n FROM {batch} WHERE n > 9", min_value=0), FAILED | {"observed_value": None}),
        (query("SELECT max(secret) FROM {batch}"), {"observed_value": "***"}),
        (query("SELECT n FROM {batch}", min_value=0), error("several rows")),
        (query("SELECT min(n), max(n) FROM {batch}", min_value=0), error("2 columns")),
    ]
    assert mismatches(session, cases, tables, settings={"allow_sql_queries": True}) == []
    assert mismatches(session, [(cases[0][0], error("allow_sql_queries"))], tables) == []
