"""Tests that results on Sail come from the actual rows, not from misleading Parquet statistics or a stale cache."""

import math
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_dq_provider.engine.reading.files import sail_files
from airflow_dq_provider.engine.runtime import sail as private_sail
from tests.support.checking import check, rule

IN_RANGE = rule("column_values_to_be_between", "x", min_value=0, max_value=10)


@pytest.fixture
def nan_among_ones(tmp_path):
    for day, values in {1: [1.0, math.nan, 1.0], 2: [2.0, 2.0]}.items():
        (tmp_path / f"day={day}").mkdir()
        pq.write_table(pa.table({"x": values}), tmp_path / f"day={day}/0.parquet")
    return lambda day: {"sources": {"t": {"path": str(tmp_path), "filter": f"day = {day}"}}}


def test_a_nan_among_equal_values_is_seen(sail, nan_among_ones):
    assert check(sail, [IN_RANGE], {}, settings=nan_among_ones(1))[0].unexpected_count == 1


def test_a_server_that_would_hide_a_nan_is_refused_for_that_file(tmp_path, nan_among_ones, monkeypatch):
    monkeypatch.delitem(private_sail._SERVER_ENVIRONMENT, "SAIL_EXECUTION__COLLECT_STATISTICS")
    monkeypatch.setattr(sail_files, "is_private_sail", lambda _: False)
    session = private_sail.start_sail({})
    try:
        (hidden,) = check(session, [IN_RANGE], {}, settings=nan_among_ones(1))
        (constant,) = check(session, [IN_RANGE], {"t": tmp_path / "day=2"})
    finally:
        session.stop()
    assert (hidden.status, constant.status) == ("error", "passed")
    assert "SAIL_EXECUTION__COLLECT_STATISTICS=false" in hidden.message


def test_a_file_that_is_replaced_by_one_of_its_size_and_time_is_read_anew(sail, tmp_path):
    found, file = [], tmp_path / "t.parquet"
    for values in ([5, 5, 5], [5, 5, 99]):
        pq.write_table(pa.table({"x": values}), file, compression="none", use_dictionary=False)
        os.utime(file, (1e9, 1e9))
        in_range, greatest = check(sail, [IN_RANGE, rule("column_max_to_be_between", "x", max_value=10)], {"t": file})
        found.append((in_range.unexpected_count, greatest.observed_value))
    assert found == [(0, 5), (1, 99)]


def test_a_required_field_of_a_null_struct_is_null(sail, tmp_path):
    inner = pa.struct([pa.field("a", pa.int64(), nullable=False)])
    outer = pa.struct([pa.field("b", inner, nullable=False)])
    columns = {
        "s": pa.array([{"a": 1}, None, {"a": 2}], inner),
        "deep": pa.array([{"b": {"a": 1}}, None, {"b": {"a": 2}}], outer),
        "items": pa.array([[{"b": {"a": 1}}], [None], [{"b": {"a": 2}}]], pa.list_(outer)),
        "props": pa.array([{"k": {"a": 1}}, {"k": None}, {"k": {"a": 2}}], pa.map_(pa.string(), inner)),
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    paths = ["s.a", "deep.b.a", "items[].b.a", "items[0].b.a", "props['k'].a"]

    results = check(sail, [rule("column_values_to_not_be_null", path) for path in paths], {"t": tmp_path / "t.parquet"})

    assert [result.unexpected_count for result in results] == [1] * len(paths)
