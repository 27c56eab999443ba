"""A task group's plan: which task instance checks each rule level, and how that task ended."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from airflow.sdk import Context
from pydantic import BaseModel

from airflow_dq_provider.results.run import Report, RunStatus
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.store import Store


class LevelTask(BaseModel):
    """The task instance that checks one rule level."""

    level: int
    task_id: str
    map_index: int = -1


class PlannedLevel(LevelTask):
    """What DQTaskGroup tells the task that checks a rule level: which levels come before and after it."""

    label: str
    # The last part of the run's id, such as `dq.level_2`. It names the rule level rather than the mapped task, because
    # a change of the rules can move the level to another task, and a rerun must still replace the level's results.
    run_name: str
    waits_for: list[LevelTask]  # The levels that must pass first, including indirect dependencies.
    later_levels: list[int] = []  # The levels that wait for this level.


@dataclass(frozen=True)
class LevelOutcome:
    report: Report | None  # The report of the task's latest try, or None if that try stored no results.
    problem: str | None
    was_skipped: bool = False

    @classmethod
    def of(cls, task: LevelTask, context: Context, store: Store) -> Self:
        """Find out how the task that checked a rule level ended: passed, failed, skipped, or with no results.

        The level has passed only if Airflow's task state and the stored report both say so, because after a retry one
        of the two may still describe an earlier try.
        """
        state = task_state(context, task.task_id, task.map_index)
        if state == "skipped":
            return cls(None, f"level {task.level} was held back", was_skipped=True)
        summary = None
        if state in ("success", "failed"):
            summary = context["ti"].xcom_pull(task_ids=task.task_id, map_indexes=task.map_index)
        report = store.read_report(summary["run_id"]) if summary else None
        if not (summary and report and report.results and report.run.attempt == summary["attempt"]):
            return cls(None, f"level {task.level} left no results")
        has_passed = report.worst_status is RunStatus.PASSED and state == "success"
        return cls(report, None if has_passed else f"level {task.level} failed")


def failed_tables(outcomes: Iterable[LevelOutcome]) -> list[str]:
    """The lower-case names of the tables that failed in these rule levels.

    With `hold_back: table`, later levels skip only these tables. If a level's problem cannot be traced to tables, as
    after a crash, the list is empty, and later levels then skip every table.
    """
    tables: set[str] = set()
    for outcome in outcomes:
        if outcome.problem and not outcome.was_skipped:
            reports = outcome.report.runs if outcome.report and not outcome.report.crashes else []
            failed_in_level = {
                table_key(result.table_name)
                for report in reports
                for result in filter(report.run.fail_on.is_broken_by, report.results)
            }
            if not failed_in_level:
                return []
            tables.update(failed_in_level)
    return sorted(tables)


def task_state(context: Context, task_id: str, map_index: int = -1) -> str | None:
    ti = context["ti"]
    states = ti.get_task_states(dag_id=ti.dag_id, task_ids=[task_id], run_ids=[ti.run_id]).get(ti.run_id, {})
    state: str | None = states.get(task_id if map_index < 0 else f"{task_id}_{map_index}")
    return state
