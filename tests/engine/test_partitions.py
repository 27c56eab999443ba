from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.engine.checking.evaluation import evaluate
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.rules.rule import Level, TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import Settings
from tests.support.checking import frame, rule

NOT_NULL = "column_values_to_not_be_null"
DAILY = TableOptions(table_name="*", partition_column="day", partition_offset="-1d")


def write(path, **columns):
    path.mkdir(parents=True)
    pq.write_table(pa.table(columns), path / "0.parquet")


def counted(table, **fields):
    return rule("table_row_count_to_be_between", table=table, max_value=99, fields=fields)


def found(report):
    return [(result.observed_value, result.partition_value) for result in report.results]


def test_no_other_partitions_files_are_read(spark, tmp_path):
    for day, ids in [("2024-01-30", [1, 2]), ("2024-01-29", [3]), ("2024-01-31", [4])]:
        write(tmp_path / f"files/day={day}", id=ids)
        (tmp_path / f"text/day={day}").mkdir(parents=True)
        (tmp_path / f"text/day={day}/0.csv").write_text("id\n1\n2\n" if ids == [1, 2] else "other,header\n1\n")
    spark.sql(
        f"CREATE TABLE daily (id BIGINT, day STRING) USING parquet PARTITIONED BY (day) LOCATION '{tmp_path}/files'"
    )
    spark.sql("MSCK REPAIR TABLE daily")
    for day in ("29", "31"):
        (tmp_path / f"files/day=2024-01-{day}/0.parquet").write_text("reading this would fail")
    sources = {"files": str(tmp_path / "files"), "text": {"path": str(tmp_path / "text"), "format": "csv"}}
    rules = [rule("column_sum_to_be_between", "id", name) for name in ("files", "text", "daily")]
    try:
        settings = {"sources": sources, "time_zone": "Asia/Tokyo"}
        report = validate(
            RuleBook(rules, tables=[DAILY]), spark=spark, settings=settings, reference_date="2024-01-30T16:00Z"
        )
    finally:
        spark.sql("DROP TABLE daily")

    assert found(report) == [(3, "2024-01-30")] * 3
    assert report.success


def test_each_table_is_partitioned_as_its_most_specific_options_say(spark):
    times = [datetime(2024, 1, day, hour, tzinfo=UTC) for day, hour in [(30, 0), (30, 17), (31, 0), (2, 0)]]
    table = frame(spark, "at timestamp", [(time,) for time in times]).selectExpr(
        "at", "date(at) AS day", "int(date_format(at, 'yyyyMMdd')) AS number", "month(at) AS m", "day(at) AS d"
    )
    options = [
        DAILY,
        TableOptions(table_name="by_time", partition_column="at", partition_offset="-1d"),
        TableOptions(table_name="by_n*", partition_column="number", partition_format="%Y%m%d"),
        TableOptions(table_name="by_month", partition_column="day", partition_format="%Y-%m"),
        TableOptions(table_name="by_two", partition_column="m, d", partition_format="%m,%d"),
    ]
    names = ["by_day", "by_time", "by_number", "by_month", "by_two"]
    rules = [*map(counted, names), counted("by_day", scope="table")]

    report = validate(RuleBook(rules, tables=options), dict.fromkeys(names, table), reference_date="2024-01-31")

    assert found(report) == [
        (2, "2024-01-30"),
        (2, "2024-01-30"),
        (1, "20240131"),
        (4, "2024-01"),
        (1, "01,31"),
        (4, None),
    ]
    assert [stats.input_count for stats in report.stats] == [2, 2, 1, 4, 1]


def test_a_backfill_gives_each_day_its_own_results_and_clean_partition(spark, tmp_path):
    write(tmp_path / "t/day=2024-01-01", id=[1, None], parent=[2, 2])
    write(tmp_path / "t/day=2024-01-02", id=[2], parent=[1])
    rules = [
        rule(NOT_NULL, "id", mostly=0.5, fields={"action": "drop"}),
        rule("column_values_to_exist_in_table", "parent", other_table="t", other_column="id"),
    ]
    settings = {"sources": {"t": {"path": str(tmp_path / "t"), "clean": str(tmp_path / "clean")}}}

    first, second, missing = (
        validate(RuleBook(rules, tables=[DAILY]), spark=spark, settings=settings, reference_date=f"2024-01-0{day}")
        for day in (2, 3, 4)
    )

    assert [report.success for report in (first, second, missing)] == [True, True, False]
    assert missing.results[-1].rule_id == "t:empty"
    assert "the partition day=2024-01-03 has no rows" in missing.results[-1].message
    clean = spark.read.parquet(str(tmp_path / "clean")).selectExpr("id", "string(day)").collect()
    assert sorted(map(tuple, clean)) == [(1, "2024-01-01"), (2, "2024-01-02")]


@pytest.mark.parametrize(
    ("settings", "mutes", "statuses"),
    [
        ({}, [], ["skipped", "skipped", "skipped"]),
        ({"hold_back": "table"}, [], ["passed", "skipped", "passed"]),
        ({}, [{"table_name": "bad"}], ["passed", "passed", "passed"]),
    ],
)
def test_what_a_failed_level_holds_back(spark, settings, mutes, statuses):
    rules = [rule("column_values_to_be_null", "id", "bad"), counted("good", rule_level=2)]
    rules += [counted(name, rule_level=3) for name in ("bad", "good")]
    book = RuleBook(rules, [Level(rule_level=2, depends_on=[1]), Level(rule_level=3, depends_on=[2])])
    muted = [Mute(until="2999-01-01T00:00Z", reason="known", **each) for each in mutes]
    frames = dict.fromkeys(["good", "bad"], spark.range(1))

    report = evaluate(spark, Run(), book, Settings(**settings), variables={}, frames=frames, mutes=muted).report

    assert [result.status for result in report.results] == ["failed", *statuses]
    assert Report.judged(Run(), report.results).success == report.results[0].muted == bool(mutes)


def test_a_partition_is_read_under_a_glob_with_braces(engine, tmp_path):
    for day, ids in [("2024-01-30", [1, 2]), ("2024-01-29", [3]), ("2024-01-28", [4])]:
        write(tmp_path / f"day={day}", id=ids)
    source = {"path": f"{tmp_path.parent}/{{{tmp_path.name},none}}"}
    book = RuleBook([counted("t")], tables=[DAILY])
    report = validate(book, spark=engine, settings={"sources": {"t": source}}, reference_date="2024-01-31")
    assert found(report) == [(2, "2024-01-30")]


def test_a_glob_of_several_partitioned_folders_gets_a_remedy(spark, tmp_path):
    for region in ("east", "west"):
        write(tmp_path / region / "day=2024-01-30", id=[1])
    report = validate([counted("t")], spark=spark, settings={"sources": {"t": f"{tmp_path}/*"}})
    assert "make each of those a source of its own" in report.results[0].message


def test_a_broken_other_partition_is_not_read_under_a_path_with_the_reference_date(engine, tmp_path):
    write(tmp_path / "2024/day=2024-01-30", id=[1, 2])
    (tmp_path / "2024/day=2024-01-01").mkdir()
    (tmp_path / "2024/day=2024-01-01/0.parquet").write_text("reading this would fail")
    source = {"path": f"{tmp_path}/${{reference_date:%Y}}", "format": "parquet"}
    book = RuleBook([counted("t")], tables=[DAILY])
    report = validate(book, spark=engine, settings={"sources": {"t": source}}, reference_date="2024-01-31")
    assert found(report) == [(2, "2024-01-30")]
