"""Tests of which result counts when a rule has run several times on the same slice (table, partition and source).

The Python code and the SQL view `dq_latest_results` must agree on it.
"""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from airflow_dq_provider.results.health import EVERYONE, Grouping, Period, Scorecard
from airflow_dq_provider.results.run import FailOn, Run
from airflow_dq_provider.results.slices import standing
from airflow_dq_provider.rules.rule import Rule, TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.runner.request import new_run
from airflow_dq_provider.settings.settings import SettingsDocument
from airflow_dq_provider.settings.source_labels import agrees_with, source_label
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.crashes import broken_runs
from airflow_dq_provider.store.incidents import incidents_in
from airflow_dq_provider.store.pass_counts import Tallies
from airflow_dq_provider.store.points import failing_since, histories_up_to, rule_history
from airflow_dq_provider.store.slices import gate_between
from airflow_dq_provider.web.rule_states import RuleStates
from tests.support import shop
from tests.support.databases import sql
from tests.support.results import checked

DAY = datetime(2024, 1, 31, tzinfo=UTC)
HOUR = timedelta(hours=1)
REGIONAL = SettingsDocument(content={"sources": {"Orders": "${region}.csv"}})
EU = REGIONAL.resolve({"region": "eu"})


@pytest.fixture
def store(database_url):
    store = Store(database_url)
    store.import_rules(shop.rule_book())
    return store


# This mark runs a test on SQLite alone, which saves time where other tests run the same queries on every database.
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def stands(store, partition=None, **run_fields):
    found = store.standing_results(Run(**run_fields), EU, "ORDERS", partition)
    return {result.rule_id: result.status for result in found}


def test_of_a_partitions_results_the_one_that_ran_last_stands(store):
    checked(store, {"amount": "failed", "order_id": "passed"}, DAY + 12 * HOUR, "31")
    checked(store, {"amount": "passed", "order_id": "failed", "customer_id": "failed"}, DAY + 6 * HOUR, "31")
    checked(store, {"amount": "failed"}, DAY + 24 * HOUR, "01")
    assert stands(store, "31", reference_date=DAY) == {"amount": "passed", "order_id": "failed"}


def test_no_trial_other_source_held_back_rule_or_own_attempt_hides_a_failure(store):
    checked(store, {"amount": "failed"}, DAY, source="region=eu")
    checked(store, {"amount": "passed"}, DAY, source="region=eu", is_trial=True)
    checked(store, {"amount": "passed"}, DAY, source="region=us")
    checked(store, {"amount": "skipped"}, DAY, source="region=eu")
    checked(store, {"amount": "passed"}, DAY, source="region=eu", run_id="own")
    assert stands(store, reference_date=DAY, run_id="own") == {"amount": "failed"}


def test_a_run_with_no_reference_date_goes_by_what_ran_last(store):
    checked(store, {"amount": "passed", "orders:empty": "failed"}, DAY)
    checked(store, {"amount": "failed"}, DAY - 24 * HOUR)
    assert stands(store) == {"amount": "failed"}
    assert stands(store, reference_date=DAY) == {"amount": "passed", "orders:empty": "failed"}
    assert stands(store, reference_date=DAY + HOUR) == {}


@on_sqlite
def test_a_rule_on_the_whole_table_stands_for_the_partition_of_its_run(store):
    checked(store, {"order_id": "passed", "amount": ("failed", {"partition_value": None})}, DAY + HOUR, "31")
    assert stands(store, "31", reference_date=DAY) == {"order_id": "passed", "amount": "failed"}
    assert stands(store, "01", reference_date=DAY + 24 * HOUR) == {}


def test_the_view_agrees_with_python_on_random_runs(store, database_url):
    choose, real = random.Random(17).choice, []
    outcomes = ["passed", "failed", "error", "skipped", ("skipped", {"metric_value": 1}), None]
    for _ in range(60):
        found = {"amount": choose(outcomes), "order_id": choose(outcomes), "orders:empty": choose(["failed", None])}
        report = checked(
            store,
            {rule_id: outcome for rule_id, outcome in found.items() if outcome},
            DAY + choose(range(3)) * HOUR,
            choose([None, "30", "31"]),
            source=choose(["", "region=eu", "region=us"]),
            is_trial=choose([False, False, False, True]),
            started_at=DAY + choose(range(30)) * HOUR,
        )
        real += [result for result in report.results if not result.is_trial]
    in_view = sql(database_url, "SELECT run_id, rule_id FROM dq_latest_results")
    assert sorted(in_view) == sorted((result.run_id, result.rule_id) for result in standing(real))
    assert 10 < len(in_view) < len(real)


def test_a_run_names_the_variables_that_it_was_given_and_not_those_of_its_machine():
    assert new_run(REGIONAL.resolve({"region": "eu"}, {"region": "eu"})).source_variables == {"orders": "region=eu"}
    assert new_run(REGIONAL.resolve({}, {"region": "eu"})).source_variables is None


@pytest.mark.parametrize("variables", [{"a": "x,b=y"}, {"url": "hunter2"}, {f"v{n:03}": "1" for n in range(99)}])
def test_a_sources_label_is_short_holds_no_secret_and_tells_values_apart(variables):
    label, first = source_label(variables), min(variables)
    assert (len(label) <= 255, "hunter" in label) == (True, False)
    assert agrees_with(label, variables | {"b": "z"})
    assert not agrees_with(label, {first: "other"})


def failing(store):
    found = store.read(lambda connection: RuleStates(connection, [], EVERYONE).failing(DAY))
    return sorted((point.rule_id, point.source_variables or point.table_name) for point in found)


def scorecard(store, tallies=None):
    period = Period.between(DAY, DAY + 72 * HOUR, ZoneInfo("UTC"))
    days, incidents = store.read(
        lambda db: ((tallies or Tallies()).by_day(db, period, EVERYONE), incidents_in(db, period))
    )
    return Scorecard.of(period, Grouping.TABLE, days, incidents).total


def gate(store, start=DAY, length=24 * HOUR, **variables):
    found = store.read(lambda db: gate_between(db, start, start + length, ["ORDERS"], variables, FailOn.CRITICAL))
    return found.failed(["amount"]) or ("waits" if found.unchecked(["amount"]) else "open")


def broken(store):
    book = RuleBook(tables=[TableOptions(table_name="orders", partition_column="day", partition_format="%d")])
    return [run.run_id for run in store.read(lambda db: broken_runs(db, EVERYONE, DAY, 5, book, "UTC"))]


def history(store, limit=10):
    return [point.status for point in store.read(lambda db: rule_history(db, "amount", EVERYONE, limit))]


def test_a_repair_counts_everywhere_whatever_the_hour_of_its_reference_date(store):
    checked(store, {"amount": "failed", "orders:empty": "failed"}, DAY + 13 * HOUR, "31", started_at=DAY + 13 * HOUR)
    checked(store, {"amount": "passed"}, DAY + 12 * HOUR, "31", started_at=DAY + 15 * HOUR)
    assert (failing(store), history(store), gate(store, DAY + 13 * HOUR, HOUR)) == ([], ["passed"], "open")
    total = scorecard(store)
    assert (total.passed, total.judged, total.durations) == (1, 1, [2 * HOUR, 2 * HOUR])


@on_sqlite
def test_a_newer_failure_counts_everywhere_whatever_the_hour_of_its_reference_date(store):
    checked(store, {"amount": "passed"}, DAY + 12 * HOUR, "31")
    checked(store, {"amount": "failed"}, DAY + 6 * HOUR, "31")
    assert (failing(store), history(store)) == ([("amount", "orders")], ["failed"])
    assert (gate(store, DAY + 12 * HOUR, HOUR), scorecard(store).durations) == (["amount"], [None])


@on_sqlite
def test_a_gate_sees_a_later_failure_of_its_partition_under_another_spelling_of_the_table(store):
    checked(store, {"amount": "passed"}, DAY, "31")
    checked(store, {"amount": ("failed", {})}, DAY + 30 * HOUR, "31", run_id="later")
    store.write(lambda db: db.exec_driver_sql("UPDATE dq_results SET table_name = 'ORDERS' WHERE run_id = 'later'"))
    assert gate(store, DAY, HOUR) == ["amount"]


def test_a_pass_on_one_source_hides_no_failure_on_another(store):
    checked(store, {"amount": "failed", "orders:empty": "failed"}, DAY, source="region=eu")
    for day in (DAY, DAY + 24 * HOUR):
        checked(store, {"amount": "passed", "order_id": "passed"}, day, source="region=us")
    assert failing(store) == [("amount", "region=eu"), ("orders:empty", "region=eu")]
    assert store.read(lambda db: RuleStates(db, [], EVERYONE, "amount")).latest["amount"].is_bad
    assert [gate(store), gate(store, region="eu"), gate(store, region="us")] == [["amount"], ["amount"], "open"]
    assert (gate(store, region="uk"), scorecard(store).still_open) == ("waits", 2)
    checked(store, {"amount": "passed"}, DAY + HOUR, source="region=eu")
    assert (failing(store), scorecard(store).still_open) == ([], 0)


@on_sqlite
def test_a_pass_on_one_table_hides_no_failure_of_that_rule_on_another(store):
    store.import_rules(RuleBook([shop.rule("a", table="${env}.orders")]))
    for table, status in (("prod.orders", "failed"), ("test.orders", "passed")):
        checked(store, {"a": status}, DAY, more_rules=[Rule.from_row(shop.rule("a", table=table))])
    assert failing(store) == [("a", "prod.orders")]


@on_sqlite
def test_a_rule_that_moved_to_another_table_leaves_its_failure_behind(store):
    checked(store, {"amount": "failed"}, DAY)
    store.import_rules(RuleBook([shop.rule("amount", table="returns")]))
    checked(store, {"amount": "passed"}, DAY + HOUR)
    assert failing(store) == []


@on_sqlite
def test_a_failure_that_names_no_source_is_ended_by_a_pass_on_any(store):
    checked(store, {"amount": "failed", "orders:empty": "failed"}, DAY)
    checked(store, {"amount": "passed"}, DAY + 24 * HOUR, source="region=eu")
    assert (failing(store), scorecard(store).durations) == ([], [24 * HOUR, 24 * HOUR])


@pytest.mark.parametrize(("real", "tried"), [("failed", "passed"), ("passed", "failed")])
def test_a_trial_changes_no_verdict(store, database_url, real, tried):
    def verdicts():
        view = sql(database_url, "SELECT run_id FROM dq_latest_results")
        return failing(store), history(store), gate(store), scorecard(store), broken(store), view

    checked(store, {"amount": real}, DAY, "31")
    store.record_crash(store.begin_run(Run(reference_date=DAY)), "No Spark")
    before = verdicts()
    for hours in (0, 1, 24):
        checked(store, {"amount": tried, "orders:empty": "failed"}, DAY + hours * HOUR, "31", is_trial=True)
    store.record_crash(store.begin_run(Run(is_trial=True)), "No file")
    assert verdicts() == before
    assert sql(database_url, "SELECT count(*) FROM dq_results WHERE is_trial") == [(6,)]


@on_sqlite
def test_a_gate_needs_every_partition_of_its_day(store):
    for hour, status in ((6, "failed"), (7, "passed")):
        checked(store, {"amount": status}, DAY + hour * HOUR, f"31T{hour}")
    assert (gate(store), gate(store, DAY + 7 * HOUR, HOUR)) == (["amount"], "open")


@on_sqlite
def test_a_gate_needs_every_window_of_its_day(store):
    for hour, status in ((6, "failed"), (7, "passed")):
        checked(store, {"amount": status}, DAY + hour * HOUR, run_id=f"stream-0123abcd-20240131T0{hour}0000Z-3600s")
    assert gate(store) == ["amount"]


@on_sqlite
def test_a_gate_closes_when_another_rule_finds_the_table_empty(store):
    checked(store, {"amount": "passed"}, DAY)
    checked(store, {"order_id": "passed", "orders:empty": "failed"}, DAY)
    assert gate(store) == ["orders:empty"]


@on_sqlite
def test_clearing_a_failed_run_does_not_bring_back_the_pass_before_it(store):
    checked(store, {"amount": "passed"}, DAY)
    checked(store, {"amount": "failed"}, DAY, run_id="cleared")
    store.begin_run(Run(run_id="cleared", reference_date=DAY))
    assert gate(store) == "waits"


def test_only_a_run_on_the_same_source_and_no_older_data_makes_up_for_a_crash(store):
    crashed = Run(run_id="crashed", reference_date=DAY + 13 * HOUR, source_variables={"orders": "region=eu"})
    store.record_crash(store.begin_run(crashed), "No Spark")
    checked(store, {"amount": "passed"}, DAY - 24 * HOUR, "30", source="region=eu")
    checked(store, {"amount": "passed"}, DAY + 14 * HOUR, "31", source="region=us")
    assert broken(store) == ["crashed"]
    checked(store, {"amount": "passed"}, DAY + 12 * HOUR, "31", source="region=eu")
    assert broken(store) == []


def test_reruns_do_not_shorten_a_history(store):
    for day, status in enumerate(["passed", "error"]):
        checked(store, {"amount": status}, DAY + day * 24 * HOUR, str(day))
    for hour in range(9):
        last = checked(store, {"amount": "failed"}, DAY + (48 + hour) * HOUR, "2")
    in_report = store.read(lambda db: histories_up_to(db, last.results, 3))["amount"]
    assert history(store, 3) == [point.status for point in in_report] == ["passed", "error", "failed"]


def test_a_rule_fails_since_the_last_pass_that_counts_on_its_source(store):
    for day, status, source in [(0, "failed", "eu"), (1, "passed", "eu"), (1, "failed", "eu"), (1, "passed", "us")]:
        checked(store, {"amount": status}, DAY + day * 24 * HOUR, str(day), source=f"region={source}")
    checked(store, {"amount": "failed"}, DAY + 48 * HOUR, "2", source="region=eu")
    since = store.read(lambda db: failing_since(db, RuleStates(db, [], EVERYONE).failing(DAY), EVERYONE))
    assert list(since.values()) == [DAY]


def test_a_kept_day_follows_a_later_days_check_of_its_partition(store, monkeypatch):
    monkeypatch.setattr("airflow_dq_provider.store.pass_counts._FEWEST_RESULTS_CACHED", 1)
    tallies = Tallies()
    checked(store, {"amount": "failed"}, DAY, "Q1")
    assert scorecard(store, tallies).judged_by_day == [1, 0, 0, 0]
    checked(store, {"amount": "passed"}, DAY + 24 * HOUR, "Q1")
    assert scorecard(store, tallies).judged_by_day == [0, 1, 0, 0]


@on_sqlite
def test_a_disabled_rule_is_not_still_failing(store):
    checked(store, {"amount": "failed"}, DAY)
    store.import_rules(RuleBook([shop.rule("amount", enabled=False)]))
    assert scorecard(store).durations == []


@on_sqlite
def test_a_tables_fault_lasts_from_its_first_failure_also_before_the_period(store):
    for day, fault in ((-2, {"orders:empty": "failed"}), (0, {"orders:empty": "failed"}), (1, {})):
        checked(store, {"amount": "passed", **fault}, DAY + day * 24 * HOUR)
    assert scorecard(store).durations == [72 * HOUR]
