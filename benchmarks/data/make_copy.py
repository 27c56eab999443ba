# mypy: disable-error-code="import-not-found"
"""Write a table of lineitem's rows, and a copy of it in which about 0.4% of the rows are lost, added or changed.

Usage: python make_copy.py LINEITEM_DIR OUT_DIR
Keys that lineitem repeats are left out, because tools pair the rows of such a key in different ways. Dates
become whole numbers, because datacompy 1.1 fails on a column of dates in Spark 4.3.
"""

import sys
from pathlib import Path

import duckdb

PARTS = 4
ROWS = """
CREATE TABLE rows AS SELECT * REPLACE (
    strftime(l_shipdate, '%Y%m%d')::INT AS l_shipdate,
    strftime(l_commitdate, '%Y%m%d')::INT AS l_commitdate,
    strftime(l_receiptdate, '%Y%m%d')::INT AS l_receiptdate
), l_orderkey * 7 + l_linenumber AS k FROM read_parquet(?)
QUALIFY count(*) OVER (PARTITION BY l_orderkey, l_linenumber) = 1 ORDER BY l_orderkey, l_linenumber
"""
TABLES = {
    "original": "SELECT * EXCLUDE (k) FROM rows WHERE k % 997 != 11",
    # Some of the copy's prices differ by a cent, which the benchmark's rule tolerates, and some by 5, which it does
    # not.
    "replica": """SELECT * EXCLUDE (k) REPLACE (
        (l_extendedprice + CASE k % 1013 WHEN 13 THEN 0.01 WHEN 14 THEN 5 ELSE 0 END)::DECIMAL(15, 2)
            AS l_extendedprice,
        CASE WHEN k % 1019 = 15 THEN 'LOST' ELSE l_shipmode END AS l_shipmode
    ) FROM rows WHERE k % 1009 != 12""",
}


def main(lineitem: Path, out: Path) -> None:
    duckdb.execute(ROWS, [str(lineitem / "*.parquet")])
    for name, query in TABLES.items():
        (out / name).mkdir()
        for part in range(PARTS):
            rows = duckdb.sql(f"{query} AND hash(l_orderkey) % {PARTS} = {part}")
            rows.write_parquet(str(out / name / f"part-{part}.parquet"), compression="snappy")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
