"""Tests of `dqctl suggest` on partitioned tables, on nested values, and on several tables at once."""

import random
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_dq_provider import load_rules, validate
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store import Store
from tests.lakehouse.lake import Delta, rows, sharing
from tests.support.checking import rule
from tests.support.commands import dqctl

MONDAY = date(2024, 1, 1)


@pytest.fixture(autouse=True)
def _on_shared_sail(sail, in_folder):
    with sharing(sail):
        yield


def suggest(*tables, options=(), status=0):
    """Run `dqctl suggest` on these files or folders, and return the rules. Each table is named after its path."""
    named = (part for table in tables for part in ("--table", f"{Path(table).stem}={table}"))
    dqctl("suggest", *named, "--spark", "sail", "-o", "rules.yaml", "--force", *options, status=status)
    return load_rules("rules.yaml")


def by_id(rules):
    return {each.rule_id.partition(".")[2]: each for each in rules}


def alarms(session, rules, *tables, on=None):
    results = validate(rules, {Path(each).stem: each for each in tables}, spark=session, reference_date=on).results
    return {each.rule_id.partition(".")[2] for each in results if each.status != "passed"}


def write(path, records, schema=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(records, schema), path)


def sales(day):
    """Return a day's made-up sales. A weekend day has a fifth of the rows, at twice the price and with more nulls."""
    pick, is_weekend = random.Random(day), day % 7 > 4
    return [
        {
            "sale_id": day * 1000 + n,
            "amount": pick.uniform(10, 20) * (1 + is_weekend),
            "clerk_no": None if n % (4 if is_weekend else 100) == 0 else n % 9,
            "coupon": None if n % 5 else "C",
            "load": f"load {day}",
        }
        for n in range(40 if is_weekend else 200)
    ]


def deliver(day, records):
    write(f"t/day={MONDAY + timedelta(day)}/0.parquet", records)
    return MONDAY + timedelta(day)


def test_rules_from_daily_folders_pass_on_later_days_and_catch_faults(sail):
    for day in range(21):
        deliver(day, sales(day))
    rules = suggest("t")
    assert rules.tables == [TableOptions(table_name="t", partition_column="day")]
    assert not {"coupon.not_null", "load.in_set", "day.not_null"} & by_id(rules).keys()
    for day in (21, 26):
        assert alarms(sail, rules, "t", on=deliver(day, sales(day))) == set()
    half = [each | {"amount": each["amount"] / 100} for each in sales(22)[:99]] + sales(3)[1:2]
    assert alarms(sail, rules, "t", on=deliver(22, half)) == {"volume_trend", "amount.mean", "sale_id.unique"}


@pytest.mark.parametrize(
    ("folder", "partitioning"),
    [
        ("region=eu/ds={:%Y%m%d}", ("ds", "%Y%m%d")),
        ("year={0.year}/month={0.month}/day={0.day}", ("year,month,day", "%Y,%m,%d")),
        ("month={:%Y-%m}", ("month", "%Y-%m")),
        ("shop={0.day}", None),
    ],
)
def test_partitions_are_found_by_the_names_of_folders(folder, partitioning):
    for day in (1, 2):
        write(f"t/{folder.format(MONDAY + timedelta(day))}/0.parquet", [{"id": day}])
    found = [(each.partition_column, each.partition_format) for each in suggest("t").tables]
    assert found == ([partitioning] if partitioning else [])


def volume(rules):
    return [*by_id(rules)["volume"].kwargs.values()]


def test_folders_that_pandas_names_by_midnight_are_daily_partitions(sail):
    for folder in ("2024-01-01 00%3A00%3A00.000000000", "2024-01-02 00%3A00%3A00.000000000", "NULL"):
        write(f"t/day={folder}/0.parquet", sales(0))
    rules = suggest("t")
    assert rules.tables[0].partition_format == "%Y-%m-%d 00:00:00.000000000"
    assert alarms(sail, rules, "t", on="2024-01-02") == set()


def test_a_delta_tables_partitions_are_found(in_folder):
    Delta(in_folder, rows(1, 2, day="2024-01-01")).append(rows(3, 4, 5, 6, day="2024-01-02"))
    assert volume(suggest("t")) == [1, 8]


def test_options_choose_a_partition_column_or_the_whole_table():
    Path("t.csv").write_text("id,sold\n" + "".join(f"{n},2024-01-0{1 + n % 4} 09:00:00\n" for n in range(40)))
    assert volume(suggest("t.csv")) == [20, 80]
    assert volume(suggest("t.csv", options=["--partition-column", "sold"])) == [5, 20]
    deliver(0, sales(0))
    assert not suggest("t", options=["--whole"]).tables


def test_the_stores_row_says_how_a_table_is_partitioned_and_survives_an_import():
    Path("t.csv").write_text("id,sold\n" + "".join(f"{n},0{1 + n % 4}/01/2024\n" for n in range(40)))
    row = TableOptions(table_name="*", partition_column="sold", partition_format="%d/%m/%Y", owner="sales")
    (store := Store("sqlite:///dq.db")).import_rules(RuleBook(tables=[row]))
    assert volume(suggest("t.csv")) == [5, 20]
    dqctl("rules", "import", "rules.yaml")
    assert store.read_rules().tables == [row]


def test_a_table_whose_stored_rules_read_all_of_it_is_given_no_partition():
    deliver(0, sales(0))
    Store("sqlite:///dq.db").import_rules(RuleBook([rule("table_row_count_to_equal", value=1)]))
    assert not suggest("t").tables


def test_a_broken_old_partition_shortens_what_is_learnt_from():
    for day in range(4):
        deliver(day, [{"id": 1}] * (10 - day))
    Path(f"t/day={MONDAY}/0.parquet").write_text("not Parquet")
    assert volume(suggest("t")) == [3, 16]


def test_an_empty_newest_partition_is_not_learnt_from():
    deliver(0, [{"id": 1}, {"id": 2}])
    write("t/day=2024-01-02/0.parquet", [], pa.schema({"id": pa.int64()}))
    assert volume(suggest("t")) == [1, 4]


def test_an_array_inside_a_struct_gets_rules_on_its_elements(sail):
    write("t.parquet", [{"cart": {"items": [{"price": 1.5}]}}])
    rules = suggest("t.parquet")
    write("t.parquet", [{"cart": {"items": [{"price": 1.5}, {"price": -1.0}]}}])
    assert alarms(sail, rules, "t.parquet") == {"cart.items[].price.range"}


def test_a_key_that_comes_back_each_day_is_unique_only_in_its_partition():
    for day in range(3):
        deliver(day, [{"customer_id": n} for n in range(20)])
    assert by_id(suggest("t"))["customer_id.unique"].kwargs == {}


NESTED = pa.schema(
    {
        "items": pa.list_(pa.struct({"price": pa.float64(), "unit": pa.string()})),
        "props": pa.map_(pa.string(), pa.string()),
        "size": pa.int64(),
    }
)


def test_rules_on_elements_map_keys_and_types_catch_faults(sail):
    records = [
        {"items": [{"price": 5 + n % 3, "unit": "kg"}] * (n % 3), "props": {"via": "web", f"user{n}": "x"}, "size": 1}
        for n in range(60)
    ]
    write("t.parquet", records, NESTED)
    rules = suggest("t.parquet")
    assert "user" not in Path("rules.yaml").read_text()
    records[0] |= {"items": [{"price": None, "unit": "lb"}], "props": {"via": "fax"}}
    write("t.parquet", records, NESTED.set(2, pa.field("size", pa.float64())))
    expected = {"items[].price.not_null", "items[].unit.in_set", "props['via'].in_set", "types"}
    assert alarms(sail, rules, "t.parquet") == expected


def test_a_csv_columns_type_is_a_rule_on_its_values(sail):
    Path("t.csv").write_text("sold,paid\n" + "2024-01-01,true\n" * 40)
    rules = suggest("t.csv")
    Path("t.csv").write_text("sold,paid\n" + "2024-01-01,true\n" * 40 + "2024-01-01,maybe\n")
    assert alarms(sail, rules, "t.csv") == {"paid.type"}


def test_foreign_keys_are_found_by_name_or_by_text_values_and_not_by_chance():
    write("customers.parquet", [{"id": n} for n in range(50)])
    write("ports.parquet", [{"iata": code} for code in ("CDG", "JFK", "LHR", "AMS")])
    write("products.parquet", [{"product_id": n} for n in range(5)])
    orders = [
        {
            "id": n,
            "customer_id": n % 7,
            "quantity": n % 3,
            "to": ("CDG", "JFK")[n % 2],
            "items": [{"product_id": n % 5}],
        }
        for n in range(40)
    ]
    write("orders.parquet", orders)
    rules = suggest("orders.parquet", "customers.parquet", "ports.parquet", "products.parquet")
    assert {each.rule_id: [*each.kwargs.values()] for each in rules if "foreign_key" in each.rule_id} == {
        "orders.customer_id.foreign_key": ["customers", "id"],
        "orders.to.foreign_key": ["ports", "iata"],
        "orders.items[].product_id.foreign_key": ["products", "product_id"],
    }


def test_unreadable_tables_are_named_and_the_others_get_their_rules():
    Path("good.csv").write_text("id\n1\n")
    Path("broken.parquet").write_text("not Parquet")
    rules = suggest("broken.parquet", "good.csv", "absent.csv", status=2)
    assert {each.table_name for each in rules} == {"good"}
    assert Path("rules.yaml").read_text().count("# No rules can be suggested for") == 2
