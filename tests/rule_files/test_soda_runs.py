"""Tests that run rules imported from Soda's check files (SodaCL), and compare their verdicts with Soda's meaning."""

import json

import pytest

from airflow_dq_provider import load_rules, validate
from benchmarks.parity import soda
from benchmarks.parity.comparison import Verdict, compare, verdict_of
from tests.support.commands import dqctl


@pytest.fixture
def verdicts(write):
    def of_one_run(text, tables, spark, **options):
        report = validate(load_rules(write("checks.yml", text)), tables, spark=spark, **options)
        return {result.rule_id: verdict_of(result) for result in report.results}

    return of_one_run


@pytest.fixture
def daily(tmp_path, write, sail):
    """Give a function that imports SodaCL text, and runs it on one CSV table for each of several days.

    It returns a string for each rule, with a letter a day: the first of the result's status, or `w` for a warning.
    """

    def statuses(text, days):
        found, url = {}, f"sqlite:///{tmp_path}/dq.db"
        dqctl("rules", "import", write("checks.yml", text), "--store", url)
        for day, (cells, status) in enumerate(days, start=1):
            options = ["--table", f"orders={write('orders.csv', cells)}", "--reference-date", f"2024-03-0{day}"]
            printed = dqctl("run", "--store", url, "--spark", "sail", "--format", "json", *options, status=status)
            for result in json.loads(printed)["results"]:
                is_warning = result["status"] == "failed" and result["severity"] == "warning"
                initial = "w" if is_warning else result["status"][0]
                found[result["rule_id"]] = found.get(result["rule_id"], "") + initial
        return found

    return statuses


@pytest.mark.slow
def test_the_verdicts_are_those_of_soda_core(tmp_path, sail):
    comparison = compare(soda, range(4), tmp_path, sail)
    assert comparison.differences == []
    assert all(comparison.agreed[verdict] >= 10 for verdict in (Verdict.PASS, Verdict.WARN, Verdict.FAIL))


def test_the_sql_that_sail_cannot_run_has_sodas_meaning_on_spark(write, shop, spark):
    text = """
    filter orders [sold]: {where: qty > 0}
    checks for orders [sold]:
      - failed rows:
          fail condition: NOT EXISTS (SELECT 1 FROM customers WHERE customers.id = orders.customer + 1)
      - change for percentile(qty, 0.5) < 1
    """
    rules = load_rules(write("checks.yml", text))
    orphans, median = validate(rules, shop, spark=spark, settings={"allow_sql_queries": True}).results
    assert (orphans.unexpected_count, median.observed_value) == (1, 5)


@pytest.mark.parametrize("cells", ["1\n-2\n", "1.5\nN/A\n-2\n"], ids=["numbers", "text"])
def test_a_missing_word_and_a_range_work_whichever_type_a_file_gives_the_column(verdicts, write, sail, cells):
    text = "checks for orders: [{invalid_count(amount) = 1: {missing values: [N/A], valid min: 0}}]"
    found = verdicts(text, {"orders": write("orders.csv", f"amount\n{cells}")}, sail)
    assert found == {"orders.invalid_count_amount.missing_values.valid_min.exactly": "pass"}


def test_freshness_that_only_warns_fails_when_there_is_no_value(verdicts, write, sail):
    text = """
    checks for orders:
      - freshness(day): {name: old, warn: when > 1d}
      - freshness(day): {name: none, warn: when > 1d, filter: id = 2}
    """
    found = verdicts(text, {"orders": write("orders.csv", "id,day\n1,2001-01-01\n2,\n")}, sail)
    assert found == {"orders.freshness_day.old": "warn", "orders.freshness_day.none": "fail"}


def test_repeated_keys_are_counted_when_the_filter_is_a_part_of_the_key(verdicts, write, sail):
    text = "checks for orders: [{'duplicate_count(id, paid) = 1': {name: repeated, filter: paid}}]"
    cells = "id,paid\n1,true\n1,true\n1,true\n2,true\n2,false\n2,false\n"
    assert verdicts(text, {"orders": write("orders.csv", cells)}, sail) == {
        "orders.duplicate_count_id_paid.repeated": "pass"
    }


def test_a_query_may_write_its_dataset_in_upper_case(write, sail):
    rules = load_rules(write("checks.yml", "checks for orders: [failed rows: {fail query: SELECT * FROM ORDERS}]"))
    tables = {"orders": write("orders.csv", "id\n1\n")}
    [result] = validate(rules, tables, spark=sail, settings={"allow_sql_queries": True}).results
    assert (result.status, result.unexpected_count) == ("failed", 1)


def test_for_each_with_wildcards_uses_each_datasets_own_configurations(verdicts, write, sail):
    text = """
    for each dataset T:
      datasets: [shop.dim_%, exclude %_old]
      checks: [missing_count(code) = 0]
    configurations for dim_b: {missing values for code: [NA]}
    """
    tables = dict.fromkeys(["dim_a", "dim_b", "dim_old", "facts"], write("dim.csv", "code\nx\nNA\n"))
    found = verdicts(text, tables, sail)
    assert found == {"dim_a:each_dim.missing_count_code": "pass", "dim_b:each_dim.missing_count_code": "fail"}


def test_change_checks_judge_the_difference_from_earlier_runs(daily):
    text = """
    checks for orders:
      - change for row_count: {identity: rows, warn: when > 1, fail: when < 0}
      - change percent for sum(id) between -10% and +100%: {identity: total}
      - change for duplicate_count(id) <= 0: {identity: repeated}
    """
    days = [("id\n1\n1\n", 0), ("id\n1\n1\n1\n1\n", 0), ("id\n1\n1\n4\n4\n", 1)]
    assert daily(text, days) == {"rows": "swp", "total": "spf", "repeated": "spf"}


def test_each_kind_of_schema_change_warns_or_fails_as_the_check_says(daily):
    text = """
    checks for orders:
      - schema:
          warn: {when schema changes: [column index change]}
          fail: {when schema changes: [column delete]}
    """
    days = [("a,b\n1,x\n", 0), ("a,b,c\n1,x,2\n", 0), ("b,a,c\nx,1,2\n", 0), ("a,b\n1,x\n", 1)]
    assert daily(text, days) == {"orders.schema.warn.changes": "spwp", "orders.schema.fail.changes": "sppf"}


def test_a_failed_equality_names_the_one_value_that_passes(write, sail):
    rules = load_rules(write("checks.yml", "checks for orders: [row_count = 4]"))
    (result,) = validate(rules, {"orders": sail.range(3)}, spark=sail).results
    assert result.message == "observed 3; expected exactly 4"
