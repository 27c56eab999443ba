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
RULES = [*AUDIT, rule("own", table="Sales.Orders"), rule("unused", table="@money")]
TABLES = [
    {"table_name": "sales.*", "rule_sets": "audit", "owner": "sales"},
    {"table_name": "sales.raw_*"},
    {"table_name": "hr.people", "rule_sets": "@AUDIT,audit"},
]
GLOBS = [{"table_name": "sales.*", "rule_sets": "audit"}, {"table_name": "hr.*", "rule_sets": "audit"}]
WITH_VARIABLES = rule("fk", table="${env}.orders", kwargs={"other_table": "${env}.people", "regex": "${env}"})


def chosen(rules, rows, sources=(), variables=None, **selection):
    book = RuleBook(rules, tables=[TableOptions(**row) for row in rows])
    return {each.rule_id: each for each in Selection(**selection).choose(book, sources, variables or {})}


def test_a_set_runs_on_each_known_table_whose_most_specific_row_lists_it():
    found = chosen(RULES, TABLES, ["sales.orders", "sales.returns", "sales.raw_events", "other"])
    assert {rule_id: each.owner for rule_id, each in found.items()} == {
        "own": "sales",
        "hr.people:has_id": None,
        "hr.people:has_day": "platform",
        "Sales.Orders:has_id": "sales",
        "Sales.Orders:has_day": "platform",
        "sales.returns:has_id": "sales",
        "sales.returns:has_day": "platform",
    }


def test_a_sets_rules_are_selected_by_their_tables_owner_or_their_id_on_the_table():
    assert list(chosen(RULES, TABLES, owners="sales")) == ["own", "Sales.Orders:has_id"]
    assert list(chosen(RULES, TABLES, rule_ids="hr.people:has_id")) == ["hr.people:has_id"]


@pytest.mark.parametrize("own_id", ["has_id", "orders:has_id"])
def test_a_tables_own_rule_overrides_even_when_disabled(own_id):
    tables = [{"table_name": "orders", "rule_sets": "audit"}]
    found = chosen([*AUDIT, rule(own_id, column="key")], tables)
    assert {key: each.column_name for key, each in found.items()} == {"orders:has_id": "key", "orders:has_day": "day"}
    assert list(chosen([*AUDIT, rule(own_id, enabled=False)], tables)) == ["orders:has_day"]


def test_listing_a_set_that_has_no_rules_is_an_error():
    with pytest.raises(UsageError, match="'audti', which has no rules; did you mean 'audit'"):
        chosen(AUDIT, [{"table_name": "orders", "rule_sets": "audti"}])


def test_a_glob_with_a_set_and_no_known_table_is_an_error():
    with pytest.raises(UsageError, match="no table of that pattern is known"):
        chosen([*AUDIT, rule("own")], GLOBS)


def test_a_table_named_in_the_selection_gets_the_set_of_its_glob():
    assert list(chosen(AUDIT, GLOBS, tables="sales.new")) == ["sales.new:has_id", "sales.new:has_day"]


def test_long_ids_stay_apart_and_valid():
    rules = [rule("x" * 250 + end, table="@audit") for end in "ab"]
    found = chosen(rules, [{"table_name": "t" * 100, "rule_sets": "audit"}])
    assert [Rule.from_row(each.to_row()).unreadable for each in found.values()] == [{}, {}]


def test_variables_are_filled_into_table_names_and_no_other_kwarg():
    found = chosen([WITH_VARIABLES], [{"table_name": "${env}.*", "owner": "sales"}], variables={"env": "test"})["fk"]
    assert (found.table_name, found.owner) == ("test.orders", "sales")
    assert found.kwargs == {"other_table": "test.people", "regex": "${env}"}


def test_a_rule_with_an_unset_variable_is_reported_whatever_the_environment_holds(monkeypatch):
    monkeypatch.setenv("env", "secret")
    # With its variable unset, the rule's table is unknown and might be the selected one, so the selection must keep the
    # rule.
    unset = chosen([WITH_VARIABLES, rule("other", table="test.orders")], [], tables="test.orders")["fk"]
    assert "--var env=VALUE" in unset.unreadable["table_name"]


def test_a_table_row_with_an_unset_variable_is_refused_whatever_the_environment_holds(monkeypatch):
    monkeypatch.setenv("env", "secret")
    with pytest.raises(UsageError, match="--var env=VALUE"):
        chosen([WITH_VARIABLES], [{"table_name": "${env}.*"}])


def test_a_table_held_back_in_a_passing_run_does_not_open_the_gate():
    run, (free, held) = Run(), RuleBook([rule("free"), rule("held", table="customers")])
    results = [result_of(run, free, Status.PASSED), held_back_result(run, held, "it failed")]
    assert Gate([Report.judged(run, results)], FailOn.CRITICAL).failed(["free", "held"]) == ["held (held back)"]


def test_a_set_that_is_named_by_globs_joins_the_sets_that_a_table_lists():
    rules = [rule("a", table="@Sales.*, hr.people, !*_tmp"), rule("b", table="@audit")]
    rows = [{"table_name": "sales.orders", "rule_sets": "audit"}]
    found = chosen(rules, rows, ["sales.orders_tmp", "hr.people", "other"])
    assert set(found) == {"sales.orders:a", "sales.orders:b", "hr.people:a"}


def test_a_set_whose_globs_match_no_table_is_refused():
    with pytest.raises(UsageError, match=r"@sales\.\* matches no known table"):
        chosen([rule("a", table="@sales.*"), rule("own", table="other")], [])
