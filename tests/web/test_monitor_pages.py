"""Tests that monitors, which have no row in `dq_rules`, still get a page on which they can be muted and accepted."""

import pytest
from playwright.sync_api import expect

from airflow_dq_provider.rules.monitors import monitor_rules
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store import Store
from tests.lakehouse.lake import sharing
from tests.monitors.shop import TODAY, Shop, later, orders
from tests.support.results import stored_run
from tests.web.browsing import on_both_databases

pytestmark = pytest.mark.slow


def test_a_monitors_finding_is_muted_and_accepted_on_its_page(sail, tmp_path, monkeypatch, tab):
    shop = Shop(tmp_path)
    monkeypatch.setenv("AIRFLOW_CONN_DQ_DEFAULT", url := f"sqlite:///{tmp_path}/dq.db")
    shop.watch()
    shop.load_history(2)
    with sharing(sail):
        assert list(shop.check(TODAY, orders(TODAY).assign(batch=1))) == ["schema"]
        page = tab()
        page.goto("")
        page.get_by_role("link", name="t:monitor:schema").click()
        expect(page.locator("h1 + .badge")).to_have_text("Failed, warning")
        expect(page.get_by_text("This monitor compares the table")).to_be_visible()
        expect(page.get_by_role("article")).to_contain_text("column batch (bigint) was added")
        expect(page.get_by_role("table", name="History")).to_contain_text("1 finding")
        for link, button in (("Mute", "Mute"), ("Accept as the new normal…", "Accept")):
            page.get_by_role("link", name=link, exact=True).click()
            page.get_by_label("Reason").fill("The loader adds it now")
            page.get_by_role("button", name=button).click()
        expect(page.get_by_role("status")).to_contain_text("Accepted as the new normal by editor")
        assert [mute.rule_id for mute in Store(url).open_mutes()] == ["t:monitor:schema"]
        assert shop.check(later(1), orders(later(1)).assign(batch=2)) == {}
    page.reload()
    expect(page.locator("h1 + .badge")).to_have_text("Passed")


@on_both_databases
def test_the_monitors_of_a_glob_follow_the_tables_that_runs_have_found(empty_store, editor):
    book = RuleBook(tables=[TableOptions(table_name="sales.*", monitor=True)])
    empty_store.import_rules(book)
    assert "No result sales.*:monitor:tables" in editor.get("rules").text
    found = monitor_rules(book, ["sales.orders"])
    stored_run(empty_store, {"sales.*:monitor:tables": "error"}, 2)
    assert "Failing now 1" in editor.get("").text

    stored_run(empty_store, {"sales.orders:monitor:mix": "failed"}, 1, more_rules=found)
    overview, rules = editor.get("").text, editor.get("rules").text
    assert "Failed, warning sales.orders:monitor:mix" in overview
    assert "Failed sales.orders:monitor:mix" in rules
    assert "sales.*" not in overview.partition("Pass rate by day")[0] + rules

    empty_store.import_rules(RuleBook(tables=[TableOptions(table_name="sales.orders", monitor=False)]))
    assert "Failing now 0" in editor.get("").text
    assert "turned off" in editor.get("rule", id="sales.orders:monitor:mix").text
