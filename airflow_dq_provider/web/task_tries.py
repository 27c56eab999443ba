"""Reading the latest try of each task in a DAG run from Airflow's own database.

The pages need this because the store of results alone cannot show that a task's latest try stored no results.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from sqlalchemy import and_, func, select, true

from airflow_dq_provider.provider_info import ERROR_XCOM
from airflow_dq_provider.results.health import Audience
from airflow_dq_provider.results.run import Ending, Run
from airflow_dq_provider.rules.unsaved_rule import CONF_KEY

TaskKey = tuple[str | None, int | None]  # Identifies a task instance within one DAG run: its task id and its map index.

# The states of an Airflow task that has not run again since it was cleared. A cleared task keeps its try number until
# it is scheduled again, so in these states a stored run with the same try number is out of date. The exception is a
# task that ran and skipped itself, which it does only if all its rules were held back (not run).
_NOT_TRIED_AGAIN = (None, "upstream_failed", "skipped", "restarting")
_FAILED = ("failed", "up_for_retry")
_TASK_INSTANCE_KEY = ("dag_id", "run_id", "task_id", "map_index")


def task_of(run: Run) -> TaskKey:
    return run.task_id, run.map_index


@dataclass(frozen=True)
class TaskTry:
    """The latest try of an Airflow task instance, as Airflow's database records it."""

    task_id: str
    map_index: int
    number: int
    state: str | None
    error: str | None = None  # The message of the error with which this package's operator failed the try, if it did.
    # Whether an earlier try of the task stored a run. This is False until `tries_without_results` fills it in.
    has_earlier_runs: bool = False

    @property
    def has_failed(self) -> bool:
        return self.state in _FAILED

    @property
    def leaves_data_unchecked(self) -> bool:
        """For a task's try that stored no results: whether data that the task should have checked is now unchecked.

        That is so if the try failed, or if an earlier try did store results. Having no results is not enough to tell,
        because a task that only judges the results of other tasks never stores any.
        """
        return self.has_earlier_runs or self.has_failed

    def has_stored(self, run: Run) -> bool:
        """Whether this try stored `run`, as opposed to an earlier try of the same task, or another task."""
        is_tried = self.state not in _NOT_TRIED_AGAIN or (self.state == "skipped" and run.ending is Ending.HELD_BACK)
        return is_tried and task_of(run) == (self.task_id, self.map_index) and run.try_number in (None, self.number)


@dataclass(frozen=True)
class FailedTask:
    dag_id: str
    dag_run_id: str
    started_at: datetime
    latest: TaskTry


def latest_tries(dag_id: str, dag_run_id: str) -> dict[TaskKey, TaskTry]:
    task, xcom = TaskInstance, XComModel
    tasks = select(task.task_id, task.map_index, task.try_number, task.state)
    errors = select(xcom.task_id, xcom.map_index, xcom.value).where(xcom.key == ERROR_XCOM)
    with create_session() as session:
        found = session.execute(errors.where(xcom.dag_id == dag_id, xcom.run_id == dag_run_id))
        error_of = {(task_id, index): _text(value) for task_id, index, value in found}
        rows = session.execute(tasks.where(task.dag_id == dag_id, task.run_id == dag_run_id)).all()
    # Airflow deletes a try's XComs only when the next try starts, so a cleared task still has its old error. The error
    # is therefore used only while the task has failed or is up for retry.
    return {
        (task_id, index): TaskTry(
            task_id, index, number, state, error_of.get((task_id, index)) if state in _FAILED else None
        )
        for task_id, index, number, state in rows
    }


def unrepaired_failures(audience: Audience, since: datetime) -> list[FailedTask]:
    """The tasks whose last failure by an error of this package, since `since`, no later DAG run has made up for.

    The newest comes first. A DAG run makes up for a failure if it has a date
    that is no earlier, and has run the same task to its end since. Runs of the button "Try it" are left out.
    """
    task, xcom = TaskInstance, XComModel
    date = func.coalesce(DagRun.logical_date, DagRun.run_after)
    age = func.row_number().over(partition_by=(task.dag_id, task.task_id), order_by=task.start_date.desc())
    of_try = task.task_id, task.map_index, task.try_number, task.state, xcom.value
    errors = (
        select(task.dag_id, task.run_id, *of_try, task.start_date, DagRun.conf, date.label("date"), age.label("age"))
        .join_from(xcom, task, and_(*(getattr(xcom, name) == getattr(task, name) for name in _TASK_INSTANCE_KEY)))
        .join(DagRun, DagRun.id == xcom.dag_run_id)
        .where(xcom.key == ERROR_XCOM, xcom.timestamp >= since, task.state.in_(_FAILED))
        .where(true() if audience.dag_ids is None else task.dag_id.in_(audience.dag_ids))
        .subquery()
    ).c
    later = (
        select(task.id)
        .join(DagRun, (DagRun.dag_id == task.dag_id) & (DagRun.run_id == task.run_id))
        .where(task.dag_id == errors.dag_id, task.task_id == errors.task_id, task.run_id != errors.run_id)
        .where(task.state.in_(("success", "failed")), task.start_date > errors.start_date)
        # A failure whose date was in the future, as with a mistyped year, goes by its start time instead.
        .where((date >= errors.date) | (date >= errors.start_date))
    )
    query = select(*errors).where(errors.age == 1, ~later.exists()).order_by(errors.start_date.desc())
    with create_session() as session:
        rows = session.execute(query).all()
    return [
        FailedTask(dag_id, dag_run_id, started_at, TaskTry(task_id, index, number, state, _text(error)))
        for dag_id, dag_run_id, task_id, index, number, state, error, started_at, conf, *_ in rows
        if CONF_KEY not in (conf or {})
    ]


def runs_of_earlier_tries(runs: Sequence[Run]) -> set[str]:
    """The ids of those `runs` that are out of date, because their Airflow task has been cleared or retried since."""
    task = TaskInstance
    query = select(task.dag_id, task.run_id, task.task_id, task.map_index, task.try_number, task.state).where(
        task.dag_id.in_({run.dag_id for run in runs}), task.run_id.in_({run.dag_run_id for run in runs})
    )
    with create_session() as session:
        rows = session.execute(query.where(task.task_id.in_({run.task_id for run in runs})))
        tries = {tuple(row[:4]): TaskTry(*row[2:]) for row in rows}
    latest = ((run, tries.get((run.dag_id, run.dag_run_id, *task_of(run)))) for run in runs)
    return {run.run_id for run, each in latest if each and not each.has_stored(run)}


def tries_without_results(
    tries: Mapping[TaskKey, TaskTry], runs: Sequence[Run], asked: TaskKey
) -> dict[TaskKey, TaskTry]:
    """The tasks whose latest try stored none of `runs`, and for which the DAG run's page must say so.

    Most tasks of a DAG check no data, so only three kinds are returned: the task whose page the user `asked` for, which
    comes first; tasks that this package's operators failed with an error; and tasks that stored a run on an earlier
    try.
    """
    with_runs = set(map(task_of, runs))
    stored = {task for run in runs if (task := task_of(run)) in tries and tries[task].has_stored(run)}
    return {
        task: replace(each, has_earlier_runs=task in with_runs)
        for task, each in sorted(tries.items(), key=lambda pair: (pair[0] != asked, pair[0]))
        if task not in stored and (task == asked or each.error or task in with_runs)
    }


def _text(stored: object) -> str:
    """The text of an XCom that was read straight from Airflow's database.

    Depending on how the XCom was pushed, the database holds the text either as it is or as a JSON string.
    """
    with suppress(TypeError, ValueError):
        return str(json.loads(stored))  # type: ignore[arg-type]
    return str(stored)
