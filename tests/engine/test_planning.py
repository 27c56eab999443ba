import logging
from datetime import UTC, datetime

import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.common.errors import SparkError
from airflow_dq_provider.engine.runtime.spark_errors import blame
from airflow_dq_provider.rules.rule import Level, TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from tests.support.checking import FAILED, PASSED, check, counting_jobs, error, frame, mismatches, rule, unexpected

NOT_NULL = "column_values_to_not_be_null"


@pytest.fixture(scope="module")
def numbers(spark):
    return spark.range(0, 100, 1, 2).selectExpr("id", "id % 7 AS week", "concat('n', id) AS name")


def jobs_of(spark, rules, tables):
    with counting_jobs(spark) as jobs:
        results = check(spark, rules, tables)
    assert "error" not in {result.status for result in results}
    return len(jobs)


@pytest.mark.parametrize("as_path", [False, True])
def test_fifty_row_and_aggregate_rules_cost_the_jobs_of_one(spark, numbers, as_path, tmp_path):
    if as_path:
        numbers.write.parquet(str(tmp_path / "t"))
    tables = {"t": tmp_path / "t" if as_path else numbers}
    rules = [
        each
        for n in range(10)
        for each in (
            rule("column_values_to_be_between", "id", max_value=n, row_condition=f"week = {n}"),
            rule("column_values_to_match_regex", "name", regex=f"{n}$"),
            rule("rows_to_satisfy", expression=f"id > {n}"),
            rule("column_mean_to_be_between", "id", min_value=n, row_condition=f"week > {n}"),
            rule("aggregate_to_satisfy", expression=f"max(week) > {n}"),
        )
    ]
    assert jobs_of(spark, rules, tables) == jobs_of(spark, rules[:1], tables) > 0


def test_rules_on_one_key_share_a_shuffle(spark, numbers, caplog):
    rules = [
        rule("column_values_to_be_unique", "week"),
        rule("column_values_to_be_unique", "week", row_condition="id < 7"),
        rule("column_unique_value_count_to_be_between", "week", min_value=7),
        rule("column_distinct_values_to_contain_set", "week", value_set=[1]),
        rule("column_values_to_exist_in_table", "week", other_table="t", other_column="id", row_condition="id > 0"),
    ]
    with caplog.at_level(logging.DEBUG, "airflow_dq_provider.plan"):
        results = check(spark, rules, {"t": numbers})

    assert [result.success for result in results] == [False, True, True, True, True]
    scans = [record.args for record in caplog.records if record.name.endswith("plan")]
    assert [(title, ids) for _, title, _, ids in scans if title != "shared scan"] == [
        ("grouping", "r0, r1, r2, r3, r4")
    ]


def test_a_rule_that_breaks_in_spark_stays_alone_drops_nothing_and_quotes_no_cell(spark, numbers):
    drop = {"action": "drop"}
    cases = [
        (rule("rows_to_satisfy", expression="raise_error(name) IS NULL", fields=drop), error("USER_RAISED_EXCEPTION")),
        (rule("column_values_to_match_regex", "name", regex=r"\p{Nope}"), error("not a Java regular expression")),
        (rule(NOT_NULL, "id", "absent"), error("neither a source nor in the Spark catalog")),
        (rule("column_values_to_be_between", "id", max_value=89, fields=drop), unexpected(10)),
        (rule("table_row_count_to_equal", value=90, fields={"stage": "output"}), PASSED),
    ]
    assert mismatches(spark, cases, {"t": numbers}) == []
    assert "n0" not in check(spark, [cases[0][0]], {"t": numbers})[0].message


def test_a_lost_executor_is_sparks_fault_and_not_a_rules():
    with pytest.raises(SparkError, match="ExecutorLostFailure"):
        blame(RuntimeError("Job aborted due to stage failure: ExecutorLostFailure (executor 1 exited)"))


def test_no_data_is_bad_data(spark, numbers):
    names = ["plain", "counted", "capped", "allowed"]
    rules = [rule(NOT_NULL, "id", name) for name in names]
    rules += [rule("table_row_count_to_equal", table="counted", value=0)]
    rules += [rule("table_row_count_to_be_between", table="capped", max_value=10)]
    book = RuleBook(rules, tables=[TableOptions(table_name="allow*", allow_empty=True)])

    report = validate(book, dict.fromkeys(names, numbers.limit(0)))

    assert [result.rule_id for result in report.results if not result.success] == ["plain:empty", "capped:empty"]
    assert not report.success


def test_a_failed_level_holds_back_only_its_dependents(numbers):
    rules = [
        rule("column_values_to_be_null", "id"),
        *(rule(NOT_NULL, "id", fields={"rule_level": n}) for n in (2, 3, 4, 5)),
    ]
    levels = [Level(rule_level=level, depends_on=[other]) for level, other in {3: 1, 4: 3, 5: 2}.items()]

    report = validate(RuleBook(rules, levels), {"t": numbers})

    assert [result.status for result in report.results] == ["failed", "passed", "skipped", "skipped", "passed"]
    assert [(stats.table_name, stats.input_count) for stats in report.stats] == [("t", 100)]


def test_no_rule_is_no_pass(spark):
    report = validate(iter([rule(NOT_NULL, "id", fields={"enabled": False})]), {}, spark=spark)
    assert (report.success, report.results) == (False, [])


def test_the_callers_session_is_left_as_it_was(spark):
    cached = frame(spark, "at timestamp", [(datetime(2024, 1, 1, tzinfo=UTC),)]).cache()
    before = spark.conf.getAll
    cases = [
        (rule("column_max_to_be_between", "at"), {"observed_value": "2024-01-01T09:00:00+09:00"}),
        (rule("unexpected_rows_expectation", unexpected_rows_query="SELECT * FROM {batch}"), FAILED),
    ]

    assert (
        mismatches(spark, cases, {"t": cached}, settings={"time_zone": "Asia/Tokyo", "allow_sql_queries": True}) == []
    )
    assert spark.conf.getAll == before
    assert cached.storageLevel.useMemory
    cached.unpersist()


def test_keys_of_many_columns_are_planned_in_time(spark):
    columns = [f"c{place}" for place in range(24)]
    cells = [f"IF(id = 91 AND {place} = 1, NULL, id % 90 * {place} % 97) AS c{place}" for place in range(24)]
    tables = {"t": spark.range(92).selectExpr(*cells), "other": spark.range(80).selectExpr(*cells)}
    rules = [
        rule("column_values_to_not_be_null", "c1"),
        rule("compound_columns_to_be_unique", column_list=columns),
        rule("compound_columns_to_exist_in_table", column_list=columns, other_table="other"),
    ]
    report = validate(rules, tables, spark=spark, settings={"timeout": "2m"})
    assert [result.unexpected_count for result in report.results] == [1, 2, 10]
    assert report.stats[0].error_count == 13


def test_an_interrupt_that_py4j_has_masked_is_still_an_interrupt():
    masking = ConnectionResetError()
    masking.__context__ = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        blame(masking)
