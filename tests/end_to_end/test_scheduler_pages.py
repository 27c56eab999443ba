"""Tests of the web pages on a real API server, whose FAB auth manager gives users rights on single DAGs."""

import re

import pytest
from playwright.sync_api import expect

from airflow_dq_provider.results.result import Sample
from airflow_dq_provider.store import Store
from tests.support import shop
from tests.support.chromium import running_chromium
from tests.support.deployment import USERS_PASSWORD
from tests.support.results import bad_rows, stored_run

pytestmark = pytest.mark.slow

READ, EDIT = ["can_read"], ["can_read", "can_edit"]


@pytest.fixture
def page(airflow):
    with running_chromium() as browser:
        page = browser.new_page(base_url=str(airflow.client.base_url), color_scheme="light")
        page.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        yield page


def test_a_user_finds_a_failed_rule_mends_it_and_sees_it_pass(airflow, connected, page):
    connected(shop.rule_book(shop.rule("note_is_given", column="note")), "dq_default")
    failing = airflow.trigger("connect", store="dq_default")
    airflow.unpause("dq_ad_hoc")
    airflows_own_pages = dict.fromkeys(("Website", "Plugins", "Task Instances", "Task Logs"), READ)
    by_dag = {"DAG:connect": READ, "DAG:dq_ad_hoc": EDIT, "DAG Runs": ["can_read", "can_create"]}
    airflow.add_user("steward", airflows_own_pages | by_dag)
    assert page.goto("/dq/rule?id=note_is_given&days=7").status == 401
    page.get_by_role("link", name="Log in to Airflow").click()
    page.locator("[name=username]").fill("steward")
    page.locator("[name=password]").fill(USERS_PASSWORD)
    page.keyboard.press("Enter")
    page.wait_for_url("**/dq/rule?id=note_is_given&days=7")
    assert failing.ending() == "failed"
    page.get_by_role("link", name="Back to Airflow").click()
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
    mostly = pages.get_by_label("mostly", exact=True)
    mostly.fill("60")
    mostly.press("Enter")
    expect(pages.get_by_role("alert")).to_contain_text("mostly: should be less than or equal to 1")
    mostly.fill("60%")
    pages.get_by_label("Reference date").fill("2024-01-31")
    pages.get_by_role("button", name="Try it").press("Enter")
    trial = pages.get_by_role("region", name="Result of the trial")
    expect(trial).to_contain_text(re.compile("Passed.*Reference date2024-01-31 00:00", re.DOTALL))
    expect(pages.get_by_text("Known columns: id, amount, note")).to_be_visible()
    mostly.press("Enter")
    expect(pages.get_by_role("table", name="Changes")).to_contain_text("mostly: (none) → 0.6")
    expect(pages.get_by_role("table", name="Changes")).to_contain_text("steward")

    pages.get_by_role("link", name="Run this rule").press("Enter")
    pages.get_by_role("button", name="Start the run").press("Enter")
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


def test_the_button_of_a_cleared_task_says_why_its_next_try_stored_nothing(airflow, connected):
    connected(shop.rule_book(), "dq_default")
    run, settings = airflow.trigger("connect", store="dq_default"), airflow.home / "dq.yaml"
    assert run.ending() == "success"
    button, sound = run.call("GET", "/taskInstances/dq/links")["extra_links"]["Data Quality"], settings.read_text()
    assert "earlier try" not in airflow.client.get(button).text.lower()
    try:
        settings.write_text("sources: [")
        run.clear("dq")
        run.wait_for("dq", "failed")
    finally:
        settings.write_text(sound)
    text = airflow.client.get(button).text
    assert re.search(r"Try 2 of the task dq failed.*\s*<p>[^<]*dq\.yaml", text), text.partition("<main")[2]
    assert "Earlier try" in text


DAG_IDS = ["levels", "stages", None]  # None stands for a run that was started outside Airflow.
EDITOR = {"DAG:stages": READ, "DAG:dq_ad_hoc": EDIT, "DAG Runs": READ}
# For each user: its rights in Airflow; then the DAGs whose runs it sees, the DAGs whose samples it sees, whether it may
# change rules, and whether it may start a run.
USERS = {
    "outsider": ({"Website": READ}, [], [], False, False),
    "reads_no_runs": ({"DAG:levels": EDIT}, [], [], False, False),
    "viewer": ({"DAGs": READ, "DAG Runs": READ}, DAG_IDS, [], False, False),
    "team": ({"DAG:levels": EDIT, "DAG Runs": READ}, ["levels"], ["levels"], False, False),
    "runs_of_one_dag": ({"DAG:levels": READ, "DAG:stages": EDIT, "DAG Run:levels": READ}, ["levels"], [], False, False),
    "all_dags_but_runs_of_one": ({"DAGs": READ, "DAG Run:levels": READ}, ["levels"], [], False, False),
    "editor": (EDITOR, ["stages"], [], True, False),
    "runner": (EDITOR | {"DAG Run:dq_ad_hoc": ["can_create"]}, ["stages"], [], True, True),
}


@pytest.fixture
def store_with_runs(airflow, connected, postgres_url):
    """Give the pages' store, with one failed run and one sample row for each of `DAG_IDS`."""
    connected(shop.rule_book(), "dq_default")
    store = Store(postgres_url)
    for dag_id in ("levels", "stages", "dq_ad_hoc"):
        airflow.unpause(dag_id)
    for dag_id in DAG_IDS:
        run_id = f"run-of-{dag_id}"
        sample = Sample(run_id=run_id, rule_id="amount", table_name="orders", row_data={"card": "4111"})
        stored_run(store, {"amount": bad_rows(1)}, run_id=run_id, dag_id=dag_id, samples=[sample])
    return store


@pytest.mark.parametrize("name", USERS)
def test_a_user_sees_and_does_only_what_its_rights_by_dag_allow(airflow, store_with_runs, name):
    rights, runs, samples, may_edit, may_run = USERS[name]
    login = airflow.add_user(name, rights)

    def may(method, page, **query):
        reply = airflow.client.request(method, f"/dq/{page}", params=query, headers=login)
        assert reply.status_code in (200, 303, 403, 404), reply.text
        return not reply.is_error

    listed = airflow.client.get("/dq/runs", headers=login).text
    assert [each for each in DAG_IDS if f"run-of-{each}" in listed] == runs
    assert [each for each in DAG_IDS if may("GET", "run", id=f"run-of-{each}")] == runs
    assert may("GET", "") == may("GET", "rules") == bool(runs)
    assert [each for each in DAG_IDS if may("GET", "samples", run_id=f"run-of-{each}", rule_id="amount")] == samples
    assert (may("POST", "switch", id="amount", enabled="false"), may("GET", "run-now")) == (may_edit, may_run)
    assert [rule.rule_id for rule in store_with_runs.read_rules() if not rule.enabled] == ["amount"] * may_edit
