"""Reading the current state of each rule, which is its latest result on the newest data that it has checked."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Select,
    String,
    column,
    func,
    select,
    true,
    union_all,
)

from airflow_dq_provider.results.health import Audience, ResultPoint
from airflow_dq_provider.results.result import Status
from airflow_dq_provider.results.rule_results import TABLE_FAULTS
from airflow_dq_provider.results.slices import is_table_fault, newest_of_each_source
from airflow_dq_provider.store.database import table_of
from airflow_dq_provider.store.points import POINTS, points, without_compiling
from airflow_dq_provider.store.runs import TASK, seen_by
from airflow_dq_provider.store.slices import each_value_of, may_count, spellings_of
from airflow_dq_provider.store.tables import dq_results, dq_runs

# A reference date that is more than this far in the future is probably a typo. Its results are ignored until the date
# is this close.
_FURTHEST_FUTURE = timedelta(days=1)
_RUNS_LOOKED_BACK = timedelta(days=31)
# A rule may run on several sources, such as one table with `region=eu` and with `region=us`. The source with the rule's
# newest data is always reported. Another is reported if the rule, or a built-in check such as `orders:empty`, failed or
# had an error there within this time. Without the limit, a source that is no longer checked would show as failing for
# ever.
_SOURCES_LOOKED_BACK = timedelta(days=40)
_SOURCES_IN_A_QUERY = 5000
# Up to this many rules are looked up one by one in a run. For more, reading all of the run's results is faster.
_MOST_RULES_LOOKED_UP = 200

_SOURCE = ("rule_id", "table_name", "source_variables")


def latest_points(
    connection: Connection, rule_id: str | None = None, table_name: str | None = None
) -> list[ResultPoint]:
    """Each rule's latest result on its newest data, and on each other source where the rule failed lately.

    A source here is a table together with its variables, such as `region=eu`.

    With `rule_id`, only that rule's results are read. With `table_name`, only those of the rules that have run on that
    table are read, and each rule's latest result on the table is included even if the rule has a newer one elsewhere.
    The id of a built-in check such as `orders:empty` stands for its table, because a later result of any of the table's
    rules can show that its failure is over.
    """
    without_compiling(connection)
    found = [] if rule_id is None else _newest_of(connection, [(rule_id,)])
    table_name = next((each.table_name for each in found if is_table_fault(each)), table_name)
    is_asked_for: ColumnElement[bool]
    if table_name is not None:
        spellings = spellings_of(connection, table_name)
        found, is_asked_for = _newest_of_table(connection, spellings), dq_results.c.table_name.in_(spellings)
    elif rule_id is not None:
        is_asked_for = dq_results.c.rule_id == rule_id
    else:
        found, is_asked_for = _newest_points(connection, each_value_of(connection, "rule_id")), true()
    known = {(point.rule_id, point.table_name, point.source_variables) for point in found}
    found += _newest_of(connection, list(_sources_that_failed(connection, known, is_asked_for) - known))
    return newest_of_each_source(found)


def as_seen_by(connection: Connection, latest: Sequence[ResultPoint], audience: Audience) -> list[ResultPoint]:
    """The results in `latest` that a user may see, with stand-ins for those from DAGs that the user may not read.

    A stand-in is the rule's newest result among the last runs of the tasks that the user may read.
    """
    seen = [point for point in latest if audience.sees(point.dag_id)]
    if len(seen) == len(latest):
        return seen
    rule_ids = {point.rule_id for point in latest}
    query = POINTS.where(dq_results.c.run_id.in_(_last_of_each_task(audience)), may_count(dq_results))
    if len(rule_ids) <= _MOST_RULES_LOOKED_UP:
        query = query.where(dq_results.c.rule_id.in_(rule_ids))
    return newest_of_each_source([*(each for each in points(connection, query) if each.rule_id in rule_ids), *seen])


def _newest_of_table(connection: Connection, spellings: Sequence[str]) -> list[ResultPoint]:
    """For each rule that has run on a table: its newest result there, and its newest result on any table.

    The two differ if the rule was moved to another table, or names its table with a variable, as in `${env}.orders`.
    """
    if not spellings:
        return []
    tables = table_of(connection, [(name,) for name in spellings], column("table_name", String))
    ran = each_value_of(connection, "rule_id", each_value_of(connection, "source_variables", tables))
    pairs = connection.execute(select(ran.c.rule_id, ran.c.table_name).where(ran.c.rule_id.is_not(None)).distinct())
    on_the_table = {tuple(row) for row in pairs}
    found = _newest_of(connection, list({(rule_id,) for rule_id, _ in on_the_table}))
    return found + _newest_of(connection, list(on_the_table - {(each.rule_id, each.table_name) for each in found}))


def _newest_of(connection: Connection, wanted: Sequence[tuple[str, ...]]) -> list[ResultPoint]:
    """The newest results for each of `wanted`: a rule id, which a table's name and source variables may follow."""
    found = []
    for at in range(0, len(wanted), _SOURCES_IN_A_QUERY):
        columns = (column(name, String) for name in _SOURCE[: len(wanted[0])])
        found += _newest_points(connection, table_of(connection, wanted[at : at + _SOURCES_IN_A_QUERY], *columns))
    return found


def _newest_points(connection: Connection, asked: FromClause) -> list[ResultPoint]:
    """For each row of `asked`, the result with the latest reference date, and later reruns of the same partition.

    `asked` has the column `rule_id`, and may also have `table_name` and `source_variables`.
    """
    candidate, newest = dq_results.alias(), dq_results.alias()
    latest_run = (
        select(candidate.c.run_id)
        .where(
            *(candidate.c[each.name] == each for each in asked.c), may_count(candidate), _is_not_in_future(candidate)
        )
        .order_by(candidate.c.reference_date.desc(), candidate.c.execution_date.desc())
        .limit(1)
    )
    # DISTINCT stops the query planner from inlining this subquery, and running it once for each result of a rule.
    latest = select(asked.c.rule_id, latest_run.scalar_subquery().label("run_id")).distinct().subquery()
    slices = (
        select(newest.c.run_id, newest.c.rule_id, newest.c.partition_value, newest.c.execution_date)
        .join_from(latest, newest, (newest.c.run_id == latest.c.run_id) & (newest.c.rule_id == latest.c.rule_id))
        .distinct()
        .cte("slices")
    )
    is_latest = (dq_results.c.run_id == slices.c.run_id) & (dq_results.c.rule_id == slices.c.rule_id)
    is_rerun = (
        (dq_results.c.partition_value == slices.c.partition_value)
        & (dq_results.c.rule_id == slices.c.rule_id)
        & (dq_results.c.execution_date > slices.c.execution_date)
    )
    reruns = POINTS.join(slices, is_rerun).where(may_count(dq_results))
    return points(connection, union_all(POINTS.join(slices, is_latest), reruns))


def _sources_that_failed(
    connection: Connection, known: Collection[tuple[str, ...]], is_asked_for: ColumnElement[bool]
) -> set[tuple[str, ...]]:
    """The (rule id, table, source variables) of each failure or error of the last 40 days.

    If a built-in check such as `orders:empty` failed, the other rules that ran on that table with those variables are
    included too, because a later result of any of them shows that the failure is over.
    """
    results = dq_results.c
    sources = select(*(results[name] for name in _SOURCE)).distinct()
    is_recent = results.execution_date >= datetime.now(UTC) - _SOURCES_LOOKED_BACK
    failures = sources.where(results.status.in_([Status.FAILED, Status.ERROR]), is_recent, ~results.is_trial)
    failed = {tuple(row) for row in connection.execute(failures.where(is_asked_for))}
    checked = {table for rule_id, table, _ in known if not _is_id_of_table_fault(rule_id)}
    faulty = {(table, source) for rule_id, table, source in failed.union(known) if _is_id_of_table_fault(rule_id)}
    for table, source in faulty:
        if source or table not in checked:
            of_source = sources.where(results.table_name == table, results.source_variables == source)
            failed |= {tuple(row) for row in connection.execute(of_source)}
    return failed


def _is_id_of_table_fault(rule_id: str) -> bool:
    return rule_id.rpartition(":")[2] in TABLE_FAULTS


def _last_of_each_task(audience: Audience) -> Select[Any]:
    """A query for the ids of each task's last run and of its run with the latest reference date.

    Runs with different source variables, such as `region=eu`, are ranked separately. Only runs of the last 31 days
    count, and only if they have a verdict and `audience` may see them.
    """
    started, group = dq_runs.c.started_at, (*TASK, dq_runs.c.source_variables)
    age = func.row_number().over(partition_by=group, order_by=started.desc())
    age_of_data = func.row_number().over(partition_by=group, order_by=(dq_runs.c.reference_date.desc(), started.desc()))
    has_verdict = dq_runs.c.finished_at.is_not(None) & dq_runs.c.error.is_(None) & ~dq_runs.c.is_trial
    runs = (
        select(dq_runs.c.run_id, age.label("age"), age_of_data.label("age_of_data"))
        .where(
            seen_by(audience), started >= datetime.now(UTC) - _RUNS_LOOKED_BACK, has_verdict, _is_not_in_future(dq_runs)
        )
        .subquery()
    )
    return select(runs.c.run_id).where((runs.c.age == 1) | (runs.c.age_of_data == 1))


def _is_not_in_future(rows: FromClause) -> ColumnElement[bool]:
    return rows.c.reference_date < datetime.now(UTC) + _FURTHEST_FUTURE
