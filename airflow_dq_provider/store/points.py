"""Queries of results across runs, most of which give a `ResultPoint`: the columns that lists and charts need.

The queries are written to find their rows through indexes, because a store may hold millions of results.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    FromClause,
    Select,
    String,
    case,
    column,
    func,
    select,
    tuple_,
)

from airflow_dq_provider.results.health import Audience, Definition, ResultPoint
from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.results.slices import ANY_SOURCE, in_slice_order, is_table_fault, last_of_each_slice, part_of
from airflow_dq_provider.store.database import rows_of, table_of
from airflow_dq_provider.store.runs import seen_by
from airflow_dq_provider.store.tables import dq_latest_results, dq_results, dq_runs

_LONG_AGO = datetime(1000, 1, 1, tzinfo=UTC)
# A rule's history shows one result for each partition or date, but reruns store several. If the rows that were read
# cover too few partitions or dates, the query is repeated with its row limit multiplied by this.
_WIDENING = 4
_POINTS_IN_A_QUERY = 5000

WITH_RUNS = dq_results.outerjoin(dq_runs, dq_runs.c.run_id == dq_results.c.run_id)
# The query for a `ResultPoint` of every result that is not from a trial. Callers narrow it.
POINTS = (
    select(*(dq_results.c[name] for name in ResultPoint._fields[:-1]), dq_runs.c.dag_id)
    .select_from(WITH_RUNS)
    .where(~dq_results.c.is_trial)
)


def points(connection: Connection, query: Executable) -> list[ResultPoint]:
    return [ResultPoint._make(row) for row in connection.execute(query).all()]


def rule_history(connection: Connection, rule_id: str, audience: Audience, limit: int) -> list[ResultPoint]:
    """A rule's history: its last result on each of its latest `limit` partitions or dates, oldest first."""
    query = POINTS.where(dq_results.c.rule_id == rule_id, seen_by(audience))
    query = query.order_by(dq_results.c.reference_date.desc(), dq_results.c.execution_date.desc())
    # Ask for one partition or date more than is needed, because the row limit may cut off some reruns of the oldest
    # one.
    row_limit = limit + 1
    while True:
        found = points(connection, query.limit(row_limit))
        history = in_slice_order(last_of_each_slice(found))
        if len(history) > limit or len(found) < row_limit:
            return history[-limit:]
        row_limit *= _WIDENING


def histories_up_to(connection: Connection, results: Sequence[Result], limit: int) -> dict[str, list[ResultPoint]]:
    """For each of one run's `results`, the rule's history up to that result, by rule id.

    A history has one result for each of the latest `limit` partitions or dates of the same table and source variables.
    It ends with the given result itself.
    """
    without_compiling(connection)
    histories = {}
    row_limit = limit
    while results:
        found = _points_up_to(connection, results, row_limit)
        for result in results:
            histories[result.rule_id] = _history_of(result, found[result.rule_id])
        results = [
            each for each in results if len(histories[each.rule_id]) <= limit and len(found[each.rule_id]) > row_limit
        ]
        row_limit *= _WIDENING
    return {rule_id: history[-limit:] for rule_id, history in histories.items()}


def _history_of(result: Result, earlier: list[ResultPoint]) -> list[ResultPoint]:
    own_point = ResultPoint._make(getattr(result, name, None) for name in ResultPoint._fields)
    own_part = part_of(own_point)
    others = [each for each in earlier if part_of(each) != own_part]
    if len({each.reference_date for each in others}) == len(set(map(part_of, others))) == len(others):
        # No partition or date was checked twice, as is usual, so sorting by reference date is enough.
        return [*sorted(others, key=lambda each: each.reference_date), own_point]
    return [*in_slice_order(last_of_each_slice(others)), own_point]


def _points_up_to(connection: Connection, results: Sequence[Result], row_limit: int) -> dict[str, list[ResultPoint]]:
    """For each of `results`, the same rule's results on the same table up to that reference date, by rule id.

    Only the latest are read, and only those with matching source variables. A rule gets more than `row_limit` results
    if so many exist, which tells the caller that there may be older ones.
    """
    current, earlier = dq_results.alias(), dq_results.alias()
    oldest = (
        select(earlier.c.reference_date)
        .where(
            _is_of_same_source(earlier, current),
            earlier.c.reference_date <= current.c.reference_date,
            ~earlier.c.is_trial,
        )
        .order_by(earlier.c.reference_date.desc())
        .offset(row_limit)
        .limit(1)
    )
    first = func.coalesce(oldest.scalar_subquery(), _LONG_AGO).label("first_date")
    spans = (
        select(current.c.rule_id, current.c.table_name, current.c.source_variables, first, current.c.reference_date)
        .where(current.c.run_id == results[0].run_id, current.c.rule_id.in_([result.rule_id for result in results]))
        # DISTINCT stops the planner from inlining this subquery, and running it once for each result of a rule.
        .distinct()
        .subquery()
    )
    in_span = dq_results.c.reference_date.between(spans.c.first_date, spans.c.reference_date)
    found = defaultdict(list)
    for point in points(connection, POINTS.join(spans, _is_of_same_source(dq_results, spans) & in_span)):
        found[point.rule_id].append(point)
    return found


def in_full(connection: Connection, wanted: Sequence[ResultPoint]) -> list[Result]:
    """Read the complete `Result` for each of these abridged results, in the same order. `groups` is not filled in."""
    queries = _narrowed(connection, select(dq_results), wanted)
    rows = (row for query in queries for row in rows_of(connection, query))
    found = {(row["run_id"], row["rule_id"]): Result.model_validate(row) for row in rows}
    return [found[point.run_id, point.rule_id] for point in wanted]


def definitions(connection: Connection, wanted: Sequence[ResultPoint]) -> list[Definition]:
    """For each of the `wanted` results, how its rule was defined when it ran, in no particular order."""
    queries = _narrowed(connection, select(*(dq_results.c[name] for name in Definition._fields)), wanted)
    return [Definition._make(row) for query in queries for row in connection.execute(query).all()]


def _narrowed(connection: Connection, query: Select[Any], wanted: Sequence[ResultPoint]) -> Iterator[Select[Any]]:
    """Restrict a query of `dq_results` to the `wanted` results, split into several queries if they are many."""
    for at in range(0, len(wanted), _POINTS_IN_A_QUERY):
        keys = [(point.run_id, point.rule_id) for point in wanted[at : at + _POINTS_IN_A_QUERY]]
        asked = table_of(connection, keys, column("run_id", String), column("rule_id", String))
        is_asked = (dq_results.c.run_id == asked.c.run_id) & (dq_results.c.rule_id == asked.c.rule_id)
        yield query.join_from(asked, dq_results, is_asked)


def recent_trials(
    connection: Connection, rule_id: str, audience: Audience, since: datetime, limit: int
) -> list[Result]:
    """A rule's results in trial runs since `since`, newest first.

    A trial is a run with substituted rules or data, such as the web form's button "Try it" starts.
    """
    trials = select(dq_runs.c.run_id).where(dq_runs.c.is_trial, dq_runs.c.started_at >= since, seen_by(audience))
    query = select(dq_results).where(dq_results.c.run_id.in_(trials), dq_results.c.rule_id == rule_id)
    query = query.where(dq_results.c.is_trial).order_by(dq_results.c.execution_date.desc()).limit(limit)
    return [*map(Result.model_validate, rows_of(connection, query))]


def failing_since(
    connection: Connection, failures: Iterable[ResultPoint], audience: Audience
) -> dict[tuple[str, str], datetime]:
    """For each failure, the reference date at which its streak of failures began, by (run id, rule id).

    That is the date of the first failure since the rule's last pass, among the failures that `audience` may see.
    Built-in checks of a whole table, such as `orders:empty`, are left out.
    """
    without_compiling(connection)
    current, passed, failed = dq_results.alias(), dq_latest_results.alias(), dq_latest_results.alias()

    last_pass = (
        select(passed.c.reference_date)
        .where(_is_of_same_source(passed, current), passed.c.status == Status.PASSED)
        .where(passed.c.reference_date < current.c.reference_date)
        .order_by(passed.c.reference_date.desc())
        .limit(1)
        .correlate(current)
    )
    after = func.coalesce(last_pass.scalar_subquery(), _LONG_AGO)
    first = select(failed.c.reference_date).where(_is_of_same_source(failed, current), failed.c.reference_date > after)
    # NOT IN is deliberate: with `IN ('failed', 'error')`, PostgreSQL would read and sort every failure.
    first = first.where(failed.c.status.not_in([Status.PASSED, Status.SKIPPED])).correlate(current).limit(1)
    first = first.where(failed.c.reference_date < current.c.reference_date).order_by(failed.c.reference_date)
    if audience.dag_ids is not None:
        first = first.where(select(seen_by(audience)).where(dq_runs.c.run_id == failed.c.run_id).scalar_subquery())
    query = select(
        current.c.run_id, current.c.rule_id, func.coalesce(first.scalar_subquery(), current.c.reference_date)
    )
    query = query.where(_is_among(current, [point for point in failures if not is_table_fault(point)]))
    return {(run_id, rule_id): since for run_id, rule_id, since in connection.execute(query)}


def without_compiling(connection: Connection) -> None:
    """Turn off PostgreSQL's JIT for this transaction, as compiling our queries takes longer than running them."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.set_config("jit", "off", True)))


def _is_among(results: FromClause, wanted: Collection[ResultPoint]) -> ColumnElement[bool]:
    # SQLite uses no index for an IN of pairs, so the run ids are also matched by themselves.
    of_the_runs = results.c.run_id.in_({point.run_id for point in wanted})
    return of_the_runs & tuple_(results.c.run_id, results.c.rule_id).in_(
        [(each.run_id, each.rule_id) for each in wanted]
    )


def _is_of_same_source(earlier: FromClause, result: FromClause) -> ColumnElement[bool]:
    """The SQL condition that two results have the same rule, table and source variables, in any partition.

    An `earlier` result that has no variables matches whatever variables `result` has.
    """
    is_of_table = func.lower(earlier.c.table_name) == func.lower(result.c.table_name)
    is_of_source = earlier.c.source_variables.in_([result.c.source_variables, ANY_SOURCE])
    # Nearly all of a rule's results match the table and the source variables. PostgreSQL would expect few to, and so
    # avoid the index on the rule id. The CASE hides these two conditions from its planner.
    return (earlier.c.rule_id == result.c.rule_id) & case((is_of_table & is_of_source, 1)).is_not(None)
