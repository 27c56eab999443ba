"""A test project on Sail whose table `t`, with the columns `id` and `v`, is partitioned by day in January 2024."""

import os
import sqlite3
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq

from tests.lakehouse.lake import Lake
from tests.support.checking import rule

POSITIVE = rule("column_values_to_be_between", "v", min_value=0, fields={"rule_id": "positive"})


def day(number):
    return f"2024-01-{number:02}"


class Daily(Lake):
    def __init__(self, folder):
        super().__init__(folder)
        self.set_rules(POSITIVE)

    def set_rules(self, *rules, **options):
        super().set_rules(*rules, **{"partition_column": "day"} | options)

    def load(self, partition, *values, name="0", table="t"):
        """Write a Parquet file with a row for each value: `v` is the value, and `id` is its absolute value.

        `partition` is a day of January as a number, or any text to use as the partition's value.
        """
        folder = self.folder / table / f"day={day(partition) if isinstance(partition, int) else partition}"
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"id": [*map(abs, values)], "v": [*values]}), folder / f"{name}.parquet")
        return folder / f"{name}.parquet"

    def run_range(self, first, last, *options, status=0):
        printed = self.run("--from", day(first), "--to", day(last), *options, status=status)
        return printed["runs"] if status < 2 else printed

    def run_day(self, number, *options, status=0):
        return self.run("--reference-date", day(number), *options, status=status)

    def latest(self, rule_id="positive"):
        """Return the status of a rule's latest result for each partition, from the view `dq_latest_results`."""
        query = "SELECT partition_value, status FROM dq_latest_results WHERE rule_id = ?"
        with closing(sqlite3.connect(self.folder / "dq.db")) as database:
            return dict(database.execute(query, [rule_id]))


def spoil_unnoticeably(file):
    """Fill a file with garbage but keep its size and time, so that a run notices only if it reads the file."""
    before = file.stat()
    file.write_bytes(b"x" * before.st_size)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def rechecked(printed):
    """Return the status of each earlier partition of `t` that a run checked again, from the run's JSON."""
    return {each["partitions"]["t"]: each["status"] for each in printed.get("rechecks", ())}
