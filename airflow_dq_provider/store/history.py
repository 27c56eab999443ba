"""Reading the values that trend rules measured in earlier runs.

The history of one measured value, such as a table's row count, is called a series. Values are found through the index
on series key and date, so results outside the wanted dates cost nothing.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any

from sqlalchemy import (
    Connection,
    Integer,
    ScalarSelect,
    Select,
    String,
    Table,
    case,
    column,
    func,
    literal,
    null,
    select,
    union_all,
)

from airflow_dq_provider.results.groups import GROUP_SERIES
from airflow_dq_provider.results.history import BEFORE_ANY_RUN, MEASURED, Acceptance, GroupSighting, SeriesPoint, Span
from airflow_dq_provider.results.profiles import ProfiledSlice
from airflow_dq_provider.results.result import Status
from airflow_dq_provider.store.database import table_of
from airflow_dq_provider.store.groups import earlier_sightings, sightings
from airflow_dq_provider.store.points import without_compiling
from airflow_dq_provider.store.profiles import read_profiles
from airflow_dq_provider.store.store import Store
from airflow_dq_provider.store.tables import dq_acceptances, dq_earlier_values, dq_groups, dq_results

# Limits on how many histories (by key) and how many date ranges one query may ask for. Each key takes two parameters,
# of which SQLite allows 32,766. Each range takes two SELECTs of a UNION, of which SQLite allows 500.
_MOST_KEYS = 15_000
_MOST_SPANS = 200
# A trend rule cannot judge a value until it has some history. If a rule has started a new, empty history on at least
# this many days since its last verdict, `_always_starting_anew` may report that the rule never builds one up.
_FRESH_STARTS = 5
_MOST_STARTS_READ = 10_000

_KEY, _DATE = dq_results.c.series_key, dq_results.c.reference_date

# What one query reads: for each range of dates, the keys of the trend histories that are wanted in that range.
Batch = dict[Span, list[str]]


class StoredHistory:
    def __init__(self, store: Store) -> None:
        self._store = store

    def read(self, wanted: Mapping[str, Collection[Span]]) -> dict[str, list[SeriesPoint]]:
        return self._store.read(lambda connection: read_points(connection, wanted))

    def groups_of(self, point: SeriesPoint) -> list[GroupSighting]:
        if not point.is_of_a_run:
            return self._store.read(lambda connection: earlier_sightings(connection, point))
        return self._store.read(lambda connection: sightings(connection, point.run_id, point.rule_id))

    def acceptances(self) -> dict[str, list[Acceptance]]:
        return self._store.read(read_acceptances)

    def always_starting_anew(self, rule_ids: Collection[str]) -> list[str]:
        return self._store.read(lambda connection: _always_starting_anew(connection, rule_ids))

    def profiles(self, series_key: str, moment: datetime) -> list[ProfiledSlice]:
        return self._store.read(lambda connection: read_profiles(connection, series_key, moment))


def read_acceptances(connection: Connection, only: str | None = None) -> dict[str, list[Acceptance]]:
    found = defaultdict(list)
    query = select(*(dq_acceptances.c[name] for name in Acceptance._fields)).order_by(dq_acceptances.c.id)
    for row in connection.execute(query.where(dq_acceptances.c.series_key == only) if only else query):
        found[row.series_key].append(Acceptance._make(row))
    return dict(found)


def _always_starting_anew(connection: Connection, rule_ids: Collection[str]) -> list[str]:
    """The trend rules among `rule_ids` that never build up a history, because most runs get a new `series_key`.

    That key identifies the history to which a measured value belongs, so a run with a new key has nothing to compare
    with.
    """
    results = dq_results.c
    is_measured = _KEY.is_not(None) & ~results.is_trial
    with_many_series = select(results.rule_id).where(results.rule_id.in_(list(rule_ids)[:_MOST_KEYS]), is_measured)
    with_many_series = with_many_series.group_by(results.rule_id).having(func.count(_KEY.distinct()) >= _FRESH_STARTS)
    latest = select(_KEY, _DATE, results.status).where(is_measured).order_by(_DATE.desc()).limit(_MOST_STARTS_READ)

    def starts_anew(rule_id: str) -> bool:
        rows = connection.execute(latest.where(results.rule_id == rule_id)).all()
        unjudged = list(takewhile(lambda row: row.status in (Status.SKIPPED, Status.ERROR), rows))
        # A rule is reported only if its results since its last verdict cover many days and many histories (series),
        # with fewer than two results in each on average. A new rule that runs for many regions, say, has many histories
        # too, but those begin on one day and soon grow.
        days, series = {row.reference_date.date() for row in unjudged}, {row.series_key for row in unjudged}
        return min(len(days), len(series)) >= _FRESH_STARTS and 2 * len(series) > len(unjudged)

    return list(filter(starts_anew, connection.scalars(with_many_series).all()))


def read_points(connection: Connection, wanted: Mapping[str, Collection[Span]]) -> dict[str, list[SeriesPoint]]:
    without_compiling(connection)
    of_groups = {key: spans for key, spans in wanted.items() if key.startswith(GROUP_SERIES)}
    of_rules = {key: spans for key, spans in wanted.items() if key not in of_groups}
    return _read_from(connection, dq_results, of_rules) | _read_from(connection, dq_groups, of_groups)


def _read_from(
    connection: Connection, table: Table, wanted: Mapping[str, Collection[Span]]
) -> dict[str, list[SeriesPoint]]:
    pairs = [(span, key) for key, spans in wanted.items() for span in spans]
    dated = [pair for pair in pairs if not pair[0].latest]
    for batch in _batches([pair for pair in pairs if pair[0].latest]):
        dated += _with_starts(connection, table, batch)
    found: dict[str, set[SeriesPoint]] = {key: set() for key in wanted}
    for batch in _batches(dated):
        of_runs = (_points_in(table, span, keys) for span, keys in batch.items())
        earlier = (_earlier_values_in(span, keys) for span, keys in batch.items())
        for row in connection.execute(union_all(*of_runs, *earlier)).all():
            point = SeriesPoint._make(row[1:])
            found[row[0]].add(point if point.is_of_a_run else point._replace(execution_date=BEFORE_ANY_RUN))
    return {key: list(points) for key, points in found.items()}


def _batches(pairs: Sequence[tuple[Span, str]]) -> Iterator[Batch]:
    """Split the requests for trend history, each a (date range, history key) pair, into batches that fit in a query.

    A query needs separate SELECTs for each distinct range. Rules that run together ask for the same ranges, so grouping
    by range keeps the SELECTs few.
    """
    by_span: Batch = defaultdict(list)
    for span, key in dict.fromkeys(pairs):
        by_span[span].append(key)
    batch: Batch = {}
    size = 0
    for span, keys in by_span.items():
        for key in keys:
            if size == _MOST_KEYS or (span not in batch and len(batch) == _MOST_SPANS):
                yield batch
                batch, size = {}, 0
            batch.setdefault(span, []).append(key)
            size += 1
    if batch:
        yield batch


def _with_starts(connection: Connection, table: Table, batch: Batch) -> list[tuple[Span, str]]:
    """Turn each request for "the latest N dates" of a trend history into a range with a start date.

    Returns (range, history key) pairs. The range has no start if the history has fewer than N dates.
    """
    spans = list(batch)
    rows = [(place, key) for place, keys in enumerate(batch.values()) for key in keys]
    asked = table_of(connection, rows, column("place", Integer), column("series_key", String))

    def start_of(span: Span) -> ScalarSelect[datetime]:
        date = table.c.reference_date
        dates = select(date).where(asked.c.series_key == table.c.series_key, span.end > date, ~table.c.is_trial)
        return dates.group_by(date).order_by(date.desc()).limit(1).offset(span.latest - 1).scalar_subquery()

    starts = case(dict(enumerate(map(start_of, spans))), value=asked.c.place)
    return [(Span(spans[place].end, start), key) for place, key, start in connection.execute(select(asked, starts))]


def _points_in(table: Table, span: Span, keys: list[str]) -> Select[Any]:
    # A value that broke only the stricter limits of the kwarg `warn` counts as passed in the history. So adding `warn`
    # to a trend rule changes neither its baseline nor when it fails.
    status = case((table.c.is_warning_only, Status.PASSED.value), else_=table.c.status)
    columns = {**table.c, "value": table.c.metric_value, "status": status}
    return _selected(table, columns, span, keys).where(~table.c.is_trial)


def _earlier_values_in(span: Span, keys: list[str]) -> Select[Any]:
    table = dq_earlier_values
    columns = {
        **table.c,
        "value": table.c.metric_value,
        "status": literal(MEASURED),
        # `dq_earlier_values` has no execution date, so NULL is selected. With a constant time instead, MariaDB would
        # return that column of the whole UNION as text.
        "execution_date": null(),
        "expected_min": null(),
        "expected_max": null(),
    }
    return _selected(table, columns, span, keys)


def _selected(table: Table, columns: Mapping[str, Any], span: Span, keys: list[str]) -> Select[Any]:
    """The query that reads the trend histories `keys` from one table of the store, for the dates in `span`.

    Each row has the history's key, followed by the fields of `SeriesPoint`.
    """
    query: Select[Any] = select(table.c.series_key, *(columns[name] for name in SeriesPoint._fields))
    query = query.where(
        table.c.series_key.in_(keys), span.end > table.c.reference_date, table.c.metric_value.is_not(None)
    )
    return query.where(span.start <= table.c.reference_date) if span.start else query
