"""Tests of the kwargs `warn` (a stricter limit that only warns) and `max_unexpected` (a limit as a row count).

They cover validation, verdicts, alerts, outputs and trend history.
"""

import json
import logging

import pytest

from airflow_dq_provider import Rule, load_rules, validate
from airflow_dq_provider.checks.registry import problems_of
from airflow_dq_provider.reports import wording
from airflow_dq_provider.results.gate import Gate
from airflow_dq_provider.results.run import FailOn
from airflow_dq_provider.web.rule_form import RuleForm
from tests.listeners.runs import plugin, told
from tests.support.checking import error, frame, mismatches, rule
from tests.support.warehouse import Warehouse
from tests.trends.series import Series, trend
from tests.trends.test_new_normal import accept

BETWEEN, NOT_NULL = "column_values_to_be_between", "column_values_to_not_be_null"
PASSES = {"status": "passed", "severity": "critical", "is_warning_only": False}
WARNS = {"status": "failed", "success": False, "severity": "warning", "is_warning_only": True}
FAILS = {"status": "failed", "severity": "critical", "is_warning_only": False}
NEVER_WARNS = "is not stricter than the rule's own limit"
ON_SAIL = ("--spark", "sail")


def table(session):
    """Return a table `t` of 100 rows: `n` runs from 1 to 100, and `x` equals `n` but is null in the first five rows."""
    return {"t": frame(session, "n INT, x INT", [(n, n if n > 5 else None) for n in range(1, 101)])}


@pytest.mark.parametrize("engine", ["sail", pytest.param("spark", marks=pytest.mark.spark)])
def test_each_limit_decides_at_its_edge(request, engine):
    session = request.getfixturevalue(engine)
    query = {"unexpected_rows_query": "SELECT * FROM {batch} WHERE n > 97"}
    cases = [
        (rule(NOT_NULL, "x", max_unexpected=5), PASSES),
        (rule(NOT_NULL, "x", max_unexpected=4), FAILS | {"message": "(5%); max_unexpected allows 4"}),
        (rule(NOT_NULL, "x", mostly=0.9, warn={"mostly": 0.95}), PASSES),
        (rule(NOT_NULL, "x", mostly=0.9, warn={"mostly": 0.96}), WARNS | {"message": "warn: unexpected in 5 of"}),
        (rule(NOT_NULL, "x", mostly=0.96, warn={"mostly": 0.99}), FAILS | {"message": "mostly allows 4%"}),
        (rule(NOT_NULL, "x", mostly=0.9, warn={"max_unexpected": 4}), WARNS),
        (rule(NOT_NULL, "x", max_unexpected=5, warn={"mostly": 0.99}), WARNS),
        (rule(NOT_NULL, "x", fields={"severity": "info"}, mostly=0.9, warn={"mostly": 1}), {"severity": "info"}),
        (rule(NOT_NULL, "x", mostly=0.9, warn={"mostly": 0.5}), error(NEVER_WARNS)),
        (rule(BETWEEN, "n", max_value=100, warn={"max_value": 90}), WARNS | {"unexpected_count": 10}),
        (rule(BETWEEN, "n", max_value=99, warn={"max_value": 90}), FAILS | {"unexpected_count": 1}),
        (rule(BETWEEN, "n", max_value=100, warn={"max_value": 90, "mostly": 0.9}), PASSES),
        (rule(BETWEEN, "n", max_value=100, warn={"strict_max": True}), WARNS | {"unexpected_count": 1}),
        (rule(BETWEEN, "n", max_value=100, warn={"max_value": {"$PARAMETER": "2 * 100"}}), PASSES),
        (rule("column_values_to_be_in_set", "n", value_set=[*range(101)], warn={"value_set": [1]}), WARNS),
        (rule("column_values_to_not_be_outliers", "n", warn={"multiplier": 0.1}), WARNS),
        (rule("column_mean_to_be_between", "n", max_value=60, warn={"max_value": 50}), WARNS | {"expected_max": 60}),
        (rule("table_row_count_to_be_between", min_value=1, warn={"min_value": 101}), WARNS | {"observed_value": 100}),
        (rule("table_column_count_to_be_between", max_value=3, warn={"max_value": 1}), WARNS),
        (rule("unexpected_rows_expectation", **query, max_unexpected=3, warn={"max_unexpected": 2}), WARNS),
    ]
    assert mismatches(session, cases, table(session), settings={"allow_sql_queries": True}) == []


def test_warn_adds_no_scan_and_changes_no_statistics(sail, caplog):
    limits = [
        (rule(BETWEEN, "n", max_value=99), {"max_value": 50}),
        (rule(BETWEEN, "x", min_value=0), {"min_value": 50}),
        (rule(NOT_NULL, "x", mostly=0.5), {"mostly": 0.99}),
        (rule("column_values_to_be_unique", "n", max_unexpected=3), {"max_unexpected": 0}),
        (rule("column_median_to_be_between", "n", max_value=60), {"max_value": 10}),
    ]

    def queries_and_counts(rules):
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "airflow_dq_provider.plan"):
            [stats] = validate(rules, table(sail), spark=sail).stats
        return sorted(each.args[1] for each in caplog.records if each.name.endswith(".plan")), stats.error_count

    scans, errors = queries_and_counts([each for each, _ in limits])
    with_warn = [each | {"kwargs": each["kwargs"] | {"warn": warn}} for each, warn in limits]
    assert ("shared scan" in scans, errors) == (True, 6)
    assert queries_and_counts(with_warn) == (scans, errors)


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        (rule(NOT_NULL, "x", warn={"mostly": 0.99}), f"warn: mostly {NEVER_WARNS}"),
        (rule(NOT_NULL, "x", warn={"max_unexpected": 3}), NEVER_WARNS),
        (rule(NOT_NULL, "x", max_unexpected=3, warn={"max_unexpected": 3}), NEVER_WARNS),
        (rule(BETWEEN, "x", min_value=0, max_value=9, warn={"min_value": -1, "max_value": 5}), "min_value is not"),
        (rule("column_to_be_fresh", "x", max_age="36h", warn={"max_age": "2d"}), NEVER_WARNS),
        (trend(warn={"tolerance": "30%"}), NEVER_WARNS),
        (trend(tolerance=0.1, warn={"tolerance_below": 0.2}), NEVER_WARNS),
        (trend(method="zscore", warn={"sigmas": 4}), NEVER_WARNS),
        (rule(NOT_NULL, "x", mostly=0.5, warn={"mostly": 99}), "warn: mostly: should be less than or equal to 1"),
        (rule(NOT_NULL, "x", mostly=0.5, warn={"mosty": 1}), "did you mean 'mostly'?"),
        (rule(NOT_NULL, "x", warn={"row_condition": "n > 1"}), "'row_condition' is not a limit"),
        (rule(NOT_NULL, "x", warn=0.99), "warn: should be a mapping"),
        (rule(NOT_NULL, "x", warning={"mostly": 1}), "did you mean 'warn'?"),
        (rule("column_to_exist", "x", warn={"mostly": 1}), "has no limit"),
        (rule(NOT_NULL, "x", mostly=0.5, max_unexpected=1), "keep one"),
        (rule(NOT_NULL, "x", max_unexpected=-1), "greater than or equal to 0"),
        (rule(NOT_NULL, "x", max_unexpected=0.5), "integer"),
        (rule(NOT_NULL, "x", max_unexpected=True), "max_unexpected: should be a number, not true or false"),
        (rule(NOT_NULL, "x", mostly=False), "mostly: should be a number, not true or false"),
        (rule("unexpected_rows_expectation", unexpected_rows_query="SELECT 1", max_unexpected=True), "not true or"),
        (rule("column_value_z_scores_to_be_less_than", "x", threshold="NaN", double_sided=True), "finite number"),
        (rule(NOT_NULL, "x", mostly=0.5, warn={"mostly": None}), "warn: mostly is null, so it would never warn"),
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(row, problem):
    (found,) = problems_of(Rule.from_row(row))
    assert problem in found


@pytest.mark.parametrize("warn", [None, {}, {"$PARAMETER": "v"}, {"mostly": {"$PARAMETER": "v"}}])
def test_a_warn_that_is_blank_or_not_known_yet_is_valid(warn):
    assert problems_of(Rule.from_row(rule(NOT_NULL, "x", warn=warn))) == []


def test_a_warning_alerts_but_drops_nothing_and_holds_nothing_back(tmp_path):
    warehouse = Warehouse(tmp_path)
    warehouse.configure(listeners=[plugin(events=["failure", "warning", "recovery"])], samples={"enabled": True})
    dropping = {"rule_id": "small", "action": "drop"}
    warehouse.set_rules(
        rule(BETWEEN, "v", fields=dropping, max_value=100, max_unexpected=1, warn={"max_value": 10}),
        rule(NOT_NULL, "v", fields={"rule_id": "later", "rule_level": 2}),
        depends_on={2: [1]},
    )
    told()
    warehouse.deliver(1, 50, 500)
    run = warehouse.run(*ON_SAIL)
    report = warehouse.store.named_report(run["run_id"])
    small, later = report.results

    assert (small.severity, small.is_warning_only, small.unexpected_count) == ("warning", True, 2)
    assert later.status == "passed"
    assert wording.expected(small) == "at most 1 unexpected; warn: max_value 10"
    assert (warehouse.published(), warehouse.published(warehouse.quarantine)) == ([1, 50], [500])
    assert [Gate([report], each).failed(["small"]) for each in (FailOn.CRITICAL, FailOn.ANY)] == [[], ["small"]]
    rows = json.loads(warehouse.dqctl("rows", run["run_id"], "small", "--format", "json", *ON_SAIL))["rows"]
    assert sorted(row["v"] for row in rows) == [50, 500]
    warehouse.deliver(1, 500, 501)
    warehouse.run(*ON_SAIL, status=1)
    warehouse.deliver(1)
    warehouse.run(*ON_SAIL)
    assert [event[0] for event in told()] == ["warning", "failure", "recovery", "recovery"]


def test_a_warning_in_another_task_withholds_no_output(tmp_path):
    warehouse, day = Warehouse(tmp_path), ("--reference-date", "2024-01-31", *ON_SAIL)
    warehouse.set_rules(
        rule(BETWEEN, "v", max_value=100, warn={"max_value": 10}),
        rule(NOT_NULL, "v", fields={"rule_level": 2, "action": "drop"}),
    )
    warehouse.deliver(1, 50)
    assert warehouse.run("--rule-level", 1, *day)["results"][0]["is_warning_only"]
    warehouse.run("--rule-level", 2, *day)
    assert warehouse.published() == [1, 50]


def test_warn_never_changes_when_a_trend_fails(database_url):
    series = Series(database_url)
    series.runs([1000] * 7)
    rules = [trend(fields={"rule_id": "plain"}), trend(fields={"rule_id": "two"}, warn={"tolerance": 0.05})]
    counts = [1100, 1150, 1200, 1250, 1280, 1300, 2000, 1200]
    plain, two = zip(*(series.run(day, count, rules) for day, count in enumerate(counts, 7)), strict=True)

    assert [each.severity for each in two if not each.success] == ["warning"] * 6 + ["critical"]
    assert [each.success or each.is_warning_only for each in two] == [each.success for each in plain]
    assert [(each.series_key, each.expected_max) for each in two] == [(e.series_key, e.expected_max) for e in plain]


def test_a_trends_warning_can_be_accepted(sqlite_url):
    series = Series(sqlite_url, warn={"tolerance": 0.05})
    assert series.runs([1000] * 7 + [1150])[-1].is_warning_only
    accept(sqlite_url, series)
    assert series.run(8, 1150).status == "passed"


@pytest.mark.parametrize("kind", ["yaml", "json", "csv", "xlsx"])
def test_exports_and_the_form_keep_both_limits(tmp_path, kind):
    warehouse, kwargs = Warehouse(tmp_path), {"max_unexpected": 10, "warn": {"mostly": 0.99}}
    warehouse.set_rules(rule(NOT_NULL, "v", **kwargs))
    warehouse.dqctl("rules", "export", tmp_path / f"rules.{kind}")
    [exported] = load_rules(tmp_path / f"rules.{kind}")
    form = RuleForm(exported.expectation_type)
    edited, mistakes = form.read(form.texts(exported), None)
    assert (exported.kwargs, edited.kwargs, mistakes) == (kwargs, kwargs, [])
    assert form.texts(exported)["kwargs.warn.mostly"] == "0.99"
