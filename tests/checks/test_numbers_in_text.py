"""Tests of checks on numbers and dates held in text columns, as happens when a file has one stray word in them."""

import operator
import statistics
from decimal import Decimal
from itertools import pairwise, product

import pytest

from airflow_dq_provider import validate
from tests.support.checking import FAILED, PASSED, error, frame, mismatches, rule, unexpected

LONG = "1." + "0" * 45
NUMBERS = [
    *("-1e400", "-10", "-9", f"-{LONG}12", f"-{LONG}1", "-1", "-1e-400", "-0.0", "0", "0e9", "1E-400", "2e-400"),
    *(".5", "0.50", "0." + "9" * 45, "1", " +1. ", f"{LONG}1", f"{LONG}12", "007", "9", "10", "0.1e2"),
    *("9" * 40, "1e40", "1" + "0" * 39 + "1", "1e400", "2e400"),
]
GREATER = "column_pair_values_a_to_be_greater_than_b"


@pytest.mark.usefixtures("ansi")
def test_every_digit_counts(spark):
    pairs = [(a, b, Decimal(a) > Decimal(b), Decimal(a) == Decimal(b)) for a, b in product(NUMBERS, repeat=2)]
    ties = sum(Decimal(a) == Decimal(b) for a, b in pairwise(NUMBERS))
    tables = {
        "pairs": frame(spark, "a string, b string, above boolean, equal boolean", pairs),
        "t": frame(spark, "x string, one int", [(number, 1) for number in NUMBERS]),
    }

    def count(relation):
        return sum(not relation(Decimal(number), 1) for number in NUMBERS)

    a_b, x_one = {"table": "pairs", "column_A": "a", "column_B": "b"}, {"column_A": "x", "column_B": "one"}
    cases = [
        (rule(GREATER, row_condition="above", **a_b), unexpected(0)),
        (rule(GREATER, **a_b), unexpected(sum(not above for _, _, above, _ in pairs))),
        (rule(GREATER, or_equal=True, row_condition="equal", **a_b), unexpected(0)),
        (rule(GREATER, **x_one), unexpected(count(operator.gt))),
        (rule("column_pair_values_to_be_equal", **x_one), unexpected(count(operator.eq))),
        (rule("column_values_to_be_increasing", "x"), unexpected(0)),
        (rule("column_values_to_be_decreasing", "x"), unexpected(len(NUMBERS) - 1 - ties)),
    ]
    assert mismatches(spark, cases, tables) == []


def test_one_tiny_cell_leaves_room_for_the_sums_of_other_rows(spark):
    table = frame(spark, "a string, b int", [("1.1102230246251565e-16", 0), ("500000", 500000), ("NA", 1)])
    cases = [(rule("multicolumn_sum_to_equal", column_list=["a", "b"], sum_total=1000000), unexpected(2))]
    assert mismatches(spark, cases, {"t": table}) == []


def test_statistics_and_sums_round_nothing_that_a_decimal_holds(spark):
    rows = [("1.0000000000000000000001", "12345678901234567890123", "0"), ("1e0", "1", None)]
    table = frame(spark, "fine string, large string, zero string", rows)
    cases = [
        (rule("column_max_to_be_between", "fine", max_value=1), FAILED),
        (rule("column_sum_to_be_between", "large"), {"observed_value": 12345678901234567890124}),
        (rule("multicolumn_sum_to_equal", column_list=["fine", "zero"], sum_total=1), unexpected(1)),
    ]
    assert mismatches(spark, cases, {"t": table}) == []


def test_two_texts_compare_by_what_they_mean(spark):
    good = [("10", "9"), ("2024-1-10", "2024-1-9"), ("2024-01-01T09:00Z", "2024-01-01T10:00+02:00")]
    bad = [*((b, a) for a, b in good), ("NA", "10"), ("10", ""), ("NA", "2024-01-01")]
    pair = {"column_A": "a", "column_B": "b"}
    above = {"type": "column_comparison", "column": "a", "operator": ">", "other_column": "b"}
    tables = {name: frame(spark, "a string, b string", rows) for name, rows in [("good", good), ("bad", bad)]}
    cases = [
        (rule(GREATER, table="good", **pair), unexpected(0)),
        (rule(GREATER, table="bad", **pair), unexpected(len(bad))),
        (rule("column_values_to_be_between", "b", "good", max_value="2024-01-01T08:00Z"), unexpected(2)),
        (rule("table_row_count_to_equal", table="bad", value=0, row_condition=above), PASSED),
    ]
    assert mismatches(spark, cases, tables) == []


def test_rows_are_ordered_by_what_their_text_means(spark):
    rows = [("NA", 0, "NA", "e1"), ("9", 2, "2024-1-9", "a0"), ("10", 1, "2024-1-10", "b0")]
    table = frame(spark, "version string, n int, day string, code string", rows).selectExpr("*", "1 AS id")
    cases = [
        (rule("column_values_to_be_increasing", "n", order_by="version"), unexpected(1)),
        (rule("column_values_to_be_increasing", "n", order_by="day"), unexpected(1)),
        (rule("column_values_to_be_increasing", "day", order_by="code"), unexpected(1)),
        (rule("column_values_to_be_increasing", "version", row_condition="version != 'NA'"), unexpected(0)),
        (rule("column_values_to_be_increasing", "code"), error("needs numbers, dates or timestamps")),
    ]
    newest = {"column_list": ["id"], "keep_first": True, "order_by": "version desc"}

    report = validate([rule("compound_columns_to_be_unique", fields={"action": "drop"}, **newest)], {"t": table})

    assert mismatches(spark, cases, {"t": table}) == []
    assert [row.version for row in report.rows["t"].passed.collect()] == ["10"]


def test_a_range_takes_every_digit_of_text(spark):
    table = frame(spark, "x string", [(number,) for number in NUMBERS])
    cases = [
        (
            rule("column_values_to_be_between", "x", **{f"{end}_value": bound, f"strict_{end}": strict}),
            unexpected(sum(not relation(Decimal(number), Decimal(bound)) for number in NUMBERS)),
        )
        for bound in ("0", "1", f"{LONG}1", "0.5", "1e40", "-1")
        for end, strict, relation in [("min", True, operator.gt), ("max", False, operator.le)]
    ]
    assert mismatches(spark, cases, {"t": table}) == []


def test_a_statistic_of_text_that_no_type_holds_is_refused(spark):
    table = frame(spark, "long string, printed string", [(f"{LONG}1", "1.2345678901234567e-30"), ("1", "1e20")])
    cases = [
        (rule("column_max_to_be_between", "long", max_value=1), error("neither a decimal")),
        (rule("column_max_to_be_between", "printed"), {"observed_value": 1e20}),
    ]
    assert mismatches(spark, cases, {"t": table}) == []


def test_large_numbers_that_lie_close_together_keep_their_spread(spark):
    values = [2**62 + step for step in [*[0, 1] * 10, 100]]
    table = frame(spark, "n bigint, text string", [(value, str(value)) for value in values])
    cases = [(rule("column_stdev_to_be_between", "n"), {"observed_value": pytest.approx(statistics.stdev(values))})]
    for column in ("n", "text"):
        cases += [
            (rule("column_value_z_scores_to_be_less_than", column, threshold=3, double_sided=True), unexpected(1)),
            (rule("column_values_to_not_be_outliers", column), unexpected(1)),
        ]
    assert mismatches(spark, cases, {"t": table}) == []
