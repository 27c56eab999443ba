"""Tests of which listeners receive which events of a run, and that retries and reruns do not repeat an alert."""

import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from airflow_dq_provider.common.errors import SparkError, StoreError, SupersededError
from airflow_dq_provider.listeners.announcer import Announcer
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.runner import runner
from airflow_dq_provider.runner.request import Request
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.notices import StoredNotices
from tests.listeners.runs import HEARD, finding, plugin, settings_of, tell, told
from tests.support.databases import free_port, sql
from tests.support.processes import run as run_program

AT_THE_END = ["completion", "failure", "warning", "drop_threshold", "recovery"]
BAD, GOOD = finding("a"), finding("a", "passed")


def day(number):
    return datetime(2025, 3, number, tzinfo=UTC)


def crash(settings, store, error, **run_fields):
    def launch(request):
        with runner.recording_crash(request):
            raise error

    with pytest.raises(type(error)):
        runner.run(Request(Run(**run_fields), settings, store, chosen=RuleBook()), SimpleNamespace(launch=launch))


@pytest.mark.parametrize(
    ("fail_on", "failures", "warnings"),
    [("critical", "ad", "b"), ("never", "ad", "b"), ("any", "abd", "")],
)
def test_each_failed_rule_is_a_failure_or_a_warning_unless_it_is_muted(fail_on, failures, warnings):
    findings = [BAD, finding("b", severity="info"), finding("c", found={"muted": True}), finding("d", "error")]
    tell(settings_of(plugin(events=AT_THE_END)), *findings, fail_on=fail_on)
    assert told() == [("failure", *failures), *[("warning", *warnings)] * bool(warnings), ("completion", *"abcd")]


def test_the_drop_threshold_names_the_rules_that_dropped_rows():
    settings, reached = settings_of(plugin(events="drop_threshold")), {"drop_threshold_reached": True}
    tell(settings, BAD, finding("b", action="drop"), stats=reached)
    tell(settings, finding("c", action="drop", found={"muted": True}), stats=reached)
    tell(settings, finding("d", action="drop"))
    assert told() == [("drop_threshold", "b")]


def test_each_team_hears_of_its_own_rules_and_of_its_empty_table():
    routes = plugin(to="rest", to_owners={"Pay": "pay", "billing": "pay", "crm": "crm"})
    empty = finding("customers:empty", table="customers", column=None, expectation_type="expect_table_to_have_rows")
    findings = [finding("a", owner="pay"), finding("b", owner="billing"), finding("c", owner="other"), finding("d")]
    tell(settings_of(routes), *findings, finding("e", "passed", table="customers", owner="crm"), empty)
    assert told() == [
        ("failure", "pay", "a", "b"),
        ("failure", "rest", "c", "d"),
        ("failure", "crm", "customers:empty"),
    ]


def test_a_tables_owner_hears_of_its_fault_without_having_a_rule_on_it():
    empty = finding("orders:empty", column=None, expectation_type="expect_table_to_have_rows", owner="crm")
    tell(settings_of(plugin(to_owners={"pay": "pay", "crm": "crm"})), finding("a", "passed", owner="pay"), empty)
    assert sorted(told()) == [("failure", "crm", "orders:empty"), ("failure", "pay", "orders:empty")]


@pytest.mark.parametrize(
    "selector",
    [{"rule_level": 2}, {"tables": "RETURNS"}, {"rule_ids": "b,absent"}, {"tags": "Money"}, {"owners": "pay"}],
)
def test_a_listener_takes_the_usual_selector(selector):
    tell(settings_of(plugin(**selector)), BAD, finding("b", level=2, table="returns", tags="money", owner="pay"))
    assert told() == [("failure", "b")]


def test_a_backfill_is_told_only_to_listeners_that_ask_for_it(inbox):
    tell(settings_of(inbox.entry, plugin(to="no"), plugin(to="asked", backfills=True)), BAD, is_backfill=True)
    assert (inbox, told()) == ([], [("failure", "asked", "a")])


def test_turning_notifications_off_silences_mail_but_not_plugins(inbox):
    tell(settings_of(inbox.entry, plugin(to="plugin"), allow_notifications=False), BAD)
    assert (inbox, told()) == ([], [("failure", "plugin", "a")])


def test_a_retry_tells_only_what_is_new_and_a_recovery_ends_the_incident(database_url):
    settings, store = settings_of(plugin(events=["failure", "recovery"])), Store(database_url)
    for _ in range(2):
        crash(settings, store, SparkError("Lost."), run_id="r")
    for _ in range(2):
        tell(settings, BAD, store=store, run_id="r")
    tell(settings, BAD, finding("b"), store=store)
    tell(settings, GOOD, store=store)
    for _ in range(2):
        tell(settings, finding("b", "passed"), store=store)
    assert len({event.incident for event in HEARD}) == 1
    assert told() == [("failure",), ("failure", "a"), ("failure", "a", "b"), ("recovery", "b")]
    tell(settings, BAD, store=store, run_id="r")
    assert told() == [("failure", "a")]


def test_a_retry_alerts_only_if_a_rule_is_new_to_the_run(store):
    for failing in ("ab", "a", "ba", "ac", "bc"):
        findings = [finding(rule, "failed" if rule in failing else "passed") for rule in "abc"]
        tell(settings_of(plugin()), *findings, store=store, run_id="r")
    assert told() == [("failure", "a", "b"), ("failure", "a", "c")]


def test_a_run_id_that_is_used_for_another_date_alerts_again(store):
    def alerts(**dates):
        tell(settings_of(plugin()), BAD, store=store, run_id="nightly", **dates)
        return len(told())

    assert [alerts(reference_date=date) for date in (day(1), day(1), day(1).replace(hour=1), day(2))] == [1, 0, 1, 1]
    assert [alerts(started_at=clock) for clock in (day(3), day(3).replace(hour=1), day(4))] == [1, 0, 1]


def test_a_pass_on_other_data_of_that_name_is_no_recovery(store, monkeypatch):
    def events(rule, region, **run_fields):
        monkeypatch.setenv("ROOT", f"/rotated/{datetime.now(UTC):%f}")
        variables, sources = {"region": region}, {"Orders": "${ROOT}/${region}.csv"}
        settings = settings_of(plugin(events="failure,recovery"), sources=sources, variables=variables)
        tell(settings, rule, store=store, **run_fields)
        return [name for name, _ in told()]

    assert [events(BAD, "eu"), events(GOOD, "us"), events(GOOD, "eu")] == [["failure"], [], ["recovery"]]
    assert [events(BAD, "eu", dag_id="x"), events(GOOD, "eu", dag_id="y")] == [["failure"], []]
    assert events(GOOD, "eu") == ["recovery"]


def test_given_files_that_are_no_trial_stand_for_their_table(store):
    settings = settings_of(plugin(events="recovery"))
    tell(settings, BAD, store=store)
    tell(settings, GOOD, store=store, given_tables={"Orders": "/in/repaired.csv"})
    assert told() == [("recovery", "a")]


def test_an_incident_with_the_first_releases_mark_for_given_files_still_ends(store, sqlite_url):
    settings = settings_of(plugin(events="recovery"))
    tell(settings, BAD, store=store)
    sql(sqlite_url, """UPDATE dq_notices SET details = '["orders: a in given files"]' WHERE is_open""")
    tell(settings, GOOD, store=store, given_tables={"orders": "o.csv"})
    assert told() == [("recovery", "a")]


def test_a_repaired_partition_recovers_whatever_the_hour_and_the_dag(database_url):
    def events(status, moment, dag_id):
        rule = finding("a", status, found={"partition_value": f"{moment:%d}"})
        tell(
            settings_of(plugin(events="recovery")),
            rule,
            store=Store(database_url),
            reference_date=moment,
            dag_id=dag_id,
        )
        return told()

    events("failed", day(2).replace(hour=13), "nightly")
    assert events("passed", day(1), "nightly") == []
    assert events("passed", day(2).replace(hour=12), "ad_hoc") == [("recovery", "a")]


def test_a_backfill_does_not_end_the_incident_of_todays_crash(store):
    settings, task = settings_of(plugin(events="recovery")), {"dag_id": "sales", "task_id": "dq"}
    crash(settings, store, SparkError("Lost."), reference_date=day(2), **task)
    tell(settings, GOOD, store=store, reference_date=day(1), **task)
    assert told() == []
    tell(settings, GOOD, store=store, reference_date=day(2), **task)
    assert told() == [("recovery",)]


def test_a_notifier_that_knows_no_variables_repeats_nothing(store):
    listener = plugin(events="failure,recovery")
    of_driver = settings_of(listener, sources={"orders": "${region}.csv"}, variables={"region": "eu"})
    runner.announce(tell(of_driver, BAD, store=store), settings_of(listener), store)
    tell(of_driver, GOOD, store=store)
    assert told() == [("failure", "a"), ("recovery", "a")]


@pytest.mark.parametrize("given_tables", [None, {"orders": "o.csv", "lookup": "l.csv"}])
def test_a_crash_outside_airflow_is_mended_by_a_run_on_its_tables(store, given_tables):
    settings = settings_of(plugin(events="failure,recovery"))
    announcer = Announcer(Run(given_tables=given_tables), settings, StoredNotices(store))
    announcer.start([] if given_tables else [BAD[0]])
    announcer.crash(SparkError("Lost."))
    tell(settings, finding("b", "passed", table="other"), store=store)
    assert told() == [("failure",)]
    tell(settings, GOOD, store=store, given_tables=given_tables)
    assert told() == [("recovery",)]


def test_a_failure_with_a_mistyped_year_can_recover(store):
    settings = settings_of(plugin(events="recovery"))
    tell(settings, BAD, store=store, reference_date=day(1).replace(year=2205))
    tell(settings, GOOD, store=store)
    assert told() == [("recovery", "a")]


def test_only_the_same_rule_passing_on_newer_data_is_a_recovery(store):
    settings = settings_of(plugin(events="recovery"))
    empty = finding("orders:empty", column=None, expectation_type="expect_table_to_have_rows")
    tell(settings, BAD, empty, store=store, reference_date=day(2))
    tell(settings, GOOD, store=store, reference_date=day(1))
    tell(settings, finding("b", "passed"), store=store, reference_date=day(3))
    tell(settings, finding("a", found={"muted": True}), store=store, reference_date=day(3))
    tell(settings, finding("a", "skipped"), store=store, reference_date=day(3))
    assert told() == []
    tell(settings, GOOD, store=store, reference_date=day(3))
    assert told() == [("recovery", "a")]


def test_a_message_that_was_not_delivered_is_still_owed(store, inbox):
    up = {**inbox.entry, "events": ["failure", "recovery"]}
    for rule in (BAD, GOOD):
        for entry in ({**up, "port": free_port()}, up):
            tell(settings_of(entry), rule, store=store, run_id="r")
    assert inbox.subjects == ["Failed: a on orders (3 rows)", "Recovered: 1 rule on orders"]


def test_a_run_that_fails_as_a_whole_is_told_once_with_or_without_a_store(store, tmp_path):
    settings = settings_of(plugin(to="rest", to_owners={"pay": "pay"}, tables="orders", events=AT_THE_END))
    crash(settings, None, ValueError("a cell"))
    crash(settings, store, SupersededError("Another try goes on."))
    runner.run(Request(Run(), settings, store), None)
    crash(settings, Store(f"sqlite:///{tmp_path}/absent/dq.db"), StoreError())
    causes = [event.run.error[:21] for event in HEARD]
    assert causes == ["Stopped by ValueError", "No rule selected: the", "Cannot use the store "]
    assert told() == [("failure", "rest")] * 3


def test_broken_listeners_are_recorded_and_reported_and_change_nothing(store, inbox, caplog):
    broken = [plugin("Thrower", name="thrower", key="hunter2"), plugin("Sleeper", name="sleeper", timeout="500ms")]
    settings = settings_of(plugin(), *broken, {"type": "absent.Class"}, inbox.entry)
    report = tell(settings, BAD, store=store)
    errors = report.run.listener_errors
    assert [error.split(". ")[0] for error in errors] == [
        "Listener 'absent.Class' failed on loading: cannot import absent.Class (No module named 'absent')",
        "Listener 'thrower' failed on failure: SystemExit: no luck with ***.",
        "Listener 'sleeper' failed on failure: timed out after 0.5 s",
    ]
    stored = store.read_report(report.run_id)
    assert (stored.run.listener_errors, stored.status, stored.results) == (errors, "failed", report.results)
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == list(errors)
    assert (HEARD[1].run.listener_errors, told()) == (errors, [("failure", "a"), ("listener_error",)])
    assert [all(error in mail.text for error in errors) for mail in inbox] == [True]


def test_a_listener_may_be_an_entry_point(tmp_path, monkeypatch):
    (info := tmp_path / "pager-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: pager\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[airflow_dq_provider.listeners]\npager = tests.listeners.runs:Recorder\n")
    monkeypatch.syspath_prepend(tmp_path)
    tell(settings_of({"type": "pager"}), BAD)
    assert told() == [("failure", "a")]


def test_a_job_imports_nothing_of_listeners_until_it_has_one():
    code = "import sys, airflow_dq_provider.api; print(*sys.modules)"
    modules = set(run_program(sys.executable, "-c", code).stdout.split())
    assert modules & {"airflow_dq_provider.listeners", "jinja2", "httpx", "apprise", "smtplib"} == set()
