"""Tests of importing Soda's check files (SodaCL) as rules. test_soda_runs.py compares the verdicts with Soda Core's."""

import textwrap
from decimal import Decimal

import pytest

from airflow_dq_provider.checks.registry import problems_of
from airflow_dq_provider.importers.conversion import ImportOptions
from airflow_dq_provider.rule_files.loading import read_rule_file, read_rule_files
from airflow_dq_provider.store import Store
from tests.support.commands import dqctl


@pytest.fixture
def read(write):
    def read_file(text, **options):
        return read_rule_file(write("checks.yml", textwrap.dedent(text)), ImportOptions(**options))

    return read_file


@pytest.fixture
def one_rule(read):
    def converted(check, **options):
        (rule,) = read(f"checks for orders:\n  - {check}\n", **options).book
        return rule

    return converted


@pytest.mark.parametrize(
    ("check", "becomes", "kwargs"),
    [
        (
            "row_count between (0 and 10]",
            "table_row_count_to_be_between",
            {"min_value": 0, "max_value": 10, "strict_min": True},
        ),
        ("missing_count(a) = 0: {missing values: [N/A]}", "column_values_to_not_be_null", {"missing_values": ["N/A"]}),
        (
            "missing_count(a): {warn: when > 0, fail: when >= 5}",
            "column_values_to_not_be_null",
            {"max_unexpected": 4, "warn": {"max_unexpected": 0}},
        ),
        ("missing_percent(a) <= 5 %", "column_values_to_not_be_null", {"must_be": "<= 5.005%"}),
        ("missing_percent(a) = 33.333", "column_values_to_not_be_null", {"must_be": "< 0"}),
        (
            "invalid_count(a) = 0: {valid values: [x, 'it''''s']}",
            "column_values_to_be_in_set",
            {"value_set": ["x", "it's"]},
        ),
        ("duplicate_count(a) < 3", "column_values_to_be_unique", {"count_distinct": True, "max_unexpected": 2}),
        (
            "avg(a) != 1.5: {filter: b > 0}",
            "column_mean_to_be_between",
            {"row_condition": "b > 0", "must_be": "!= 1.5"},
        ),
        (
            "failed rows: {fail query: 'SELECT * FROM orders o WHERE o.a < 0;'}",
            "rows_to_satisfy",
            {"expression": "(a < 0) IS NOT TRUE"},
        ),
        (
            "total > 0.5: {total query: SELECT sum(a) FROM orders WHERE b}",
            "aggregate_to_be_between",
            {"expression": "sum(a)", "row_condition": "b", "min_value": Decimal("0.5"), "strict_min": True},
        ),
        (
            "bad: {bad query: SELECT count(*) FROM orders WHERE a < 0, warn: when > 0, fail: when > 5}",
            "rows_to_satisfy",
            {"expression": "(a < 0) IS NOT TRUE", "max_unexpected": 5, "warn": {"max_unexpected": 0}},
        ),
        (
            "paid > 0: {paid query: SELECT count(*) FROM orders WHERE b}",
            "aggregate_to_be_between",
            {"expression": "count(*)", "row_condition": "b", "min_value": 0, "strict_min": True},
        ),
        (
            "failed rows: {fail query: 'SELECT a, round(a - b) AS gap FROM orders WHERE a < b'}",
            "rows_to_satisfy",
            {"expression": "(a < b) IS NOT TRUE"},
        ),
        (
            "failed rows: {fail query: SELECT a FROM orders GROUP BY a HAVING count(*) > 1 ORDER BY a}",
            "group_summary_to_be_between",
            {"summary": "count_if(here)", "keys": ["a"], "expression": "count(*) > 1", "max_value": 0},
        ),
        ("max(a*b) <= 5", "aggregate_to_be_between", {"expression": "max((a*b))", "max_value": 5}),
        ("missing_count (a+b) = 0", "rows_to_satisfy", {"expression": "NOT ((a+b) IS NULL)"}),
        (
            "missing_count(a) = 0: {missing values: [NULL, '']}",
            "column_values_to_not_be_null",
            {"missing_values": [""]},
        ),
        (
            "freshness(a::timestamp): {fail: when > 1d 12h}",
            "column_to_be_fresh",
            {"max_age": "1d12h", "ignore_future": False, "whole_days": False},
        ),
        (
            "change min last 3 percent for row_count > -10%",
            "metric_to_follow_trend",
            {"metric": "row_count", "method": "min", "window": 3, "change_must_be": "> -10%"},
        ),
        (
            "change same day last week for sum(a) < 9",
            "metric_to_follow_trend",
            {"expression": "sum(`a`)", "method": "seasonal", "season": "1w", "window": 1, "change_must_be": "< 9"},
        ),
        (
            "anomaly detection for row_count",
            "metric_to_follow_trend",
            {"metric": "row_count", "method": "zscore", "sigmas": 4, "warn": {"sigmas": 3}},
        ),
    ],
)
def test_a_check_becomes_an_ordinary_rule(one_rule, check, becomes, kwargs):
    rule = one_rule(check)
    assert (rule.expectation_type, rule.kwargs, problems_of(rule)) == (f"expect_{becomes}", kwargs, [])


@pytest.mark.parametrize(
    "query",
    [
        "SELECT DISTINCT a FROM orders WHERE a < 0",
        "SELECT count(*) FROM orders WHERE a < 0",
        "SELECT explode(tags) FROM orders WHERE a < 0",
        "SELECT * FROM orders WHERE a < 0 LIMIT 1",
        "SELECT * FROM orders WHERE orders.address.city = 1",
        "SELECT a FROM orders WHERE a < 0 GROUP BY ALL",
        "SELECT lower(a), count(*) FROM orders GROUP BY ALL HAVING count(*) > 1",
        "SELECT count(*) FROM orders GROUP BY ALL HAVING count(*) > 1",
        "SELECT my_sum(a) FROM orders WHERE a < 0",
        "SELECT sum(a) AS a FROM orders GROUP BY orders.a HAVING a > 1",
        "SELECT a FROM orders GROUP BY a HAVING count(*) > (SELECT 1)",
        "SELECT a FROM orders GROUP BY a HAVING count(*) > 1 LIMIT 1",
        "SELECT DISTINCT b FROM orders GROUP BY a, b HAVING count(*) > 1",
        "SELECT * FROM customers WHERE a < 0",
        "SELECT * FROM orders WHERE a IN (SELECT a FROM customers)",
    ],
)
def test_a_query_that_does_more_than_filter_its_dataset_stays_a_query(one_rule, query):
    assert one_rule(f"failed rows: {{fail query: '{query}'}}").kwargs == {"unexpected_rows_query": query}


def test_a_rule_in_place_of_a_query_reads_every_partition_as_the_query_would(one_rule):
    assert one_rule("failed rows: {fail query: SELECT * FROM orders WHERE a < 0}").scope == "table"
    assert one_rule("failed rows: {fail condition: a < 0}").scope == "partition"


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        ("missing_cuont(a) = 0", "missing_count"),
        ("failed rows: {fail condition: a < 0, filter: b}", "takes no `filter`"),
        ("row_count", "no threshold"),
        ("row_count between 5 and 1", "swap"),
        ("row_count > ${least}", "--var least="),
        ("row_count > 0: {filtre: a}", "'filtre' is not known"),
        ("row_count > 0:\n    name: flat", "indented"),
        ("row_count > 0: {filter: 'a = \"b\"'}", "--dialect"),
        ("row_count > 0: {filter: \"a = '${ env_var('HOME') }'\"}", "Jinja"),
        ("invalid_count(a) = 0", "could never fail"),
        ("invalid_count(a) = 0: {valid format: emial}", "email"),
        ("freshness(a) > 1d", "no threshold for freshness"),
        ("distribution_difference(a) < 0.1", "reference file"),
        ("change for duplicate_percent(a) < 1", "cannot follow"),
        ("mine > 0: {mine sql_file: ../mine.sql}", "in or below the folder"),
        ("schema: {fail: {when wrong column type: {a: geography}}}", "no type 'geography'"),
        ("schema: {fail: {when schema changes: [column rename]}}", "'column rename' is not known"),
        ("group evolution: {query: SELECT a FROM orders GROUP BY a, fail: {when groups change: any}}", "groups change"),
    ],
)
def test_a_check_that_cannot_keep_its_meaning_is_refused_with_the_reason(one_rule, check, reason):
    rule = one_rule(check)
    assert reason in " ".join(problems_of(rule))
    assert "checks.yml" in rule.origin


@pytest.mark.parametrize("header", ["for each column C", "reconciliation prod", "automated monitoring", "check for a"])
def test_a_section_that_cannot_be_imported_is_refused_by_name(read, header):
    refused, kept = read(f"{header}: {{checks: []}}\nchecks for orders: [row_count > 0]").book
    assert (refused.rule_id, bool(problems_of(refused)), problems_of(kept)) == (f"section {header}", True, [])


def test_sql_is_translated_only_from_a_named_dialect(one_rule):
    check = """row_count > 0: {filter: '"Order Note" ~ ''x'''}"""
    assert one_rule(check, dialect="postgres").kwargs["row_condition"] == "`Order Note` RLIKE 'x'"


def test_a_variable_in_sql_waits_for_the_run_and_never_comes_from_the_environment(one_rule, monkeypatch):
    monkeypatch.setenv("region", "secret")
    check = "row_count > 0: {filter: \"region = '${region}' AND at < '${NOW}'\"}"
    waiting = {"$PARAMETER": "region = '${region}' AND at < '${reference_date}'"}
    assert one_rule(check).kwargs["row_condition"] == waiting


def test_a_metrics_query_can_be_in_a_file_beside_the_checks(one_rule, write):
    write("mine.sql", "SELECT max(a) FROM orders;\n")
    assert one_rule("mine > 0: {mine sql_file: mine.sql}").kwargs["expression"] == "max(a)"


def test_a_check_with_no_dataset_is_kept_under_the_table_that_it_reads(read):
    query = "WITH x AS (SELECT * FROM sales.orders) SELECT * FROM x JOIN customers USING (id)"
    (rule,) = read(f"checks:\n  - failed rows: {{fail query: {query}}}").book
    assert rule.table_name == "sales.orders"


def test_names_and_attributes_become_the_description_and_tags(one_rule):
    rule = one_rule("row_count > 0: {name: Has rows, attributes: {team: sales, labels: [a, b]}}")
    assert (rule.rule_id, rule.description) == ("orders.row_count.has_rows", "Has rows")
    assert set(rule.tags) == {"suite:checks", "team:sales", "labels:a", "labels:b"}


ALIKE = [
    "row_count > 1",
    "row_count < 91",
    "row_count between 1 and 91",
    "{row_count: {warn: when < 1}}",
    "{row_count > 1: {filter: paid}}",
    "{max(a) < 1: {name: Small}}",
    "{max(b) < 1: {name: Small}}",
    "{invalid_count(a) < 1: {valid values: [1]}}",
    "{invalid_count(a) < 1: {valid max: 1}}",
    "{schema: {fail: {when required column missing: [a]}}}",
    "{schema: {warn: {when required column missing: [b]}}}",
]


@pytest.fixture
def ids(read):
    return lambda *checks: [rule.rule_id for rule in read(f"checks for orders: [{', '.join(checks)}]").book]


def test_a_checks_id_does_not_depend_on_the_other_checks(ids):
    assert ids(*ALIKE) == [ids(check)[0] for check in ALIKE]


def test_a_check_keeps_its_id_when_its_numbers_are_edited(ids):
    assert ids(*(check.replace("1", "7") for check in ALIKE)) == ids(*ALIKE)


def test_the_later_of_two_checks_that_differ_only_in_a_number_is_numbered(ids):
    assert ids("max(a) < 5", "max(a) < 9") == ["orders.max_a", "orders.max_a#2"]


def test_a_file_with_only_settings_serves_the_checks_that_are_imported_with_it(write):
    settings = (
        "variables: {least: 3}\nfilter orders [paid]: {where: paid}\nconfigurations for orders: {valid max for a: 9}"
    )
    checks = "checks for orders [paid]:\n- invalid_count(a) <= ${least}"
    paths = [write("checks.yml", checks), write("settings.yml", settings)]
    (rule,), no_rules = (file.book for file in read_rule_files(paths, ImportOptions()))
    assert (rule.kwargs, len(no_rules)) == ({"max_value": 9, "row_condition": "paid", "max_unexpected": 3}, 0)


def test_the_variables_in_one_file_of_checks_do_not_reach_another(write):
    checks = "checks for orders:\n- row_count > ${least}"
    paths = [write("a.yml", f"variables: {{least: 3}}\n{checks}"), write("b.yml", checks)]
    (first,), (second,) = (file.book for file in read_rule_files(paths, ImportOptions()))
    assert (problems_of(first), "--var least=" in problems_of(second)[0]) == ([], True)


def test_a_folder_of_soda_files_imports_and_stays_in_step(tmp_path, write):
    def imported(*checks):
        write("checks.yml", f"checks for orders: [{', '.join(checks)}]")
        return dqctl("rules", "import", "--sync", *files, "--store", url, both=True)

    url, files = f"sqlite:///{tmp_path}/dq.db", [tmp_path / "checks.yml", tmp_path / "configuration.yml"]
    write("configuration.yml", "data_source shop: {type: postgres, password: hunter2}")
    first = imported("row_count > 0", "max(a) < 5", "min(a) > 0")
    assert "connections are not read" in first
    assert "hunter2" not in first
    assert "0 added, 1 changed, 1 unchanged, 1 retired" in imported("max(a) < 6", "row_count > 0")
    assert {rule.rule_id for rule in Store(url).read_rules() if rule.enabled} == {
        "orders.max_a",
        "orders.row_count.at_least",
    }


def test_a_sync_keeps_the_ids_of_checks_whose_file_is_renamed(tmp_path, write):
    def sync(*names):
        files = [write(name, "checks for orders: [row_count > 0]") for name in names]
        return dqctl("rules", "import", "--sync", *files, "--store", f"sqlite:///{tmp_path}/dq.db")

    sync("old.yml", "nightly.yml")
    assert "0 added, 1 changed, 1 unchanged, 0 retired" in sync("nightly.yml", "new.yml")
    assert "0 added, 0 changed, 2 unchanged, 0 retired" in sync("new.yml", "nightly.yml")
