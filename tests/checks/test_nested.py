"""Tests of column paths into arrays and maps, such as `items[].price`.

The rules run on seeded random orders, and their results are compared with ones computed in plain Python.
"""

import json
import random
import statistics
from collections import Counter
from itertools import islice, pairwise

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.checks import (
    BaseAggregateCheck,
    BaseAggregateCheckConfig,
    BaseRowCheck,
    BaseRowCheckConfig,
    register_check_config,
)
from tests.support.checking import FAILED, PASSED, check, error, mismatches, rule, unexpected

TEXTS = pa.map_(pa.string(), pa.string())
ITEM = pa.struct(
    {
        "sku": pa.string(),
        "price": pa.int64(),
        "note": pa.string(),
        "attrs": TEXTS,
        "parts": pa.list_(pa.struct({"kg": pa.int64()})),
    }
)
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "total": pa.int64(),
        "items": pa.list_(ITEM),
        "grid": pa.list_(pa.list_(pa.int64())),
        "props": TEXTS,
        "sizes": pa.map_(pa.int32(), pa.list_(pa.int64())),
        "a.b": pa.int64(),
        "a": pa.struct({"b": pa.int64(), "c[]": pa.int64()}),
        "grid[0]": pa.int64(),
    }
)
SKUS = [f"s{number}" for number in range(150)]


def random_orders(seed):
    chance = random.Random(seed)

    def maybe(value):
        return None if chance.random() < 0.12 else value

    def some(make):
        return maybe([maybe(make()) for _ in range(chance.randrange(4))])

    def number():
        return chance.randint(-1, 12)

    def texts():
        return maybe({key: maybe(chance.choice(["web", "app", "?"])) for key in chance.sample(["channel", "it's"], 1)})

    def item():
        return {
            "sku": maybe(chance.choice(SKUS)),
            "price": maybe(number()),
            "note": maybe(chance.choice(["1", "2.5", "{}", "[1]", "{"])),
            "attrs": texts(),
            "parts": some(lambda: {"kg": maybe(number())}),
        }

    return [
        {
            "id": place,
            "total": maybe(number()),
            "items": some(item),
            "grid": some(lambda: some(number)),
            "props": texts(),
            "sizes": maybe({7: some(number)}),
            "a.b": number(),
            "a": maybe({"b": number(), "c[]": number()}),
            "grid[0]": number(),
        }
        for place in range(80)
    ]


ORDERS = random_orders(1)
EACH = object()


def at(value, *steps):
    """Follow a path of field names and indexes into a nested value, and return a list of all the values at its end.

    The step `EACH` visits every element of a list. A null on the way adds one None to the list.
    """
    if not steps or value is None:
        return [value]
    if steps[0] is EACH:
        return [found for element in value for found in at(element, *steps[1:])]
    return at(value.get(steps[0]) if isinstance(value, dict) else (value[steps[0] :] or [None])[0], *steps[1:])


def values(*steps):
    return [value for order in ORDERS for value in at(order, *steps) if value is not None]


PRICE, SKU = ("items", EACH, "price"), ("items", EACH, "sku")
NUMBERS = {
    "items[].price": PRICE,
    "ITEMS.Price": PRICE,
    "`items`[*]['price']": PRICE,
    "items[1].price": ("items", 1, "price"),
    "items[].parts[].kg": ("items", EACH, "parts", EACH, "kg"),
    "grid[][]": ("grid", EACH, EACH),
    "sizes[7][]": ("sizes", 7, EACH),
    "a.b": ("a.b",),
    "`a.b`": ("a.b",),
    "`a`.`b`": ("a", "b"),
    "a.c[]": ("a", "c[]"),
    "grid[0]": ("grid[0]",),
    "`grid`[0][]": ("grid", 0, EACH),
}
CHANNELS = {
    "props['channel']": ("props", "channel"),
    "props.channel": ("props", "channel"),
    "props['it''s']": ("props", "it's"),
    'items[].attrs["it\'s"]': ("items", EACH, "attrs", "it's"),
}


class BelowTotal(BaseRowCheck):
    def __init__(self, column):
        self.column = column

    def passes(self, columns):
        return columns[self.column] < columns["total"]


@register_check_config("custom_below_total")
class BelowTotalConfig(BaseRowCheckConfig):
    column: str
    check_class = BelowTotal


class TwoSums(BaseAggregateCheck):
    def aggregates(self, columns):
        from pyspark.sql import functions as F

        return {"total": F.sum(columns["total"]), "price": F.sum(columns["items[].price"])}

    def passes(self, observed):
        return True


@register_check_config("custom_two_sums")
class TwoSumsConfig(BaseAggregateCheckConfig):
    check_class = TwoSums


def ids_where(steps, is_bad, orders=ORDERS):
    return {
        order["id"] for order in orders if any(each is not None and is_bad(each, order) for each in at(order, *steps))
    }


def value_rules():
    """Yield rules that judge each nested value by itself, each with the ids of the orders that should fail it."""
    for name, steps in NUMBERS.items():
        yield rule("column_values_to_be_between", name, min_value=0), ids_where(steps, lambda value, _: value < 0)
        yield rule("column_values_to_not_be_null", name), {each["id"] for each in ORDERS if None in at(each, *steps)}
    for name, steps in CHANNELS.items():
        strange = ids_where(steps, lambda value, _: value == "?")
        yield rule("column_values_to_be_in_set", name, value_set=["web", "app"]), strange
        yield rule("column_values_to_match_regex", name, regex="^[a-z]+$"), strange
    yield (
        rule("column_value_lengths_to_equal", "props[]", value=3),
        {each["id"] for each in ORDERS if "?" in (each["props"] or {}).values()},
    )
    yield (
        rule("column_value_lengths_to_be_between", "items[].parts", min_value=1),
        ids_where(("items", EACH, "parts"), lambda value, _: not value),
    )
    yield (
        rule("column_values_to_be_between", "grid[]", max_value=10, each_element=True, row_condition="id < 40"),
        ids_where(("grid", EACH, EACH), lambda value, order: value > 10 and order["id"] < 40),
    )
    yield (
        rule("column_values_to_be_between", "items.price", min_value=5, row_condition='col("items[].note") == "{}"'),
        ids_where(("items", EACH), lambda item, _: item["note"] == "{}" and item["price"] in range(-1, 5)),
    )
    yield (
        rule(
            "column_pair_values_a_to_be_greater_than_b",
            column_A="items[].price",
            column_B="items[].parts[].kg",
            ignore_row_if="either_value_is_missing",
        ),
        ids_where(
            ("items", EACH),
            lambda item, _: any(
                None not in (kg, item["price"]) and item["price"] <= kg for kg in at(item, "parts", EACH, "kg")
            ),
        ),
    )
    yield (
        rule("column_pair_values_to_be_equal", column_A="total", column_B="items[].price"),
        {each["id"] for each in ORDERS if set(at(each, *PRICE)) - {each["total"]}},
    )
    mean, stdev = statistics.mean(values(*PRICE)), statistics.stdev(values(*PRICE))
    yield (
        rule("column_value_z_scores_to_be_less_than", "items[].price", threshold=1.3, double_sided=True),
        ids_where(PRICE, lambda value, _: abs(value - mean) / stdev >= 1.3),
    )


def moving_rules():
    """Yield rules that need a join, a window or a Python UDF, each with the ids of the orders that should fail it."""
    counts, early = Counter(values(*SKU)), [each for each in ORDERS if each["id"] < 50]
    yield rule("column_values_to_be_unique", "items[].sku"), ids_where(SKU, lambda sku, _: counts[sku] > 1)
    yield (
        rule(
            "column_values_to_exist_in_table",
            "items[].sku",
            other_table="shelves",
            other_column="skus[]",
            row_condition="id < 50",
        ),
        ids_where(SKU, lambda sku, _: sku not in SKUS[:120], early),
    )
    yield (
        rule("compound_columns_to_be_unique", column_list=["id", "grid[][]"], ignore_row_if="any_value_is_missing"),
        ids_where(("grid", EACH, EACH), lambda value, order: at(order, "grid", EACH, EACH).count(value) > 1),
    )
    yield (
        rule("column_values_to_exist_in_table", "total", other_table="t", other_column="items[].parts[].kg"),
        ids_where(("total",), lambda total, _: total not in values("items", EACH, "parts", EACH, "kg")),
    )
    yield (
        rule("column_values_to_be_increasing", "grid[][]", strictly=True),
        ids_where(("grid", EACH), lambda line, _: any(a >= b for a, b in pairwise(n for n in line if n is not None))),
    )
    yield (
        rule("column_values_to_be_json_parseable", "items[].note"),
        ids_where(("items", EACH, "note"), lambda note, _: note == "{"),
    )
    yield (
        rule("custom_below_total", "items[].price"),
        ids_where(PRICE, lambda price, order: order["total"] is None or price >= order["total"]),
    )


def other_cases():
    def observes(value):
        return {"observed_value": pytest.approx(value)}

    for name in ("items[].price", "items[].parts[].kg"):
        found = values(*NUMBERS[name])
        with_nulls = sum(len(at(order, *NUMBERS[name])) for order in ORDERS)
        for kind, measure in {"min": min, "sum": sum, **vars(statistics)}.items():
            if kind in ("min", "sum", "mean", "median", "stdev"):
                yield rule(f"column_{kind}_to_be_between", name), observes(measure(found))
        yield rule("column_proportion_of_non_null_values_to_be_between", name), observes(len(found) / with_nulls)
        yield rule("metric_to_follow_trend", name, metric="null_count"), observes(with_nulls - len(found))
    yield rule("metric_to_follow_trend", "items[].price", metric="row_count"), observes(len(ORDERS))
    yield rule("column_unique_value_count_to_be_between", "items.sku"), observes(len(set(values(*SKU))))
    yield rule("column_distinct_values_to_equal_set", "items[].attrs[]", value_set=["web", "app"]), unexpected(1)
    modes = sorted(statistics.multimode(values(*PRICE)))
    yield rule("column_most_common_value_to_be_in_set", "items[].price", value_set=modes, ties_okay=True), PASSED
    yield rule("custom_two_sums"), {"observed_value": {"total": sum(values("total")), "price": sum(values(*PRICE))}}
    without_price = len(ORDERS) - len(ids_where(PRICE, lambda *_: True))
    yield (
        rule("column_values_to_be_between", "items[].price", min_value=-1),
        {**unexpected(0), "element_count": len(ORDERS), "missing_count": without_price},
    )
    matching = {"other_table": "t", "key_columns": ["id"], "column_list": ["items[].price"]}
    yield rule("table_rows_to_match_other_table", **matching), unexpected(0)

    for name in [*NUMBERS, *CHANNELS]:
        yield rule("column_to_exist", name), PASSED
    for name in ("props['absent']", "items[].absent", "total[]", "items[9]", "sizes['x']", "items[", "`items"):
        yield rule("column_to_exist", name), FAILED
    yield rule("column_type_to_be", "items.price", type_="LongType"), PASSED
    yield rule("column_type_to_be", "props['channel']", type_="LongType"), FAILED
    yield rule("table_schema_to_match", columns={"grid[]": "array<bigint>", "`a.b`": "long"}, exact_match=False), PASSED
    yield rule("table_schema_to_match", columns={"items[].sku": "int"}, exact_match=False), FAILED
    yield rule("table_columns_to_match_set", table="shelves", column_set=["skus[]"]), PASSED

    yield rule("column_values_to_not_be_null", "items[].prices"), error("'price'")
    yield rule("column_values_to_not_be_null", "total[]"), error("correct what follows 'total'")
    yield rule("column_values_to_be_between", "items", min_value=0), error("as in tags[]")
    yield rule("column_pair_values_to_be_equal", column_A="grid[][]", column_B="items.price"), error("different arrays")
    yield rule("column_sum_to_be_between", "total", row_condition='col("items[].price") > 1'), error("does not judge")
    yield rule("column_values_to_be_increasing", "items[].price", order_by="id"), error("within each array")


@pytest.fixture(params=["spark", "sail"])
def session(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def tables(tmp_path):
    (tmp_path / "t").mkdir()
    for start in (0, 40):
        pq.write_table(pa.Table.from_pylist(ORDERS[start : start + 40], SCHEMA), tmp_path / "t" / f"{start}.parquet")
    pq.write_table(pa.table({"skus": [SKUS[:60], [], None, SKUS[60:120]]}), tmp_path / "shelves.parquet")
    return {"t": str(tmp_path / "t"), "shelves": str(tmp_path / "shelves.parquet")}


def test_counts_and_statistics_are_those_of_plain_python(session, tables):
    cases = [(each, unexpected(len(ids))) for each, ids in [*value_rules(), *islice(moving_rules(), 2, None)]]
    assert mismatches(session, [*cases, *other_cases()], tables) == []


def test_counts_samples_and_outputs_name_the_same_rows(session, tables, tmp_path):
    cases = {f"r{place}": case for place, case in enumerate([next(value_rules()), *islice(moving_rules(), 2)])}
    rules = [{**each, "rule_id": name, "action": "drop", "severity": "info"} for name, (each, _) in cases.items()]
    outputs = {name: str(tmp_path / name) for name in ("clean", "quarantine")}
    settings = {
        "sources": {"t": {"path": tables["t"], "key_fields": ["id"], **outputs}, "shelves": tables["shelves"]},
        "samples": {"enabled": True, "size": 100},
    }

    report = validate(rules, settings=settings, spark=session)

    expected = {name: ids for name, (_, ids) in cases.items()}
    counts = {
        each.rule_id: each.message if each.status == "error" else each.unexpected_count for each in report.results
    }
    assert counts == {name: len(ids) for name, ids in expected.items()}
    clean, quarantine = (pq.read_table(path).to_pylist(maps_as_pydicts="strict") for path in outputs.values())
    for name, ids in expected.items():
        assert {row["id"] for row in quarantine if name in row["dq_rule_ids"]} == ids
        assert {each.row_data["id"] for each in report.samples if each.rule_id == name} == ids
    rows = [{name: row[name] for name in SCHEMA.names} for row in clean + quarantine]
    assert sorted(rows, key=lambda row: row["id"]) == ORDERS
    for sample in (each.row_data for each in report.samples if each.rule_id == "r0"):
        assert sample["items[].price"] == at(ORDERS[sample["id"]], *PRICE)


def test_keys_that_differ_in_case_have_histories_of_their_own(sail, tables):
    names = ["props['channel']", "PROPS['channel']", "props['Channel']"]
    for kind, kwargs in {
        "metric_to_follow_trend": {"metric": "nulls"},
        "column_unique_value_count_to_be_between": {},
    }.items():
        first, same, other = check(sail, [rule(kind, name, **kwargs) for name in names], tables)
        assert first.series_key == same.series_key != other.series_key


def test_nested_and_quoted_paths_work_in_json_and_csv_files(session, write):
    orders = [
        {"items": [{"q": 0.1}, {"q": 0.2}], "props": {"channel": "web"}},
        {"items": [], "props": {"channel": "?"}},
    ]
    tables = {
        "t": str(write("t.json", "\n".join(map(json.dumps, orders)))),
        "c": str(write("c.csv", "zip.code\n007\n")),
    }
    cases = [
        (rule("column_sum_to_be_between", "items[].q", min_value=0.3, max_value=0.3), PASSED),
        (rule("column_values_to_be_in_set", "props['channel']", value_set=["web"]), unexpected(1)),
        (rule("column_value_lengths_to_equal", "`zip.code`", "c", value=3), PASSED),
    ]
    assert mismatches(session, cases, tables) == []
