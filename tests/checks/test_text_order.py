"""Tests that no check sorts text alphabetically when it holds dates, amounts or versions that sort differently."""

import pytest

from tests.support.checking import FAILED, PASSED, error, frame, mismatches, rule, unexpected

GREATER = "column_pair_values_a_to_be_greater_than_b"
# In each of these pairs the first value is really the smaller one, but alphabetical order puts it second.
MISLEADING = {
    "us": ("12/31/2023", "01/15/2024"),
    "german": ("31.12.2023", "15.01.2024"),
    "named": ("Dec 2023", "Apr 2024"),
    "month": ("March", "April"),
    "quarter": ("Q4 2023", "Q1 2024"),
    "money": ("9,000.00", "10,000.00"),
    "version": ("v9", "v10"),
    "clock": ("09:00 AM", "01:00 PM"),
}
# In each of these pairs the first value is the smaller one, and alphabetical order agrees.
SOUND = {
    "word": ("apple", "pear"),
    "code": ("ORD-0009", "ORD-0010"),
    "year_first": ("2023/12/31", "2024/01/15"),
    "hours": ("09:00:00", "13:00:00"),
    "uuid": ("0b1c2d3e-0000-4000-8000-00000000000a", "fb1c2d3e-0000-4000-8000-00000000000a"),
}


@pytest.fixture(scope="module")
def tables(spark):
    texts = MISLEADING | SOUND
    ddl = ", ".join(f"{name} string, {name}_b string" for name in texts)
    rows = [(n, *(cell for pair in texts.values() for cell in (pair[n], pair[1 - n]))) for n in (0, 1)]
    return {"t": frame(spark, f"n int, {ddl}", rows)}


def test_two_columns_of_unknown_order_are_not_compared(spark, tables):
    cases = [(rule(GREATER, column_A=name, column_B=f"{name}_b"), error("order is not known")) for name in MISLEADING]
    assert mismatches(spark, cases, tables) == []


def test_a_few_rows_of_unknown_order_are_unexpected(spark):
    rows = [("10", "9"), ("2", "1"), ("NA", "NA"), ("12/31/2023", "01/15/2024"), ("1", None)]
    cases = [(rule(GREATER, column_A="a", column_B="b", or_equal=True), unexpected(3))]
    assert mismatches(spark, cases, {"t": frame(spark, "a string, b string", rows)}) == []


def test_rows_are_ordered_by_the_alphabet_only_where_that_is_right(spark, tables):
    cases = [
        (rule("column_values_to_be_increasing", "n", order_by=name), PASSED if name in SOUND else error("alphabet"))
        for name in MISLEADING | SOUND
    ]
    newest = rule("compound_columns_to_be_unique", column_list=["n"], keep_first=True, order_by="us desc")
    assert mismatches(spark, [*cases, (newest, error("alphabet"))], tables) == []


def test_a_condition_leaves_out_no_row_that_it_cannot_compare(spark, tables):
    columns = {"type": "column_comparison", "column": "us", "operator": ">", "other_column": "us_b"}
    conditions = ['col("us") > date("2024-01-01")', 'col("us") > "01/01/2024"', 'col("money") > 5', columns]
    cases = [(rule("table_row_count_to_equal", value=1, row_condition=each), error("Spark SQL")) for each in conditions]
    assert mismatches(spark, cases, tables) == []


def test_a_condition_reads_a_quoted_number_as_a_number(spark):
    cases = [(rule("table_row_count_to_equal", value=1, row_condition='col("x") > "9"'), PASSED)]
    assert mismatches(spark, cases, {"t": frame(spark, "x string", [("10",), ("9",), ("unknown",)])}) == []


def test_aggregates_of_text_are_compared_by_what_they_mean(spark, tables):
    def above(first, second):
        expressions = {"expression": f"max('{first}')", "other_expression": f"max('{second}')"}
        return rule("aggregate_to_match_other_table", other_table="t", comparison=">", **expressions)

    cases = [(above(*MISLEADING["us"]), error("no known order")), (above(9, 10), FAILED), (above(10, 9), PASSED)]
    assert mismatches(spark, cases, tables) == []


def test_clock_times_and_months_of_one_width_are_compared(spark):
    rows = [("17:00", "08:30"), ("2024-02", "2024-01"), ("08:30:00", "17:00:00"), ("2023-12", "2024-01")]
    table = frame(spark, "a string, b string", [*rows, ("09:00", "17:00")])
    greater = rule("column_pair_values_a_to_be_greater_than_b", column_A="a", column_B="b")
    assert mismatches(spark, [(greater, unexpected(3))], {"t": table}) == []
