"""Telling a run that is still going from one whose process has died."""

import os
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import uuid4

from sqlalchemy import ColumnElement, Connection, func, select

from airflow_dq_provider.common.processes import has_ended, this_machine
from airflow_dq_provider.results.run import Ending, RunStatus
from airflow_dq_provider.store.tables import dq_runs

HEARTBEAT_SECONDS = 30
_LOST_MESSAGE = "Its process is gone, or has not been heard from for ten minutes. Run it again."
_SILENCE = timedelta(minutes=10)
# A random id of this process's lifetime. Process ids are reused, in a container even at every start.
_THIS_START = uuid4().hex[:8]

# A run is marked as lost only on a guess, so its attempt may still send heartbeats and store results.
IS_UNFINISHED = (dq_runs.c.status == RunStatus.RUNNING) | (dq_runs.c.ending == Ending.LOST)


def sign_of_life(*, is_handed_over: bool = False) -> dict[str, Any]:
    """The values for `dq_runs` that mark a run as alive now.

    `is_handed_over` means that another process will carry on with the run, so this process is not recorded.
    """
    process = None if is_handed_over else f"{_THIS_START} {this_machine()} {os.getpid()}"
    alive = {"status": RunStatus.RUNNING, "finished_at": None, "error": None, "ending": None}
    return {**alive, "process": process, "heartbeat_at": datetime.now(UTC)}


def lost_runs(connection: Connection) -> list[ColumnElement[bool]]:
    """One SQL condition for each run that seems to have died.

    A condition stops matching if its run sends a heartbeat before the condition is used.
    """
    last_heard = func.coalesce(dq_runs.c.heartbeat_at, dq_runs.c.started_at)
    is_running, silent_since = dq_runs.c.status == RunStatus.RUNNING, datetime.now(UTC) - _SILENCE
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
