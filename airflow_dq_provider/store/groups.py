"""Writing and reading `dq_groups`, the results of each group of a rule with `group_by`."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, cast

from sqlalchemy import ColumnElement, Connection, select

from airflow_dq_provider.results.groups import MOST_GROUPS, Group
from airflow_dq_provider.results.history import GroupSighting, SeriesPoint
from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.store.database import rows_of
from airflow_dq_provider.store.tables import dq_earlier_values, dq_groups

_ROWS_AN_INSERT = 10_000
# These fields of a rule's result are copied into each of its rows of `dq_groups`, so that a group's history can be read
# through one index, without a join.
_COPIED_FROM_RESULT = ("run_id", "rule_id", "reference_date", "execution_date", "partition_value")
_FIELDS = [dq_groups.c.group_key.label(name) if name == "key" else dq_groups.c[name] for name in Group.__annotations__]


def replace_groups(connection: Connection, report: Report, staying: Collection[str]) -> None:
    """Replace the run's rows of `dq_groups` with the report's. The rows of the rule ids in `staying` are kept."""
    connection.execute(dq_groups.delete().where(_is_of(report.run_id), dq_groups.c.rule_id.not_in(staying)))
    for result in report.results:
        groups = result.groups or []
        for start in range(0, len(groups), _ROWS_AN_INSERT):
            shared = {name: getattr(result, name) for name in _COPIED_FROM_RESULT} | {"is_trial": report.run.is_trial}
            batch = enumerate(groups[start : start + _ROWS_AN_INSERT], start)
            rows = [{**group, **shared, "group_key": group["key"], "ordinal": place} for place, group in batch]
            connection.execute(dq_groups.insert(), rows)


def with_groups(connection: Connection, run_id: str, rows: Sequence[dict[str, Any]]) -> Sequence[dict[str, Any]]:
    """A run's rows of `dq_results`, with the worst groups of each `group_by` rule added under the key `groups`."""
    if not any("group_by" in row["kwargs"] for row in rows):
        return rows
    query = select(dq_groups.c.rule_id, *_FIELDS).where(_is_of(run_id), dq_groups.c.ordinal < MOST_GROUPS)
    groups = defaultdict(list)
    for group in rows_of(connection, query.order_by(dq_groups.c.ordinal)):
        groups[group.pop("rule_id")].append(group)
    return [{**row, "groups": groups.get(row["rule_id"])} for row in rows]


def with_worst_groups(connection: Connection, result: Result, limit: int) -> Result:
    query = select(*_FIELDS).where(_is_of(result.run_id), dq_groups.c.rule_id == result.rule_id)
    groups = rows_of(connection, query.order_by(dq_groups.c.ordinal).limit(limit))
    return result.model_copy(update={"groups": groups or None})


def failed_groups(connection: Connection, result: Result) -> list[Group]:
    query = select(*_FIELDS).where(_is_of(result.run_id), dq_groups.c.rule_id == result.rule_id)
    query = query.where(dq_groups.c.status == Status.FAILED).order_by(dq_groups.c.ordinal)
    return cast(list[Group], rows_of(connection, query))


def sightings(connection: Connection, run_id: str, rule_id: str) -> list[GroupSighting]:
    groups = dq_groups.c
    failed = (groups.status == Status.FAILED) & ~groups.is_warning_only
    query = select(groups.series_key, groups.group_key, groups.row_count, failed)
    query = query.where(_is_of(run_id), groups.rule_id == rule_id, groups.series_key.is_not(None))
    return [*map(GroupSighting._make, connection.execute(query))]


def earlier_sightings(connection: Connection, point: SeriesPoint) -> list[GroupSighting]:
    """The groups that a trend rule with `group_by` found in the old partition that `point` is about.

    No run checked that partition: it was only measured afterwards, to give a new rule some history. Its groups are
    therefore in `dq_earlier_values`, and none has failed.
    """
    values = dq_earlier_values.c
    query = select(values.series_key, values.group_key, values.row_count).where(
        values.run_id == point.run_id,
        values.rule_id == point.rule_id,
        values.partition_value == point.partition_value,
        values.row_count.is_not(None),
    )
    return [GroupSighting._make((*row, False)) for row in connection.execute(query)]


def _is_of(run_id: str) -> ColumnElement[bool]:
    return dq_groups.c.run_id == run_id
