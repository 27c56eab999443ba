"""Tests of the store's table `dq_publications`, which records whether each run wrote or withheld its outputs."""

from airflow_dq_provider.results.health import EVERYONE, Audience
from airflow_dq_provider.store.publications import recent_publications
from tests.support.warehouse import POSITIVE, UNIQUE, Warehouse

ON_SAIL = ("--spark", "sail")


def logged(warehouse, audience=EVERYONE):
    found = warehouse.store.read(lambda connection: recent_publications(connection, "T", audience, 10))
    return [(each.clean_count, each.quarantined_count, each.withheld_because) for each in found]


def test_a_retry_that_withholds_keeps_the_record_of_the_output_that_is_in_place(tmp_path):
    warehouse = Warehouse(tmp_path)
    warehouse.set_rules(POSITIVE, UNIQUE)
    warehouse.deliver(1, 2, (3, -1))
    warehouse.run("--run-id", "nightly", *ON_SAIL)
    warehouse.deliver(1, 1)
    warehouse.run("--run-id", "nightly", *ON_SAIL, status=1)

    assert logged(warehouse) == [(None, 0, "unique did not pass"), (2, 1, None)]
    assert logged(warehouse, Audience(frozenset({"another_dag"}))) == []


def test_a_run_that_was_never_meant_to_publish_is_not_recorded(tmp_path):
    warehouse = Warehouse(tmp_path)
    warehouse.set_rules(POSITIVE, UNIQUE)
    trial_file = warehouse.deliver(1, 2)
    for options in (("--rule-id", "positive"), ("--dry-run",), ("--table", f"t={trial_file}")):
        warehouse.run(*options, *ON_SAIL)

    assert logged(warehouse) == []


def test_an_empty_delivery_is_recorded_as_withheld(tmp_path):
    warehouse = Warehouse(tmp_path)
    warehouse.set_rules(POSITIVE, UNIQUE)
    warehouse.deliver()
    warehouse.run(*ON_SAIL, status=1)

    assert logged(warehouse) == [(None, None, "the source has no rows, and allow_empty is not set")]
