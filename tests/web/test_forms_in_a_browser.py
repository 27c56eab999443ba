"""The forms as a person uses them, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.web.browsing import on_both_databases

pytestmark = pytest.mark.slow


@on_both_databases
def test_enter_saves_an_edit(store, tab):
    page = tab()
    page.goto("edit?id=amount")
    page.get_by_label("Owner").fill("sales")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("The rule is saved")
    assert [rule.rule_id for rule in store.read_rules() if rule.owner == "sales"] == ["amount"]
