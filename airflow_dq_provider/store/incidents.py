"""How long failures lasted."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import groupby

from sqlalchemy import ColumnElement, Connection, func, select

from airflow_dq_provider.model.health import EVERYONE, Incident, Period, Point
from airflow_dq_provider.model.outcomes import TABLE_FAULTS
from airflow_dq_provider.model.result import Status
from airflow_dq_provider.store.points import POINTS, failing_since, points
from airflow_dq_provider.store.tables import dq_results

_BAD = (Status.FAILED, Status.ERROR)
_RULES_IN_A_QUERY = 500


def incidents_in(connection: Connection, period: Period) -> list[Incident]:
    """Those with a failure in the period. One that began before it counts from its real beginning."""
    results = dq_results.c
    within = (results.reference_date >= period.start) & (results.reference_date < period.bounds[-1])
    in_order = POINTS.where(within).order_by(results.rule_id, results.reference_date, results.execution_date)
    is_fault = results.expectation_type.in_(TABLE_FAULTS.values())

    # Only a failure and the result after it matter, and most results are neither.
    order = results.reference_date, results.execution_date
    before = func.lag(results.status).over(partition_by=results.rule_id, order_by=order).label("before")
    judged = select(results.run_id, results.rule_id, results.status, before)
    steps = judged.where(within, ~is_fault, results.status != Status.SKIPPED).subquery()
    is_step = (steps.c.run_id == results.run_id) & (steps.c.rule_id == results.rule_id)
    turns = points(connection, in_order.join(steps, is_step).where(steps.c.status.in_(_BAD) | steps.c.before.in_(_BAD)))
    of_rules = [list(its) for _, its in groupby(turns, lambda point: point.rule_id)]
    began: dict[str, datetime] = {}
    for at in range(0, len(of_rules), _RULES_IN_A_QUERY):
        began |= failing_since(connection, (its[0] for its in of_rules[at : at + _RULES_IN_A_QUERY]), EVERYONE)
    found = [incident for its in of_rules for incident in _incidents(its, began[its[0].rule_id])]

    faults = points(connection, in_order.where(is_fault))
    was_judged = within & ~is_fault & results.status.in_([Status.PASSED, Status.FAILED])
    return [*found, *_table_incidents(connection, faults, was_judged)] if faults else found


def _table_incidents(
    connection: Connection, faults: list[Point], was_judged: ColumnElement[bool]
) -> Iterator[Incident]:
    """A table's fault has no result when it is gone, so any run that judged the table without it is a pass."""
    results, checks = dq_results.c, defaultdict(list)
    query = select(results.table_name, results.run_id, results.reference_date, results.execution_date)
    for table_name, *run in connection.execute(query.where(was_judged).distinct()):
        checks[table_name.lower()].append(run)
    for _, its in groupby(faults, lambda point: point.rule_id):
        failures = {point.run_id: point for point in its}
        first = next(iter(failures.values()))
        passes = {
            run_id: first._replace(run_id=run_id, status=Status.PASSED, reference_date=date, execution_date=executed)
            for run_id, date, executed in checks[first.table_name.lower()]
        }
        yield from _incidents(
            sorted((passes | failures).values(), key=lambda point: point.moment), first.reference_date
        )


def _incidents(history: list[Point], first_began: datetime | None) -> Iterator[Incident]:
    failures: list[Point] = []
    for point in history:
        if point.is_bad:
            failures.append(point)
        elif failures:
            began = first_began or failures[0].reference_date
            # Mended for the same reference date, it took as long as lay between the two runs.
            length = point.reference_date - began or point.execution_date - failures[0].execution_date
            yield Incident(failures[-1], max(length, timedelta()))
            failures, first_began = [], None
    if failures:
        yield Incident(failures[-1], None)
