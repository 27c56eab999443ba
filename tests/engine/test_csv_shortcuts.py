"""Tests that two speed-ups for large CSV files do not change what is read.

One splits a file among Spark tasks, and the other guesses column types from fewer cells.
"""

import random

import pytest

from airflow_dq_provider.engine.reading.csv import csv_header, csv_splits, csv_types
from airflow_dq_provider.engine.reading.files import layout
from airflow_dq_provider.engine.runtime.session import configured
from airflow_dq_provider.settings.sources import Source
from tests.engine.test_shortcuts import spy
from tests.engine.test_text_files import run
from tests.support.checking import counting_jobs

TIDY = {
    "quoted": 'id,v\n1,"a, ""b"""\n,""\n\n3,é\n',
    "windows": '\ufeff"id";v\r\n1;a\r\n2;\r\n3;" "',
    "ragged": "id,v\n1,a,b\n2,b\n,\n",
    "tabs": "id\tv\n1\t\n2\ta b\n",
}
UNTIDY = {
    "broken": 'id,v\n1,"a\n2,"\n3,b\n',
    "inches": 'id,v,w\n1,5","a\nb,c",6"\n',
    "unclosed": 'id,v\n1,"a\n2,b\n',
    "mixed": "id,v\r\n1,a\r\n2,b\n3,c\n",
    "returns": "id,v\n1,a\rb,c\n",
    "blank": "id\n1\n  \n2\n",
    "nulls": "id\tv\n1\ta\n\t\n",
    "control": "id,v\n1,a\n\x1a\n",
}
CELLS = [
    *("", "7", "-12345", "3000000000", "9007199254740993", "12345678901234567890", "007", " 5", "1.5", "1.25e3"),
    *("48.053808600000004", "0.123456789012345", "12345678901234567.89", "NaN", "true", "FALSE ", "x"),
    *("2024-01-31", "2024-02-30", "2024-01-31T10:00:00", "2024-01-31 10:00:00 "),
]


def read(spark, folder, files):
    folder.mkdir()
    report = run(spark, folder, {f"{name}.csv": content for name, content in files.items()})
    tables = {
        name: (rows.passed.dtypes, sorted(map(repr, rows.passed.collect()))) for name, rows in report.rows.items()
    }
    return tables, [(result.rule_id, result.element_count, result.message) for result in report.results]


@pytest.mark.parametrize("has_pyarrow", [True, False], ids=["read_here", "read_by_spark"])
def test_only_files_with_a_record_on_each_line_are_split(spark, tmp_path, monkeypatch, has_pyarrow):
    monkeypatch.setattr(csv_splits, "LEAST_BYTES", 0)
    monkeypatch.setattr(csv_splits, "PIECE_BYTES", 12)
    monkeypatch.setattr(csv_splits, "HAS_PYARROW", has_pyarrow)
    tidy = TIDY | {"windows": TIDY["windows"] + "\r\n", "long": "a,b\n" + '"a""b",' * 20_000 + "c\n"}
    for name, content in (tidy | UNTIDY).items():
        (tmp_path / name).write_bytes(content.encode())

    def may_split(names, separator=",", **options):
        source = Source(path=f"{tmp_path}/{{{','.join(names)}}}", format="csv", options=options)
        return csv_splits.may_split(spark, source, [(tmp_path / name).as_uri() for name in names], separator)

    split = {name for name, content in (tidy | UNTIDY).items() if may_split([name], max(",;\t", key=content.count))}
    assert split == set(tidy)
    assert not may_split(["quoted"], quote="'")
    assert not may_split(["quoted", "ragged"])


def test_a_split_file_gives_the_rows_and_faults_of_a_whole_one(spark, tmp_path, monkeypatch):
    whole = read(spark, tmp_path / "whole", TIDY)
    monkeypatch.setattr(csv_splits, "LEAST_BYTES", 0)
    decisions = spy(monkeypatch, csv_splits, "may_split")
    with configured(spark, {"spark.sql.files.maxPartitionBytes": "10"}):
        assert read(spark, tmp_path / "split", TIDY) == whole
    assert decisions == [True] * len(TIDY)


def test_types_guessed_from_the_first_rows_on_are_those_of_every_cell(spark, tmp_path, monkeypatch):
    draw = random.Random(0)
    columns = [["1"] * 4, *([first, *draw.choices([*CELLS[:13], first], k=2), first] for first in CELLS[:13] * 3)]
    columns += [[first, first, later, first] for first in CELLS[13:] for later in (first, *draw.sample(CELLS[13:], 3))]
    columns += [["3000000000", "9007199254740993", "1.5", ""], ["1.5", "0.123456789012", "12345678901234567.89", ""]]
    header = ["id", *(f"c{place}" for place in range(1, len(columns)))]
    files = {"t": "\n".join(map(",".join, (header, *zip(*columns, strict=True)))), "endings": "id,v\n1,5\n2,6\r\n"}

    plain = read(spark, tmp_path / "plain", files)
    monkeypatch.setattr(layout, "SMALL_BYTES", 0)
    monkeypatch.setattr(csv_types, "FIRST_ROWS", 1)
    guessed = spy(monkeypatch, csv_types, "guesses")

    assert read(spark, tmp_path / "quick", files) == plain
    assert len(guessed) == len(files)
    assert [kind for _, kind in plain[0]["t"][0][-2:]] == ["decimal(17,1)", "decimal(29,12)"]


@pytest.mark.parametrize("line", ["id,Größe", '"id";"note"\r', "id\tnote", "id", "a|b,c", "NA,b", "1,2"])
@pytest.mark.parametrize("more", [{}, {"header": "false"}, {"nullvalue": "NA"}], ids=["default", "no_header", "null"])
def test_a_plain_header_is_parsed_without_a_job_as_spark_parses_it(spark, write, line, more):
    url, options = write("a.csv", f"{line}\n").as_uri(), {"header": "true", "multiline": "true", **more}
    with counting_jobs(spark) as jobs:
        in_python = csv_header.read_header(spark, url, line, options)
    assert (in_python, jobs) == (csv_header.read_header(spark, url, "", options), [])
