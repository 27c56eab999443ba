"""Reading, writing, accepting and pruning the rows of `dq_profiles`.

A profile is a small summary of a table's data, such as its counts of rows and nulls. Monitors find unusual data by
comparing a new profile with earlier ones.
"""

from collections.abc import Iterable
from datetime import datetime
from itertools import takewhile

from sqlalchemy import ColumnElement, Connection, select

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.results.profiles import HISTORY_LENGTH, ProfiledSlice
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.store.tables import dq_profiles

_COLUMNS = dq_profiles.c
_ROWS = select(*(_COLUMNS[name] for name in ProfiledSlice._fields))
_IS_MEASURED = _COLUMNS.accepted_monitor == ""


def read_profiles(connection: Connection, series_key: str, moment: datetime) -> list[ProfiledSlice]:
    """The stored profiles (summaries of a table's data) that monitors compare with at `moment`, oldest first."""
    start = _start_of_history(connection, series_key, moment)
    applies = (_COLUMNS.moment <= moment) | (_COLUMNS.accepted_from <= moment)
    query = _ROWS.where(_COLUMNS.series_key == series_key, applies).order_by(_COLUMNS.moment, _COLUMNS.id)
    return [*map(ProfiledSlice._make, connection.execute(query.where(_COLUMNS.moment >= start) if start else query))]


def _start_of_history(connection: Connection, series_key: str, moment: datetime) -> datetime | None:
    """The time of the oldest profile (summary of data) that monitors need for checking the data of `moment`.

    None means that they need all. Profiles in which something was unusual do not count towards the history's length, so
    a monitor that has failed for months still has the good profiles from before.
    """
    is_good = (_COLUMNS.series_key == series_key) & (_COLUMNS.moment < moment) & _COLUMNS.findings.is_(None)
    query = select(_COLUMNS.moment).where(is_good).order_by(_COLUMNS.moment.desc())
    start: datetime | None = connection.scalar(query.offset(HISTORY_LENGTH - 1).limit(1))
    return start


def write_profiles(connection: Connection, profiles: Iterable[ProfiledSlice]) -> None:
    """Store the profiles (summaries of data) that a run's monitors measured.

    A profile of data that the run checked replaces any stored one. A profile that was measured only to serve as history
    does not.
    """
    by_series: dict[str, list[ProfiledSlice]] = {}
    for each in profiles:
        by_series.setdefault(each.series_key, []).append(each)
    for series_key, new in sorted(by_series.items()):
        of_series = (_COLUMNS.series_key == series_key) & _IS_MEASURED
        is_stored = of_series & _COLUMNS.moment.in_({each.moment for each in new})
        found = connection.execute(select(_COLUMNS.moment, _COLUMNS.findings).where(is_stored))
        stored = {row.moment: row.findings for row in found}
        rows = {}
        for each in new:
            if each.judged_by or each.moment not in stored:
                # `findings` has what each monitor found unusual in this data. If this run had only some of the table's
                # monitors, the stored findings of the others are kept.
                findings = stored[each.moment] = (stored.get(each.moment) or {}) | (each.findings or {})
                failed = {monitor: subjects for monitor, subjects in findings.items() if subjects}
                rows[each.moment] = each._replace(findings=failed or None)._asdict()
        if rows:
            connection.execute(dq_profiles.delete().where(of_series, _COLUMNS.moment.in_(rows)))
            connection.execute(dq_profiles.insert(), [*rows.values()])


def accept_profile(connection: Connection, failure: Result) -> None:
    """Declare normal what a failed monitor found, by storing an accepted copy of that run's row of `dq_profiles`.

    If the same thing was reported on several dates in a row, it counts as normal from the first of them, so that reruns
    of those dates can pass.
    """
    series_key, _, monitor = (failure.series_key or "").partition(":")
    of_series = _COLUMNS.series_key == series_key
    row = connection.execute(_ROWS.where(of_series, _IS_MEASURED, _COLUMNS.judged_by == failure.run_id)).first()
    if not row or monitor not in (row.findings or {}):
        raise UsageError(f"The data that {failure.rule_id!r} failed on has been checked again. Run that monitor again.")
    query = select(_COLUMNS.moment, _COLUMNS.findings).where(of_series, _IS_MEASURED, _COLUMNS.moment <= row.moment)
    newest_first, subjects = connection.execute(query.order_by(_COLUMNS.moment.desc())).all(), {*row.findings[monitor]}
    *_, first = takewhile(lambda each: subjects.intersection((each.findings or {}).get(monitor, ())), newest_first)
    is_replaced = of_series & (_COLUMNS.moment == row.moment) & (_COLUMNS.accepted_monitor == monitor)
    connection.execute(dq_profiles.delete().where(is_replaced))
    connection.execute(
        dq_profiles.insert(), row._asdict() | {"accepted_monitor": monitor, "accepted_from": first.moment}
    )


def unneeded_profiles(connection: Connection, before: datetime) -> list[ColumnElement[bool]]:
    """SQL conditions, one for each monitored history, that match the rows of `dq_profiles` which can be deleted.

    Those are the rows that are too old for any run for `before` or later to compare with.
    """
    keys = connection.scalars(select(_COLUMNS.series_key).where(_COLUMNS.moment < before).distinct()).all()
    starts = {key: _start_of_history(connection, key, before) for key in keys}
    return [(_COLUMNS.series_key == key) & (_COLUMNS.moment < start) for key, start in starts.items() if start]
