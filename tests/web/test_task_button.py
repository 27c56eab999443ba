"""Tests that a task's Data Quality button shows the task's latest try, according to Airflow's own database."""

from datetime import UTC, datetime
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from airflow_dq_provider.provider_info import ERROR_XCOM
from tests.support.results import stored_run
from tests.web.browsing import on_both_databases

pytestmark = pytest.mark.slow


class DagRun:
    """A run of the DAG `sales` in Airflow's database.

    No task really runs: a test sets the states of `dq` and `other`.
    """

    def __init__(self, store, conf=None):
        from airflow.api.common.trigger_dag import trigger_dag
        from airflow.utils.types import DagRunTriggeredByType

        self.store, self.id = store, uuid4().hex
        trigger_dag("sales", run_id=self.id, conf=conf, triggered_by=DagRunTriggeredByType.TEST)
        self._update("DagRun", state="failed")

    def _update(self, model, task_id=None, **values):
        from airflow import models
        from airflow.utils.session import create_session

        with create_session() as session:
            rows = session.query(getattr(models, model)).filter_by(run_id=self.id)
            (rows.filter_by(task_id=task_id) if task_id else rows).update(values)

    def tried(self, task_id, number, state, *, stores=None, error=None, **run_fields):
        from airflow.models.xcom import XComModel

        self._update("TaskInstance", task_id, try_number=number, state=state, start_date=datetime.now(UTC))
        if error:
            XComModel.set(ERROR_XCOM, error, dag_id="sales", task_id=task_id, run_id=self.id)
        if stores:
            task = {"dag_id": "sales", "dag_run_id": self.id, "task_id": task_id, "map_index": -1, "try_number": number}
            stored_run(self.store, stores, run_id=f"run-of-{task_id}", **task, **run_fields)

    def button(self, task_id=""):
        return f"/dq/dag-run?dag_id=sales&dag_run_id={self.id}&task_id={task_id}&map_index=-1"


@pytest.fixture
def dag_run(api, store):
    from airflow.models import DagRun as Model
    from airflow.utils.session import create_session

    yield DagRun(store)
    # Airflow's database lasts for all the page tests, and the overview would show these failed tasks in later ones.
    with create_session() as session:
        session.query(Model).filter_by(dag_id="sales").delete()


@on_both_databases
def test_a_try_that_stored_nothing_says_why_and_does_not_show_the_earlier_pass(dag_run, tab):
    dag_run.tried("dq", 1, "success", stores={"amount": "passed"})
    dag_run.tried("dq", 2, "failed", error="dq.yaml, line 3: <b> is not a setting")
    page = tab()
    page.goto(dag_run.button("dq"))
    note = page.get_by_role("note")
    expect(note).to_contain_text("Try 2 of the task dq failed, and stored no results")
    expect(note).to_contain_text("dq.yaml, line 3: <b> is not a setting")
    log = f"/dags/sales/runs/{dag_run.id}/tasks/dq?try_number=2"
    expect(note.get_by_role("link", name="Log of try 2")).to_have_attribute("href", log)
    expect(page.locator(".badge")).to_have_text(["Earlier try"])
    page.get_by_role("link", name="dq", exact=True).click()
    expect(page.get_by_role("note")).to_contain_text("This run is of an earlier try")


def test_a_failed_task_does_not_open_the_run_of_another_task(dag_run, editor):
    dag_run.tried("other", 1, "success", stores={"amount": "passed"})
    dag_run.tried("dq", 1, "failed", error="Airflow has no connection 'spark'")
    for button in (dag_run.button("dq"), dag_run.button()):
        text = editor.get(button).text
        assert "Try 1 of the task dq failed, and stored no results of its own. Airflow has no connection" in text
        assert "Overall Incomplete" in text
    assert "Task other Passed" in editor.get(dag_run.button("other")).text


@pytest.mark.parametrize(
    ("number", "state", "words"),
    [
        (1, None, "is waiting for its next try"),
        (1, "upstream_failed", "did not run, because a task before it failed"),
        (2, "running", "Try 2 of the task dq has not ended"),
        (2, "failed", "Its log says why"),
        (1, "failed", "The task failed, although this run passed"),
    ],
)
def test_a_passed_run_does_not_speak_for_a_task_that_has_moved_on(dag_run, editor, number, state, words):
    dag_run.tried("dq", 1, "success", stores={"amount": "passed"})
    dag_run.tried("dq", number, state)
    assert words in editor.get(dag_run.button("dq")).text


def test_the_list_of_runs_marks_a_run_whose_task_was_tried_again(dag_run, editor):
    dag_run.tried("dq", 1, "success", stores={"amount": "passed"})
    dag_run.tried("other", 1, "success", stores={"amount": "passed"})
    dag_run.tried("dq", 2, "failed")
    text = editor.get("runs").text
    assert "Passed Earlier try sales \u203a dq" in text
    assert "Passed sales \u203a other" in text


def test_the_button_leads_to_the_log_even_if_the_pages_cannot_read_the_settings(dag_run, editor, settings_file):
    dag_run.tried("dq", 1, "failed", error="The task could not read dq.yaml")
    settings_file.write_text("time_zone: [")
    page = editor.get(dag_run.button("dq"), 503)
    assert "The task could not read dq.yaml" in page.text
    assert f"/dags/sales/runs/{dag_run.id}/tasks/dq?try_number=1" in page.links


def test_a_dag_run_has_one_verdict_and_names_the_level_that_did_not_run(dag_run, editor):
    dag_run.tried("dq", 1, "success", stores={"order_id": "passed"}, later_levels=[2, 3])
    dag_run.tried("other", 1, "failed", stores={"customer_id": "failed"}, later_levels=[3])
    assert "Overall Failed Runs: 1 passed, 1 failed. Level 3 did not run." in editor.get(dag_run.button()).text


UNSTORED = "The task sales \u203a dq failed and stored no run"


def test_the_overview_shows_a_task_that_failed_before_it_reached_the_store(dag_run, editor):
    dag_run.tried("other", 1, "success", stores={"amount": "passed"})
    dag_run.tried("dq", 1, "failed", error="dq.yaml, line 3: <b> is not a setting")
    page = editor.get("")
    assert UNSTORED in page.text
    assert "dq.yaml, line 3: <b> is not a setting" in page.text
    assert "No rule is failing" not in page.text
    assert dag_run.button("dq") in page.links


def test_the_overview_shows_a_failed_task_only_to_those_who_may_read_its_dag(dag_run, login):
    dag_run.tried("dq", 1, "failed", error="No connection")
    assert UNSTORED in login("only:sales").get("").text
    assert "No connection" not in login("only:hr").get("").text


def test_a_failed_task_leaves_the_overview_once_a_newer_dag_run_has_run_it(dag_run, editor):
    failed, newer = DagRun(dag_run.store), DagRun(dag_run.store)
    failed.tried("dq", 1, "failed", error="No connection")
    dag_run.tried("dq", 1, "success")
    newer.tried("dq", 1, "running")
    assert UNSTORED in editor.get("").text
    newer.tried("dq", 1, "success")
    assert UNSTORED not in editor.get("").text


def test_a_failed_task_that_stored_its_run_is_not_said_to_have_stored_none(dag_run, editor):
    dag_run.tried("dq", 1, "failed", error="The output could not be written", stores={"amount": "passed"})
    assert UNSTORED not in editor.get("").text


def test_a_failed_trial_is_not_on_the_overview(dag_run, editor):
    DagRun(dag_run.store, {"trial_rule": "{}"}).tried("dq", 1, "failed", error="No connection")
    assert UNSTORED not in editor.get("").text


def test_try_it_gives_the_error_of_a_task_that_stored_no_run(dag_run, editor, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DQ__AD_HOC_DAG_ID", "sales")
    dag_run.tried("dq", 1, "failed", error="No connection")
    assert "The trial has no verdict on the data. No connection" in editor.get("trial", dag_run_id=dag_run.id).text
