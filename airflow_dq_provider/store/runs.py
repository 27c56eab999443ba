"""Writing and reading runs and their results, and telling a run that is still going from one whose process has died.

A retry starts a new attempt of the same run. Only the current attempt may end the run, or begin extra runs for earlier
dates.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import uuid4

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, Table, func, select, true

from airflow_dq_provider.common.errors import SupersededError
from airflow_dq_provider.common.processes import has_ended, this_machine
from airflow_dq_provider.results.health import Audience
from airflow_dq_provider.results.result import Result, Sample, TableStats
from airflow_dq_provider.results.run import WINDOW_RUN_ID, Ending, Report, Run, RunStatus
from airflow_dq_provider.store.columns import record_columns
from airflow_dq_provider.store.database import rows_of
from airflow_dq_provider.store.groups import replace_groups, with_groups
from airflow_dq_provider.store.profiles import write_profiles
from airflow_dq_provider.store.tables import (
    dq_earlier_values,
    dq_errors,
    dq_replaced_failures,
    dq_results,
    dq_runs,
    dq_stats,
)

_MOST_WINDOWS = 100

# The columns that identify a run's Airflow task. All runs from the command line count as runs of one task.
TASK = dq_runs.c.dag_id, dq_runs.c.task_id, dq_runs.c.map_index

HEARTBEAT_SECONDS = 30
_LOST_MESSAGE = "Its process is gone, or has not been heard from for ten minutes. Run it again."
_WITHOUT_LEAD_MESSAGE = "The run that this one was a part of has ended or begun again. Run it again."
_LONGEST_SILENCE = timedelta(minutes=10)
# A random id for this process, stored with the runs that it works on. The pid alone does not identify a process,
# because pids are reused: a container may get the same pid at every start.
_PROCESS_TOKEN = uuid4().hex[:8]

# The SQL condition for runs that may still send heartbeats and store results. It includes runs that were marked as lost
# because their process seemed gone or silent, as that is only a guess.
IS_UNFINISHED = (dq_runs.c.status == RunStatus.RUNNING) | (dq_runs.c.ending == Ending.LOST)


def begin_run(connection: Connection, run: Run) -> Run:
    if run.lead_run_id and run.lead_attempt:
        _lock_open(connection, Run(run_id=run.lead_run_id, attempt=run.lead_attempt))
    row = {**dict(run), **sign_of_life()}
    this_run = dq_runs.c.run_id == run.run_id
    restart = dq_runs.update().where(this_run).values({**row, "attempt": dq_runs.c.attempt + 1})
    if connection.execute(restart).rowcount:
        _end_earlier_runs(connection, run)
    else:
        connection.execute(dq_runs.insert(), {**row, "attempt": 1})
    return Run.model_validate(connection.execute(select(dq_runs).where(this_run)).mappings().one())


def _lock_open(connection: Connection, run: Run) -> None:
    """Raise if this attempt has ended or a retry has replaced it. Otherwise lock the run's row until the commit."""
    if not connection.execute(dq_runs.update().where(_is_open(run)).values(attempt=run.attempt)).rowcount:
        raise _superseded(run)


def _end_earlier_runs(connection: Connection, lead: Run) -> None:
    """End any unfinished extra runs that the Spark job of the run `lead` opened for other dates, as in a backfill.

    The extra runs can then no longer store results or write outputs.
    """
    # The ids are selected first, because MySQL would lock a range of the index even for an update that finds no row.
    unfinished = select(dq_runs.c.run_id).where(dq_runs.c.lead_run_id == lead.run_id, IS_UNFINISHED)
    if run_ids := connection.scalars(unfinished).all():
        ended = {"status": RunStatus.ERROR, "error": _WITHOUT_LEAD_MESSAGE, "finished_at": datetime.now(UTC)}
        update = dq_runs.update().where(dq_runs.c.run_id.in_(run_ids), IS_UNFINISHED)
        connection.execute(update.values(**ended, ending=None))


def beat(connection: Connection, run: Run, *, is_handed_over: bool) -> None:
    connection.execute(dq_runs.update().where(_is_open(run)).values(sign_of_life(is_handed_over=is_handed_over)))


def end_run(connection: Connection, run: Run) -> bool:
    """Store the run's outcome and return True.

    If this attempt has ended or was retried, do nothing and return False.
    """
    if was_open := bool(connection.execute(dq_runs.update().where(_is_open(run)).values(dict(run))).rowcount):
        _end_earlier_runs(connection, run)
    return was_open


def require_open(connection: Connection, run: Run) -> None:
    if not connection.scalar(select(dq_runs.c.attempt).where(_is_open(run))):
        raise _superseded(run)


def _is_open(run: Run) -> ColumnElement[bool]:
    return (dq_runs.c.run_id == run.run_id) & (dq_runs.c.attempt == run.attempt) & IS_UNFINISHED


def _superseded(run: Run) -> SupersededError:
    return SupersededError(
        f"Attempt {run.attempt} of run {run.run_id!r} is no longer open, so its results were not stored. "
        "See the latest attempt with `dqctl results`."
    )


def finish_run(connection: Connection, report: Report) -> None:
    # The run's row is updated first, so that it stays locked while the results are replaced.
    if not end_run(connection, report.run):
        raise _superseded(report.run)
    results = report.results
    if report.run.attempt > 1:
        standing = _failures_not_checked_again(connection, report)
        _keep_earlier_failures(connection, report.run, [each.rule_id for each in standing])
        results = [*results, *standing]
    _replace_rows(connection, dq_results, report.run_id, results, is_trial=report.run.is_trial)
    replace_groups(connection, report, staying=[each.rule_id for each in results[len(report.results) :]])
    _replace_rows(connection, dq_stats, report.run_id, report.stats)
    _replace_rows(connection, dq_errors, report.run_id, report.samples)
    # Store the history for monitors (`profiles`) and for new trend rules (`earlier_values`), unless the run is a trial,
    # with substituted data or rules. An earlier attempt's values are not deleted, because this attempt used them and
    # did not measure them again.
    if not report.run.is_trial:
        write_profiles(connection, report.profiles)
    if report.earlier_values and not report.run.is_trial:
        connection.execute(dq_earlier_values.insert(), [each._asdict() for each in report.earlier_values])
    record_columns(connection, report)


def _failures_not_checked_again(connection: Connection, report: Report) -> list[Result]:
    """The failures from a run's earlier attempt whose rules this attempt did not judge, because it crashed.

    These failures stay stored. Otherwise a retry during an outage would erase them, so that sensors would succeed and
    outputs be written despite bad data.
    """
    if report.status is not RunStatus.ERROR:
        return []
    judged = {result.rule_id for result in report.results}
    earlier = stored_results(connection, report.run_id)
    return [each for each in earlier if each.success is False and not each.is_trial and each.rule_id not in judged]


def _keep_earlier_failures(connection: Connection, run: Run, staying: Sequence[str]) -> None:
    """Copy the failures of the run's earlier attempt to `dq_replaced_failures`, before its results are replaced.

    `staying` has the ids of the rules whose results are not replaced.
    """
    results = dq_results.c
    query = select(*(results[each.name] for each in dq_replaced_failures.c if not each.primary_key)).where(
        results.run_id == run.run_id, results.execution_date != run.started_at, ~results.success, ~results.is_trial
    )
    if rows := rows_of(connection, query.where(results.rule_id.not_in(staying))):
        connection.execute(dq_replaced_failures.insert(), rows)


def read_samples(connection: Connection, run_id: str) -> list[Sample]:
    return [Sample.model_validate(row) for row in _rows(connection, dq_errors, run_id)]


def sampled_rules(connection: Connection, report: Report) -> set[str]:
    """The ids of the run's rules that have samples of failing rows in the store, or may have some in `samples.path`."""
    saved = (report.run.settings or {}).get("samples", {})
    if saved.get("enabled") and saved.get("path"):
        return {result.rule_id for result in report.results}
    return set(connection.scalars(select(dq_errors.c.rule_id).where(dq_errors.c.run_id == report.run_id).distinct()))


def run_ids(connection: Connection) -> Sequence[str]:
    return connection.scalars(select(dq_runs.c.run_id).order_by(dq_runs.c.started_at)).all()


def read_report(connection: Connection, run_id: str) -> Report | None:
    """The report of a run's current attempt, including the other dates that the same attempt checked."""
    if not (report := next(iter(_reports(connection, dq_runs.c.run_id == run_id)), None)):
        return None
    earlier = _reports(connection, dq_runs.c.lead_run_id == run_id, dq_runs.c.lead_attempt == report.run.attempt)
    return replace(report, earlier=sorted(earlier, key=lambda each: each.run.reference_date)) if earlier else report


def stored_results(connection: Connection, run_id: str) -> list[Result]:
    """The run's rows of `dq_results`. They come from the last attempt that finished, not always the current attempt."""
    return [*map(Result.model_validate, with_groups(connection, run_id, _rows(connection, dq_results, run_id)))]


def is_of_attempt(results: Sequence[Result], run: Run) -> bool:
    """Whether a run's stored results belong to its current attempt, and not to an earlier one.

    A running attempt has no results yet. An attempt that ended in an error has results only if it had judged some
    rules by then. Such results carry the attempt's start as their `execution_date`.
    """
    if run.status is RunStatus.ERROR:
        return bool(results) and results[0].execution_date == run.started_at
    return run.status is not RunStatus.RUNNING


def _report_of(connection: Connection, run: Run) -> Report:
    results = stored_results(connection, run.run_id)
    if not is_of_attempt(results, run):
        return Report(run)
    if run.status is RunStatus.ERROR:
        results = [each for each in results if each.execution_date == run.started_at]
    return Report(run, results, [TableStats.model_validate(row) for row in _rows(connection, dq_stats, run.run_id)])


def recent_runs(
    connection: Connection, limit: int | None, *conditions: ColumnElement[bool], offset: int = 0
) -> list[Run]:
    query = select(dq_runs).where(*conditions).order_by(dq_runs.c.started_at.desc(), dq_runs.c.run_id.desc())
    return [Run.model_validate(row) for row in connection.execute(query.limit(limit).offset(offset or None)).mappings()]


def seen_by(audience: Audience) -> ColumnElement[bool]:
    return true() if audience.dag_ids is None else dq_runs.c.dag_id.in_(audience.dag_ids)


def runs_page(connection: Connection, audience: Audience, status: str, limit: int, offset: int = 0) -> list[Run]:
    has_status = dq_runs.c.status == status if status else true()
    return recent_runs(connection, limit, seen_by(audience), has_status, offset=offset)


def latest_reports(connection: Connection) -> list[Report]:
    runs = recent_runs(connection, 1)
    if runs and runs[0].dag_id and runs[0].dag_run_id:
        reports = reports_of_dag_run(connection, runs[0].dag_id, runs[0].dag_run_id)
        return sorted(reports, key=lambda report: report.run.levels)
    if runs and (report := read_report(connection, runs[0].lead_run_id or runs[0].run_id)) and report.earlier:
        return each_alone(report)
    if runs and (window := WINDOW_RUN_ID.fullmatch(runs[0].run_id)):
        runs = _windows_judged_with(connection, runs[0], window["stream"]) or runs
    return [_report_of(connection, run) for run in runs]


def each_alone(report: Report) -> list[Report]:
    """Split a report that covers several dates into one report for each date's run, with the main run's report last."""
    return [replace(each, earlier=()) for each in report.runs]


def _windows_judged_with(connection: Connection, run: Run, stream: str) -> list[Run]:
    """The runs of the time windows that were checked by the same `dqctl stream` process as `run`, oldest first.

    A stream stores a run for each window. If there are too many to list, windows that passed are left out first.
    """
    process = select(dq_runs.c.process).where(dq_runs.c.run_id == run.run_id).correlate(None).scalar_subquery()
    query = select(dq_runs).where(dq_runs.c.run_id.startswith(stream), dq_runs.c.process == process)
    query = query.order_by(dq_runs.c.status == RunStatus.PASSED, dq_runs.c.started_at.desc()).limit(_MOST_WINDOWS)
    return sorted(map(Run.model_validate, rows_of(connection, query)), key=lambda each: each.started_at)


def reports_of_dag_run(connection: Connection, dag_id: str, dag_run_id: str) -> list[Report]:
    return [_report_of(connection, run) for run in reversed(runs_of_dag_run(connection, dag_id, dag_run_id))]


def runs_of_dag_run(connection: Connection, dag_id: str, dag_run_id: str) -> list[Run]:
    return recent_runs(connection, None, dq_runs.c.dag_id == dag_id, dq_runs.c.dag_run_id == dag_run_id)


def _reports(connection: Connection, *conditions: ColumnElement[bool]) -> list[Report]:
    return [_report_of(connection, run) for run in reversed(recent_runs(connection, None, *conditions))]


def _replace_rows(connection: Connection, table: Table, run_id: str, rows: Sequence[BaseModel], **shared: Any) -> None:
    connection.execute(table.delete().where(table.c.run_id == run_id))
    if rows:
        connection.execute(table.insert(), [{**vars(row), **shared, "ordinal": at} for at, row in enumerate(rows)])


def _rows(connection: Connection, table: Table, run_id: str) -> list[dict[str, Any]]:
    return rows_of(connection, select(table).where(table.c.run_id == run_id).order_by(table.c.ordinal))


def sign_of_life(*, is_handed_over: bool = False) -> dict[str, Any]:
    """The values for `dq_runs` that mark a run as running and alive now.

    `is_handed_over` means that another process will carry on with the run, as when a task defers. This process is then
    not recorded, or its end would be taken for the run's death.
    """
    process = None if is_handed_over else f"{_PROCESS_TOKEN} {this_machine()} {os.getpid()}"
    alive = {"status": RunStatus.RUNNING, "finished_at": None, "error": None, "ending": None}
    return {**alive, "process": process, "heartbeat_at": datetime.now(UTC)}


def lost_runs(connection: Connection) -> list[ColumnElement[bool]]:
    """One SQL condition for each run that seems to have died.

    A condition stops matching if its run sends a heartbeat before the condition is used.
    """
    last_heard = func.coalesce(dq_runs.c.heartbeat_at, dq_runs.c.started_at)
    is_running, silent_since = dq_runs.c.status == RunStatus.RUNNING, datetime.now(UTC) - _LONGEST_SILENCE
    query = select(dq_runs.c.run_id, dq_runs.c.attempt, dq_runs.c.process, last_heard.label("heard")).where(is_running)
    return [
        is_running & (dq_runs.c.run_id == run.run_id) & (dq_runs.c.attempt == run.attempt) & (last_heard <= run.heard)
        for run in connection.execute(query)
        if run.heard < silent_since or _has_ended_here(run.process or "")
    ]


def end_as_lost(connection: Connection, run: ColumnElement[bool]) -> None:
    lost = {"status": RunStatus.ERROR, "error": _LOST_MESSAGE, "ending": Ending.LOST, "finished_at": datetime.now(UTC)}
    connection.execute(dq_runs.update().where(run).values(lost))


def _has_ended_here(process: str) -> bool:
    """Whether the process named in `dq_runs.process` ran on this machine and is gone."""
    where, _, pid = process.rpartition(" ")
    return where.rpartition(" ")[2] == this_machine() and has_ended(int(pid))
