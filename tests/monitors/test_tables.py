"""Tests of monitors on unusual tables: with every column type, with very many columns, in text files and Delta."""

import pandas as pd
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from airflow_dq_provider import validate
from airflow_dq_provider.checks.monitoring import profiling
from airflow_dq_provider.engine.measuring import unpivoting
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from tests.monitors.shop import TODAY, failures, later, orders

BY_DAY = RuleBook(tables=[TableOptions(table_name="t", monitor=True, partition_column="day")])
DAYS = [later(-back) for back in range(15)]


def test_a_first_run_on_spark_takes_columns_of_every_type(spark):
    frame = spark.range(9 * 200).selectExpr(
        f"date_sub(DATE'{TODAY}', int(id % 9)) AS day",
        "string(id) AS id",
        "IF(id % 2 = 0, 'not a time', '9999-12-31') AS loaded_at",
        "named_struct('price', decimal(IF(id % 9 = 0, 700, 7)), 'a.b', id % 2 = 0) AS item",
        "array(double('NaN'), double('Infinity'), 1e308D, 0D)[int(id % 4)] AS `odd ``name```",
        "-9223372036854775808 AS least",
        *("array(id) AS list", "map('a', id) AS map", "binary('x') AS bytes", "NULL AS void"),
        *("INTERVAL 1 DAY AS span", "TIMESTAMP_NTZ'0001-01-01' AS local", "parse_json('1') AS variant"),
    )
    found = failures(validate(BY_DAY, {"t": frame}, reference_date=TODAY).to_dict())
    assert found == {"scale": "item.price is 100 times its usual size: typically 700, expected about 7"}


def test_a_sample_that_is_read_a_few_columns_at_a_time_has_the_same_rows_in_each(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(profiling, "_SAMPLED_CELLS", 1)
    monkeypatch.setattr(unpivoting, "_MOST_COLUMNS_IN_A_READ", 2)
    columns = (f"IF(id % 4 = 0, NULL, 100D) AS c{place}" for place in range(5))
    spark.range(0, 20_000, 1, 3).selectExpr(*columns).write.parquet(f"{tmp_path}/t")
    book = RuleBook(tables=[TableOptions(table_name="t", monitor=True)])
    ((_, _, _, profile, *_),) = validate(book, {"t": tmp_path / "t"}, spark=spark).profiles
    (nulls,) = set(profile["nulls"].values())
    assert (profile["rows"], len(profile["nulls"])) == (20_000, 5)
    assert 2300 < profile["sampled_rows"] < 2700
    assert 0.22 < nulls / profile["sampled_rows"] < 0.28


def test_a_type_that_is_guessed_differently_from_one_days_csv_is_no_change_of_schema(new_shop):
    new_shop.configure({"format": "csv"})
    new_shop.watch()
    for day in DAYS:
        rows = orders(day).assign(
            note=None, amount=lambda rows, day=day: rows.amount.astype(int if day == TODAY else float)
        )
        (folder := new_shop.folder / f"t/day={day}").mkdir(parents=True)
        (rows[rows.country != "NL"] if day == TODAY else rows).to_csv(folder / "0.csv", index=False)
    assert list(failures(new_shop.run("--reference-date", TODAY))) == ["values"]


def test_a_delta_table_that_is_partitioned_by_a_timestamp_shows_a_day_that_ends_early(new_shop):
    new_shop.watch(partition_column="created_at")
    rows = pd.concat(map(orders, DAYS))
    rows = rows[rows.created_at < pd.Timestamp(f"{TODAY} 20:00Z")].astype({"created_at": "datetime64[us, UTC]"})
    write_deltalake(new_shop.folder / "t", pa.Table.from_pandas(rows, preserve_index=False))
    assert list(failures(new_shop.run("--reference-date", TODAY))) == ["day_end"]


def write_one_csv(shop, todays_rows):
    shop.configure({"path": "t.csv", "format": "csv"})
    shop.watch()
    days = [todays_rows.assign(day=TODAY), *(orders(day).assign(day=day) for day in DAYS[1:])]
    pd.concat(days).to_csv(shop.folder / "t.csv", index=False, na_rep="NA")


def test_numbers_that_turn_into_text_are_found_in_a_csv_that_holds_all_days(new_shop):
    write_one_csv(new_shop, orders(TODAY).assign(amount=lambda rows: rows.amount.astype(str) + " EUR"))
    found = failures(new_shop.run("--reference-date", TODAY))
    assert found == {"scale": "amount is not a number, or zero, in 100% of its values; expected about 0%"}


def test_another_unit_is_found_in_a_csv_column_that_one_missing_value_makes_text(new_shop):
    rows = orders(TODAY)
    rows.loc[rows.country == "GB", "amount"] *= 100
    rows.loc[0, "amount"] = None
    write_one_csv(new_shop, rows)
    assert failures(new_shop.run("--reference-date", TODAY))["scale"].startswith("amount where country is 'GB' is ")


def test_a_timestamp_in_text_shows_a_day_that_ends_early_whatever_its_name(new_shop):
    new_shop.watch()
    for day in DAYS:
        rows = orders(day)
        rows = rows[rows.created_at.dt.hour < 20] if day == TODAY else rows
        new_shop.load(day, rows.astype({"created_at": str}).rename(columns={"created_at": "opened"}))
    assert "the newest opened is 2024-03-06 19:5" in failures(new_shop.run("--reference-date", TODAY))["day_end"]


def test_the_row_labels_that_pandas_writes_after_a_filter_are_no_new_column(shop):
    assert shop.check(TODAY, orders(TODAY).assign(__index_level_0__=lambda rows: rows.index)) == {}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.rename(columns={"amount": "total"}), "column amount was renamed to total"),
        (lambda rows: rows.assign(batch="b"), "column batch (string) was added, or has values for the first time"),
        (lambda rows: rows.astype({"amount": str}), "column amount has different types in different files, so it "),
    ],
    ids=["renamed", "added", "retyped"],
)
def test_a_first_run_finds_a_changed_column_where_all_days_share_one_schema(new_shop, change, message):
    new_shop.watch(partition_column="created_at")
    (new_shop.folder / "t").mkdir()
    for day in DAYS:
        rows = change(orders(day)) if day == TODAY else orders(day)
        rows.to_parquet(new_shop.folder / f"t/{day}.parquet", coerce_timestamps="us")
    found = failures(new_shop.run("--reference-date", TODAY))
    assert (list(found), found["schema"][: len(message)]) == (["schema"], message)


def run_with_no_header_on(shop, headless_day, todays_rows):
    """Check today's CSV file for the first time. Return the failures, and whether a person's name was stored."""
    shop.configure({"format": "csv"})
    shop.watch()
    for day in DAYS:
        (folder := shop.folder / f"t/day={day}").mkdir(parents=True)
        (todays_rows if day == TODAY else orders(day)).to_csv(folder / "0.csv", index=False, header=day != headless_day)
    found = failures(shop.run("--reference-date", TODAY))
    stored = b"".join(file.read_bytes() for file in shop.folder.glob("dq.db*"))
    return found, b"Turing" in stored or b"Lovelace" in stored


def test_a_csv_that_has_lost_its_header_is_reported_and_its_first_row_is_not_stored(new_shop):
    found, has_leaked = run_with_no_header_on(new_shop, TODAY, orders(TODAY))
    assert (list(found), has_leaked) == (["schema"], False)
    assert "restore its header" in found["schema"]


def test_an_earlier_csv_with_no_header_is_left_out_of_the_history(new_shop):
    found, has_leaked = run_with_no_header_on(new_shop, later(-1), orders(TODAY).query("country != 'NL'"))
    assert (list(found), has_leaked) == (["values"], False)
