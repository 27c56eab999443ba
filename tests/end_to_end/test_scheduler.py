"""Tests that trigger DAGs through the REST API of a real Airflow, with its scheduler, Celery and PostgreSQL."""

import json
import subprocess
from contextlib import suppress

import psutil
import pytest

from airflow_dq_provider.rules.rule import Level
from airflow_dq_provider.rules.rulebook import RuleBook
from tests.support import shop
from tests.support.cde_server import serving_cde
from tests.support.databases import PASSWORD, free_port, sql
from tests.support.installs import activated, assert_tests_pass_in
from tests.support.processes import ROOT, is_alive, wait_until

pytestmark = pytest.mark.slow


def statuses(url):
    return dict(sql(url, "SELECT rule_id, status FROM dq_results"))


def assert_no_password_shows(airflow, dag_run):
    shown = [file.read_text() for file in airflow.home.rglob("*.log")]
    for task in dag_run.tasks().values():
        shown.append(task["rendered_fields"])
        path = f"/taskInstances/{task['task_id']}/xcomEntries"
        for entry in dag_run.call("GET", path, params={"map_index": task["map_index"]})["xcom_entries"]:
            shown.append(dag_run.call("GET", f"{path}/{entry['key']}", params={"map_index": task["map_index"]}))
    assert "failed_rules" in str(shown)
    assert PASSWORD not in str(shown)


def test_the_example_dags_follow_the_control_table(airflow, connected, postgres_url):
    connected(shop.rule_book(), "dq_default")
    green = airflow.trigger("dq_staged_levels")
    assert green.ending() == "success", green.log("dq.level_1")
    one, two, three = (green.tasks()[f"dq.level_{level}"] for level in (1, 2, 3))
    assert max(one["start_date"], two["start_date"]) < min(one["end_date"], two["end_date"])
    assert max(one["end_date"], two["end_date"]) < three["start_date"]
    assert sql(postgres_url, "SELECT count(*), count(DISTINCT reference_date) FROM dq_results") == [(3, 1)]
    assert_no_password_shows(airflow, green)
    wait_until(lambda: (airflow.home / "celery.log").read_text().count("succeeded in") >= 3, seconds=60)

    columns = "rule_level, table_name, column_name, expectation_type"
    sql(postgres_url, f"INSERT INTO dq_rules ({columns}) VALUES (2, 'customers', 'note', '{shop.NOT_NULL}')")
    red = airflow.trigger("dq_staged_levels")
    by_hand = airflow.trigger("dq_ad_hoc", levels=["1", "2"], tables=["orders"])
    assert red.ending() == "failed"
    assert red.states() == {"dq.level_1": "success", "dq.level_2": "failed", "dq.level_3": "upstream_failed"}
    assert "fails on: customers.note" in red.log("dq.level_2")
    assert by_hand.ending() == "success", by_hand.log("dq")
    assert sql(postgres_url, "SELECT rule_id FROM dq_results WHERE run_id LIKE 'dq_ad_hoc/%'") == [("order_id",)]


def test_levels_come_from_the_tables_and_only_dependents_are_held_back(airflow, connected, postgres_url):
    later = [shop.rule("fourth", 4, "customers"), shop.rule("fifth", 5, "customers")]
    book = shop.rule_book(shop.rule("note", 2, "customers", "note"), *later, depends_on={3: [1], 4: [2, 1], 5: [4]})
    book.levels.append(Level(rule_level=1, name="{{ 6 * 7 }}"))
    dag_run = airflow.trigger("levels", store=connected(book))
    assert dag_run.ending() == "failed"
    assert dag_run.states("level") == {
        "level 1: {{ 6 * 7 }}": "success",
        "level 2": "failed",
        "level 3": "success",
        "level 4": "skipped",
        "level 5": "skipped",
    }
    tasks = dag_run.tasks()
    assert (tasks["level 2"]["try_number"], tasks["after"]["state"]) == (1, "upstream_failed")
    assert tasks["level 3"]["start_date"] > tasks["level 1: {{ 6 * 7 }}"]["end_date"]
    assert "level 2 failed; level 4 was held back; level 5 was held back" in dag_run.log("dq.verdict")
    assert {rule_id for rule_id, status in statuses(postgres_url).items() if status == "skipped"} == {"fourth", "fifth"}
    events = airflow.call("GET", "assets/events", params={"source_run_id": dag_run.run_id})["asset_events"]
    assert [event["name"] for event in events] == ["dq.checked.orders"]
    assert airflow.call("GET", "dags/consumer/assets/queuedEvents")["total_entries"] == 1
    assert_no_password_shows(airflow, dag_run)

    sql(postgres_url, "DELETE FROM dq_rules WHERE rule_id = 'note'")
    dag_run.clear("dq.wave_1")
    assert dag_run.ending() == "success"
    assert list(statuses(postgres_url).values()) == ["passed"] * 5


def test_a_failed_table_does_not_hold_back_the_others(airflow, connected, postgres_url):
    store = connected(shop.rule_book(shop.rule("note", column="note"), shop.rule("theirs", 3, "customers")))
    dag_run, skipped = airflow.trigger("by_table", store=store), airflow.trigger("by_table", store=store, load="skips")
    assert (dag_run.ending(), dag_run.states()["after"]) == ("failed", "upstream_failed")
    assert dag_run.states("dq.level") == {"dq.level_1": "failed", "dq.level_2": "success", "dq.level_3": "success"}
    assert (statuses(postgres_url)["amount"], statuses(postgres_url)["theirs"]) == ("skipped", "passed")
    assert "dqctl rows" in dag_run.log("dq.level_1")
    assert (skipped.ending(), skipped.states()["after"]) == ("success", "skipped")


def test_nothing_checked_is_never_green(airflow, connected):
    store = connected(shop.rule_book())
    failed = [airflow.trigger(dag_id, store=store, load="fails") for dag_id in ("levels", "stages")]
    skipped = [airflow.trigger(dag_id, store=store, load="skips") for dag_id in ("levels", "stages")]
    too_deep = airflow.trigger("sequential", store=store)
    for dag_run in [*failed, too_deep]:
        assert (dag_run.ending(), dag_run.states()["after"]) == ("failed", "upstream_failed")
    for dag_run in skipped:
        assert (dag_run.ending(), dag_run.states()["after"]) == ("success", "skipped")
    assert "Pass max_waves=3" in too_deep.log("dq.plan")


def test_an_unreachable_store_is_retried_and_red(airflow):
    down = airflow.add_connection("down", conn_type="postgres", host="127.0.0.1", port=free_port(), password=PASSWORD)
    dag_run = airflow.trigger("no_store", store=down)
    assert (dag_run.ending(), dag_run.tasks()["dq"]["try_number"]) == ("failed", 2)
    assert "Cannot use the store" in dag_run.log("dq")


def test_a_deferred_sensor_waits_for_its_own_day(airflow, connected):
    store = connected(shop.rule_book())
    assert airflow.trigger("connect", "2025-03-01T06:00:00Z", store=store).ending() == "success"
    gate = airflow.trigger("gate", "2025-03-02T07:00:00Z", store=store)
    gate.wait_for("gate", "deferred")
    checks = airflow.trigger("stages", "2025-03-02T06:00:00Z", store=store)
    assert (checks.ending(), gate.ending()) == ("success", "success")
    assert gate.tasks()["gate"]["end_date"] > checks.tasks()["dq.level_3"]["start_date"]
    assert airflow.call("GET", "assets/events", params={"source_run_id": checks.run_id})["total_entries"] == 2


def test_a_failed_task_reports_its_assertions_to_openlineage(airflow, connected, home):
    dag_run = airflow.trigger("lineage", store=connected(shop.rule_book(shop.rule("note", column="note"))))
    assert dag_run.ending() == "failed"

    def failure():
        with suppress(ValueError):
            events = [json.loads(file.read_text()) for file in home.glob("lineage-*")]
            return next((event for event in events if event["eventType"] == "FAIL" and event["inputs"]), None)

    orders = wait_until(failure, seconds=120, explain=lambda: dag_run.log("dq"))["inputs"][0]
    assert (orders["namespace"], orders["name"]) == ("file", f"{home}/orders.csv")
    assert orders["inputFacets"]["dataQualityMetrics"]["rowCount"] == 3
    assertions = orders["inputFacets"]["dataQualityAssertions"]["assertions"]
    assert {each["name"]: each["success"] for each in assertions} == {"order_id": True, "amount": True, "note": False}


def test_a_deferred_cde_group_runs_the_shared_script(
    airflow, connected, postgres_url, airflows_connect_url, airflows_environment
):
    def script(args):
        command = ["python", ROOT / "spark_jobs/dq_job.py", *args, "--spark", airflows_connect_url]
        env = activated(airflows_environment) | {"DQ_STORE_URL": postgres_url}
        return "failed" if subprocess.call(command, env=env) else "succeeded"

    book = shop.rule_book(shop.rule("note", 2, "customers", "note"), depends_on={3: [2]})
    with serving_cde(script) as server:
        airflow.add_connection("dq_cde_default", **json.loads(server.connection()))
        dag_run = airflow.trigger("cde", store=connected(book))
        assert dag_run.ending() == "failed"
    assert dag_run.states("level") == {"level 1": "success", "level 2": "failed", "level 3": "skipped"}
    assert server.statuses == {1: "succeeded", 2: "succeeded"}
    assert "fails on: note" in dag_run.log("dq.wave_1")
    assert_no_password_shows(airflow, dag_run)
    stored = sql(postgres_url, "SELECT * FROM dq_runs ORDER BY run_id")
    # A stray second copy of the finished job must fail, and must change nothing in the store.
    assert script(server.submitted[0]["overrides"]["spark"]["args"]) == "failed"
    assert sql(postgres_url, "SELECT * FROM dq_runs ORDER BY run_id") == stored


# Using `airflow` sends this test to the xdist worker that has already installed the virtual environment.
@pytest.mark.usefixtures("airflow")
def test_chat_messages_are_right_with_this_airflows_apprise(airflows_environment):
    assert_tests_pass_in(airflows_environment, "tests/listeners/test_chat.py")


def hanging_rule(signal):
    return RuleBook([shop.rule("hangs", expectation_type="expect_odd", kwargs={"hang_after_touching": str(signal)})])


def drivers_of(dag_run):
    """Return the live processes that a DAG run's tasks started, found by the run id in their environment variables."""
    processes = psutil.process_iter(["environ"], ad_value={})
    return [each for each in processes if each.info["environ"].get("AIRFLOW_CTX_DAG_RUN_ID") == dag_run.run_id]


@pytest.mark.parametrize("dag_id", ["local", "timed_out"])
def test_a_stopped_task_leaves_no_driver(airflow, connected, postgres_url, tmp_path, dag_id):
    dag_run = airflow.trigger(dag_id, store=connected(hanging_rule(tmp_path / "started")))
    drivers = wait_until(lambda: drivers_of(dag_run))
    if dag_id == "local":
        wait_until((tmp_path / "started").exists, explain=lambda: dag_run.log("dq"))
        drivers = drivers_of(dag_run)
        dag_run.call("PATCH", "/taskInstances/dq", json={"new_state": "failed"})
    assert dag_run.ending() == "failed"
    wait_until(lambda: not any(map(is_alive, [*drivers, *drivers_of(dag_run)])), seconds=60)
    wait_until(lambda: sql(postgres_url, "SELECT status FROM dq_runs") == [("error",)], seconds=60)


def test_a_stopped_task_stops_its_query_on_the_connect_server(airflow, connected, tmp_path, home):
    dag_run = airflow.trigger("connect", store=connected(hanging_rule(tmp_path / "started")))
    wait_until((tmp_path / "started").exists, explain=lambda: dag_run.log("dq"))
    earlier = len((home / "connect.log").read_text())
    dag_run.call("PATCH", "/taskInstances/dq", json={"new_state": "failed"})
    wait_until(lambda: "was cancelled" in (home / "connect.log").read_text()[earlier:], seconds=60)
