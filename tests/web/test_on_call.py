"""Tests, in Chromium, of the pages that a person on call reads to find out what has failed and why."""

import re
from dataclasses import replace
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from airflow_dq_provider.results.result import Sample, TableStats
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.rules.rulebook import RuleBook
from tests.support import shop
from tests.support.commands import dqctl
from tests.support.results import NOW, bad_rows, stored_run
from tests.web.browsing import on_both_databases

pytestmark = pytest.mark.slow

TOMORROW = NOW + timedelta(days=1)


def fact(page, name):
    return page.locator(f"dt:text-is('{name}') + dd")


def rules_in(page, table):
    return page.get_by_role("table", name=table, exact=True).get_by_role("rowheader").get_by_role("link")


@on_both_databases
def test_an_edited_rule_says_that_it_has_changed_until_it_runs_again(store, tab):
    stored_run(store, {"amount": "passed", "order_id": "failed", "customer_id": "passed"}, 1)
    edits = [shop.rule("amount", 3, column="amount", kwargs={"mostly": 0.5}), shop.rule("order_id", column="note")]
    store.import_rules(RuleBook([*edits, shop.rule("customer_id", 2, "customers", description="Only new words")]))
    page = tab()
    page.goto("")
    expect(page.get_by_role("row", name="order_id")).to_contain_text("Changed since its last run")
    page.goto("rules?state=changed")
    expect(rules_in(page, "Rules")).to_have_text(["order_id", "amount"])
    expect(page.locator(".badge")).to_have_text(["Changed since its last run"] * 2)
    page.get_by_role("link", name="amount").click()
    expect(page.locator("h1 + .badge")).to_have_text("Changed since its last run")
    expect(page.get_by_text("Its last run was before a change to mostly.")).to_be_visible()
    stored_run(store, {"amount": "passed"})
    page.reload()
    expect(page.locator("h1 + .badge")).to_have_text("Passed")


def test_an_edited_rule_is_filtered_as_neither_passing_nor_failing(store, editor):
    stored_run(store, {"amount": "passed", "order_id": "failed", "customer_id": "failed"})
    store.import_rules(RuleBook([shop.rule("amount", 3, column="note"), shop.rule("order_id", column="note")]))

    def listed(state):
        return [link.partition("=")[2] for link in editor.get("rules", state=state).links if "/rule?" in link]

    assert (listed("passing"), listed("failing"), listed("changed")) == ([], ["customer_id"], ["order_id", "amount"])


@on_both_databases
def test_two_mutes_both_show_and_the_tables_is_ended_only_after_a_question(store, tab):
    stored_run(store, {"amount": "failed", "order_id": "failed"})
    store.add_mute(Mute(rule_id="amount", until=TOMORROW, reason="Vendor"))
    store.add_mute(Mute(table_name="ORDERS", until=TOMORROW + timedelta(days=1), reason="Migration"))
    page = tab()
    page.goto("rule?id=amount")
    expect(page.locator(".notice.muted")).to_contain_text(["Vendor", "Migration"])
    page.get_by_role("link", name="Unmute the table").click()
    expect(rules_in(page, "Failing rules")).to_have_text(["order_id"])
    assert len(store.open_mutes()) == 2
    page.get_by_role("button", name="Unmute the table").click()
    expect(page.get_by_role("status")).to_have_text("That mute has ended, but the rule is still muted.")
    expect(page.locator("h1 + .badge")).to_have_text("Failed, muted")
    page.get_by_role("button", name="Unmute").click()
    expect(page.get_by_role("status")).to_have_text("The mute has ended.")
    assert store.open_mutes() == []


def test_the_overview_and_the_scorecard_agree_on_dates_rates_and_muted_failures(store, store_url, editor):
    stored_run(store, {"amount": "failed"}, reference_date=NOW - timedelta(days=30) + timedelta(seconds=1))
    stored_run(store, {"amount": "passed"}, 29)
    stored_run(store, {"amount": "failed", "order_id": "failed", "customer_id": "passed"})
    store.add_mute(Mute(rule_id="amount", until=TOMORROW, reason="Vendor"))
    dates = f"{NOW - timedelta(days=29):%Y-%m-%d} to {NOW:%Y-%m-%d}"
    assert f"Failing now 1 1 critical; 1 more muted Pass rate 50% of 4 results, {dates}" in editor.get("", days=30).text
    report = dqctl("report", "--since", "30d", "--store", store_url)
    assert f"{dates}: 50% of 4 results passed. Still failing: 2, of which 1 muted." in report


@on_both_databases
def test_the_history_shows_unchecked_days_the_limit_and_muted_failures(store, tab):
    store.import_rules(RuleBook([shop.rule("amount", kwargs={"mostly": 0.9})]))
    clean = "passed", {"unexpected_count": 0, "element_count": 100, "missing_count": 0}
    for days_ago, outcome in {
        20: clean,
        19: clean,
        18: clean,
        5: bad_rows(20, muted=True),
        4: bad_rows(40, missing_count=0),
    }.items():
        stored_run(store, {"amount": outcome}, days_ago)
    page = tab()
    page.goto("rule?id=amount")
    chart = page.get_by_role("img", name="Unexpected rows")
    marks = [mark.bounding_box() for mark in chart.locator(".mark").all()]
    xs, ys = ([mark[at] + mark[size] / 2 for mark in marks] for at, size in (("x", "width"), ("y", "height")))
    assert (xs[3] - xs[2]) / (xs[1] - xs[0]) == pytest.approx(13, rel=0.05)
    expect(chart.locator("polyline")).to_have_count(2)
    gaps = [f"Not checked between {NOW - timedelta(days=18):%Y-%m-%d}", "Not checked since"]
    expect(chart.locator(".gap")).to_contain_text(gaps)
    limit = chart.locator(".limit").first.evaluate("line => line.getBoundingClientRect().y")
    # The rule allows 10% of bad rows, so its line must lie halfway between the marks for 0% and 20%.
    assert limit == pytest.approx((ys[0] + ys[3]) / 2, abs=2)
    expect(chart.locator(".mark.muted")).to_have_count(1)
    history = page.get_by_role("table", name="History")
    expect(history.locator(".badge")).to_have_text(["Failed, critical", "Failed, muted", *["Passed"] * 3])
    expect(page.get_by_text("Missing")).to_have_count(0)
    page.get_by_role("link", name="7 d").click()
    expect(chart.locator(".mark")).to_have_count(2)


@on_both_databases
def test_a_rule_leads_to_its_causes_trials_and_samples_in_which_nothing_is_invisible(store, tab):
    values = ["JFK", "JFK ", "", "a\u202eb", "a\u200bb", "a\xa0b", "a\tb", "\u3164", ["x "], "Zürich 東京"]
    samples = [Sample(run_id="r", rule_id="amount", table_name="orders", row_data={"v": each}) for each in values]
    stored_run(store, {"amount": bad_rows(10, causes=[{"text": "shop = Lyon"}])}, 1, run_id="r", samples=samples)
    stored_run(store, {"amount": bad_rows(77)}, is_trial=True)
    page = tab()
    page.goto("rule?id=amount")
    expect(page.get_by_role("article")).to_contain_text("Likely cause: shop = Lyon")
    expect(page.get_by_role("table", name="Trials")).to_contain_text("77 unexpected")
    expect(page.get_by_role("table", name="History")).not_to_contain_text("77 unexpected")
    page.get_by_role("link", name="See the samples").click()
    expect(page.get_by_role("cell")).to_have_count(len(values))
    shown = ["JFK", '"JFK "', '""', r'"a\u202eb"', r'"a\u200bb"', r'"a\u00a0b"', r'"a\tb"', r'"\u3164"', '["x "]']
    assert page.get_by_role("cell").all_text_contents() == [*shown, "Zürich 東京"]


@pytest.fixture
def two_teams(store):
    owned = [shop.rule("amount", owner="Sales"), shop.rule("customer_id", 2, "customers", owner="CRM")]
    store.import_rules(RuleBook([*owned, shop.rule("late", table="returns", owner="Sales")]))
    for days_ago in (2, 1, 0):
        stored_run(store, {"amount": bad_rows(3), "order_id": "passed", "customer_id": bad_rows(2)}, days_ago)
    store.add_mute(Mute(table_name="customers", until=TOMORROW, reason="Migration"))


@on_both_databases
def test_the_overview_is_filtered_by_table_and_by_owner(two_teams, tab):
    page = tab()
    page.goto("")
    expect(rules_in(page, "What fails now")).to_have_text(["amount", "customer_id"])
    page.get_by_role("combobox", name="Table").select_option("orders")
    page.get_by_role("button", name="Filter").click()
    expect(rules_in(page, "What fails now")).to_have_text(["amount"])
    expect(fact(page, "Pass rate")).to_contain_text("50%of 6 results")
    expect(page.get_by_text(re.compile("Migration|Never"))).to_have_count(0)
    page.goto("?owner=crm")
    page.get_by_role("link", name="7 days").click()
    expect(rules_in(page, "What fails now")).to_have_text(["customer_id"])
    expect(page.get_by_text("Migration")).to_be_visible()
    page.get_by_role("link", name="See all").first.click()
    expect(page.get_by_role("row")).to_have_count(2)


def test_a_phone_needs_no_scrolling_sideways(two_teams, store, store_url, tab, tmp_path):
    dqctl("report", "--since", "30d", "--store", store_url, "--output", tmp_path / "scorecard.html")
    run_id = store.recent_runs(1)[0].run_id
    page = tab(width=390)
    scorecard = (tmp_path / "scorecard.html").as_uri()
    for address in ("", "rates", "runs", "rules", "rule?id=amount", f"run?id={run_id}", "changes", scorecard):
        page.goto(address)
        cut_off = page.locator("th, td, .strip, .mark").evaluate_all(
            "all => all.filter(each => each.getBoundingClientRect().right > 390).map(each => each.outerHTML)"
        )
        assert cut_off == [], address
    expect(page.get_by_role("row", name="Sales").get_by_text("0%")).to_be_in_viewport()


@on_both_databases
def test_runs_are_listed_with_their_tables_and_failures(store, editor):
    outcomes = {"order_id": "passed", "customer_id": "error", "amount": bad_rows(1, muted=True)}
    report = stored_run(store, outcomes, run_id="first")
    dates = {"reference_date": NOW, "execution_date": NOW}
    stats = [TableStats(run_id="first", table_name=name, input_count=1, **dates) for name in ("a", "b", "c", "orders")]
    store.finish_run(
        replace(report, run=report.run.model_copy(update={"attempt": store.begin_run(report.run).attempt}), stats=stats)
    )
    assert "first Outside Airflow customers , orders , a and 2 more 2 1 muted" in editor.get("runs").text
    store.begin_run(report.run.model_copy(update={"started_at": TOMORROW}))
    assert "customers" not in editor.get("runs").text


def test_a_rule_whose_id_ends_like_that_of_a_built_in_check_has_its_state(store, editor):
    store.import_rules(RuleBook([shop.rule("notes:empty")]))
    stored_run(store, {"notes:empty": "failed"})
    assert "notes:empty Failed, critical" in editor.get("rule", id="notes:empty").text


def test_the_history_shades_the_days_since_a_rule_stopped_running(store, editor):
    for days_ago in (9, 8, 7):
        stored_run(store, {"amount": bad_rows(1)}, days_ago)
    assert f"Not checked since {NOW - timedelta(days=7):%Y-%m-%d}" in editor.get("rule", id="amount").text


def test_the_history_of_a_rule_that_checks_older_data_every_day_has_no_gap(store, editor):
    for days_ago in (2, 1, 0):
        stored_run(store, {"amount": bad_rows(1)}, days_ago, reference_date=NOW - timedelta(days=days_ago + 7))
    assert "Not checked" not in editor.get("rule", id="amount").text
