"""Tests that a trend rule with `group_by` judges each group against that group's own history."""

import json
from datetime import date, timedelta

import pyarrow as pa

from airflow_dq_provider.launchers.in_process import InProcess
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.runner import runner
from airflow_dq_provider.runner.request import Request, new_run
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.store import Store
from tests.support.commands import dqctl
from tests.support.databases import sql
from tests.trends.series import trend


class Shops:
    """Runs trend rules day by day on a table with a given number of rows for each shop. Every row's amount is 2."""

    def __init__(self, session, url, *rules):
        self.session, self.url, self.rules = session, url, rules

    def run(self, day, sizes):
        shops = [shop for shop, size in sizes.items() for _ in range(size)]
        table = self.session.createDataFrame(pa.table({"shop": shops, "amount": [2] * len(shops)}))
        when = str(date(2024, 1, 1) + timedelta(day))
        run = new_run(Settings(), when, run_id=f"d{day}")
        request = Request(run, Settings(), Store(self.url), written=RuleBook(self.rules), frames={"t": table})
        return runner.run(request, InProcess(session=self.session, keeps_session=True)).results

    def states(self, day, sizes):
        found = [{each["key"]["shop"]: each["status"][0] for each in result.groups} for result in self.run(day, sizes)]
        assert all(each == found[0] for each in found)
        return found[0]


def by_shop(rule_id, column=None, **kwargs):
    return trend(column, {"rule_id": rule_id}, group_by=["shop"], **{"window": 3, **kwargs})


def test_each_group_follows_its_own_history_and_one_that_vanishes_fails_until_accepted(sail, sqlite_url):
    shops = Shops(sail, sqlite_url, by_shop("rows"), by_shop("sum", "amount", metric="sum"))
    assert shops.states(0, {"a": 100, "b": 10, None: 5}) == {"a": "s", "b": "s", None: "s"}
    assert shops.states(1, {"a": 100, "b": 10, None: 5, "new": 1}) == {"a": "p", "b": "p", None: "p", "new": "s"}

    # Shop b vanishes and the null shop grows by as much, so only a rule by group can see a change.
    rows, _ = shops.run(2, {"a": 100, None: 15, "new": 1})
    assert rows.message == (
        "2 of 4 groups failed: shop = null; shop = b. "
        "In shop = null: observed 15; expected at least 4 and at most 6, from the average of 2 earlier values"
    )
    assert [rows.groups[1][field] for field in ("row_count", "observed_value", "expected_min")] == [0, 0, 8]
    today = {"a": 100, None: 15, "new": 1}
    for day in range(3, 8):  # Shop b must keep failing even after the last run that had it has left the trend's window.
        assert shops.states(day, today) == {"a": "p", "b": "f", None: "f", "new": "p"}

    # The failing groups are still compared with the first two runs, so pruning old results must keep those runs.
    dqctl("results", "prune", "--store", sqlite_url, "--older-than", "1d")
    accepting = ("--store", sqlite_url, "--reason", "closed")
    assert "(shop = b)" in dqctl("accept", "rows", *accepting, "--group", "shop=zz", status=2)
    for rule_id in ("rows", "sum"):
        printed = dqctl("accept", rule_id, *accepting, "--group", "shop=b")
    assert "Accepted 0 as the new normal of sum (shop = b), in place of 20." in printed
    assert shops.states(8, today) == {"a": "p", None: "f", "new": "p", "b": "p"}
    for rule_id in ("rows", "sum"):
        dqctl("accept", rule_id, *accepting)
    assert shops.states(9, today) == {"a": "p", None: "p", "new": "p"}


def test_a_group_is_not_small_if_it_has_only_just_shrunk(sail, sqlite_url):
    shops = Shops(sail, sqlite_url, by_shop("rows", min_group_size=10, warn={"tolerance": 0.05}))
    shops.run(0, {"shrinks": 50, "goes": 50, "tiny": 2, "tiny goes": 2, "grows": 2, "drifts": 100})
    (result,) = shops.run(1, {"shrinks": 3, "tiny": 6, "grows": 40, "drifts": 110})
    assert result.observed_value == {"groups": 6, "failed": 3, "warned": 1, "skipped": 2}
    assert [group["key"]["shop"] for group in result.groups[:4]] == ["grows", "goes", "shrinks", "drifts"]


def test_groups_beyond_the_worst_thousand_have_a_history_too(sail, sqlite_url):
    shops, sizes = Shops(sail, sqlite_url, by_shop("rows")), dict.fromkeys(map(str, range(1100)), 1)
    shops.run(0, sizes)
    (result,) = shops.run(1, {shop: 1 for shop in sizes if shop != "999"})
    assert result.observed_value == {"groups": 1100, "failed": 1, "passed": 1099}
    assert len(result.to_row()["groups"]) == len(Store(sqlite_url).read_report("d1").results[0].groups) == 1000


def test_pruning_removes_the_groups_of_old_runs(sail, sqlite_url):
    shops = Shops(sail, sqlite_url, by_shop("rows", window=1))
    for day in range(5):
        shops.run(day, {"a": 1, "b": 2})
    pruned = json.loads(dqctl("results", "prune", "--store", sqlite_url, "--older-than", "1d", "--format", "json"))
    assert (pruned["runs"], pruned["rows"]["dq_groups"]) == (["d0", "d1"], 4)
    assert sql(sqlite_url, "SELECT count(*) FROM dq_groups") == [(6,)]


def test_a_key_keeps_its_history_when_its_type_changes(sail, database_url):
    shops = Shops(sail, database_url, by_shop("rows"))
    shops.run(0, {7: 5})
    assert shops.states(1, {"7": 5, "x": 1}) == {"7": "p", "x": "s"}
    assert shops.states(2, {7.0: 9}) == {7: "f", "x": "f"}
