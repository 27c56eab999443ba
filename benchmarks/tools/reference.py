# mypy: disable-error-code="import-not-found"
"""The answers that every tool must give, from DuckDB. Not timed."""

import duckdb

from benchmarks.tools.sql import answers_by_sql
from benchmarks.work import Trial, Work


def check(work: Work) -> Trial:
    duckdb.execute("SET TimeZone = 'UTC'; CREATE MACRO regexp_like(text, pattern) AS regexp_matches(text, pattern)")
    for name, table in work.tables.items():
        if table.csv_schema:
            duckdb.execute(f"CREATE TABLE {name} ({table.csv_schema}); COPY {name} FROM ? (HEADER)", [table.path])
        else:
            duckdb.read_parquet(table.path).create_view(name)
    return Trial(answers_by_sql(work.rules, lambda query: duckdb.execute(query).fetchone()))
