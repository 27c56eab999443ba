"""Tests, without Spark, of how a stream reports rows that fall into no window, such as late rows."""

from datetime import timedelta
from functools import partial

import pytest
from typer.testing import CliRunner

from airflow_dq_provider import DQStreamOperator
from airflow_dq_provider.cli.app import app
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.settings.streaming import Unjudged
from airflow_dq_provider.streams.checkpoint import saved_ledger
from airflow_dq_provider.streams.findings import WindowAdditions, waiting_failures
from airflow_dq_provider.streams.ledger import Pile
from tests.airflow_side.tasks import Task, fails_for_good
from tests.support.commands import dqctl
from tests.support.databases import sql
from tests.support.results import NOW, stored_run


def leave_waiting(shop, reason):
    ledger = saved_ledger(shop.folder / "state")
    ledger.sources["orders"].piles[reason] = Pile(rows=2)
    (shop.folder / "state/stream.json").write_text(ledger.model_dump_json())
    return ledger


@pytest.mark.parametrize(
    ("reason", "fail_on", "muted", "fails"),
    [
        ("malformed", "critical", None, True),
        ("no_event_time", "critical", "orders:malformed", True),
        ("no_event_time", "critical", "orders:no_event_time", False),
        ("malformed", "never", None, False),
        ("future", "critical", None, False),
        ("future", "any", None, True),
        ("late", "any", None, False),
    ],
)
def test_waiting_rows_fail_as_their_result_will(started_shop, reason, fail_on, muted, fails):
    if muted:
        started_shop.store.add_mute(Mute(rule_id=muted, until=NOW + timedelta(days=1), reason="Known"))
    ledger = leave_waiting(started_shop, reason)
    assert len(waiting_failures(ledger, Run(fail_on=fail_on), started_shop.store)) == fails


@pytest.fixture
def idle_task(started_shop, monkeypatch):
    """Give a stream's task that reads nothing and closes no window, so that it reports only what its checkpoint has."""
    monkeypatch.setattr(DQStreamOperator, "_take_pass", lambda *_: None)
    started_shop.configure(store="sqlite:///dq.db")
    return partial(Task, DQStreamOperator, config=started_shop.config)


def test_the_operator_reports_a_late_row_though_no_window_closed(idle_task):
    assert idle_task().run()["waiting_rows"] == {"orders:late": 1}


def test_the_operator_fails_on_rows_with_no_time_though_no_window_closed(idle_task, started_shop):
    task = idle_task()
    leave_waiting(started_shop, "no_event_time")
    with fails_for_good("orders:no_event_time: 2 rows not judged"):
        task.run()
    assert task.xcom["return_value"]["status"] == "failed"


def test_the_operator_refuses_a_checkpoint_that_the_worker_cannot_see(idle_task):
    with fails_for_good("cannot see the checkpoint"):
        idle_task(checkpoint_dir="elsewhere").run()


@pytest.mark.parametrize("reason", [Unjudged.MALFORMED, Unjudged.NO_EVENT_TIME, Unjudged.FUTURE])
def test_a_later_passing_run_counts_as_a_recovery_from_rows_in_no_window(shop, reason):
    day = NOW - timedelta(days=2)
    run = shop.store.begin_run(Run(started_at=day))
    found = WindowAdditions(1, {"orders": {reason: 1}}, {}, "", [], {"orders": "sales"}).added_to(Report(run))
    assert found.results[0].owner == "sales"
    shop.store.finish_run(Report.judged(run, found.results, found.stats))
    stored_run(shop.store, {"id": "passed"}, 1, reference_date=day)
    scores = dqctl("report", "--config", shop.config, "--by", "table", "--format", "csv").splitlines()
    score = dict(zip(*(line.split(",") for line in scores), strict=True))
    assert (score["recovered"], score["still_failing"]) == ("1", "0")
    assert len(sql(f"sqlite:///{shop.folder}/dq.db", "SELECT rule_id FROM dq_latest_results")) == 1


@pytest.mark.parametrize("reason", [Unjudged.MALFORMED, Unjudged.NO_EVENT_TIME, Unjudged.FUTURE])
def test_rows_in_no_window_can_be_muted_by_the_id_of_their_result(shop, reason):
    mute = ["--rule-id", f"orders:{reason}", "--until", "2999-01-01", "--reason", "Known"]
    done = CliRunner().invoke(app, ["mute", "--config", str(shop.config), *mute])
    assert (done.exit_code, done.stderr) == (0, "")
