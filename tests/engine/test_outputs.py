"""Tests of what a run writes besides results: the clean rows, the quarantined rows, table statistics and samples."""

import csv
import time
from datetime import date

import pyarrow.parquet as pq
import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.common.errors import SparkError, UsageError
from airflow_dq_provider.engine.checking import samples, statistics
from airflow_dq_provider.engine.runtime.session import configured
from airflow_dq_provider.engine.shortcuts import repeated_keys
from airflow_dq_provider.launchers.in_process import InProcess
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.runner import runner
from airflow_dq_provider.runner.request import Request
from airflow_dq_provider.settings.settings import SettingsDocument
from tests.support.checking import counting_jobs, frame, rule

ORDERS = "id,code,qty,shop,note\n1,a,1,x, ok \n2,b,-1,x,\n3,b,-2,zz,\n4,c,4,zz,\n5,d,,x,\n6,e,600,x,\n"
DROPPED = {2: ["positive", "once"], 3: ["positive", "once", "known"], 4: ["known"]}


def dropping(rule_id, check, column, **kwargs):
    return rule(check, column, fields={"rule_id": rule_id, "action": "drop"}, mostly=0.5, **kwargs)


RULES = [
    dropping("positive", "column_values_to_be_between", "qty", min_value=0),
    dropping("once", "column_values_to_be_unique", "code"),
    dropping("known", "column_values_to_exist_in_table", "shop", other_table="shops"),
    rule("column_values_to_be_between", "qty", max_value=99, fields={"rule_id": "modest", "severity": "warning"}),
    rule("table_row_count_to_equal", value=3, fields={"rule_id": "left", "stage": "output"}),
]


@pytest.fixture
def run(spark, tmp_path):
    (tmp_path / "t.csv").write_text(ORDERS)
    (tmp_path / "shops.csv").write_text("shop\nx\n")

    def run(run_id="one", rules=RULES, selection=None, source=None, **settings):
        table = {"path": "t.csv", "clean": "out/clean", "quarantine": "out/bad", **(source or {})}
        document = SettingsDocument(
            content={"sources": {"t": table, "shops": "shops.csv"}, **settings}, folder=tmp_path
        )
        resolved = document.resolve({})
        opened = Run(run_id=run_id, fail_on=resolved.fail_on)
        request = Request(opened, resolved, selection=selection or Selection(), written=RuleBook(rules))
        return runner.run(request, InProcess(session=spark))

    return run


def read(path):
    return sorted(pq.read_table(path).to_pylist(), key=lambda row: (row["id"], row.get("dq_run_id")))


def test_each_row_goes_to_exactly_one_output_and_a_retry_replaces_only_its_own(run, tmp_path):
    report = run("a/b:1", drop_threshold=50, output_partitions=2)

    assert report.success
    assert [(row["id"], row["note"]) for row in read(tmp_path / "out/clean")] == [(1, " ok "), (5, None), (6, None)]
    quarantined = read(tmp_path / "out/bad")
    assert {row["id"]: row["dq_rule_ids"] for row in quarantined} == DROPPED
    assert list(quarantined[0]) == ["id", "code", "qty", "shop", "note", "dq_rule_ids", "dq_run_id"]
    assert len(list((tmp_path / "out/clean").glob("*.parquet"))) == 2
    (counts,) = report.stats
    assert (counts.input_count, counts.error_count, counts.output_count) == (6, 4, 3)
    assert (counts.success_percentage, counts.dropped_percentage) == (pytest.approx(100 / 3), 50)
    assert counts.drop_threshold_reached
    assert report.samples == []

    run("second", RULES[:1])
    run("a/b:1", [dropping("none", "column_values_to_not_be_null", "id")])

    assert [(row["id"], row["dq_run_id"]) for row in read(tmp_path / "out/bad")] == [(2, "second"), (3, "second")]
    assert len(read(tmp_path / "out/clean")) == 6


def test_the_clean_output_changes_only_for_a_whole_passing_run(run, tmp_path):
    run(rules=RULES[:1])
    before = read(tmp_path / "out/clean")

    strict = run("strict", [RULES[1] | {"kwargs": {}}])
    partial = run("partial", selection=Selection(rule_ids=["once", "left"]))
    apart = run("apart", [RULES[0], RULES[1] | {"rule_level": 2}], fail_on="never")
    with pytest.raises(SparkError, match="Cannot write") as unwritten:
        run(
            rules=RULES[1:2],
            source={"clean": {"path": "out/clean", "options": {"compression": "no"}}, "quarantine": None},
        )

    assert unwritten.value.report.status == "error"
    assert [(result.rule_id, result.unexpected_count) for result in unwritten.value.report.results] == [("once", 2)]
    assert not strict.success
    assert "select them too" in partial.results[1].message
    assert partial.stats[0].output_count is None
    assert "put them at one" in apart.results[0].message
    assert read(tmp_path / "out/clean") == before
    assert {row["dq_run_id"] for row in read(tmp_path / "out/bad")} == {"one", "strict"}
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["bad", "clean"]


@pytest.mark.parametrize(
    ("outputs", "clash"),
    [
        ({"clean": "t.csv"}, "the files of t"),
        ({"clean": {"path": "link", "format": "csv"}}, "the files of t"),
        ({"quarantine": "out/clean/bad"}, "an output of t"),
        ({"clean": "papers"}, "thesis.tex, of which it has no record"),
    ],
)
def test_an_output_overwrites_nothing_else(run, tmp_path, outputs, clash):
    (tmp_path / "link").symlink_to(tmp_path)
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers/thesis.tex").touch()
    with pytest.raises(UsageError, match=clash):
        run(rules=RULES[:1], source=outputs)
    assert (tmp_path / "t.csv").read_text() == ORDERS


def test_ancient_dates_are_written_under_the_defaults_of_spark_35(run, spark, tmp_path):
    (tmp_path / "t.csv").write_text(
        "id,qty,day,at\n1,1,0001-01-01,1899-01-01 10:00\n2,-1,1582-10-10,1800-01-01 10:00\n"
    )
    refusing = {f"spark.sql.parquet.{kind}RebaseModeInWrite": "EXCEPTION" for kind in ("datetime", "int96")}

    with configured(spark, refusing):
        run(rules=RULES[:1])
        assert {key: spark.conf.get(key) for key in refusing} == refusing

    rows = read(tmp_path / "out/clean") + read(tmp_path / "out/bad")
    assert [(row["day"], str(row["at"])) for row in rows] == [
        (date(1, 1, 1), "1899-01-01 10:00:00"),
        (date(1582, 10, 10), "1800-01-01 10:00:00"),
    ]


def test_a_malformed_record_is_quarantined_with_its_text(run, tmp_path):
    (tmp_path / "t.csv").write_text('id,qty\n1,1\n2,two\n3,-3\n4,"4"\n')
    source = {"schema": "id INT, qty INT", "quarantine": {"path": "out/bad", "format": "csv"}}

    report = run(rules=RULES[:1], source=source, fail_on="never")

    (file,) = (tmp_path / "out/bad").glob("*/*.csv")
    rows = list(csv.DictReader(file.read_text().splitlines(keepends=True)))
    assert [(row["dq_rule_ids"], row["dq_raw_record"].strip()) for row in rows] == [
        ('["t:malformed"]', "2,two"),
        ('["positive"]', ""),
    ]
    assert [row["id"] for row in read(tmp_path / "out/clean")] == [1, 4]
    assert report.stats[0].output_count == 2


@pytest.mark.parametrize("most_broadcast", [0, 10])
def test_validate_gives_the_same_as_dataframes(spark, monkeypatch, most_broadcast):
    monkeypatch.setattr(repeated_keys, "MOST_ROWS", most_broadcast)
    nan = float("nan")
    table = frame(
        spark, "id int, a double, b int", [(1, nan, None), (2, nan, None), (3, 1.0, 7), (4, 1.0, 7), (5, 2.0, 0)]
    )
    rules = [
        dropping(
            "newest", "compound_columns_to_be_unique", None, column_list=["b"], keep_first=True, order_by="id desc"
        ),
        dropping("pair", "compound_columns_to_be_unique", None, column_list=["a", "b"], row_condition="id != 3"),
        rule("column_values_to_be_between", "b", min_value=1, fields={"rule_id": "low", "severity": "info"}),
        rule("column_values_to_be_increasing", "id", fields={"stage": "output"}),
    ]

    report = validate(rules, {"t": table})

    rows = report.rows["t"]
    assert report.success
    assert (rows.passed.columns, sorted(row.id for row in rows.passed.collect())) == (table.columns, [4, 5])
    assert {row.id: row.dq_rule_ids for row in rows.failed.collect()} == {1: ["pair"], 2: ["pair"], 3: ["newest"]}
    assert {row.id: row.dq_rule_ids for row in rows.warned.collect()} == {5: ["low"]}


def test_counting_rows_with_errors_takes_no_pass_of_its_own(spark, monkeypatch):
    table = {"t": spark.range(0, 100, 1, 1).selectExpr("id", "least(id, 98) AS key")}
    rules = [rule("column_values_to_be_between", "id", min_value=low, max_value=low + 79) for low in (0, 10, 20)]
    with counting_jobs(spark) as jobs_of_one:
        validate(rules[:1], table)
    with counting_jobs(spark) as jobs:
        assert validate(rules, table).stats[0].error_count == 40
    assert len(jobs) == len(jobs_of_one)

    with_a_key = [rules[2], rule("column_values_to_be_unique", "key")]
    assert validate(with_a_key, table).stats[0].error_count == 22
    monkeypatch.setattr(statistics, "_MOST_ROWS_FOR_AN_EXTRA_PASS", 99)
    assert validate(with_a_key, table).stats[0].error_count is None


def test_samples_hold_keys_and_the_rules_columns_up_to_the_size(run, monkeypatch):
    monkeypatch.setattr(samples, "_FEWEST_ROWS_A_QUERY", 1)
    source = {"key_fields": "id, gone", "clean": None, "quarantine": None}
    rules = [rule("column_values_to_be_null", "id", fields={"rule_id": "all"}), RULES[3]]

    found = run(rules=rules, source=source, samples={"enabled": True, "size": 1}).samples

    assert [(each.rule_id, each.row_data) for each in found] == [("all", {"id": 1}), ("modest", {"id": 6, "qty": 600})]


def test_a_drop_rule_reads_the_clock_once(spark):
    # The table has a row for each millisecond of the next minute. If the rule read the clock again when it dropped
    # rows, more rows would pass than it had counted.
    start = int(time.time() * 1000)
    rows = spark.range(start - 100, start + 60_000).selectExpr("timestamp_millis(id) AS at", "'now()' AS note")
    expression = "at <= CURRENT_TIMESTAMP AND at <= now( ) AND at > current_date - 2 AND note = 'now()'"
    report = validate([dropping("past", "rows_to_satisfy", None, expression=expression)], {"t": rows})
    kept = int(report.run.started_at.timestamp() * 1000) - start + 101
    assert (report.stats[0].output_count, report.rows["t"].passed.count()) == (kept, kept)
    assert report.results[0].kwargs["expression"] == expression


def test_nested_columns_go_to_csv_as_json_and_twin_names_are_kept(spark, tmp_path):
    rules = [dropping("has_id", "column_values_to_not_be_null", "id"), RULES[-1]]
    nested = spark.range(4).selectExpr("nullif(id, 0) AS id", "array(1, 2) AS tags")
    validate(rules, {"t": nested}, settings={"sources": {"t": {"quarantine": str(tmp_path / "bad.csv")}}})
    lines = [line for file in tmp_path.rglob("part-*.csv") for line in file.read_text().splitlines()]
    assert ',"[1,2]","[""has_id""]"' in lines
    assert validate(rules, {"t": nested.selectExpr("id", "1 AS x", "2 AS x")}).success
