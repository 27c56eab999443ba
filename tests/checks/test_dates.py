"""Tests of checks on awkward times: years outside Python's range, future times, and hours that clocks skip."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.checking import FAILED, PASSED, frame, mismatches, rule, unexpected

TYPES = {"date": "", "timestamp": "T00:00:00+00:00", "timestamp_ntz": "T00:00:00"}
EARLY, LATE = "-0044-03-15", "+12024-02-29"


@pytest.fixture(scope="module")
def far(spark):
    day = f"elt(int(id) + 1, '{EARLY}', '2024-01-01', '{LATE}', '{LATE}')"
    return {
        "t": spark.range(4).selectExpr(
            *(f"CAST(concat({day}, '{end}') AS {name}) AS {name}" for name, end in TYPES.items())
        )
    }


@pytest.mark.parametrize(("column", "time"), TYPES.items())
def test_years_that_python_lacks_are_measured_as_they_are(spark, far, column, time):
    early, late = {"observed_value": EARLY + time}, {"observed_value": LATE + time}
    last, first = "9999-12-31T23:59:59.999999", "0001-01-01"
    ends = {"quantiles": [1], "value_ranges": [[None, last]]}
    cases = [
        (rule("column_max_to_be_between", column, max_value=last), FAILED | late),
        (rule("column_max_to_be_between", column, min_value=last, strict_min=True), PASSED),
        (rule("column_min_to_be_between", column, min_value=first), FAILED | early),
        (rule("column_quantile_values_to_be_between", column, quantile_ranges=ends), FAILED),
        (rule("column_most_common_value_to_be_in_set", column, value_set=[last]), {"observed_value": [LATE + time]}),
        (rule("column_values_to_be_between", column, min_value=last, strict_min=True), unexpected(2)),
        (rule("column_values_to_be_between", column, max_value=first, strict_max=True), unexpected(3)),
        (rule("aggregate_to_be_between", expression=f"max({column})", max_value=last), FAILED | late),
        (
            rule(
                "aggregate_to_match_other_table",
                expression=f"max({column})",
                comparison=">",
                other_table="t",
                other_expression=f"min({column})",
            ),
            PASSED,
        ),
    ]
    assert mismatches(spark, cases, far) == []


def test_times_ahead_of_the_clock_make_no_table_fresh(spark):
    now = datetime.now(UTC)
    stale, soon, skewed = (now + timedelta(minutes=minutes) for minutes in (-43 * 24 * 60, 60, 1))
    never = datetime(2099, 1, 1, tzinfo=UTC)
    rows = [(at, at.date(), at.isoformat(), other) for at, other in [(stale, soon), (never, skewed)]]
    table = frame(spark, "at timestamp, day date, text string, other timestamp", rows)
    cases = [
        *(
            (rule("column_to_be_fresh", column, max_age="1d"), FAILED | {"message": "1 rows are ahead of the clock"})
            for column in ("at", "day", "text")
        ),
        (rule("column_to_be_fresh", "at", max_age="44d"), PASSED | {"observed_value": stale.isoformat()}),
        (rule("column_to_be_fresh", "other", max_age="1d"), PASSED | {"observed_value": skewed.isoformat()}),
        (rule("column_to_be_fresh", "at", max_age="1d", row_condition="year(at) = 2099"), FAILED),
    ]
    assert mismatches(spark, cases, {"t": table}) == []


def test_a_time_in_a_skipped_hour_is_not_moved_to_compare_it(spark):
    early, late = "'2024-03-31 02:45:00'", "'2024-03-31 03:30:00'"
    columns = [f"{early} AS early_text", f"{late} AS late_text", "'2024-03-31T01:30:00Z' AS late_with_zone"]
    columns += [f"TIMESTAMP_NTZ {early} AS early", f"TIMESTAMP_NTZ {late} AS late"]
    columns += ["TIMESTAMP '2024-03-31 01:30:00Z' AS late_instant"]
    pairs = [("late_text", "early_text"), ("late", "early_text"), ("late_text", "early"), ("late_instant", "early")]
    cases = [(rule("column_pair_values_a_to_be_greater_than_b", column_A=a, column_B=b), PASSED) for a, b in pairs]
    cases.append((rule("column_pair_values_to_be_equal", column_A="late", column_B="late_with_zone"), PASSED))
    table = spark.range(1).selectExpr(*columns)
    assert mismatches(spark, cases, {"t": table}, settings={"time_zone": "Europe/Berlin"}) == []
