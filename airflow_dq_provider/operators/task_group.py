"""DQTaskGroup, which gives each rule level a task of its own."""

from collections.abc import Collection, Sequence
from inspect import signature
from itertools import chain
from typing import Any

from airflow.sdk import TaskGroup, cross_downstream

from airflow_dq_provider.operators.assets import CHECKED_TABLES
from airflow_dq_provider.operators.base import DQBaseOperator
from airflow_dq_provider.operators.check import DQCheckOperator
from airflow_dq_provider.operators.plan import LevelTask, PlannedLevel
from airflow_dq_provider.operators.rule_level import DQRuleLevelOperator
from airflow_dq_provider.operators.waves import (
    DQPickWaveOperator,
    DQPlanOperator,
    DQPublishOperator,
    DQVerdictOperator,
)

_FOR_THE_GROUP = set(signature(TaskGroup).parameters)
_FOR_EVERY_TASK = {"owner", "queue", "executor", "executor_config", "run_as_user", "retries", "retry_delay"}
_FOR_TASKS_THAT_READ_THE_STORE = _FOR_EVERY_TASK | set(signature(DQBaseOperator.__init__).parameters)


class DQTaskGroup(TaskGroup):
    """A group with a task for each rule level. It takes TaskGroup's arguments and those of `operator`.

    With `stages`, such as `[[1, 2], [3]]`, the levels and their order are fixed in the DAG. Without `stages`, they are
    read from the store when the DAG runs.
    """

    def __init__(
        self,
        group_id: str = "dq",
        *,
        stages: Sequence[Collection[int] | int] | None = None,
        sequential: bool = False,
        max_waves: int = 6,
        publish_assets: bool = False,
        operator: type[DQCheckOperator] = DQRuleLevelOperator,
        trigger_rule: str = "all_success",
        outlets: Sequence[Any] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(group_id=group_id, **_only(kwargs, _FOR_THE_GROUP))
        arguments = {name: value for name, value in kwargs.items() if name not in _FOR_THE_GROUP}
        builder = _Builder(self, operator, arguments)
        if stages is None:
            builder.add_waves(max_waves, sequential, trigger_rule)
        elif sequential or arguments.get("rule_level") is not None:
            raise ValueError("stages names the levels and their order. Leave out rule_level and sequential.")
        else:
            builder.add_stages(stages, trigger_rule)
        if stages is None or publish_assets or outlets or builder.holds_back_by_table:
            builder.add_verdict(publish_assets, outlets)


class _Builder:
    def __init__(self, group: TaskGroup, operator: type[DQCheckOperator], arguments: dict[str, Any]) -> None:
        self._group = group
        self._operator = operator
        place: dict[str, Any] = {"dag": group.dag, "task_group": group, "do_xcom_push": True}
        self._for_levels = arguments | place
        self._for_readers = _only(arguments, _FOR_TASKS_THAT_READ_THE_STORE) | place
        self._for_picks = _only(arguments, _FOR_EVERY_TASK) | place
        self.holds_back_by_table = str(arguments.get("hold_back")).lower() == "table"
        self._level_tasks: list[Any] = []
        self._plan_task_id: str | None = None
        self._fixed_tasks: list[tuple[int, str]] = []

    def add_stages(self, stages: Sequence[Collection[int] | int], trigger_rule: str) -> None:
        listed = [[stage] if isinstance(stage, int) else list(stage) for stage in stages]
        levels = list(chain(*listed))
        if not listed or not all(listed) or len(set(levels)) < len(levels) or {*map(type, levels)} != {int}:
            raise ValueError(f"stages is {stages!r}. List each level once, as in [[1, 2], [3]].")
        arguments = _only(self._for_levels, self._for_levels.keys() - {"rule_level"})
        later_rule = "all_done" if self.holds_back_by_table else "all_success"
        previous: list[DQCheckOperator] = []
        for stage in listed:
            tasks = [
                self._operator(
                    task_id=f"level_{level}",
                    rule_level=level,
                    trigger_rule=later_rule if previous else trigger_rule,
                    planned=self._planned(level) if self.holds_back_by_table else None,
                    **arguments,
                )
                for level in stage
            ]
            cross_downstream(previous, tasks)
            self._level_tasks += tasks
            self._fixed_tasks += [(level, task.task_id) for level, task in zip(stage, tasks, strict=True)]
            previous = tasks

    def _planned(self, level: int) -> dict[str, Any]:
        """Build the `planned` argument for the task of a level in `stages`, which lists the tasks of earlier stages.

        The task uses that list to look up which tables failed before it.
        """
        task_id = self._group.child_id(f"level_{level}")
        earlier = [LevelTask(level=number, task_id=earlier_id) for number, earlier_id in self._fixed_tasks]
        return PlannedLevel(
            level=level, task_id=task_id, label=task_id, run_name=task_id, waits_for=earlier
        ).model_dump()

    def add_waves(self, count: int, sequential: bool, trigger_rule: str) -> None:
        """Add the tasks for rule levels that are known only at run time: a `plan` task, then `count` waves.

        The plan sorts the levels into waves, which are sets of levels that can run at the same time. Each wave gets two
        tasks: one picks the wave's levels from the plan, and the other is mapped over those levels to check them.
        """
        names = [f"wave_{number}" for number in range(1, count + 1)]
        plan = DQPlanOperator(
            task_id="plan",
            wave_task_ids=[self._group.child_id(name) for name in names],
            run_prefix=f"{self._group.group_id}.level_",
            sequential=sequential,
            trigger_rule=trigger_rule,
            **self._for_readers,
        )
        self._plan_task_id = plan.task_id
        for index, name in enumerate(names):
            pick = DQPickWaveOperator(
                task_id=f"pick_{name}",
                plan_task_id=plan.task_id,
                wave=index,
                trigger_rule="all_success",
                **self._for_picks,
            )
            wave = self._operator.partial(
                task_id=name, trigger_rule="all_done", map_index_template="{{ task.planned.label }}", **self._for_levels
            ).expand(planned=pick.output)
            plan >> pick
            wave.set_upstream(self._level_tasks[-1:])
            self._level_tasks.append(wave)

    def add_verdict(self, publish_assets: bool, outlets: Sequence[Any]) -> None:
        """Add the group's last task, `verdict`, which fails if any rule level failed.

        Airflow takes a DAG run's state from its last tasks, so without `verdict` a later level's success could hide a
        failed level. With `publish_assets`, a task that emits asset events is added just before `verdict`.
        """
        arguments: dict[str, Any] = self._for_readers | {
            "plan_task_id": self._plan_task_id,
            "fixed_tasks": self._fixed_tasks,
            "trigger_rule": "all_done",
        }
        before = self._level_tasks
        publish_task_id = None
        if publish_assets:
            publish = DQPublishOperator(task_id="publish", outlets=[CHECKED_TABLES], **arguments)
            publish.set_upstream(before)
            before, publish_task_id = [publish], publish.task_id
        verdict = DQVerdictOperator(task_id="verdict", publish_task_id=publish_task_id, outlets=[*outlets], **arguments)
        verdict.set_upstream(before)


def _only(arguments: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name in names}
