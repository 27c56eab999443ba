"""What Airflow knows of a DAG run's tasks. The store alone cannot tell that a task's latest try stored nothing."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_dq_provider.provider_info import ERROR_XCOM
from airflow_dq_provider.results.run import Ending, Run

TaskKey = tuple[str | None, int | None]  # A task's id and map index.

# A task that was cleared keeps its try's number until it is scheduled again. So in these states, a run with that
# number is from before the clearing. A task that checks data skips itself only if its run was held back.
_NOT_TRIED_AGAIN = (None, "upstream_failed", "skipped", "restarting")
_FAILED = ("failed", "up_for_retry")


def task_of(run: Run) -> TaskKey:
    return run.task_id, run.map_index


@dataclass(frozen=True)
class TaskTry:
    """The latest try of a task instance."""

    task_id: str
    map_index: int
    number: int
    state: str | None
    error: str | None = None  # Why the try stopped, if this package stopped it.
    has_earlier_runs: bool = False  # Whether an earlier try stored a run. Only `tries_without_results` sets this.

    @property
    def has_failed(self) -> bool:
        return self.state in _FAILED

    @property
    def leaves_data_unchecked(self) -> bool:
        """For a try that stored no run: whether it should have. A task that only gives a verdict never stores one."""
        return self.has_earlier_runs or self.has_failed

    def has_stored(self, run: Run) -> bool:
        """Whether the run is of this try, and not left over from an earlier one."""
        is_tried = self.state not in _NOT_TRIED_AGAIN or (self.state == "skipped" and run.ending is Ending.HELD_BACK)
        return is_tried and task_of(run) == (self.task_id, self.map_index) and run.try_number in (None, self.number)


def latest_tries(dag_id: str, dag_run_id: str) -> dict[TaskKey, TaskTry]:
    task, xcom = TaskInstance, XComModel
    tasks = select(task.task_id, task.map_index, task.try_number, task.state)
    errors = select(xcom.task_id, xcom.map_index, xcom.value).where(xcom.key == ERROR_XCOM)
    with create_session() as session:
        found = session.execute(errors.where(xcom.dag_id == dag_id, xcom.run_id == dag_run_id))
        error_of = {(task_id, index): _text(value) for task_id, index, value in found}
        rows = session.execute(tasks.where(task.dag_id == dag_id, task.run_id == dag_run_id)).all()
    # Airflow deletes a try's XComs only when the next try starts, so an error counts only while its task is failed.
    return {
        (task_id, index): TaskTry(
            task_id, index, number, state, error_of.get((task_id, index)) if state in _FAILED else None
        )
        for task_id, index, number, state in rows
    }


def runs_of_earlier_tries(runs: Sequence[Run]) -> set[str]:
    """The ids of those runs whose task has been cleared or tried again since."""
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
    """The latest tries that stored none of `runs`, where a reader must be told so.

    Those are the try of the task that was `asked` for, which comes first, the tries that this package stopped with an
    error, and the tries of tasks that stored a run on an earlier try.
    """
    with_runs = set(map(task_of, runs))
    stored = {task for run in runs if (task := task_of(run)) in tries and tries[task].has_stored(run)}
    return {
        task: replace(each, has_earlier_runs=task in with_runs)
        for task, each in sorted(tries.items(), key=lambda pair: (pair[0] != asked, pair[0]))
        if task not in stored and (task == asked or each.error or task in with_runs)
    }


def _text(stored: object) -> str:
    """An XCom's text. Depending on who pushed it, Airflow stores text as it is, or encoded as JSON once more."""
    with suppress(TypeError, ValueError):
        return str(json.loads(stored))  # type: ignore[arg-type]
    return str(stored)
