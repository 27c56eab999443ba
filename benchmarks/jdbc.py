# mypy: disable-error-code="import-not-found"
"""Time rules on a PostgreSQL table: this package through JDBC, beside Soda Core, which runs its SQL in the database.

Run it with `python -m benchmarks.jdbc`. It starts a server of its own on loopback. Each tool runs in one process, and
each figure is the median of three runs after one to warm up. A tool whose answers differ from plain SQL's is an error.
"""

import json
import signal
import statistics
import sys
import tempfile
import time
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.work import BenchmarkError

DRIVER = "/usr/share/java/postgresql.jar"
TABLE = """CREATE TABLE orders AS SELECT n::bigint AS id, 'R' || n % ({rows} - 5) AS reference,
    nullif(n % 1000, 0) AS customer, n % 53 AS qty, (n % 9973 / 10.0)::numeric(9, 2) AS price,
    (ARRAY['new', 'paid', 'sent', 'lost'])[n % 4 + 1] AS status, 'user' || n || '@example.com' AS email,
    date '2024-01-01' + n % 365 AS day, md5(n::text) AS note FROM generate_series(1, {rows}) n"""
EMAIL = "^[a-z0-9]+@[a-z.]+$"
STATUSES = ["new", "paid", "sent"]


class Rule(NamedTuple):
    column: str | None
    check: str
    kwargs: dict[str, Any]
    soda: dict[str, dict[str, Any]]
    answer: str  # This SQL aggregate computes the right answer, against which both tools are checked.


def _not_null(column: str) -> Rule:
    return Rule(column, "column_values_to_not_be_null", {}, {"missing": {}}, f"count(*) - count({column})")


def _invalid(column: str, check: str, kwargs: dict[str, Any], soda: dict[str, Any], is_valid: str) -> Rule:
    return Rule(
        column, f"column_values_to_{check}", kwargs, {"invalid": soda}, f"count(*) FILTER (WHERE NOT {is_valid})"
    )


COUNTS = [
    Rule(None, "table_row_count_to_be_between", {"min_value": 1}, {"row_count": {}}, "count(*)"),
    *map(_not_null, ["id", "customer", "status", "email"]),
]
# Five values of `reference` occur twice. Soda counts only the later copies, so our rule sets `keep_first` to match.
UNIQUE = Rule(
    "reference",
    "compound_columns_to_be_unique",
    {"column_list": ["reference"], "keep_first": True},
    {"duplicate": {}},
    "count(reference) - count(DISTINCT reference)",
)
VALUES = [
    _invalid("qty", "be_between", {"max_value": 50}, {"valid_max": 50}, "qty <= 50"),
    _invalid("price", "be_between", {"min_value": 1}, {"valid_min": 1}, "price >= 1"),
    _invalid("status", "be_in_set", {"value_set": STATUSES}, {"valid_values": STATUSES}, "status != 'lost'"),
    _invalid(
        "email",
        "match_regex",
        {"regex": EMAIL},
        {"valid_format": {"name": "email", "regex": EMAIL}},
        f"email ~ '{EMAIL}'",
    ),
]
WORKLOADS = {"Rows and nulls": COUNTS, "One uniqueness rule": [UNIQUE], "Ten mixed rules": [*COUNTS, UNIQUE, *VALUES]}

Login = dict[str, Any]
Tool = Callable[[list[Rule]], list[int]]


def ours(login: Login) -> Tool:
    from pyspark.sql import SparkSession

    from airflow_dq_provider import validate

    spark = SparkSession.builder.config("spark.driver.extraClassPath", DRIVER).getOrCreate()
    url = f"jdbc:postgresql://{login['host']}:{login['port']}/{login['database']}"
    options = {"url": url, "dbtable": "orders", "user": login["user"], "password": login["password"]}

    def check(rules: list[Rule]) -> list[int]:
        rows = [
            {"table_name": "t", "column_name": column, "expectation_type": f"expect_{name}", "kwargs": kwargs}
            for column, name, kwargs, *_ in rules
        ]
        report = validate(rows, settings={"sources": {"t": {"format": "jdbc", "options": options}}}, spark=spark)
        return [each.observed_value or each.unexpected_count or 0 for each in report.results]

    return check


def soda(login: Login) -> Tool:
    from soda_core.contracts import verify_contract_locally

    Path("source.yml").write_text(json.dumps({"type": "postgres", "name": "shop", "connection": login}))

    def check(rules: list[Rule]) -> list[int]:
        checks: dict[str | None, list[object]] = {None: []}
        for place, rule in enumerate(rules):
            ((kind, options),) = rule.soda.items()
            checks.setdefault(rule.column, []).append({kind: {"qualifier": f"r{place}", **options}})
        columns = [{"name": column, "checks": listed} for column, listed in checks.items() if column]
        contract = {"dataset": f"shop/{login['database']}/public/orders", "columns": columns}
        Path("contract.yml").write_text(json.dumps(contract | ({"checks": checks[None]} if checks[None] else {})))
        session = verify_contract_locally(data_source_file_path="source.yml", contract_file_path="contract.yml")
        if session.has_errors:
            raise RuntimeError(session.get_errors_str())
        found = {each.check.qualifier: each for each in session.contract_verification_results[0].check_results}
        return [int(found[f"r{place}"].threshold_value) for place in range(len(rules))]

    return check


def time_one_tool(name: str) -> None:
    """Time one tool in this process. It reads the database login from login.json, and writes figures.json."""
    check, figures = {"ours": ours, "soda": soda}[name](json.loads(Path("login.json").read_text())), {}
    for workload, rules in WORKLOADS.items():
        answers, seconds = check(rules), []
        for _ in range(3):
            start = time.perf_counter()
            check(rules)
            seconds.append(time.perf_counter() - start)
        figures[workload] = answers, statistics.median(seconds)
        Path("figures.json").write_text(json.dumps(figures))


def compare(rows: int, tools: list[str]) -> None:
    # These imports are not at the top, because this module also runs in Soda's environment, which lacks them.
    from sqlalchemy import make_url

    from benchmarks import workspace

    # The tests' module is imported by name so that mypy does not follow it, as tests have no type annotations.
    databases = import_module("tests.support.databases")
    new_postgres, sql = databases.new_postgres, databases.sql

    with new_postgres() as serving, serving(signal.SIGINT) as url, tempfile.TemporaryDirectory() as name:
        sql(url, TABLE.format(rows=rows), "ALTER TABLE orders ADD PRIMARY KEY (id)", "VACUUM ANALYZE orders")
        right = {
            workload: [*sql(url, f"SELECT {', '.join(rule.answer for rule in rules)} FROM orders")[0]]
            for workload, rules in WORKLOADS.items()
        }
        folder = Path(name)
        (folder / "login.json").write_text(json.dumps(make_url(url).translate_connect_args(username="user")))
        for tool in tools:
            python = workspace.python_of("soda-postgres") if tool == "soda" else Path(sys.executable)
            workspace.run(python, "-m", "benchmarks.jdbc", "--worker", tool, folder=folder)
            for workload, (answers, seconds) in json.loads((folder / "figures.json").read_text()).items():
                if answers != right[workload]:
                    raise BenchmarkError(f"{workload}: {tool} answered {answers}, and not {right[workload]}.")
                print(f"| {workload} | {rows:,} | {tool} | {seconds:.2f} s |", flush=True)


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m benchmarks.jdbc", description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--tools", nargs="+", choices=["ours", "soda"], default=["ours", "soda"])
    parser.add_argument("--worker", help=SUPPRESS)
    given = parser.parse_args()
    if given.worker:
        time_one_tool(given.worker)
    else:
        compare(given.rows, given.tools)
