"""Tests that fill in and submit the web pages' forms in Chromium, as a person would."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store import database
from tests.support import shop
from tests.support.results import bad_rows, stored_run
from tests.web.browsing import on_both_databases

pytestmark = pytest.mark.slow

IN_SET = "expect_column_values_to_be_in_set"
DAG_RUNS = "/api/v2/dags/dq_ad_hoc/dagRuns"
LAST_CHECKED = datetime(2024, 3, 1, 6, tzinfo=UTC)


@pytest.fixture
def dag_runs(editor):
    """Give a function that lists the DAG runs that the pages have triggered in this test.

    They are deleted at its end.
    """

    def every_run():
        return editor.client.get(f"{DAG_RUNS}?order_by=id").json()["dag_runs"]

    earlier = len(every_run())
    yield lambda: every_run()[earlier:]
    for run in every_run()[earlier:]:
        editor.client.delete(f"{DAG_RUNS}/{run['dag_run_id']}").raise_for_status()


def field(page, name):
    return page.locator(f'[name="{name}"]')


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def new_rule(tab):
    page = tab()
    page.goto(f"add?check={IN_SET}&table=orders")
    field(page, "column_name").fill("amount")
    field(page, "kwargs.value_set").fill("10\n20")
    return page


def saved(page, store):
    """Wait until the page says that a rule is saved, then return the kwargs of each stored rule of the check IN_SET."""
    expect(page.get_by_role("status")).to_contain_text("The rule is saved")
    return [rule.kwargs for rule in store.read_rules() if rule.expectation_type == IN_SET]


@on_both_databases
def test_two_people_each_add_a_value_to_a_long_list(store, tab):
    codes = [f"A{number:03}" for number in range(200)]
    store.import_rules(RuleBook([shop.rule("code", expectation_type=IN_SET, kwargs={"value_set": codes})]))
    first, second = tab("first"), tab("second")
    for page, values in ((first, [*codes, "SWF"]), (second, [*codes[1:], "HPN"])):
        page.goto("edit?id=code")
        field(page, "kwargs.value_set").fill("\n".join(values))
    field(first, "owner").press("Enter")
    saved(first, store)
    button(second, "Save").click()
    expect(second.get_by_role("alert")).to_contain_text('value_set: added "SWF"')
    button(second, "Save").click()
    assert saved(second, store) == [{"value_set": [*codes[1:], "SWF", "HPN"]}]
    expect(second.get_by_role("table", name="Changes")).to_contain_text('value_set: added "HPN"; removed "A000"')


@on_both_databases
def test_a_rule_is_found_tried_and_saved_once(store, tab, editor, dag_runs):
    shop.record_columns(store, Run(reference_date=LAST_CHECKED), orders=["id", "amount", "origin"])
    page = tab()
    page.goto("add")
    page.get_by_label("Search the checks").fill("allowed")
    page.keyboard.press("Enter")
    page.wait_for_url("**/add?q=allowed")
    page.get_by_role("link", name="Values are from a list").click()
    field(page, "table_name").fill("orders")
    field(page, "column_name").fill("origin")
    expect(page.locator("#column-offers option")).to_have_count(3)
    field(page, "kwargs.value_set").fill("'EWR',\nJFK,")
    button(page, "Try it").dblclick()
    result = page.get_by_role("region", name="Result of the trial")
    expect(result).to_contain_text("Waiting for Airflow's scheduler")
    (run,) = dag_runs()
    assert run["conf"]["reference_date"] == LAST_CHECKED.isoformat()
    assert json.loads(run["conf"]["trial_rule"])["kwargs"] == {"value_set": ["EWR", "JFK"]}

    field(page, "kwargs.mostly").fill("99%")
    task = {"dag_id": "dq_ad_hoc", "dag_run_id": run["dag_run_id"], "is_trial": True}
    stored_run(store, {"amount": bad_rows(7)}, **task)
    expect(result).to_contain_text("unexpected in 7 rows")
    expect(result.get_by_text("You have changed the form since this trial")).to_be_visible()
    button(page, "Save").dblclick()
    assert saved(page, store) == [{"value_set": ["EWR", "JFK"], "mostly": 0.99}]


def test_enter_in_the_date_starts_a_trial_which_says_so_if_it_ends_with_no_result(store, tab, editor, dag_runs):
    page = new_rule(tab)
    page.get_by_label("Reference date").fill("2024-01-31")
    page.keyboard.press("Enter")
    expect(page.locator("#trial")).to_contain_text("Waiting")
    (run,) = dag_runs()
    assert (run["conf"]["reference_date"], len(store.read_rules())) == ("2024-01-31T00:00:00+00:00", 3)
    editor.client.patch(f"{DAG_RUNS}/{run['dag_run_id']}", json={"state": "failed"}).raise_for_status()
    expect(page.locator("#trial:not([data-poll])")).to_contain_text("The trial stored no result")


@on_both_databases
def test_run_this_rule_proposes_its_last_partition_and_starts_one_run(store, tab, dag_runs):
    stored_run(store, {"amount": bad_rows(7, partition_value="2024-03-01")}, reference_date=LAST_CHECKED)
    page = tab()
    page.goto("rule?id=amount")
    page.get_by_role("link", name="Run this rule").click()
    expect(page.get_by_label("Reference date")).to_have_value("2024-03-01T06:00:00")
    page.get_by_label("Reference date").fill("31/01/2024")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("is not an ISO date")
    page.get_by_label("Reference date").fill("2024-01-31")
    button(page, "Start the run").dblclick()
    page.wait_for_url("**/dag-run?*")
    assert [run["conf"] for run in dag_runs()] == [
        {"rule_ids": ["amount"], "reference_date": "2024-01-31T00:00:00+00:00"}
    ]


def test_run_now_starts_one_run_for_each_time_that_its_form_is_shown(store, editor, dag_runs):
    with ThreadPoolExecutor() as pool:
        assert len({page.url for page in pool.map(editor.get("run-now").send, [{}] * 4)}) == 1
    editor.get("run-now").send()
    assert len(dag_runs()) == 2


def test_what_was_typed_outlasts_a_login(store, tab):
    page = new_rule(tab)
    cookies = page.context.cookies()
    page.context.clear_cookies()
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("your session has ended")
    expect(field(page, "kwargs.value_set")).to_have_value("10\n20")
    login = page.get_by_role("link", name="Log in to Airflow").get_attribute("href")
    page.goto("rules")
    page.context.add_cookies(cookies)
    page.goto(parse_qs(urlsplit(login).query)["next"][0])
    button(page, "Save").click()
    page.wait_for_url("**/rule?*")
    assert saved(page, store) == [{"value_set": [10, 20]}]


def test_what_was_typed_outlasts_a_busy_store_and_a_lost_connection(store, store_url, tab, monkeypatch):
    monkeypatch.setitem(database._DEFAULT_OPTIONS, "sqlite", {"timeout": "0.1"})
    page = new_rule(tab)
    with closing(sqlite3.connect(store_url.removeprefix("sqlite:///"))) as other_writer:
        other_writer.execute("BEGIN IMMEDIATE")
        button(page, "Save").click()
        expect(page.get_by_role("alert")).to_contain_text("database is locked")
    page.context.set_offline(True)
    button(page, "Save").click()
    expect(page.get_by_text("The server failed or did not answer")).to_be_visible()
    page.context.set_offline(False)
    button(page, "Save").click()
    assert saved(page, store) == [{"value_set": [10, 20]}]


def test_what_was_typed_outlasts_another_check_and_back(store, tab):
    page = new_rule(tab)
    field(page, "expectation_type").select_option(label="Values are in a range")
    field(page, "kwargs.min_value").fill("5")
    expect(page.get_by_text("This check has no value_set")).to_be_visible()
    page.get_by_role("link", name="Runs").click()
    page.go_back()
    expect(field(page, "kwargs.min_value")).to_have_value("5")
    field(page, "expectation_type").select_option(IN_SET)
    expect(field(page, "kwargs.value_set")).to_have_value("10\n20")
    button(page, "Save").click()
    assert saved(page, store) == [{"value_set": [10, 20]}]
    page.go_back()
    expect(field(page, "kwargs.value_set")).to_have_value("")


def test_a_kept_edit_does_not_overwrite_a_newer_one_and_can_be_discarded(store, tab, editor):
    page = tab()
    page.goto("edit?id=amount")
    field(page, "owner").fill("sales")
    editor.get("edit", id="amount").send({"severity": "info"})
    page.reload()
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("severity: critical → info")
    page.reload()
    page.get_by_role("link", name="Discard it").click()
    expect(field(page, "owner")).to_have_value("")


def test_a_shared_link_is_passed_to_airflows_login(store, tab):
    page = tab(None)
    page.goto("rule?id=a%26b&days=7")
    page.get_by_role("link", name="Log in to Airflow").click()
    page.wait_for_url("**/auth/login?*")
    assert parse_qs(urlsplit(page.url).query)["next"] == ["/dq/rule?id=a%26b&days=7"]
