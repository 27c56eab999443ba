"""Results across runs. Each query goes by an index to the few rows that it needs, however many there are."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Connection, Executable, FromClause, case, func, select, tuple_

from airflow_dq_provider.results.health import Audience, ResultPoint
from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.results.slices import ANY_SOURCE, in_slice_order, is_table_fault, last_of_each_slice, part_of
from airflow_dq_provider.store.runs import seen_by
from airflow_dq_provider.store.tables import dq_latest_results, dq_results, dq_runs

_LONG_AGO = datetime(1000, 1, 1, tzinfo=UTC)
_WIDENING = 4  # Where reruns leave too few slices, so many times as many results are read.

WITH_RUNS = dq_results.outerjoin(dq_runs, dq_runs.c.run_id == dq_results.c.run_id)
POINTS = (
    select(*(dq_results.c[name] for name in ResultPoint._fields[:-1]), dq_runs.c.dag_id)
    .select_from(WITH_RUNS)
    .where(~dq_results.c.is_trial)
)


def points(connection: Connection, query: Executable) -> list[ResultPoint]:
    return [ResultPoint._make(row) for row in connection.execute(query).all()]


def rule_history(connection: Connection, rule_id: str, audience: Audience, limit: int) -> list[ResultPoint]:
    """One point for each of the latest slices, oldest first."""
    query = POINTS.where(dq_results.c.rule_id == rule_id, seen_by(audience))
    query = query.order_by(dq_results.c.reference_date.desc(), dq_results.c.execution_date.desc())
    most = limit + 1  # The oldest slice may have been read only in part.
    while True:
        found = points(connection, query.limit(most))
        history = in_slice_order(last_of_each_slice(found))
        if len(history) > limit or len(found) < most:
            return history[-limit:]
        most *= _WIDENING


def histories_up_to(connection: Connection, results: Sequence[Result], limit: int) -> dict[str, list[ResultPoint]]:
    """For each of these results of one run, by rule id: its source's latest slices, ending with the result."""
    without_compiling(connection)
    histories = {}
    most = limit
    while results:
        found = _points_up_to(connection, results, most)
        for result in results:
            histories[result.rule_id] = _history_of(result, found[result.rule_id])
        results = [
            each for each in results if len(histories[each.rule_id]) <= limit and len(found[each.rule_id]) > most
        ]
        most *= _WIDENING
    return {rule_id: history[-limit:] for rule_id, history in histories.items()}


def _history_of(result: Result, earlier: list[ResultPoint]) -> list[ResultPoint]:
    own = ResultPoint._make(getattr(result, name, None) for name in ResultPoint._fields)
    others = (each for each in earlier if part_of(each) != part_of(own))
    return [*in_slice_order(last_of_each_slice(others)), own]


def _points_up_to(connection: Connection, results: Sequence[Result], most: int) -> dict[str, list[ResultPoint]]:
    """More than `most` of each rule, where there are as many."""
    now, earlier = dq_results.alias(), dq_results.alias()
    oldest = (
        select(earlier.c.reference_date)
        .where(_is_of_same_source(earlier, now), earlier.c.reference_date <= now.c.reference_date, ~earlier.c.is_trial)
        .order_by(earlier.c.reference_date.desc())
        .offset(most)
        .limit(1)
    )
    first = func.coalesce(oldest.scalar_subquery(), _LONG_AGO).label("first_date")
    spans = (
        select(now.c.rule_id, now.c.table_name, now.c.source_variables, first, now.c.reference_date)
        .where(now.c.run_id == results[0].run_id, now.c.rule_id.in_([result.rule_id for result in results]))
        .distinct()  # It keeps a planner from merging the two steps, and running the first for each row of a rule.
        .subquery()
    )
    in_span = dq_results.c.reference_date.between(spans.c.first_date, spans.c.reference_date)
    found = defaultdict(list)
    for point in points(connection, POINTS.join(spans, _is_of_same_source(dq_results, spans) & in_span)):
        found[point.rule_id].append(point)
    return found


def in_full(connection: Connection, some: Collection[ResultPoint]) -> list[Result]:
    rows = connection.execute(select(dq_results).where(_is_among(dq_results, some)))
    found = {(row["run_id"], row["rule_id"]): Result.model_validate(row) for row in rows.mappings()}
    return [found[point.run_id, point.rule_id] for point in some]


def failing_since(
    connection: Connection, failures: Iterable[ResultPoint], audience: Audience
) -> dict[tuple[str, str], datetime]:
    """By run and rule, the reference date of the first failure in sight since the last pass. Not for table faults."""
    without_compiling(connection)
    now, passed, failed = dq_results.alias(), dq_latest_results.alias(), dq_latest_results.alias()

    last_pass = (
        select(passed.c.reference_date)
        .where(_is_of_same_source(passed, now), passed.c.status == Status.PASSED)
        .where(passed.c.reference_date < now.c.reference_date)
        .order_by(passed.c.reference_date.desc())
        .limit(1)
        .correlate(now)
    )
    after = func.coalesce(last_pass.scalar_subquery(), _LONG_AGO)
    first = select(failed.c.reference_date).where(_is_of_same_source(failed, now), failed.c.reference_date > after)
    # With IN, PostgreSQL would read and sort every failure.
    first = first.where(failed.c.status.not_in([Status.PASSED, Status.SKIPPED])).correlate(now).limit(1)
    first = first.where(failed.c.reference_date < now.c.reference_date).order_by(failed.c.reference_date)
    if audience.dag_ids is not None:
        first = first.where(select(seen_by(audience)).where(dq_runs.c.run_id == failed.c.run_id).scalar_subquery())
    query = select(now.c.run_id, now.c.rule_id, func.coalesce(first.scalar_subquery(), now.c.reference_date))
    query = query.where(_is_among(now, [point for point in failures if not is_table_fault(point)]))
    return {(run_id, rule_id): since for run_id, rule_id, since in connection.execute(query)}


def without_compiling(connection: Connection) -> None:
    """PostgreSQL takes these queries for costly, and would compile them for longer than they run."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.set_config("jit", "off", True)))


def _is_among(results: FromClause, some: Collection[ResultPoint]) -> ColumnElement[bool]:
    of_the_runs = results.c.run_id.in_({point.run_id for point in some})  # SQLite uses no index for the pairs.
    return of_the_runs & tuple_(results.c.run_id, results.c.rule_id).in_([(each.run_id, each.rule_id) for each in some])


def _is_of_same_source(earlier: FromClause, result: FromClause) -> ColumnElement[bool]:
    """The same rule judged the same table and source, in whatever partition."""
    is_of_table = func.lower(earlier.c.table_name) == func.lower(result.c.table_name)
    is_of_source = earlier.c.source_variables.in_([result.c.source_variables, ANY_SOURCE])
    # Nearly all of a rule's results meet these. Outside a CASE, PostgreSQL expects few to, and avoids the index.
    return (earlier.c.rule_id == result.c.rule_id) & case((is_of_table & is_of_source, 1)).is_not(None)
