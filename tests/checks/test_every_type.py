"""Run every check of column values on every Spark type.

Each check must give the right count, or an error that says which type it needs.
"""

from dataclasses import dataclass

import pytest

from airflow_dq_provider import validate
from tests.support.checking import PASSED, built_in_checks, error, mismatches, rule, unexpected


@dataclass(frozen=True)
class Sample:
    """Two example values of one Spark type, `low` and `high`, as SQL expressions.

    `traits` lists what the type supports, such as "ordered". `listed` holds both values as a rule's kwargs write them.
    `text` is the low value as text, for the types that text checks accept.
    """

    low: str
    high: str
    traits: str = ""
    listed: tuple = ()
    text: str = ""


def number(type_name, text=""):
    return Sample(f"CAST(1 AS {type_name})", f"CAST(3 AS {type_name})", "number ordered", (1, 3), text)


def moment(type_name, text="", zone=""):
    days = ("2024-01-01", "2024-01-03")
    return Sample(*(f"CAST('{day}{zone}' AS {type_name})" for day in days), "moment ordered", days, text)


def digits(template):
    return Sample(template.format("'1'"), template.format("'3'"), "number ordered string json", ("1", "3"), "1")


SAMPLES = {
    **{name: number(name, "1") for name in ("tinyint", "smallint", "int", "bigint")},
    **{name: number(name) for name in ("float", "double")},
    "whole_decimal": number("decimal(20, 0)", "1"),
    "decimal": number("decimal(20, 10)"),
    "string": digits("{}"),
    "collated": digits("{} COLLATE UNICODE_CI"),
    "boolean": Sample("false", "true", "truth", (False, True), "false"),
    "date": moment("date", "2024-01-01"),
    "timestamp": moment("timestamp", zone=" 00:00:00Z"),
    "timestamp_ntz": moment("timestamp_ntz"),
    "time": Sample("TIME'08:00:00'", "TIME'09:00:00'", "ordered"),
    "day_interval": Sample("INTERVAL 1 DAY", "INTERVAL 3 DAY", "ordered"),
    "month_interval": Sample("INTERVAL 1 MONTH", "INTERVAL 3 MONTH", "ordered"),
    "calendar_interval": Sample("make_interval(0, 1, 0, 1)", "make_interval(0, 3, 0, 1)"),
    "binary": Sample("X'31'", "X'33'", "json", text="1"),
    "array": Sample("array('1')", "array('3')", "sized"),
    "map": Sample("map('k', 1)", "map('k', 3)", "sized"),
    "struct": Sample("named_struct('z', 1, 'a', 1)", "named_struct('z', 3, 'a', 1)"),
    "variant": Sample("parse_json('1')", "parse_json('3')", "json"),
    "nested": Sample(*(f"array(named_struct('m', map(1, parse_json('{n}'))))" for n in (1, 3)), "sized"),
    "geometry": Sample(*(f"st_geomfromwkb(X'0101000000{'0' * 14}{x}{'0' * 16}')" for x in ("00", "40"))),
}
# Each type gets two columns of four rows: `x` holds low, high, high, null, and `y` holds low, low, high, null.
ROWS = {"x": ("low", "high", "high"), "y": ("low", "low", "high")}
NEEDS = error("this needs")
JUDGES_NO_VALUE = ("table_", "type", "to_exist", "satisfy", "aggregate", "quer", "unexpected_rows")


def observed(value):
    return {"observed_value": value}


def on_any_type(x, y, _):
    pair, both, other = {"column_A": x, "column_B": y}, {"column_list": [x, y]}, {"other_table": "t"}
    yield rule("column_values_to_not_be_null", x), unexpected(1)
    yield rule("column_values_to_be_null", x), unexpected(3)
    yield rule("column_proportion_of_non_null_values_to_be_between", x), observed(0.75)
    yield rule("column_values_to_be_unique", x), unexpected(2)
    yield rule("column_unique_value_count_to_be_between", x), observed(2)
    yield rule("column_proportion_of_unique_values_to_be_between", x), observed(2 / 3)
    yield rule("compound_columns_to_be_unique", column_list=[x]), unexpected(2)
    yield rule("column_pair_values_to_be_equal", **pair), unexpected(1)
    yield rule("multicolumn_values_to_be_equal", **both), unexpected(1)
    yield rule("select_column_values_to_be_unique_within_record", **both), unexpected(2)
    yield rule("column_values_to_exist_in_table", x, **other), unexpected(0)
    yield rule("compound_columns_to_exist_in_table", column_list=[x], **other), unexpected(0)
    yield rule("compound_columns_to_not_exist_in_table", column_list=[x], **other), unexpected(3)
    yield rule("distinct_rows_to_match_other_table", column_list=[x], **other), PASSED
    yield rule("group_summary_to_be_between", keys=[x], summary="max(here)", min_value=0), observed(2)
    yield rule("metric_to_follow_trend", x, metric="approx_distinct_count"), observed(2)


def on_text(x, _, sample):
    def where(condition, expected):
        return expected if condition else NEEDS

    text, traits = sample.text or "1", sample.traits
    for kind, pattern in (("regex", f"^{text}$"), ("like_pattern", text)):
        for suffix, given in (("", pattern), ("_list", [pattern])):
            kwargs = {f"{kind}{suffix}": given}
            yield rule(f"column_values_to_match_{kind}{suffix}", x, **kwargs), where(sample.text, unexpected(2))
            yield rule(f"column_values_to_not_match_{kind}{suffix}", x, **kwargs), where(sample.text, unexpected(1))
    has_length = sample.text or "sized" in traits
    yield rule("column_value_lengths_to_be_between", x, max_value=len(text)), where(has_length, unexpected(0))
    yield rule("column_value_lengths_to_equal", x, value=99), where(has_length, unexpected(3))
    yield rule("column_values_to_match_strftime_format", x, strftime_format="%d"), where("string" in traits, PASSED)
    yield rule("column_values_to_be_dateutil_parseable", x), where("string" in traits, PASSED)
    yield (
        rule("column_values_to_match_json_schema", x, json_schema={"const": 1}),
        unexpected(3) if x in ("x_map", "x_struct") else where("json" in traits, unexpected(2)),
    )
    yield rule("column_values_to_have_unique_elements", x), where(x in ("x_array", "x_nested"), PASSED)
    is_integer = x.removeprefix("x_") in ("tinyint", "smallint", "int", "bigint")
    yield (
        rule("column_values_to_be_json_parseable", x),
        unexpected(3) if is_integer else where("json" in traits, PASSED),
    )


def on_listed_values(x, y, sample):
    low, high = sample.listed or (1, 3)
    weights = {"values": [low, high], "weights": [1 / 3, 2 / 3]}
    cases = [
        (rule("column_values_to_be_in_set", x, value_set=[low]), unexpected(2)),
        (rule("column_values_to_not_be_in_set", x, value_set=[low]), unexpected(1)),
        (rule("column_pair_values_to_be_in_set", column_A=x, column_B=y, value_pairs_set=[[high, low]]), unexpected(2)),
        (rule("column_most_common_value_to_be_in_set", x, value_set=[high]), PASSED),
        (rule("column_distinct_values_to_be_in_set", x, value_set=[low]), unexpected(1)),
        (rule("column_distinct_values_to_contain_set", x, value_set=[low]), PASSED),
        (rule("column_distinct_values_to_equal_set", x, value_set=[low, high]), PASSED),
        (rule("column_kl_divergence_to_be_less_than", x, partition_object=weights, threshold=1e-9), PASSED),
    ]
    return [(each, expected if sample.listed else NEEDS) for each, expected in cases]


def on_an_order(x, y, sample):
    traits = set(sample.traits.split())
    low, high = sample.listed if traits & {"number", "moment"} else (1, 3)
    middle = {"quantiles": [0.5], "value_ranges": [[high, high]]}
    cases = [
        ("ordered truth", rule("column_pair_values_a_to_be_greater_than_b", column_A=x, column_B=y), unexpected(2)),
        ("ordered", rule("column_values_to_be_increasing", x), unexpected(0)),
        ("ordered", rule("column_values_to_be_decreasing", x), unexpected(1)),
        ("number moment", rule("column_values_to_be_between", x, max_value=low), unexpected(2)),
        ("number moment", rule("column_min_to_be_between", x, min_value=low, max_value=low), PASSED),
        ("number moment", rule("column_max_to_be_between", x, min_value=high, max_value=high), PASSED),
        ("number moment", rule("column_quantile_values_to_be_between", x, quantile_ranges=middle), PASSED),
        ("number", rule("column_quantile_to_be_between", x, quantile=0.5, min_value=3), PASSED),
        ("number", rule("column_values_to_be_multiple_of", x, step=3), unexpected(1)),
        ("number", rule("column_sum_to_be_between", x), observed(7)),
        ("number", rule("column_mean_to_be_between", x), observed(7 / 3)),
        ("number", rule("column_median_to_be_between", x), observed(3)),
        ("number", rule("column_stdev_to_be_between", x, min_value=1.15, max_value=1.16), PASSED),
        ("number", rule("multicolumn_sum_to_equal", column_list=[x, y], sum_total=4), unexpected(2)),
        ("number", rule("column_value_z_scores_to_be_less_than", x, threshold=1, double_sided=True), unexpected(1)),
        ("number", rule("column_values_to_not_be_outliers", x, multiplier=0), unexpected(1)),
    ]
    yield from ((each, expected if traits & set(needs.split()) else NEEDS) for needs, each, expected in cases)
    if "ordered" in traits:
        yield rule("column_values_to_follow_previous", x, comparison=">"), unexpected(1)
        # The ranges are low to low, low to high and high to high. The row of nulls is no range.
        yield rule("ranges_to_not_overlap", start=y, end=x, allow_zero_length=True), unexpected(1)
    is_fresh = PASSED if "moment" in traits else unexpected(3) if "string" in traits else NEEDS
    yield rule("column_to_be_fresh", x, max_age="100y"), is_fresh


FAMILIES = [on_any_type, on_text, on_listed_values, on_an_order]


def cases_of(family):
    return [case for name, sample in SAMPLES.items() for case in family(f"x_{name}", f"y_{name}", sample)]


@pytest.fixture(scope="module")
def table(spark):
    spark.conf.set("spark.sql.timeType.enabled", "true")
    columns = [
        f"get(array({', '.join(getattr(sample, end) for end in ends)}), int(id)) AS {side}_{name}"
        for name, sample in SAMPLES.items()
        for side, ends in ROWS.items()
    ]
    yield spark.range(0, 4, 1, 1).selectExpr("id", *columns)
    spark.conf.unset("spark.sql.timeType.enabled")


def test_no_check_of_values_is_left_out():
    tried = {each["expectation_type"] for family in FAMILIES for each, _ in cases_of(family)}
    assert [name for name in built_in_checks() - tried if not any(word in name for word in JUDGES_NO_VALUE)] == []


@pytest.mark.parametrize("family", FAMILIES)
def test_each_check_on_each_type(spark, table, family):
    assert mismatches(spark, cases_of(family), {"t": table}) == []


def test_a_table_of_every_type_matches_itself(spark, table):
    cases = [(rule("table_rows_to_match_other_table", other_table="t", key_columns=["id"]), PASSED)]
    assert mismatches(spark, cases, {"t": table}) == []


def test_rows_are_dropped_by_a_key_of_maps_and_variants(spark, table):
    keys = ["x_map", "x_variant", "x_nested"]
    later_copies = rule("compound_columns_to_be_unique", column_list=keys, keep_first=True, fields={"action": "drop"})

    report = validate([later_copies], {"t": table.select("id", *keys)}, spark=spark)

    assert sorted(row.id for row in report.rows["t"].passed.select("id").collect()) == [0, 1, 3]


def test_the_order_of_entries_and_fields_is_no_part_of_a_value(spark):
    pairs = {
        "map": ("map('a', 1, 'b', 2)", "map('b', 2L, 'a', 1L)"),
        "struct": ("named_struct('a', 1, 'b', 2)", "named_struct('B', 2, 'A', 1)"),
        "variant": ("""parse_json('{"a": 1, "b": 2.0}')""", """parse_json('{"b": 2, "a": 1}')"""),
    }
    columns = [f"{value} AS {name}_{place}" for name, pair in pairs.items() for place, value in enumerate(pair)]
    cases = [
        (rule("column_pair_values_to_be_equal", column_A=f"{name}_0", column_B=f"{name}_1"), PASSED) for name in pairs
    ]
    assert mismatches(spark, cases, {"t": spark.range(1).selectExpr(*columns)}) == []


def test_a_variant_that_holds_null_is_null(spark):
    table = spark.range(1).selectExpr("parse_json('null') AS v")
    assert mismatches(spark, [(rule("column_values_to_not_be_null", "v"), unexpected(1))], {"t": table}) == []


def test_a_collation_does_not_change_a_pattern(spark):
    table = spark.range(1).selectExpr("'abc' COLLATE UTF8_LCASE AS s")
    assert (
        mismatches(spark, [(rule("column_values_to_match_regex", "s", regex="^[A-Z]+$"), unexpected(1))], {"t": table})
        == []
    )


def test_a_column_of_no_type_breaks_no_check(spark):
    table = spark.range(2).selectExpr("NULL AS x", "NULL AS y")
    rules = [each for family in FAMILIES for each, _ in family("x", "y", SAMPLES["string"])]
    results = validate(rules, {"t": table}, spark=spark).results
    assert [result.message for result in results if result.status == "error"] == []
