import asyncio
from datetime import timedelta
from itertools import islice

import pytest
from airflow.sdk.exceptions import AirflowSkipException, TaskDeferred

from airflow_dq_provider import DQVerdictSensor
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.triggers.verdict import DQVerdictTrigger, _polls
from tests.airflow_side.tasks import NOON, Task, fails_for_good
from tests.support import shop

GREEN = {"order_id": "passed", "customer_id": "passed", "amount": "passed"}
MORNING = NOON - timedelta(hours=6)


def is_open(**arguments):
    task = Task(DQVerdictSensor, **arguments)
    return task.operator.poke(task.context)


def test_only_the_same_days_green_opens_the_gate(store):
    for days in (-1, 1):
        shop.record(store, GREEN, reference_date=NOON + timedelta(days=days))
    assert not is_open()
    shop.record(store, GREEN, reference_date=MORNING)
    assert is_open()


def test_an_exact_match_needs_the_same_moment(store):
    shop.record(store, GREEN, reference_date=MORNING)
    assert not is_open(match="exact")
    assert is_open(match="exact", reference_date=MORNING)


def test_the_day_is_that_of_the_configured_time_zone(store, config):
    shop.record(store, GREEN, reference_date=MORNING)
    # The stored run is dated 06:00 UTC. In Los Angeles that is still the day before the one that the sensor waits for.
    config.write_text("time_zone: America/Los_Angeles")
    assert not is_open(config=config)


def test_every_selected_rule_needs_a_result(store):
    shop.record(store, {"order_id": "passed"}, reference_date=NOON)
    assert is_open(rule_level=1)
    assert not is_open(tables="orders")
    shop.record(store, {"customer_id": "failed", "amount": "passed"}, reference_date=NOON)
    assert is_open(tables="ORDERS")


def test_a_misspelt_table_fails_the_sensor(store):
    with fails_for_good("No rule selected"):
        is_open(tables="order")


@pytest.mark.parametrize(
    ("statuses", "fail_on", "fault"),
    [
        ({"amount": "failed"}, "critical", "amount"),
        ({"amount": "error"}, "never", "amount"),
        ({"orders:empty": "failed"}, "critical", "orders:empty"),
        ({"customer_id": "failed", "amount": "skipped"}, "critical", r"amount \(held back\)"),
    ],
)
def test_the_latest_result_decides(store, statuses, fail_on, fault):
    shop.record(store, GREEN, reference_date=NOON)
    shop.record(store, GREEN | statuses, reference_date=MORNING, fail_on=fail_on)
    with fails_for_good(f"did not pass: {fault}\\."):
        is_open(tables="orders", fail_on=fail_on)
    with pytest.raises(AirflowSkipException):
        is_open(tables="orders", soft_fail=True)
    assert not is_open(tables="orders", wait_for_repair=True)
    shop.record(store, GREEN, reference_date=NOON)
    assert is_open(tables="orders")


def test_a_cleared_run_no_longer_vouches(store):
    shop.record(store, GREEN, run_id="checks", reference_date=NOON)
    store.begin_run(Run(run_id="checks", reference_date=NOON))
    assert not is_open()


def test_a_deferred_sensor_follows_the_rules_that_change_while_it_waits(store):
    task = Task(DQVerdictSensor)
    polls = _polls(task.operator._query(task.context))
    assert next(polls) is None
    store.import_rules(shop.rule_book(shop.rule("new")))
    shop.record(store, GREEN, reference_date=NOON)
    assert next(polls) is None
    store.import_rules(shop.rule_book(shop.rule("new", enabled=False)))
    assert list(islice(polls, 10)) == [*[None] * 9, []]


def test_a_deferred_sensor_hears_of_a_failure(store):
    task = Task(DQVerdictSensor, deferrable=True, poke_interval=0.05)
    with pytest.raises(TaskDeferred) as deferred:
        task.run()
    _, arguments = deferred.value.trigger.serialize()

    async def wait():
        event = asyncio.ensure_future(anext(DQVerdictTrigger(**arguments).run()))
        await asyncio.sleep(0.2)
        assert not event.done()
        shop.record(store, {"amount": "failed"}, reference_date=NOON)
        return await event

    with fails_for_good("did not pass: amount"):
        task.operator.execute_complete(task.context, asyncio.run(wait()).payload)
