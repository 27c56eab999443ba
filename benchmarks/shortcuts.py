"""Time each of the engine's shortcuts on and off, on the workload that suits it best, and print a Markdown table.

Usage: python -m benchmarks.shortcuts [GLOB]. A shortcut that gains under 10% here should be deleted.
"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

from pyspark.sql import SparkSession

from benchmarks import workloads
from benchmarks.measuring import disagreements
from benchmarks.tools import ours
from benchmarks.tools.timing import Frames
from benchmarks.work import USUAL_REPEATS, BenchmarkError, Work
from benchmarks.workspace import variables_for

Patch = Callable[[], AbstractContextManager[Any]]


@dataclass(frozen=True)
class Shortcut:
    name: str
    work: Callable[[], Work]
    switched_off: Patch


def _replaced(target: str, value: object) -> Patch:
    return lambda: patch(f"airflow_dq_provider.engine.{target}", value)


def _some_rules(work: Callable[[], Work], *columns: str, checks: str = "*") -> Callable[[], Work]:
    def chosen() -> Work:
        rules = [rule for rule in work().rules if rule["column_name"] in columns]
        return replace(work(), rules=[rule for rule in rules if fnmatch(rule["expectation_type"], checks)])

    return chosen


def _lineitem() -> Work:
    return workloads.lineitem(1)


def _events() -> Work:
    return workloads.events(1)


def _flights() -> Work:
    return workloads.public("flights", 1)


def _duplicates_among_other_failures() -> Work:
    """Return a workload of row rules plus a uniqueness rule, which is where the `repeated_keys` shortcut helps.

    To count the rows that failed any rule, the engine must know of each row whether it is a duplicate.
    """
    work = workloads.lineitem(0.25)
    return replace(work, rules=[*work.rules, *workloads.lineitem(0.25, level=2).rules])


def _small_tables_with_keys() -> Work:
    work = workloads.small_tables(1, 10)
    unique = {"column_name": "event_id", "expectation_type": "expect_column_values_to_be_unique", "kwargs": {}}
    return replace(work, rules=[unique | {"rule_id": name, "table_name": name} for name in work.tables])


SHORTCUTS = [
    Shortcut(
        "footers",
        _some_rules(_lineitem, "l_orderkey", "l_extendedprice", "l_tax"),
        _replaced("shortcuts.footers.read_footers", lambda *_: None),
    ),
    Shortcut(
        "distinct_values",
        _some_rules(_flights, "origin", "dest", "carrier"),
        _replaced("shortcuts.distinct_values.probes", lambda _: []),
    ),
    Shortcut(
        "common_matches",
        _some_rules(_events, "user_agent", checks="*regex"),
        _replaced("shortcuts.common_matches.probes", lambda _: {}),
    ),
    Shortcut(
        "lengths",
        _some_rules(_events, "user_agent", "url", checks="*lengths*"),
        _replaced("shortcuts.ranges.by_bytes_first", lambda _: None),
    ),
    Shortcut("regexes", _some_rules(_events, "event_id"), _replaced("shortcuts.regexes.spelled_out", lambda _: None)),
    Shortcut(
        "decimals",
        _some_rules(_lineitem, "l_quantity", "l_discount"),
        _replaced("shortcuts.ranges.with_compact_ends", lambda _: None),
    ),
    Shortcut("large_sets", lambda: workloads.large_set(1), _replaced("shortcuts.large_sets.MIN_MEMBERS", 10**9)),
    Shortcut(
        "similar_columns", lambda: workloads.wide(1, 100), _replaced("shortcuts.similar_columns.MIN_COLUMNS", 10**9)
    ),
    Shortcut("repeated_keys", _duplicates_among_other_failures, _replaced("shortcuts.repeated_keys.MOST_ROWS", -1)),
    Shortcut("one task", _small_tables_with_keys, _replaced("reading.layout.SMALL_BYTES", 0)),
    Shortcut("csv_splits", lambda: workloads.payments(0.25), _replaced("reading.csv_splits.LEAST_BYTES", 2**60)),
    Shortcut(
        "csv_types",
        lambda: replace(workloads.payments(0.1), guesses_types=True),
        _replaced("reading.layout.are_small", lambda _: True),
    ),
]


def medians_with_and_without(spark: SparkSession, shortcut: Shortcut) -> tuple[float, float]:
    """Return a workload's median seconds with the shortcut on, and with it off.

    The two take turns, so that a change in the machine's speed affects both.
    """
    work = replace(shortcut.work(), by_path=True)
    seconds: dict[Patch, list[float]] = {nullcontext: [], shortcut.switched_off: []}
    answers = []
    for _ in range(1 + USUAL_REPEATS):
        for side, times in seconds.items():
            with side():
                start = time.perf_counter()
                answers.append(ours.together(spark, work, Frames(spark, work)))
                times.append(time.perf_counter() - start)
    if disagreements(work, answers[0], answers[1]):
        raise BenchmarkError(f"The shortcut {shortcut.name} changed an answer.")
    return median(seconds[nullcontext][1:]), median(seconds[shortcut.switched_off][1:])


def main(glob: str = "*") -> None:
    os.environ |= variables_for(Path(sys.executable))
    spark = SparkSession.builder.getOrCreate()
    print("| Shortcut | With | Without | Gain |\n|---|--:|--:|--:|")
    for shortcut in (each for each in SHORTCUTS if fnmatch(each.name, glob)):
        quick, plain = medians_with_and_without(spark, shortcut)
        print(f"| {shortcut.name} | {quick:.2f} s | {plain:.2f} s | {plain / quick:.2f}x |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
