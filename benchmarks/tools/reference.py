# mypy: disable-error-code="import-not-found"
"""Compute with DuckDB the reference answers that every tool must match, and time the tools that run on DuckDB."""

import time
from collections.abc import Callable
from typing import Any

import duckdb

from benchmarks.tools.sql import answers_by_sql
from benchmarks.work import Answers, Rule, Trial, Work, repeated

LONG_SET = 1000
_SETUP = "SET TimeZone = 'UTC'; CREATE MACRO regexp_like(text, pattern) AS regexp_matches(text, pattern)"


def check(work: Work) -> Trial:
    duckdb.execute(_SETUP)
    for name, table in work.tables.items():
        if table.csv_schema:
            duckdb.execute(f"CREATE TABLE {name} ({table.csv_schema}); COPY {name} FROM ? (HEADER)", [table.path])
        else:
            duckdb.read_parquet(table.path).create_view(name)
    rules = [_long_set_as_table(rule) for rule in work.rules]
    return Trial(answers_by_sql(rules, lambda query: duckdb.execute(query).fetchone()))


def time_on_duckdb(tool: Callable[[Any, Work], Answers], work: Work, repeats: int | None) -> list[Trial]:
    connection = duckdb.connect()
    connection.execute(_SETUP)

    def trial() -> Trial:
        start = time.perf_counter()
        return Trial(tool(connection.cursor(), work), {"seconds": time.perf_counter() - start})

    return repeated(trial, repeats)


def _long_set_as_table(rule: Rule) -> Rule:
    """Rewrite a rule with a long `value_set` as a look-up in a table, as DuckDB takes minutes over a huge IN list."""
    if len(values := rule["kwargs"].get("value_set", ())) < LONG_SET:
        return rule
    duckdb.execute("CREATE TABLE allowed AS SELECT unnest(?::TEXT::BIGINT[]) AS value", [str(values)])
    kwargs = {"other_table": "allowed", "other_column": "value"}
    return rule | {"expectation_type": "expect_column_values_to_exist_in_table", "kwargs": kwargs}
