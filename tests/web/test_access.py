import subprocess
import sys

import pytest

from airflow_dq_provider.results.result import Sample
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import EncryptionSettings
from airflow_dq_provider.store.secrets import sealed_samples
from tests.support import shop
from tests.support.results import bad_rows, stored_run
from tests.web.browsing import Browser

pytestmark = pytest.mark.slow

MARKUP = "\"'><marquee>{{ 6 * 7 }}</textarea>"
SECRET = "s" * 32


@pytest.fixture
def routes(api):
    (pages,) = (route for route in api.routes if getattr(route, "path", "") == "/dq")
    found = [(method, f"/dq{route.path}") for route in pages.routes for method in route.methods]
    assert len(found) >= 19
    return found


def test_every_route_needs_a_login(api, routes, store, login):
    same_site = {"Sec-Fetch-Site": "same-origin"}
    for browser, status in ((Browser(api, None), 401), (Browser(api, "wrong"), 403), (login("nobody", None), 403)):
        assert {browser.client.request(*route, headers=same_site).status_code for route in routes} <= {status, 401}
    assert "Log in to Airflow" in Browser(api, None).get("", status=401).text
    for path in ("docs", "redoc", "openapi.json"):
        Browser(api, None).get(path, status=404)


def test_a_viewer_can_write_nothing_and_is_offered_nothing(routes, store, login):
    viewer = login("viewer", "viewer")
    for method, path in routes:
        if method == "POST":
            viewer.post(f"{path}?id=amount&enabled=false&rule_id=amount&table=orders", status=403)
    for page in ("add", "edit", "mute", "run-now", "columns", "trial"):
        viewer.get(page, status=403)
    page = viewer.get("rule", id="amount")
    assert not page.forms
    assert "Read-only. Changing rules and mutes needs the right to edit the DAG dq_ad_hoc." in page.text
    assert "Read-only" not in login("editor").get("rules").text
    assert not {"Edit", "Mute", "Run now"} & set(page.words)


@pytest.mark.parametrize(
    ("headers", "is_accepted"),
    [
        ({}, False),
        ({"Sec-Fetch-Site": "cross-site"}, False),
        ({"Sec-Fetch-Site": "same-site", "Origin": "http://testserver"}, False),
        ({"Origin": "http://testserver:81"}, False),
        ({"Origin": "null"}, False),
        ({"Origin": "http://testserver"}, True),
    ],
)
def test_a_write_must_come_from_this_site(routes, store, editor, headers, is_accepted):
    if not is_accepted:
        assert {editor.client.post(path, headers=headers).status_code for how, path in routes if how == "POST"} == {403}
    editor.client.post("/dq/switch?id=order_id&enabled=false", headers=headers)
    assert store.read_rules()[0].enabled is not is_accepted


def test_users_see_only_the_runs_of_their_dags(store, login):
    for dag_id, rule_id in (("sales", "order_id"), ("hr", "customer_id"), (None, "amount"), ("deleted", "amount")):
        task = {"dag_id": dag_id, "dag_run_id": dag_id and "noon", "task_id": dag_id and f"task-{dag_id}"}
        stored_run(store, {rule_id: bad_rows(7, message=f"found-by-{dag_id}")}, 1, run_id=f"run-{dag_id}", **task)
    stored_run(store, {"order_id": bad_rows(9, message="found-by-hr")}, run_id="run-hr-2", dag_id="hr", task_id="x")
    store.record_crash(store.begin_run(shop.Run(dag_id="hr", task_id="y")), "found-by-hr")

    def everything(browser):
        pages = [browser.get(page) for page in ("", "runs", "rules", "rates")]
        pages += [browser.get("rule", id=rule.rule_id) for rule in store.read_rules()]
        return "".join(page.html for page in pages)

    sales, viewer = login("only:sales"), login("viewer", "viewer")
    seen, seen_by_all = everything(sales), everything(viewer)
    # The user still sees the failure from the DAG `sales`, although the DAG `hr` has checked the same rule since.
    assert "found-by-sales" in sales.get("").text
    assert "of 1 result," in sales.get("").text
    for other in ("hr", "None", "deleted"):
        assert f"found-by-{other}" not in seen
        assert f"run-{other}" not in seen
        assert f"run-{other}" in seen_by_all
        assert sales.get("run", 404, id=f"run-{other}").text == sales.get("run", 404, id="absent").text
        sales.get("samples", 404, run_id=f"run-{other}", rule_id="amount")
    sales.get("dag-run", 404, dag_id="hr", dag_run_id="noon")
    assert "found-by-sales" in sales.get("dag-run", dag_id="sales", dag_run_id="noon").text
    sales.get("edit", 403, id="order_id")


def test_samples_need_the_right_to_edit_the_dag_and_are_decrypted(store, login, editor, settings_file):
    sample = Sample(run_id="r", rule_id="amount", table_name="orders", row_data={"card": "4111-canary", "note": None})
    samples = sealed_samples([sample], EncryptionSettings(secret=SECRET))
    stored_run(store, {"amount": bad_rows(1)}, run_id="r", dag_id="sales", samples=samples)
    settings_file.write_text(f"encryption: {{secret: {SECRET}}}")
    (link,) = (link for link in editor.get("run", id="r").links if "samples" in link)
    assert "card note 4111-canary null" in editor.get(link).text
    assert "4111-canary" in login("only:sales").get(link).text
    viewer = login("viewer", "viewer")
    assert link not in viewer.get("run", id="r").links
    assert "canary" not in viewer.get(link, 403).html
    settings_file.write_text("")
    assert "Set encryption.secret" in editor.get(link, 503).text


def test_rule_and_data_text_stays_text_on_every_page(empty_store, login):
    texts = dict.fromkeys(("description", "owner", "tags"), MARKUP)
    rule = shop.rule(MARKUP, 1, MARKUP, MARKUP, kwargs={"meta": MARKUP}, runbook_url="javascript:alert(1)", **texts)
    empty_store.import_rules(RuleBook([rule]), by=MARKUP)
    sample = Sample(run_id=MARKUP, rule_id=MARKUP, table_name=MARKUP, row_data={MARKUP: MARKUP})
    found = bad_rows(1, message=MARKUP, observed_value=[MARKUP], partition_value=MARKUP)
    run = {"dag_id": "sales", "dag_run_id": MARKUP, "task_id": MARKUP, "task_url": "javascript:1"}
    stored_run(empty_store, {MARKUP: found}, run_id=MARKUP, samples=[sample], listener_errors=[MARKUP], **run)
    browser = login(MARKUP)
    browser.get("mute", rule_id=MARKUP, table=MARKUP).send({"reason": MARKUP})
    waiting, seen = ["/dq/"], set()
    while waiting:
        seen.add(link := waiting.pop())
        page = browser.get(link)
        assert "marquee" not in page.tags, link
        assert all(link.startswith(("/", "#")) for link in page.links)
        paths = {each.partition("?")[0] for each in (*seen, *waiting)}
        waiting += {each.partition("?")[0]: each for each in page.links if each.startswith("/dq/")
                    and each.partition("?")[0] not in paths}.values()  # fmt: skip
    assert len(seen) >= 14
    assert MARKUP in browser.get("samples", run_id=MARKUP, rule_id=MARKUP).text
    assert "default-src 'none'" in browser.client.get("/dq/").headers["content-security-policy"]


def test_loading_the_plugin_imports_no_page(api):
    code = "import sys, airflow_dq_provider.web.plugin; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name.removeprefix("airflow_dq_provider") for name in modules if name.startswith("airflow_dq_provider")}
    assert ours == {"", ".provider_info", ".web", ".web.plugin"}


def test_only_a_user_whose_login_is_invalid_is_told_to_log_in(api, store, login):
    assert "Log in to Airflow" in Browser(api, "wrong").get("edit", 403, id="amount").text
    assert "Log in" not in login("viewer", "viewer").get("edit", 403, id="amount").text
