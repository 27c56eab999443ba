import json

import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.checks.catalogue.trend_metrics import METRICS
from tests.support.checking import FAILED, check, counting_jobs, error, frame, mismatches, rule
from tests.support.commands import dqctl
from tests.trends.series import trend

VALUES = {
    "row_count": 5, "null_count": 1, "null_share": 0.2, "null_percent": 20, "non_null_count": 4, "non_null_share": 0.8,
    "distinct_count": 3, "approx_distinct_count": 3, "distinct_share": 0.75, "duplicate_count": 1, "min": -2,
    "max": 10, "sum": 16, "mean": 4, "median": 4, "stdev": 24**0.5, "mean_length": 1.5, "repeated_value_count": 1,
}  # fmt: skip


@pytest.fixture(scope="module")
def tables(spark):
    rows = [(x, "a", float("nan"), True) for x in (-2, 4, 4, 10, None)] + [(99, "b", 1.0, False)]
    return {"t": frame(spark, "x int, word string, nan double, counts boolean", rows).coalesce(1)}


def test_every_metric_is_measured_even_with_no_store(spark, tables):
    rules = [trend("x", metric=name, row_condition="counts") for name in METRICS]
    results = check(spark, rules, tables)
    assert dict(zip(METRICS, (result.metric_value for result in results), strict=True)) == pytest.approx(VALUES)
    assert all(result.status == "skipped" and "needs a store" in result.message for result in results)
    assert len({result.series_key for result in results}) == len(METRICS)


def test_what_is_no_number_does_not_enter_the_history(spark, tables):
    cases = [
        (trend("nan", metric="mean"), FAILED | {"series_key": None}),
        (trend("x", metric="max", row_condition="x > 100"), FAILED | {"series_key": None}),
        (trend("word", metric="sum"), FAILED | {"message": "not a number in 6 rows"}),
        (trend(metric=None, expression="max(word)"), error("a trend needs a number")),
        (trend(metric=None, expression="sum(x) / count(x)"), {"metric_value": 23}),
        (trend("absent", metric="null_share"), error("has no column")),
    ]
    assert mismatches(spark, cases, tables) == []


def test_trends_share_the_scan(spark, tables):
    rules = [rule("column_values_to_not_be_null", "x")]
    with counting_jobs(spark) as alone:
        validate(rules, tables)
    with counting_jobs(spark) as together:
        validate(rules + [trend("x", metric=name) for name in ("rows", "null_share", "mean", "max", "stdev")], tables)
    assert len(together) == len(alone)


def test_the_series_of_a_condition_with_parameters(spark, tables):
    def key(parameter, day, least):
        condition = {"type": "comparison", "column": "word", "operator": "==", "parameter": {"$PARAMETER": parameter}}
        options = {"reference_date": day, "variables": {"least": least}}
        return check(spark, [trend(row_condition=condition)], tables, **options)[0].series_key

    assert key("reference_date", "2024-01-01", 1) == key("reference_date", "2024-01-02", 1)
    assert key("least", "2024-01-01", 1) != key("least", "2024-01-01", 2)


def test_dqctl_run_judges_a_trend_by_its_earlier_runs(spark, in_folder):
    rules = [trend(fields={"stage": "output"}), trend("x", metric="mean", method="previous")]
    (in_folder / "rules.json").write_text(json.dumps(rules))
    (in_folder / "dq.yaml").write_text("sources: {t: {path: t.csv, schema: x int, clean: clean}}")

    def run(day, cells, status):
        (in_folder / "t.csv").write_text("x\n" + cells)
        printed = dqctl("run", "--rules", "rules.json", "--reference-date", day, "--format", "json", status=status)
        keys = ("status", "metric_value", "expected_min", "expected_max")
        return [[result[key] for key in keys] for result in json.loads(printed)["results"]]

    assert run("2024-01-01", "-5\n-15\n", 0) == [["skipped", 2, None, None], ["skipped", -10, None, None]]
    assert spark.read.parquet(str(in_folder / "clean")).count() == 2
    assert run("2024-01-02", "-5\n-25\n", 1) == [["passed", 2, 1.6, 2.4], ["failed", -15, -12, -8]]
    assert [status for status, *_ in run("2023-01-01", "", 1)] == ["skipped", "failed", "failed"]
