"""Tests that valid Parquet files can be checked, whatever unusual types and encodings they use."""

from datetime import time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.engine.reading.columnar import columnar_files, columnar_schemas, parquet_footers
from tests.engine.test_file_schemas import sources_of, types_are
from tests.support.checking import PASSED, error, mismatches, rule, unexpected

MOMENT = 1_700_000_000_123_456_000  # This is 2023-11-14 22:13:20.123456 UTC, in nanoseconds since 1970.
LACKING = {
    "half": pa.array([1.0, 2.0], pa.float32()).cast(pa.float16()),
    "uuid": pa.array([b"a" * 16] * 2, pa.uuid()),
    "clock": pa.array([time(1), time(2)]),
    "huge": pa.array([Decimal(1)] * 2, pa.decimal256(50)),
}


def nanos(*values, zone=None):
    return pa.array(values, pa.timestamp("ns", zone))


def satisfy(table, expression):
    return rule("rows_to_satisfy", table=table, expression=expression)


def is_the_moment(table, column):
    moment = "2023-11-14T22:13:20.123456Z"
    return rule("column_values_to_be_between", column, table, min_value=moment, max_value=moment)


@pytest.fixture(params=["here", "elsewhere"])
def files_anywhere(request, monkeypatch):
    """Run a test twice: with Python able to open the files, and with only Spark able to, as on a cluster."""
    for module in (columnar_files, columnar_schemas, parquet_footers) if request.param == "elsewhere" else ():
        monkeypatch.setattr(module, "on_this_machine", lambda *_: ())


@pytest.mark.usefixtures("files_anywhere")
def test_nanoseconds_are_read_as_timestamps(engine, tmp_path):
    inner = pa.StructArray.from_arrays([nanos(MOMENT), pa.array([1], pa.timestamp("us"))], ["at", "old"])
    times = {"at": nanos(MOMENT + 789), "instant": nanos(MOMENT, zone="Asia/Tokyo"), "s": inner}
    tables = {
        "times": {"a.parquet": times | {"l": pa.ListArray.from_arrays([0, 2], nanos(MOMENT, None))}},
        "upgraded": {
            "day=1/a.parquet": {"at": pa.array([MOMENT // 1000], pa.timestamp("us"))},
            "day=2/a.parquet": {"at": nanos(MOMENT, None)},
        },
        "declared": {"a.parquet": {"at": nanos(MOMENT), "half": LACKING["half"][:1]}},
    }
    settings = sources_of(tmp_path, tables, declared={"schema": "at TIMESTAMP_NTZ"})
    settings |= {"time_zone": "Europe/Berlin", "samples": {"enabled": True}}
    clock = "TIMESTAMP_NTZ'2023-11-14 22:13:20.123456'"
    cases = [
        (satisfy("times", f"at = {clock} AND s.at = at AND l[0] = at AND l[1] IS NULL AND year(s.old) = 1970"), PASSED),
        (is_the_moment("times", "instant"), PASSED),
        (satisfy("declared", f"at = {clock}"), PASSED),
        (satisfy("upgraded", f"at <=> {clock} AND day IN (1, 2)"), unexpected(1)),
        (rule("column_values_to_be_between", "at", "upgraded", max_value="2023-11-14 22:13:20"), unexpected(2)),
        (types_are("upgraded", at="timestamp_ntz", day="int"), PASSED),
    ]
    assert mismatches(engine, cases, {}, settings=settings) == []


@pytest.mark.usefixtures("files_anywhere")
def test_a_type_that_spark_lacks_costs_only_the_rules_on_its_column(engine, tmp_path):
    pandas = {"kind": pa.array(["a", "b"]).dictionary_encode(), "n": pa.array([1, 255], pa.uint8())}
    settings = sources_of(tmp_path, {"odd": {"a.parquet": {"id": [1, 1], **LACKING, **pandas}}})
    settings |= {"time_zone": "Europe/Berlin", "samples": {"enabled": True}}
    cases = [
        (rule("column_values_to_be_unique", "id", "odd"), unexpected(2)),
        (rule("column_values_to_be_in_set", "kind", "odd", value_set=["a"]), unexpected(1)),
        (rule("column_values_to_be_in_type_list", "n", "odd", type_list=["ShortType"]), PASSED),
        (rule("table_column_count_to_equal", table="odd", value=7), PASSED),
        (rule("column_to_exist", "half", "odd"), PASSED),
        (satisfy("odd", "id > 1"), unexpected(2)),
        (satisfy("odd", "half IS NULL"), error("a type that Spark lacks")),
        *((rule("column_values_to_be_null", name, "odd"), error("a type that Spark lacks")) for name in LACKING),
    ]
    assert mismatches(engine, cases, {}, settings=settings) == []


def test_outputs_lose_no_column_and_no_digit(engine, tmp_path):
    fine = {"a.parquet": {"id": [1], "at": nanos(MOMENT + 1)}}
    tables = {
        "whole": {"a.parquet": {"id": [1], "at": nanos(MOMENT)}},
        "fine": fine,
        "accepted": fine,
        "odd": {"a.parquet": {"id": [1, 2], "half": LACKING["half"]}},
    }
    more = {name: {"clean": str(tmp_path / "out" / name)} for name in tables}
    more["accepted"]["schema"] = "id BIGINT, at TIMESTAMP_NTZ"
    settings = sources_of(tmp_path, tables, **more)

    def run(*names):
        rules = [rule("column_values_to_not_be_null", "id", name) for name in names]
        return [result.message for result in validate(rules, spark=engine, settings=settings).results]

    too_fine, odd = run("fine", "odd")
    assert "finer than microseconds" in too_fine
    assert "would lose a column" in odd
    run("whole", "accepted")
    written = {
        path.name: pq.read_table(path)["at"].cast("int64").to_pylist() for path in (tmp_path / "out").glob("[a-z]*")
    }
    assert written == {"whole": [MOMENT // 1000], "accepted": [MOMENT // 1000]}


def test_a_file_that_the_fast_reader_refuses_is_read(spark, tmp_path):
    table = pa.table({"id": [1, 2], "n": pa.array([1, 2**32 - 1], pa.uint32())})
    pq.write_table(table, tmp_path / "t.parquet", use_dictionary=False, column_encoding="BYTE_STREAM_SPLIT")
    source = {"path": str(tmp_path / "t.parquet"), "clean": str(tmp_path / "clean")}
    rules = [satisfy("t", "n % 2 = 1"), satisfy("t", "n + id < 5") | {"action": "drop", "severity": "warning"}]

    report = validate(rules, spark=spark, settings={"sources": {"t": source}, "samples": {"enabled": True}})

    assert [result.unexpected_count for result in report.results] == [0, 1]
    assert pq.read_table(tmp_path / "clean").to_pydict() == {"id": [1], "n": [1]}
    assert spark.conf.get("spark.sql.parquet.enableVectorizedReader") == "true"


def test_sail_reads_sparks_old_timestamps_as_instants(sail, tmp_path):
    pq.write_table(pa.table({"at": nanos(MOMENT)}), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    cases = [(types_are("t", at="timestamp"), PASSED), (is_the_moment("t", "at"), PASSED)]
    assert mismatches(sail, cases, {"t": str(tmp_path / "t.parquet")}, settings={"time_zone": "Asia/Tokyo"}) == []
