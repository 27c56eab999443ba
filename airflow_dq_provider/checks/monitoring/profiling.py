"""Computing the summary (profile) of one partition or table that monitors compare with earlier summaries.

The row count, the newest times and the duplicates come from all rows. The rest is measured on a sample if there are
many rows.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from operator import add

from airflow_dq_provider.checks import names
from airflow_dq_provider.checks.measures.kinds import ALL_ROWS, Asking, Measure, group_size
from airflow_dq_provider.checks.measures.unpivoted import (
    CellSums,
    FromFewRows,
    LatestTime,
    RepeatedKeys,
    Sums,
    Tally,
    ValueCounts,
)
from airflow_dq_provider.checks.monitoring import columns as kinds
from airflow_dq_provider.checks.monitoring.columns import ColumnFilter, column_types, label_of
from airflow_dq_provider.checks.sql.columns import DOUBLE, MOMENTS, SINGLE_VALUES, TIMESTAMP, Kind, Value
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, is_null, listed, literal, only, present, sql
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.results.profiles import LOG_UNITS, SEVERAL_TYPES, WHOLE_ROW, Profile, Segment, empty_profile

# Monitors count the rows of each value, as for `status` or `country`, only up to this many distinct values.
MOST_VALUES = 64

# Monitors sample about this many cells (rows times columns), but at least `_FEWEST_SAMPLED_ROWS` rows. The two
# `SURVEYED` numbers are the same for the smaller sample from which a first run chooses what to measure.
_SAMPLED_CELLS = 500_000
_FEWEST_SAMPLED_ROWS = 2_500
_SURVEYED_CELLS = 200_000
_FEWEST_SURVEYED_ROWS = 1_000
# A table of at most this many cells is summarised on the driver, which is quicker than running Spark's aggregations.
_MOST_FETCHED_CELLS = 120_000
# These limits keep the stored summary of a partition or run small, even for a table with hundreds of columns.
_MOST_KEPT_VALUES = 2_000
_MOST_SEGMENT_CELLS = 1_500
_MOST_SEGMENT_COLUMNS = 6
_MOST_TIME_COLUMNS = 3
_MOST_KEYS = 2
# Duplicate rows are first looked for in this many columns. All columns are compared only if those repeat.
_COLUMNS_COMPARED_FIRST = 8
# A first column that is not named like an id counts as a key only if its values differ in at least this many rows.
_FEWEST_ROWS_OF_AN_UNNAMED_KEY = 100
_LIKE_A_TIME = "____-__-_____:__%"  # A pattern of SQL's LIKE that matches a timestamp in ISO form.
# An extra column that is null in every row. Counting its nulls along with those of the real columns gives the number of
# sampled rows, with no separate count.
_ALWAYS_NULL = Sql("CAST(NULL AS DOUBLE)")


@dataclass(frozen=True)
class Plan:
    """Which columns of a table the monitors measure, and how, as learnt from earlier runs or from a first sample."""

    column_filter: ColumnFilter
    # The table's partition columns, in lower case. They have one value in each partition, so they are not watched,
    # unless they hold timestamps.
    partition_columns: Collection[str]
    # When a column's newest time is measured, times after this one are ignored as placeholders, such as 9999-12-31.
    latest_time: datetime
    # The columns that have too many distinct values for the rows of each value to be counted.
    many_valued: Collection[str] = ()
    # The columns whose values looked like personal data, and so are stored only as digests, whatever the column's name.
    private: Collection[str] = ()
    # The columns whose values did not look like personal data. A column that is in neither list, such as a new one, is
    # judged by today's values.
    public: Collection[str] = ()
    # The text columns whose values are timestamps in ISO form, such as `2024-03-01T09:30:00`, whatever their names.
    times_as_text: Collection[str] = ()
    # The columns, such as `country`, for each of whose values the nulls and numbers are also measured separately.
    segment_columns: Sequence[str] = ()
    keys: Sequence[str] = ()  # The columns, such as `order_id`, whose values are expected not to repeat.
    # True if one of `keys` was found to have no duplicates. A duplicate row then shows as a duplicate key, so whole
    # rows need not be compared.
    has_unique_key: bool = False
    latest_rows: int = 0  # The number of rows in the latest earlier partition or run that had any, or 0 if unknown.

    def watched(self, table: Table) -> dict[str, Value]:
        """The columns and struct fields whose values are measured, by their paths."""
        found = {}
        for name in column_types(table):
            if self.column_filter.keeps(name):
                # A column that cannot be read, as when its type differs between files, is left out here. The schema
                # monitor still watches its type.
                with suppress(RuleError):
                    found[name] = table.column(name)
        # Partition columns are left out, as they have one value in a partition. A timestamp column is kept: it has many
        # values in a day, and its newest shows whether the day's last hours are missing.
        return {
            name: column
            for name, column in found.items()
            if name.lower() not in self.partition_columns or column.kind in (Kind.TIMESTAMP, Kind.LOCAL_TIMESTAMP)
        }

    def following(self, earlier: Sequence[Profile]) -> "Plan":
        """A copy of this plan that measures the same columns as earlier runs did, so that the results can be compared.

        `earlier` has the stored summaries of the partitions or runs that had rows, oldest first.
        """
        counted = {name: counts for each in earlier for name, counts in each["values"].items() if counts}
        filled = {name for each in earlier for name, nulls in each["nulls"].items() if nulls < each["sampled_rows"]}
        types = next((each["types"] for each in reversed(earlier) if each["types"]), {})
        # A column is still treated as a key if it was nearly unique in at least half of the partitions or runs that
        # measured it. So a few days that lacked the column, or were loaded twice, do not stop it from being watched.
        unique = Counter(
            key for each in earlier for key, count in each["repeats"].items() if count < each["rows"] / 100
        )
        counted_in = Counter(key for each in earlier for key in each["repeats"])
        keys = [key for key in counted_in if key != WHOLE_ROW and unique[key] >= counted_in[key] / 2]
        private = {name for name, counts in counted.items() if all(map(kinds.is_masked, counts))}
        return replace(
            self,
            many_valued=filled - counted.keys(),
            private=private,
            public=counted.keys() - private,
            times_as_text={name for each in earlier for name in each["newest"]},
            segment_columns=_segment_columns(counted, types, private, len(earlier[-1]["nulls"])),
            keys=keys,
            latest_rows=earlier[-1]["rows"],
            has_unique_key=any(
                earlier[-1]["repeats"].get(key) == 0 and not earlier[-1]["nulls"].get(key) for key in keys
            ),
        )


def surveyed(table: Table, plan: Plan) -> Asking[Plan]:
    """Choose what to measure in a table that monitors have not seen before, from a small sample of its rows.

    The sample shows which columns have few values, which look personal, which hold times, and which may be keys.
    """
    (rows,) = yield (ALL_ROWS,)
    watched = plan.watched(table)
    discrete = {name: column for name, column in watched.items() if kinds.may_have_few_values(column)}
    if not rows or not discrete:
        return plan
    share = _share(rows, max(_FEWEST_SURVEYED_ROWS, _SURVEYED_CELLS // len(discrete)))
    texts = {name: column for name, column in discrete.items() if column.kind is Kind.TEXT}
    # For each text column, an extra one that is null unless the text is a timestamp. Its count tells how many are.
    time_marks = (only(literal(""), sql("{} LIKE {}", _as_text(each), _LIKE_A_TIME)) for each in texts.values())
    (found,) = yield (ValueCounts((*map(_as_text, discrete.values()), *time_marks), MOST_VALUES, share),)
    tallies: dict[str, Tally] = dict(zip(discrete, found, strict=False))
    counted, marked = _few_valued(tallies), zip(texts, found[len(discrete) :], strict=True)
    private = {name for name, counts in counted.items() if kinds.is_personal(name) or names.look_personal(counts)}
    return replace(
        plan,
        many_valued={name for name, tally in tallies.items() if tally.rows and name not in counted},
        private=private,
        public=counted.keys() - private,
        times_as_text={name for name, times in marked if times.rows > tallies[name].rows / 2},
        segment_columns=_segment_columns(counted, column_types(table), private, len(watched)),
        keys=(keys := _likely_keys(tallies)),
        has_unique_key=any(tallies[key].distinct == tallies[key].rows >= _FEWEST_SURVEYED_ROWS for key in keys),
    )


def _few_valued(tallies: Mapping[str, Tally]) -> dict[str, dict[str, int]]:
    """For each column of few distinct values, the number of rows with each value.

    At most `_MOST_KEPT_VALUES` values are kept in all, and columns with fewer values are taken first.
    """
    counted, room = {}, _MOST_KEPT_VALUES
    for name, tally in sorted(tallies.items(), key=lambda item: item[1].distinct):
        if tally.counts and (tally.distinct <= tally.rows / 2 or tally.distinct <= 3) and tally.distinct <= room:
            counted[name], room = tally.counts, room - tally.distinct
    return counted


def _likely_keys(tallies: Mapping[str, Tally]) -> list[str]:
    """The columns that may be keys: nearly all their sampled values differ, and they are first or named like ids.

    Later, the table's history shows whether they really have no duplicates.
    """
    likely = [
        name
        for place, (name, tally) in enumerate(tallies.items())
        if tally.distinct >= max(2, 0.99 * tally.rows)
        if names.is_identifier(name) or (place == 0 and tally.rows >= _FEWEST_ROWS_OF_AN_UNNAMED_KEY)
    ]
    return likely[:_MOST_KEYS]


def _segment_columns(
    counted: Mapping[str, Mapping[str, int]], types: Mapping[str, str], private: Collection[str], width: int
) -> list[str]:
    """Choose the columns, such as `country`, by whose values the rows are divided into segments.

    Monitors measure nulls and the size of numbers in each segment separately. Columns whose values a message may show
    are preferred to `private` ones, then text columns, and then those that come first in the table.
    """
    chosen: list[str] = []
    room = _MOST_SEGMENT_CELLS // max(width, 1)
    for name in sorted(filter(counted.__contains__, types), key=lambda n: (n in private, types[n] != "string")):
        is_a_label = types[name] == "string" or names.is_identifier(name) or names.is_category(name)
        if (
            is_a_label
            and not kinds.is_named_as_a_time(name)
            and 1 < len(counted[name]) <= room
            and len(chosen) < _MOST_SEGMENT_COLUMNS
        ):
            chosen.append(name)
            room -= len(counted[name])
    return chosen


def row_count(table: Table, plan: Plan) -> Asking[int]:
    """Count the table's rows. The same query finds the newest times, so that `profiled` need not read them again."""
    rows, *_ = yield (ALL_ROWS, *_newest_times(plan.watched(table), plan).values())
    return int(rows)


def profiled(table: Table, plan: Plan, usual_rows: int | None = None) -> Asking[Profile]:
    """Measure one partition or table, and return its profile: the summary that monitors compare and store.

    `usual_rows` replaces the real row count in choosing what share of rows to sample. Partitions that are measured in
    one scan must be sampled at one rate, so the caller gives them all the same number.
    """
    watched = plan.watched(table)
    times, sample = _newest_times(watched, plan), _Sample(table, plan, watched)
    keys = {name: watched[name] for name in plan.keys if name in watched and watched[name].kind in SINGLE_VALUES}
    repeats = {name: _repeated_keys(column, present(column)) for name, column in keys.items()}
    # Comparing whole rows is slow, so duplicates are first looked for in a key, or in a few columns of many values.
    # Rows that differ there cannot be duplicates. All columns are compared only if those few columns repeat.
    cells = [] if keys and plan.has_unique_key else _comparable_cells(table, plan)
    if cells:
        repeats[WHOLE_ROW] = _repeated_rows(cells[:_COLUMNS_COMPARED_FIRST])
    # A table that was tiny last time is probably tiny today. The hint lets the engine answer all that follows with one
    # query. The factor 1.5 leaves room for a busier day.
    most_fetched, hints = _MOST_FETCHED_CELLS // max(len(watched), 1), []
    if watched and not usual_rows and 0 < plan.latest_rows <= most_fetched / 1.5:
        whole_rows = [_repeated_rows(cells)] if cells else []
        wanted = (*times.values(), *repeats.values(), *whole_rows, *sample.measures(most_fetched))
        hints.append(FromFewRows(wanted, most_fetched))
    rows, *values = (yield [*hints, ALL_ROWS, *times.values(), *repeats.values()])[len(hints) :]
    profile = empty_profile()
    if not rows:
        return profile
    profile["rows"], profile["types"] = rows, _types_as_read(table)
    profile["newest"] = {name: int(time) for name, time in zip(times, values, strict=False) if time is not None}
    profile["repeats"] = dict(zip(repeats, map(int, values[len(times) :]), strict=True))
    if profile["repeats"].get(WHOLE_ROW):
        (profile["repeats"][WHOLE_ROW],) = map(int, (yield (_repeated_rows(cells),)))
    elif repeats and not any(profile["repeats"].values()):
        profile["repeats"][WHOLE_ROW] = 0
    if watched:
        sample.add_to(profile, *(yield sample.measures(usual_rows or rows)))
    return profile


def _types_as_read(table: Table) -> dict[str, str]:
    """Each column's type, or `SEVERAL_TYPES` for a column or struct whose type differs between the table's files."""
    mixed = table.mixed_columns.keys() & table.readable_names
    return {
        name: SEVERAL_TYPES if mixed and (path := table.find(name)) and path[0].name in mixed else kind
        for name, kind in column_types(table).items()
    }


class _Sample:
    """The statistics that are measured on a sample of a table's rows: nulls, sizes of numbers, and counts of values."""

    def __init__(self, table: Table, plan: Plan, watched: Mapping[str, Value]) -> None:
        self._plan, self._names = plan, [*watched]
        is_amount = partial(kinds.holds_amounts, is_guessed=table.types_are_guessed)
        self._amounts = {name for name, column in watched.items() if is_amount(name, column)} - {*plan.private}
        numbers = (_as_number(column, is_amount=name in self._amounts) for name, column in watched.items())
        self._numbers = (_ALWAYS_NULL, *numbers)
        self._texts = {
            name: _as_text(column)
            for name, column in watched.items()
            if kinds.may_have_few_values(column) and name not in plan.many_valued
        }
        self._segments = [name for name in plan.segment_columns if name in self._texts]

    def measures(self, rows: int) -> list[Measure]:
        """What to ask the engine for, if the table has this many rows. Pass the answers to `add_to`."""

        def share_for(columns: Collection[object]) -> float:
            return _share(rows, max(_FEWEST_SAMPLED_ROWS, _SAMPLED_CELLS // len(columns)))

        texts, segments = tuple(self._texts.values()), tuple(self._texts[name] for name in self._segments)
        sums = CellSums(self._numbers, segments or (literal(""),), share_for(self._numbers))
        return [sums, ValueCounts(texts, MOST_VALUES, share_for(texts))] if texts else [sums]

    def add_to(
        self, profile: Profile, sums: Mapping[tuple[int, str | None, int], Sums], tallies: Sequence[Tally] = ()
    ) -> None:
        labels = {}
        for name, tally in zip(self._texts, tallies, strict=True):
            labels[name] = partial(label_of, is_private=self._is_private(name, tally))
            labelled: Counter[str] = Counter()
            for value, count in (tally.counts or {}).items():
                labelled[labels[name](value)] += count
            profile["values"][name] = None if tally.distinct > MOST_VALUES else dict(labelled)
        by_segment: dict[tuple[int, str | None], dict[int, Sums]] = defaultdict(dict)
        for (which, segment, place), cells in sums.items():
            by_segment[which, segment][place] = cells
        whole = _added_up(each for (which, _), each in by_segment.items() if which == 0)
        profile["sampled_rows"] = whole[0].nulls
        for place, name in enumerate(self._names, 1):
            profile["nulls"][name] = min(whole[place].nulls, whole[0].nulls)
            if name in self._amounts:
                profile["sizes"][name] = [whole[place].logs, *_mean_and_deviation(whole[place])]
        for which, by in enumerate(self._segments):
            values = sorted(value for of, value in by_segment if of == which and value is not None)
            for value in values if profile["values"][by] else ():
                if 0 in (found := by_segment[which, value]):
                    profile["segments"].setdefault(by, {})[labels[by](value)] = self._segment(by, found)

    def _segment(self, by: str, sums: Mapping[int, Sums]) -> Segment:
        """The summary of the rows that share one value in the column `by`, from their sums by each column's place."""
        rows = sums[0].nulls
        others = {name: sums[place] for place, name in enumerate(self._names, 1) if place in sums and name != by}
        return Segment(
            rows=rows,
            nulls={name: min(cells.nulls, rows) for name, cells in others.items() if cells.nulls},
            sizes={name: [*_mean_and_deviation(cells)] for name, cells in others.items() if cells.logs},
        )

    def _is_private(self, name: str, tally: Tally) -> bool:
        if name in self._plan.private or kinds.is_personal(name):
            return True
        return name not in self._plan.public and names.look_personal(tally.counts or ())


def _added_up(segments: Iterable[Mapping[int, Sums]]) -> Mapping[int, Sums]:
    """Add up the sums of several segments, such as all countries, to get each column's sums over all their rows."""
    totals: dict[int, Sums] = defaultdict(Sums)
    for segment in segments:
        for place, cells in segment.items():
            totals[place] = Sums(*map(add, totals[place], cells))
    return totals


def _mean_and_deviation(cells: Sums) -> tuple[int, int]:
    if not cells.logs:
        return 0, 0
    mean = cells.sum_of_logs / cells.logs
    variance = max(cells.sum_of_squared_logs / cells.logs - mean**2, 0)
    return round(mean * LOG_UNITS), round(math.sqrt(variance) * LOG_UNITS)


def _share(rows: int, wanted_rows: int) -> float:
    """The share of a table's rows to sample, so as to get about `wanted_rows`."""
    return min(1.0, wanted_rows / rows)


def _as_text(column: Value) -> Sql:
    return sql("substring({}, 1, {})", column.as_text(), kinds.LONGEST_VALUE)


def _as_number(column: Value, *, is_amount: bool) -> Sql:
    """The SQL for a column's value as a double, from which its nulls and the size of its numbers are measured.

    A float's NaN becomes null, and text that does not parse becomes 0. In a column that holds no amounts, such as ids,
    every non-null value becomes 0, so only nulls are counted.
    """
    if not is_amount:
        return sql("IF({}, CAST(NULL AS DOUBLE), 0D)", is_null(column))
    if column.kind is Kind.TEXT:
        return sql("IF({}, CAST(NULL AS DOUBLE), coalesce({}, 0D))", is_null(column), column.cast(DOUBLE))
    number = sql("CAST({} AS DOUBLE)", column)
    return sql("nanvl({}, CAST(NULL AS DOUBLE))", number) if column.kind is Kind.FLOAT else number


def _newest_times(watched: Mapping[str, Value], plan: Plan) -> dict[str, Measure]:
    """The aggregates that find the newest value in each of a few date or time columns, up to `plan.latest_time`.

    Timestamp columns are preferred to dates, and then columns whose names suggest a time of arrival.
    """
    times = [
        name
        for name, column in watched.items()
        if column.kind in MOMENTS
        or (column.kind is Kind.TEXT and (name in plan.times_as_text or kinds.is_named_as_a_time(name)))
        if not names.is_personal(name)
    ]
    times.sort(key=lambda name: (watched[name].kind is Kind.DATE, not names.marks_arrival(name)))
    seconds = {name: sql("unix_seconds({})", watched[name].cast(TIMESTAMP)) for name in times[:_MOST_TIME_COLUMNS]}
    return {
        name: LatestTime(sql("max({})", only(time, sql("{} <= {}", time, int(plan.latest_time.timestamp())))))
        for name, time in seconds.items()
    }


def _comparable_cells(table: Table, plan: Plan) -> list[Value]:
    """The columns to compare in looking for duplicate rows, including those that monitors are told to ignore.

    Columns with many distinct values come first, because they tell rows apart best.
    """
    columns = replace(plan, column_filter=ColumnFilter()).watched(table)
    in_order = sorted(
        columns, key=lambda name: name not in plan.many_valued and kinds.may_have_few_values(columns[name])
    )
    return [columns[name] for name in in_order if columns[name].kind in (*SINGLE_VALUES, Kind.BINARY)]


def _repeated_rows(cells: Sequence[Value]) -> Measure:
    # To count duplicate rows, only a hash of each row is shuffled. Spark's hash skips nulls, so (1, NULL) and (NULL, 1)
    # would collide. Each value is therefore followed by a flag that says whether it is null.
    marked = (part for cell in cells for part in (cell, is_null(cell)))
    return _repeated_keys(sql("xxhash64({})", listed(marked)), TRUE)


def _repeated_keys(key: Sql, where: Sql) -> Measure:
    return RepeatedKeys((key,), sql("coalesce(sum({} - 1), 0)", group_size(where)))
