"""The workloads that the benchmark gives to a tool, and the answers and timings that come back.

This module uses only the standard library, because it is also imported in the other tools' environments.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from statistics import median
from typing import Any

Rule = dict[str, Any]
# A tool's answers are keyed by rule id. Each is a row rule's count of bad rows, or an aggregate rule's observed value.
Answers = dict[str, float | None]

PARTITION_DAY = "2026-03-07"
USUAL_REPEATS = 3
USUAL_PATIENCE_SECONDS = 25


class BenchmarkError(Exception):
    pass


class Place(StrEnum):
    """Where Spark runs. Each value is the name that the report gives the place."""

    LOCAL = "local Spark"
    CLUSTER = "a cluster"
    CONNECT = "a Connect server"
    SAIL = "Sail"


@dataclass(frozen=True)
class Table:
    path: str
    csv_schema: str | None = None  # A table with a schema here is a CSV file. One without is Parquet.


@dataclass(frozen=True)
class Work:
    tables: dict[str, Table]
    rules: list[Rule]
    # If this is set, opening the tables is part of the timed work. Otherwise the tool is handed open DataFrames.
    by_path: bool = False
    guesses_types: bool = False
    watch_memory: bool = False
    place: Place = Place.LOCAL
    # These settings are passed to this package's `validate`, in addition to the sources.
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass
class Trial:
    """The answers and measurements from one run of one tool."""

    answers: Answers | None  # The answers are None for a baseline that only reads or copies the table.
    figures: dict[str, float] = field(default_factory=dict)


def repeated(trial: Callable[[], Trial], repeats: int | None) -> list[Trial]:
    """Run `trial` once to warm up and then `repeats` times, and return all the runs, with the warm-up first.

    If `repeats` is None, there are `USUAL_REPEATS` runs, or fewer once they add up to `USUAL_PATIENCE_SECONDS`.
    """
    first = trial()
    counted: list[Trial] = []
    while len(counted) < (USUAL_REPEATS if repeats is None else repeats):
        counted.append(trial())
        if repeats is None and sum(run.figures["seconds"] for run in counted) > USUAL_PATIENCE_SECONDS:
            break
    return [first, *counted]


def typical(trials: list[Trial], figure: str) -> float:
    return median(trial.figures[figure] for trial in trials[1:] if figure in trial.figures)


def medians(measure: Callable[[], Iterable[tuple[str, float]]], once_above: float = math.inf) -> dict[str, float]:
    """Call `measure`, which yields (name, figure) pairs, several times, and return the median for each name.

    To save time, `measure` is called only once if any of its first figures is above `once_above`.
    """
    figures = defaultdict(list)
    for _ in range(USUAL_REPEATS):
        for name, figure in measure():
            figures[name].append(figure)
        if any(taken[0] > once_above for taken in figures.values()):
            break
    return {name: median(taken) for name, taken in figures.items()}


def answer_of(result: Mapping[str, Any]) -> float | None:
    """Return the number to compare from one rule's result: its observed value, or its count of unexpected rows.

    The result may be this package's or Great Expectations', as both use the same field names.
    """
    if result.get("status") == "error":
        raise BenchmarkError(result["message"])
    found = result.get("observed_value") if is_aggregate(result["expectation_type"]) else result.get("unexpected_count")
    return None if found is None else float(found)


def is_aggregate(expectation_type: str) -> bool:
    row_checks = "expect_(column_values|column_value_lengths|column_pair|compound_columns|table_rows)_"
    return not re.match(row_checks, expectation_type)
