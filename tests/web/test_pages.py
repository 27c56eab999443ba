import re
from datetime import timedelta
from types import SimpleNamespace

import pytest

from airflow_dq_provider import DQRuleLevelOperator
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.rules.rule import Rule, TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from tests.support import shop
from tests.support.databases import sql
from tests.support.results import NOW, bad_rows, checked, stored_run

pytestmark = pytest.mark.slow


def rules_on(page):
    return [link.partition("=")[2] for link in page.links if link.startswith("/dq/rule?") and "&" not in link]


def between(page, start, end):
    return page.text.partition(start)[2].partition(end)[0]


def test_empty_pages_say_what_to_do(empty_store, editor):
    assert "dqctl rules import" in editor.get("").text
    assert "Add a rule" in editor.get("rules").text
    assert "Unpause a DAG" in editor.get("runs").text
    assert "Choose a longer period" in editor.get("rates").text
    assert "it is recorded here" in editor.get("changes").text
    empty_store.import_rules(shop.rule_book())
    assert "Nothing has been checked yet" in editor.get("").text


def test_with_no_store_the_pages_name_the_connection_to_create(empty_store, editor, monkeypatch):
    monkeypatch.delenv("AIRFLOW_CONN_DQ_DEFAULT")
    assert "Create the Airflow connection 'dq_default'" in editor.get("", 503).text


def test_a_bad_parameter_is_named(store, editor):
    assert "days: Input should be" in editor.get("", 400, days="many").text


def test_the_overview_lists_what_fails_now_worst_first(store, editor):
    more = [shop.rule(name) for name in ("few", "hushed", "off", "held", "backfilled")]
    store.import_rules(RuleBook([*more, shop.rule("soft", severity="warning")]))
    gone, filed = (Rule.from_row(shop.rule(name)) for name in ("gone", "filed"))
    stored_run(store, {"gone": "failed", "amount": "passed"}, 40, more_rules=[gone])
    stored_run(store, {"order_id": "failed", "amount": bad_rows(1), "held": bad_rows(20), "orders:empty": "failed"}, 3)
    now = {"order_id": "passed", "backfilled": "passed", "held": "skipped", "off": "failed", "hushed": "failed"}
    now |= {"few": bad_rows(2), "amount": bad_rows(50), "soft": bad_rows(99), "filed": bad_rows(1)}
    stored_run(store, now, 1, more_rules=[filed])
    stored_run(store, {"backfilled": "failed"}, reference_date=NOW - timedelta(days=9))
    stored_run(store, {"amount": "passed"}, 2, reference_date=NOW + timedelta(days=365))
    store.import_rules(RuleBook([shop.rule("off", enabled=False)]))
    store.add_mute(Mute(rule_id="hushed", until=NOW + timedelta(days=1), reason="The vendor knows"))
    store.record_crash(store.begin_run(Run(dag_id="sales", task_id="gate")), "No such metastore")

    page = editor.get("")
    assert rules_on(page) == ["amount", "held", "few", "filed", "soft", "hushed", "hushed"]
    assert "Failing now 5 4 critical; 1 more muted" in page.text
    assert f"unexpected in 50 rows orders amount {NOW - timedelta(days=3):%Y-%m-%d %H:%M}" in page.text
    assert f"Pass rate 15.3% of 13 results, {NOW - timedelta(days=13):%Y-%m-%d} to {NOW:%Y-%m-%d}" in page.text
    assert "sales › gate left no verdict" in page.text
    assert "The vendor knows" in page.text
    assert "a result only when it fails" in editor.get("rule", id="orders:empty").text


def test_the_overview_lists_the_tables_that_were_not_checked_lately(store, editor, monkeypatch):
    store.import_rules(RuleBook([shop.rule("r", table="returns"), shop.rule("s", table="unreadable")]))
    stored_run(store, {"customer_id": "passed", "order_id": "passed"}, 5)
    stored_run(store, {"amount": "failed", "s": "error"}, 1)
    listed = between(editor.get(""), "Last checked", "Mutes")
    assert listed == " returns Never unreadable Never customers 5 d ago "
    monkeypatch.setenv("AIRFLOW__DQ__STALE_AFTER", "1 week")
    assert "customers" not in between(editor.get(""), "Last checked", "Mutes")


def test_a_run_shows_each_finding_and_the_task_links_to_it(store, editor):
    store.import_rules(RuleBook([shop.rule("amount", kwargs={"mostly": 0.99}, runbook_url="https://wiki.test/a")]))
    mean = "passed", {"observed_value": 12.5, "expected_min": 10, "expected_max": 2000}
    task = {"dag_id": "sales", "dag_run_id": "manual__12:00+00:00", "map_index": -1}
    stored_run(store, {"order_id": mean, "amount": bad_rows(3, 1200)}, run_id="a b/c", task_id="dq", **task)
    stored_run(store, {"customer_id": "passed"}, -0.01, task_id="other", **task)
    ti = SimpleNamespace(dag_id="sales", run_id=task["dag_run_id"], task_id="dq", map_index=None)
    (link,) = DQRuleLevelOperator.operator_extra_links
    page = editor.get(link.get_link(None, ti_key=ti))
    assert "Observed 3 unexpected (0.25%) Expected at most 1% unexpected Rows 1,200" in page.text
    assert "12.5 10 to 2,000" in page.text
    assert "dqctl rows 'a b/c' amount" in page.text
    assert {"https://wiki.test/a", "/dags/sales/runs/manual__12%3A00%2B00%3A00/tasks/dq"} <= set(page.links)
    ti.task_id = "verdict"
    listed = editor.get(link.get_link(None, ti_key=ti)).text
    assert re.search("Failed dq 1 1 1 0 0 .* Passed other 2 1 0 0 0", listed)


def test_a_task_with_a_run_for_each_window_lists_them_failures_first(store, editor):
    task = {"dag_id": "sales", "dag_run_id": "noon", "task_id": "dq", "map_index": -1}
    for days_ago, status in ((3, "passed"), (2, "failed"), (1, "passed")):
        stored_run(store, {"amount": status}, days_ago, run_id=f"w{days_ago}", **task)
    stored_run(store, {"amount": "failed"}, **task | {"task_id": "other"})
    page = editor.get("dag-run", **task)
    assert [link.partition("=")[2] for link in page.links if link.startswith("/dq/run?")] == ["w2", "w3", "w1"]
    assert f"Failed dq 3 0 1 0 0 {NOW - timedelta(days=2):%Y-%m-%d %H:%M}" in page.text


def test_a_rule_has_its_history_with_the_expected_range(store, editor, settings_file):
    settings_file.write_text("time_zone: Asia/Tokyo")
    for days_ago, status, value in ((3, "skipped", 100), (2, "passed", 110), (1, "failed", 40)):
        bounds = {"expected_min": 80, "expected_max": 120} if days_ago < 3 else {}
        stored_run(store, {"amount": (status, {"metric_value": value, "observed_value": value, **bounds})}, days_ago)
    store.add_mute(Mute(rule_id="amount", until="9999-12-31T23:59:59", reason="For ever"))
    page = editor.get("rule", id="amount")
    assert "Muted until 9999-12-31" in page.text
    assert f"{NOW - timedelta(hours=15):%Y-%m-%d %H:%M}: failed, 40, expected 80 to 120" in page.text
    assert "Expected range" in page.text
    editor.get("rule", 404, id="absent")


@pytest.fixture
def with_a_rule_set(store):
    more = [shop.rule("has_id", table="@audit"), shop.rule("off", enabled=False, description="Old VAT check")]
    store.import_rules(RuleBook(more, tables=[TableOptions(table_name="customers", owner="CRM", rule_sets="audit")]))


def test_rules_are_searched_and_filtered(store, with_a_rule_set, editor):
    stored_run(store, {"amount": "failed", "customers:has_id": "passed"})
    assert rules_on(editor.get("rules", q="vat ORDERS")) == ["off"]
    assert rules_on(editor.get("rules", owner="crm")) == ["customers%3Ahas_id", "customer_id"]
    assert rules_on(editor.get("rules", table="orders", level="3")) == ["amount"]
    assert rules_on(editor.get("rules", state="failing")) == ["amount"]
    assert rules_on(editor.get("rules", state="disabled")) == ["off"]
    assert "clear the filters" in editor.get("rules", q="nothing").text


def test_a_tables_copy_of_a_sets_rule_links_to_the_set(with_a_rule_set, editor):
    assert rules_on(editor.get("rule", id="customers:has_id")) == ["has_id"]


def test_a_long_list_of_rules_keeps_its_filter_on_the_next_page(store, editor):
    store.import_rules(RuleBook(shop.rule(f"n{n:02}", table="many") for n in range(60)))
    first = editor.get("rules", table="many")
    assert rules_on(first) + rules_on(editor.get(first.links[-1])) == [f"n{n:02}" for n in range(60)]


def test_the_overview_says_that_a_missing_rule_set_stops_every_run(with_a_rule_set, editor, sqlite_url):
    sql(sqlite_url, "DELETE FROM dq_rules WHERE rule_id = 'has_id'")
    assert "No run can start" in editor.get("").text


def dag_runs(editor):
    return editor.client.get("/api/v2/dags/dq_ad_hoc/dagRuns?order_by=id").json()["dag_runs"]


def test_run_now_starts_nothing_for_a_mistaken_selection(store, editor):
    form, before = editor.get("run-now"), len(dag_runs(editor))
    assert "did you mean 'orders'" in form.send({"tables": "order"}, status=422).text
    assert "none matches all" in form.send({"tables": "orders", "levels": "2"}, status=422).text
    form.send({"table": "orders"}, status=422)
    assert len(dag_runs(editor)) == before


def test_run_now_fills_in_the_ad_hoc_dags_form(store, editor):
    form = editor.get("run-now")
    assert "Waiting for the checks to start" in form.send({"levels": ["1", "3"], "tables": " orders "}).text
    assert 'http-equiv="refresh"' in form.send({"rule_ids": "amount"}).html
    assert [(run["conf"], run["triggering_user_name"]) for run in dag_runs(editor)] == [
        ({"levels": [1, 3], "tables": ["orders"]}, "editor"),
        ({"rule_ids": ["amount"]}, "editor"),
    ]


def test_run_now_says_what_to_do_if_its_dag_is_paused_or_missing(store, editor, monkeypatch):
    form = editor.get("run-now")
    for dag_id, remedy in (("sales", "is paused"), ("absent", "Copy dags_examples/dq_ad_hoc.py")):
        monkeypatch.setenv("AIRFLOW__DQ__AD_HOC_DAG_ID", dag_id)
        assert remedy in form.send(status=422).text


def test_links_keep_the_path_that_airflow_is_served_under(api, store, editor, monkeypatch):
    monkeypatch.setattr(api, "root_path", "/airflow")
    page = editor.get("/airflow/dq/edit", id="amount").send()
    assert page.url.path == "/airflow/dq/rule"
    assert {link.partition("dq/")[0] for link in page.links} == {"#main", "/airflow/"}


def test_the_overview_the_list_and_the_rules_page_agree_on_a_source_that_fails(store, editor):
    checked(store, {"amount": bad_rows(7)}, NOW - timedelta(days=1), source="region=eu")
    checked(store, {"amount": "passed"}, NOW, source="region=us")
    checked(store, {"amount": "skipped"}, NOW, source="region=eu")
    assert "unexpected in 7 rows orders amount region=eu" in editor.get("").text
    assert rules_on(editor.get("rules", state="failing")) == ["amount"]
    page = editor.get("rule", id="amount").text
    assert "amount Failed, critical" in page
    assert "The latest run on region=eu unexpected in 7 rows" in page


def test_a_trial_shows_only_as_a_run_and_says_what_it_is(store, editor):
    checked(store, {"amount": bad_rows(7)}, NOW, run_id="tried", is_trial=True)
    assert "This run is a trial" in editor.get("run", id="tried").text
    assert "Failed Trial tried" in editor.get("runs").text
    assert "Nothing has been checked yet" in editor.get("").text
    assert "No results." in editor.get("rule", id="amount").text


def test_a_run_says_why_it_left_an_output_as_it_was(store, editor):
    checked(store, {"amount": "passed"}, NOW, run_id="r", withheld_outputs={"orders": "<b>order_id</b> was left out."})
    assert "The clean output of orders was left as it was. <b>order_id</b> was" in editor.get("run", id="r").text
