"""The tasks of a DQTaskGroup that run no checks: they order the rule levels, emit asset events and give the verdict.

A wave is a set of rule levels that can run at the same time, because none of them depends on another.
"""

from collections.abc import Sequence
from typing import Any

from airflow.providers.common.compat.sdk import AirflowFailException, AirflowSkipException
from airflow.sdk import BaseOperator, Context

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.operators.assets import publish_passed_tables
from airflow_dq_provider.operators.base import DQBaseOperator, alerting, task_work
from airflow_dq_provider.operators.plan import LevelOutcome, LevelTask, PlannedLevel, task_state
from airflow_dq_provider.operators.trial import is_trial, trial_rules
from airflow_dq_provider.rules.levels import dependencies, in_sequence, waves
from airflow_dq_provider.rules.monitors import with_checked_tables

# A mapped task's label is cut to this length, which is that of the column in which Airflow stores it.
_LABEL_LENGTH = 250


class DQPlanOperator(DQBaseOperator):
    """Reads the rules from the store, and returns their levels in waves: lists of levels that can run together."""

    def __init__(self, *, wave_task_ids: Sequence[str], run_prefix: str, sequential: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.wave_task_ids = wave_task_ids
        self.run_prefix = run_prefix
        self.sequential = sequential

    def execute(self, context: Context) -> list[list[dict[str, Any]]]:
        with task_work(context), alerting(self, context):
            settings = self.settings()
            rules = settings.read_rules(self.selection(context), trial_rules(context, settings))
            rules = in_sequence(rules) if self.sequential else rules
            order = waves(rules)
            if len(order) > len(self.wave_task_ids):
                raise UsageError(
                    f"The levels depend on each other {len(order)} deep, and the task group has "
                    f"{len(self.wave_task_ids)} waves. Pass max_waves={len(order)}, or shorten depends_on."
                )
        tasks = {
            level: LevelTask(level=level, task_id=task_id, map_index=index)
            for task_id, wave in zip(self.wave_task_ids, order, strict=False)
            for index, level in enumerate(wave)
        }
        names = {row.rule_level: f": {row.name}" for row in rules.levels if row.name}
        needs = dependencies(rules)
        planned = {
            level: PlannedLevel(
                **dict(task),
                label=f"level {level}{names.get(level, '')}"[:_LABEL_LENGTH],
                run_name=f"{self.run_prefix}{level}",
                waits_for=[tasks[needed] for needed in sorted(needs[level])],
                later_levels=[other for other in tasks if level in needs[other]],
            ).model_dump()
            for level, task in tasks.items()
        }
        self.log.info("Levels by wave: %s", order)
        return [[planned[level] for level in wave] for wave in order]


class DQPickWaveOperator(BaseOperator):
    """Returns the rule levels of one wave, a set of levels that can run together, from the planning task's result.

    Picking needs a task of its own because Airflow can map only over the whole result of a task, and not over one item
    of the result.
    """

    def __init__(self, *, plan_task_id: str, wave: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan_task_id = plan_task_id
        self.wave = wave

    def execute(self, context: Context) -> list[dict[str, Any]]:
        plan = context["ti"].xcom_pull(task_ids=self.plan_task_id)
        return list(plan[self.wave]) if self.wave < len(plan) else []


class _AfterLevels(DQBaseOperator):
    """The base of the tasks that run after all rule levels of a task group, whether those passed or failed.

    The levels' tasks are read from the result of the task `plan_task_id`. A group with `stages` has no such task, and
    lists them in `fixed_tasks` as pairs of level and task id.
    """

    def __init__(self, *, plan_task_id: str | None, fixed_tasks: Sequence[tuple[int, str]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan_task_id = plan_task_id
        self.fixed_tasks = fixed_tasks

    def level_tasks(self, context: Context) -> list[LevelTask]:
        """The task instances that were to check the rule levels, or an empty list if the planning task did not succeed.

        Raises AirflowSkipException if the group was skipped from upstream, so that this task is skipped too.
        """
        task_ids = [self.plan_task_id] if self.plan_task_id else [task_id for _, task_id in self.fixed_tasks]
        states = {task_state(context, task_id) for task_id in task_ids}
        if states == {"skipped"}:
            raise AirflowSkipException("The checks were skipped.")
        if not self.plan_task_id:
            return [LevelTask(level=level, task_id=task_id) for level, task_id in self.fixed_tasks]
        plan = context["ti"].xcom_pull(task_ids=self.plan_task_id) if states == {"success"} else None
        return [LevelTask.model_validate(level) for wave in plan or () for level in wave]


class DQPublishOperator(_AfterLevels):
    """Emits Airflow asset events for the tables that passed.

    This is separate from the group's `verdict` task, which fails if any table failed, because Airflow drops the events
    of a task that fails.
    """

    def execute(self, context: Context) -> list[str]:
        if not (tasks := self.level_tasks(context)):
            raise AirflowSkipException("Nothing was checked.")
        with task_work(context):
            settings = self.settings()
            store = settings.store
            selection = self.selection(context)
            if self.fixed_tasks:
                selection = selection.model_copy(update={"levels": tuple(task.level for task in tasks)})
            reports = [report for task in tasks if (report := LevelOutcome.of(task, context, store).report)]
            rules = settings.read_rules(selection, trial_rules(context, settings))
            rules = with_checked_tables(rules, {result.table_name for report in reports for result in report.results})
            return publish_passed_tables(context, rules, reports, self.failure_rule(settings))


class DQVerdictOperator(_AfterLevels):
    def __init__(self, *, publish_task_id: str | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.publish_task_id = publish_task_id

    def execute(self, context: Context) -> list[str]:
        """Fail unless every level passed and any asset events were sent. Returns the ids of the levels' runs."""
        if not (tasks := self.level_tasks(context)):
            raise AirflowFailException(f"Nothing was checked: {self.plan_task_id}, or a task before it, failed.")
        with task_work(context):
            store = self.settings().store
            outcomes = [LevelOutcome.of(task, context, store) for task in tasks]
        # A rule that was run with the button "Try it" may fail without failing the DAG run, unless its run crashed.
        answered = [each for each in outcomes if is_trial(context) and each.report and not each.report.run.error]
        problems = [each.problem for each in outcomes if each.problem and each not in answered]
        if self.publish_task_id and task_state(context, self.publish_task_id) != "success":
            problems.append("the assets were not published")
        if problems:
            raise AirflowFailException(f"The checks did not pass: {'; '.join(problems)}. See those tasks' logs.")
        return [outcome.report.run_id for outcome in outcomes if outcome.report]
