# mypy: disable-error-code="import-not-found"
"""Write one of the benchmark's made-up tables with DuckDB. The same arguments always give the same rows.

Usage: python make_table.py QUERY OUT_DIR ROWS FILES FORMAT, where QUERY names a .sql file in this folder.
"""

import sys
from pathlib import Path

import duckdb

# These SQL macros give random-looking values. Each value is a hash of the row number `i` and a number `draw`, so it
# does not depend on the order in which DuckDB's threads run.
MACROS = """
SET TimeZone = 'UTC';
CREATE MACRO uniform(i, draw) AS ((hash(i * 10000 + draw) >> 11) + 0.5) / pow(2, 53);
CREATE MACRO chance(i, draw, share) AS uniform(i, draw) < share;
CREATE MACRO normal(i, draw) AS sqrt(-2 * ln(uniform(i, draw))) * cos(2 * pi() * uniform(i, draw + 5000));
CREATE MACRO below(i, draw, n) AS floor(uniform(i, draw) * n)::BIGINT;
CREATE MACRO zipf(i, draw, n) AS floor(pow(n + 1, uniform(i, draw)))::BIGINT;
CREATE MACRO skewed(i, draw, items) AS items[zipf(i, draw, len(items))];
"""


def main(query: str, out: Path, rows: int, files: int, file_format: str) -> None:
    out.mkdir(parents=True, exist_ok=True)
    duckdb.execute(MACROS)
    select = Path(__file__).with_name(f"{query}.sql").read_text()
    for part in range(files):
        first, end = rows * part // files, rows * (part + 1) // files
        duckdb.execute(f"CREATE OR REPLACE VIEW numbers AS SELECT i FROM range({first}, {end}) AS numbers(i)")
        if file_format == "csv":
            duckdb.sql(select).write_csv(str(out / f"part-{part}.csv"))
        else:
            duckdb.sql(select).write_parquet(
                str(out / f"part-{part}.parquet"), compression="snappy", row_group_size=1_000_000
            )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]), sys.argv[5])
