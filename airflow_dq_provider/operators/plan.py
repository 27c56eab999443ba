"""A task group's plan: which task instance checks each level, and what became of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from airflow.sdk import Context
from pydantic import BaseModel

from airflow_dq_provider.results.run import Report
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.store import Store


class LevelTask(BaseModel):
    level: int
    task_id: str
    map_index: int = -1


class PlannedLevel(LevelTask):
    label: str
    run_name: str  # By level, so that a new plan replaces the level's results in whichever wave it now is.
    waits_for: list[LevelTask]  # Also those that it waits for through others.
    later_levels: list[int] = []  # Those that wait for it.


@dataclass(frozen=True)
class LevelOutcome:
    report: Report | None  # Only of the latest try.
    problem: str | None
    was_skipped: bool = False

    @classmethod
    def of(cls, task: LevelTask, context: Context, store: Store) -> Self:
        """Airflow and the store must agree: either alone may still show an earlier try."""
        state = task_state(context, task.task_id, task.map_index)
        if state == "skipped":
            return cls(None, f"level {task.level} was held back", was_skipped=True)
        summary = None
        if state in ("success", "failed"):
            summary = context["ti"].xcom_pull(task_ids=task.task_id, map_indexes=task.map_index)
        report = store.read_report(summary["run_id"]) if summary else None
        if not (summary and report and report.results and report.run.attempt == summary["attempt"]):
            return cls(None, f"level {task.level} left no results")
        return cls(report, None if report.success and state == "success" else f"level {task.level} failed")


def failed_tables(outcomes: Iterable[LevelOutcome]) -> list[str]:
    """In lower case. Empty if some level's problem is not that of certain tables, as with a crash."""
    tables: set[str] = set()
    for outcome in outcomes:
        if outcome.problem and not outcome.was_skipped:
            report = outcome.report
            its = (
                {table_key(r.table_name) for r in report.results if report.run.fail_on.is_broken_by(r)}
                if report
                else ()
            )
            if not its:
                return []
            tables.update(its)
    return sorted(tables)


def task_state(context: Context, task_id: str, map_index: int = -1) -> str | None:
    ti = context["ti"]
    states = ti.get_task_states(dag_id=ti.dag_id, task_ids=[task_id], run_ids=[ti.run_id]).get(ti.run_id, {})
    state: str | None = states.get(task_id if map_index < 0 else f"{task_id}_{map_index}")
    return state
