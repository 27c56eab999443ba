"""Tests of the checks that data contracts need: logical types, multiples, unique elements and missing values."""

import json
from datetime import date
from decimal import Decimal

import pytest

from tests.support.checking import FAILED, PASSED, error, frame, mismatches, rule, unexpected

INFINITY, NAN = float("inf"), float("nan")


@pytest.fixture(params=["sail", pytest.param("spark", marks=pytest.mark.spark)])
def session(request):
    return request.getfixturevalue(request.param)


def of_type(column, *types, **kwargs):
    return rule("column_values_to_be_of_logical_type", column, types=types, **kwargs)


def test_a_declared_type_must_be_of_the_family(session):
    ddl = "n BIGINT, whole DOUBLE, part DECIMAL(4,1), digits STRING, day DATE, clock STRING, empty STRING"
    rows = [(1, 2.0, Decimal("1.5"), "20240131", date(2024, 1, 1), "08:30:00", None)]
    rows += [(2, None, Decimal("2.0"), "20240132", None, "24:30", None)]
    cases = [
        (of_type("n", "number"), PASSED),
        (of_type("n", "string"), FAILED | {"message": "the type is bigint, not string"}),
        (of_type("whole", "integer"), PASSED),
        (of_type("part", "integer"), unexpected(1)),
        (of_type("digits", "integer"), unexpected(2)),
        (of_type("digits", "date", "string", strftime_format="%Y%m%d"), unexpected(1)),
        (of_type("day", "timestamp"), FAILED),
        (of_type("day", "timestamp", "date", strftime_format="%d/%m/%Y"), PASSED),
        (of_type("clock", "time"), unexpected(1)),
        (of_type("empty", "date"), FAILED),
    ]
    assert mismatches(session, cases, {"t": frame(session, ddl, rows)}) == []


def test_in_text_files_each_value_must_read_as_the_type(session, tmp_path):
    (tmp_path / "t.csv").write_text(
        "zip,n,day,flag,empty,clock\n007,1,2024-01-31,1,,08:30:00\n8,x,2024-02-30,no,,09:00:00\n"
    )
    records = [{"n": 1, "at": "2024-01-31T08:00:00Z", "labels": {"a": "b"}}, {"n": 1.5, "at": "soon"}]
    (tmp_path / "j.json").write_text("\n".join(map(json.dumps, records)))
    cases = [
        (of_type("zip", "string"), PASSED),
        (of_type("zip", "integer"), PASSED),
        (of_type("zip", "date"), unexpected(2)),
        (of_type("n", "number"), unexpected(1)),
        (of_type("day", "date"), unexpected(1)),
        (of_type("flag", "boolean"), PASSED),
        (of_type("empty", "timestamp"), PASSED),
        (of_type("clock", "time"), PASSED),
        (of_type("n", "string", table="j"), unexpected(2)),
        (of_type("n", "integer", table="j"), unexpected(1)),
        (of_type("at", "timestamp", table="j"), unexpected(1)),
        (of_type("labels", "map", table="j"), PASSED),
    ]
    assert mismatches(session, cases, {"t": str(tmp_path / "t.csv"), "j": str(tmp_path / "j.json")}) == []


def test_multiples_are_judged_by_their_decimal_digits(session):
    rows = [(10, 0.3, 0.3, Decimal("0.75"), "0.30"), (-15, 19.99, 19.99, Decimal("0.80"), "x")]
    rows += [(2**63 - 1, NAN, INFINITY, None, "0.35"), (None, 0.1 + 0.2, None, Decimal("-1.50"), None)]
    table = frame(session, "n BIGINT, d DOUBLE, f FLOAT, m DECIMAL(5,2), s STRING", rows)
    steps = [("n", 5, 1), ("n", 2.5, 1), ("n", 0.5, 0), ("d", 0.01, 2), ("d", 0.1, 3), ("f", 0.01, 1), ("m", 0.25, 1)]
    cases = [
        (rule("column_values_to_be_multiple_of", column, step=step), unexpected(count))
        for column, step, count in [*steps, ("m", 0.001, 0), ("s", 0.1, 2)]
    ]
    cases.append((rule("column_values_to_be_multiple_of", "n", step=0), error("should be above 0")))
    assert mismatches(session, cases, {"t": table}) == []


def test_nested_values_are_judged_within_their_parent(session):
    ddl = (
        "tags ARRAY<STRING>, items ARRAY<STRUCT<sku: STRING, sizes: ARRAY<DOUBLE>>>, home STRUCT<city: STRING, n: INT>"
    )
    rows = [
        (["a", "b"], [{"sku": "x", "sizes": [1.0]}, {"sku": "x", "sizes": [1.0, 2.0]}], {"city": "N/A", "n": 1}),
        (["a", "a"], [{"sku": "x", "sizes": [0.0, -0.0]}, None], {"city": None, "n": 1}),
        ([None, None], [{"sku": None, "sizes": None}], {"city": "Oslo", "n": 1}),
        ([], [], None),
        (None, None, None),
    ]
    unique, not_null = "column_values_to_have_unique_elements", "column_values_to_not_be_null"
    cases = [
        (rule(unique, "tags"), unexpected(2)),
        (rule(unique, "items"), unexpected(0)),
        (rule(unique, "items", field="sku"), unexpected(1)),
        (rule(unique, "items[].sizes"), unexpected(1)),
        (rule(unique, "items", field="sizes[]"), error("another array")),
        (rule(unique, "home"), error("needs an array")),
        (rule(not_null, "home.city"), unexpected(3)),
        (rule(not_null, "home.city", ignore_null_parent=True, must_be="= 20%"), PASSED),
        (rule(not_null, "home.city", ignore_null_parent=True, missing_values=["N/A", ""]), unexpected(2)),
        (rule(not_null, "home.n", missing_values=["N/A", 1]), unexpected(5)),
        (rule(not_null, "items[].sku", ignore_null_parent=True), unexpected(2)),
        (rule(not_null, "tags[]", ignore_null_parent=True), unexpected(1)),
        (rule("column_values_to_match_json_schema", "home", json_schema={"required": ["city"]}), unexpected(1)),
    ]
    assert mismatches(session, cases, {"t": frame(session, ddl, rows)}) == []
