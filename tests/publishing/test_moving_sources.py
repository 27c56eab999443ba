"""Tests that no unchecked row is published when a source changes between the checks and the writing of outputs."""

import os
import time

import pytest
from sqlalchemy import make_url

from airflow_dq_provider.listeners import Listener
from tests.support.checking import rule
from tests.support.databases import sql
from tests.support.warehouse import POSITIVE, UNIQUE, contents

MEANWHILE = []
LOADER = [{"type": f"{__name__}.Loader", "events": ["checkpoint"]}]


class Loader(Listener):
    def notify(self, event):
        MEANWHILE.pop()()


@pytest.mark.parametrize("new_rows", [[(3, -1), (4, -1), (5, -1)], [3, 3]], ids=["longer", "same size and date"])
def test_a_file_that_is_replaced_ends_the_run_and_leaves_the_outputs(published, new_rows):
    published.configure(listeners=LOADER)
    before, judged = contents(published.folder / "out"), published.deliver(3, 4)
    new = published.deliver(*new_rows, name="new.csv")
    os.utime(new, ns=(judged.stat().st_atime_ns, judged.stat().st_mtime_ns))
    MEANWHILE.append(lambda: new.replace(judged))

    assert "changed between checking and writing" in published.run("--run-id", "moved", status=3)

    assert contents(published.folder / "out") == before
    assert published.store.read_report("moved").status == "error"


@pytest.mark.slow
def test_rows_that_reach_a_database_after_the_check_are_not_published(warehouse, postgres_url):
    url = make_url(postgres_url)
    options = {"url": f"jdbc:postgresql://{url.host}:{url.port}/{url.database}", "dbtable": "t"}
    options |= {"user": url.username, "password": url.password}
    warehouse.configure({"path": None, "schema": None, "format": "jdbc", "options": options}, listeners=LOADER)
    warehouse.set_rules(POSITIVE, UNIQUE)
    sql(postgres_url, "CREATE TABLE t (id INT, v INT)", "INSERT INTO t VALUES (1, 1), (2, 2), (3, -1)")
    MEANWHILE.append(lambda: sql(postgres_url, "INSERT INTO t VALUES (4, -1)", "UPDATE t SET id = 1 WHERE id = 2"))

    warehouse.run()

    assert (MEANWHILE, warehouse.published(), warehouse.published(warehouse.quarantine)) == ([], [1, 2], [3])


def test_a_filter_reads_the_clock_once(warehouse):
    now = int(time.time() * 1000) % 10**9
    warehouse.configure({"filter": "v < unix_millis(current_timestamp()) % 1000000000"})
    warehouse.set_rules(POSITIVE)
    warehouse.deliver(*range(now, now + 60_000, 10))
    kept = warehouse.run()["stats"][0]["output_count"]
    assert 0 < kept == len(warehouse.published()) < 6000


def test_a_drop_rule_that_had_passed_is_applied_too(published):
    known = rule("column_values_to_exist_in_table", "id", other_table="ids", fields={"action": "drop"})
    ids = published.deliver(3, 4, name="ids.csv")
    published.configure(listeners=LOADER)
    published.set_rules(known)
    published.deliver(3, 4)
    MEANWHILE.append(lambda: published.deliver(3, 5, name="ids.csv"))

    assert "1 rows came for" in published.run("--table", f"ids={ids}", status=3)

    assert published.published() == [1, 2]
