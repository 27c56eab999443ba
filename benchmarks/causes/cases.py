# mypy: disable-error-code="import-untyped"
"""Test cases for `dqctl explain`: real tables with a planted fault.

The fault is either in the rows that share certain values, which are then its cause, or in rows drawn at random.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from airflow_dq_provider.results.causes import FILE_COLUMN

FILES = 8
_MOST_ROWS = 60_000

Terms = dict[str, Any]


@dataclass(frozen=True)
class Case:
    kind: str
    table: str
    rule: dict[str, Any]
    # The rows to check have the extra column FILE_COLUMN, which names the file that each is written to.
    today: pd.DataFrame
    yesterday: pd.DataFrame | None
    cause: Terms  # These column values mark the faulty rows. There are none if the fault is spread evenly.


def rows_with(terms: Terms, frame: pd.DataFrame) -> pd.Series:
    """Return a mask of the rows that have all the column values in `terms`.

    A column may also be a part of a time, spelled as `dqctl explain` prints it, such as `hour(time_hour)`.
    """
    chosen = pd.Series(True, frame.index)
    for name, value in terms.items():
        part, _, inner = name.removesuffix(")").partition("(")
        if name in frame:
            column = frame[name]
        else:
            column = frame[inner].str[11:13].astype(int) if part == "hour" else frame[inner].str[:10]
        value = value.rpartition("/")[2] if name == FILE_COLUMN else value
        chosen &= column.isna() if value is None else (column == value).fillna(False)
    return chosen


class _Planter:
    """Plants one fault in a table. Every choice is random, so that no case is picked to suit `dqctl explain`."""

    def __init__(self, name: str, table: pd.DataFrame, random: np.random.Generator, *, has_cause: bool) -> None:
        self.name, self.table, self.random, self.has_cause = name, table, random, has_cause
        numbers = table.select_dtypes("number")
        amounts = [each for each in numbers if (numbers[each].fillna(-1) >= 0).all() and numbers[each].nunique() > 20]
        self.target = str(random.choice(amounts))

    def in_files(self, frame: pd.DataFrame) -> pd.DataFrame:
        files = [f"part-{number}.parquet" for number in self.random.integers(FILES, size=len(frame))]
        return frame.reset_index(drop=True).assign(**{FILE_COLUMN: files})

    def cause_in(self, frame: pd.DataFrame, kind: str, least_share: float) -> Terms:
        """Choose the column values that will be the fault's cause, or none if the case is to have no cause.

        The values come from a random row. Unless the cause is a file or an hour, they are drawn again until they cover
        between `least_share` and 30% of the rows.
        """
        columns = [name for name in frame if name not in (self.target, FILE_COLUMN)]
        while self.has_cause:
            row = frame.iloc[self.random.integers(len(frame))]
            if kind == "file":
                return {FILE_COLUMN: row[FILE_COLUMN]}
            if kind == "hour":
                return {"hour(time_hour)": int(row["time_hour"][11:13])}
            names = self.random.choice(columns, 2 if kind == "pair" else 1, replace=False)
            terms = {str(name): None if pd.isna(row[name]) else row[name] for name in names}
            share = rows_with(terms, frame).mean()
            # A pair of values is a fair cause only if each value alone covers many more rows, or one of them would
            # explain the fault by itself.
            is_real = kind != "pair" or all(
                rows_with({name: terms[name]}, frame).mean() > 1.5 * share for name in terms
            )
            if least_share <= share <= 0.3 and is_real:
                return terms
        return {}

    def drawn(self, frame: pd.DataFrame, cause: Terms, inside: float, outside: float) -> Any:
        return self.random.random(len(frame)) < np.where(rows_with(cause, frame) & bool(cause), inside, outside)

    def row_rule(self, kind: str) -> Case:
        """Make a case in which a not-null or range rule fails.

        From 20% to 100% of the cause's rows are made bad, and up to 1% of the others. With no cause, 0.05% to 20% of
        all rows are.
        """
        start = self.random.integers(max(len(self.table) - _MOST_ROWS, 0) + 1)
        today = self.in_files(self.table.iloc[start : start + _MOST_ROWS])
        cause = self.cause_in(today, kind, 0.005)
        background = self.random.uniform(0, 0.01) if cause else 0.2 * 400 ** -self.random.random()
        is_bad = self.drawn(today, cause, self.random.uniform(0.2, 1), background)
        is_bad[0] |= not is_bad.any()
        if self.random.random() < 0.5:
            today[self.target], rule = today[self.target].mask(is_bad), self.rule("column_values_to_not_be_null")
        else:
            today[self.target] = today[self.target].mask(is_bad, -1)
            rule = self.rule("column_values_to_be_between", min_value=0)
        return Case(f"row rule, {kind}", self.name, rule, today, None, cause)

    def partitions(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the rows to use as yesterday's and today's partitions.

        For the flights they are two consecutive weeks, with all their real differences. Other tables give two random
        samples of equal size.
        """
        if "time_hour" in self.table:
            weeks = pd.to_datetime(self.table[["year", "month", "day"]]).dt.dayofyear // 7
            week = self.random.integers(2, 52)
            return self.in_files(self.table[weeks == week - 1]), self.in_files(self.table[weeks == week])
        rows = self.table.sample(min(len(self.table), 2 * _MOST_ROWS), random_state=self.random)
        return self.in_files(rows[: len(rows) // 2]), self.in_files(rows[len(rows) // 2 :])

    def lasting_cause(self, yesterday: pd.DataFrame, today: pd.DataFrame) -> Terms:
        while (cause := self.cause_in(today, "value", 0.03)) and rows_with(cause, yesterday).mean() < 0.03:
            pass
        return cause

    def volume_rule(self, kind: str) -> Case:
        """Make a case in which a rule on the row count fails.

        All or 70% of the cause's rows are lost, or all are doubled. With no cause, 10% to 60% of all rows are lost or
        doubled.
        """
        yesterday, today = self.partitions()
        cause, is_doubled = self.lasting_cause(yesterday, today), self.random.random() < 0.3
        share = 1 if is_doubled else self.random.choice([0.7, 1])
        hit = self.drawn(today, cause, share, 0 if cause else self.random.uniform(0.1, 0.6))
        today = pd.concat([today, today[hit]], ignore_index=True) if is_doubled else today[~hit]
        rule = self.rule("table_row_count_to_equal", value=len(yesterday)) | {"column_name": None}
        rule = self.trend("row_count") if kind == "trend" else rule
        return Case(f"{kind} rule, rows", self.name, rule, today, yesterday, cause)

    def aggregate_rule(self, kind: str) -> Case:
        """Make a case in which a rule on a sum or mean fails.

        The amounts in the cause's rows are multiplied by 0, 3, 10 or 100. With no cause, 20% to 100% of all amounts
        are.
        """
        yesterday, today = self.partitions()
        cause, factor = self.lasting_cause(yesterday, today), self.random.choice([0, 3, 10, 100])
        hit = self.drawn(today, cause, 1, 0 if cause else self.random.uniform(0.2, 1))
        today[self.target] = today[self.target].mask(hit, today[self.target] * factor)
        metric = str(self.random.choice(["sum", "mean"]))
        usual = float(yesterday[self.target].agg(metric))
        rule = self.rule(f"column_{metric}_to_be_between", min_value=usual * 0.999999, max_value=usual * 1.000001)
        rule = self.trend(metric) if kind == "trend" else rule
        return Case(f"{kind} rule, sum or mean", self.name, rule, today, yesterday, cause)

    def trend(self, metric: str) -> dict[str, Any]:
        return self.rule("metric_to_follow_trend", metric=metric, window=1, tolerance=0)

    def rule(self, check: str, **kwargs: Any) -> dict[str, Any]:
        return {"column_name": self.target, "expectation_type": f"expect_{check}", "kwargs": kwargs}


_KINDS: list[tuple[Callable[[_Planter, str], Case], str, int]] = [
    (_Planter.row_rule, "value", 15),
    (_Planter.row_rule, "pair", 9),
    (_Planter.row_rule, "file", 3),
    (_Planter.row_rule, "hour", 2),
    (_Planter.volume_rule, "volume", 6),
    (_Planter.volume_rule, "trend", 5),
    (_Planter.aggregate_rule, "aggregate", 6),
    (_Planter.aggregate_rule, "trend", 4),
]


def cases(tables: Mapping[str, pd.DataFrame], seed: int, *, has_cause: bool) -> Iterator[Case]:
    """Yield fifty cases of the kinds in `_KINDS`, taking the tables in turn. `has_cause` says whether they have one."""
    kinds = [(make, kind) for make, kind, count in _KINDS for _ in range(count)]
    with_times = next(name for name, table in tables.items() if "time_hour" in table)
    for number, ((make, kind), in_turn) in enumerate(zip(kinds, cycle(tables))):
        name = with_times if kind == "hour" else in_turn
        random = np.random.default_rng([seed, number, has_cause])
        yield make(_Planter(name, tables[name], random, has_cause=has_cause), kind)
