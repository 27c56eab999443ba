"""Tests that `group_by` gives each group the result and failing rows that the rule gives on that group's rows alone."""

import os
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from airflow_dq_provider import Rule, validate
from airflow_dq_provider.checks.base import RowCheck
from airflow_dq_provider.checks.registry import problems_of, registered_checks
from airflow_dq_provider.engine.runtime.session import functions_for
from tests.support.checking import rule
from tests.support.processes import ROOT

SEED = int(os.environ.get("SEED", 22))
SIZES = {"DE": 24, "it's": 17, None: 9, "": 1}
EVERY_CHECK = yaml.safe_load((ROOT / "tests/data/every_check.yaml").read_text())
# These extra rules are hard to run by group. Most of them measure in several steps, and a later step depends on what an
# earlier one found in that group, such as its mean.
MORE = [
    ("column_value_z_scores_to_be_less_than", "items[]", {"threshold": 1, "double_sided": False}),
    ("column_value_z_scores_to_be_less_than", "nanos", {"threshold": 1.2, "double_sided": True}),
    ("column_values_to_not_be_outliers", "amount", {"multiplier": 0.2, "mostly": 0.7}),
    ("column_values_to_not_be_outliers", "digits", {"method": "std", "multiplier": 1}),
    ("column_values_to_not_be_outliers", "price", {"multiplier": 1, "warn": {"multiplier": 0.1}, "mostly": 0.6}),
    ("column_values_to_be_increasing", "digits", {"order_by": "id"}),
    ("column_values_to_be_increasing", "items[]", {}),
    ("column_mean_to_be_between", "digits", {"max_value": 40}),
    ("column_median_to_be_between", "amount", {"max_value": 60, "warn": {"max_value": 1}}),
    ("column_sum_to_be_between", "items[]", {"max_value": 1000}),
    ("column_most_common_value_to_be_in_set", "code", {"value_set": ["1", "b"]}),
    (
        "column_kl_divergence_to_be_less_than",
        "qty",
        {"partition_object": {"values": [1, 2], "weights": [0.5, 0.5]}, "tail_weight_holdout": 0.1, "threshold": 1},
    ),
    ("column_values_to_be_between", "amount", {"max_value": 90, "max_unexpected": 2, "warn": {"max_value": 50}}),
    ("multicolumn_sum_to_equal", None, {"column_list": ["digits", "qty"], "sum_total": 5}),
    ("column_values_to_be_unique", "g", {}),
]
REFUSING = {name for name, check in registered_checks().items() if check.refuses_groups}
COMPARES_GROUPS = ("expect_table_row_count_to_equal_other_table", "expect_aggregate_to_match_other_table")
FIELDS = ("status", "element_count", "unexpected_count", "missing_count", "observed_value", "is_warning_only")


def rules_for(table, other, **grouping):
    found = []
    for place, (name, column, kwargs) in enumerate([*EVERY_CHECK, *MORE]):
        each = rule(name, column, table, {"rule_id": f"{table}.{place}"}, **kwargs, **grouping)
        if each["expectation_type"] in COMPARES_GROUPS:
            each["kwargs"] = {key: other if value == "other" else value for key, value in each["kwargs"].items()}
        if each["expectation_type"] not in REFUSING:
            found.append(each)
    return found


def rows_of(draw, group, ids):
    def maybe(*choices):
        return None if draw.random() < 0.15 else draw.choice(choices)

    # The text column `digits` holds whole numbers for DE and fractions elsewhere, so groups read it as different types.
    digits = [str(n) for n in range(9)] if group == "DE" else ["1.5", "20.25", "3", "100"]
    return [
        {
            "g": group,
            "id": each,
            "qty": maybe(1, 2, 3, 4, 50, 2**63 - 1),
            "price": maybe(*(draw.uniform(0, 9) for _ in range(12)), *[float("nan")] * (group is None)),
            "amount": maybe(Decimal(draw.randrange(10_000)) / 100),
            "nanos": 10**18 + draw.randrange(1000),
            "digits": maybe(*digits),
            "code": maybe("1", "2", "b", "30 Feb 2024", "3 Feb 2024", "l'a%"),
            "day": maybe(*(date(2024, 1, 1) + timedelta(days) for days in range(-1, 3))),
            "at": maybe(*(datetime(2024, 1, day, 20, tzinfo=UTC) for day in (1, 2, 3))),
            "items": maybe([], [draw.randrange(60) for _ in range(draw.randrange(1, 4))]),
        }
        for each in ids
    ]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """Write the test tables as Parquet files, and give their paths by name.

    `t` holds the rows of all groups, and `t0`, `t1` and so on hold one group each. The table `other` is split likewise.
    """
    folder, draw = tmp_path_factory.mktemp("groups"), random.Random(SEED)
    # Every group gets a row with the id 2, so that no rule's `row_condition` leaves a group without rows.
    rows = [row for group, size in SIZES.items() for row in rows_of(draw, group, draw.sample(range(3, 40), size - 1))]
    rows += [row for group in SIZES for row in rows_of(draw, group, [2])]
    draw.shuffle(rows)
    rows = [row | {"line": line} for line, row in enumerate(rows)]
    other = [row for row in rows if row["g"] == "DE" or (row["g"] != "" and draw.random() < 0.6)]
    paths = {}
    for name, kept in (("t", rows), ("other", other)):
        whole = pa.Table.from_pylist(kept, pa.Table.from_pylist(rows).schema)
        parts = {f"{name}{n}": whole.filter([row["g"] == group for row in kept]) for n, group in enumerate(SIZES)}
        for part, content in {name: whole, **parts}.items():
            pq.write_table(content, paths.setdefault(part, folder / f"{part}.parquet"))
    return paths


def judged(session, rules, tables):
    """Run the rules, and return their results and, by rule id, the `line` numbers of the rows that failed each rule."""
    report = validate(rules, tables, spark=session, reference_date="2024-01-04")
    lines = {each["rule_id"]: set() for each in rules}
    with functions_for(session):
        for name in {each["table_name"] for each in rules}:
            for line, rule_ids in report.rows[name].warned.select("line", "dq_rule_ids").collect():
                for rule_id in rule_ids:
                    lines[rule_id].add(line)
    return report.results[: len(rules)], lines


@pytest.fixture(scope="module")
def alone(sail, tables):
    return {group: judged(sail, rules_for(f"t{n}", f"other{n}"), tables) for n, group in enumerate(SIZES)}


def test_each_group_is_judged_as_if_it_were_the_table_on_sail(sail, tables, alone):
    assert_like_alone(sail, tables, alone)


@pytest.mark.slow
def test_each_group_is_judged_as_if_it_were_the_table_on_spark(spark, tables, alone):
    assert_like_alone(spark, tables, alone)


def assert_like_alone(session, tables, alone):
    results, lines = judged(session, rules_for("t", "other", group_by=["g"]), tables)

    wrong = []
    for place, result in enumerate(results):
        assert result.status != "error", result.message
        groups = {group["key"]["g"]: group for group in result.groups}
        singles = {group: found[0][place] for group, found in alone.items()}
        assert groups.keys() == singles.keys()
        wrong += [
            (result.expectation_type, result.kwargs, group, field, groups[group][field], getattr(single, field))
            for group, single in singles.items()
            for field in FIELDS
            if groups[group][field] != getattr(single, field)
            if not (isinstance(value := getattr(single, field), float) and groups[group][field] == pytest.approx(value))
        ]
        assert (result.status == "failed") == any(single.status == "failed" for single in singles.values())
        if issubclass(registered_checks()[result.expectation_type], RowCheck) and "warn" not in result.kwargs:
            expected = set().union(*(alone[group][1][single.rule_id] for group, single in singles.items()))
            assert (lines[result.rule_id], result.unexpected_count) == (expected, len(expected)), result
    assert wrong == []
    states = [{(group["status"], group["is_warning_only"]) for group in result.groups} for result in results]
    # Many rules must have groups with different verdicts, or this test could not notice groups being mixed up.
    assert sum(len(each) > 1 for each in states) > len(results) / 3


def test_the_checks_that_take_no_groups_say_why():
    refused = {
        each["expectation_type"]: problems_of(Rule.from_row(each))
        for name, column, kwargs in EVERY_CHECK
        if problems_of(Rule.from_row(each := rule(name, column, **kwargs, group_by=["g"])))
    }
    assert refused.keys() == REFUSING
    assert all(len(problems) == 1 and problems[0].startswith("group_by: ") for problems in refused.values())
    modules = {registered_checks()[name].__module__.rpartition(".")[2] for name in refused}
    assert modules == {"monitors", "schema", "queries", "reconciliation", "expressions"}
