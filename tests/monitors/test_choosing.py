"""Tests of which tables and columns get monitors, the automatic checks that `monitor: true` turns on."""

import json

import pytest

from airflow_dq_provider import load_rules, validate
from airflow_dq_provider.common.errors import DQError
from airflow_dq_provider.rules.monitors import Monitor
from airflow_dq_provider.rules.rule import Level, TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.rules.selection import Selection
from tests.monitors.shop import TODAY, failures, orders
from tests.support.checking import rule

NOT_NULL = rule("column_values_to_not_be_null", "order_id", fields={"rule_id": "has_id", "tags": "core"})


def watching(*rows, rules=()):
    return RuleBook(rules, tables=[TableOptions(table_name=name, **options) for name, options in rows])


def watched(book, sources=(), **selection):
    chosen = Selection(**selection).choose(book, sources, {})
    return {each.table_name: each.severity.value for each in chosen if each.kwargs.get("monitor") == "volume"}


def test_the_most_specific_row_that_sets_monitor_decides():
    book = watching(
        ("*", {"monitor": True}),
        ("tmp_*", {"monitor": False}),
        ("orders", {"partition_column": "day"}),
        ("ledger", {"monitor": True, "monitor_severity": "Critical"}),
    )
    assert watched(book, ["tmp_1", "users"]) == {"orders": "warning", "ledger": "critical", "users": "warning"}


def test_a_monitor_of_a_catalog_table_can_be_selected_by_its_id():
    chosen = Selection(rule_ids=["db.a:monitor:mix"]).choose(watching(("db.*", {"monitor": True})), (), {})
    assert [each.rule_id for each in chosen] == ["db.a:monitor:mix"]


def test_a_rule_with_a_monitors_id_replaces_it():
    off = rule("table_to_look_as_usual", monitor="volume", fields={"rule_id": "t:monitor:volume", "enabled": False})
    chosen = Selection().choose(watching(("t", {"monitor": True}), rules=[off]), (), {})
    assert {each.kwargs["monitor"] for each in chosen} == set(Monitor) - {"volume"}


def test_leaving_out_monitors_that_only_warn_does_not_make_a_selection_partial():
    assert Selection(tags=["core"]).choose(watching(("t", {"monitor": True}), rules=[NOT_NULL]), (), {}).left_out == []


def test_a_level_may_depend_on_the_level_that_has_only_monitors():
    book = watching(("t", {"monitor": True}), rules=[NOT_NULL | {"rule_level": 2}])
    staged = RuleBook(book, [Level(rule_level=2, depends_on=[1])], book.tables)
    assert {rule.rule_level for rule in Selection().choose(staged, (), {})} == {1, 2}


def test_a_file_with_only_tables_is_imported_validated_and_exported(new_shop, write):
    file = write("m.yaml", "tables:\n- {table_name: t, monitor: yes, monitor_ignore: '_etl_*, note'}")
    assert "table t added" in new_shop.dqctl("rules", "import", file)
    assert "No mistake" in new_shop.dqctl("rules", "validate")
    for kind in ("yaml", "xlsx"):
        new_shop.dqctl("rules", "export", copy := new_shop.folder / f"copy.{kind}")
        assert load_rules(copy).tables == load_rules(file).tables


def test_validate_judges_by_earlier_partitions_and_a_critical_monitor_fails_it(shop, sail, write):
    shop.load(TODAY, orders(TODAY)[::2])
    file = write(
        "m.yaml", "tables:\n- {table_name: t, monitor: true, partition_column: day, monitor_severity: critical}"
    )
    report = validate(load_rules(file), {"t": shop.folder / "t"}, spark=sail, reference_date=TODAY)
    assert (report.success, list(failures(report.to_dict()))) == (False, ["volume"])


def test_an_ignored_column_raises_no_alarm(shop):
    shop.watch(monitor_ignore="coup*, amount")
    assert shop.check(TODAY, orders(TODAY).drop(columns="coupon").assign(amount=None)) == {}


def test_narrowing_is_refused_in_a_row_where_it_would_have_no_effect(write):
    with pytest.raises(DQError, match="add monitor: true"):
        load_rules(write("m.yaml", "tables:\n- {table_name: t, monitor_ignore: note}"))


def test_a_broken_json_list_of_columns_is_refused_with_the_plain_way_to_write_it():
    with pytest.raises(ValueError, match="write plain items with commas"):
        TableOptions(table_name="t", monitor=True, monitor_columns='["a",\xa0"b"]')


def test_monitors_of_columns_do_not_pass_when_no_column_is_watched(shop):
    shop.watch(monitor_columns="amuont")
    shop.load(TODAY)
    results = shop.run("--reference-date", TODAY)["results"]
    skipped = {each["rule_id"] for each in results if "no column is watched" in (each["message"] or "")}
    assert skipped == {f"t:monitor:{what}" for what in ("nulls", "values", "mix", "scale")}


def test_a_table_with_rules_still_fails_when_it_is_empty(shop):
    shop.watch(NOT_NULL)
    assert set(shop.check(TODAY, orders(TODAY)[:0], status=1)) == {"freshness", "t:empty"}


def test_a_run_fails_if_its_only_glob_matches_nothing(sail):
    report = validate(watching(("nowhere.*", {"monitor": True})), spark=sail)
    (nothing,) = report.results
    assert (report.success, nothing.status) == (False, "error")
    assert "no source or table of the catalog matches" in nothing.message


def test_a_glob_finds_a_new_table_of_the_catalog(spark):
    book = watching(("watched.*", {"monitor": True}), ("watched.skipped", {"monitor": False}))
    spark.sql("CREATE DATABASE watched")
    try:
        for name in ("new", "skipped"):
            spark.range(3).write.saveAsTable(f"watched.{name}")
        results = validate(book, spark=spark).results
    finally:
        spark.sql("DROP DATABASE watched CASCADE")
    assert {each.rule_id for each in results} == {f"watched.new:monitor:{each}" for each in Monitor}
    assert [each.metric_value for each in results if each.rule_id.endswith("volume")] == [3]


def test_stored_monitors_make_a_trial_of_a_file_of_monitors_and_not_of_a_file_of_rules(shop, write):
    shop.load(TODAY)
    files = [{"tables": [{"table_name": "t", "monitor": True, "partition_column": "day"}]}, {"rules": [NOT_NULL]}]
    runs = [shop.run("--rules", write("f.json", json.dumps(each)), "--reference-date", TODAY) for each in files]
    assert [each.get("is_trial") for each in runs] == [True, None]
