"""Tests of the checks and kwargs that exist so that rules imported from other tools keep their meaning."""

from datetime import UTC, date, datetime

import pytest

from tests.support.checking import FAILED, PASSED, error, frame, mismatches, rule, unexpected

ROWS = [
    (1, "a", date(2024, 1, 1), datetime(2024, 1, 1, 6, tzinfo=UTC)),
    (2, "b", date(2024, 1, 2), datetime(2999, 1, 1, tzinfo=UTC)),
    (3, None, None, None),
    (4, "b", None, None),
]
FRESH, SCHEMA = "column_to_be_fresh", "table_schema_to_match"
NOT_NAMED, NOT_IN = "table_columns_to_not_be_named", "compound_columns_to_not_exist_in_table"
ALL_COLUMNS = {"id": ["bigint", "int"], "Code": None, "day": "date", "at": "timestamp"}
IN_REGION = {"$PARAMETER": "code = '${code}' AND at > TIMESTAMP '${reference_date}'"}

CASES = {
    "freshness": [
        (rule(FRESH, "at", max_age="1d"), FAILED),
        (rule(FRESH, "at", max_age="1d", ignore_future=False), PASSED),
        (rule(FRESH, "at", max_age="1d", as_of="2024-01-02T06:00:00"), PASSED),
        (rule(FRESH, "at", max_age="1d", as_of="2024-01-02T06:00:00-01:00"), FAILED),
        (rule(FRESH, "day", max_age="13h"), FAILED),
        (rule(FRESH, "day", max_age="13h", whole_days=True), PASSED),
        (rule(FRESH, "day", max_age="12h", whole_days=True), FAILED),
    ],
    "schemas": [
        (rule(SCHEMA, columns=ALL_COLUMNS), PASSED),
        (rule(SCHEMA, columns=ALL_COLUMNS, exact_case=True), FAILED | {"message": "missing: Code"}),
        (rule(SCHEMA, columns=ALL_COLUMNS | {"id": ["date", "long"]}), FAILED | {"message": "not date or long"}),
        (rule(SCHEMA, columns=ALL_COLUMNS | {"note": "string"}, optional=["note", "id"]), PASSED),
        (rule(SCHEMA, columns=ALL_COLUMNS | {"id": "string"}, optional=["id"]), FAILED),
        (rule(NOT_NAMED, names=["cod", "i?", "[i]d", "*x*"]), PASSED),
        (rule(NOT_NAMED, names=["x", "C*"]), FAILED | {"message": "named C*"}),
        (rule(NOT_NAMED, names=["C*"], exact_case=True), PASSED),
    ],
    "keys_that_must_not_exist": [
        (rule(NOT_IN, column_list=["code"], other_table="banned"), unexpected(2)),
        (rule(NOT_IN, column_list=["id", "code"], other_table="banned"), unexpected(1)),
    ],
    "one_quantile": [
        (rule("column_quantile_to_be_between", "id", quantile=0.5, must_be="= 2"), PASSED),
        (rule("column_quantile_to_be_between", "id", quantile=0.51, max_value=2), FAILED | {"observed_value": 3}),
    ],
    "no_groups": [
        (rule("column_max_to_be_between", "id", row_condition="id > 9", group_by="code"), FAILED),
        (rule("column_max_to_be_between", "id", row_condition="id > 9", group_by="code", allow_no_groups=True), PASSED),
    ],
    "variables_in_text": [
        (rule("table_row_count_to_equal", value=1, row_condition=IN_REGION), PASSED),
        (rule("table_row_count_to_equal", value=1, row_condition={"$PARAMETER": "code = '${odd}'"}), error("quotes")),
        (rule("table_row_count_to_equal", value=1, row_condition={"$PARAMETER": "'${HOME}' = ''"}), error("--var")),
    ],
}


@pytest.mark.parametrize("subject", CASES)
@pytest.mark.parametrize("engine", ["sail", pytest.param("spark", marks=pytest.mark.spark)])
def test_each_check_and_kwarg_gives_the_expected_result(request, engine, subject):
    session = request.getfixturevalue(engine)
    tables = {
        "t": frame(session, "id INT, code STRING, day DATE, at TIMESTAMP", ROWS),
        "banned": frame(session, "id INT, code STRING", [(2, "b"), (2, "b"), (3, None)]),
    }
    variables = {"code": "b", "odd": "x' OR 'a' = 'a"}
    assert mismatches(session, CASES[subject], tables, variables=variables, reference_date="2024-01-03T12:00:00") == []
