import pytest

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.results.gate import Gate
from airflow_dq_provider.results.result import Status
from airflow_dq_provider.results.rule_results import held_back_result, result_of
from airflow_dq_provider.results.run import FailOn, Report, Run
from airflow_dq_provider.rules.rule import Rule, TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.rules.selection import Selection
from tests.support.shop import rule

AUDIT = [rule("has_id", table="@audit"), rule("has_day", table="@Audit", column="day", owner="platform")]


def chosen(rules, rows, sources=(), variables=None, **selection):
    book = RuleBook(rules, tables=[TableOptions(**row) for row in rows])
    return {each.rule_id: each for each in Selection(**selection).choose(book, sources, variables or {})}


def test_a_set_runs_on_each_known_table_whose_most_specific_row_lists_it():
    tables = [
        {"table_name": "sales.*", "rule_sets": "audit", "owner": "sales"},
        {"table_name": "sales.raw_*"},
        {"table_name": "hr.people", "rule_sets": "@AUDIT,audit"},
    ]
    rules = [*AUDIT, rule("own", table="Sales.Orders"), rule("unused", table="@money")]
    found = chosen(rules, tables, ["sales.orders", "sales.returns", "sales.raw_events", "other"])
    assert {rule_id: each.owner for rule_id, each in found.items()} == {
        "own": "sales",
        "hr.people:has_id": None,
        "hr.people:has_day": "platform",
        "Sales.Orders:has_id": "sales",
        "Sales.Orders:has_day": "platform",
        "sales.returns:has_id": "sales",
        "sales.returns:has_day": "platform",
    }
    assert list(chosen(rules, tables, owners="sales")) == ["own", "Sales.Orders:has_id"]
    assert list(chosen(rules, tables, rule_ids="hr.people:has_id")) == ["hr.people:has_id"]


@pytest.mark.parametrize("own_id", ["has_id", "orders:has_id"])
def test_a_tables_own_rule_overrides_even_when_disabled(own_id):
    tables = [{"table_name": "orders", "rule_sets": "audit"}]
    found = chosen([*AUDIT, rule(own_id, column="key")], tables)
    assert {key: each.column_name for key, each in found.items()} == {"orders:has_id": "key", "orders:has_day": "day"}
    assert list(chosen([*AUDIT, rule(own_id, enabled=False)], tables)) == ["orders:has_day"]


def test_a_set_that_would_check_nothing_is_an_error():
    with pytest.raises(UsageError, match="'audti', which has no rules; did you mean 'audit'"):
        chosen(AUDIT, [{"table_name": "orders", "rule_sets": "audti"}])
    globs = [{"table_name": "sales.*", "rule_sets": "audit"}, {"table_name": "hr.*", "rule_sets": "audit"}]
    with pytest.raises(UsageError, match="no table of that pattern is known"):
        chosen([*AUDIT, rule("own")], globs)
    assert list(chosen(AUDIT, globs, tables="sales.new")) == ["sales.new:has_id", "sales.new:has_day"]


def test_long_ids_stay_apart_and_valid():
    rules = [rule("x" * 250 + end, table="@audit") for end in "ab"]
    found = chosen(rules, [{"table_name": "t" * 100, "rule_sets": "audit"}])
    assert [Rule.from_row(each.to_row()).unreadable for each in found.values()] == [{}, {}]


def test_table_names_take_variables_but_never_the_environment(monkeypatch):
    monkeypatch.setenv("env", "secret")
    rules = [rule("fk", table="${env}.orders", kwargs={"other_table": "${env}.people", "regex": "${env}"})]
    found = chosen(rules, [{"table_name": "${env}.*", "owner": "sales"}], variables={"env": "test"})["fk"]
    assert (found.table_name, found.owner) == ("test.orders", "sales")
    assert found.kwargs == {"other_table": "test.people", "regex": "${env}"}
    # It might be meant for the selected table, so it is not passed over.
    unset = chosen([*rules, rule("other", table="test.orders")], [], tables="test.orders")["fk"]
    assert "--var env=VALUE" in unset.unreadable["table_name"]
    with pytest.raises(UsageError, match="--var env=VALUE"):
        chosen(rules, [{"table_name": "${env}.*"}])


def test_a_table_held_back_in_a_passing_run_does_not_open_the_gate():
    run, (free, held) = Run(), RuleBook([rule("free"), rule("held", table="customers")])
    results = [result_of(run, free, Status.PASSED), held_back_result(run, held, "it failed")]
    assert Gate([Report.judged(run, results)], FailOn.CRITICAL).failed(["free", "held"]) == ["held (held back)"]
