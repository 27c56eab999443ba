"""Tests of the history that monitors compare with: how it is built, accepted and pruned, and that it holds no names."""

from sqlalchemy import select

from airflow_dq_provider.store.tables import dq_profiles
from tests.monitors.shop import TODAY, failures, later, orders


def stored(shop):
    return shop.store.read(lambda db: db.execute(select(dq_profiles).order_by(dq_profiles.c.moment)).all())


def renamed(day):
    return orders(day).rename(columns={"amount": "total"})


def test_a_changed_schema_is_compared_with_the_last_good_one_until_it_is_accepted(shop):
    assert [list(shop.check(day, renamed(day))) for day in (TODAY, later(1))] == [["schema"], ["schema"]]
    assert "amount was renamed to total" in shop.dqctl("accept", "t:monitor:schema", "--reason", "planned")
    assert [shop.check(day, renamed(day)) for day in (later(1), later(2))] == [{}, {}]
    assert list(shop.check(later(5))) == ["schema"]


def test_an_accepted_volume_is_the_new_normal_of_every_weekday(shop):
    assert list(shop.check(TODAY, orders(TODAY, 1800))) == ["volume"]
    shop.dqctl("accept", "t:monitor:volume", "--reason", "a new market")
    assert shop.check(TODAY, orders(TODAY, 1800)) == {}
    for days in (1, 2, 3):
        shop.load(later(days), orders(later(days), 1800))
    assert [*map(failures, shop.run("--from", later(1), "--to", later(3))["runs"])] == [{}, {}, {}]


def test_a_muted_critical_monitor_does_not_fail_the_run(shop):
    shop.watch(monitor_severity="critical")
    shop.mute("--rule-id", "t:monitor:schema")
    assert list(shop.check(TODAY, renamed(TODAY))) == ["schema"]


def test_a_later_run_reads_no_earlier_partition(shop):
    for file in shop.folder.glob("t/*/*.parquet"):
        file.write_text("no longer Parquet")
    assert list(shop.check(TODAY, orders(TODAY)[::2])) == ["volume"]


def test_lookback_checks_a_partition_again_once_late_rows_have_filled_it(shop):
    shop.watch(lookback="1d")
    assert list(shop.check(TODAY, orders(TODAY)[::2])) == ["volume"]
    shop.load(TODAY)
    shop.load(later(1))
    results = shop.run("--reference-date", later(1))["results"]
    volumes = {each["partition_value"]: each["status"] for each in results if each["rule_id"].endswith("volume")}
    assert volumes == {str(TODAY): "passed", str(later(1)): "passed"}


def test_a_table_with_no_partitions_gains_its_history_run_by_run(new_shop):
    new_shop.watch(partition_column=None)

    def run(day, rows):
        new_shop.load(day, rows, partition="")
        return new_shop.run("--reference-date", day)

    assert {each["status"] for each in run(TODAY, orders(TODAY))["results"]} == {"skipped"}
    assert list(failures(run(later(1), renamed(later(1))))) == ["schema"]


def test_names_of_people_are_neither_stored_nor_shown(shop):
    rows = orders(TODAY).replace({"Alan Turing": "Grace Hopper"})
    assert "agent has no rows with ***" in shop.check(TODAY, rows)["values"]
    database = b"".join(file.read_bytes() for file in shop.folder.glob("dq.db*"))
    assert (b"Turing" in database, b"Hopper" in database, b"SPRING" in database) == (False, False, True)


def test_a_trial_leaves_no_profile(shop):
    before = stored(shop)
    shop.check(TODAY, None, "--table", f"t={shop.folder / 't'}")
    assert stored(shop) == before


def test_pruning_keeps_the_history_that_later_runs_compare_with(shop, monkeypatch):
    monkeypatch.setattr("airflow_dq_provider.store.profiles.HISTORY_LENGTH", 21)
    shop.dqctl("results", "prune", "--older-than", TODAY)
    assert shop.store.recent_runs(5) == []
    assert [each.moment.date() for each in stored(shop)] == [later(-back) for back in range(21, 0, -1)]


def test_a_muted_cause_does_not_hide_the_finding_of_a_critical_monitor(shop):
    shop.watch(monitor_severity="critical")
    shop.mute("--rule-id", "t:monitor:day_end")
    rows = orders(TODAY)
    assert {*shop.check(TODAY, rows[rows.created_at.dt.hour < 12], status=1)} == {"day_end", "volume"}


def test_a_new_column_keeps_none_of_its_values_if_some_look_personal(shop):
    rows = orders(TODAY)
    shop.check(TODAY, rows.assign(signed=rows.agent.replace({"Alan Turing": "Hypatia"})))
    assert all(label.startswith("***") for label in stored(shop)[-1].profile["values"]["signed"])


def test_the_field_names_of_an_object_that_is_keyed_by_email_are_neither_stored_nor_shown(shop):
    rows = orders(TODAY)
    votes = len(rows) * [{"ada@example.org": 1}]
    found = shop.check(TODAY, rows.assign(votes=votes, rounds=[[each] for each in votes]))
    assert found == {"schema": "column votes (struct) was added. column rounds (array) was added"}
    assert b"example.org" not in b"".join(file.read_bytes() for file in shop.folder.glob("dq.db*"))
