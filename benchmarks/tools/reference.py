# mypy: disable-error-code="import-not-found"
"""The answers that every tool must give, from DuckDB. Not timed."""

import duckdb

from benchmarks.tools.sql import answers_by_sql
from benchmarks.work import Rule, Trial, Work

LONG_SET = 1000


def check(work: Work) -> Trial:
    duckdb.execute("SET TimeZone = 'UTC'; CREATE MACRO regexp_like(text, pattern) AS regexp_matches(text, pattern)")
    for name, table in work.tables.items():
        if table.csv_schema:
            duckdb.execute(f"CREATE TABLE {name} ({table.csv_schema}); COPY {name} FROM ? (HEADER)", [table.path])
        else:
            duckdb.read_parquet(table.path).create_view(name)
    rules = [_long_set_as_table(rule) for rule in work.rules]
    return Trial(answers_by_sql(rules, lambda query: duckdb.execute(query).fetchone()))


def _long_set_as_table(rule: Rule) -> Rule:
    """DuckDB takes minutes over an IN list of 200,000 numbers."""
    if len(values := rule["kwargs"].get("value_set", ())) < LONG_SET:
        return rule
    duckdb.execute("CREATE TABLE allowed AS SELECT unnest(?::TEXT::BIGINT[]) AS value", [str(values)])
    kwargs = {"other_table": "allowed", "other_column": "value"}
    return rule | {"expectation_type": "expect_column_values_to_exist_in_table", "kwargs": kwargs}
