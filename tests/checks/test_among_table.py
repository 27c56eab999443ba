"""Tests of uniqueness rules with `among: table`, which look for a partition's keys in the whole table."""

import json
import random
from collections import Counter
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from tests.lakehouse.lake import Delta, Lake, rows, sharing
from tests.support.checking import rule

TODAY = "2024-01-02"
ENGINES = ["sail", pytest.param("spark", marks=pytest.mark.spark)]


def unique(column="id", table="t", fields=None, **kwargs):
    return rule("column_values_to_be_unique", column, table, fields, among="table", **kwargs)


def compound(*columns, table="t", fields=None, **kwargs):
    return rule("compound_columns_to_be_unique", None, table, fields, column_list=columns, among="table", **kwargs)


def run(session, rules, tables=None, on=TODAY, settings=None, **options):
    book = RuleBook(rules, tables=[TableOptions(table_name="*", **{"partition_column": "day"} | options)])
    return validate(book, tables, spark=session, reference_date=on, settings=settings)


def counts(report):
    return [each.message if each.status == "error" else each.unexpected_count for each in report.results]


def random_rows():
    pick = random.Random(1)
    return [
        {
            "place": place,
            "day": pick.choice(["2024-01-01", TODAY, "2024-01-03", None]),
            "id": pick.choice([None, *range(60)]),
            "shop": pick.choice([None, "a", "b"]),
            "part": pick.choice([None, 1, 2]),
            "tags": [pick.randrange(300) for _ in range(pick.randrange(3))],
        }
        for place in range(120)
    ]


def repeated(table, *names):
    """Return today's rows whose key (the columns `names`) occurs more than once in `table`, counted in plain Python."""
    keys = {row["place"]: tuple(map(row.get, names)) for row in table}
    seen = Counter(keys.values())
    return [row for row in table if row["day"] == TODAY and seen[keys[row["place"]]] > 1]


@pytest.mark.parametrize("engine", ENGINES)
def test_counts_equal_those_of_plain_counting(request, engine, tmp_path):
    table = random_rows()
    pq.write_to_dataset(pa.Table.from_pylist(table), tmp_path, partition_cols=["day"])
    with_id = [row for row in table if row["id"] is not None]
    tags = Counter(tag for row in table for tag in row["tags"])
    last_of = {row["id"]: row for row in with_id}
    cases = [
        (unique(count_distinct=True), repeated(with_id, "id")),
        (unique(row_condition="shop = 'a'"), repeated([row for row in with_id if row["shop"] == "a"], "id")),
        (unique(group_by=["shop"]), repeated(with_id, "id", "shop")),
        (unique("tags[]"), [row for row in table if row["day"] == TODAY and any(tags[tag] > 1 for tag in row["tags"])]),
        (compound("id", "shop", "part", ignore_row_if="never"), repeated(table, "id", "shop", "part")),
        (
            compound("id", keep_first=True, order_by=["place desc"]),
            [row for row in with_id if row["day"] == TODAY and row is not last_of[row["id"]]],
        ),
    ]
    rules = [each | {"rule_id": f"r{place}"} for place, (each, _) in enumerate(cases)]
    report = run(request.getfixturevalue(engine), rules, {"t": tmp_path})
    assert counts(report) == [len(expected) for _, expected in cases]
    assert all(expected for _, expected in cases)
    assert report.results[0].observed_value == len({row["id"] for row in cases[0][1]})
    warned = report.rows["t"].warned.collect()
    for place, (_, expected) in enumerate(cases):
        assert {row.place for row in warned if f"r{place}" in row.dq_rule_ids} == {row["place"] for row in expected}


@pytest.fixture
def lake(sail, tmp_path):
    with sharing(sail):
        yield Lake(tmp_path)


def test_an_old_duplicate_fails_no_later_day_and_a_key_that_returns_does(lake):
    table = Delta(lake.folder, rows(1, 1, 2, day="2024-01-01"))
    table.append(rows(3, 4, day=TODAY))
    lake.set_rules(unique(), unique(mostly=0.75), partition_column="day")
    lake.run("--reference-date", TODAY)
    table.append(rows(2, 5, 6, 7, day="2024-01-03"))
    results = lake.run("--reference-date", "2024-01-03", status=1)["results"]
    found = sorted((each["status"], each["element_count"], each["unexpected_count"]) for each in results)
    assert found == [("failed", 4, 1), ("passed", 4, 1)]


def test_samples_rows_and_quarantine_hold_only_the_partitions_copies(lake):
    both = pa.concat_tables([rows(1, 2, day="2024-01-01"), rows(-2, 3, 3, 4, day=TODAY)])
    pq.write_to_dataset(both, lake.folder / "t", partition_cols=["day"])
    lake.configure({"clean": "out/clean", "quarantine": "out/bad"}, samples={"enabled": True})
    lake.set_rules(unique(fields={"rule_id": "key", "action": "drop", "severity": "warning"}), partition_column="day")
    lake.run("--reference-date", TODAY, "--run-id", "r")
    assert lake.failing_ids("r", "key") == lake.published(lake.quarantine) == [2, 3, 3]
    assert lake.published() == [4]
    assert sorted(each.row_data["id"] for each in lake.store.read_samples("r")) == [2, 3, 3]
    assert json.loads(lake.dqctl("explain", "r", "key", "--spark", "sail", "--format", "json"))["causes"] == []


def test_keep_first_keeps_one_copy_in_the_earliest_partition(sail, write):
    days = [date(2023, 12, 31), date(2024, 1, 9), date(2024, 1, 10)]
    lines = [f"7,{day},{day:%Y%m%d},{day:%Y/%m/%d},{day.year},{day.month},{day.day}" for day in days for _ in "ab"]
    path = write("t.csv", "\n".join(["id,dt,n,text,y,m,d", *lines]))
    for column, spelling in (("dt", "%Y-%m-%d"), ("n", "%Y%m%d"), ("text", "%Y/%m/%d"), ("d,m,y", "%d,%m,%Y")):
        options = {"partition_column": column, "partition_format": spelling}
        rules = [compound("id", keep_first=True)]
        assert [counts(run(sail, rules, {"t": path}, day, **options)) for day in days] == [[1], [2], [2]], column


def test_a_key_that_is_text_only_in_an_older_file_is_still_found(sail, tmp_path):
    for day, lines in (("2024-01-01", "x,a\n7,a"), (TODAY, "7,a\n8,a\n,a")):
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}/a.csv").write_text(f"id,shop\n{lines}")
    assert counts(run(sail, [unique(), compound("id", "shop")], {"t": tmp_path})) == [1, 1]


@pytest.mark.parametrize("engine", ENGINES)
def test_only_the_key_is_read_of_other_partitions(request, engine, tmp_path):
    for day in ("2024-01-01", TODAY):
        (tmp_path / f"day={day}").mkdir()
        pq.write_table(pa.table({"id": [1], "note": ["text"]}), tmp_path / f"day={day}/a.parquet")
    old = tmp_path / "day=2024-01-01/a.parquet"
    note, content = pq.read_metadata(old).row_group(0).column(1), bytearray(old.read_bytes())
    start, size = note.dictionary_page_offset, note.total_compressed_size
    content[start : start + size] = b"\xff" * size
    old.write_bytes(content)
    report = run(request.getfixturevalue(engine), [unique()], {"t": tmp_path}, settings={"samples": {"enabled": True}})
    assert [row.note for row in report.rows["t"].warned.collect()] == ["text"]


def test_a_rule_that_reads_the_whole_table_anyway_is_plain_uniqueness(sail, write):
    tables = {"t": write("t.csv", f"id,day\n1,2024-01-01\n1,2024-01-01\n2,{TODAY}")}
    assert counts(run(sail, [unique(), unique(fields={"scope": "table"})], tables)) == [0, 2]
    assert counts(run(sail, [unique()], tables, partition_column=None)) == [2]


def test_a_source_that_shows_one_day_is_an_error_and_not_a_pass(sail, write):
    path = write("t.csv", f"id,day\n1,2024-01-01\n1,{TODAY}")
    source = {"path": str(path), "filter": "day = '${reference_date}'"}
    (message,) = counts(run(sail, [unique()], settings={"sources": {"t": source}}))
    assert "depends on the reference date" in message


def test_keep_first_is_an_error_where_partitions_do_not_sort_by_time(sail, write):
    tables = {"t": write("t.csv", "id,day\n1,31/12/2023\n1,02/01/2024")}
    plain, first = counts(run(sail, [unique(), compound("id", keep_first=True)], tables, partition_format="%d/%m/%Y"))
    assert plain == 1
    assert "does not sort by time" in first
