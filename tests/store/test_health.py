"""Tests of the store queries that feed the web pages and the report. They run on each supported kind of database."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import pytest

from airflow_dq_provider.results.health import EVERYONE, Audience, Grouping, Period, Scorecard
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.changes import Author
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store import Store, Sync, crashes, newest, points, runs
from airflow_dq_provider.store.changes import recent_changes
from airflow_dq_provider.store.incidents import incidents_in
from airflow_dq_provider.store.pass_counts import Tallies
from airflow_dq_provider.store.rules import EditConflictError, add_rule, replace_rule, version_of
from tests.support import shop
from tests.support.databases import sql
from tests.support.results import NOW, stored_run

WEEK = Period.last_days(7, NOW, ZoneInfo("UTC"))
ONLY_SALES = Audience(frozenset({"sales"}))
AUTHOR = Author("editor", "Airflow")


@pytest.fixture
def store(database_url):
    store = Store(database_url)
    store.import_rules(shop.rule_book())
    return store


def accept(book):
    pass


@pytest.fixture
def two_dags(store):
    """Give a store in which the DAGs `sales` and `hr` took turns to check the same rules, and `sales` then crashed."""
    sales = {"dag_id": "sales", "task_id": "dq"}
    stored_run(store, {"amount": "failed"}, 9, **sales)
    stored_run(store, {"amount": "passed", "order_id": "failed"}, 8, dag_id="hr")
    stored_run(store, {"amount": "error", "order_id": "failed"}, 3, run_id="ours", **sales)
    stored_run(store, {"amount": "failed", "order_id": "skipped"}, 2, run_id="theirs", dag_id="hr")
    store.record_crash(store.begin_run(Run(run_id="crashed", **sales)), "No Spark")
    return store


def test_the_latest_results_that_a_user_may_see_and_since_when_they_fail(two_dags):
    store = two_dags
    store.import_rules(RuleBook(shop.rule(f"n{n}") for n in range(1100)))
    stored_run(store, {f"n{n}": "passed" for n in range(1100)}, 9, dag_id="sales", task_id="dq")

    def seen(connection, audience):
        latest = newest.as_seen_by(connection, newest.latest_points(connection), audience)
        assert len(latest) == 1102
        bad = [point for point in latest if point.is_bad]
        since = points.failing_since(connection, bad, audience)
        return {r.rule_id: (r.run_id, (NOW - since[r.run_id, r.rule_id]).days) for r in points.in_full(connection, bad)}

    assert store.read(lambda db: seen(db, EVERYONE)) == {"amount": ("theirs", 3), "order_id": ("ours", 8)}
    assert store.read(lambda db: seen(db, ONLY_SALES)) == {"amount": ("ours", 3), "order_id": ("ours", 3)}


def test_a_rules_history_holds_its_latest_results_up_to_a_run(two_dags):
    store = two_dags
    history = store.read(lambda db: points.rule_history(db, "amount", EVERYONE, 2))
    assert [point.status for point in history] == ["error", "failed"]
    for limit, statuses in {2: ["passed", "error"], 30: ["failed", "passed", "error"]}.items():
        histories = store.read(
            partial(points.histories_up_to, results=store.named_report("ours").results[:1], limit=limit)
        )
        assert {key: [point.status for point in its] for key, its in histories.items()} == {"amount": statuses}


def test_a_crash_after_a_tasks_last_verdict_is_listed(two_dags):
    broken = two_dags.read(lambda db: crashes.broken_runs(db, ONLY_SALES, WEEK.start, 5, RuleBook(), "UTC"))
    assert [run.run_id for run in broken] == ["crashed"]


def test_queries_about_no_points_find_nothing(store):
    assert store.read(lambda db: (points.in_full(db, []), points.failing_since(db, [], EVERYONE))) == ([], {})


def test_a_kept_day_follows_reruns_and_deletions(store, database_url):
    store.import_rules(RuleBook(shop.rule(f"n{n}") for n in range(600)))
    tallies = Tallies()

    def passed_by_day():
        days = store.read(lambda connection: tallies.by_day(connection, WEEK, EVERYONE))
        return Scorecard.of(WEEK, Grouping.TABLE, days).total.passed_by_day

    stored_run(store, {f"n{n}": "passed" for n in range(600)}, 2, run_id="big")
    stored_run(store, {"amount": "passed"}, 2, run_id="small")
    assert passed_by_day() == passed_by_day() == [0, 0, 0, 0, 601, 0, 0]
    stored_run(store, {"amount": "failed"}, 2, run_id="small")
    assert passed_by_day()[4] == 600
    sql(database_url, *(f"DELETE FROM {table} WHERE run_id = 'big'" for table in ("dq_results", "dq_runs")))
    assert passed_by_day()[4] == 0


def test_days_are_those_of_the_zone(store):
    # Summer time begins in Paris on 30 March, so the first of these two days has only 23 hours.
    paris = Period.last_days(2, datetime(2025, 3, 31, 12, tzinfo=UTC), ZoneInfo("Europe/Paris"))
    for day, hour in ((29, 22), (29, 23), (30, 21), (30, 22)):
        stored_run(store, {"amount": "passed"}, reference_date=datetime(2025, 3, day, hour, tzinfo=UTC))
    days = store.read(lambda connection: Tallies().by_day(connection, paris, EVERYONE))
    assert [[tally.judged for tally in day] for day in days] == [[2], [1]]


def test_incidents_last_from_the_first_failure_to_the_next_pass(store):
    stored_run(store, {"amount": "failed", "order_id": "failed"}, 20)
    stored_run(store, {"order_id": "passed"}, 19)
    stored_run(store, {"amount": "error", "order_id": "passed", "orders:empty": "failed"}, 6)
    stored_run(store, {"amount": "skipped", "order_id": "passed", "orders:empty": "failed"}, 5)
    stored_run(store, {"amount": "passed", "order_id": "failed", "customer_id": "passed"}, 4)
    stored_run(store, {"order_id": "passed"}, 3.75, reference_date=NOW - timedelta(days=4))
    stored_run(store, {"amount": "failed"}, 1)
    found = store.read(lambda connection: incidents_in(connection, WEEK))
    assert [(each.last_failure.rule_id, each.duration) for each in found] == [
        ("amount", timedelta(days=16)),
        ("amount", None),
        ("order_id", timedelta(hours=6)),
        ("orders:empty", timedelta(days=2)),
    ]


def test_the_latest_runs_are_the_windows_of_one_stream_command(store, monkeypatch):
    def window(minute, status, stream="0123abcd"):
        run_id = f"stream-{stream}-20240101T00{minute:02}00Z-60s"
        return stored_run(store, {"amount": status}, 1 - minute / 100, run_id=run_id).run_id

    with monkeypatch.context() as earlier:
        # The first window is stored as if by an earlier process that happened to have the same process id as this one.
        earlier.setattr(runs, "_PROCESS_TOKEN", "earlier")
        window(0, "failed")
    window(1, "failed", stream="ffffffff")
    judged = [window(2, "failed"), window(3, "passed"), window(4, "passed")]
    assert [report.run_id for report in store.latest_reports()] == judged
    monkeypatch.setattr(runs, "_MOST_WINDOWS", 2)
    assert [report.run_id for report in store.latest_reports()] == [judged[0], judged[2]]


def test_results_by_plain_sql_need_only_the_documented_columns(store, database_url):
    columns = "run_id, rule_id, rule_level, table_name, expectation_type, severity, status, success, kwargs"
    values = "'r', 'a', 1, 't', 'expect_x', 'critical', 'failed', false, '{}', 0, '2025-01-01', '2025-01-01'"
    sql(
        database_url,
        "INSERT INTO dq_runs (run_id, status) VALUES ('r', 'failed')",
        f"INSERT INTO dq_results ({columns}, unexpected_percent, reference_date, execution_date) VALUES ({values})",
    )
    assert store.named_report("r").counts["failed"] == 1


def test_of_editors_who_save_at_once_only_one_wins(store):
    rule = store.read_rules()[0]

    def save(owner):
        edited = rule.model_copy(update={"owner": owner})
        try:
            store.write(lambda connection: replace_rule(connection, edited, version_of(rule), AUTHOR, accept))
        except EditConflictError:
            return None
        return owner

    with ThreadPoolExecutor(4) as pool:
        assert list(filter(None, pool.map(save, "abcd"))) == [store.read_rules()[0].owner]


def test_derived_ids_stay_when_a_rule_is_added_or_edited(store, database_url):
    insert = "INSERT INTO dq_rules (table_name, expectation_type, kwargs) VALUES ('t', 'expect_x', '{\"n\": %s}')"
    sql(database_url, insert % 1, insert % 2)
    before = store.read_rules()
    edited = before[-1].model_copy(update={"table_name": "u"})
    store.write(lambda connection: replace_rule(connection, edited, version_of(before[-1]), AUTHOR, accept))
    new = Rule(table_name="t", expectation_type="expect_x")
    added = store.write(lambda connection: add_rule(connection, new, AUTHOR, accept))
    assert store.read_rules() == [*before[:-1], edited, added]


def test_imports_are_recorded_and_dry_runs_are_not(store):
    book = RuleBook([shop.rule("order_id", kwargs={"mostly": 0.5}), shop.rule("amount", 3, column="amount")])
    store.import_rules(book, dry_run=True)
    store.import_rules(book, sync=Sync(), by="pipeline")
    changes = store.read(lambda connection: recent_changes(connection, 9))
    assert [(change.rule_id, change.event, change.changed_by, change.differences) for change in changes[:2]] == [
        ("customer_id", "disabled", "pipeline", [("enabled", True, False)]),
        ("order_id", "edited", "pipeline", [("mostly", None, 0.5)]),
    ]
    assert [change.event for change in changes[2:]] == ["added"] * 3


def test_disabling_a_rule_ends_its_incident_on_the_rows_whose_partition_is_null(store):
    on_null_rows = Rule(**shop.rule("amount:null_partition"))
    stored_run(store, {"amount:null_partition": "failed"}, 1, more_rules=[on_null_rows])
    assert len(store.read(partial(incidents_in, period=WEEK))) == 1
    store.import_rules(RuleBook([shop.rule("amount", enabled=False)]))
    assert store.read(partial(incidents_in, period=WEEK)) == []


@pytest.mark.parametrize("failing", ["amount", "orders:empty"])
def test_a_failure_whose_task_was_cleared_stays_an_incident_until_its_first_pass(store, failing):
    def attempt(hours_ago, outcomes, run_id="cleared"):
        times = {"started_at": NOW - timedelta(hours=hours_ago), "reference_date": NOW - timedelta(days=1)}
        stored_run(store, outcomes, run_id=run_id, **times)

    def durations():
        return [(each.last_failure.rule_id, each.duration) for each in store.read(partial(incidents_in, period=WEEK))]

    stored_run(store, {"amount": "passed"}, 2)
    attempt(9, {failing: "failed"})
    attempt(7, {failing: "failed"})
    assert durations() == [(failing, None)]
    attempt(5, {"amount": "passed"}, run_id="by hand")
    attempt(2, {"amount": "passed"})
    assert durations() == [(failing, timedelta(hours=4))]


def test_a_trial_that_is_run_again_leaves_no_incident(store):
    for days_ago, status in [(2, "failed"), (1, "passed")]:
        stored_run(store, {"amount": status}, days_ago, run_id="tried", is_trial=True)
    assert store.read(partial(incidents_in, period=WEEK)) == []


def test_the_latest_results_of_one_table_are_read_without_those_of_other_tables(database_url):
    store = Store(database_url)
    store.import_rules(shop.rule_book())
    for days_ago, source in ((2, "region=eu"), (1, "region=us")):
        outcomes = {"amount": "failed", "order_id": "passed", "customer_id": "failed"}
        stored_run(store, outcomes, days_ago, source_variables={"orders": source})

    found = store.read(lambda connection: newest.latest_points(connection, table_name="ORDERS"))
    assert sorted((each.rule_id, each.source_variables) for each in found) == [
        ("amount", "region=eu"),
        ("amount", "region=us"),
        ("order_id", "region=us"),
    ]
    assert store.read(lambda connection: newest.latest_points(connection, table_name="unknown")) == []
