"""Reading what earlier runs measured. Every query follows the index of series, so older results cost nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Integer, ScalarSelect, Select, String, case, column, select, union_all, values

from airflow_dq_provider.model.history import Point, Span
from airflow_dq_provider.model.result import Status
from airflow_dq_provider.store.points import without_compiling
from airflow_dq_provider.store.store import Store
from airflow_dq_provider.store.tables import dq_results

# SQLite takes 32,766 parameters and 500 parts of a union in one query.
_MOST_KEYS = 15_000
_MOST_SPANS = 200

_KEY, _DATE = dq_results.c.series_key, dq_results.c.reference_date

Batch = dict[Span, list[str]]


class StoredHistory:
    def __init__(self, store: Store) -> None:
        self._store = store

    def read(self, wanted: Mapping[str, Collection[Span]]) -> dict[str, list[Point]]:
        return self._store.read(lambda connection: read_points(connection, wanted))


def read_points(connection: Connection, wanted: Mapping[str, Collection[Span]]) -> dict[str, list[Point]]:
    without_compiling(connection)
    pairs = [(span, key) for key, spans in wanted.items() for span in spans]
    dated = [pair for pair in pairs if not pair[0].latest]
    for batch in _batches([pair for pair in pairs if pair[0].latest]):
        dated += _with_starts(connection, batch)
    found: dict[str, set[Point]] = {key: set() for key in wanted}
    for batch in _batches(dated):
        rows = connection.execute(union_all(*(_points_in(span, keys) for span, keys in batch.items())))
        for key, date, executed, run_id, status, rule_id, value in rows.all():
            found[key].add(Point(date, executed, run_id, status == Status.FAILED, rule_id, value))
    return {key: sorted(points) for key, points in found.items()}


def _batches(pairs: Sequence[tuple[Span, str]]) -> Iterator[Batch]:
    """Series that run together have equal spans, so a query has few parts."""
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


def _with_starts(connection: Connection, batch: Batch) -> list[tuple[Span, str]]:
    """Each span of so many dates as one between two dates. It has no start if the series is shorter."""
    spans = list(batch)
    rows = [(place, key) for place, keys in enumerate(batch.values()) for key in keys]
    asked = values(column("place", Integer), column("series_key", String)).data(rows).cte("asked")

    def start_of(span: Span) -> ScalarSelect[datetime]:
        dates = select(_DATE).where(asked.c.series_key == _KEY, span.end > _DATE).group_by(_DATE)
        return dates.order_by(_DATE.desc()).limit(1).offset(span.latest - 1).scalar_subquery()

    starts = case(dict(enumerate(map(start_of, spans))), value=asked.c.place)
    return [(Span(spans[place].end, start), key) for place, key, start in connection.execute(select(asked, starts))]


def _points_in(span: Span, keys: list[str]) -> Select[Any]:
    fields = ("series_key", "reference_date", "execution_date", "run_id", "status", "rule_id", "metric_value")
    query: Select[Any] = select(*(dq_results.c[name] for name in fields))
    query = query.where(_KEY.in_(keys), span.end > _DATE, dq_results.c.metric_value.is_not(None))
    return query.where(span.start <= _DATE) if span.start else query
