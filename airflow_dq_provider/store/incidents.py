"""Incidents for the scorecard: each streak of failures of a rule, and the time until the rule passed again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

from sqlalchemy import Connection, case, func, select

from airflow_dq_provider.results.health import EVERYONE, Incident, Period, ResultPoint
from airflow_dq_provider.results.result import Status
from airflow_dq_provider.results.rule_results import TABLE_FAULTS
from airflow_dq_provider.results.slices import ANY_SOURCE, in_slice_order, is_table_fault, part_of
from airflow_dq_provider.rules.null_partition import id_in_null_partition
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.rules.rulebook import id_on_table
from airflow_dq_provider.store.database import rows_of
from airflow_dq_provider.store.mutes import open_mutes
from airflow_dq_provider.store.points import POINTS, failing_since, points
from airflow_dq_provider.store.rules import read_rules
from airflow_dq_provider.store.slices import may_count, spellings_of
from airflow_dq_provider.store.tables import dq_replaced_failures, dq_results

_BAD = (Status.FAILED, Status.ERROR)
_RULES_IN_A_QUERY = 500
_IS_FAULT = dq_results.c.expectation_type.in_(TABLE_FAULTS.values())


def incidents_in(connection: Connection, period: Period) -> list[Incident]:
    """The incidents (streaks of failures of one rule) that have a failure in the period.

    An incident that began before the period is timed from its real start.
    """
    replaced = _replaced_failures(connection, period)
    found = [
        *_of_rules(connection, period, [each for each in replaced if not is_table_fault(each)]),
        *_of_table_faults(connection, period, list(filter(is_table_fault, replaced))),
    ]
    disabled = [rule for rule in read_rules(connection) if not rule.enabled]

    @cache
    def disabled_ids(table_name: str) -> set[str]:
        """The ids that the disabled rules have in this table's results, also on rows whose partition is null."""
        in_sets = (id_on_table(table_name, rule.rule_id) for rule in disabled if rule.rule_set)
        ids = {*(rule.rule_id for rule in disabled), *in_sets}
        return ids | set(map(id_in_null_partition, ids))

    def is_disabled(point: ResultPoint) -> bool:
        return point.rule_id in disabled_ids(point.table_name)

    # Leave out an open incident of a rule that is now disabled: the rule has not recovered, but no longer fails either.
    found = [each for each in found if each.duration is not None or not is_disabled(each.last_failure)]
    mutes = open_mutes(connection).values()

    def is_muted(point: ResultPoint) -> bool:
        return any(mute.covers(point.rule_id, point.table_name) for mute in mutes)

    return [replace(each, is_muted=each.duration is None and is_muted(each.last_failure)) for each in found]


def _replaced_failures(connection: Connection, period: Period) -> list[ResultPoint]:
    """The period's failures that a later attempt of the same run has replaced, as when a task was cleared."""
    date = dq_replaced_failures.c.reference_date
    rows = rows_of(connection, select(dq_replaced_failures).where(date >= period.start, date < period.bounds[-1]))
    return [ResultPoint._make(map(row.get, ResultPoint._fields)) for row in rows]


def _of_rules(connection: Connection, period: Period, replaced: list[ResultPoint]) -> Iterator[Incident]:
    results = dq_results.c
    source = results.rule_id, func.lower(results.table_name).label("table_key"), results.source_variables
    first_date = func.min(results.reference_date).over(partition_by=(*source, results.partition_value))
    slice_date = case((results.partition_value.is_(None), results.reference_date), else_=first_date)
    judged = (
        select(*source, results.run_id, results.status, results.execution_date, slice_date.label("slice_date"))
        .where(results.reference_date >= period.start, results.reference_date < period.bounds[-1])
        .where(~_IS_FAULT, ~results.is_trial, results.status != Status.SKIPPED)
        .subquery()
    ).c

    # An incident is a streak of failures. Only three kinds of result can start, continue or end one: a rule's first
    # result on a table in the period, a failure, and the result after a failure. The query returns only those, which
    # skips most results.
    before = func.lag(judged.status).over(
        partition_by=(judged.rule_id, judged.table_key, judged.source_variables),
        order_by=(judged.slice_date, judged.execution_date),
    )
    steps = select(judged.run_id, judged.rule_id, judged.status, before.label("before")).subquery()
    is_step = (steps.c.run_id == results.run_id) & (steps.c.rule_id == results.rule_id)
    matters = steps.c.before.is_(None) | steps.c.status.in_(_BAD) | steps.c.before.in_(_BAD)
    if replaced:  # Read all results of a rule whose failure a rerun replaced, as any pass may end that failure.
        kept = dq_replaced_failures.c
        matters |= steps.c.rule_id.in_(select(kept.rule_id).where(kept.reference_date >= period.start))
    turns = points(connection, POINTS.join(steps, is_step).where(matters))
    histories = list(_by_source([*turns, *replaced]))
    opening_failures = [history[0] for history in histories if history[0].is_bad]
    began: dict[tuple[str, str], datetime] = {}
    for at in range(0, len(opening_failures), _RULES_IN_A_QUERY):
        began |= failing_since(connection, opening_failures[at : at + _RULES_IN_A_QUERY], EVERYONE)
    for history in histories:
        yield from _incidents(history, began.get((history[0].run_id, history[0].rule_id)))


def _of_table_faults(connection: Connection, period: Period, replaced: list[ResultPoint]) -> Iterator[Incident]:
    """The incidents (streaks of failures) of the built-in checks of a whole table, such as `orders:empty`.

    These checks store no result when they pass, so any run that judged the table without such a failure counts as a
    pass.
    """
    results = dq_results.c
    before_period_end = results.reference_date < period.bounds[-1]
    in_period = select(results.rule_id).where(_IS_FAULT, results.reference_date >= period.start, before_period_end)
    fields = ("run_id", "reference_date", "execution_date", "partition_value", "source_variables")
    # The rule ids are made distinct in Python, because with DISTINCT MariaDB would read every result.
    rule_ids = set(connection.scalars(in_period))
    for rule_id in sorted(rule_ids.union(each.rule_id for each in replaced)):
        stored = points(connection, POINTS.where(results.rule_id == rule_id, before_period_end))
        if not (failures := [*stored, *(each for each in replaced if each.rule_id == rule_id)]):
            continue
        first, failed_runs = in_slice_order(failures)[0], {each.run_id for each in stored}
        checks = select(*(results[name] for name in fields)).distinct()
        checks = checks.where(results.table_name.in_(spellings_of(connection, first.table_name)), before_period_end)
        checks = checks.where(may_count(dq_results), results.status != Status.ERROR)
        passes = {
            row.run_id: first._replace(status=Status.PASSED, **row._asdict())
            for row in connection.execute(checks)
            if row.run_id not in failed_runs
        }
        for history in _by_source([*passes.values(), *failures]):
            yield from (each for each in _incidents(history) if each.last_failure.reference_date >= period.start)


def _by_source(found: Iterable[ResultPoint]) -> Iterator[list[ResultPoint]]:
    """Split results into one list for each rule, table and set of source variables, such as `region=eu`.

    Each list has the oldest data first. Results that have no variables become the start of the list of the next new set
    of variables that appears.
    """
    of_rules: dict[tuple[str, str], dict[str, list[ResultPoint]]] = defaultdict(dict)
    for point in in_slice_order(found):
        sources = of_rules[point.rule_id, table_key(point.table_name)]
        if point.source_variables not in sources:
            sources[point.source_variables] = sources.pop(ANY_SOURCE, [])
        sources[point.source_variables].append(point)
    for key in sorted(of_rules):
        yield from of_rules[key].values()


def _incidents(history: list[ResultPoint], first_began: datetime | None = None) -> Iterator[Incident]:
    """An incident for each streak of failures in `history`, which has one rule's results on one table, oldest first.

    If the history opens with a streak, `first_began` is when that streak really began, which may be before the history.
    """
    failures: list[ResultPoint] = []
    for point in history:
        if point.is_bad:
            failures.append(point)
        elif failures:
            first = failures[0]
            began = min(first_began or first.reference_date, first.reference_date)
            # If the same partition or date failed and then passed in a rerun, the time to recover is the time between
            # the two runs. Otherwise it is the time between the reference dates.
            is_mended_in_place = began == first.reference_date and part_of(point) == part_of(first)
            length = point.execution_date - first.execution_date if is_mended_in_place else point.reference_date - began
            yield Incident(failures[-1], max(length, timedelta()))
            failures, first_began = [], None
    if failures:
        yield Incident(failures[-1], None)
