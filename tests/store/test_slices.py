"""Which of a slice's results counts, in Python and in the view."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from airflow_dq_provider.model.opening import new_run
from airflow_dq_provider.model.run import Run
from airflow_dq_provider.model.settings import SettingsDocument
from airflow_dq_provider.model.slices import is_source_of, source_label, standing
from airflow_dq_provider.store import Store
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
    assert is_source_of(label, variables | {"b": "z"})
    assert not is_source_of(label, {first: "other"})
