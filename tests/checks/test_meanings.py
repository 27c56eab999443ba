"""Tests that show, on small example tables, what particular checks, row conditions and parameters mean."""

from datetime import UTC, date, datetime

import pytest

from tests.support.checking import FAILED, PASSED, check, error, frame, mismatches, rule, unexpected

ORDERS = [
    (1, "a", 10, date(2024, 1, 1), datetime(2024, 1, 3, 6, tzinfo=UTC), '{"n": 1}', "3 May 2024", ["x", "y"], 0.1),
    (2, "b", 20, date(2024, 1, 2), datetime(2024, 1, 2, tzinfo=UTC), '{"n": "1"}', "2024-02-30", ["x", None], 0.2),
    (3, None, 30, None, None, "{", None, None, None),
]
DDL = "id int, code string, qty bigint, day date, at timestamp, doc string, said string, tags array<string>, f float"
COLUMN = {"name": "qty"}


@pytest.fixture(scope="module")
def tables(spark):
    return {
        "t": frame(spark, DDL, ORDERS),
        "copy": frame(spark, "id bigint, code string, qty string", [(1, "a", "10"), (3, None, "31"), (4, "d", "0")]),
    }


def test_a_row_count_is_compared_with_that_of_another_table(spark, tables):
    cases = [
        (
            rule("table_row_count_to_equal_other_table", other_table_name="COPY"),
            {"observed_value": {"self": 3, "other": 3}},
        ),
        (rule("table_row_count_to_equal_other_table", other_table_name="copy", row_condition="id > 1"), FAILED),
        (rule("table_row_count_to_equal_other_table", other_table_name="cpy"), error("did you mean 'copy'?")),
    ]
    assert mismatches(spark, cases, tables) == []


def test_values_are_looked_up_in_another_table(spark, tables):
    cases = [
        (rule("column_values_to_exist_in_table", "qty", other_table="copy"), unexpected(2)),
        (rule("compound_columns_to_exist_in_table", column_list=["id", "code"], other_table="copy"), unexpected(1)),
    ]
    assert mismatches(spark, cases, tables) == []


def test_rows_are_matched_by_key_within_each_tables_own_condition(spark, tables):
    match = {"other_table": "copy", "key_columns": ["id"]}
    cases = [
        (
            rule("table_rows_to_match_other_table", column_list=["code", "qty"], **match),
            {"unexpected_count": 3, "message": "1 only here, 1 only there, 1 differing in qty (1)"},
        ),
        (rule("table_rows_to_match_other_table", column_list=["code"], row_condition="id != 2", **match), FAILED),
        (
            rule(
                "table_rows_to_match_other_table",
                column_list=["code"],
                row_condition="id != 2",
                other_row_condition="id < 4",
                **match,
            ),
            PASSED,
        ),
    ]
    assert mismatches(spark, cases, tables) == []


def test_an_aggregate_is_compared_with_that_of_another_table(spark, tables):
    totals = {"other_table": "copy", "expression": "sum(qty)", "other_expression": "sum(int(qty))"}
    cases = [
        (rule("aggregate_to_match_other_table", **totals), FAILED | {"observed_value": {"self": 60, "other": 41}}),
        (rule("aggregate_to_match_other_table", tolerance=0.5, **totals), PASSED),
        (rule("aggregate_to_match_other_table", comparison=">", **totals), PASSED),
    ]
    assert mismatches(spark, cases, tables) == []


def test_a_row_passes_an_expression_only_where_it_is_true(spark, tables):
    cases = [
        (rule("rows_to_satisfy", expression="code < 'b' -- NULL is not true"), unexpected(2)),
        (rule("rows_to_satisfy", expression="60 div (qty - 20) > 0", row_condition="qty != 20"), unexpected(1)),
        (rule("rows_to_satisfy", expression="qty"), error("should be true or false")),
    ]
    assert mismatches(spark, cases, tables) == []


def test_an_aggregate_expression_is_judged_once_for_the_table(spark, tables):
    cases = [
        (rule("aggregate_to_satisfy", expression="sum(qty) = 60 AND count(DISTINCT code) = 2"), PASSED),
        (rule("aggregate_to_satisfy", expression="max(qty) > 0", row_condition="id > 9"), FAILED),
        (rule("aggregate_to_satisfy", expression="sum(qty)"), error("should be true or false")),
        (rule("aggregate_to_satisfy", expression="qty > 0"), error("MISSING_GROUP_BY")),
        (
            rule("aggregate_to_be_between", expression="sum(qty) / count(code)", max_value=29),
            FAILED | {"metric_value": 30},
        ),
    ]
    assert mismatches(spark, cases, tables) == []


def test_freshness_is_the_age_of_the_newest_value_at_the_reference_date(spark, tables):
    cases = [
        (rule("column_to_be_fresh", "at", max_age="36h"), PASSED | {"observed_value": "2024-01-03T06:00:00+00:00"}),
        (rule("column_to_be_fresh", "at", max_age="1d 11h 59m"), FAILED),
        (rule("column_to_be_fresh", "day", max_age="1 week"), PASSED),
        (rule("column_to_be_fresh", "said", max_age="1y"), FAILED | {"message": "not an ISO date in 2 rows"}),
        (rule("column_to_be_fresh", "qty", max_age="1y"), error("needs dates or times")),
    ]
    assert mismatches(spark, cases, tables, reference_date="2024-01-04T18:00") == []


def test_schema_rules_ignore_case_but_not_a_wrong_type_or_order(spark, tables):
    cases = [
        (rule("table_schema_to_match", columns={"ID": "Integer", "tags": "array<STRING>"}, exact_match=False), PASSED),
        (
            rule("table_schema_to_match", columns={"qty": "int"}, exact_match=False),
            {"message": "qty is bigint, not int"},
        ),
        (rule("table_schema_to_match", columns={"qty": "long", "id": "int"}, exact_match=False, ordered=True), FAILED),
        (rule("column_type_to_be", "QTY", type_="NumericType"), PASSED | {"observed_value": "LongType"}),
    ]
    assert mismatches(spark, cases, tables) == []


def test_text_that_does_not_parse_as_asked_is_unexpected(spark, tables):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    cases = [
        (rule("column_values_to_match_json_schema", "doc", json_schema=schema), unexpected(2)),
        (rule("column_values_to_be_dateutil_parseable", "said"), unexpected(1)),
    ]
    assert mismatches(spark, cases, tables) == []


def test_the_values_in_an_array_are_judged_only_with_each_element(spark, tables):
    cases = [
        (rule("column_values_to_not_be_null", "tags", each_element=True), unexpected(2)),
        (rule("column_values_to_match_regex", "tags", regex="x", each_element=True), unexpected(1)),
        (rule("column_values_to_be_json_parseable", "tags", each_element=True), unexpected(2)),
        (rule("column_values_to_be_in_set", "tags", value_set=["x"]), error("name its elements")),
    ]
    assert mismatches(spark, cases, tables) == []


def test_a_date_in_a_rule_must_be_written_the_iso_way(spark, tables):
    cases = [
        (rule("column_values_to_be_in_set", "day", value_set=["01/02/2024"]), error("not an ISO date")),
    ]
    assert mismatches(spark, cases, tables) == []


def test_a_statistic_of_text_needs_every_value_to_be_a_number(spark, tables):
    cases = [
        (rule("column_sum_to_be_between", "qty", "copy", min_value=41, max_value=41), PASSED),
        (rule("column_mean_to_be_between", "code", min_value=0), FAILED | {"unexpected_count": 2}),
    ]
    assert mismatches(spark, cases, tables) == []


def test_a_bound_is_met_exactly_by_a_float_or_a_proportion(spark, tables):
    cases = [
        (rule("column_max_to_be_between", "f", max_value=0.2), PASSED),
        (rule("column_proportion_of_non_null_values_to_be_between", "code", min_value=2 / 3, max_value=2 / 3), PASSED),
    ]
    assert mismatches(spark, cases, tables) == []


@pytest.mark.usefixtures("ansi")
def test_every_form_of_row_condition_selects_the_right_rows(spark, tables):
    more = {"type": "comparison", "column": COLUMN, "operator": ">", "parameter": 10}
    unnamed = {"type": "nullity", "column": {"name": "code"}, "is_null": True}
    conditions = [
        ("code != 'a'", 1),
        ('col("qty") >= 10.5', 2),
        ('col("code")=="a"', 1),
        ('col("code") != "a"', 1),
        ('col("code").notNull()', 2),
        ('col("day") < date("2024-01-02")', 1),
        ('col("qty")>10 & col("qty")<30', 1),
        ('(col("qty") == 10) | col("id") > 1 and col("code").isNull()', 2),
        (more, 2),
        ({"type": "comparison", "column": {"name": "code"}, "operator": "NOT_IN", "parameter": ["a"]}, 1),
        ({"type": "column_comparison", "column": COLUMN, "operator": ">", "other_column": {"name": "id"}}, 3),
        ({"type": "or", "conditions": [{"type": "and", "conditions": [more, unnamed]}]}, 1),
        ({"type": "pass_through", "pass_through_filter": "id IN (1, 2)"}, 2),
        (None, 3),
    ]
    cases = [
        (rule("table_row_count_to_equal", value=count, row_condition=given), PASSED) for given, count in conditions
    ]
    assert mismatches(spark, cases, tables) == []


def test_parameters_are_filled_and_recorded(spark, tables):
    rules = [
        rule("column_values_to_be_between", "qty", max_value={"$PARAMETER": "limit * 1.1 - 2"}),
        rule("column_values_to_be_in_set", "code", value_set={"$PARAMETER": "codes"}),
        rule("column_values_to_be_between", "day", min_value={"$PARAMETER": "reference_date - timedelta(days=1)"}),
        rule("column_values_to_be_between", "qty", max_value={"$PARAMETER": "PATH"}),
    ]

    limit, codes, day, unset = check(
        spark, rules, tables, variables={"limit": "20", "codes": '["a"]'}, reference_date="2024-01-03"
    )

    assert (limit.kwargs, limit.unexpected_count) == ({"max_value": 20}, 1)
    assert (codes.unexpected_count, day.unexpected_count) == (1, 1)
    assert "--var PATH=VALUE" in unset.message


def test_a_rule_can_be_a_whole_query_only_if_the_settings_allow_it(spark, tables):
    def query(text):
        return rule("unexpected_rows_expectation", unexpected_rows_query=text)

    compare = {"base_query": "SELECT id FROM {batch}", "comparison_data_source_name": "copy"}
    cases = [
        (query("SELECT * FROM {batch} WHERE code RLIKE '^\\\\p{L}{1}$';"), FAILED | {"observed_value": 2}),
        (query("WITH big AS (SELECT * FROM {batch} WHERE qty > 30) SELECT * FROM big"), PASSED),
        (query("SELECT id FROM {batch} EXCEPT SELECT id FROM copy"), {"observed_value": 1}),
        (query("SELECT 1 WHERE '{x}' = '{y}'"), PASSED),
        (query("WITH a AS (SELECT 1) INSERT INTO copy SELECT * FROM a"), {"status": "error"}),
        (
            rule("query_results_to_match_comparison", comparison_query="SELECT id FROM {batch}", **compare),
            unexpected(1),
        ),
    ]
    views = spark.catalog.listTables()

    assert mismatches(spark, cases, tables, settings={"allow_sql_queries": True}) == []
    assert mismatches(spark, [(cases[1][0], error("allow_sql_queries"))], tables) == []
    assert spark.catalog.listTables() == views


def test_a_value_too_large_to_square_is_an_outlier(spark):
    table = frame(spark, "x double", [(float(value),) for value in [*range(20), 1.7e308]])
    cases = [
        (rule("column_value_z_scores_to_be_less_than", "x", threshold=3, double_sided=True), unexpected(1)),
        (rule("column_values_to_not_be_outliers", "x", method="std", multiplier=3), unexpected(1)),
    ]
    assert mismatches(spark, cases, {"t": table}) == []


def test_the_padding_of_char_columns_is_no_part_of_a_value(spark):
    columns = "code CHAR(5), text STRING, geo STRUCT<zone: CHAR(3)>, tags ARRAY<CHAR(4)>"
    spark.sql(f"CREATE TABLE padded ({columns}) USING parquet")
    spark.sql("INSERT INTO padded VALUES ('ab', 'ab', struct('N'), array('x'))")
    pair = {"table": "padded", "column_A": "code", "column_B": "text"}
    cases = [
        (rule("column_pair_values_to_be_in_set", value_pairs_set=[["ab", "ab"]], **pair), unexpected(0)),
        (rule("column_pair_values_to_be_equal", **pair), unexpected(0)),
        (rule("column_values_to_exist_in_table", "code", "padded", other_table="padded", other_column="text"), PASSED),
        (rule("column_values_to_not_be_in_set", "geo.zone", "padded", value_set=["N"]), unexpected(1)),
        (rule("column_values_to_not_be_in_set", "tags", "padded", value_set=["x"], each_element=True), unexpected(1)),
        (rule("column_distinct_values_to_equal_set", "code", "padded", value_set=["ab", "ab "]), PASSED),
        (rule("column_values_to_match_regex", "code", "padded", regex="^ab$"), PASSED),
        (rule("column_values_to_match_like_pattern", "code", "padded", like_pattern="_b"), PASSED),
        (rule("column_value_lengths_to_equal", "tags", "padded", value=1, each_element=True), PASSED),
    ]
    try:
        assert mismatches(spark, cases, {}) == []
    finally:
        spark.sql("DROP TABLE padded")


def test_names_can_be_case_sensitive(spark, tables):
    cases = [
        (rule("column_values_to_not_be_null", "ID"), error("did you mean 'id'?")),
        (rule("column_to_exist", "ID"), FAILED),
    ]
    assert mismatches(spark, cases, tables, settings={"case_sensitive": True}) == []
