"""Tests of the checks that compare each row with its neighbour in a given order."""

import time
from datetime import UTC, date, datetime

import pytest

from airflow_dq_provider import validate
from tests.support.checking import FAILED, PASSED, check, error, frame, mismatches, rule

ENGINES = ["sail", pytest.param("spark", marks=pytest.mark.spark)]


def unexpected(count):
    return (FAILED if count else PASSED) | {"unexpected_count": count}


@pytest.mark.parametrize("engine", ENGINES)
def test_each_value_is_compared_with_the_one_before(request, engine):
    session = request.getfixturevalue(engine)
    # Berlin's clocks go forward at 01:00 UTC on this day, and a step of one hour must still hold across the change.
    hours = [datetime(2024, 3, 31, hour, tzinfo=UTC) for hour in range(5)]
    rows = [
        (1, "a", 2, 5, date(2024, 1, 31), hours[0], "2024-01-01 00:00", 2**63 - 1),
        (2, "a", 4, None, date(2024, 2, 29), hours[1], "2024-01-01 01:00", 2**63 - 1),
        (3, "b", 8, 3, date(2024, 3, 29), hours[2], "soon", None),
        (4, "b", 10, 3, None, hours[3], None, None),
        (None, "b", None, 1, None, hours[4], None, None),
    ]
    table = frame(session, "id INT, kind STRING, n INT, gap INT, day DATE, at TIMESTAMP, text STRING, big LONG", rows)

    def follows(column, **kwargs):
        return rule("column_values_to_follow_previous", column, **kwargs)

    cases = [
        (follows("n", step=2), unexpected(1) | {"missing_count": 1}),
        (follows("n", step=2, partition_by="kind"), unexpected(0)),
        (follows("n", step=2, partition_by=["id > 2"], row_condition="id > 1"), unexpected(0)),
        (follows("n", step=-2, order_by="-id"), unexpected(1)),
        (follows("n", step=2.5, comparison="<"), unexpected(1)),
        (follows("gap", comparison=">", order_by="id"), unexpected(2)),
        (follows("day", step="1mo"), unexpected(0)),
        (follows("day", step="29d"), unexpected(0)),
        (follows("day", step="30d"), unexpected(2)),
        (follows("at", step="1h"), unexpected(0)),
        (follows("at", step="1d"), unexpected(4)),
        (follows("text", step="1h"), unexpected(1)),
        (follows("text", step="1d"), unexpected(2)),
        (follows("big", step=1), unexpected(1)),
        (follows("day", step=29), unexpected(0)),
        (follows("at", step=1), error("a step with a unit")),
        (follows("n", step="often"), error("length of time")),
    ]
    assert mismatches(session, cases, {"t": table}, settings={"time_zone": "Europe/Berlin"}) == []


@pytest.mark.parametrize("engine", ENGINES)
def test_a_range_that_reaches_into_the_next_is_unexpected(request, engine):
    session = request.getfixturevalue(engine)
    rows = [("a", 0, 1), ("a", 1, 2), ("a", 3, None), ("b", 1, 1), ("b", 1, 4)]

    def ranges(end="coalesce(high, 99)", **kwargs):
        return rule("ranges_to_not_overlap", start="low", end=end, **kwargs)

    cases = [
        (ranges(row_condition="kind = 'a'"), unexpected(0)),
        (ranges("high", row_condition="kind = 'a'"), unexpected(1)),
        (ranges(partition_by="kind"), unexpected(1)),
        (ranges(partition_by="kind", allow_zero_length=True), unexpected(0)),
        (ranges(partition_by="kind", allow_zero_length=True, gaps="required"), unexpected(2)),
        (ranges(partition_by="kind", allow_zero_length=True, gaps="not_allowed"), unexpected(1)),
        (ranges(allow_zero_length=True), unexpected(2)),
        (ranges(allow_zero_length=True, group_by=["kind"]), unexpected(0)),
        (ranges("absent"), error("end")),
    ]
    assert mismatches(session, cases, {"t": frame(session, "kind STRING, low INT, high INT", rows)}) == []


@pytest.mark.parametrize("engine", ENGINES)
def test_a_drop_rule_on_ranges_that_end_now_reads_the_clock_once(request, engine):
    session = request.getfixturevalue(engine)
    # A range starts in each millisecond of the next half minute, so each later reading of the clock passes more rows.
    first = int(time.time() * 1000)
    rows = session.range(first, first + 30_000).selectExpr("id", "timestamp_micros(id * 1000) AS at")
    kwargs = {"start": "at", "end": "now()", "partition_by": "id", "allow_zero_length": True}
    report = validate([rule("ranges_to_not_overlap", fields={"action": "drop"}, **kwargs)], {"t": rows}, spark=session)
    assert report.rows["t"].passed.count() == report.stats[0].output_count


@pytest.mark.parametrize("engine", ENGINES)
def test_numbers_and_dates_in_text_columns_are_compared_as_such(request, engine):
    session = request.getfixturevalue(engine)
    rows = [
        (1, "8", "9", "2024-1-9", "12/31/2023", "a", None),
        (2, "9", "10", "2024-1-10", "01/15/2024", "b", None),
        (3, "10", "9.5", "2024-1-11", "01/16/2024", "c", None),
        (4, "NA", "NA", None, None, None, None),
    ]
    table = frame(session, "id INT, low STRING, high STRING, day STRING, us STRING, word STRING, empty STRING", rows)

    def rises(column, order_by, **kwargs):
        return rule("column_values_to_follow_previous", column, comparison=">", order_by=order_by, **kwargs)

    def ranges(start, end, **kwargs):
        return rule("ranges_to_not_overlap", start=start, end=end, **kwargs)

    cases = [
        (rises("low", "id"), unexpected(1)),
        (rises("high", "id", row_condition="id < 4"), unexpected(1)),
        (rises("id", "low"), unexpected(0)),
        (rises("day", "id"), unexpected(0)),
        (rises("word", "id"), unexpected(0)),
        (rises("us", "id"), error("the alphabet would put in a wrong order")),
        (ranges("low", "high", row_condition="id = 3"), unexpected(1)),
        (ranges("low", "high", row_condition="id < 3"), unexpected(0)),
        (ranges("low", "high"), unexpected(2)),
        (ranges("low", "high", group_by="id"), unexpected(2)),
        (ranges("day", "empty"), unexpected(4)),
        (ranges("day", "coalesce(empty, '2099-01-01')", row_condition="id = 1"), unexpected(0)),
        (ranges("DATE '2024-01-01'", "empty"), unexpected(4)),
    ]
    assert mismatches(session, cases, {"t": table}) == []


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("zone", "last_end"), [("America/New_York", "2024-03-01"), ("UTC", "9999-12-31")])
def test_ranges_that_start_at_a_date_and_end_at_a_text_can_meet_exactly(request, engine, zone, last_end):
    rows = [(date(2024, 1, 1), "2024-02-01"), (date(2024, 2, 1), last_end)]
    tables = {"t": frame(request.getfixturevalue(engine), "opens DATE, closes STRING", rows)}
    no_gaps = rule("ranges_to_not_overlap", start="opens", end="closes", gaps="not_allowed")
    (result,) = validate([no_gaps], tables, settings={"time_zone": zone}).results
    assert result.status == "passed", result.message


@pytest.mark.parametrize("engine", ENGINES)
def test_rows_are_sorted_by_times_in_text_outside_utc(request, engine):
    session = request.getfixturevalue(engine)
    rows = [(1, "2024-1-9", "2024-1-10", "a"), (2, "2024-1-10", "2024-1-11", "a")]
    tables = {"t": frame(session, "id INT, opens STRING, closes STRING, kind STRING", rows)}
    rules = [
        rule("ranges_to_not_overlap", start="opens", end="closes"),
        rule("column_values_to_follow_previous", "id", step=1, order_by="opens"),
        rule("column_values_to_be_increasing", "id", order_by="opens"),
        rule("compound_columns_to_be_unique", column_list=["kind"], keep_first=True, order_by="opens"),
    ]
    results = check(session, rules, tables, settings={"time_zone": "America/New_York"})
    assert [each.unexpected_count for each in results] == [0, 0, 0, 1], [each.message for each in results]
