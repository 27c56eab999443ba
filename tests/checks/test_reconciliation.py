"""Tests of `expect_table_rows_to_match_other_table`, which compares two tables row by row, on Spark and on Sail."""

import csv
import json
import logging
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import zip_longest

import pytest
import yaml

from airflow_dq_provider import Rule, validate
from airflow_dq_provider.checks.registry import problems_of
from airflow_dq_provider.engine.runtime.session import SparkSession
from airflow_dq_provider.store import Store
from tests.support.checking import error, frame, mismatches, rule, unexpected
from tests.support.commands import dqctl

NAN, INF = float("nan"), float("inf")


@pytest.fixture(params=["sail", pytest.param("spark", marks=pytest.mark.spark)])
def session(request):
    return request.getfixturevalue(request.param)


def match(fields=None, **kwargs):
    return rule(
        "table_rows_to_match_other_table", fields=fields, **{"other_table": "o", "key_columns": ["id"], **kwargs}
    )


def pairs_in_python(here, there):
    """Compute in plain Python how two lists of (id, a, b) rows differ, as pairs of a row from each side.

    Equal rows cancel out. The rest are paired by id, and a row with no partner is paired with None.
    """

    def left_over(ours, theirs, key):
        rows = [row for row in (Counter(ours) - Counter(theirs)).elements() if row[0] == key]
        return sorted(rows, key=lambda row: [(cell is not None, cell) for cell in row])

    keys = {row[0] for row in here + there}
    return [pair for key in keys for pair in zip_longest(left_over(here, there, key), left_over(there, here, key))]


def test_repeated_and_null_keys_are_counted_and_dropped_as_python_pairs_them(session):
    draw = random.Random(1).choice
    here, there = (
        [(draw([None, *keys]), draw([None, 1, 2]), draw([None, "", "x"])) for _ in range(300)]
        for keys in (range(20), range(3, 23))
    )
    pairs = pairs_in_python(here, there)
    both = [pair for pair in pairs if all(pair)]
    tables = {
        "t": frame(session, "id INT, a INT, b STRING, n INT", [(*row, n) for n, row in enumerate(here)]),
        "o": frame(session, "id BIGINT, a INT, b STRING", there),
    }

    report = validate([match({"action": "drop"}, column_list=["a", "b"])], tables, spark=session)

    [result], ours = report.results, Counter(pair[0] for pair in pairs if pair[0])
    assert result.observed_value == {
        "unmatched": ours.total(),
        "only_here": sum(theirs is None for _, theirs in pairs),
        "only_in_other": len(pairs) - ours.total(),
        "differs": len(both),
        "columns": {name: sum(a[place] != b[place] for a, b in both) for place, name in ((1, "a"), (2, "b"))},
    }
    assert (result.unexpected_count, report.stats[0].output_count) == (len(pairs), 300 - ours.total())
    failed, passed = report.rows["t"].failed.collect(), report.rows["t"].passed.collect()
    assert Counter(tuple(row)[:3] for row in failed) == ours
    assert sorted(row.n for row in failed + passed) == [*range(300)]


def test_a_key_on_very_many_rows_is_not_joined_with_itself(session):
    tables = {name: session.range(rows).selectExpr("1 AS id") for name, rows in (("t", 125_001), ("o", 100_000))}
    assert mismatches(session, [(match(), unexpected(25_001))], tables) == []


NOON = datetime(2024, 1, 1, 12, tzinfo=UTC)
BIG = Decimal(10**38 - 1)
# Each entry is a column to compare: its type in each of the two tables, a tolerance, pairs of values that are within
# the tolerance, and pairs that are not.
NEAR = {
    "doubles": ("DOUBLE", "DOUBLE", 0.01, [(1.01, 1.0), (NAN, NAN), (INF, INF)], [(1.0101, 1), (NAN, 1), (INF, 1e308)]),
    "floats": ("FLOAT", "DECIMAL(9,2)", 0.01, [(100.01, Decimal(100))], [(100.02, Decimal(100)), (None, Decimal(0))]),
    "cents": ("DECIMAL(9,2)", "DECIMAL(38,18)", 0.01, [(Decimal("-0.01"), 0)], [(1, Decimal("1.0100000001"))]),
    "longs": ("BIGINT", "BIGINT", 1, [(2**63 - 1, 2**63 - 2)], [(2**63 - 1, 2**63 - 3), (2**63 - 1, -(2**63))]),
    "huge": ("DECIMAL(38,0)", "DECIMAL(38,0)", 0.5, [(BIG, BIG)], [(BIG, Decimal(1 - 10**38)), (1, 2)]),
    "texts": ("STRING", "INT", 0.5, [("1.5", 1), (None, None)], [("1.51", 1), ("n/a", None)]),
    "times": (
        "TIMESTAMP",
        "TIMESTAMP",
        0.5,
        [(NOON, NOON + timedelta(seconds=0.5))],
        [(NOON, NOON + timedelta(0, 0, 500_001))],
    ),
}


def test_tolerances_hold_to_their_edge_in_every_type(session):
    def table(side):
        columns = [[pair[side] for pair in near + far] for *_, near, far in NEAR.values()]
        ddl = ", ".join(f"{name} {case[side]}" for name, case in NEAR.items())
        return frame(session, f"id INT, {ddl}", [(n, *row) for n, row in enumerate(zip_longest(*columns))])

    tolerance = {name: case[2] for name, case in NEAR.items()}
    [result] = validate([match(tolerance=tolerance)], {"t": table(0), "o": table(1)}, spark=session).results
    assert result.status == "failed", result.message
    assert result.observed_value["columns"] == {name: len(case[-1]) for name, case in NEAR.items()}


MAPPED = {"column_map": {"ID": "key", "total": "sum"}}
TOLERANT = MAPPED | {"tolerance": {"Total": 0.5}}


@pytest.fixture(scope="module")
def renamed(sail):
    """Give two tables whose columns have other names. One row differs by 0.4, and only `o` has a third row."""
    return {
        "t": frame(sail, "id INT, total DOUBLE, ok BOOLEAN", [(1, 1.0, True), (2, 2.0, True)]),
        "o": frame(sail, "key INT, Sum DOUBLE, ok BOOLEAN", [(1, 1.0, True), (2, 2.4, True), (3, 3.0, True)]),
    }


def test_column_map_pairs_columns_that_have_other_names(sail, renamed):
    cases = [
        (
            match(**MAPPED),
            unexpected(2) | {"message": "2 rows here and 3 in o: 1 only there, 1 differing in total (1)"},
        ),
    ]
    assert mismatches(sail, cases, renamed) == []


def test_limits_count_only_the_differences_beyond_the_tolerance(sail, renamed):
    cases = [
        (match(**TOLERANT), unexpected(1) | {"element_count": 3}),
        (match(**TOLERANT, max_unexpected=1), {"status": "passed"}),
        (match(**TOLERANT, mostly=0.66), {"status": "passed"}),
    ]
    assert mismatches(sail, cases, renamed) == []


def test_each_table_has_its_own_row_condition(sail, renamed):
    cases = [
        (match(**TOLERANT, other_row_condition="key < 3"), unexpected(0)),
        (match(**MAPPED, column_list=[], row_condition="id = 1"), unexpected(2)),
    ]
    assert mismatches(sail, cases, renamed) == []


def test_warn_takes_a_tolerance_only_if_it_is_stricter(sail, renamed):
    cases = [
        (match(**TOLERANT, max_unexpected=1, warn={"tolerance": {"Total": 0.1}}), {"severity": "warning"}),
        (match(**TOLERANT, warn={"tolerance": {"Total": 1}}), error("not stricter")),
    ]
    assert mismatches(sail, cases, renamed) == []


def test_a_mistake_in_column_map_is_named(sail, renamed):
    cases = [
        (match(), error("column_map renames")),
        (match(column_map={"key": "id"}), error("write this table's name first")),
    ]
    assert mismatches(sail, cases, renamed) == []


def test_a_tolerance_on_a_column_that_cannot_have_one_is_an_error(sail, renamed):
    cases = [
        (match(**MAPPED, tolerance={"totl": 1}), error("did you mean 'total'?")),
        (match(**MAPPED, tolerance={"id": 1}), error("must match exactly")),
        (match(**MAPPED, tolerance={"ok": 1}), error("only to numbers and times")),
    ]
    assert mismatches(sail, cases, renamed) == []


def test_a_tolerance_in_warn_needs_no_second_comparison(sail, renamed, caplog):
    with caplog.at_level(logging.DEBUG, "airflow_dq_provider.plan"):
        validate([match(**TOLERANT, warn={"tolerance": {"Total": 0}})], renamed, spark=sail)
    assert caplog.text.count("comparison with o") == 1


@pytest.mark.parametrize("tolerance", [0.01, {"a": -1}, {"a": "1s"}, {"a": True}, {"a": NAN}, {"a": 1e300}])
def test_a_tolerance_that_is_no_amount_is_refused(tolerance):
    [problem] = problems_of(Rule.from_row(match(tolerance=tolerance)))
    assert problem.startswith("tolerance")


def test_rows_and_samples_show_each_key_and_both_values(session, write, tmp_path, monkeypatch):
    monkeypatch.setattr(SparkSession, "getActiveSession", lambda: session)
    monkeypatch.chdir(tmp_path)
    write("dq.yaml", "{sources: {t: t.csv, o: o.csv}, samples: {enabled: true}}")
    write("t.csv", "id,paid,state,note\n1,1.5,a,n1\n2,2.5,b,n2\n3,3.5,c,n3\n3,3.5,c,n4\n4,4.5,=d,n5\n")
    write("o.csv", "id,amount,state\n1,1.501,a\n2,2.75,\n3,3.5,c\n5,5.5,e\n")
    kwargs = {"column_list": ["paid", "state"], "column_map": {"paid": "amount"}, "tolerance": {"paid": 0.01}}
    write("rules.yaml", yaml.safe_dump([match({"rule_id": "same"}, **kwargs)]))
    dqctl("run", "--rules", "rules.yaml", "--run-id", "one", status=1)
    values = {"paid": {"here": 2.5, "there": 2.75}, "state": {"here": "b", "there": None}}
    names = ["dq_difference", "id", "paid", "state", "note", "dq_values"]
    expected = [
        ["differs", 2, 2.5, "b", "n2", values],
        ["only_here", 3, 3.5, "c", "n4", None],
        ["only_here", 4, 4.5, "=d", "n5", None],
        ["only_there", 5, 5.5, "e", None, None],
    ]
    expected = [dict(zip(names, row, strict=True)) for row in expected]

    printed = json.loads(dqctl("rows", "one", "same", "--format", "json"))
    assert (printed["unexpected_count"], sorted(printed["rows"], key=lambda row: row["id"])) == (4, expected)
    samples = Store("sqlite:///dq.db").read(lambda store: store.exec_driver_sql("SELECT row_data FROM dq_errors").all())
    assert sorted((json.loads(text) for (text,) in samples), key=lambda row: row["id"]) == [
        {name: cell for name, cell in row.items() if name != "note"} for row in expected
    ]

    explained = " ".join(dqctl("explain", "one", "same").split())
    assert "3 of 5 rows are unexpected. The run also found 1 row only in the other table" in explained

    # The table now keeps only a matching row, so every difference is a row that only the other table has.
    write("t.csv", "id,paid,state,note\n3,3.5,c,n3\n")
    dqctl("rows", "one", "same", "--output", "missing.csv")
    with (tmp_path / "missing.csv").open(encoding="utf-8-sig") as file:
        found = sorted((row["id"], row["dq_difference"]) for row in csv.DictReader(file))
    assert found == [("1", "only_there"), ("2", "only_there"), ("5", "only_there")]


def test_a_float_that_differs_from_a_double_is_shown_with_the_digits_that_differ(session):
    tables = {
        "t": frame(session, "id INT, x FLOAT, xs ARRAY<DOUBLE>, same FLOAT", [(1, 0.1, [0.1], 0.1)]),
        "o": frame(session, "id INT, x DOUBLE, xs ARRAY<FLOAT>, same FLOAT", [(1, 0.1, [0.1], 0.1)]),
    }
    [sample] = validate([match()], tables, spark=session, settings={"samples": {"enabled": True}}).samples
    assert sample.row_data["same"] == 0.1
    assert sample.row_data["dq_values"] == {
        "x": {"here": 0.10000000149011612, "there": 0.1},
        "xs": {"here": [0.1], "there": [0.10000000149011612]},
    }
