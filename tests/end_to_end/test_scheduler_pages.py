"""Chromium against the real API server, whose scheduler and Spark then run what the pages ask for."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import shop
from tests.support.deployment import admin_password

pytestmark = pytest.mark.slow


@pytest.fixture
def page(airflow):
    chromium = shutil.which("chromium") or pytest.fail("Chromium is missing. Install it: apt-get install chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])
        page = browser.new_page(base_url=str(airflow.client.base_url), color_scheme="light")
        page.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        yield page


def test_a_user_finds_a_failed_rule_mends_it_and_sees_it_pass(airflow, connected, page):
    connected(shop.rule_book(shop.rule("note_is_given", column="note")), "dq_default")
    failing = airflow.trigger("connect", store="dq_default")
    assert page.goto("/dq/").status == 401
    page.get_by_role("link", name="Log in to Airflow").click()
    page.locator("[name=username]").fill("admin")
    page.locator("[name=password]").fill(admin_password(airflow.home))
    page.keyboard.press("Enter")
    assert failing.ending() == "failed"
    hosts = set()
    page.on("request", lambda request: hosts.add(request.url.split("/")[2]))

    page.get_by_role("link", name="Data Quality").click()
    pages = page.frame_locator("iframe")
    expect(pages.get_by_role("table", name="What fails now")).to_contain_text("unexpected in 1 of 3 rows")
    expect(pages.locator("html")).to_have_css("color-scheme", "light")
    page.emulate_media(color_scheme="dark")
    expect(pages.locator("html")).to_have_css("color-scheme", "dark")

    pages.get_by_role("link", name="note_is_given").press("Enter")
    pages.get_by_role("link", name="Edit").press("Enter")
    mostly = pages.get_by_label("mostly")
    mostly.fill("60")
    mostly.press("Enter")
    expect(pages.get_by_role("alert")).to_contain_text("mostly: should be less than or equal to 1")
    mostly.fill("0.6")
    mostly.press("Enter")
    expect(pages.get_by_role("table", name="Changes")).to_contain_text("mostly: (none) → 0.6")

    pages.get_by_role("button", name="Run this rule").press("Enter")
    expect(pages.get_by_role("table", name="Results").get_by_role("row", name="note_is_given")).to_contain_text(
        "Passed"
    )
    pages.get_by_role("link", name="Task and log").press("Enter")
    page.wait_for_url("**/dags/dq_ad_hoc/runs/*/tasks/dq")
    page.goto("/plugin/data-quality")
    expect(pages.get_by_text("No rule is failing.")).to_be_visible()
    assert hosts == {airflow.client.base_url.netloc.decode()}

    page.goto(failing.call("GET", "/taskInstances/dq/links")["extra_links"]["Data Quality"])
    expect(page.get_by_role("article")).to_contain_text("dqctl rows")
