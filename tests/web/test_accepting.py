"""Tests of the Accept button, which makes a trend rule's latest value its new baseline. The runs are real, on Sail."""

import pytest
from playwright.sync_api import expect

from airflow_dq_provider.store.changes import recent_changes
from tests.groups.test_trends import Shops, by_shop
from tests.trends.series import trend
from tests.web.browsing import on_both_databases

pytestmark = pytest.mark.slow

CHANGED = {"a": 10, "b": 50, "c": 70}


@pytest.fixture
def shops(sail, empty_store, store_url):
    shops = Shops(sail, store_url, by_shop("by_shop"), trend(None, {"rule_id": "total"}, window=3))
    shops.run(0, {"a": 10, "b": 10, "c": 10})
    shops.run(1, CHANGED)
    return shops


@on_both_databases
def test_one_failing_group_is_accepted_and_the_next_run_passes_it(shops, tab):
    page = tab()
    page.goto("rule?id=by_shop")
    groups = page.get_by_role("table", name="Failing groups").get_by_role("rowheader")
    expect(groups).to_have_text(["shop = c", "shop = b"])
    page.get_by_role("link", name="Accept as the new normal").click()
    page.get_by_label("Which").select_option(label="shop = b")
    page.get_by_label("Reason").fill("The shop has grown")
    page.get_by_role("button", name="Accept").click()
    expect(page.get_by_role("status")).to_contain_text("1 group accepted as the new normal by editor")
    expect(page.get_by_role("table", name="Changes")).to_contain_text("The shop has grown")
    shops.run(2, CHANGED)
    page.reload()
    expect(groups).to_have_text(["shop = c"])


def test_a_value_is_accepted_once_with_a_reason_and_only_while_it_is_the_latest(shops, empty_store, editor, login):
    assert "Accept" not in login("viewer", "viewer").get("rule", id="total").text
    form, of_groups = (editor.get("accept", rule_id=rule_id, run_id="d1") for rule_id in ("total", "by_shop"))
    assert "say why" in form.send({"reason": " "}, status=422).text
    form.send({"reason": "Two shops have grown"})
    page = form.send({"reason": "Two shops have grown"})
    assert "Accepted as the new normal by editor" in page.text
    assert "Accept as" not in page.text
    assert [change.event for change in empty_store.read(lambda db: recent_changes(db, 9))] == ["accepted"]
    assert [result.status for result in shops.run(2, CHANGED)] == ["failed", "passed"]
    assert "not the rule's latest result" in of_groups.send({"reason": "Late"}, status=409).text
