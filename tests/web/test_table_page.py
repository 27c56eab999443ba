"""Tests of the web page for one table, with its calendar of partitions, its rules and its outputs."""

from datetime import UTC, date, datetime, timedelta

import pytest
from playwright.sync_api import expect

from airflow_dq_provider.results.publications import Publication
from airflow_dq_provider.results.result import TableStats
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.rules.rule import Rule, TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store.tables import dq_stats
from tests.lakehouse.lake import sharing
from tests.monitors.shop import TODAY, Shop, later, orders
from tests.support import shop
from tests.support.results import NOW, bad_rows, checked
from tests.web.browsing import on_both_databases

pytestmark = pytest.mark.slow

PASSING = {"order_id": "passed", "amount": "passed"}


def on_partition(store, day, outcomes, *, runs_on=None, value=None, date_format="%Y-%m-%d", **run_fields):
    """Store a made-up run on the partition for `day` of March 2024, and return the run.

    Its reference date is that day too, unless `runs_on` gives another day of the month.
    """
    reference_date = datetime(2024, 3, runs_on or day, 6, tzinfo=UTC)
    run = checked(store, outcomes, reference_date, value or f"{date(2024, 3, day):{date_format}}", **run_fields).run
    times = {"reference_date": reference_date, "execution_date": run.started_at}
    stats = TableStats(run_id=run.run_id, table_name="orders", input_count=1, partition_format=date_format, **times)
    store.write(lambda connection: connection.execute(dq_stats.insert(), dict(stats)))
    return run


def day_of(page, day):
    return page.locator(f"td[data-date='2024-03-{day:02}']")


@on_both_databases
def test_the_calendar_shows_what_counts_for_each_partition(store, tab):
    on_partition(store, 3, PASSING, runs_on=4)
    failed = on_partition(store, 4, PASSING | {"amount": "failed"}, runs_on=5)
    on_partition(store, 5, PASSING | {"amount": "failed"}, runs_on=6)
    on_partition(store, 5, {"amount": "passed"}, runs_on=6)
    on_partition(store, 6, PASSING | {"amount": ("failed", {"muted": True})}, runs_on=7)
    on_partition(store, 7, PASSING, runs_on=8, is_trial=True)
    on_partition(store, 8, PASSING | {"amount": "skipped"}, runs_on=9)
    on_partition(store, 9, {"orders:empty": "failed"}, runs_on=10)
    on_partition(store, 9, PASSING, runs_on=10)
    page = tab()
    page.goto("rules")
    page.get_by_role("link", name="orders", exact=True).first.click()

    shown = {
        3: "Passed",
        4: "1 failed",
        5: "Passed",
        6: "1 failed, muted",
        7: "Not checked",
        8: "Held back",
        9: "Passed",
    }
    for day, words in shown.items():
        expect(day_of(page, day)).to_have_text(f"{day} {words}")
    day_of(page, 4).get_by_role("link").click()
    assert page.url.endswith(failed.run_id)


def test_a_day_of_hourly_partitions_counts_its_failed_hours(store, tab):
    for hour, status in enumerate(["passed", "failed", "passed"]):
        on_partition(store, 4, {"amount": status}, value=f"20240304{hour:02}", date_format="%Y%m%d%H")
    page = tab(width=390)
    page.goto("table?name=ORDERS")

    expect(day_of(page, 4)).to_contain_text("1 of 3 slices failed")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_earlier_weeks_are_a_link_away(store, editor):
    checked(store, {"amount": "failed"}, datetime(2024, 1, 10, tzinfo=UTC))
    checked(store, PASSING, datetime(2024, 3, 6, tzinfo=UTC))
    newest = editor.get("table", name="orders")
    earlier = editor.get(next(link for link in newest.links if "until=2024-02-04" in link))

    assert "2024-02-05 to 2024-03-10" in newest.text
    assert "1 failed" not in newest.text
    assert "10 1 failed" in earlier.text


def test_rules_that_the_store_lacks_are_listed_as_they_ran_and_failures_come_first(store, editor):
    from_a_file = Rule(**shop.rule("zip_code"))
    checked(store, PASSING | {"zip_code": bad_rows(3)}, datetime.now(UTC), more_rules=[from_a_file])
    text = editor.get("table", name="orders").text

    assert (
        text.index("Failed zip_code unexpected in 3 rows") < text.index("Passed order_id") < text.index("Passed amount")
    )
    assert "customer_id" not in text


def test_a_rule_with_a_variable_shows_its_result_on_this_table_alone(empty_store, editor):
    empty_store.import_rules(RuleBook([shop.rule("ids", table="${env}.orders")]))
    for env, status in (("prod", "failed"), ("test", "passed")):
        checked(
            empty_store, {"ids": status}, datetime.now(UTC), more_rules=[Rule(**shop.rule("ids", 1, f"{env}.orders"))]
        )
        assert f"{status.capitalize()} ids" in editor.get("table", name=f"{env}.orders").text
    assert "Failed ids" in editor.get("table", name="prod.orders").text


def test_a_table_shows_a_rules_pass_although_the_rule_has_run_on_another_table_since(empty_store, editor):
    empty_store.import_rules(RuleBook([shop.rule("ids", table="${env}.orders")]))
    for env in ("prod", "test"):
        as_run = Rule(**shop.rule("ids", table=f"{env}.orders"))
        checked(empty_store, {"ids": "passed"}, datetime.now(UTC), more_rules=[as_run])
    assert "Passed ids" in editor.get("table", name="prod.orders").text


@on_both_databases
def test_a_user_sees_only_the_days_and_outputs_of_the_dags_that_it_may_read(store, login):
    for day, dag_id in ((4, "sales"), (5, "hr")):
        run = on_partition(store, day, {"amount": "failed"}, dag_id=dag_id)
        times = run.reference_date, run.started_at
        store.add_publications([Publication(run.run_id, "orders", "", None, *times, None, 7, f"found by {dag_id}")])
    text = login("only:sales").get("table", name="orders").text

    assert "4 1 failed 5 Not checked" in text
    assert "Withheld found by sales" in text
    assert "found by hr" not in text


def test_a_table_is_muted_from_its_page(store, tab):
    store.import_rules(RuleBook(tables=[TableOptions(table_name="orders", owner="sales")]))
    page = tab()
    page.goto("table?name=orders")
    page.get_by_role("link", name="Mute the table").click()
    page.get_by_label("Reason").fill("The loader is being moved")
    page.get_by_role("button", name="Mute").click()

    expect(page.get_by_text("The table orders is muted")).to_be_visible()
    assert [mute.target for mute in store.open_mutes()] == [(None, "orders")]


def test_ending_a_tables_mute_leads_to_its_page_which_names_the_rules_that_stay_muted(store, editor):
    for target in ({"table_name": "orders"}, {"rule_id": "amount"}):
        store.add_mute(Mute(**target, until=NOW + timedelta(days=1), reason="Vendor"))
    page = editor.get("unmute", table="orders").send()
    assert page.url.path == "/dq/table"
    assert "That mute has ended, but amount is still muted." in page.text


@pytest.mark.parametrize("name", ["", " ", "x" * 256])
def test_a_name_that_no_table_can_have_is_refused(store, editor, name):
    assert "name:" in editor.get("table", 400, name=name).text


def test_the_page_shows_what_real_runs_of_a_monitored_table_recorded(sail, tmp_path, monkeypatch, tab):
    project = Shop(tmp_path)
    monkeypatch.setenv("AIRFLOW_CONN_DQ_DEFAULT", f"sqlite:///{tmp_path}/dq.db")
    project.configure({"clean": "clean"})
    project.watch()
    project.load_history(2)
    with sharing(sail):
        project.check(TODAY, orders(TODAY).assign(batch=1))
        project.check(later(1), orders(later(1)).assign(batch=1).rename(columns={"coupon": "coupon_code"}))
    page = tab()
    page.goto("table?name=t")

    expect(page.get_by_role("table", name="Monitors").get_by_role("rowheader")).to_have_count(9)
    expect(page.get_by_role("table", name="Schema changes").locator("tbody tr")).to_contain_text(
        ["2024-03-07 coupon Renamed to coupon_code", "2024-03-06 batch Added bigint"], use_inner_text=True
    )
    expect(page.get_by_role("table", name="Schema changes").locator("tbody tr")).to_have_count(2)
    newest = page.get_by_role("table", name="Publications").locator("tbody tr").first
    expect(newest).to_contain_text(f"Published {later(1)}", use_inner_text=True)
    expect(newest).to_contain_text(str(len(orders(later(1)))))


def test_a_table_with_no_monitors_shows_its_schema_changes(sail, tmp_path, monkeypatch, editor):
    project = Shop(tmp_path)
    monkeypatch.setenv("AIRFLOW_CONN_DQ_DEFAULT", f"sqlite:///{tmp_path}/dq.db")
    project.configure({"clean": "clean"})
    project.watch(shop.rule("ids", table="t", column="order_id"), monitor=False)
    with sharing(sail):
        project.check(TODAY, orders(TODAY).assign(batch=1))
        project.check(later(1), orders(later(1)).assign(batch="one").drop(columns="coupon"))
    text = editor.get("table", name="t").text

    assert f"{later(1)} batch Retyped from bigint to string" in text
    assert f"{later(1)} coupon Removed string" in text


def test_a_skipped_rule_says_why_it_was_skipped(store, editor):
    checked(store, {"amount": ("skipped", {"message": "needs 5 earlier values", "metric_value": 1})}, datetime.now(UTC))
    assert "Skipped amount needs 5 earlier values" in editor.get("table", name="orders").text
