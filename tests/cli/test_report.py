import csv
import re
from datetime import timedelta
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_dq_provider.reports import charts, html, wording
from airflow_dq_provider.results.result import Status
from airflow_dq_provider.results.rule_results import result_of
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store import Store
from tests.support import shop
from tests.support.commands import dqctl
from tests.support.results import NOW, bad_rows, stored_run


@pytest.fixture
def store(sqlite_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = Store(sqlite_url)
    owned = [shop.rule("a", owner="Sales"), shop.rule("b", owner="sales"), shop.rule("c", owner="=1+1")]
    store.import_rules(shop.rule_book(*owned, shop.rule("soft", severity="warning", description="<script>")))
    return store


def test_the_html_file_stands_alone_and_has_the_history_up_to_its_run(store, sqlite_url, tmp_path):
    stored_run(store, {"soft": bad_rows(0)}, 4)
    stored_run(store, {"soft": bad_rows(1), "a": "failed"}, 3)
    stored_run(store, {"soft": bad_rows(2), "a": "passed"}, 2, run_id="named")
    for task, rule_id in enumerate(("soft", "b")):
        stored_run(store, {rule_id: bad_rows(3)}, 1 - task / 10, dag_id="d", dag_run_id="r", task_id=f"task_{task}")
    dqctl("report", "--output", "report.HTML", "--store", sqlite_url)
    latest, named = (tmp_path / "report.HTML").read_text(), dqctl("report", "named", "--format", "html")
    assert re.findall(r"<h2>Task (task_\d)", latest) == ["task_0", "task_1"]
    assert re.findall(r"<title>[^<]*failed, (\d) unexpected", latest) == ["0", "1", "2", "3"]
    assert re.findall(r"<title>[^<]*failed, (\d) unexpected", named) == ["0", "1", "2"]
    assert "1 of the last 2 results failed" in named
    assert "&lt;script&gt;" in latest
    assert not re.search(r"<script|<link|src=|href=|url\(|@import", latest)


def test_the_scorecard_counts_results_and_recoveries_by_period_and_grouping(store, tmp_path):
    stored_run(store, {"a": "failed", "b": "passed"}, 45)
    stored_run(store, {"a": "passed"}, 44)
    stored_run(store, {"a": "failed", "b": "failed", "c": "passed", "amount": "skipped"}, 5)
    stored_run(store, {"a": "passed", "b": "error", "c": "passed"}, 4)
    stored_run(store, {"a": "failed", "b": "passed", "c": "passed", "amount": "failed"}, 2)
    dqctl("report", "--since", "30d", "--by", "owner", "--output", "card.csv")
    assert [",".join(row) for row in csv.reader((tmp_path / "card.csv").read_text().splitlines())] == [
        "owner,results,passed,failed,pass_rate,incidents,recovered,still_failing,"
        "mean_hours_to_recover,median_hours_to_recover",
        ",1,0,1,0.0,1,0,1,,",
        f"Sales,6,2,4,{100 / 3},3,2,1,48.0,48.0",
        "'=1+1,3,3,0,100.0,0,0,0,,",
    ]
    assert re.search(r"Sales +33.3% +6 +3 +1 +2 d\n", dqctl("report", "--since", "1 Month"))
    assert re.search(r"orders +53.8% +13 ", dqctl("report", "--since", NOW.date() - timedelta(50), "--by", "TABLE"))
    assert "Level 3" in dqctl("report", "--by", "level", "--format", "html")
    assert "Reach further back" in dqctl("report", "--since", "1h", "--format", "html")


@pytest.mark.parametrize(("fail_on", "failures"), [("critical", 1), ("never", 1), ("any", 2)])
def test_junit_fails_what_the_verdict_would(store, tmp_path, fail_on, failures):
    outcomes = {"a": "passed", "b": bad_rows(2, message="<\0\x1b\ud800>"), "c": "error", "soft": "failed"}
    outcomes |= {"amount": bad_rows(1, muted=True), "customer_id": "skipped"}
    stored_run(store, outcomes, run_id="r", fail_on=fail_on)
    dqctl("report", "--run-id", "r", "-o", "junit.xml")
    root = ElementTree.parse(tmp_path / "junit.xml").getroot()
    counts = {name: int(root.get(name)) for name in ("tests", "failures", "errors", "skipped")}
    assert counts == {"tests": 6, "failures": failures, "errors": 1, "skipped": 4 - failures}
    assert [(suite.get("name"), suite.get("tests")) for suite in root] == [("orders", "5"), ("customers", "1")]
    assert "dqctl rows r b" in root.find(".//testcase[@name='b']/failure").text


def test_junit_is_never_green_without_results(store):
    assert "no runs yet" in dqctl("report", "--format", "junit", status=2)
    assert "no runs yet" in dqctl("report", "--format", "html")
    run = store.begin_run(Run())
    assert 'errors="1"' in dqctl("report", "--format", "junit")
    store.record_crash(run, "No Spark")
    assert '<error message="No Spark"' in dqctl("report", "--format", "junit")


def test_a_streams_last_window_does_not_hide_a_failed_one(store):
    for minute, status in enumerate(("failed", "passed")):
        stored_run(store, {"a": status}, 1 - minute / 10, run_id=f"stream-0123abcd-20240101T000{minute}00Z-60s")
    root = ElementTree.fromstring(dqctl("report", "--format", "junit"))
    assert (root.get("failures"), len({case.get("name") for case in root.iter("testcase")})) == ("1", 2)


def test_the_report_of_a_staged_run_has_one_verdict_and_names_the_level_that_did_not_run(store):
    dag_run = {"dag_id": "d", "dag_run_id": "r"}
    stored_run(store, {"order_id": "passed"}, 1, task_id="level_1", later_levels=[2, 3], **dag_run)
    assert "Overall: incomplete. Runs: 1 passed. Levels 2, 3 did not run." in dqctl("report")
    stored_run(store, {"customer_id": "failed"}, task_id="level_2", later_levels=[3], **dag_run)
    for command in (["report"], ["results"], ["report", "--format", "html"]):
        assert re.search("Overall.*[Ff]ailed.*Runs: 1 passed, 1 failed. Level 3 did not run.", dqctl(*command))
    assert ElementTree.fromstring(dqctl("report", "--format", "junit")).find("*/*[@name='level 3']/skipped") is not None


def test_of_very_many_results_the_html_has_the_worst(store, monkeypatch):
    monkeypatch.setattr(html, "_MOST_RESULTS", 2)
    stored_run(store, {"order_id": "passed", "b": "passed"}, 1, dag_id="d", dag_run_id="r")
    stored_run(store, {"customer_id": "passed", "amount": "failed"}, dag_id="d", dag_run_id="r")
    text = dqctl("report", "--format", "html")
    assert re.findall(r'(?:<h3>|<th scope="row">)(\w+)', text) == ["order_id", "amount"]
    assert text.count("Results that are not shown: 1.") == 2


def test_a_csv_report_escapes_a_formula_but_not_a_negative_number(store):
    store.import_rules(RuleBook([shop.rule("a", description="\t=cmd()", kwargs={"mostly": 0.5})]))
    stored_run(store, {"a": ("failed", {"observed_value": -1.5})})
    (row,) = csv.DictReader(dqctl("report", "--format", "csv").splitlines())
    assert (row["description"], row["observed_value"], row["kwargs"]) == ("'=cmd()", "-1.5", '{"mostly": 0.5}')


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("--output dq.db", "End the name"),
        ("--output absent/r.html", "Cannot write"),
        ("absent", "has no run 'absent'"),
        ("r --since 3d", "not both"),
        ("--since 30", "such as 30d"),
        ("--since 2999-01-01", "in the past"),
        ("--since 3d --output r.xml", "holds one run"),
    ],
)
def test_bad_options_are_refused_with_a_remedy(store, arguments, remedy):
    assert remedy in dqctl("report", *arguments.split(), status=2)


def test_a_failure_never_rounds_away():
    assert [wording.rate(each) for each in (99.9999, 100, 0.7)] == ["99.9%", "100%", "0.7%"]
    assert [wording.share(each) for each in (0.0000123, 99.999, 100.0)] == ["0.0000123%", "99.9%", "100%"]


@given(st.lists(st.tuples(*[st.none() | st.floats(allow_nan=False, allow_infinity=False)] * 3), min_size=1))
def test_every_mark_lies_within_its_chart(readings):
    rule, fields = Rule.from_row(shop.rule("a")), ("metric_value", "expected_min", "expected_max")
    history = [result_of(Run(), rule, Status.FAILED, **dict(zip(fields, each, strict=True))) for each in readings]
    chart = charts.history_chart(history, NOW.tzinfo)
    assert len(chart.marks) == len(readings)
    assert all(0 <= mark.x <= 100 and 0 <= mark.y <= 100 for mark in chart.marks)
