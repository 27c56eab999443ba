"""The tables and rules that the benchmark times. In every function, `scale` multiplies the number of rows."""

import random
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from airflow_dq_provider import load_rules
from airflow_dq_provider.common.exact_json import digest
from benchmarks.work import PARTITION_DAY, Rule, Table, Work
from benchmarks.workspace import HOME, SOURCE, made_once, python_of, run

LINEITEM_RULES = SOURCE / "rules" / "lineitem.csv"
PUBLIC_ROWS = {"flights": 6_000_000, "cities": 6_000_000, "loans": 4_000_000}
PAYMENTS_SCHEMA = (
    "payment_id STRING, booked_at TIMESTAMP, value_date DATE, account STRING, merchant STRING, currency STRING, "
    "amount DECIMAL(12, 2), fx_rate DOUBLE, is_refund BOOLEAN, channel STRING, postcode STRING, instalments INT, "
    "memo STRING"
)


def lineitem(scale: float, level: int = 1) -> Work:
    script = SOURCE / "data" / "make_lineitem.py"
    folder = made_once(
        _folder("lineitem", scale, script), lambda out: run(python_of("duckdb"), script, out, scale, folder=out)
    )
    rules = [rule for rule in _rules_in(LINEITEM_RULES) if rule["rule_level"] == level]
    return Work({"lineitem": Table(str(folder))}, rules)


def lineitem_ten_times(scale: float) -> Work:
    """Return the lineitem workload with ten times the rows. Each file is hard-linked ten times, to save disk space."""
    once = lineitem(scale)
    source = Path(once.tables["lineitem"].path)

    def link(out: Path) -> None:
        for file in source.glob("*.parquet"):
            for copy in range(10):
                (out / f"{copy}-{file.name}").hardlink_to(file)

    return replace(once, tables={"lineitem": Table(str(made_once(source.with_name(f"{source.name}-x10"), link)))})


def lineitem_by(scale: float, column: str | None) -> Work:
    """Return the lineitem rules grouped by `column` (or ungrouped for None), on a copy with columns to group by."""
    plain, script = lineitem(scale), SOURCE / "data" / "add_groups.py"
    source = Path(plain.tables["lineitem"].path)
    folder = made_once(
        _folder(f"{source.name}-groups", scale, script),
        lambda out: run(python_of("duckdb"), script, source, out, folder=out),
    )
    rules = [rule | {"kwargs": rule["kwargs"] | {"group_by": [column]}} if column else rule for rule in plain.rules]
    return Work({"lineitem": Table(str(folder))}, rules, by_path=True)


def events(scale: float) -> Work:
    folder = _made_up("events", 4_000_000, scale, files=4)
    return Work({"events": Table(str(folder))}, _rules_in(SOURCE / "rules" / "events.yaml"))


def payments(scale: float) -> Work:
    file = _made_up("payments", 1_500_000, scale, file_format="csv") / "part-0.csv"
    rules = _rules_in(SOURCE / "rules" / "payments.yaml")
    return Work({"payments": Table(str(file), PAYMENTS_SCHEMA)}, rules, by_path=True)


def public(name: str, scale: float) -> Work:
    """Return a workload on one of the real public tables that `make_public_table.py` writes.

    Never tune the engine's shortcuts on cities or loans: those two show how the engine does on data it was not tuned
    for.
    """
    script, rows = SOURCE / "data" / "make_public_table.py", round(PUBLIC_ROWS[name] * scale)
    folder = made_once(
        _folder(name, scale, script), lambda out: run(python_of("public-data"), script, name, out, rows, folder=out)
    )
    return Work({name: Table(str(folder))}, _rules_in(SOURCE / "rules" / f"{name}.csv"))


def rules_on_one_key(scale: float) -> Work:
    rules = [
        _rule("events", "event_id", "expect_column_values_to_be_unique"),
        _rule("events", "event_id", "expect_column_unique_value_count_to_be_between", min_value=1000),
        _rule("events", "event_id", "expect_column_proportion_of_unique_values_to_be_between", min_value=0.99),
    ]
    return replace(events(scale), rules=rules)


def foreign_key(scale: float) -> Work:
    tables = lineitem(scale).tables | {"orders": Table(str(_made_up("orders", 1_500_000, scale)))}
    parent = {"other_table": "orders", "other_column": "o_orderkey"}
    return Work(tables, [_rule("lineitem", "l_orderkey", "expect_column_values_to_exist_in_table", **parent)])


def copied_table(scale: float) -> Work:
    """Return a workload that compares all 16 columns of a quarter of lineitem with a copy that has some differences."""
    script, source = SOURCE / "data" / "make_copy.py", lineitem(scale / 4).tables["lineitem"].path
    folder = made_once(
        _folder("copy", scale, script, script.with_name("make_lineitem.py")),
        lambda out: run(python_of("duckdb"), script, source, out, folder=out),
    )
    values = "partkey suppkey quantity extendedprice discount tax returnflag linestatus shipdate commitdate receiptdate"
    kwargs = {
        "other_table": "original",
        "key_columns": ["l_orderkey", "l_linenumber"],
        "column_list": [f"l_{name}" for name in f"{values} shipinstruct shipmode comment".split()],
        "tolerance": {"l_extendedprice": 0.015},
    }
    rule = _rule("replica", "", "expect_table_rows_to_match_other_table", **kwargs)
    return Work({name: Table(str(folder / name)) for name in ("replica", "original")}, [rule])


def wide(scale: float, columns: int = 500) -> Work:
    """Return a workload on a wide table, with four range rules a column: one that holds, and three that rows break."""
    draw = random.Random(0).randrange
    rules = [
        _rule("wide", f"c{column}", "expect_column_values_to_be_between", min_value=low, max_value=high)
        for column in range(columns)
        for low, high in [(0, 999), *((margin + draw(10), 999 - draw(100)) for margin in (1, 20, 100))]
    ]
    return Work({"wide": Table(str(_made_up("wide", 200_000, scale, files=4)))}, rules)


def large_set(scale: float) -> Work:
    allowed = random.Random(0).sample(range(1, 202_000), 200_000)
    rule = _rule("lineitem", "l_partkey", "expect_column_values_to_be_in_set", value_set=allowed)
    return replace(lineitem(scale), rules=[rule])


def small_tables(scale: float, count: int = 50) -> Work:
    folder = _made_up("events", 50 * 10_000, scale, files=50)
    tables = {f"small_{number}": Table(str(folder / f"part-{number}.parquet")) for number in range(count)}
    ten = _rules_in(SOURCE / "rules" / "events.yaml")[:10]
    rules = [rule | {"table_name": name, "rule_id": f"{name}.{rule['rule_id']}"} for name in tables for rule in ten]
    return Work(tables, rules, by_path=True)


def platform(scale: float, count: int = 300) -> Work:
    """Return a workload of `count` small tables with a week of daily partitions each, and 13 or 14 rules a table."""
    files = [Path(table.path) for table in small_tables(scale).tables.values()]

    def link(out: Path) -> None:
        for number, day in product(range(300), range(1, 8)):
            (folder := out / f"table_{number}/day={PARTITION_DAY[:-1]}{day}").mkdir(parents=True)
            (folder / "part-0.parquet").hardlink_to(files[(number + day) % len(files)])

    root = made_once(files[0].parent.with_name(f"{files[0].parent.name}-platform"), link)
    tables = {f"table_{number}": Table(f"{root}/table_{number}/day={PARTITION_DAY}") for number in range(count)}
    every_rule = _rules_in(SOURCE / "rules" / "events.yaml")
    rules = [
        rule | {"table_name": name, "rule_id": f"{name}.{rule['rule_id']}"}
        for number, name in enumerate(tables)
        for rule in every_rule[: 13 + (number % 3 == 0)]
    ]
    return Work(tables, rules, by_path=True)


def _made_up(query: str, rows: int, scale: float, files: int = 1, file_format: str = "parquet") -> Path:
    script = SOURCE / "data" / "make_table.py"
    rows = max(files, round(rows * scale))
    return made_once(
        _folder(f"{query}_in_{files}", scale, script, script.with_name(f"{query}.sql")),
        lambda out: run(python_of("duckdb"), script, query, out, rows, files, file_format, folder=out),
    )


def _folder(name: str, scale: float, *recipe: Path) -> Path:
    """Return the folder in which a generated table is cached.

    Its name includes a hash of the `recipe` files that generate the table, so changing one of them makes new data.
    """
    return HOME / "data" / f"scale-{scale:g}" / f"{name}-{digest([file.read_text() for file in recipe])}"


def _rules_in(file: Path) -> list[Rule]:
    columns = {"rule_id", "rule_level", "table_name", "column_name", "expectation_type", "kwargs"}
    return [rule.model_dump(include=columns) for rule in load_rules(file)]


def _rule(table: str, column: str, expectation_type: str, **kwargs: Any) -> Rule:
    return {
        "rule_id": f"{column}.{digest([expectation_type, kwargs])}",
        "table_name": table,
        "column_name": column,
        "expectation_type": expectation_type,
        "kwargs": kwargs,
    }
