"""Tests that trigger DAGs through the REST API of a real Airflow, with its scheduler, Celery and PostgreSQL.

A DAG run is slow, so each is made once by a fixture and examined by several tests. A fixture copies whatever a later
fixture changes, such as the stored results, so that the tests may run in any order.
"""

import json
import subprocess
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest

from airflow_dq_provider.rules.rule import Level
from airflow_dq_provider.rules.rulebook import RuleBook
from tests.support import shop
from tests.support.cde_server import serving_cde
from tests.support.databases import PASSWORD, free_port, new_database, sql
from tests.support.installs import activated, assert_tests_pass_in
from tests.support.processes import ROOT, is_alive, wait_until

pytestmark = pytest.mark.slow


def statuses(url):
    return dict(sql(url, "SELECT rule_id, status FROM dq_results"))


@pytest.fixture(scope="module")
def staged(airflow, postgres_server):
    """Run the example DAG `dq_staged_levels` on rules that all pass."""
    airflow.add_store(url := new_database(postgres_server), shop.rule_book(), "dq_default")
    dag_run = airflow.trigger("dq_staged_levels")
    assert dag_run.ending() == "success", dag_run.log("dq.level_1")
    return SimpleNamespace(url=url, dag_run=dag_run, results=sql(url, "SELECT reference_date FROM dq_results"))


def test_the_levels_of_a_stage_run_in_parallel(staged):
    one, two = (staged.dag_run.tasks()[f"dq.level_{level}"] for level in (1, 2))
    assert max(one["start_date"], two["start_date"]) < min(one["end_date"], two["end_date"])


def test_a_stage_waits_for_the_stage_before_it(staged):
    one, two, three = (staged.dag_run.tasks()[f"dq.level_{level}"] for level in (1, 2, 3))
    assert max(one["end_date"], two["end_date"]) < three["start_date"]


def test_the_levels_of_a_dag_run_share_one_reference_date(staged):
    assert (len(staged.results), len(set(staged.results))) == (3, 1)


@pytest.mark.usefixtures("staged")
def test_the_example_tasks_run_on_celery(airflow):
    wait_until(lambda: (airflow.home / "celery.log").read_text().count("succeeded in") >= 3, seconds=60)


@pytest.fixture(scope="module")
def after_insert(airflow, staged):
    """Add a failing rule of level 2 with plain SQL, and start two example DAGs that then read the control table."""
    columns = "rule_level, table_name, column_name, expectation_type"
    sql(staged.url, f"INSERT INTO dq_rules ({columns}) VALUES (2, 'customers', 'note', '{shop.NOT_NULL}')")
    by_form = airflow.trigger("dq_ad_hoc", levels=["1", "2"], tables=["orders"])
    return SimpleNamespace(staged=airflow.trigger("dq_staged_levels"), by_form=by_form)


def test_a_rule_inserted_with_sql_is_checked_by_the_next_dag_run(after_insert):
    red = after_insert.staged
    assert red.ending() == "failed"
    assert red.states() == {"dq.level_1": "success", "dq.level_2": "failed", "dq.level_3": "upstream_failed"}
    assert "fails on: customers.note" in red.log("dq.level_2")


def test_the_trigger_form_selects_rules(staged, after_insert):
    assert after_insert.by_form.ending() == "success", after_insert.by_form.log("dq")
    assert sql(staged.url, "SELECT rule_id FROM dq_results WHERE run_id LIKE 'dq_ad_hoc/%'") == [("order_id",)]


@pytest.fixture(scope="module")
def waves(airflow, postgres_server):
    """Run a task group that reads its levels from the store. Level 2 fails, 4 depends on it, and 5 depends on 4."""
    later = [shop.rule("fourth", 4, "customers"), shop.rule("fifth", 5, "customers")]
    book = shop.rule_book(shop.rule("note", 2, "customers", "note"), *later, depends_on={3: [1], 4: [2, 1], 5: [4]})
    book.levels.append(Level(rule_level=1, name="{{ 6 * 7 }}"))
    dag_run = airflow.trigger("levels", store=airflow.add_store(url := new_database(postgres_server), book))
    assert dag_run.ending() == "failed"
    return SimpleNamespace(
        url=url,
        dag_run=dag_run,
        tasks=dag_run.tasks(),
        states=dag_run.states("level"),
        statuses=statuses(url),
        events=airflow.call("GET", "assets/events", params={"source_run_id": dag_run.run_id})["asset_events"],
        queued=airflow.call("GET", "dags/consumer/assets/queuedEvents")["total_entries"],
    )


def test_a_failed_level_holds_back_only_the_levels_that_depend_on_it(waves):
    in_order = [state for _, state in sorted(waves.states.items())]
    assert in_order == ["success", "failed", "success", "skipped", "skipped"]
    assert {rule_id for rule_id, status in waves.statuses.items() if status == "skipped"} == {"fourth", "fifth"}


def test_a_levels_name_labels_its_task_and_is_not_run_as_a_template(waves):
    assert sorted(waves.states) == ["level 1: {{ 6 * 7 }}", "level 2", "level 3", "level 4", "level 5"]


def test_a_level_waits_for_the_level_that_it_depends_on(waves):
    assert waves.tasks["level 3"]["start_date"] > waves.tasks["level 1: {{ 6 * 7 }}"]["end_date"]


def test_a_level_that_found_bad_data_is_not_retried(waves):
    assert waves.tasks["level 2"]["try_number"] == 1


def test_a_failed_level_fails_the_group_which_says_what_was_held_back(waves):
    assert waves.tasks["after"]["state"] == "upstream_failed"
    assert "level 2 failed; level 4 was held back; level 5 was held back" in waves.dag_run.log("dq.verdict")


def test_only_a_table_that_passed_sends_an_asset_event(waves):
    assert ([event["name"] for event in waves.events], waves.queued) == (["dq.checked.orders"], 1)


def test_clearing_a_repaired_level_also_runs_the_levels_that_it_held_back(waves):
    sql(waves.url, "DELETE FROM dq_rules WHERE rule_id = 'note'")
    waves.dag_run.clear("dq.wave_1")
    assert waves.dag_run.ending() == "success"
    assert list(statuses(waves.url).values()) == ["passed"] * 5


def test_a_failed_table_does_not_hold_back_the_others(airflow, connected, postgres_url):
    store = connected(shop.rule_book(shop.rule("note", column="note"), shop.rule("theirs", 3, "customers")))
    dag_run = airflow.trigger("by_table", store=store)
    assert (dag_run.ending(), dag_run.states()["after"]) == ("failed", "upstream_failed")
    assert dag_run.states("dq.level") == {"dq.level_1": "failed", "dq.level_2": "success", "dq.level_3": "success"}
    assert (statuses(postgres_url)["amount"], statuses(postgres_url)["theirs"]) == ("skipped", "passed")
    assert "dqctl rows" in dag_run.log("dq.level_1")


@pytest.fixture(scope="module")
def unchecked(airflow, postgres_server):
    """Start several DAG runs at once, in none of which the task group gets to check anything.

    They are keyed by DAG id and by what the task `load`, which comes before the group, is told to do.
    """
    store = airflow.add_store(new_database(postgres_server), shop.rule_book())
    cases = [("levels", "fails"), ("stages", "fails"), ("sequential", None)]
    cases += [(dag_id, "skips") for dag_id in ("levels", "stages", "by_table")]
    return {(dag_id, load): airflow.trigger(dag_id, store=store, load=load) for dag_id, load in cases}


@pytest.mark.parametrize("dag_id", ["levels", "stages"])
def test_a_failure_before_the_group_reaches_the_task_after_it(unchecked, dag_id):
    dag_run = unchecked[dag_id, "fails"]
    assert (dag_run.ending(), dag_run.states()["after"]) == ("failed", "upstream_failed")


@pytest.mark.parametrize("dag_id", ["levels", "stages", "by_table"])
def test_a_skip_before_the_group_reaches_the_task_after_it(unchecked, dag_id):
    dag_run = unchecked[dag_id, "skips"]
    assert (dag_run.ending(), dag_run.states()["after"]) == ("success", "skipped")


def test_a_longer_chain_of_levels_than_max_waves_fails_the_group(unchecked):
    dag_run = unchecked["sequential", None]
    assert (dag_run.ending(), dag_run.states()["after"]) == ("failed", "upstream_failed")
    assert "Pass max_waves=3" in dag_run.log("dq.plan")


def test_an_unreachable_store_is_retried_and_red(airflow):
    down = airflow.add_connection("down", conn_type="postgres", host="127.0.0.1", port=free_port(), password=PASSWORD)
    dag_run = airflow.trigger("no_store", store=down)
    assert (dag_run.ending(), dag_run.tasks()["dq"]["try_number"]) == ("failed", 2)
    assert "Cannot use the store" in dag_run.log("dq")


@pytest.fixture(scope="module")
def gated(airflow, postgres_server):
    """Defer a sensor for 2 March while only 1 March has been checked, and then check 2 March in another DAG."""
    store = airflow.add_store(new_database(postgres_server), shop.rule_book())
    assert airflow.trigger("connect", "2025-03-01T06:00:00Z", store=store).ending() == "success"
    gate = airflow.trigger("gate", "2025-03-02T07:00:00Z", store=store)
    gate.wait_for("gate", "deferred")
    checks = airflow.trigger("stages", "2025-03-02T06:00:00Z", store=store)
    assert checks.ending() == "success"
    return SimpleNamespace(gate=gate, checks=checks)


def test_a_deferred_sensor_waits_for_its_own_day(gated):
    assert gated.gate.ending() == "success"
    assert gated.gate.tasks()["gate"]["end_date"] > gated.checks.tasks()["dq.level_3"]["start_date"]


def test_a_group_with_stages_sends_an_asset_event_for_each_table(airflow, gated):
    assert airflow.call("GET", "assets/events", params={"source_run_id": gated.checks.run_id})["total_entries"] == 2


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


@pytest.fixture(scope="module")
def on_cde(airflow, postgres_server, airflows_connect_url, airflows_environment):
    """Run a deferred task group on a fake CDE server, whose jobs run the real Spark script. Level 2 fails."""
    url = new_database(postgres_server)

    def script(args):
        command = ["python", ROOT / "spark_jobs/dq_job.py", *args, "--spark", airflows_connect_url]
        env = activated(airflows_environment) | {"DQ_STORE_URL": url}
        return "failed" if subprocess.call(command, env=env) else "succeeded"

    book = shop.rule_book(shop.rule("note", 2, "customers", "note"), depends_on={3: [2]})
    with serving_cde(script) as server:
        airflow.add_connection("dq_cde_default", **json.loads(server.connection()))
        dag_run = airflow.trigger("cde", store=airflow.add_store(url, book))
        assert dag_run.ending() == "failed"
    return SimpleNamespace(url=url, dag_run=dag_run, server=server, script=script)


def test_bad_data_fails_a_cde_task_although_its_job_succeeds(on_cde):
    assert on_cde.dag_run.states("level") == {"level 1": "success", "level 2": "failed", "level 3": "skipped"}
    assert on_cde.server.statuses == {1: "succeeded", 2: "succeeded"}
    assert "fails on: note" in on_cde.dag_run.log("dq.wave_1")


def test_a_second_copy_of_a_finished_cde_job_fails_and_stores_nothing(on_cde):
    stored = sql(on_cde.url, "SELECT * FROM dq_runs ORDER BY run_id")
    assert on_cde.script(on_cde.server.submitted[0]["overrides"]["spark"]["args"]) == "failed"
    assert sql(on_cde.url, "SELECT * FROM dq_runs ORDER BY run_id") == stored


@pytest.mark.parametrize("scenario", ["staged", "waves", "on_cde"])
def test_the_stores_password_is_in_no_log_rendered_field_or_xcom(airflow, request, scenario):
    dag_run = request.getfixturevalue(scenario).dag_run
    shown = [file.read_text() for file in airflow.home.rglob("*.log")]
    for task in dag_run.tasks().values():
        shown.append(task["rendered_fields"])
        path = f"/taskInstances/{task['task_id']}/xcomEntries"
        for entry in dag_run.call("GET", path, params={"map_index": task["map_index"]})["xcom_entries"]:
            shown.append(dag_run.call("GET", f"{path}/{entry['key']}", params={"map_index": task["map_index"]}))
    assert "failed_rules" in str(shown)
    assert PASSWORD not in str(shown)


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
