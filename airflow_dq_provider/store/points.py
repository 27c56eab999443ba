"""Results across runs. Each query goes by an index to the few rows that it needs, however many there are."""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, FromClause, Select, and_, func, select, tuple_

from airflow_dq_provider.model.health import Audience, Point
from airflow_dq_provider.model.result import Result, Status
from airflow_dq_provider.store.column_types import MYSQL
from airflow_dq_provider.store.runs import last_of_each_task, seen_by
from airflow_dq_provider.store.tables import dq_results, dq_runs

# A run for a date further ahead is a slip, and must not pass for the latest until that date comes.
_FUTURE = timedelta(days=1)
_LONG_AGO = datetime(1000, 1, 1, tzinfo=UTC)
_RUNS_LOOKED_BACK = timedelta(days=31)

WITH_RUNS = dq_results.outerjoin(dq_runs, dq_runs.c.run_id == dq_results.c.run_id)
POINTS = select(*(dq_results.c[name] for name in Point._fields[:-1]), dq_runs.c.dag_id).select_from(WITH_RUNS)


def points(connection: Connection, query: Select[Any]) -> list[Point]:
    return [Point._make(row) for row in connection.execute(query).all()]


def latest_points(connection: Connection) -> list[Point]:
    """Of each rule, the result with the latest reference date. Being held back does not hide a failure."""
    ids, own = _rule_ids(connection), dq_results.alias()
    latest_run = (
        select(own.c.run_id)
        .where(own.c.rule_id == ids.c.rule_id, _was_run(own))
        .where(own.c.reference_date < datetime.now(UTC) + _FUTURE)
        .order_by(own.c.reference_date.desc(), own.c.execution_date.desc())
        .limit(1)
    )
    # DISTINCT keeps a planner from merging the two steps, and running the first for each row of a rule.
    latest = select(ids.c.rule_id, latest_run.scalar_subquery().label("run_id")).distinct().subquery()
    is_latest = and_(dq_results.c.run_id == latest.c.run_id, dq_results.c.rule_id == latest.c.rule_id)
    return points(connection, POINTS.join(latest, is_latest))


def as_seen_by(connection: Connection, latest: Sequence[Point], audience: Audience) -> list[Point]:
    """Where a rule's latest result is hidden, that of the last run of a task in sight stands in."""
    seen = {point.rule_id: point for point in latest if audience.sees(point.dag_id)}
    if len(seen) == len(latest):
        return list(latest)
    has_verdict = dq_runs.c.finished_at.is_not(None) & dq_runs.c.error.is_(None)
    last_runs = last_of_each_task(audience, datetime.now(UTC) - _RUNS_LOOKED_BACK, has_verdict)
    query = POINTS.where(dq_results.c.run_id.in_(last_runs), _was_run(dq_results))
    standing_in = {point.rule_id: point for point in sorted(points(connection, query), key=lambda each: each.moment)}
    return list((standing_in | seen).values())


def rule_history(connection: Connection, rule_id: str, audience: Audience, limit: int) -> list[Point]:
    """The latest, oldest first."""
    query = POINTS.where(dq_results.c.rule_id == rule_id, seen_by(audience))
    query = query.order_by(dq_results.c.reference_date.desc(), dq_results.c.execution_date.desc())
    return points(connection, query.limit(limit))[::-1]


def histories_up_to(connection: Connection, run_id: str, rule_ids: Sequence[str], limit: int) -> dict[str, list[Point]]:
    """Of each of these rules of the run, the latest results up to its reference date, oldest first."""
    without_compiling(connection)
    now, earlier = dq_results.alias(), dq_results.alias()
    oldest = (
        select(earlier.c.reference_date)
        .where(earlier.c.rule_id == now.c.rule_id, earlier.c.reference_date <= now.c.reference_date)
        .order_by(earlier.c.reference_date.desc())
        .offset(limit - 1)
        .limit(1)
    )
    first = func.coalesce(oldest.scalar_subquery(), _LONG_AGO).label("first_date")
    spans = (
        select(now.c.rule_id, first, now.c.reference_date.label("last_date"))
        .where(now.c.run_id == run_id, now.c.rule_id.in_(rule_ids))
        .distinct()  # As in `latest_points`.
        .subquery()
    )
    in_span = dq_results.c.reference_date.between(spans.c.first_date, spans.c.last_date)
    found = points(connection, POINTS.join(spans, (dq_results.c.rule_id == spans.c.rule_id) & in_span))
    histories: dict[str, list[Point]] = {rule_id: [] for rule_id in rule_ids}
    for point in sorted(found, key=lambda each: each.moment):
        histories[point.rule_id].append(point)
    return {rule_id: history[-limit:] for rule_id, history in histories.items()}


def in_full(connection: Connection, some: Collection[Point]) -> list[Result]:
    keys = [(point.run_id, point.rule_id) for point in some]
    rows = connection.execute(
        select(dq_results).where(
            dq_results.c.run_id.in_({run_id for run_id, _ in keys}),  # SQLite uses no index for the pairs.
            tuple_(dq_results.c.run_id, dq_results.c.rule_id).in_(keys),
        )
    )
    found = {(row["run_id"], row["rule_id"]): Result.model_validate(row) for row in rows.mappings()}
    return [found[key] for key in keys]


def failing_since(connection: Connection, failures: Iterable[Point], audience: Audience) -> dict[str, datetime]:
    """By rule, the reference date of its first failure in sight since it last passed. Not for a table's faults."""
    keys = [(point.run_id, point.rule_id) for point in failures if not point.is_table_fault]
    now, passed, failed = (dq_results.alias() for _ in range(3))

    last_pass = (
        select(passed.c.reference_date)
        .where(passed.c.rule_id == now.c.rule_id, passed.c.status == Status.PASSED)
        .where(passed.c.reference_date < now.c.reference_date)
        .order_by(passed.c.reference_date.desc())
        .limit(1)
        .correlate(now)
    )
    after = func.coalesce(last_pass.scalar_subquery(), _LONG_AGO)
    first = select(failed.c.reference_date).where(failed.c.rule_id == now.c.rule_id, failed.c.reference_date > after)
    # With IN, PostgreSQL would read and sort every failure.
    first = first.where(failed.c.status.not_in([Status.PASSED, Status.SKIPPED])).correlate(now).limit(1)
    if audience.dag_ids is not None:
        first = first.where(select(seen_by(audience)).where(dq_runs.c.run_id == failed.c.run_id).scalar_subquery())
    query = select(now.c.rule_id, first.order_by(failed.c.reference_date).scalar_subquery()).where(
        now.c.run_id.in_({run_id for run_id, _ in keys}), tuple_(now.c.run_id, now.c.rule_id).in_(keys)
    )
    return dict(connection.execute(query).all())


def without_compiling(connection: Connection) -> None:
    """PostgreSQL takes these queries for costly, and would compile them for longer than they run."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.set_config("jit", "off", True)))


def _was_run(results: FromClause) -> ColumnElement[bool]:
    return (results.c.status != Status.SKIPPED) | results.c.metric_value.is_not(None)


def _rule_ids(connection: Connection) -> FromClause:
    """From one id to the next in the index. MariaDB does that by itself, and would cut a recursion short."""
    rule_id = dq_results.alias().c.rule_id
    if connection.dialect.name in MYSQL:
        return select(rule_id).distinct().subquery()
    ids = select(func.min(rule_id).label("rule_id")).cte("ids", recursive=True)
    following: ColumnElement[Any] = select(func.min(rule_id)).where(rule_id > ids.c.rule_id).scalar_subquery()
    return ids.union_all(select(following).where(ids.c.rule_id.is_not(None)))
